"""The equations of one increment, their linearisation, and its preconditioner.

The unknowns are the steps of the periodic displacement and of the free mean strains. Their
residuals are the nodal forces and the surplus of the mean stress.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from fem import green, tensors, voxel
from fem.engines import Engine
from fem.grid import Field, Grid
from fem.kinematics import Control
from fem.kinematics.reduced import HOURGLASS_SHARE
from fem.krylov import System
from fem.problem import Vector
from fem.tensors import BASIS, product

# The reference medium is stiffened by this share of its mean shear modulus, as the mean tangent of
# a uniform, perfectly plastic cell is singular.
_STIFFENING = 0.2
_DEVIATORIC = np.einsum("cij,ckl->ijkl", BASIS[:5], BASIS[:5])


class Evaluation(NamedTuple):
    """The residual at one iterate, and what the laws gave there."""

    residual: Vector
    stress: Array  # (3, 3): the mean first Piola stress, but for its surplus
    work: Array  # the increment's plastic work per volume
    linearisation: Any  # a voxel field


class Reference(NamedTuple):
    """The homogeneous medium whose inverse stiffness preconditions an increment."""

    exact: Array  # (3, 3, 3, 3): the moduli that the element integrates exactly
    centred: Array  # and the rest
    compliance: Array  # (6, 6), of the free mean strains
    shear: Array  # its mean deviatoric modulus, 2μ


class Equations(NamedTuple):
    """All that defines one step's residual as a function of its unknown `Vector`."""

    grid: Grid
    start: voxel.VoxelStart
    setting: voxel.Conditions
    control: Control
    free: Array  # (6, 6): the projection on the free mean strains
    directions: Array  # (6, 3, 3): the derivative of the mean gradient by the mean unknown
    geometric: Array  # (6, 6): see `Control.geometric`

    def evaluate(self, x: Vector, engine: Engine | None = None) -> Evaluation:
        """Run the laws at the iterate x, and assemble the residual on the grid or another
        engine."""
        forces = (engine or self.grid).forces
        return self._summed(x, *forces(voxel.evaluate, self._field(x), self.start, self.setting))

    def conclude(self, x: Vector) -> tuple[voxel.VoxelEnd, tuple[Array, Array]]:
        """The voxels at the end of the increment; its plastic work by phase, and its work in
        hourglass control, both per voxel volume."""
        return self.grid.forces(voxel.conclude, self._field(x), self.start, self.setting)[2:]

    def system(self, linearisation: Any, precondition: Callable[[Vector], Vector]) -> System:
        """The tangent stiffness as a matrix-free linear system, for conjugate gradients."""

        def apply(d: Vector) -> Vector:
            field = Field(d.nodal, product(d.mean, self.directions), self.start.phase >= 0)
            force, stress, *_ = self.grid.forces(
                voxel.act, field, linearisation, self.setting.kinematics
            )
            return Vector(force, self._conjugate(stress, product(self.geometric, d.mean)))

        return System(apply, precondition, Vector.dot)

    def reference(self, linearisation: Any, F: Array) -> Reference:
        """Return the homogeneous medium that has the cell's mean tangent, at a mean deformation
        gradient F.
        """
        kinematics, own = self.setting.kinematics, (self.start.phase, linearisation)
        total = self.grid.voxelwise(voxel.moduli, None, own, kinematics)[2]
        C = total.reshape(3, 3, 3, 3) / self.grid.voxels
        pressure = product(C, F, 2)
        bulk = product(pressure, pressure / jnp.sum(pressure * F), 0)
        shear = jnp.abs(product(C - bulk, _DEVIATORIC, 4)) / 5
        C += _STIFFENING * shear * jnp.asarray(_DEVIATORIC, F.dtype)
        hourglass = HOURGLASS_SHARE * shear / 2 * jnp.eye(9, dtype=F.dtype).reshape(C.shape)
        exact = {"full": C, "bbar": C - bulk, "reduced": hourglass}[kinematics.element]
        stiffness = product(self.directions, jnp.moveaxis(product(self.directions, C, 2), 0, -1), 2)
        return Reference(exact, C - exact, free_compliance(stiffness, self.free), shear)

    def preconditioner(self, reference: Reference) -> Callable[[Vector], Vector]:
        """Return the inverse of the reference medium's stiffness: its Green operator for the nodal
        forces, and its compliance for the mean stress.
        """
        skewed = self.setting.kinematics.skewed
        nodal = green.elastic(self.grid, reference.exact, reference.centred, skewed)
        return Partial(_precondition, nodal, reference.compliance)

    @jax.jit
    def _field(self, x: Vector) -> Field:
        """The displacement of an iterate. Voids are masked: they have some solid's law, but no
        strain.
        """
        return Field(x.nodal, self.control.step(x.mean), self.start.phase >= 0)

    @jax.jit
    def _summed(
        self, x: Vector, force: Array, stress: Array, linearisation: Any, work: Array
    ) -> Evaluation:
        surplus = self.control.surplus(x.mean, stress)
        return Evaluation(
            Vector(force, self._conjugate(surplus)),
            stress - surplus,
            work / self.grid.voxels,
            linearisation,
        )

    def _conjugate(self, stress: Array, more: Any = 0) -> Array:
        """The components (6,) of a mean stress (3, 3) that do work on the free mean strains."""
        return product(self.free, product(self.directions, stress, 2) + more)


@jax.jit
def _precondition(nodal: Callable[[Array], Array], compliance: Array, residual: Vector) -> Vector:
    return Vector(nodal(residual.nodal), product(compliance, residual.mean))


def free_compliance(stiffness: Array, free: Array) -> Array:
    """The inverse of a stiffness (6, 6) while all but the free strains are held."""
    held = (tensors.identity(free) - free) * stiffness.max()
    inverse = tensors.positive_inverse(product(product(free, stiffness), free) + held)
    return product(product(free, inverse), free)
