"""Preparing a scan: cropping, binning, refining and mirroring. Grains follow their voxels."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tqc_jax.arguments import whole_number
from tqc_jax.errors import InputError
from tqc_jax.images.image import Grains, Image, check_size, count_labels, moved
from tqc_jax.messages import by

Crop = str | Sequence[tuple[int, int]]


def prepare(
    image: Image, crop: Crop | None, bin: int | None, mirror: bool, refine: int | None = None
) -> Image:
    """Crop, then bin, then refine, then mirror."""
    if crop is not None or bin is not None:
        image = image._replace(file_labels=tuple(count_labels(image.labels)))
    if crop is not None:
        image = cropped(image, _window(crop, image.labels.shape))
    if bin is not None:
        image = _binned(image, _per_axis("bin", bin, image))
    if refine is not None:
        image = _refined(image, _per_axis("refine", refine, image))
    if mirror:
        image = moved(image, mirrored)._replace(mirrored=True)
    return image


def cropped(image: Image, window: tuple[slice, ...]) -> Image:
    """The voxels in a window, which keep no hold on the memory of the others."""
    return moved(image, functools.partial(_part, window=window))


def _part(values: np.ndarray, window: tuple[slice, ...]) -> np.ndarray:
    return values[window].copy()


def mirrored(labels: np.ndarray) -> np.ndarray:
    """The grid and its reflections, whose opposite faces match. An axis of one voxel stays so."""
    added = [n if n > 1 else 0 for n in labels.shape]
    check_size(np.add(labels.shape, added).tolist())
    return np.pad(labels, [(0, n) for n in added], mode="symmetric")


def unmirrored(labels: np.ndarray) -> np.ndarray:
    """The inverse of `mirrored`."""
    return labels[tuple(slice((n + 1) // 2) for n in labels.shape)]


def _window(crop: Crop, shape: tuple[int, ...]) -> tuple[slice, ...]:
    try:
        text = crop if isinstance(crop, str) else ",".join(f"{a}:{b}" for a, b in crop)
    except (TypeError, ValueError):
        text = repr(crop)
    ranges = [re.fullmatch(r"\s*(\d*):(\d*)\s*", part) for part in text.split(",")]
    bounds = [match.groups() for match in ranges if match]
    if len(bounds) != len(ranges) or len(bounds) not in (3, 2 if shape[2] == 1 else 3):
        raise InputError(f"a crop is a range of voxels per axis, like 0:26,10:36,: and not {text}")
    window = []
    for axis, n, (start, stop) in zip("xyz", shape, bounds, strict=False):
        window.append(slice(int(start or 0), int(stop or n)))
        if not window[-1].start < window[-1].stop <= n:
            raise InputError(
                f"the crop {start}:{stop} is empty or outside the {n} voxels along {axis}"
            )
    return tuple(window)


def _per_axis(name: str, factor: int, image: Image) -> list[int]:
    """A factor for each axis. One of a single voxel stays so."""
    factor = whole_number(f"the factor to {name} by", factor, 1)
    return [factor if n > 1 else 1 for n in image.labels.shape]


def _rescaled(image: Image, times: Sequence[int], over: Sequence[int]) -> Image:
    def scaled(size: Sequence[float]) -> tuple[float, float, float]:
        x, y, z = (edge * a / b for edge, a, b in zip(size, times, over, strict=True))
        return x, y, z

    size = image.voxel_size_mm
    return image._replace(voxel_size_mm=size and scaled(size), binning=scaled(image.binning))


def _refined(image: Image, factors: list[int]) -> Image:
    check_size([n * factor for n, factor in zip(image.labels.shape, factors, strict=True)])
    return _rescaled(moved(image, functools.partial(_split, factors=factors)), (1, 1, 1), factors)


def _split(values: np.ndarray, factors: list[int]) -> np.ndarray:
    return values.repeat(factors[2], 2).repeat(factors[1], 1).repeat(factors[0], 0)


def _binned(image: Image, factors: list[int]) -> Image:
    """Each block of voxels becomes one; what is left over at the far faces is dropped."""
    fine, shape = image.labels, np.floor_divide(image.labels.shape, factors)
    if not shape.all():
        raise InputError(f"cannot bin {by(fine.shape)} voxels by {max(factors)}")
    labels = np.array([_majority(blocks) for blocks in _blocks(fine, factors)]).reshape(shape)
    grains = image.grains and functools.partial(_binned_grains, image.grains, fine, factors)
    return _rescaled(image._replace(labels=labels, grains=grains), factors, (1, 1, 1))


def _binned_grains(read: Callable[[], Grains], fine: np.ndarray, factors: list[int]) -> Grains:
    """Each block goes to the commonest grain among the voxels of its commonest label."""
    grains, winners = read(), []
    for labels, numbers in zip(
        _blocks(fine, factors), _blocks(grains.numbers, factors), strict=True
    ):
        winners.append(_majority(numbers, labels == _majority(labels)[:, None]))
    return grains._replace(numbers=np.reshape(winners, np.floor_divide(fine.shape, factors)))


def _blocks(values: np.ndarray, factors: list[int]) -> Iterator[np.ndarray]:
    """For each layer of blocks along x, their voxels (block, voxel)."""
    (a, b, c), (nx, ny, nz) = factors, np.floor_divide(values.shape, factors)
    for slab in values[: nx * a, : ny * b, : nz * c].reshape(nx, a, ny, b, nz, c):
        yield slab.transpose(1, 3, 0, 2, 4).reshape(ny * nz, -1)


def _majority(blocks: np.ndarray, voting: np.ndarray | None = None) -> np.ndarray:
    """The commonest label of each row. A tie goes to the first, so that no label is favoured."""
    winners = blocks[:, 0].copy()
    mixed = np.flatnonzero((blocks != winners[:, None]).any(1))
    rows = np.arange(len(mixed))
    found, codes = np.unique(blocks[mixed], return_inverse=True)
    _, candidate = np.unique(codes + len(found) * rows[:, None], return_inverse=True)
    votes = np.bincount(candidate.ravel(), None if voting is None else voting[mixed].ravel())
    winners[mixed] = blocks[mixed, votes[candidate].argmax(1)]
    return winners
