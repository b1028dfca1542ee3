"""Choosing the length of each step, and which steps need a check by doubling.

A check triples the cost of a step. So a step goes unchecked if the last check found the error small
and the response bends little more than it did then. The bend is the distance between a step's
change and the one extrapolated from the step before, which costs nothing.
"""

from typing import Any, NamedTuple

import numpy as np
from jax import Array

from fem import step_error
from fem.control_flow import either, namespace
from fem.load import Increment, Outlook, StepControl
from fem.step_error import STRESS, TINY, WORK, Scales

# A checked step may have this share of the tolerance, before extrapolation removes most of it.
_CHECKED_SHARE = 0.7
# All unchecked steps of a branch may together have the whole tolerance. Any one of them may use
# up this share of what is left of it, or else its share of the way that is left.
_GREED = 0.3
# An error that fades before the next reported result counts for less, by at most this power of e.
_MOST_FADING = 8
# However well the last check went, this share of a step's bend counts as its error.
_LEAST_ERROR_PER_BEND, _MOST_ERROR_PER_BEND = 0.03, 1
# A bend past this multiple of the checked one is something new, such as yield, and has this error.
_SAME_BEND, _NEW_BEND_ERROR = 3, 0.5
# A check holds for so many steps, or for this share of the branch.
_CHECK_STEPS, _CHECK_LENGTH = 20, 1 / 8
# From one step to the next, its length and its duration change by a factor in this range.
_SHRINK, _GROWTH = 1 / 16, 4
_SAFETY = 0.9
# A viscous cell whose rate of loading changes by more than this factor starts anew.
_SAME_RATE = 1.25
# The largest prescribed strain in the first step after a turn, in which the cell often yields.
_FIRST_STRAIN = 0.0025


class History(NamedTuple):
    """What the controller keeps of the steps so far. Vectors are readings; see `step_error`."""

    level: Array
    peak: Array  # of the reported results
    branch_work: Array  # the plastic work since the load last turned
    spent: Array  # the estimated error that unchecked steps have made since then
    change: Array  # in the last step, or in its second half if it was checked
    size: Array  # of that step or half, as `Increment.size`
    time: Array
    opening: Array  # the share of its increment that the first step after a turn may take

    @classmethod
    def start(cls, phases: int, dtype: Any) -> "History":
        none, zero = np.zeros(WORK.start + phases, dtype), dtype.type(0)
        return cls._make([none, none, zero, none, none, zero + 1, zero + np.inf, zero + 1])


class Doubling(NamedTuple):
    """The last check by doubling, and how far the path has gone since."""

    error: Array  # (reading,): of the whole step
    bend: Array
    error_per_bend: Array
    size: Array
    steps_since: Array
    length_since: Array

    @classmethod
    def none(cls, history: History) -> "Doubling":
        zero = 0 * history.branch_work
        return cls(
            0 * history.level, 0 * history.level, 0 * history.level + 1, zero + 1, zero, zero
        )


class TriedStep(NamedTuple):
    """A step that is being tried, with what is known at its start."""

    control: StepControl
    outlook: Outlook
    increment: Increment
    history: History
    check: Doubling
    least_stress: Array  # below which a stress is round-off
    stiffness: Array  # about the cell's least elastic modulus

    @property
    def continues(self) -> Array:
        """Whether the load goes on as in the step before."""
        history, step = self.history, self.increment
        ratio = (step.time / step.size + TINY) / (history.time / history.size + TINY)
        same_rate = (ratio < _SAME_RATE) & (ratio > 1 / _SAME_RATE)
        return step.continues & (same_rate | ~self.control.timed)

    def scales(self, change: Array) -> Scales:
        after = self.after(change, change, 1)
        peak = namespace(change).maximum(after.peak, abs(after.level))
        known = after.level, change, peak, after.branch_work, self.least_stress
        onset = 1 - self.lasting(change, ahead=True)[STRESS.start]
        return step_error.scales(self.control, self.outlook, self.increment, *known, onset)

    def fading(self, change: Array, ahead: bool = False) -> Array:
        level = self.history.level + change
        return step_error.fading(self.control, self.increment, level, change, self.stiffness, ahead)

    def lasting(self, change: Array, ahead: bool = False) -> Array:
        """The share of each of this step's errors that is left at the next reported result."""
        xp, steps = namespace(change), self.outlook.unreported / self.increment.size
        return xp.exp(-xp.minimum(self.fading(change, ahead) * steps, _MOST_FADING))

    def after(self, change: Array, last: Array, share: float) -> History:
        """The history once the readings have changed so, and by `last` in the last `share`."""
        history, step, xp = self.history, self.increment, namespace(change)
        level = history.level + change
        return history._replace(
            level=level,
            peak=xp.maximum(history.peak, abs(level) * (self.outlook.unreported == 0)),
            branch_work=history.branch_work * step.continues + change[WORK].sum(),
            spent=history.spent * step.continues * xp.exp(-self.fading(change)),
            change=last,
            size=share * step.size,
            time=share * step.time,
        )


