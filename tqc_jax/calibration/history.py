"""Turning a measured test into a load path: its usable part, its reversals, and its increments."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from tqc_jax.materials import curve
from tqc_jax.materials.record import Test
from tqc_jax.polylines import thinned

# A reversal within the strain's noise counts only if it moves the stress by this much.
_LEAST_REVERSAL = 0.02  # of the peak stress
# A first reading that lies so far off the elastic line shows that the strain was not zeroed.
_MOST_SLACK = 0.05  # of the peak stress


class MeasuredPath(NamedTuple):
    """A test from its unloaded state, which is added as point 0. A quantity that was not measured
    there is NaN.
    """

    strain: np.ndarray  # if made smooth, monotonic between turns
    stress_mpa: np.ndarray
    time_s: np.ndarray | None  # rises from each point to the next
    temperature_k: np.ndarray | None
    turns: list[int]  # with the first and the last point
    notes: list[str]

    @classmethod
    def of(cls, test: Test, modulus_mpa: float, smooth: bool) -> "MeasuredPath":
        notes: list[str] = []
        rows = slice(_intact(test, modulus_mpa, notes))
        strain, stress = test.strain[rows], test.stress_mpa[rows]
        slack, peak = strain[0] - stress[0] / modulus_mpa, np.abs(stress).max()
        if abs(stress[0]) < 0.1 * peak and abs(slack) * modulus_mpa > _MOST_SLACK * peak:
            notes.append(f"The strain is counted from {slack:.3g}, where the stress was zero.")
            strain = strain - slack
        strain, stress = np.r_[0, strain], np.r_[np.nan, stress]
        turns = _turns(strain, np.nan_to_num(stress))
        strain = _monotonic(strain, turns) if smooth else strain
        time = None if test.time_s is None else _clock(test.time_s[rows], strain)
        temperature = (
            None if test.temperature_k is None else np.r_[np.nan, test.temperature_k[rows]]
        )
        return cls(strain, stress, time, temperature, turns, notes)

    def nodes(self, count: int, timed: bool) -> np.ndarray:
        """Choose the points at which to solve: the reversals, and up to `count` in all, between
        which the test is nearly straight. Return their indices.
        """
        useful = np.flatnonzero(np.r_[True, (np.diff(self.strain) != 0) | timed])
        if len(useful) <= count:
            return useful
        # A turn that ends a pause stands for the point at which the strain got there.
        found = set(useful[np.searchsorted(useful, self.turns, "right") - 1].tolist())
        signals: list[Any] = [np.nan_to_num(self.stress_mpa), *([self.time_s] if timed else [])]
        scaled = np.array([own / np.ptp(own) for own in signals])
        travel = np.abs(np.diff(self.strain)).sum()

        def misses(first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
            inner = useful[np.searchsorted(useful, first, "right") : np.searchsorted(useful, last)]
            share = self._shares(first, last, inner, timed)
            chords = scaled[:, [first]] + share * (scaled[:, [last]] - scaled[:, [first]])
            # Length counts too: heat and rate are integrated along even a straight stretch.
            length = abs(self.strain[last] - self.strain[first]) / travel
            if timed:
                length = max(length, scaled[1, last] - scaled[1, first])
            bend = np.abs(scaled[:, inner] - chords).max(0)
            return inner, bend + length * np.minimum(share, 1 - share) / 2

        return thinned(misses, found, count)

    def places(self, nodes: np.ndarray, timed: bool) -> np.ndarray:
        """Each point's place among the nodes: 2.5 is halfway between the third and the fourth."""
        places = np.full(len(self.strain), len(nodes) - 1.0)
        for i, (first, last) in enumerate(pairwise(nodes)):
            places[first:last] = i + self._shares(first, last, np.arange(first, last), timed)
        return places

    def _shares(self, first: int, last: int, inner: np.ndarray, timed: bool) -> np.ndarray:
        """How far some points lie between two others, from 0 to 1: in strain, or in time during a
        hold.
        """
        along = self.strain
        held = abs(along[last] - along[first]) <= 1e-4 * np.ptp(along[self.turns])
        if timed and held and self.time_s is not None:
            along = self.time_s
        return np.clip((along[inner] - along[first]) / ((along[last] - along[first]) or 1), 0, 1)


