"""Cutting a scan into boxes, in blocks that share no voxel."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from tqc_jax.errors import InputError
from tqc_jax.images.image import Image
from tqc_jax.images.preparation import unmirrored
from tqc_jax.messages import by

Window = tuple[slice, ...]

_MIN_BLOCKS = 4  # the fewest groups that can be split into training, validation and test sets


def blocks_of(
    image: Image, subvolume: int | Sequence[int], stride: int | Sequence[int]
) -> list[list[Window]]:
    """The windows of a scan, in blocks: only windows of one block overlap."""
    shape = (unmirrored(image.labels) if image.mirrored else image.labels).shape
    size, step = _per_axis(subvolume, shape), _per_axis(stride, shape)
    if any(s > n for s, n in zip(size, shape, strict=True)):
        raise InputError(f"{image.source} has {by(shape)} voxels, too few for boxes of {by(size)}")
    # Blocks are two windows wide, or narrower where the scan would give too few.
    counts = [max(1, n // (2 * s)) for n, s in zip(shape, size, strict=True)]
    while math.prod(counts) < _MIN_BLOCKS:
        divisible = [a for a in range(3) if shape[a] // (counts[a] + 1) >= size[a]]
        if not divisible:
            break
        counts[max(divisible, key=lambda a: shape[a] / counts[a] / size[a])] += 1

    def along(n: int, s: int, t: int, count: int) -> list[list[slice]]:
        if t >= s:
            return [[slice(at, at + s)] for at in range(0, n - s + 1, t)]
        bounds = itertools.pairwise(n * i // count for i in range(count + 1))
        return [[slice(at, at + s) for at in range(a, b - s + 1, t)] for a, b in bounds]

    blocks = itertools.product(*map(along, shape, size, step, counts))
    return [list(itertools.product(*block)) for block in blocks]


def _per_axis(voxels: int | Sequence[int], shape: tuple[int, ...]) -> list[int]:
    given = np.ravel(voxels)
    if given.size not in (1, 3) or given.dtype.kind not in "iu" or given.min() < 1:
        raise InputError(f"a subvolume or stride is one or three counts of voxels, not {voxels}")
    return np.where(np.equal(shape, 1), 1, given).tolist()
