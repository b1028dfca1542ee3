"""Raising a score by moving rigid particles, which never overlap, or by turning grains."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.transform import Rotation

from tqc_jax.images import Cell
from tqc_jax.progress import progress_bar

Candidate = TypeVar("Candidate")

PROPOSALS = 8  # for each arrangement in each round
_DIRECTIONS = np.array([step for step in itertools.product((-1, 0, 1), repeat=3) if any(step)])


class Arrangement(NamedTuple):
    phase: np.ndarray  # (x, y, z); phase 0 is the matrix
    particles: list[np.ndarray]  # the voxels (voxel, 3) of each

    @classmethod
    def of(cls, phase: np.ndarray) -> "Arrangement":
        """Take voxels that share a face, also across the cell's boundary, for one particle."""
        voxels = np.argwhere(phase)
        number = np.full(phase.shape, -1)
        number[phase > 0] = own = np.arange(len(voxels))
        neighbours = np.array([np.roll(number, 1, axis)[phase > 0] for axis in range(3)])
        pairs = np.tile(own, 3), np.where(neighbours < 0, own, neighbours).ravel()
        graph = coo_array((np.ones(3 * len(own)), pairs), (len(own), len(own)))
        count, particle = connected_components(graph)
        return cls(phase, [voxels[particle == index] for index in range(count)])


def climb(
    starts: Sequence[Candidate],
    score: Callable[[Sequence[Candidate]], np.ndarray],
    change: Callable[[Candidate], Candidate],
    rounds: int,
    progress: bool = False,
) -> list[Candidate]:
    """Improve each start on its own: a round keeps the best of it and a few random changes."""
    current, best = list(starts), score(starts)
    for _ in progress_bar(range(rounds), progress, desc="search", unit="round", leave=False):
        moved = [change(each) for each in current for _ in range(PROPOSALS)]
        scores = score(moved).reshape(-1, PROPOSALS)
        for row in np.flatnonzero(scores.max(1) > best):
            current[row] = moved[row * PROPOSALS + scores[row].argmax()]
        best = np.maximum(best, scores.max(1))
    return current


def turn(cell: Cell, random: np.random.Generator) -> Cell:
    """Turn one grain's lattice about a random axis, a little or a lot."""
    assert cell.orientations is not None
    orientations = cell.orientations.copy()
    rotation = Rotation.from_rotvec(random.normal(0, random.choice((0.1, 1.0)), 3)).as_matrix()
    orientations[random.integers(len(orientations))] @= rotation
    return cell._replace(orientations=orientations)


def move(
    arrangement: Arrangement, turns: Sequence[tuple[int, ...]], random: np.random.Generator
) -> Arrangement:
    """Lift one particle, perhaps turn it, and slide it in some direction to the first free place.

    It slides from its own place, which nudges it; from another particle's, which docks it to that
    one; or from anywhere. `turns` are the permitted orders of the axes.
    """
    shape, particles = np.array(arrangement.phase.shape), list(arrangement.particles)
    chosen, other = random.integers(len(particles), size=2)
    voxels, phase = particles[chosen], arrangement.phase.copy()
    content = phase[*voxels.T]
    phase[*voxels.T] = 0

    centre = _centre(voxels, shape)
    body = voxels - centre
    if random.random() < 0.3:
        body = body[:, turns[int(random.integers(len(turns)))]] * random.choice((-1, 1), 3)
    origins = centre, _centre(particles[other], shape), random.integers(shape)
    origin, direction = origins[random.choice(3, p=(0.5, 0.35, 0.15))], random.choice(_DIRECTIONS)
    for step in range(1, shape.max() + 1):
        placed = (body + origin + step * direction) % shape
        if not phase[*placed.T].any():
            phase[*placed.T], particles[chosen] = content, placed
            return Arrangement(phase, particles)
    return arrangement


def _centre(voxels: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """The voxel nearest to the middle of a particle that may wrap around the cell."""
    offsets = (voxels - voxels[0] + shape // 2) % shape - shape // 2
    return voxels[0] + offsets.mean(0).round().astype(int)