def _intact(test: Test, modulus_mpa: float, notes: list[str]) -> int:
    """How many points come before necking or fracture."""
    strain, stress = test.strain, test.stress_mpa
    # True values that were measured as such hold through necking, but not through fracture.
    load = stress * np.exp(-strain) if test.engineering else stress
    last = int(np.flatnonzero(np.abs(load) >= 0.5 * np.abs(load).max())[-1])
    # In unloading the strain falls with the load, and in relaxation it stands.
    parts = last + 1 < len(load) and load[last] > 0 and strain[last + 1 :].min() >= strain[last]
    end = len(load)
    if parts and strain[-1] > strain[last] and load[-1] < 0.25 * load[last]:
        end = last + 1
        while end > 2 and load[end - 1] < 0.95 * load[end - 2]:
            end -= 1
    if test.engineering and curve.first_sign(stress) > 0 and not curve.reverses(stress[:end]):
        summit = curve.necking(strain[:end], load[:end], strain[:end] - stress[:end] / modulus_mpa)
        # The load of a test that goes on, or unloads, has not necked.
        furthest = summit + int(strain[summit:end].argmax())
        if load[furthest] < 0.97 * load[summit] and strain[furthest] > 1.05 * strain[summit]:
            end = summit + 1
    if end < len(load):
        notes.append(
            f"Past a strain of {strain[end - 1]:.4g} the specimen necks or breaks; "
            f"those {len(load) - end} points are left out."
        )
    return end


def _turns(strain: np.ndarray, stress: np.ndarray) -> list[int]:
    """The indices of the strain's reversals, leaving out those of its noise, and of the two
    ends."""
    # Noise in the stress would vouch for noise in the strain.
    most, least = 6 * curve.noise(strain), _LEAST_REVERSAL * np.abs(stress).max()
    least += 6 * curve.noise(stress)
    most = min(most, 0.1 * np.ptp(strain))
    ε, σ = strain.tolist(), stress.tolist()
    turns, furthest, sense = [0], 0, 0.0
    for i in range(1, len(ε)):
        change = ε[i] - ε[furthest]
        if change * sense >= 0 and sense:
            furthest = i
        elif abs(change) > most or (
            change * (σ[i] - σ[furthest]) > 0 and abs(σ[i] - σ[furthest]) > least
        ):
            turns += [furthest] * bool(sense)
            furthest, sense = i, change
    return [*turns, len(ε) - 1]


def _monotonic(strain: np.ndarray, turns: list[int]) -> np.ndarray:
    """The strain made monotonic between its reversals, by isotonic regression.

    Jitter in it would unload the model, and make its rate erratic.
    """
    smooth = strain.copy()
    for first, last in pairwise(turns):
        rises = bool(strain[last] >= strain[first])
        fitted = isotonic_regression(strain[first + 1 : last + 1], increasing=rises).x
        smooth[first + 1 : last + 1] = (np.maximum if rises else np.minimum)(fitted, smooth[first])
    return smooth


def _clock(time: np.ndarray, strain: np.ndarray) -> np.ndarray | None:
    """The time since the unloaded state, with repeated readings spread evenly."""
    ticks, first = np.unique(time, return_index=True)
    if len(ticks) < 2:
        return None
    pace = (ticks[-1] - ticks[-2]) / (first[-1] - first[-2])
    time = np.interp(
        np.arange(len(time)),
        [*first, len(time)],
        [*ticks, ticks[-1] + pace * (len(time) - first[-1])],
    )
    # The first reading was reached at the rate at which the test goes on from it.
    start = np.abs(strain[1:] - strain[1])
    until = max(int(np.argmax(start >= min(abs(strain[1]), start.max()))), 1)
    lead = (time[until] - time[0]) * abs(strain[1]) / (start[until] or np.inf)
    return np.r_[0, time - time[0] + max(lead, 1e-6 * (time[1] - time[0]))]
