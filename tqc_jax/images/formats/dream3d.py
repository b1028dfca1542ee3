"""DREAM.3D 6.5 and NX: arrays of z, y, x and component in HDF5. Angles are Bunge's, in radians."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from tqc_jax.errors import InputError
from tqc_jax.images.formats import choose_array, in_mm
from tqc_jax.images.formats.measured import degrees_of, grains_by_voxel
from tqc_jax.images.image import Grains, Image, check_size

# Of NX's LengthUnit. Metres (10) are left out: NX writes them wherever no unit was chosen.
_NX_UNITS = {5: "nm", 6: "µm", 7: "mm", 8: "cm", 21: "Å", 23: "inch"}
_NUMBERS = ("featureids", "grainids")
_ORIENTATIONS = ("avgeulerangles", "eulerangles", "avgquats", "quats")


class ImageGeometry(NamedTuple):
    shape: tuple[int, ...]  # x, y, z
    spacing: np.ndarray | None
    unit: str | None


def read(arrays: Sequence[h5py.Dataset], array: str | None) -> Image:
    """The image among the arrays of an open file."""
    cells = {item.name: item for item in arrays if _is_cell_array(item)}
    data = cells[choose_array(list(cells), array)]
    check_size(data.shape[2::-1])
    if (grid := geometry(data)) is None:
        return Image(_voxels(data), array=data.name)
    if grid.spacing is None:
        raise InputError(f"{data.name} lies on a geometry that is no regular grid")
    size = in_mm(list(grid.spacing), grid.unit)
    image = Image(_voxels(data), size, grid.unit, data.name, _phase_names(data))
    if _find([data.parent], (*_NUMBERS, *_ORIENTATIONS)) is None:
        return image
    grains = functools.partial(_grains, Path(data.file.filename).absolute(), data.name)
    return image._replace(grains=grains, grain_labels=_plain(data.name) in _NUMBERS)


def geometry(data: h5py.Dataset) -> ImageGeometry | None:
    """The grid to which an array belongs, whatever its groups are called."""
    container = data.parent.parent
    if "_SIMPL_GEOMETRY/DIMENSIONS" in container:
        old = container["_SIMPL_GEOMETRY"]
        spacing = old["SPACING"][()] if "SPACING" in old else None
        return ImageGeometry(tuple(old["DIMENSIONS"][()]), spacing, None)
    if "_DIMENSIONS" in (new := container.attrs):
        unit = _NX_UNITS.get(np.ravel(new.get("Units", -1))[0])
        return ImageGeometry(tuple(new["_DIMENSIONS"]), new.get("_SPACING"), unit)
    return None


def text(value: Any) -> str:
    """A string of an HDF5 file, however it is stored."""
    value = np.ravel(value)[0]
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _grains(path: Path, name: str) -> Grains:
    """Each voxel's own orientation; or its feature's, if it has none or the labels are features."""
    with h5py.File(path, locking=False) as file:
        cells = file[name].parent
        others = [g for g in cells.parent.values() if isinstance(g, h5py.Group) and g != cells]
        ids, phases = (_find([cells], names) for names in (_NUMBERS, ["phases"]))
        by_voxel, by_feature = _find([cells], _ORIENTATIONS), _find(others, _ORIENTATIONS)
        numbers = None if ids is None else _voxels(ids)
        has_features = numbers is not None and by_feature is not None
        if by_voxel is not None and not (has_features and _plain(name) in _NUMBERS):
            indexed = None if phases is None else _voxels(phases) > 0
            return grains_by_voxel(_degrees(by_voxel).transpose(2, 1, 0, 3), indexed, numbers)
        assert numbers is not None
        if by_feature is None:
            return Grains(numbers, None)
        angles = _degrees(by_feature)
        if not 0 <= numbers.min() <= numbers.max() < len(angles):
            raise InputError(f"{by_feature.name} does not have a row for each feature")
        angles[0] = np.nan  # DREAM.3D's feature 0 is what belongs to no grain
        return Grains(numbers, angles)


def _degrees(data: h5py.Dataset) -> np.ndarray:
    """Euler angles (…, 3), from those in radians or from quaternions (x, y, z, w)."""
    values = data[()].astype(float)
    if values.shape[-1] == 3:
        return degrees_of(values, data.name)
    from scipy.spatial.transform import Rotation

    from tqc_jax.images.orientations import to_euler

    angles, known = np.full((*values.shape[:-1], 3), np.nan), values.any(-1)
    angles[known] = to_euler(Rotation.from_quat(values[known]).as_matrix())
    return angles


def _find(groups: Iterable[h5py.Group], names: Sequence[str]) -> h5py.Dataset | None:
    """The array with the first of these names."""
    items = [item for group in groups for item in group.values() if isinstance(item, h5py.Dataset)]
    return next((item for name in names for item in items if _plain(item.name) == name), None)


def _plain(path: str) -> str:
    return path.rsplit("/", 1)[-1].replace(" ", "").lower()


def _voxels(data: h5py.Dataset) -> np.ndarray:
    return data[()].reshape(data.shape[:3]).T


def _is_cell_array(data: h5py.Dataset) -> bool:
    """One number per voxel, unlike the per-feature array that is also named Phases."""
    if data.ndim < 3 or data.shape[3:] not in ((), (1,)):
        return False
    grid = geometry(data)
    if grid:
        check_size(grid.shape)
    return grid is None or data.shape[2::-1] == grid.shape


def _phase_names(data: h5py.Dataset) -> dict[int, str]:
    if data.name.endswith("/Phases"):
        for group in data.parent.parent.values():
            if isinstance(group, h5py.Group) and "PhaseName" in group:
                return dict(enumerate(map(text, group["PhaseName"])))
    return {}
