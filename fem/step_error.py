"""Estimates of a step's error in time, from the cell's mean response.

A step is checked by doubling: it is solved whole and in two halves (Hairer, Nørsett & Wanner,
Solving Ordinary Differential Equations I, section II.4). The laws are of first order, so the
difference between the two results estimates the error of the halves.

All works on *readings*: one vector of the mean strain (6), the mean stress (6), the mean and the
hot-spot temperature rise times the heat capacity, and the plastic work of each phase. Stresses and
energies per volume are in MPa.
"""

from typing import NamedTuple

import numpy as np
from jax import Array

from fem.control_flow import namespace
from fem.load import Increment, Outlook, StepControl

STRAIN, STRESS, HEAT, WORK = slice(0, 6), slice(6, 12), slice(12, 14), slice(14, None)
TINY = 1e-30

# The error of a tensor's small component counts against this share of its largest one.
_SMALL_COMPONENT = 0.3
# Until the cell flows in earnest, this share of peak stress times peak strain stands for the work.
LEAST_WORK = 0.0002
# This share of the peak stress is the least scale of a step's heat: 1 mK at 400 MPa.
_LEAST_HEAT = 1e-5
_LASTING_RATE, _MOST_GAIN = 0.8, 4
# A leg of prescribed stress starts from the stress reached, whose error its creep magnifies.
_CREEP_SENSITIVITY = 5
# Two halves whose flow differs by more than this factor do not resolve it.
_LOPSIDED = 4


class Scales(NamedTuple):
    """What the error of each reading is measured against."""

    peak: Array  # its peak so far, or the one that it is expected to reach before the load turns
    branch: Array  # the same, or less for a reading whose errors add up from branch to branch


def scales(
    control: StepControl,
    outlook: Outlook,
    step: Increment,
    level: Array,
    change: Array,
    peak: Array,
    branch_work: Array,
    least_stress: Array,
    onset: Array,
) -> Scales:
    """The scales after a step, given the readings' `level`, `change` and `peak` at its end, and the
    plastic work since the load last turned.

    A prescribed strain keeps the cell flowing, so there most of the present rates is taken to last
    until the load turns. Without that, the onset of flow would be resolved for its own sake.
    `onset` nears 1 where many elastic strains are still to go before the next reported result. The
    rates of work and heat are then taken as those of full flow.
    """
    xp = namespace(change)
    stress, work = xp.maximum(peak[STRESS].max(), least_stress), change[WORK].sum()
    driven = _norm(step.driven @ change[STRAIN])
    driven_share = xp.minimum(_norm(level[STRESS]) * driven / (abs(work) + TINY), 1)
    steps_ahead = driven_share * _LASTING_RATE * outlook.ahead / step.size
    # By this factor the present flow falls short of full flow.
    gain = xp.clip(onset**4 * _norm(level[STRESS]) * driven / (abs(work) + TINY), 1, _MOST_GAIN)
    cooling = control.loss_rate * step.time
    least_work = LEAST_WORK * stress * peak[STRAIN].max() + TINY

    strain = xp.maximum(peak[STRAIN], abs(level[STRAIN] + steps_ahead * change[STRAIN]))
    strain = xp.maximum(strain, _SMALL_COMPONENT * strain.max()) + TINY
    stresses = xp.maximum(peak[STRESS], _SMALL_COMPONENT * stress) + TINY
    heat = abs(level[HEAT] + gain * change[HEAT] * steps_ahead / (1 + steps_ahead * cooling))
    least_heat = least_work / (1 + cooling * outlook.length / step.size)
    # Under strong cooling the temperature shows a rate, whose round-off grows as steps shorten.
    least_heat = xp.maximum(least_heat, _LEAST_HEAT * stress / (1 + cooling))
    heat = xp.maximum(xp.maximum(heat, peak[HEAT]), least_heat)
    total = xp.maximum(abs(level[WORK].sum() + steps_ahead * gain * work), least_work)
    own = xp.maximum(abs(branch_work + steps_ahead * gain * work), total / control.branches)
    # Ratcheting adds up the errors in strain. Once extrapolated they go with the estimate's 3/2
    # power.
    ratcheting = xp.where(control.stressed, xp.maximum(control.branches / 2, 1) ** (2 / 3), 1)
    own_stresses = stresses / xp.where(control.stressed, _CREEP_SENSITIVITY, 1)
    phases = xp.ones_like(change[WORK])
    return Scales(
        xp.concatenate([strain, stresses, heat, total * phases]),
        xp.concatenate(
            [strain / ratcheting, own_stresses, heat, xp.maximum(own, least_work) * phases]
        ),
    )


