"""Starting values for the fit of a large cell, from a coarse sample of its voxels.

This is space mapping: the coarse cell's curves, plus their last known difference from the large
cell's, are fitted in its place. Each round takes one solve of the large cell, and none of its
derivatives.
"""

import numpy as np

from tqc_jax.calibration import estimation
from tqc_jax.calibration.estimation import Fit, Simulate
from tqc_jax.calibration.experiment import Readings
from tqc_jax.calibration.unknowns import Unknowns
from tqc_jax.images import Cell

_VOXELS = 7**3
_LEAST_SAVING = 12  # in voxels; less does not pay for compiling
_ROUNDS = 3
_LEAST_GAIN = 2  # in χ²
_SHIFTS = 64


def thinned(cell: Cell) -> Cell | None:
    """A cell of about 350 evenly spaced voxels with nearly a large cell's phase fractions; None if
    the cell is too small for that to pay.
    """
    shape = np.array(cell.phase.shape)
    if cell.phase.size < _LEAST_SAVING * _VOXELS:
        return None
    counts = np.minimum(
        shape, next(n for n in range(2, _VOXELS + 1) if np.minimum(shape, n).prod() >= _VOXELS)
    )
    fractions = np.bincount(cell.phase.ravel()) / cell.phase.size

    def picked(shift: np.ndarray) -> tuple:
        return np.ix_(
            *[(np.arange(m) * n // m + s) % n for m, n, s in zip(counts, shape, shift, strict=True)]
        )

    def error(at: tuple) -> float:
        own = np.bincount(cell.phase[at].ravel(), minlength=len(fractions)) / counts.prod()
        return float(np.abs(own - fractions).sum())

    at = min(map(picked, np.random.default_rng(0).integers(shape, size=(_SHIFTS, 3))), key=error)
    scale = (shape / counts).max()
    size = tuple(float(scale * edge) for edge in cell.voxel_size_mm)
    grain = None if cell.grain is None else cell.grain[at]
    return cell._replace(phase=cell.phase[at], voxel_size_mm=size, grain=grain)  # type: ignore[arg-type]


def approach(large: Simulate, small: Simulate, unknowns: Unknowns, precision: float) -> np.ndarray:
    """Return unknowns with which the large cell fits the tests no worse than with the starting
    ones.
    """
    z = unknowns.start
    gaps: list[np.ndarray] = []

    def corrected(values: np.ndarray, slopes: bool) -> list[Readings] | None:
        found = small(values, slopes)
        return found and [
            c._replace(model=c.model + gap) for c, gap in zip(found, gaps, strict=True)
        ]

    exact = large(unknowns.matrix @ z, False)
    for _ in range(_ROUNDS):
        if not exact or not (rough := small(unknowns.matrix @ z, True)):
            break
        gaps = [a.model - b.model for a, b in zip(exact, rough, strict=True)]
        start = [a._replace(slopes=b.slopes) for a, b in zip(exact, rough, strict=True)]
        found = estimation.minimise(
            corrected, unknowns, Fit(z, start, False), precision, True, _LEAST_GAIN
        )
        tried = large(unknowns.matrix @ found.z, False)
        gain = _surprise(exact) - _surprise(tried) if tried else -np.inf
        if gain > 0:
            z, exact = found.z, tried
        # Stop when the coarse model predicts no useful decrease in the misfit.
        if gain <= 0 or _surprise(exact or []) - _surprise(found.channels) < _LEAST_GAIN:
            break
    return z


def _surprise(channels: list[Readings]) -> float:
    """−2·ln of the readings' likelihood, but for a constant. A lower value is a better fit."""
    levels = estimation.rmse(channels)
    return sum(2 * len(c.points) * np.log(levels[c.kind] + 1e-300) for c in channels)
