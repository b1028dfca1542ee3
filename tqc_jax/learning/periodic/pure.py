"""The curves of a cell of one phase alone, from solves of a single voxel."""

from typing import Any

import numpy as np

from tqc_jax.images import Cell
from tqc_jax.images.orientations import from_euler
from tqc_jax.learning.answers import tables
from tqc_jax.learning.periodic.flow import Flow, to_flow
from tqc_jax.simulation import heat
from tqc_jax.simulation.solution import Solution
from tqc_jax.simulation.solver import solve
from tqc_jax.study import Study
from tqc_jax.study.load import MAX_SMALL_STRAIN

_VOXEL_MM = (1.0, 1.0, 1.0)
_EULER_DEG = (20, 50, 35)  # a crystal with no special alignment stands for all
_REACH = 3  # Flow curves go this far past the mean strain, as strain concentrates.
_ROWS = 15


def has_pure_curves(study: Study) -> bool:
    """Whether each phase's own curves can be solved for.

    A crystal's depend on its orientation, a weak phase may not bear a given stress, and a user's
    law need not be at hand.
    """
    return not (
        study.load.applies_stress or study.has_grains or any(phase.law for phase in study.phase)
    )


def pure_tables(varied: Study, study: Study, tqc: float) -> np.ndarray:
    """Each phase's own table (phase, increment, column), or zeros if it has none.

    `varied` is the dataset's study, and `study` is that at one sample's parameters.
    """
    found = np.zeros((len(study.phase), study.load.count, tables.column_count(varied)))
    for index, capacity in enumerate(heat.heat_capacity_j_m3_k(study) / 1e6):
        if capacity and has_pure_curves(study):
            solution = _solve_voxel(study, index, tqc)
            per_mpa = heat.joules_per_mpa(_VOXEL_MM)
            found[index] = tables.tabulate(varied, solution, per_mpa, capacity)
    return found


def flow_of(study: Study, strain: float) -> Flow:
    """The study's phases, for sweeps to a mean `strain`."""
    curves = [flow_curve(study, index, strain) for index in range(len(study.phase))]
    for curve in curves:
        if isinstance(curve, np.ndarray):  # Softening would make the sweeps unstable.
            curve[:, 0] = np.maximum.accumulate(curve[:, 0])
    return to_flow([phase.description.shear_and_bulk_mpa for phase in study.phase], curves)


def flow_curve(study: Study, index: int, strain: float) -> Any:
    """A phase's flow curve as rows of stress and plastic strain, for sweeps to a mean `strain`.

    Unless its law has such rows, they come from a tensile test of one voxel at the load's rate.
    """
    law = study.phase[index].description
    if law.flow_rows is not None:
        return law.flow_rows
    limit = MAX_SMALL_STRAIN if study.kinematics == "small" else 1.0
    ends = min(_REACH * strain, limit) * np.linspace(0, 1, _ROWS + 1)[1:] ** 2
    duration_s = study.load.legs[0].duration_s
    load = {
        "step": [{"strain": {"xx": end}, "increments": 2} for end in ends],
        "component": "xx",
        "cycles": 1,
        "kinematics": study.kinematics,
        "strain_rate_per_s": strain / duration_s if duration_s else None,
    }
    if any(phase.law for phase in study.phase):  # Those laws need not be at hand.
        study, index = study.replace(phase=[study.phase[index]], vary={}), 0
    test = _solve_voxel(study.replace(load=load, heat={"tqc_slope": 0.0}), index)
    μ, κ = law.shear_and_bulk_mpa
    stress_mpa = test.stress_mpa[1::2]
    p = np.maximum.accumulate(ends - stress_mpa * (1 / (3 * μ) + 1 / (9 * κ)))
    yielded = (test.plastic_work_j[1::2] > 0) & (p > 0) & (np.diff(p, prepend=0) > 0)
    rows = np.c_[stress_mpa, p][yielded]
    return np.vstack([[rows[0, 0], 0], rows]) if len(rows) else ()


def _solve_voxel(study: Study, index: int, tqc: float | None = None) -> Solution:
    cell = Cell(np.full((1, 1, 1), index, np.uint8), _VOXEL_MM)
    if study.has_grains:
        cell = cell._replace(grain=np.zeros((1, 1, 1), "i4"), orientations=from_euler([_EULER_DEG]))
    return solve(
        cell, study.replace(solver={"precision": "float64", "tolerance": 1e-8}), "jax", tqc
    )
