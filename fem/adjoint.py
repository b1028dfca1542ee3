"""A whole load path as one pure function, with derivatives in both modes.

Reverse mode keeps the first point of each of √n stretches of the path, and solves a stretch again
when it comes to it. So a gradient takes two solves and one linear solve per step, and the memory of
2√n steps. The choice of the steps is not differentiated: they are those of the forward solve.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from fem import attempts, implicit, step
from fem.attempts import Stepper, Walker
from fem.convergence import Status
from fem.load import Increment, LoadPath
from fem.problem import Parameters, Point, cast, unloaded
from fem.step import Record

_SPARE_ATTEMPTS = 16


def most_attempts(load: LoadPath, taken: int) -> int:
    """The attempts that a differentiated path has room for, if a solve like it has `taken` so many.

    A traced loop with derivatives has a fixed length. Other values need other steps and cutbacks.
    """
    expected = max(taken, len(load.reported))
    return math.ceil(expected * (2 if load.control else 1.25)) + _SPARE_ATTEMPTS


def points_kept(load: LoadPath, room: int) -> int:
    """How many points a gradient holds at once. A checked step has three."""
    return (4 if load.control else 2) * math.ceil(math.sqrt(room))


def follow(
    parameters: Parameters,
    frames: Any,
    load: LoadPath,
    room: int,
    is_answer: Callable[[Point], Array],
) -> tuple[Record, Point]:
    """The reported increments' records, with the work so far and no progress, and the last point.

    The steps are chosen as in `path.Walk`, in at most `room` attempts. The path ends at an
    increment that has no solution, or at a point that fails `is_answer`. From there on the records
    are NaN, and so is every gradient.
    """
    dtype, ends = parameters.tolerance.dtype, np.flatnonzero(load.reported).astype(np.int32) + 1
    load = jax.tree.map(jnp.asarray, cast(load, dtype))
    blank = Record.blank(parameters, dtype)
    stretch = math.ceil(math.sqrt(room))

    def take(point: Point, increment: Increment) -> tuple[Point, Record]:
        outcome = step.solve(*lax.stop_gradient((parameters, point, increment)))
        return lax.cond(
            outcome.progress.status == Status.CONVERGED.value,
            lambda: jax.checkpoint(implicit.settle)(parameters, point, increment, outcome)[:2],
            lambda: (point, blank._replace(progress=outcome.progress)),
        )

    def attempt(walker: Walker) -> Walker:
        after = attempts.attempt(Stepper(take, parameters.grid.voxels, reverse=True), load, walker)
        stopped = walker.position._replace(status=jnp.int32(Status.PAST_LIMIT.value))
        valid = is_answer(lax.stop_gradient(after.point))
        position = jax.tree.map(lambda a, b: jnp.where(valid, a, b), after.position, stopped)
        return after._replace(position=position)

    def advance(walker: Walker, _: None) -> tuple[Walker, Any]:
        walker = lax.cond(attempts.is_under_way(load, walker), attempt, lambda same: same, walker)
        return walker, (walker.position.increment, walker.record.numbers)

    @jax.checkpoint
    def run(walker: Walker, _: None) -> tuple[Walker, Any]:
        return lax.scan(advance, walker, length=stretch)

    start = attempts.begin(load, unloaded(parameters, frames), blank, dtype)
    end, rows = lax.scan(run, start, length=math.ceil(room / stretch))
    done, records = jax.tree.map(lambda a: a.reshape(math.prod(a.shape[:2]), *a.shape[2:]), rows)
    at = jnp.searchsorted(done, ends).clip(max=len(done) - 1)
    # As a factor, NaN reaches the derivatives too.
    factor = jnp.where(ends <= end.position.increment, 1, jnp.nan).astype(dtype)
    return jax.tree.map(lambda a: (a[at].T * factor).T, records), end.point
