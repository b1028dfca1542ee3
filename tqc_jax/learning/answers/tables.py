"""A cell's curves as one table (increment, column), in the form that regressions learn.

The columns are the stress, then each phase's work; the heat, if it does not follow from the work;
and the strain, if the load does not prescribe it. Work and heat are per volume of the cell, in MPa.
"""

import math
from typing import Any

import numpy as np

from tqc_jax.dataset.samples import Samples
from tqc_jax.learning.inputs.batch import Batch, is_coupled, over
from tqc_jax.simulation import heat
from tqc_jax.study import Study


def work_columns(study: Study) -> slice:
    return slice(1, 1 + len(study.phase))


def column_count(study: Study) -> int:
    return 1 + len(study.phase) + is_coupled(study) + _learns_strain(study)


def tabulate(study: Study, result: Any, per_mpa: float, capacity_mpa_k: Any) -> np.ndarray:
    """The table of a `Solution`, or those of `Samples`, for cells of `per_mpa` J/MPa."""
    columns = [result.stress_mpa, *np.moveaxis(result.phase_work_j / per_mpa, -1, 0)]
    if is_coupled(study):
        columns.append(result.temperature_rise_k * np.expand_dims(capacity_mpa_k, -1))
    return np.stack(columns + [result.strain] * _learns_strain(study), -1)


def table_of(samples: Samples) -> np.ndarray:
    """(sample, increment, column)."""
    grid = samples.study.microstructure
    per_mpa = heat.joules_per_mpa(grid.voxel_size_mm or (1, 1, 1), math.prod(grid.shape))
    capacity = over(samples, capacity_mpa_k) if is_coupled(samples.study) else None
    return tabulate(samples.study, samples, per_mpa, capacity)


def capacity_mpa_k(batch: Batch) -> np.ndarray:
    """Each cell's mean ρ·cp, (image,)."""
    capacity = np.empty(len(batch))
    for rows, study in batch.studies:
        capacity[rows] = batch.fractions[rows] @ heat.heat_capacity_j_m3_k(study) / 1e6
    return capacity


def gain_k(batch: Batch) -> np.ndarray:
    """What a unit of each entry of the tables adds to ΔT, (image, increment, column)."""
    work = work_columns(batch.study)
    share = np.zeros((len(batch), batch.study.load.count, column_count(batch.study)))
    if is_coupled(batch.study):
        share[..., work.stop] = 1
    else:
        for rows, study in batch.studies:
            share[rows, :, work] = heat.taylor_quinney(study, batch.tqc[rows])
    return share / capacity_mpa_k(batch)[:, None, None]


def physical(study: Study, table: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Tables whose work never falls, and is zero where a phase is absent or cannot yield."""
    columns, table = work_columns(study), table.copy()
    works = (fractions > 0) & [phase.is_plastic for phase in study.phase]
    table[..., columns] = np.maximum.accumulate(table[..., columns].clip(0) * works[:, None], 1)
    return table


def arrays(batch: Batch, table: np.ndarray) -> dict[str, np.ndarray]:
    """The curves (image, increment) of the tables, by their names in `Curves`."""
    per_mpa = heat.joules_per_mpa(batch.voxel_size_mm, batch.phase[0].size)
    rise_k = (gain_k(batch) * table).sum(2)
    return {
        "temperature_rise_k": rise_k if is_coupled(batch.study) else rise_k.clip(0),
        "plastic_work_j": table[..., work_columns(batch.study)].sum(2).clip(0) * per_mpa,
        "stress_mpa": table[..., 0],
    } | ({"strain": table[..., -1]} if _learns_strain(batch.study) else {})


def _learns_strain(study: Study) -> bool:
    return bool(np.isnan(study.load.path).any())
