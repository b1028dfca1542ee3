"""Equilibrium for one increment: inexact Newton with a line search."""

import enum
from collections.abc import Callable
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp

from fem import element, material
from fem.system import System, Vector, precondition, solve_tangent

MAX_EVALUATIONS = 100
_MAX_STALLS = 12
# Each linear solve cuts the residual by a factor in this range, as far as convergence needs.
_REDUCTION = (0.1, 0.5)


class Engine(Protocol):
    """The finite elements behind the residual. A `Grid` is one."""

    def strain(self, displacement: jax.Array) -> jax.Array: ...

    def residual(self, stress: jax.Array) -> jax.Array: ...


class Status(enum.IntEnum):
    RUNNING = 0
    CONVERGED = 1
    STALLED = 2
    EXHAUSTED = 3
    NOT_FINITE = 4


class Goal(NamedTuple):
    """How accurate the increment must be."""

    tolerance: jax.Array  # on stress and plastic work, as a share of their peaks
    peak_stress: jax.Array  # so far
    work: jax.Array  # plastic work per volume so far
    increments_done: jax.Array  # on this leg, this one included
    increments_left: jax.Array  # after this one


class Progress(NamedTuple):
    status: jax.Array
    stress: jax.Array  # the driven mean stress
    dissipation: jax.Array  # about the increment's plastic work per volume
    residual: jax.Array  # relative to the peak stress
    evaluations: jax.Array
    cg_iterations: jax.Array


class _Search(NamedTuple):
    """The next point to try is `point`, which lies `step` along `direction`."""

    point: Vector
    direction: Vector
    step: jax.Array
    slope: jax.Array  # of the potential along the direction, at step 0
    best: jax.Array  # the smallest residual so far
    stalls: jax.Array  # evaluations since it last fell
    progress: Progress


def equilibrate(
    engine: Engine,
    while_loop: Callable,
    system: System,
    start: material.State,
    guess: Vector,
    goal: Goal,
) -> tuple[Vector, material.State, Progress]:
    """Solve for the increment whose driven strain is that of `guess`.

    `while_loop` is `lax.while_loop`, or a plain Python one for an engine that JAX cannot trace.
    """

    def running(carry: tuple[_Search, material.State]) -> jax.Array:
        return _is_running(carry[0])

    def iterate(carry: tuple[_Search, material.State]) -> tuple[_Search, material.State]:
        search = carry[0]
        # The guess is never accepted as it is, so the grid's cheaper operators may improve it.
        using = engine if engine is system.grid or search.progress.evaluations else system.grid
        strain = using.strain(search.point.nodal)
        state, tangent, dissipation = _respond(system, start, strain, search.point.mean)
        force = using.residual(state.stress)
        return _advance(system, goal, search, tangent, dissipation, force), state

    search, state = while_loop(running, iterate, (_begin(guess), start))
    return search.point, state, search.progress


@jax.jit
def _begin(guess: Vector) -> _Search:
    zero, count = jnp.zeros((), guess.mean.dtype), jnp.zeros((), jnp.int32)
    progress = Progress(count + Status.RUNNING.value, zero, zero, zero, count, count)
    return _Search(guess, guess.times(0), zero, zero, zero + jnp.inf, count, progress)


@jax.jit
def _is_running(search: _Search) -> jax.Array:
    return search.progress.status == Status.RUNNING.value


@jax.jit
def _respond(
    system: System, start: material.State, fluctuation: jax.Array, mean: jax.Array
) -> tuple[material.State, material.Tangent, jax.Array]:
    return material.return_map(
        system.tables, system.phase, start, *element.add_mean(fluctuation, mean)
    )


