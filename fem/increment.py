"""One increment of the load path: predict from the last ones, equilibrate, and keep the books."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from fem import material, newton
from fem.element import POINTS, WIDE_VECTORS
from fem.newton import Engine, Goal, Progress
from fem.system import System, Vector


class Trend(NamedTuple):
    """The solution per unit of driven strain in the last increment, and how that is changing."""

    rate: Vector
    change: Vector
    persistence: jax.Array  # how much of the change before that one it repeated


class Point(NamedTuple):
    """An equilibrium on the path."""

    state: material.State
    displacement: Vector
    trend: Trend
    peak_stress: jax.Array
    work: jax.Array  # (voxel,): plastic work per volume


class Step(NamedTuple):
    """The change of the driven strain, and the parts of `Goal` that are known beforehand."""

    strain: Any
    tolerance: Any
    increments_done: Any
    increments_left: Any


Advance = Callable[[System, Point, Step], tuple[Point, Progress]]


@jax.jit
def unloaded(system: System, rate: Vector) -> Point:
    """The start of the path, from which the solution is expected to grow at `rate`."""
    grid = system.grid
    zeros = functools.partial(jnp.zeros, dtype=rate.mean.dtype)
    state = material.State(zeros((len(grid.weights), grid.voxels)), zeros((POINTS, grid.voxels)))
    trend = Trend(rate, rate.times(0), zeros(()))
    return Point(state, rate.times(0), trend, zeros(()), zeros(grid.voxels))


def advance(
    engine: Engine, while_loop: Callable, system: System, point: Point, step: Step
) -> tuple[Point, Progress]:
    """The next point on the path. It is an equilibrium only if the status says so."""
    solution, state, progress = newton.equilibrate(
        engine, while_loop, system, point.state, *_predict(system, point, step)
    )
    books = _record(system, point, step, solution, state.plastic_strain, progress.stress)
    return Point(state, *books), progress


def _traced(system: System, point: Point, step: Step) -> tuple[Point, Progress]:
    return advance(system.grid, lax.while_loop, system, point, step)


# The jax engine, for one grid and for a stack of them.
compiled: Advance = jax.jit(_traced, compiler_options=WIDE_VECTORS)
batched: Advance = jax.jit(jax.vmap(_traced, (0, 0, None)), compiler_options=WIDE_VECTORS)


def stepwise(engine: Engine) -> Advance:
    """`advance` for an engine that JAX cannot trace. All between its calls is still compiled."""

    def while_loop(running: Callable, iterate: Callable, carry: Any) -> Any:
        while running(carry):
            carry = iterate(carry)
        return carry

    return functools.partial(advance, engine, while_loop)


@jax.jit
def _predict(system: System, point: Point, step: Step) -> tuple[Vector, Goal]:
    rate = point.trend.rate.plus(point.trend.persistence, point.trend.change)
    goal = Goal(
        step.tolerance,
        point.peak_stress,
        point.work.mean(),
        step.increments_done,
        step.increments_left,
    )
    return rate.times(step.strain / jnp.sum(system.driven * rate.mean)), goal


@jax.jit
def _record(
    system: System,
    last: Point,
    step: Step,
    solution: Vector,
    plastic_strain: jax.Array,
    stress: jax.Array,
) -> tuple[Vector, Trend, jax.Array, jax.Array]:
    """The new point, but for its state, which a compiled function could only return as a copy."""
    rate = solution.times(1 / step.strain)
    change, before = rate.plus(-1, last.trend.rate), last.trend.change
    persistence = jnp.clip(change.dot(before) / jnp.maximum(before.dot(before), 1e-30), 0, 0.8)
    return (
        last.displacement.plus(1, solution),
        Trend(rate, change, persistence),
        jnp.maximum(last.peak_stress, jnp.abs(stress)),
        material.plastic_work(system.tables, system.phase, plastic_strain).mean(0),
    )
