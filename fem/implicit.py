"""The derivative of an increment's equilibrium, by the implicit-function rule.

Where the residual R(x, θ) vanishes, K·δx = −∂R/∂θ·δθ. Here K = ∂R/∂x is the true tangent, which
need not be symmetric. The solver's own tangent, which is, only preconditions it.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from fem import step
from fem.equilibrium import Equations
from fem.krylov import Residual, System, conjugate_gradients, plus, times
from fem.load import Increment
from fem.problem import Parameters, Point, Vector
from fem.step import Equilibrium, Record
from fem.tensors import identity, positive_inverse, product

# The residual of a linear solve falls by this multiple of the solver's tolerance, within a range.
_REDUCTION, _RANGE = 10, (1e-8, 1e-2)
# An inner solve aims no lower than this: the two tangents may differ by as much.
_INNER_REDUCTION = 0.01
_ROUGH_REDUCTION = 0.1
_ROUND_OFF_MARGIN = 10
_DIRECTIONS_KEPT, _MAX_DIRECTIONS = 3, 100


def settle(
    parameters: Parameters,
    point: Point,
    increment: Increment,
    outcome: Equilibrium,
    rate: Vector | None = None,
) -> tuple[Point, Record, Vector]:
    """Do `step.conclude` so that its results have the derivatives of the equilibrium.

    Return the new point, its record and the solution. Given the last step's `rate` of the solution,
    with its tangent, the derivative is only estimated from that. This is several times cheaper, and
    works in forward mode alone.
    """
    grid = dataclasses.replace(parameters.grid, differentiable=parameters.grid.fused)
    parameters = parameters._replace(grid=grid)
    equations = step.pose(parameters, point, increment)[0]
    x = outcome.x._replace(mean=outcome.x.mean + _change(equations.control.prescribed))
    if rate is not None:
        ahead = Vector(_change(rate.nodal), product(increment.free, _change(rate.mean)))
        x = plus(x, increment.size * increment.continues, ahead)
    residual, stress = _balance(equations, x)
    F = identity(stress) + point.mean.gradient * parameters.kinematics.finite
    reduction = jnp.clip(_REDUCTION * parameters.tolerance, *_RANGE)
    fixed = lax.stop_gradient((equations, x, F, reduction))
    δx, δstress = _correction(_solve if rate is None else _estimate, fixed, residual)
    outcome = Equilibrium(
        plus(x, 1, δx), outcome.stress + _change(stress) + δstress, outcome.progress
    )
    end, record = step.conclude(parameters, point, increment, outcome)
    return end, record, outcome.x


@jax.custom_jvp
def _change(value: Array) -> Array:
    """Zero, with the value's derivatives. The value itself is never computed."""
    return jnp.zeros_like(value)


_change.defjvps(lambda tangent, *_: tangent)


def _balance(equations: Equations, x: Vector) -> tuple[Vector, Array]:
    """Return the residual per volume, whose derivative is nearly symmetric, and the mean stress."""
    found = equations.evaluate(x)
    return found.residual._replace(nodal=found.residual.nodal / equations.grid.voxels), found.stress


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _correction(solve: Callable, fixed: tuple, residual: Vector) -> tuple[Vector, Array]:
    """Return zeros, whose derivatives are the changes of the solution and of the mean stress that
    restore equilibrium after a change of the residual.
    """
    return jax.tree.map(jnp.zeros_like, (residual, fixed[2]))


@_correction.defjvp
def _correction_jvp(solve: Callable, primals: tuple, tangents: tuple) -> tuple:
    return _correction(solve, *primals), solve(*primals[0], times(-1, tangents[1]))


def _solve(
    equations: Equations, x: Vector, F: Array, reduction: Array, right: Vector
) -> tuple[Vector, Array]:
    """Solve K·δx = right with the true tangent. Return δx and the change of the mean stress."""
    tangent = jax.linearize(lambda x: _balance(equations, x), x)[1]
    if equations.grid.voxels == 1:
        return _solve_uniform(tangent, equations.free, right)
    system = _system(equations, x, F)[0]

    def solve(apply: Callable[[Vector], Vector], right: Vector) -> Vector:
        forces = functools.partial(_forces, equations)
        return _conjugate_residuals(lambda d: forces(apply(d)), system, forces(right), reduction)

    δx = lax.custom_linear_solve(lambda d: tangent(d)[0], right, solve, solve)
    return δx, tangent(δx)[1]