def fading(
    control: StepControl,
    step: Increment,
    level: Array,
    change: Array,
    stiffness: Array,
    ahead: bool,
) -> Array:
    """For each reading, the exponent by which an earlier error decays in a step like this one.

    Cooling wipes out an error in temperature. Flow under a prescribed strain wipes out one in
    stress, at least as fast as in Maxwell's fluid: by the plastic strain over the elastic one.
    Looking `ahead`, all prescribed strain counts: what does not flow raises the stress's peak.
    """
    xp, stress = namespace(change), _norm(level[STRESS]) + TINY
    flow = _norm(step.driven @ change[STRAIN])
    flow = flow if ahead else xp.minimum(abs(change[WORK].sum()) / stress, flow)
    kind = np.arange(len(change))
    is_stress, is_heat = ((kind >= own.start) & (kind < own.stop) for own in (STRESS, HEAT))
    return is_stress * (flow * stiffness / stress) + is_heat * (control.loss_rate * step.time)


def doubling(whole: Array, first: Array, second: Array) -> Array:
    """The error of two halves of a step, from the readings' changes in them and in the whole."""
    return _with_total(first + second - whole)


def unseen(first: Array, second: Array, level: Array) -> Array:
    """A bound on the error that step doubling misses, because the whole step and one half share it.

    That happens where a phase starts to flow in the second half, or stops in the first. It happens
    to the work too, where the stress settles early in a long step. The arguments are the readings'
    changes in the two halves, and their level at the end.
    """
    xp = namespace(first)
    bend = _with_total(first - second)
    flows = xp.stack([abs(first[WORK]), abs(second[WORK])])
    most = flows.max(0)
    unresolved = (most * (most > _LOPSIDED * flows.min(0))).sum() / (most.sum() + TINY)
    stress = xp.maximum(_norm(level[STRESS]), _norm(first[STRESS] + second[STRESS])) + TINY
    settling = xp.minimum(_norm(bend[STRESS]) / stress, 1)
    energies = np.arange(len(first)) >= HEAT.start
    return bend * xp.maximum(unresolved, settling * energies) / 4


def dying_flow(expected_work: Array, first: Array, level: Array) -> Array:
    """A bound on the viscous flow that a step misses because it dies away early in the first half.

    `expected_work` is that half's plastic work if the flow had kept its last rate, and `level` has
    the readings at the step's start.
    """
    xp = namespace(first)
    missed = xp.maximum(expected_work - _LOPSIDED * abs(first[WORK].sum()), 0) / 2
    strain = missed / (_norm(level[STRESS]) + TINY)
    stress = abs(first[STRESS]) * xp.minimum(strain / (_norm(first[STRAIN]) + TINY), 1)
    strains = xp.minimum(strain, abs(first[STRAIN]))
    work = xp.minimum(missed, _norm(level[STRESS]) * _norm(first[STRAIN]))
    return xp.concatenate([strains, stress, work * xp.ones_like(first[HEAT.start :])])


def with_heat_of_work(error: Array, cooling: Array) -> Array:
    """The errors, with that of the heat raised to what the error of the plastic work leaves in it.

    A check of an elastic step cannot tell of that. `cooling` is the step's time over the loss time.
    """
    xp = namespace(error)
    has_heat = error[HEAT] > 0  # Where temperatures are no part of the solve, it reads zero.
    heat = xp.maximum(error[HEAT], has_heat * error[WORK].max() / (1 + cooling))
    return xp.concatenate([error[: HEAT.start], heat, error[WORK]])


def _with_total(difference: Array) -> Array:
    """The sizes of a difference of readings, of which no phase's work is less than their sum's."""
    xp = namespace(difference)
    work = xp.maximum(abs(difference[WORK]), abs(difference[WORK].sum()))
    return xp.concatenate([abs(difference[: WORK.start]), work])


def _norm(vector: Array) -> Array:
    return (vector**2).sum() ** 0.5
