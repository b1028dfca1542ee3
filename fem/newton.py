"""Equilibrium for one increment, by an inexact Newton method."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from fem import convergence
from fem.convergence import Goal, Iterate, Progress, Status
from fem.engines import Engine
from fem.equilibrium import Equations, Evaluation, Reference
from fem.krylov import Residual, conjugate_gradients, plus, times
from fem.line_search import Line
from fem.problem import Vector

# Each linear solve cuts the residual by a factor in this range, aiming at a share of the tolerance.
_REDUCTION, _AIM = (0.1, 0.5), 0.7
# In residuals. It binds only where a step hardly strains the cell, as in a hold.
_LARGEST_CORRECTION = 10


class Search(NamedTuple):
    """The state of Newton's method: the iterate `x`, which is evaluated next unless it has
    converged.
    """

    x: Vector
    line: Line
    last: Iterate  # the evaluation before
    now: Iterate  # that of x, once finished
    progress: Progress

    @property
    def running(self) -> Array:
        return self.progress.status == Status.RUNNING.value


class Preconditioner(NamedTuple):
    """The reference medium of one step, and the inverse of its stiffness."""

    reference: Reference
    precondition: Callable[[Vector], Vector]


def equilibrate(
    equations: Equations, goal: Goal, guess: Vector, F: Array
) -> tuple[Search, Preconditioner]:
    """Iterate from a guess until the stopping rule ends the search.

    F (3, 3) is the mean deformation gradient, at which the reference medium is set up.
    """

    @jax.jit
    def prepare(evaluation: Evaluation) -> Preconditioner:
        reference = equations.reference(evaluation.linearisation, F)
        return Preconditioner(reference, equations.preconditioner(reference))

    def iterate(carry: tuple[Search, Preconditioner]) -> tuple[Search, Preconditioner]:
        search, preconditioner = carry
        evaluation = equations.evaluate(search.x)
        # The guess's tangent gives the reference medium.
        preconditioner = lax.cond(
            search.progress.evaluations == 0, prepare, lambda _: preconditioner, evaluation
        )
        return _advance(equations, goal, preconditioner, search, evaluation), preconditioner

    zero = jnp.zeros((), F.dtype)
    line, unknown = Line(times(0, guess), zero, zero), Iterate(0 * F, 0 * guess.mean, zero, zero)
    start = Search(guess, line, unknown, unknown, convergence.begin(F.dtype))
    none = jax.tree.map(
        jnp.zeros_like, prepare.eval_shape(jax.eval_shape(equations.evaluate, guess))
    )
    return lax.while_loop(lambda carry: carry[0].running, iterate, (start, none))


def confirm(
    engine: Engine, equations: Equations, goal: Goal, search: Search, preconditioner: Preconditioner
) -> Search:
    """Check a solution on the residual that another engine assembles, and iterate on that if it
    falls short.

    JAX cannot trace that engine, so this loop is Python's.
    """
    going = int(search.progress.status) == Status.CONVERGED
    while going:
        evaluation = equations.evaluate(search.x, engine)
        search, going = _advance_alone(equations, goal, preconditioner, search, evaluation)
    return search


@jax.jit
def _advance_alone(
    equations: Equations,
    goal: Goal,
    preconditioner: Preconditioner,
    search: Search,
    evaluation: Evaluation,
) -> tuple[Search, Array]:
    search = _advance(equations, goal, preconditioner, search, evaluation)
    return search, search.running


def _advance(
    equations: Equations,
    goal: Goal,
    preconditioner: Preconditioner,
    search: Search,
    evaluation: Evaluation,
) -> Search:
    """Take one iteration from an evaluated iterate.

    Stop if it has converged, go back along the last direction if that overshot, or else solve the
    tangent system for a new direction.
    """
    system = equations.system(evaluation.linearisation, preconditioner.precondition)
    residual = Residual.of(system, evaluation.residual)
    # In energy a surplus of pressure weighs little, but it is an error in the mean stress.
    size = jnp.sqrt(
        residual.energy * preconditioner.reference.shear + jnp.sum(evaluation.residual.mean**2)
    )
    stress = _hill_mandel(equations, search.x, evaluation, _LARGEST_CORRECTION * size)
    now = Iterate(stress, search.x.mean, evaluation.work, size)
    progress, excess = convergence.judge(goal, search.progress, search.last, now)
    running = progress.status == Status.RUNNING.value

    overshot, shorter = search.line.retreat(evaluation.residual)
    reduction = jnp.clip(_AIM / excess, *_REDUCTION)
    enough = jnp.where(running & ~overshot, reduction**2 * residual.energy, jnp.inf)
    direction, iterations = conjugate_gradients(system, residual, enough)
    line = Line.along(direction, evaluation.residual).unless(overshot, shorter)
    move = jnp.where(running, line.length - jnp.where(overshot, search.line.length, 0), 0)

    last = jax.tree.map(
        lambda a, b: jnp.where(running & jnp.isfinite(size), a, b), now, search.last
    )
    progress = progress._replace(cg_iterations=progress.cg_iterations + iterations)
    line = line._replace(slope=jnp.where(running, line.slope, jnp.inf))
    return Search(plus(search.x, move, line.direction), line, last, now, progress)


def _hill_mandel(equations: Equations, x: Vector, evaluation: Evaluation, bound: Array) -> Array:
    """Return the mean stress (3, 3), corrected so that it meets the Hill–Mandel condition on the
    prescribed strain.

    In that direction its error is then nearly of second order in the residual. The correction is at
    most `bound`.
    """
    driven = equations.control.step(equations.control.prescribed)
    length = jnp.linalg.norm(driven) + jnp.finfo(driven.dtype).tiny
    return (
        evaluation.stress
        + jnp.clip(evaluation.residual.dot(x) / length, -bound, bound) * driven / length
    )
