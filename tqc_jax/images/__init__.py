"""Voxel images: reading them, and giving each label its phase."""

from tqc_jax.images.cell import Cell, ImageLike, to_cell

__all__ = ["Cell", "ImageLike", "to_cell"]
