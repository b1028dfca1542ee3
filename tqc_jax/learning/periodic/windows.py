"""A local check for unfamiliar features, which the moments of a large image would average away.

The sweeps' moments are also taken over each window of 6³ voxels, at steps of 3. An image is
unfamiliar if one of its windows lies much further from the training cells' windows than any of
theirs.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tqc_jax.learning.inputs.batch import Batch
from tqc_jax.learning.periodic.features import Describer
from tqc_jax.learning.periodic.sweeps import PAIRS

STEP = 3
# The limit is this far past all but a few of the training cells: a large image has more windows,
# and particles meet in more ways there.
MARGIN, QUANTILE = 3.0, 0.98
# Up to this edge, the moments of a whole image that is no larger than the training cells will do.
UNDILUTED_EDGE = 32
_REFERENCE_VOXELS, _REFERENCE_CELLS = 2**23, 512
_LEAST_SCALE, _LEAST_VARIANCE = 1e-4, 1e-5


class Windows(NamedTuple):
    """A normal distribution of each phase's moments in a window, and the largest distance from it
    that is familiar.
    """

    centre: np.ndarray  # (phase, pair)
    whitening: np.ndarray  # (phase, pair, pair)
    limit: np.ndarray  # ()

    def distances(self, describer: Describer, batch: Batch) -> np.ndarray:
        """The Mahalanobis distance of each image's strangest window."""
        found = np.empty(len(batch))
        for row, moments in _window_moments(describer, batch):
            scores = (moments - self.centre[:, None]) @ self.whitening
            found[row] = np.sqrt(np.sum(scores**2, (0, 2)).max())
        return found


def dilutes(shape: tuple[int, ...], trained_shape: tuple[int, ...]) -> bool:
    """Whether the moments of a whole image could hide a local feature."""
    return bool(np.any(shape > np.minimum(trained_shape, UNDILUTED_EDGE)))


def reference_count(shape: tuple[int, ...]) -> int:
    """How many cells of a grid are enough to describe its windows."""
    return int(np.clip(_REFERENCE_VOXELS // math.prod(shape), 8, _REFERENCE_CELLS))


def fit_windows(describer: Describer, fitted: Batch, judged: Batch) -> Windows:
    """Fit the distributions to some training cells, and set the limit by the distances of
    others."""
    centre, covariance = _gaussians(own for _, own in _window_moments(describer, fitted))
    scale = np.sqrt(np.diagonal(covariance, 0, 1, 2).clip(0))[..., None] + _LEAST_SCALE
    variance, axes = np.linalg.eigh(covariance / scale / scale.mT)
    whitening = axes / scale / np.sqrt(variance.clip(0) + _LEAST_VARIANCE)[:, None]
    windows = Windows(centre.astype("f4"), whitening.astype("f4"), np.array(np.inf))
    usual = np.quantile(windows.distances(describer, judged), QUANTILE)
    return windows._replace(limit=np.array(MARGIN * usual))


def _gaussians(parts: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The means and covariances of arrays (phase, window, pair) that come one at a time."""
    count, first, second = 0, np.zeros(()), np.zeros(())
    for part in parts:
        own = part.astype(float)
        count, first, second = count + own.shape[1], first + own.sum(1), second + own.mT @ own
    mean = first / count
    return mean, second / count - mean[:, :, None] * mean[:, None]


def _window_moments(describer: Describer, batch: Batch) -> Iterator[tuple[int, np.ndarray]]:
    """Each image's row, and its moments (phase, window, pair)."""
    shape, phases = batch.phase.shape[1:], range(len(batch.study.phase))
    counts = [-(-edge // STEP) for edge in shape]
    # The voxels (block, voxel) of the blocks, the last of which wrap around the periodic cell.
    index: np.ndarray = np.arange(math.prod(shape)).reshape(shape)
    index = np.pad(index, [(0, -edge % STEP) for edge in shape], "wrap")
    index = index.reshape(counts[0], STEP, counts[1], STEP, counts[2], STEP)
    index = index.transpose(0, 2, 4, 1, 3, 5).reshape(-1, STEP**3)
    for rows, sweeper in describer.sweepers(batch):
        grids = sweeper.invariants(batch.phase[rows], batch.voxel_size_mm)
        for row, invariants in zip(rows, grids, strict=True):
            b = np.insert(np.asarray(invariants).T, 0, 1, axis=1)[index]
            phase = batch.phase[row].ravel()[index, None]
            blocks = np.stack([((b * (phase == own)).mT @ b)[:, *PAIRS] for own in phases])
            sums = blocks.reshape(len(phases), *counts, -1)
            for axis in (1, 2, 3):
                sums = sums + np.roll(sums, 1, axis)
            yield row, sums.reshape(blocks.shape) / (2 * STEP) ** 3
