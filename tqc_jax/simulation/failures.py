"""Why a solve ends early, in words that say what to do."""

import numpy as np

from fem.attempts import MAX_ATTEMPTS, MAX_CUTBACKS
from fem.convergence import MAX_EVALUATIONS, Status
from fem.errors import ConvergenceError
from fem.kinematics import Mean
from fem.path import Walk
from fem.tensors import COMPONENTS, MANDEL
from tqc_jax.simulation import limits
from tqc_jax.simulation.limits import Limit
from tqc_jax.study import Study
from tqc_jax.study.load import Step

# A solve that stalls is put down to a band, or else to the mesh, if some point has less than these
# shares of its strength, or of its volume.
_SOFTENED, _CRUSHED = 0.5, 0.1
_CAUSES = {
    Status.STALLED: "the residual stopped falling",
    Status.EXHAUSTED: f"{MAX_EVALUATIONS} Newton steps were not enough",
    Status.NOT_FINITE: "the stresses overflowed",
    Status.UNRESOLVED: f"{MAX_ATTEMPTS} steps did not reach solver.step_tolerance",
}
_BAND = "A shear band may be running away: add a conductivity or a rate law, or stop earlier"


def unconverged(study: Study, walk: Walk, done: int) -> ConvergenceError | None:
    """The error of a walk that stopped short after so many increments."""
    if walk.status == Status.CONVERGED:
        return None
    cause, at = _CAUSES[walk.status], (walk.parameters, walk.point)
    advice = "Try a looser solver.tolerance, more load.increments, or some hardening"
    with walk.precision():
        if walk.status == Status.UNRESOLVED:
            advice = "Try a looser solver.step_tolerance, or more load.increments"
        elif any(_step(study, done).stress_mpa.given.values()) or _is_freed(study, done):
            cause = "the stress is past the cell's limit load"
            advice = "Lower it, or prescribe the strain"
        elif any(p.softening for p in study.phase) and limits.strength_left(*at) < _SOFTENED:
            advice = _BAND
        elif study.kinematics == "finite" and (
            walk.status == Status.NOT_FINITE
            or limits.volumes(*at, walk.parameters.phase >= 0)[0].min() < _CRUSHED
        ):
            cause = "an element is turning inside out"
            advice = "The mesh bears no more strain: stop earlier"
    if walk.status != Status.UNRESOLVED:
        cause += f", even in steps of 1/{2**MAX_CUTBACKS}"
        cause += " and in float64" if walk.widens else " (there is no memory for float64)"
    return _error(study, done, cause, walk.point.mean, advice)


def past_limit(study: Study, limit: Limit, mean: Mean, done: int) -> ConvergenceError:
    """The error of an equilibrium that is no answer, after so many increments that were."""
    most = limits.STRAIN_LIMITS[study.kinematics]
    cause, advice = {
        Limit.STRAIN: (
            f"the stress is near the cell's limit load, and the strain passed {most:g}",
            "Lower the stress" + ', or set load.kinematics = "finite"' * (most < 1),
        ),
        Limit.CLOSED_PORE: (
            "a pore has closed, and its walls pass through each other",
            "There is no contact: stop earlier",
        ),
        Limit.RUNAWAY_HEAT: (
            f"heat has left a voxel under {100 * limits.RUNAWAY:g} % of its strength",
            _BAND,
        ),
    }[limit]
    return _error(study, done, cause, mean, advice)


def _error(study: Study, done: int, cause: str, mean: Mean, advice: str) -> ConvergenceError:
    step = _step(study, done)
    loaded = {*step.strain.given, *step.stress_mpa.given} or {study.load.component}
    stress, strain = (np.asarray(own) * MANDEL.max((1, 2)) for own in (mean.stress, mean.strain))
    reached = "; ".join(
        f"stress {ij} = {stress[i]:.5g} MPa at a strain of {strain[i]:.4g}"
        for i, ij in enumerate(COMPONENTS)
        if ij in loaded
    )
    return ConvergenceError(
        f"no equilibrium in increment {done + 1} of {study.load.count}: {cause}. "
        f"The load reached {reached}. {advice}"
    )


def _is_freed(study: Study, increment: int) -> bool:
    """Whether the increment's step frees a strain that the step before it prescribed."""
    ends = np.cumsum([leg.increments for leg in study.load.legs])
    before = ends[ends <= increment]
    named = _step(study, before[-1] - 1).strains.keys() if len(before) else set()
    return bool(named - _step(study, increment).strains.keys())


def _step(study: Study, increment: int) -> Step:
    ends = np.cumsum([leg.increments for leg in study.load.legs])
    return study.load.legs[np.searchsorted(ends, increment, "right")].step