def _estimate(
    equations: Equations, x: Vector, F: Array, reduction: Array, right: Vector
) -> tuple[Vector, Array]:
    """Like `_solve`, but by a few iterations with the solver's own tangent.

    The residual that is left is carried into the next step. The mean stress is corrected for it by
    the Hill–Mandel condition.
    """
    system, linearisation = _system(equations, x, F)
    residual = Residual.of(system, times(-1, _forces(equations, right)))
    δx = conjugate_gradients(system, residual, _ROUGH_REDUCTION**2 * residual.energy)[0]
    free, directions = equations.free, equations.directions
    every = equations._replace(free=identity(free)).system(linearisation, system.precondition)
    force, conjugate = every.apply(δx)
    left = plus(residual.value, 1, Vector(force, product(free, conjugate)))
    driving = (conjugate - product(free, conjugate)) / jnp.sum(directions**2, (1, 2))
    driven = equations.control.step(equations.control.prescribed)
    # Where the strain is nearly held, x is no measure of how it spreads.
    square = jnp.maximum(jnp.sum(driven**2), 0.1 * jnp.sum(x.mean**2)) + jnp.finfo(F.dtype).tiny
    return δx, product(driving, directions) + left.dot(x) * driven / square


def _system(equations: Equations, x: Vector, F: Array) -> tuple[System, Any]:
    linearisation = equations.evaluate(x).linearisation
    precondition = equations.preconditioner(equations.reference(linearisation, F))
    return equations.system(linearisation, precondition), linearisation


def _forces(equations: Equations, per_volume: Vector) -> Vector:
    nodal, mean = per_volume
    return Vector(nodal * equations.grid.voxels, product(equations.free, mean))


def _solve_uniform(tangent: Callable, free: Array, right: Vector) -> tuple[Vector, Array]:
    """`_solve` for a cell of one voxel, whose only unknowns are the free mean strains."""
    still = jnp.zeros(right.nodal.shape, free.dtype)
    residuals, stresses = lax.map(lambda m: tangent(Vector(still, m)), free)
    K = residuals.mean.T
    # Under a prescribed stress, a flat stretch of the curve leaves its strain open.
    held = (identity(K) - free + jnp.finfo(K.dtype).eps * free) * jnp.abs(K).max()
    held += (identity(K) - free) * ~free.any()
    m = product(positive_inverse(K + held), right.mean)
    return Vector(still, m), product(m, stresses)


def _round_off(forces: Vector) -> Array:
    """A bound on the share of some forces, of about unit size, that no displacement can balance.

    Nodal forces add up to zero, so their sum shows their round-off. Where large terms cancel,
    there is nothing else. In a cell with pores, a solver that chases that part diverges.
    """
    square = sum(jnp.sum(own**2) for own in forces) + jnp.finfo(forces.mean.dtype).tiny
    return _ROUND_OFF_MARGIN * jnp.sqrt(jnp.sum(forces.nodal.sum((1, 2, 3)) ** 2) / square)


class _Direction(NamedTuple):
    x: Any
    image: Residual  # of K·x


def _conjugate_residuals(apply: Callable, system: System, right: Any, reduction: Array) -> Any:
    """Solve apply(x) = right by truncated GCR (Eisenstat, Elman & Schultz 1983); NaN if that fails.

    Unlike JAX's GMRES it lets the preconditioner vary, so conjugate gradients on `system` can serve
    as that.
    """
    # The right side may be of any size, such as joules in a cell of microns.
    unit = jnp.max(jnp.stack([jnp.abs(own).max() for own in jax.tree.leaves(right)]))
    start = Residual.of(system, times(-1 / jnp.where(unit > 0, unit, 1), right))
    noise = _round_off(start.value)
    enough, bearable = (
        jnp.maximum(own, noise) ** 2 * start.energy for own in (reduction, _RANGE[1])
    )

    def removed(own: _Direction, along: _Direction) -> _Direction:
        overlap = system.dot(own.image.value, along.image.preconditioned)
        share = jnp.where(along.image.energy > 0, overlap / along.image.energy, 0)
        x, (value, preconditioned, _) = plus(own, -share, along)
        return _Direction(
            x, Residual(value, preconditioned, jnp.abs(system.dot(value, preconditioned)))
        )

    def iterate(carry: tuple) -> tuple:
        now, kept, count = carry
        aim = jnp.maximum(enough / 2, _INNER_REDUCTION**2 * now.image.energy)
        d = conjugate_gradients(system, now.image, aim)[0]
        new = _Direction(d, Residual.of(system, apply(d)))
        for old in kept:
            new = removed(new, old)
        return removed(now, new), [*kept[1:], new], count + 1

    def unfinished(carry: tuple) -> Array:
        return (carry[0].image.energy > enough) & (carry[2] < _MAX_DIRECTIONS)

    first = _Direction(jax.tree.map(jnp.zeros_like, right), start)
    none = [jax.tree.map(jnp.zeros_like, first)] * _DIRECTIONS_KEPT
    end = lax.while_loop(unfinished, iterate, (first, none, jnp.int32(0)))[0]
    return times(jnp.where(end.image.energy <= bearable, unit, jnp.nan), end.x)
