"""The load: one driven mean strain, its path, and the symmetries of the cube that keep it."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

COMPONENTS = ("xx", "yy", "zz", "xy", "xz", "yz")

# At 20 %, engineering and logarithmic strain differ by a tenth: small-strain theory has ended.
MAX_STRAIN = 0.2


def axes(component: str) -> tuple[int, int]:
    """The two tensor indices of a component: "xz" is (0, 2)."""
    return "xyz".index(component[0]), "xyz".index(component[1])


def is_shear(component: str) -> bool:
    return component[0] != component[1]


def strain_path(turning_points: Sequence[float], increments: int) -> np.ndarray:
    """The driven strain after each increment: equal steps on each leg, starting from zero."""
    legs = itertools.pairwise([0.0, *turning_points])
    return np.concatenate([np.linspace(start, end, increments + 1)[1:] for start, end in legs])


def reverses(turning_points: Sequence[float]) -> bool:
    """Whether the strain ever changes direction."""
    steps = np.diff([0.0, *turning_points])
    return bool(steps.min() < 0 < steps.max())


class Symmetry(NamedTuple):
    """A symmetry of the cube: a permutation of the axes, then reflections."""

    order: tuple[int, ...]
    flips: tuple[int, ...]

    def __call__(self, image: np.ndarray) -> np.ndarray:
        return np.flip(image.transpose(self.order), self.flips)


def symmetries(component: str, voxel_size: Sequence[float] = (1.0, 1.0, 1.0)) -> list[Symmetry]:
    """The symmetries that change neither work nor driven stress: 16 for cubic voxels.

    They map the load's axes onto themselves and each voxel edge onto an equal one. A reflection
    may turn a shear into its opposite, to which J2 plasticity responds alike.
    """
    loaded = set(axes(component))
    return [
        Symmetry(order, flips)
        for order in itertools.permutations(range(3))
        if {order[axis] for axis in loaded} == loaded
        and np.allclose([voxel_size[axis] for axis in order], voxel_size, rtol=1e-6, atol=0)
        for count in range(4)
        for flips in itertools.combinations(range(3), count)
    ]
