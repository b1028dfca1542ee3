"""Predicted fields: making them agree with the predicted curves, and measuring their errors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tqc_jax.dataset.samples import Samples
from tqc_jax.errors import InputError
from tqc_jax.learning.answers import tables
from tqc_jax.learning.answers.curves import Curves
from tqc_jax.learning.inputs.batch import Batch, is_coupled, parts
from tqc_jax.simulation import heat
from tqc_jax.simulation.fields import hot_spot
from tqc_jax.study import Study, voxel_size

WORK, RISE = "plastic_work_j", "temperature_rise_k"


def learned_fields(study: Study) -> tuple[str, ...]:
    """The work; and the temperature, where that does not follow from it."""
    return (WORK, RISE) if is_coupled(study) else (WORK,)


def check_fields(model: str, samples: Samples) -> None:
    if lacking := [name for name in learned_fields(samples.study) if name not in samples.fields]:
        option = "--fields temperature" if is_coupled(samples.study) else "--fields"
        raise InputError(
            f"{model} learns the voxels' {lacking[0]}, which this dataset has not kept; "
            f"make one with `tqc dataset {option}`"
        )


def read_fields(samples: Samples) -> np.ndarray:
    """The learned fields (sample, x, y, z, field): the work per volume in MPa, and ΔT in K."""
    per_mpa = heat.joules_per_mpa(voxel_size(samples.study))
    grids = [np.asarray(samples.fields[name], "f4") for name in learned_fields(samples.study)]
    return np.nan_to_num(np.stack([grids[0] / np.float32(per_mpa), *grids[1:]], -1), copy=False)


def with_fields(batch: Batch, table: np.ndarray, raw: np.ndarray) -> dict[str, Any]:
    """`fields` and `hot_spot_rise_k` for a network's version of `read_fields`.

    Each phase's work is scaled to sum to the table's, and the temperatures average to its ΔT.
    """
    columns, per_mpa = tables.work_columns(batch.study), heat.joules_per_mpa(batch.voxel_size_mm)
    gain_k, mean_capacity = tables.gain_k(batch)[:, -1], tables.capacity_mpa_k(batch)
    work_j, rise_k = np.empty((2, *batch.phase.shape))
    hot_spot_k = np.empty(len(batch))
    for rows, study in batch.studies:
        capacity = heat.heat_capacity_j_m3_k(study) / 1e6
        for row in rows:
            # A phase for which the network has no work at all gets its share evenly.
            phase, work = batch.phase[row].astype(np.intp), raw[row, ..., 0].clip(1e-20)
            mean = np.bincount(phase.ravel(), work.ravel(), len(capacity)) / phase.size
            work = work * (table[row, -1, columns] / np.where(mean > 0, mean, np.inf))[phase]
            solid = (capacity > 0)[phase]
            if is_coupled(batch.study):
                rise = raw[row, ..., 1].astype(float)
                rise += gain_k[row] @ table[row, -1] - np.average(rise, weights=capacity[phase])
            else:
                β = gain_k[row, columns] * mean_capacity[row]
                rise = work * (β / np.where(capacity > 0, capacity, np.inf))[phase]
            work_j[row], rise_k[row] = work * per_mpa, rise * solid
            hot_spot_k[row] = hot_spot(rise[solid])
    return {"fields": {WORK: work_j, RISE: rise_k}, "hot_spot_rise_k": hot_spot_k}


def field_errors(predict: Callable[[Batch], Curves], samples: Samples) -> dict[str, float]:
    """The mean and the largest relative errors of the final work, in L2, and of the hot spot."""
    found = []
    for part in parts(samples):
        batch, exact = Batch.of(part), read_fields(part)
        predicted = predict(batch)
        computed = with_fields(batch, tables.table_of(part), exact)
        work_j, own_j = computed["fields"][WORK], (predicted.fields or {})[WORK]
        error_j, size_j = (np.sqrt(np.sum(w**2, (1, 2, 3))) for w in (own_j - work_j, work_j))
        hot_k = computed["hot_spot_rise_k"]
        known = (size_j > 0) & (hot_k != 0)
        missed_k = (predicted.hot_spot_rise_k - hot_k)[known]
        found.append([error_j[known] / size_j[known], np.abs(missed_k / hot_k[known])])
    return {
        f"{name}_{statistic.__name__}_relative_error": float(statistic(errors))
        if errors.size
        else 0.0
        for name, errors in zip(("work_field", "hot_spot"), np.hstack(found), strict=True)
        for statistic in (np.mean, np.max)
    }
