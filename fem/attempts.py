"""One attempt to move on along a load path: a step, its check by doubling, and cutback.

A checked step ends at Richardson's extrapolation 2·(two halves) − (whole step) of the whole cell's
state. That is of second order for any law, and keeps equilibrium and the prescribed load.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax

from fem import controller
from fem.control_flow import either, is_traced, namespace, repeat, when
from fem.controller import Doubling, History, Verdict
from fem.convergence import Progress, Status
from fem.load import Increment, LoadPath, Outlook
from fem.problem import Point
from fem.step import Record

MAX_CUTBACKS = 6
MAX_ATTEMPTS = 2000  # in one increment
# A step this much shorter than the part of its increment that is done has met a jump in the
# response, such as a yield plateau's under a prescribed stress. No shorter one would resolve it.
_SHORTEST_STEP = 2.0**-14
# The path's first step is its own peak, so its relative error need not fall with its length.
_SHORTEST_START = 2.0**-9
# A controlled step that would take this share of the rest of its increment takes all of it.
_STRETCHED = 0.8
# The guess for each half of a step adds this multiple of the last change of the solution's rate.
# The first puts the whole step's rate back by a quarter of it; the second makes up the whole step.
_FIRST_HALF, _SECOND_HALF = -0.25, -2.0


class Stepper(NamedTuple):
    """How to solve one step. Its point may be any pytree of `Point`s, such as one with tangents."""

    take: Callable[[Any, Increment], tuple[Any, Record]]
    voxels: int
    value: Callable[[Record], Record] = lambda record: record  # a record without its derivatives
    reverse: bool = False  # whether the attempt must have reverse-mode derivatives


class Position(NamedTuple):
    """Where a solve stands on its load path."""

    increment: Any  # the index of the one under way
    done: Any  # the share of it that is behind
    wanted: Any  # the share of it that the next step is to take
    cutbacks: Any  # in this increment, as are the attempts
    attempts: Any
    status: Any  # `RUNNING`, or why the increment has no solution


class Move(NamedTuple):
    """What an attempt did."""

    accepted: Any
    checked: Any
    share: Any  # of its increment


class Walker(NamedTuple):
    """The state of a solve between two attempts: the cell, its place on the path, and the
    controller's memory.
    """

    point: Any
    record: Record  # of the point, with the energies and counts of the path so far
    position: Position
    move: Move
    history: History | None  # with the check, only under step control
    check: Doubling | None


class _Trial(NamedTuple):
    """The up to three solves of an attempt: the whole step, then its halves."""

    stage: Any
    going: Any
    start: Any  # of the next solve
    whole: Any  # the point after the whole step
    records: tuple[Record, ...]
    verdict: Verdict


def begin(load: LoadPath, point: Any, record: Record, dtype: Any) -> Walker:
    """The walker at the start of a path, given a `record` of zeros."""
    zero, count = np.dtype(dtype).type(0), np.int32(0)
    zero = zero * load.increments.size[0].astype(dtype)  # It is traced if the load is.
    position = Position(count, zero, zero + 1, count, count, count + Status.RUNNING.value)
    history = check = None
    if load.control:
        history = History.start(record.work.shape[-1], np.dtype(dtype))
        check = Doubling.none(history)
        first = controller.longest(load.control, *load.at(count)[::-1], history, zero + 1)
        position = position._replace(wanted=first)
    return Walker(point, record, position, Move(np.False_, np.False_, zero), history, check)


def is_under_way(load: LoadPath, walker: Walker) -> Any:
    at = walker.position
    return (at.increment < len(load.reported)) & (at.status == Status.RUNNING.value)


def attempt(stepper: Stepper, load: LoadPath, walker: Walker) -> Walker:
    """Try the next step. The walker moves on if it converges and is accurate enough."""
    at, xp = walker.position, namespace(walker.position.done)
    increment, outlook = load.at(at.increment)
    rest = 1 - at.done
    share = xp.where(at.wanted > (_STRETCHED if load.control else 0.999) * rest, rest, at.wanted)
    if load.control:
        share = xp.where(share < rest, xp.minimum(share, rest / 2), rest)
    step = increment.piece(at.done, share)
    left = (rest - share) * increment.size
    outlook = outlook._replace(ahead=outlook.ahead + left, unreported=outlook.unreported + left)

    trial = _solve(stepper, walker, step, _reviewer(stepper, load, walker, step, outlook))
    (whole, first, second), verdict = trial.records, trial.verdict
    progress = _progress(walker.record.progress, trial)
    solved, checked = progress.status == Status.CONVERGED.value, trial.stage > 1
    shortest = _SHORTEST_STEP * at.done + _SHORTEST_START * (at.increment == 0) * (at.done == 0)
    accepted = solved & (verdict.accepted | (share < shortest))

    def extrapolated() -> tuple[Any, Record]:
        halves = second._replace(work=first.work + second.work, lost=first.lost + second.lost)
        record = _richardson(halves.numbers, whole.numbers)
        return _extrapolated(trial.start, trial.whole), record

    def moved() -> Walker:
        point, record = when(checked, extrapolated, lambda: (trial.whole, whole.numbers))
        before = walker.record
        record = record._replace(
            work=before.work + record.work, lost=before.lost + record.lost, progress=before.progress
        )
        history = verdict.history
        if history:
            opening = xp.minimum(share * xp.maximum(verdict.factor, 1), 1)
            history = history._replace(opening=xp.where(step.continues, history.opening, opening))
        position = _onward(load, at, share, verdict.factor, history)
        return Walker(point, record, position, walker.move, history, verdict.check)

    def stayed() -> Walker:
        cutbacks, attempts = at.cutbacks + ~solved, at.attempts + 1
        hopeless = ~solved & (cutbacks > MAX_CUTBACKS) & (share <= 2.0**-MAX_CUTBACKS)
        status = xp.where(attempts > MAX_ATTEMPTS, Status.UNRESOLVED.value, at.status)
        position = at._replace(
            wanted=share * xp.where(solved, xp.minimum(verdict.factor, 0.5), 0.5),
            cutbacks=cutbacks,
            attempts=attempts,
            status=xp.where(hopeless, progress.status, status),
        )
        return walker._replace(position=position)

    after = when(accepted, moved, stayed)
    record = after.record._replace(progress=progress)
    return after._replace(record=record, move=Move(accepted, checked, share))


def _reviewer(
    stepper: Stepper, load: LoadPath, walker: Walker, step: Increment, outlook: Outlook
) -> Callable[[Any, tuple[Record, ...]], Verdict] | None:
    """A function that judges a trial after one of its stages; None if no step is ever checked."""
    at, control, history, check = walker.position, load.control, walker.history, walker.check
    if load.checked is not None:
        unchecked = ~load.checked[at.increment]
        return lambda stage, _: Verdict(unchecked | (stage > 0), 1 + 0 * at.done, None, None)
    if not (control and history and check):
        return None

    def change(record: Record, before: Record) -> Any:
        ends = stepper.value(record), stepper.value(before._replace(work=0 * before.work))
        return _readings(ends[0], stepper.voxels) - _readings(ends[1], stepper.voxels)

    def review(stage: Any, records: tuple[Record, ...]) -> Verdict:
        whole, first, second = records
        own = stepper.value(whole)
        cell = _constant(own.least_stress), _constant(own.stiffness)
        tried = controller.TriedStep(control, outlook, step, history, check, *cell)
        at_once = change(whole, walker.record)
        return when(
            stage == 0,
            lambda: controller.trust(tried, at_once),
            lambda: controller.judge(
                tried, at_once, change(first, walker.record), change(second, first)
            ),
        )

    return review


def _solve(
    stepper: Stepper,
    walker: Walker,
    step: Increment,
    review: Callable[[Any, tuple[Record, ...]], Verdict] | None,
) -> _Trial:
    """Solve a step whole and, unless its review accepts that, in halves too."""
    at = walker.position
    idle = jax.tree.map(namespace(at.done).zeros_like, walker.record.progress)
    idle = walker.record._replace(progress=idle)
    verdict = Verdict(np.True_, 1 + 0 * at.done, walker.history, walker.check)
    if review is None:
        end, record = stepper.take(walker.point, step)
        return _Trial(1, False, end, end, (record, idle, idle), verdict)

    def solve_next(trial: _Trial) -> _Trial:
        stage, xp = trial.stage, namespace(trial.stage)
        past = xp.where(stage == 2, 0.5, 0 * at.done)
        half = step.piece(past, 0.5)._replace(continues=np.True_)
        end, record = stepper.take(trial.start, either(stage == 0, step, half))
        records = tuple(either(stage == i, record, old) for i, old in enumerate(trial.records))
        solved = record.progress.status == Status.CONVERGED.value
        verdict = when(solved & (stage != 1), lambda: review(stage, records), lambda: trial.verdict)
        going = solved & ~verdict.accepted & (stage < 2)
        start = when(going & (stage == 0), lambda: _guided(trial.start, end), lambda: end)
        start = when(stage == 1, lambda: _persisting(start, _SECOND_HALF), lambda: start)
        whole = either(stage == 0, end, trial.whole)
        return _Trial(stage + 1, going, start, whole, records, verdict)

    first = _Trial(0 * at.attempts, at.done >= 0, walker.point, walker.point, (idle,) * 3, verdict)
    return repeat(lambda trial: trial.going, solve_next, first, 3 if stepper.reverse else None)


def _progress(before: Progress, trial: _Trial) -> Progress:
    """That of a trial's last solve, with the counts of the path so far."""
    whole, first, second = (record.progress for record in trial.records)
    last = either(trial.stage == 1, whole, either(trial.stage == 2, first, second))
    every = before, whole, first, second
    counts: dict[str, Any] = {
        key: sum(getattr(own, key) for own in every) for key in ("evaluations", "cg_iterations")
    }
    return last._replace(**counts)


