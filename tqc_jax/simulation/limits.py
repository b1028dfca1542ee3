"""Equilibria that are no answer, because the model does not hold there.

JAX can trace these checks, so that solves, batches, gradients and calibrations all share them.
"""

import enum
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fem.control_flow import namespace
from fem.grid import Field, OverPoints
from fem.laws.curves import Melting, Table
from fem.laws.mixture import pick
from fem.problem import Parameters, Point
from fem.tensors import MANDEL, determinant, identity
from tqc_jax.images import Cell
from tqc_jax.images.regions import periodic_regions
from tqc_jax.simulation import model
from tqc_jax.study import Study
from tqc_jax.study.load import MAX_FINITE_STRAIN, MAX_SMALL_STRAIN

STRAIN_LIMITS = {"small": MAX_SMALL_STRAIN, "finite": MAX_FINITE_STRAIN}
# A voxel that heat has left with less than this share of its strength is in a runaway band.
RUNAWAY = 0.05
# A pore's walls may pass through each other by these shares of its first volume and of the cell's.
_MOST_OVERLAP, _MOST_OVERLAP_OF_CELL = 0.12, 0.003


class Limit(enum.IntEnum):
    NONE = 0
    STRAIN = 1  # a prescribed stress has driven the strain past the end of the theory
    CLOSED_PORE = 2
    RUNAWAY_HEAT = 3


class Limits:
    """The checks that one cell needs under a study."""

    def __init__(self, study: Study, cell: Cell) -> None:
        stressed = study.load.applies_stress or study.load.frees_strain
        most = max(STRAIN_LIMITS[study.kinematics], 2 * abs(study.load.peak_strain))
        # Only a prescribed stress can take the strain further than the study knows.
        self._most_strain = most if stressed else None
        self._softens = any(phase.softening for phase in study.phase)
        void, self._pores = np.array([phase.void for phase in study.phase]), None
        if study.kinematics == "finite" and void.any() and void[cell.phase].any():
            self._pores = model.to_grid(cell, study).blocked(periodic_regions(void[cell.phase]), -1)

    @property
    def apply(self) -> bool:
        """Whether there is any limit that the cell could pass."""
        return bool(self._most_strain or self._softens or self._pores is not None)

    def passed(self, parameters: Parameters, point: Point) -> Any:
        """The value of the first `Limit` that a point has passed."""
        xp, found = namespace(point.work), {Limit.NONE: False}
        with jax.enable_x64(jax.config.jax_enable_x64 or point.work.dtype == np.float64):  # type: ignore[attr-defined]
            if self._most_strain:
                strain = xp.asarray(point.mean.strain) * MANDEL.max((1, 2))
                found[Limit.STRAIN] = abs(strain).max() > self._most_strain
            if self._pores is not None:
                found[Limit.CLOSED_PORE] = _has_closed_pore(parameters, point, self._pores)
            if self._softens:
                found[Limit.RUNAWAY_HEAT] = xp.asarray(strength_left(parameters, point)) < RUNAWAY
        return xp.select([*map(xp.asarray, found.values())], [key.value for key in found])


@jax.jit
def strength_left(parameters: Parameters, point: Point) -> Array:
    """The least share of its initial strength that softening has left any phase."""
    assert point.heat
    laws, start, left = parameters.laws, parameters.temperature, []
    for k, group in enumerate(laws.groups):
        if isinstance(softening := getattr(group, "softening", None), Table | Melting):
            for member in range(len(jax.tree.leaves(softening)[0])):
                own = ((laws.group == k) & (laws.member == member))[parameters.phase]
                curve = pick(softening, jnp.int32(member))
                left.append(curve(start + jnp.max(own * point.heat.rise)) / curve(start))
    return jnp.min(jnp.stack(left))


@jax.jit
def volumes(parameters: Parameters, point: Point, voxels: Array) -> tuple[Array, Array]:
    """The least and the mean det F of each voxel's Gauss points; 1 outside the mask `voxels`."""

    def growth(each: OverPoints, gradient: Array, local: None, shared: None) -> tuple:
        J = each(lambda H: determinant(identity(H) + H), gradient)
        return None, (J.min(), J.mean()), None

    field = Field(point.displacement, point.mean.gradient, voxels)
    return parameters.grid.forces(growth, field, None, None)[2]


@jax.jit
def _has_closed_pore(parameters: Parameters, point: Point, pores: Array) -> Array:
    """Whether some pore has lost more than its volume. `pores` numbers them, voxel by voxel.

    The nodes inside a pore may be anywhere: its voxels' volumes add up to what its walls enclose.
    """
    volume = volumes(parameters, point, pores >= 0)[1].ravel()
    now, first = (
        jax.ops.segment_sum(own, pores.ravel(), pores.size)
        for own in (volume, jnp.ones_like(volume))
    )
    overlap = jnp.minimum(_MOST_OVERLAP * first, _MOST_OVERLAP_OF_CELL * parameters.grid.voxels)
    return (now < -overlap).any()
