"""Writing an image's labels, and with crystals its grains, so that `read_image` gives them back."""

from pathlib import Path

import numpy as np

from tqc_jax.errors import InputError
from tqc_jax.images.cell import voxel_size_mm
from tqc_jax.images.grains import has_crystal
from tqc_jax.images.image import Image
from tqc_jax.study import Study


def write_image(path: Path, image: Image, study: Study) -> None:
    """Write a .vti or .npy file. The caller has checked `path`, and makes the write whole."""
    grains = image.grains() if image.grains and has_crystal(study) else None
    if path.suffix.lower() == ".vti":
        from tqc_jax.images.formats import vtk

        more = {}
        if grains:
            angles = grains.euler_deg
            more["grain"] = grains.numbers.astype(np.int32)
            unknown = np.broadcast_to(np.nan, (*grains.numbers.shape, 3))
            more["euler_deg"] = unknown if angles is None else angles[grains.numbers]
        vtk.write(path, image.labels, voxel_size_mm(image, study), more)
    elif grains:
        raise InputError("a .npy file cannot hold the grains' orientations; write a .vti file")
    else:
        with path.open("wb") as file:
            np.save(file, np.ascontiguousarray(image.labels))