def _onward(
    load: LoadPath, at: Position, share: Any, factor: Any, history: History | None
) -> Position:
    """The position after a step of this share."""
    xp, done = namespace(share), at.done + share
    none = 0 * at.attempts
    following = Position(at.increment + 1, 0 * done, 1 + 0 * done, none, none, at.status)
    if load.control and history:
        wanted = xp.maximum(share * factor, _SHORTEST_STEP * done / 2)
        size = wanted * load.increments.size[at.increment]
        increment, outlook = load.at(xp.minimum(at.increment + 1, len(load.reported) - 1))
        first = controller.longest(load.control, outlook, increment, history, size)
        following = following._replace(wanted=first)
    else:
        # After a cutback, each step is the longest half, quarter and so on that starts here.
        parts = xp.round(done * 2**MAX_CUTBACKS).astype(np.int32)
        wanted = (parts & -parts).astype(done.dtype) / 2**MAX_CUTBACKS
    within = at._replace(done=done, wanted=wanted, attempts=at.attempts + 1)
    return either(share >= 1 - at.done, following, within)


def _readings(record: Record, voxels: int) -> Any:
    """A record as the vector that `step_error` describes."""
    xp, none = namespace(record.work), 0 * record.work[0]
    heat = [none if own is None else own for own in (record.warmth, record.hot_spot)]
    energies = xp.concatenate([xp.stack(heat), record.work]) / voxels
    return _constant(xp.concatenate([record.mean.strain, record.mean.stress, energies]))


