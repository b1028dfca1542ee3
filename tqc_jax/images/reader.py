"""Reading an image from any of the supported formats."""

import contextlib
import functools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tqc_jax.errors import InputError
from tqc_jax.files.inputs import note, recording
from tqc_jax.files.text import naming
from tqc_jax.images.formats import arrays, ebsd, medical, slices
from tqc_jax.images.image import (
    Grains,
    Image,
    as_labels,
    check_not_colour,
    check_segmented,
    check_size,
    count_labels,
)
from tqc_jax.images.preparation import Crop, prepare
from tqc_jax.messages import by
from tqc_jax.study import Study

ImageLike = Image | np.ndarray | str | Path
Reader = Callable[[Path, str | None], Image]

RAW = (".raw", ".vol", ".bin")
FORMATS = (
    *(".npy", ".npz", ".mat", ".dream3d", ".h5", ".hdf5", ".vti", ".vtr", ".vtk"),
    *slices.SUFFIXES,
    *(".nrrd", ".nhdr", ".mha", ".mhd", ".nii", ".nii.gz", ".ang", ".ctf", ".inp"),
    *RAW,
)


def read_image(
    path: str | Path,
    array: str | None = None,
    crop: Crop | None = None,
    bin: int | None = None,
    mirror: bool = False,
    *,
    refine: int | None = None,
    shape: Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
) -> Image:
    """Read labels [x, y, z] from a file or a folder of slices; then crop, bin, refine and mirror.

    `array` picks one of a file's several arrays. `crop` is "0:26,10:36,:" or a (start, stop) pair
    per axis. `bin` merges blocks of that many voxels a side by majority, and `refine` splits each
    voxel into such a block. `mirror` doubles each axis by reflection, which makes any image
    periodic. A raw volume needs its `shape` (x, y, z) and `dtype`.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"an image is read from a path, not from a {type(path).__name__}")
    if not isinstance(array, str | None):
        raise InputError(f"`array` is the name of an array, not {array!r:.60}")
    path = Path(path)
    with naming(path):
        with recording() as files:
            if path.is_dir() and shape is None and dtype is None:
                image = _read_folder(path)
            else:
                image = _read(path, _reader(path, shape, dtype), array)
        image = image._replace(source=str(path), files=tuple(dict.fromkeys(files)))
        return prepare(image, crop, bin, mirror, refine)


def as_image(image: ImageLike) -> Image:
    """An `Image` from a path or an array indexed [x, y, z]."""
    if isinstance(image, Image):
        return image
    if isinstance(image, str | os.PathLike):
        return read_image(image)
    if isinstance(image, Study):
        raise InputError("a study was given in place of an image; the image comes before the study")
    labels = as_labels(image)
    check_not_colour(np.asarray(image))
    return Image(labels, indexed=True)


def describe_image(image: ImageLike) -> dict[str, Any]:
    """Shape, voxel size (None if the file has none), and each label's voxels and fraction."""
    image = as_image(image)
    counts = count_labels(image.labels)
    check_segmented(image, len(counts))
    return {
        "shape": list(image.labels.shape),
        "voxel_size_mm": image.voxel_size_mm and list(image.voxel_size_mm),
        "length_unit": image.unit,
        "array": image.array,
        "counts": counts,
        "fractions": {label: voxels / image.labels.size for label, voxels in counts.items()},
        "names": {label: image.names[label] for label in counts if label in image.names},
    }


def _reader(path: Path, shape: Sequence[int] | None, dtype: DTypeLike | None) -> Reader:
    """The reader of a file's format. Its library is imported only now."""
    if not path.exists():
        raise InputError("no such file")
    suffix = next(filter(path.name.lower().endswith, FORMATS), None)
    if suffix in RAW or shape is not None or dtype is not None:
        if suffix not in (*RAW, None) or path.is_dir():
            raise InputError("--shape and --dtype are for raw volumes; this one knows its own")
        return lambda path, _: arrays.read_raw(path, shape, dtype)
    match suffix:
        case ".npy":
            return arrays.read_npy
        case ".npz":
            return arrays.read_npz
        case ".nrrd" | ".nhdr":
            return medical.read_nrrd
        case ".nii" | ".nii.gz":
            return medical.read_nifti
        case ".ang":
            return ebsd.read_ang
        case ".ctf":
            return ebsd.read_ctf
        case ".mat":
            from tqc_jax.images.formats.matlab import read
        case ".dream3d" | ".h5" | ".hdf5":
            from tqc_jax.images.formats.hdf5 import read
        case ".vti" | ".vtr" | ".vtk":
            from tqc_jax.images.formats.vtk import read
        case ".mha" | ".mhd":
            from tqc_jax.images.formats.metaimage import read
        case ".png" | ".bmp":
            from tqc_jax.images.formats.picture import read
        case ".tif" | ".tiff":
            from tqc_jax.images.formats.tiff import read
        case ".inp":
            from tqc_jax.images.formats.inp import read
        case _:
            raise InputError(f"unknown image format; the known ones are {', '.join(FORMATS)}")
    return read


def _read_folder(folder: Path) -> Image:
    files = slices.slice_files(folder)
    first = _read_slice(files[0])
    check_size((*first.labels.shape[:2], len(files)))
    image = slices.stack([slices.check_slice(_read_slice(file), first) for file in files])
    return image._replace(labels=as_labels(image.labels))


def _read_slice(path: Path) -> Image:
    reader = _reader(path, None, None)
    if path.suffix.lower().startswith(".tif"):
        from tqc_jax.images.formats import tiff

        reader = functools.partial(tiff.read, in_stack=True)
    with naming(path.name):
        return _read(path, reader, None)._replace(source=path.name)


def _read(path: Path, reader: Reader, array: str | None) -> Image:
    if not path.is_file():
        raise InputError("this is no regular file")
    note(path)
    with _explaining(path):
        image = reader(path, array)
    labels, size = as_labels(image.labels), image.voxel_size_mm
    if size and labels.shape[2] == 1 and size[2] == 0:  # a slice may have no thickness
        size = (size[0], size[1], size[0])
    if size and not all(0 < edge < math.inf for edge in size):
        raise InputError(f"the voxel size must be positive, not {by(size)}")
    grains = functools.partial(_read_grains, path, image.grains) if image.grains else None
    return image._replace(labels=labels, voxel_size_mm=size, grains=grains)


def _read_grains(path: Path, read: Callable[[], Grains]) -> Grains:
    with naming(path), _explaining(path):
        return read()


@contextlib.contextmanager
def _explaining(path: Path) -> Iterator[None]:
    """Each library and codec has its own exceptions for a bad file."""
    try:
        yield
    except (InputError, PermissionError, MemoryError, ImportError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())
        raise InputError(f"truncated, damaged or not a {path.suffix} file ({cause})") from error
