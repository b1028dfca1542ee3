"""The load: one driven mean strain, and its path."""

import itertools
from collections.abc import Sequence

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