def _constant(value: Any) -> Any:
    """The choice of steps has no derivatives."""
    return lax.stop_gradient(value) if is_traced(value) else value


def _each_point(function: Callable[..., Point], *trees: Any) -> Any:
    return jax.tree.map(function, *trees, is_leaf=lambda own: isinstance(own, Point))


def _guided(start: Any, whole: Any) -> Any:
    """The start of a step, with the trend that the whole step has shown for its first half."""

    def guide(start: Point, whole: Point) -> Point:
        heat = start.heat and whole.heat and start.heat._replace(change=whole.heat.change)
        return start._replace(trend=whole.trend, heat=heat)

    return _persisting(_each_point(guide, start, whole), _FIRST_HALF)


def _persisting(points: Any, persistence: float) -> Any:
    """The points, from which the next guess adds this multiple of the last change of rate."""

    def replace(point: Point) -> Point:
        own = jax.tree.map(lambda a: a.dtype.type(persistence), point.trend.persistence)
        return point._replace(trend=point.trend._replace(persistence=own))

    return _each_point(replace, points)


def _richardson(halves: Any, whole: Any) -> Any:
    return jax.tree.map(lambda fine, coarse: fine + (fine - coarse), halves, whole)


@jax.jit
def _extrapolated(halves: Any, whole: Any) -> Any:
    def extrapolate(halves: Any, whole: Any) -> Point:
        point = _richardson(*(own._replace(trend=None, peaks=None) for own in (halves, whole)))
        heat = point.heat and halves.heat and point.heat._replace(change=halves.heat.change)
        trend = halves.trend._replace(persistence=whole.trend.persistence)
        return point._replace(heat=heat, trend=trend, peaks=halves.peaks)

    return _each_point(extrapolate, halves, whole)
