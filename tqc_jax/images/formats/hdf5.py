"""HDF5: DREAM.3D 6.5 and NX, FANS, and plain arrays. All store z, y, x."""

from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from tqc_jax.errors import InputError
from tqc_jax.images.formats import choose_array, in_mm
from tqc_jax.images.image import Image, check_size

# Of NX's LengthUnit. Metres (10) are left out: NX writes them wherever no unit was chosen.
_NX_UNITS = {5: "nm", 6: "µm", 7: "mm", 8: "cm", 21: "Å", 23: "inch"}


class _Geometry(NamedTuple):
    shape: tuple[int, ...]  # x, y, z
    spacing: np.ndarray | None
    unit: str | None


def read(path: Path, array: str | None) -> Image:
    with h5py.File(path, locking=False) as file:
        paths: list[str] = []
        file.visit(paths.append)
        arrays = [item for item in map(file.get, paths) if isinstance(item, h5py.Dataset)]
        numeric = [item for item in arrays if item.dtype.kind in "biuf"]
        if "FileVersion" in file.attrs or any(map(_geometry, numeric)):
            grids = [item for item in numeric if _is_cell_array(item)]
        else:
            volumes = [item for item in numeric if item.ndim >= 3 and item.shape[3:] in ((), (1,))]
            slices = [item for item in numeric if item.ndim == 2]
            grids = volumes + slices if array else volumes or slices
        data = file[choose_array([item.name for item in grids], array)]
        check_size(data.shape[2::-1])

        labels = data[()].reshape(data.shape[:3])
        if not _text(data.attrs.get("permute_order", "zyx")).lower().startswith("x"):  # as in FANS
            labels = labels.T
        if (geometry := _geometry(data)) is None:
            return Image(labels, array=data.name)
        if geometry.spacing is None:
            raise InputError(f"{data.name} lies on a geometry that is no regular grid")
        # Through text, so that a float32 0.8 stays 0.8.
        size = in_mm([float(str(edge)) for edge in geometry.spacing], geometry.unit)
        return Image(labels, size, geometry.unit, data.name, _phase_names(data))


def _geometry(data: h5py.Dataset) -> _Geometry | None:
    """The DREAM.3D grid to which an array belongs, whatever its groups are called."""
    container = data.parent.parent
    if "_SIMPL_GEOMETRY/DIMENSIONS" in container:
        old = container["_SIMPL_GEOMETRY"]
        spacing = old["SPACING"][()] if "SPACING" in old else None
        return _Geometry(tuple(old["DIMENSIONS"][()]), spacing, None)
    if "_DIMENSIONS" in (new := container.attrs):
        unit = _NX_UNITS.get(np.ravel(new.get("Units", -1))[0])
        return _Geometry(tuple(new["_DIMENSIONS"]), new.get("_SPACING"), unit)
    return None


def _is_cell_array(data: h5py.Dataset) -> bool:
    """One number per voxel, unlike the per-feature array that is also named Phases."""
    if data.ndim < 3 or data.shape[3:] not in ((), (1,)):
        return False
    geometry = _geometry(data)
    if geometry:
        check_size(geometry.shape)
    return geometry is None or data.shape[2::-1] == geometry.shape


def _phase_names(data: h5py.Dataset) -> dict[int, str]:
    if data.name.endswith("/Phases"):
        for group in data.parent.parent.values():
            if isinstance(group, h5py.Group) and "PhaseName" in group:
                return dict(enumerate(map(_text, group["PhaseName"])))
    return {}


def _text(value: Any) -> str:
    value = np.ravel(value)[0]
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
