"""The load: legs that ramp some mean strains and the other mean stresses, in increments."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fem.tensors import COMPONENTS, IDENTITY, MANDEL, axes

# A leg that turns from the last by less than this angle's cosine goes on with its trend.
_SAME_DIRECTION = 0.99
_FIRST_STEP = 1 / 8  # of the longest


class Leg(NamedTuple):
    """One linear ramp of the load, by its end values. Vectors are components in
    `tensors.MANDEL`."""

    driven: np.ndarray  # (6, 6): the projection on the prescribed strains
    strain: np.ndarray  # (6,)
    stress: np.ndarray  # (6,), of which the rest is prescribed
    increments: int
    duration: float = 0.0
    gradient: np.ndarray | None = None  # F − I, in place of the strain; the stress is then Piola's
    growth: float = 1.0  # the factor on all heat made so far

    @classmethod
    def mixed(
        cls, strain: Mapping[str, float], stress: Mapping[str, float], increments: int
    ) -> "Leg":
        """From tensor components by name. One in neither mapping goes to zero stress."""
        driven = np.diag([float(name in strain) for name in COMPONENTS])
        ends = np.array([[end.get(name, 0) for name in COMPONENTS] for end in (strain, stress)])
        return cls(driven, *ends / MANDEL.max((1, 2)), increments)  # type: ignore[call-arg]

    @classmethod
    def deforming(cls, components: Mapping[str, float], increments: int) -> "Leg":
        """From components of F. Other diagonal ones go to zero stress, and the rest to zero."""
        F = np.eye(3)
        for name, value in components.items():
            F[axes(name)] = value
        driven = np.diag([float(name in components or name[0] != name[1]) for name in COMPONENTS])
        return cls(driven, np.zeros(6), np.zeros(6), increments, gradient=F - IDENTITY)


class Increment(NamedTuple):
    """One step on a leg; or, with a first axis, all steps of a load."""

    driven: Any
    strain: Any  # at the leg's end, as are the next three
    stress: Any
    gradient: Any
    growth: Any
    nominal: Any  # whether `gradient` is prescribed
    share: Any  # of what remains of the leg
    time: Any
    size: Any  # in any unit that holds while the load `continues`
    continues: Any  # whether the last increment went the same way
    left: Any  # increments until the load turns

    @property
    def free(self) -> Any:
        """The projection on the prescribed stresses."""
        return np.eye(6, dtype=self.driven.dtype) - self.driven

    def piece(self, done: Any, share: Any) -> "Increment":
        """The substep that takes a `share` of this increment, after the share `done` of it."""
        return self._replace(
            share=share * self.share / (1 - done * self.share),
            time=share * self.time,
            size=share * self.size,
            continues=self.continues | (done > 0),
        )


class Outlook(NamedTuple):
    """Where an increment lies on its branch: the part of the path between two turns of the load."""

    strain: Any  # the increment's largest change of a prescribed strain
    ahead: Any  # the `Increment.size` of the rest of the branch
    length: Any  # and of all of it
    unreported: Any  # and of the way from the increment's end to the next reported result


class StepControl(NamedTuple):
    """What the choice of steps needs to know of a solve."""

    tolerance: float  # the error in time that is aimed at, as a share of each curve's peak
    noise: float  # the error of each equilibrium, in the same measure
    viscous: Any  # whether some law depends on the rate
    timed: Any  # whether anything does: a law, conduction or cooling
    loss_rate: float  # of Newton cooling, in 1/s
    stressed: Any  # whether a stress other than zero is ever prescribed, if only on its way there
    branches: int


class Taken(NamedTuple):
    """A step that a solve has taken."""

    increment: int  # the index of the one that it is part of
    done: float  # the share of that increment before it
    share: float
    checked: bool  # whether it was doubled and extrapolated


class LoadPath(NamedTuple):
    """A load path. Without `control` its increments are the steps, unless one must be cut back."""

    increments: Increment
    reported: Any  # whether an increment ends one that was asked for
    outlooks: Outlook
    control: StepControl | None = None
    checked: Any = None  # without control: whether an increment is doubled and extrapolated

    @classmethod
    def of(
        cls, legs: Sequence[Leg], longest_step: float = math.inf, graded: bool = True
    ) -> "LoadPath":
        """Increments whose prescribed strains change by more than `longest_step` are divided.

        If `graded`, the first after a turn also starts with shorter ones.
        """
        parts, reported, strains = [], [], []
        last, before = Leg(np.eye(6), np.zeros(6), np.zeros(6), 1), np.zeros(22)
        for number, leg in enumerate(legs):
            strain, course = _course(last, leg)
            size, same_control = float(np.linalg.norm(course)), (leg.driven == last.driven).all()
            continues = course @ before > _SAME_DIRECTION * size * np.linalg.norm(before)
            continues &= same_control
            steps, asked = _steps(leg.increments, strain / longest_step, continues or not graded)
            nominal, left = leg.gradient is not None, steps[::-1].cumsum()[::-1]
            gradient = np.zeros((3, 3)) if leg.gradient is None else leg.gradient
            same = leg.driven, leg.strain, leg.stress, gradient, leg.growth, nominal
            ends = [np.broadcast_to(value, (len(steps), *np.shape(value))) for value in same]
            goes_on = continues | (np.arange(len(steps)) > 0)
            parts.append([*ends, steps / left, steps * leg.duration, steps * size, goes_on, left])
            reported.append(asked)
            strains.append(steps * strain)
            # After a change of control a leg starts from values that only the solve knows.
            last, before = leg, course * (same_control or number == 0)
        increments = Increment._make(map(np.concatenate, zip(*parts, strict=True)))
        turns = np.append(np.flatnonzero(~increments.continues), len(increments.share))
        branch = np.cumsum(~increments.continues) - 1
        left = turns[branch + 1] - np.arange(turns[-1]) - 1.0
        sizes = np.split(increments.size, turns[1:-1])
        ahead = np.concatenate([own.sum() - own.cumsum() for own in sizes]).clip(0)
        length = np.array([own.sum() for own in sizes])[branch]
        asked, way = np.concatenate(reported), increments.size.cumsum()
        unreported = way[asked][asked.cumsum() - asked] - way
        outlooks = Outlook(np.concatenate(strains), ahead, length, unreported)
        return cls(increments._replace(left=left), asked, outlooks)

    def controlled(
        self, tolerance: float, noise: float, viscous: bool, timed: bool, loss_rate: float
    ) -> "LoadPath":
        """The load under step control. The arguments are those of `StepControl`."""
        driven, turns = self.increments.driven, ~self.increments.continues
        freed = driven[:-1] - driven[:-1] @ driven[1:]
        stressed = self.increments.stress.any() | (np.abs(freed) > 1e-9).any()
        flags = np.bool_(viscous), np.bool_(timed)
        control = StepControl(tolerance, noise, *flags, loss_rate, stressed, int(turns.sum()))
        return self._replace(control=control)

    def replaying(self, steps: Sequence["Taken"]) -> "LoadPath":
        """The load whose increments are the steps that a solve of this one took. Without choices,
        its results are smooth functions of the parameters."""
        index, done, share, checked = map(np.array, zip(*steps, strict=True))
        increments, outlooks = self.at(index)
        ends = np.append(np.diff(index) > 0, True) & self.reported[index]
        return LoadPath(increments.piece(done, share), ends, outlooks, None, checked)

    def at(self, index: Any) -> tuple[Increment, Outlook]:
        increment = Increment._make(rows[index] for rows in self.increments)
        return increment, Outlook._make(rows[index] for rows in self.outlooks)


def _steps(increments: int, length: float, continues: bool) -> tuple[np.ndarray, np.ndarray]:
    """Divide a leg into steps. `length` is its change of strain, in units of the longest step
    allowed.

    Return each step's share of the leg, and whether it ends a reported increment. Unless the leg
    `continues` the last one, its first steps are shorter: there is no trend to guess by, and the
    cell yields.
    """
    pieces = max(math.ceil(length / increments - 1e-9), 1)
    count = pieces * increments
    halvings = 0 if continues else math.ceil(math.log2(max(length / count / _FIRST_STEP, 1)) - 1e-9)
    first = 0.5 ** np.append(halvings, np.arange(halvings, 0, -1))
    asked = np.append(np.zeros(halvings, bool), np.arange(1, count + 1) % pieces == 0)
    return np.append(first, np.ones(count - 1)) / count, asked


def _course(last: Leg, leg: Leg) -> tuple[float, np.ndarray]:
    """Return a leg's largest change of a prescribed strain, and a vector of its direction.

    The vector holds the changes of strain and deformation gradient; or if there are none, of
    stress; or else the duration. Two legs continue each other if their vectors are parallel.
    """
    both = leg.driven @ last.driven
    strain = leg.driven @ leg.strain - both @ last.strain
    ends = [np.zeros((3, 3)) if own.gradient is None else own.gradient for own in (last, leg)]
    named = (np.diag(leg.driven)[:3] > 0) | (IDENTITY == 0)
    gradient = named * (ends[1] - ends[0]) * (leg.gradient is not None)
    stress = (np.eye(6) - leg.driven) @ (leg.stress - last.stress)
    course = np.concatenate([strain, gradient.ravel(), stress, [leg.duration or 1]])
    if course[:15].any():
        course[15:] = 0
    elif stress.any():
        course[-1] = 0
    stretch = np.sqrt(np.outer(*[1 + np.minimum(*map(np.diag, ends))] * 2))
    return max(np.abs(strain).max(), np.abs(gradient / stretch * (1 + IDENTITY) / 2).max()), course
