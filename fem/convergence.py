"""The stopping rule: when an increment is accurate enough, or will not get there."""

import enum
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from fem.problem import Peaks

MAX_EVALUATIONS = 100
# So many evaluations in a row that leave the residual above this share of its least are a stall.
_MAX_STALLS, _PROGRESS = 12, 0.9
# The error of the mean stress is about this share of the residual. Where one strain drives the
# load, the Hill–Mandel correction removes its leading term. Under monotonic load, later increments
# correct the error of the state. A load reversal would keep it in the plastic strain.
_FELT, _FELT_WITH_ONE_DRIVER = 1 / 2, 1 / 8
# A residual under this share of the tolerance is accepted whatever else is seen.
_NEGLIGIBLE = 0.1
# Before yield, this share of the work done stands in for the plastic work.
_EARLY_PLASTIC_SHARE, _LEAST_PLASTIC_SHARE = 0.01, 0.025
_SLOWEST_RATE, _MARGIN = 0.9, 2
# A creep rate rises with no more than the hundredth power of the stress.
_LEAST_STRESS_STEP = 0.01
_NOTHING = 1e-30


class Status(enum.IntEnum):
    RUNNING = 0
    CONVERGED = 1
    STALLED = 2
    EXHAUSTED = 3
    NOT_FINITE = 4
    UNRESOLVED = 5  # no step that converges is accurate enough in time
    PAST_LIMIT = 6  # the equilibrium is one for which the model does not hold


class Goal(NamedTuple):
    """The accuracy that one step needs, and the scales against which it is measured."""

    tolerance: Array  # on stress and plastic work, as a share of their peaks
    peaks: Peaks  # before this increment
    left: Array  # increments until the load turns
    scale: Array  # (2,): bounds on the stress against which the residual is measured
    one_driver: Array  # whether one strain drives this increment and the next, at zero other stress
    stress_step: Array  # the change of the prescribed stresses; infinite if they stay zero


class Iterate(NamedTuple):
    """The cell's mean response at one Newton iterate."""

    stress: Array  # (3, 3), the mean
    strain: Array  # (6,), the mean's step
    work: Array  # the increment's plastic work per volume
    residual: Array  # as a stress: its norm in the reference medium


class Progress(NamedTuple):
    """How far Newton's method has come in one step."""

    status: Array
    least: Array  # the smallest residual so far
    stalls: Array  # evaluations since it last fell
    evaluations: Array
    cg_iterations: Array


def begin(dtype: jnp.dtype) -> Progress:
    count = jnp.int32(0)
    return Progress(count + Status.RUNNING.value, jnp.full((), jnp.inf, dtype), count, count, count)


def judge(goal: Goal, progress: Progress, last: Iterate, now: Iterate) -> tuple[Progress, Array]:
    """Apply the stopping rule to a new iterate.

    Return the updated progress, whose status says whether to stop, and the estimated error in
    stress and plastic work as a multiple of the tolerance.
    """
    peak_stress = jnp.maximum(goal.peaks.stress, jnp.linalg.norm(now.stress)) + _NOTHING
    residual, first = now.residual / jnp.clip(peak_stress, *goal.scale), progress.evaluations == 0
    felt = residual * _amplification(goal, now, peak_stress)
    from_residual, from_change = _errors(goal, last, now, felt, peak_stress)
    excess = jnp.maximum(from_residual, jnp.where(first, 0, from_change)) / goal.tolerance
    stalls = jnp.where(residual < _PROGRESS * progress.least, 0, progress.stalls + 1)
    endings = {
        # Later on, the line search steps back from such a point.
        Status.NOT_FINITE: ~jnp.isfinite(residual) & (first | (stalls >= _MAX_STALLS)),
        Status.CONVERGED: (felt <= _NEGLIGIBLE * goal.tolerance) | (~first & (excess <= 1)),
        Status.STALLED: stalls >= _MAX_STALLS,
        Status.EXHAUSTED: progress.evaluations + 1 >= MAX_EVALUATIONS,
    }
    status = jnp.select(list(endings.values()), [jnp.int32(key.value) for key in endings])
    least = jnp.where(stalls == 0, residual, progress.least)
    return Progress(status, least, stalls, progress.evaluations + 1, progress.cg_iterations), excess


def _amplification(goal: Goal, now: Iterate, peak_stress: Array) -> Array:
    """Return the factor, at least 1, by which a residual counts more under a prescribed stress.

    There an error in stress becomes one in strain, through the cell's tangent compliance.
    """
    step = jnp.linalg.norm(now.strain)
    compliance = step / jnp.maximum(goal.stress_step, _LEAST_STRESS_STEP * peak_stress)
    return jnp.maximum(
        _MARGIN * compliance * peak_stress / (goal.peaks.strain + step + _NOTHING), 1
    )


def _errors(
    goal: Goal, last: Iterate, now: Iterate, residual: Array, peak_stress: Array
) -> tuple[Array, Array]:
    """Two estimates of the error in the means, as a share of their peaks.

    The first is the residual, which weighs more where little of the work done is plastic. The
    second is the last step's change times ρ/(1 − ρ): the error left if it falls by the same factor
    ρ as the residual. The peaks of work and strain are extrapolated to where the load turns.
    """
    step = jnp.linalg.norm(now.strain)
    peak_strain = goal.peaks.strain + step + _NOTHING
    gain = now.work + _EARLY_PLASTIC_SHARE * peak_stress * step
    peak_work = goal.peaks.work + now.work + gain * goal.left + _NOTHING
    plastic_share = jnp.clip(2 * peak_work / peak_stress / peak_strain, _LEAST_PLASTIC_SHARE, 1)
    felt = jnp.where(goal.one_driver, _FELT_WITH_ONE_DRIVER, _FELT)

    changes = [
        jnp.linalg.norm(now.stress - last.stress) / peak_stress,
        jnp.linalg.norm(now.strain - last.strain) / (peak_strain + step * goal.left),
        jnp.abs(now.work - last.work) / peak_work,
    ]
    ρ = jnp.minimum(now.residual / last.residual, _SLOWEST_RATE)
    return felt * residual / plastic_share, _MARGIN * jnp.stack(changes).max() * ρ / (1 - ρ)
