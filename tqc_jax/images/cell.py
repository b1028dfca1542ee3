"""An image under a study: the phase of each voxel, and the voxel's size."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from tqc_jax.errors import InputError
from tqc_jax.study import Study

ImageLike = np.ndarray | str | Path


class Cell(NamedTuple):
    """What the solver and the surrogates take."""

    phase: np.ndarray  # uint8 (x, y, z): indices into study.phase
    voxel_size_mm: tuple[float, float, float]
    label_map: dict[int, int]  # image label → phase index


def to_cell(image: ImageLike | Cell, study: Study) -> Cell:
    """Give each label of an image its phase. A `Cell` passes through."""
    if isinstance(image, Cell):
        return image
    labels = np.load(image) if isinstance(image, str | Path) else np.asarray(image)
    if labels.min() < 0 or labels.max() >= len(study.phase):
        raise InputError(f"label {labels.max()} has no phase")
    size = study.microstructure.voxel_size_mm or (1.0, 1.0, 1.0)
    return Cell(labels.astype(np.uint8), size, {i: i for i in range(len(study.phase))})
