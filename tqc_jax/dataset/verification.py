"""Checking a dataset by solving some of its samples again."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tqc_jax.arguments import whole_number
from tqc_jax.dataset.layout import VOXEL
from tqc_jax.dataset.samples import Samples
from tqc_jax.dataset.store import Dataset, open_dataset
from tqc_jax.dataset.tasks import stored_results
from tqc_jax.simulation import engines, heat
from tqc_jax.simulation.quantities import QUANTITIES
from tqc_jax.simulation.solver import solve
from tqc_jax.study import voxel_size

# A cell that pores cut in two has only round-off for a peak. So no sample's peak counts as less
# than this share of the dataset's.
_LEAST_PEAK = 1e-3
_FIELD_TOLERANCE = 100  # in multiples of the solver's
_ROUND_OFF = {"float64": 1e-12, "float32": 1e-5}


class Check(NamedTuple):
    id: int
    array: str
    difference: float  # as a share of the sample's peak
    allowed: float

    @property
    def passed(self) -> bool:
        return self.difference <= self.allowed


class Verification(NamedTuple):
    study: str
    engine: str
    tolerance: float
    solved: list[Check]  # against new solves
    inconsistent: list[Check]  # stored arrays that contradict one another

    @property
    def failed(self) -> list[Check]:
        return [check for check in self.solved if not check.passed] + self.inconsistent


def verify(
    dataset: str | Path | Dataset,
    count: int = 5,
    engine: str | None = None,
    seed: int | None = None,
) -> Verification:
    """Solve `count` random samples again, and check in all that the arrays agree with each other.

    The new solves are ten times tighter, also in time, so a difference is the stored value's own
    error.
    """
    dataset, engine = open_dataset(dataset), engines.choose(engine)
    count = whole_number("the count", count, 1)
    random = np.random.default_rng(None if seed is None else whole_number("the seed", seed, 0))
    samples, solver = dataset.samples(lazy=True), dataset.study.solver
    tighter = {"tolerance": max(solver.tolerance / 10, 1e-13)}
    tighter["step_tolerance"] = max(solver.step_tolerance / 10, 1e-7)
    peaks: dict[str, float] = {}
    inconsistent: list[Check] = []
    for part in map(Samples.load, samples.parts()):
        inconsistent += _contradictions(part)
        for name, values in _arrays(part).items():
            peaks[name] = np.fmax.reduce(np.abs(values), None, initial=peaks.get(name, 0))

    solved = []
    for row in np.sort(random.permutation(len(samples))[:count]):
        study = samples.study_of(row).replace(solver=tighter)
        new = solve(samples.cell(row), study, engine, samples.tqc[row], bool(samples.fields))
        right = stored_results(dataset.recipe, new)
        for name in right:
            quantity = QUANTITIES.get(name)
            if quantity and quantity.tolerance is None:
                continue
            # A part may be all but zero, so its error counts as a share of the whole's peak.
            whole = quantity.whole if quantity and quantity.whole in right else name
            peak = max(np.abs(right[whole]).max(), _LEAST_PEAK * peaks[whole])
            error = np.abs(_arrays(samples)[name][row] - right[name]) / (peak + 1e-300)
            solved.append(
                _check(int(samples.ids[row]), name, error, solver.tolerance, solver.accuracy)
            )
    return Verification(dataset.study.name, engine, solver.accuracy, solved, inconsistent)


def _check(sample: int, name: str, error: np.ndarray, equilibrium: float, in_time: float) -> Check:
    """The two tolerances are equal where the steps are fixed."""
    if name.startswith(VOXEL):
        # The worst of many voxels is far worse than the usual one, and more so on a finer grid.
        difference = np.maximum(np.sqrt(np.mean(error**2)), error.max() / 10)
        allowed = max(_FIELD_TOLERANCE * equilibrium, _ROUND_OFF["float32"], in_time)
        return Check(sample, name, float(difference), allowed)
    allowed = max((QUANTITIES[name].tolerance or 0) * equilibrium, in_time)
    return Check(sample, name, float(error.max()), allowed)


def _arrays(samples: Samples) -> dict[str, np.ndarray]:
    curves = ("plastic_work_j", "phase_work_j", "stress_mpa", "temperature_rise_k")
    return {name: getattr(samples, name) for name in curves} | dict(samples.more)


def _contradictions(samples: Samples) -> Iterator[Check]:
    """The samples whose arrays do not add up."""
    study, work_j = samples.study, samples.phase_work_j
    phase = samples.phase % len(study.phase)
    pairs = {"plastic_work_j": (samples.plastic_work_j, work_j.sum(-1), "float64")}
    if not study.heat_keys:
        volume_m3 = heat.phase_volume_m3(study, phase, voxel_size(study))
        rise_k = [
            heat.temperature_rise_k(samples.study_of(row), work_j[row], volume_m3[row], tqc)
            for row, tqc in enumerate(samples.tqc)
        ]
        pairs["temperature_rise_k"] = (samples.temperature_rise_k, np.array(rise_k), "float64")
    if (voxel_j := samples.fields.get("plastic_work_j")) is not None:
        sums_j = [
            np.bincount(own.ravel(), work.ravel(), len(study.phase))
            for own, work in zip(phase, voxel_j, strict=True)
        ]
        pairs[f"{VOXEL}plastic_work_j"] = (np.array(sums_j), work_j[:, -1], "float32")
    for name, (stored, right, precision) in pairs.items():
        differences = np.abs(stored - right).max(-1) / (np.abs(right).max(-1) + 1e-300)
        for row in np.flatnonzero(~(differences <= _ROUND_OFF[precision])):
            yield Check(int(samples.ids[row]), name, float(differences[row]), _ROUND_OFF[precision])
