"""Whether plastic flow gathers in a band while the cell softens."""

from typing import Any, NamedTuple

import numpy as np

from fem.grid import Grid
from fem.kinematics import Mean

# Flow has localised if the share of the cell that takes part in it falls to this part of its
# highest, and began to when it fell to that one.
_LOCALISED, _ONSET = 0.5, 0.9
# The cell softens if its stress falls, along the step of strain, by more than this share.
_LEAST_SOFTENING = 1e-4
# A band needs about so many voxels across it for the result not to depend on their size.
RESOLVED_VOXELS = 4


class Band(NamedTuple):
    onset: int  # the index of the increment
    width_voxels: float


class Localisation:
    """Follows the plastic work of each increment. `band` is the narrowest one seen, or None."""

    def __init__(self) -> None:
        self.band: Band | None = None
        self._work: Any = 0.0
        self._mean = Mean(np.zeros(6), np.zeros(6), None)  # type: ignore[arg-type]
        self._strain_step: Any = np.zeros(6)
        self._widest, self._onset, self._seen = 0.0, 0, 0

    def see(self, grid: Grid, work: Any, mean: Mean) -> None:
        """Take in the next increment's voxel field of plastic work so far, and its mean state."""
        work, before = np.asarray(work), self._mean
        step, strain_step = work - self._work, mean.strain - before.strain
        if strain_step @ self._strain_step <= 0:
            self._widest = 0.0
        self._work, self._mean, self._strain_step = work, mean, strain_step
        self._seen += 1
        if not (most := step.max()) > 0:
            return
        step /= most
        # The participation ratio: the number of voxels that would do this work if all did alike.
        active = float(step.sum() ** 2 / np.square(step).sum())
        self._widest = max(self._widest, active)
        if active >= _ONSET * self._widest:
            self._onset = self._seen
        least = _LEAST_SOFTENING * np.linalg.norm(mean.stress) * np.linalg.norm(strain_step)
        softens = (before.stress - mean.stress) @ strain_step > least
        if softens and active < _LOCALISED * self._widest:
            width = _width(grid.unblocked(step))
            first = self.band or Band(self._onset, width)
            self.band = Band(first.onset, min(first.width_voxels, width))


def _width(field: np.ndarray) -> float:
    """2·Σw / Σ|∇w|, in voxels: the width of a band in which w is constant, or else its half-height
    width."""
    slope = np.sqrt(sum((field - np.roll(field, 1, axis)) ** 2 for axis in range(3)))
    return float(2 * field.sum() / slope.sum())
