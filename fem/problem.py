"""A load case as users state it, and its translation into the arrays that Newton works on."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import jax
import numpy as np

from fem import green, load, material
from fem.element import Grid, unit_tensor
from fem.material import Material
from fem.system import System, Vector

Tree = TypeVar("Tree")


class Problem(NamedTuple):
    """Everything but the microstructure. Stresses may be in any one unit."""

    grid: Grid
    materials: Sequence[Material]
    component: str  # the driven mean strain; the other five mean stresses are zero
    turning_points: Sequence[float]
    increments: int  # per leg
    tolerance: float  # on stress and plastic work, as a share of their peaks
    dtype: type = np.float32


def uniaxial_stress(medium: Material, component: str) -> tuple[np.ndarray, np.ndarray]:
    """A homogeneous elastic medium under the load's mixed control, in Mandel components.

    Returns its strain (6,) when the driven one is 1, and its compliance (6, 6) when that is held.
    """
    index = load.COMPONENTS.index(component)
    trace = np.array([1, 1, 1, 0, 0, 0])
    ν = medium.poisson_ratio
    compliance = ((1 + ν) * np.eye(6) - ν * np.outer(trace, trace)) / medium.youngs_modulus
    strain = compliance[index] / compliance[index, index]
    held = compliance - np.outer(compliance[index], strain)
    held[index] = held[:, index] = 0
    return strain / _driven(component)[index], held


def discretise(problem: Problem, phase: np.ndarray, dtype: type) -> tuple[System, Vector]:
    """The system for a grid of phase indices, and a first guess for a driven strain of 1.

    The reference medium is the most abundant solid phase.
    """
    counts = np.bincount(phase.ravel(), minlength=len(problem.materials))
    solids = [
        (n, m) for n, m in zip(counts, problem.materials, strict=True) if n * m.youngs_modulus
    ]
    # Its modulus sets only the residual's unit: the von Mises stress, which is √3 times a shear.
    modulus = 3.0 if load.is_shear(problem.component) else 1.0
    reference = Material(modulus, max(solids, key=lambda solid: solid[0])[1].poisson_ratio)
    strain, compliance = uniaxial_stress(reference, problem.component)
    μ = reference.shear_modulus

    # The upper bound keeps a weak phase accurate beside a strong one. The lower one lets a cell
    # converge that pores have cut in two, and that carries no stress at all.
    weakest = min((m.hardening[0][0] for _, m in solids if m.hardening), default=np.inf)
    step = np.abs(np.diff([0, *problem.turning_points])).min() / problem.increments
    elastic = step * min(m.youngs_modulus for _, m in solids)
    stress_scale = np.array([1e-3 * min(elastic, weakest), 10 * weakest])

    inverse = green.symbol(problem.grid, reference.bulk_modulus / μ) / μ
    tables, driven = material.tabulate(problem.materials), _driven(problem.component)
    parts = (problem.grid, phase.ravel(), tables, driven, stress_scale, inverse, compliance)
    return cast((System._make(parts), Vector._make([np.zeros((3, *phase.shape)), strain])), dtype)


def cast(tree: Tree, dtype: type) -> Tree:
    """The tree with its floating-point arrays in another precision, on the host."""
    return jax.tree.map(lambda a: np.asarray(a, dtype if a.dtype.kind == "f" else None), tree)


def _driven(component: str) -> np.ndarray:
    """The weights (6,) that take the driven tensor component from a Mandel vector."""
    return np.eye(6)[load.COMPONENTS.index(component)] * unit_tensor(*load.axes(component)).max()