@jax.jit
def _advance(
    system: System,
    goal: Goal,
    search: _Search,
    tangent: material.Tangent,
    dissipation: jax.Array,
    force: jax.Array,
) -> _Search:
    """Judge the point just evaluated: stop there, step back along the line, or go on from it."""
    gradient = Vector(force, element.mean(tangent.stress))
    preconditioned = precondition(system, gradient)
    energy = jnp.abs(gradient.dot(preconditioned))
    # By Hill and Mandel, work per driven strain is the driven stress. Unlike the plain mean's, its
    # error is nearly of second order in the residual.
    strain = jnp.sum(system.driven * search.point.mean)
    stress = gradient.dot(search.point) / strain * jnp.sum(system.driven**2)
    peak_stress = jnp.maximum(goal.peak_stress, jnp.abs(stress))
    residual = jnp.sqrt(energy) / jnp.clip(peak_stress, *system.stress_scale)
    last = search.progress
    now = Progress(
        last.status, stress, dissipation, residual, last.evaluations + 1, last.cg_iterations
    )

    slope = gradient.dot(search.direction)
    overshot = slope > 0.5 * jnp.abs(search.slope)
    stalls = jnp.where(residual < 0.9 * search.best, 0, search.stalls + 1)
    excess = _excess(goal, last, now, peak_stress, strain, system.grid.voxels)
    negligible = residual <= goal.tolerance / 10
    endings = {
        Status.NOT_FINITE: ~jnp.isfinite(residual),
        Status.CONVERGED: (last.evaluations > 0) & (negligible | (excess <= 1)),
        Status.STALLED: stalls >= _MAX_STALLS,
        Status.EXHAUSTED: now.evaluations >= MAX_EVALUATIONS,
    }
    status = jnp.select(list(endings.values()), [jnp.int32(key.value) for key in endings])
    running = status == Status.RUNNING.value

    reduction = jnp.clip(0.7 / excess, *_REDUCTION)
    enough = jnp.where(running & ~overshot & ~negligible, reduction**2 * energy, jnp.inf)
    newton, iterations = solve_tangent(system, tangent, gradient, preconditioned, energy, enough)

    # After an overshoot, go back to where the slope, taken as linear in the step, vanishes.
    back = search.step * jnp.clip(search.slope / (search.slope - slope), 0.1, 0.9)
    direction = jax.tree.map(lambda a, b: jnp.where(overshot, a, b), search.direction, newton)
    move = jnp.where(overshot, back - search.step, 1)
    return _Search(
        point=search.point.plus(jnp.where(running, move, 0), direction),
        direction=direction,
        step=jnp.where(overshot, back, 1),
        slope=jnp.where(overshot, search.slope, gradient.dot(newton)),
        best=jnp.where(stalls == 0, residual, search.best),
        stalls=stalls,
        progress=now._replace(status=status, cg_iterations=now.cg_iterations + iterations),
    )


def _excess(
    goal: Goal,
    last: Progress,
    now: Progress,
    peak_stress: jax.Array,
    strain: jax.Array,
    voxels: int,
) -> jax.Array:
    """The error in stress and plastic work, over the tolerance: the larger of two estimates.

    The first is the residual, of which a mean over many voxels feels only a part, and which weighs
    more where little of the work done is plastic. The second is twice the last step's change times
    ρ/(1 − ρ), the error left if it falls by the same factor ρ as the residual.
    """
    work_done = peak_stress * jnp.abs(strain) + 1e-30
    # The peak is extrapolated to the end of the leg. Before yield, 1 % of the work stands in.
    gain = now.dissipation + 0.01 * work_done
    peak_work = goal.work + now.dissipation + gain * goal.increments_left + 1e-30
    plastic_share = jnp.clip(2 * peak_work / (work_done * goal.increments_done), 0.05, 1)
    averaging = min(max(voxels**0.5 / 5, 5), 25)

    ρ = jnp.minimum(now.residual / last.residual, 0.9)
    change = jnp.maximum(
        jnp.abs((now.stress - last.stress) * strain) / work_done,
        jnp.abs(now.dissipation - last.dissipation) / peak_work,
    )
    remainder = jnp.where(last.evaluations > 0, 2 * change * ρ / (1 - ρ), 0)
    return jnp.maximum(now.residual / (averaging * plastic_share), remainder) / goal.tolerance
