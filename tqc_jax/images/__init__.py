"""Voxel images: reading them, and giving each label its phase."""

from tqc_jax.images.cell import Cell, to_cell
from tqc_jax.images.image import MAX_VOXELS, Image
from tqc_jax.images.reader import ImageLike, as_image, describe_image, read_image

__all__ = [
    "MAX_VOXELS",
    "Cell",
    "Image",
    "ImageLike",
    "as_image",
    "describe_image",
    "read_image",
    "to_cell",
]