class Verdict(NamedTuple):
    accepted: Array | np.bool_
    factor: Array  # on the length of the next step
    history: History | None
    check: Doubling | None


def trust(step: TriedStep, whole: Array) -> Verdict:
    """Decide whether a step can go without doubling, from its change of the readings."""
    xp, history, check, size = namespace(whole), step.history, step.check, step.increment.size
    bend = abs(whole - history.change * size / history.size) * size / (size + history.size)
    # An error need not show as a bend: the end temperature, for one, is used for a whole step.
    growth = (size / check.size) ** 2
    error = xp.maximum(check.error_per_bend * bend, check.error * growth)
    error = xp.maximum(error, _NEW_BEND_ERROR * (bend - _SAME_BEND * check.bend * growth))
    error = step_error.with_heat_of_work(error, step.control.loss_rate * step.increment.time)
    recent = (check.steps_since < _CHECK_STEPS) | (
        check.length_since < _CHECK_LENGTH * step.outlook.length
    )
    after, lasting = step.after(whole, whole, 1), step.lasting(whole)
    way = xp.maximum(size / (size + step.outlook.ahead), _GREED)
    budget = step.control.tolerance * step.scales(whole).branch
    small = (error * lasting <= way * (budget - after.spent * lasting)).all()
    since = {"steps_since": check.steps_since + 1, "length_since": check.length_since + size}
    return Verdict(
        step.continues & recent & small,
        2 + 0 * size,
        after._replace(spent=after.spent + error),
        check._replace(**since),
    )


def judge(step: TriedStep, whole: Array, first: Array, second: Array) -> Verdict:
    """Decide whether a doubled step is accurate enough, and by which factor to change the next one.

    The arguments are the readings' changes in the whole step and in its two halves.
    """
    xp, control, history = namespace(whole), step.control, step.history
    change, size = 2 * (first + second) - whole, step.increment.size
    scales = step.scales(change)
    allowed = xp.maximum(
        _CHECKED_SHARE * control.tolerance * scales.branch, control.noise * scales.peak
    ) / step.lasting(change, ahead=True)
    # Errors that fade within a step do not add up.
    allowed = allowed * (1 + xp.minimum(step.fading(change), 1))
    seen = step_error.doubling(whole, first, second)
    unseen = step_error.unseen(first, second, history.level + change)
    power = history.change[WORK].sum() / (history.time + TINY)
    dying = control.viscous * step_error.dying_flow(
        abs(power) * step.increment.time / 2, first, history.level
    )
    # A smooth step's error falls with the square of its length, and dying flow with the length.
    excess = xp.maximum((xp.maximum(seen, unseen) / allowed).max() ** 0.5, (dying / allowed).max())
    factor = xp.clip(_SAFETY / (excess + TINY), _SHRINK, _GROWTH)
    # With few distinct lengths, a slight change of a parameter leaves the steps as they are.
    factor = 2 ** (xp.floor(2 * xp.log2(factor)) / 2)

    error, bend = 2 * xp.maximum(seen, unseen), 2 * abs(first - second)
    noise = control.noise * scales.peak / 10
    ratio = xp.clip((error + noise) / (bend + noise), _LEAST_ERROR_PER_BEND, _MOST_ERROR_PER_BEND)
    check = Doubling(2 * seen, bend, ratio, size, 0 * size, 0 * size)
    return Verdict(excess <= 1, factor, step.after(change, second, 0.5), check)


def longest(
    control: StepControl, outlook: Outlook, increment: Increment, history: History, wanted: Array
) -> Array:
    """The share of a new increment that its first step takes, if the controller `wanted` this size.

    If time matters, a step never lasts much longer than the last, so that a fast transient is
    followed into a long hold.
    """
    xp = namespace(wanted)
    opening = xp.minimum(history.opening, _FIRST_STRAIN / (outlook.strain + TINY))
    share = either(increment.continues, wanted / increment.size, opening)
    by_time = 2 * _GROWTH * history.time / xp.maximum(increment.time, TINY)
    return xp.minimum(xp.where(control.timed, xp.minimum(share, by_time), share), 1)
