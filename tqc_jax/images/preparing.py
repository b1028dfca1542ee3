"""Preparing a scan: cropping, binning and mirroring."""

import re
from collections.abc import Sequence

import numpy as np

from tqc_jax.errors import InputError
from tqc_jax.images.image import Image, check_size, count_labels
from tqc_jax.messages import by

Crop = str | Sequence[tuple[int, int]]


def prepare(image: Image, crop: Crop | None, bin: int | None, mirror: bool) -> Image:
    """Crop, then bin, then mirror."""
    if crop is not None or bin is not None:
        image = image._replace(file_labels=tuple(count_labels(image.labels)))
    if crop is not None:
        image = image._replace(labels=image.labels[_window(crop, image.labels.shape)].copy())
    if bin is not None:
        image = _binned(image, bin)
    if mirror:
        image = image._replace(labels=mirrored(image.labels), mirrored=True)
    return image


def mirrored(labels: np.ndarray) -> np.ndarray:
    """The grid and its reflections, whose opposite faces match. An axis of one voxel stays so."""
    added = [n if n > 1 else 0 for n in labels.shape]
    check_size(np.add(labels.shape, added).tolist())
    return np.pad(labels, [(0, n) for n in added], mode="symmetric")


def unmirrored(labels: np.ndarray) -> np.ndarray:
    """The inverse of `mirrored`."""
    return labels[tuple(slice((n + 1) // 2) for n in labels.shape)]


def _window(crop: Crop, shape: tuple[int, ...]) -> tuple[slice, ...]:
    text = crop if isinstance(crop, str) else ",".join(f"{start}:{stop}" for start, stop in crop)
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


def _binned(image: Image, factor: int) -> Image:
    """Blocks of `factor`³ voxels become one; what is left over at the far faces is dropped."""
    shape = image.labels.shape
    a, b, c = (factor if n > 1 else 1 for n in shape)
    if factor < 1 or any(1 < n < factor for n in shape):
        raise InputError(f"cannot bin {by(shape)} voxels by {factor}")
    nx, ny, nz = shape[0] // a, shape[1] // b, shape[2] // c
    slabs = image.labels[: nx * a, : ny * b, : nz * c].reshape(nx, a, ny, b, nz, c)
    labels = np.array([_majority(s.transpose(1, 3, 0, 2, 4).reshape(ny * nz, -1)) for s in slabs])
    size = image.voxel_size_mm
    return image._replace(
        labels=labels.reshape(nx, ny, nz),
        voxel_size_mm=size and (size[0] * a, size[1] * b, size[2] * c),
        binning=(a, b, c),
    )


def _majority(blocks: np.ndarray) -> np.ndarray:
    """The commonest label of each row. A tie goes to the first, so that no label is favoured."""
    winners = blocks[:, 0].copy()
    mixed = np.flatnonzero((blocks != winners[:, None]).any(1))
    rows = np.arange(len(mixed))
    found, codes = np.unique(blocks[mixed], return_inverse=True)
    ballots = codes + len(found) * rows[:, None]
    _, candidate, votes = np.unique(ballots, return_inverse=True, return_counts=True)
    winners[mixed] = blocks[mixed, votes[candidate].argmax(1)]
    return winners
