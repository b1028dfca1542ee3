"""The discrete system, and its linearised solution by matrix-free, preconditioned CG.

The unknowns are the increments of the periodic displacement and of the five free mean strains.
They minimise a convex potential, whose gradient is the nodal forces and the five mean stresses.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from fem import element, green, material
from fem.element import Grid

_MAX_CG_ITERATIONS = 1000


class Vector(NamedTuple):
    """Displacement and mean strain, or their conjugates, nodal force and mean stress."""

    nodal: jax.Array  # (3, x, y, z)
    mean: jax.Array  # (6,), Mandel

    def plus(self, factor: jax.Array | float, other: "Vector") -> "Vector":
        return Vector(self.nodal + factor * other.nodal, self.mean + factor * other.mean)

    def times(self, factor: jax.Array | float) -> "Vector":
        return Vector(factor * self.nodal, factor * self.mean)

    def dot(self, other: "Vector") -> jax.Array:
        """Work per volume."""
        return 3 * jnp.mean(self.nodal * other.nodal) + jnp.sum(self.mean * other.mean)


class System(NamedTuple):
    """What stays fixed along the load path."""

    grid: Grid
    phase: jax.Array  # (voxel,)
    tables: material.Tables
    driven: jax.Array  # (6,): the driven mean strain is driven·ε̄
    stress_scale: jax.Array  # (2,): bounds on the stress against which the residual is measured
    # The preconditioner is the inverse stiffness of a dimensionless reference medium:
    green: jax.Array  # (3, 3, x, y, z)
    compliance: jax.Array  # (6, 6), of the free mean strains; it leaves the driven one alone


def solve_tangent(
    system: System,
    tangent: material.Tangent,
    gradient: Vector,
    preconditioned: Vector,
    energy: jax.Array,
    enough: jax.Array,
) -> tuple[Vector, jax.Array]:
    """CG on K·x = −gradient, until the squared preconditioned residual falls to `enough`."""
    Carry = tuple[Vector, Vector, Vector, jax.Array, jax.Array]

    def unfinished(carry: Carry) -> jax.Array:
        return (carry[3] > enough) & (carry[4] < _MAX_CG_ITERATIONS)

    def iterate(carry: Carry) -> Carry:
        x, r, d, rz, count = carry
        stress = material.tangent_action(
            tangent, *element.add_mean(system.grid.strain(d.nodal), d.mean)
        )
        Kd = Vector(system.grid.residual(stress), element.mean(stress))
        curvature = d.dot(Kd)
        # Round-off can leave a direction without stiffness. Stop there.
        α = jnp.where(curvature > 0, rz / curvature, 0)
        r = r.plus(-α, Kd)
        z = precondition(system, r)
        rz_next = jnp.where(curvature > 0, r.dot(z), 0)
        return x.plus(-α, d), r, z.plus(rz_next / rz, d), rz_next, count + 1

    start = (gradient.times(0), gradient, preconditioned, energy, jnp.int32(0))
    x, *_, count = lax.while_loop(unfinished, iterate, start)
    return x, count


def precondition(system: System, force: Vector) -> Vector:
    """The reference medium's response to nodal forces and mean stresses."""
    return Vector(green.apply(system.green, force.nodal), (system.compliance * force.mean).sum(1))
