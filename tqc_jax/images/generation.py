"""Random periodic microstructures: particles in a matrix, either of which may be crystals."""

import functools
import math
from pathlib import Path

import numpy as np

from tqc_jax.arguments import whole_number
from tqc_jax.errors import InputError
from tqc_jax.images.cell import Cell, labels_of, to_cell
from tqc_jax.images.grains import has_crystal
from tqc_jax.images.image import Grains, Image, check_size
from tqc_jax.images.particles import draw_particles
from tqc_jax.study import Study, voxel_size
from tqc_jax.study.file import load_study


def generate(
    study: Study | str | Path = "paper", seed: int = 0, index: int = 0
) -> np.ndarray | Image:
    """Sample `index` of a study, which depends on nothing else: uint8 phase indices (x, y, z).

    With crystals it is an `Image`, which also holds the grains. `solve` and `export` take either.
    """
    study = load_study(study)
    if has_crystal(study):
        return generate_image(study, seed, index)
    return generate_cell(study, seed, index).phase


def generate_cell(study: Study, seed: int = 0, index: int = 0) -> Cell:
    """Sample `index` of a study, as the solver takes it."""
    if has_crystal(study):
        return to_cell(generate_image(study, seed, index), study)
    _check(study, seed, index)
    return Cell(draw_particles(study, seed, index)[0], voxel_size(study))


def generate_image(study: Study, seed: int = 0, index: int = 0) -> Image:
    """Sample `index` of a study, with the study's labels, as a file would hold it."""
    _check(study, seed, index)
    phase, particle = draw_particles(study, seed, index)
    image = Image(labels_of(phase, study), source=f"sample {index}", indexed=True)
    if not has_crystal(study):
        return image
    from tqc_jax.images.orientations import draw_orientations, to_euler

    random = np.random.default_rng([seed, index, 3])
    low, high = study.microstructure.grains or (1, 1)
    count = int(random.integers(low, high + 1))
    numbers = np.where(particle, count - 1 + particle, _voronoi(random, study, count))
    orientations = draw_orientations(random, numbers.max() + 1, study.microstructure.texture)
    return image._replace(grains=functools.partial(Grains, numbers, to_euler(orientations)))


def _voronoi(random: np.random.Generator, study: Study, count: int) -> np.ndarray:
    """Each voxel's nearest of `count` random points in the periodic box, int32 (x, y, z).

    Each point is near the centre of another voxel, so that no grain is empty.
    """
    from scipy.spatial import KDTree

    shape, edges = study.microstructure.shape, np.array(voxel_size(study))
    homes = np.unravel_index(random.choice(math.prod(shape), count, replace=False), shape)
    points = (np.transpose(homes) + 0.5) * edges + random.uniform(-1, 1, (count, 3)) * min(
        edges
    ) / 4
    tree = KDTree(points, boxsize=shape * edges)
    plane = np.moveaxis(np.indices((1, *shape[1:]))[:, 0], 0, -1) + 0.5
    nearest = [tree.query(np.add(plane, (x, 0, 0)) * edges)[1] for x in range(shape[0])]
    return np.array(nearest, np.int32)


def _check(study: Study, seed: int, index: int) -> None:
    whole_number("the seed", seed, 0)
    whole_number("the index", index, 0)
    settings, matrix = study.microstructure, study.phase[0]
    check_size(settings.shape)
    if given := [key for key in ("orientations", "euler_axes") if getattr(settings, key)]:
        raise InputError(
            f"microstructure.{given[0]} belongs to the grains of a given image; to generate "
            "grains, give microstructure.grains in its place"
        )
    if matrix.lattice and not settings.grains:
        raise InputError(
            f"phase {matrix.name} is a crystal: give its number of grains as microstructure.grains"
        )
    if settings.grains and not matrix.lattice:
        raise InputError(
            f"microstructure.grains divides the first phase, but {matrix.name} is no crystal"
        )
    if settings.grains and settings.grains[1] > math.prod(settings.shape):
        raise InputError(
            f"{settings.grains[1]} grains do not fit into {math.prod(settings.shape)} voxels"
        )
