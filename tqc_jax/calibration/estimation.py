"""Weighted least squares.

Stress and temperature are each weighted by their own misfit, found along with the parameters.
That is the greatest likelihood for two unknown levels of noise.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares, lsq_linear

from tqc_jax.calibration.experiment import Readings
from tqc_jax.calibration.unknowns import Unknowns

# From values to all tests' channels, with their slopes or without; None where there is no solution.
Simulate = Callable[[np.ndarray, bool], list[Readings] | None]

MAX_EVALUATIONS = 200
# The fit ends when no step could lower χ² by this much: it is within ⅓ of a standard error.
_LEAST_GAIN = 0.1
_PATIENCE = 3  # or when so many steps together did not
# Past so many readings the goal is relative, and looser where solves are costly.
_MANY = {False: 1000, True: 100}
# Costly slopes are reused until the unknowns have moved by this much in χ²: two standard errors.
_SAME_SLOPES = 4
# A weak penalty holds undetermined unknowns near their start: 1 in χ² at so many times their size.
_LEASH = 30
_NEAR_BOUND = 0.01  # of an unknown's size


class Fit(NamedTuple):
    """Values of the unknowns, and the model's curves with them."""

    z: np.ndarray
    channels: list[Readings]
    converged: bool


def rmse(channels: list[Readings]) -> dict[str, float]:
    """The root mean square misfit of each kind."""
    kinds = dict.fromkeys(own.kind for own in channels)
    misses = {
        kind: np.concatenate([c.model - c.measured for c in channels if c.kind == kind])
        for kind in kinds
    }
    return {kind: float(np.sqrt(np.mean(own**2))) for kind, own in misses.items()}


def noise(channels: list[Readings], precision: float) -> np.ndarray:
    """The standard deviation of each reading: the RMS misfit of its kind, but no less than the
    solver's own error.
    """
    levels = {
        kind: max(level, *(precision * np.ptp(c.measured) for c in channels if c.kind == kind))
        for kind, level in rmse(channels).items()
    }
    return np.concatenate([np.full(len(c.points), levels[c.kind] or 1) for c in channels])


class _Settled(Exception):
    pass


def minimise(
    simulate: Simulate,
    unknowns: Unknowns,
    at: Fit,
    precision: float,
    costly: bool,
    least_gain: float = _LEAST_GAIN,
) -> Fit:
    """Minimise the weighted misfit, from a fit whose readings have slopes.

    The weights are estimated again from each result until they settle. If slopes are `costly`,
    trial steps are solved without them, and they are reused nearby.
    """
    tried: dict[bytes, list[Readings] | None] = {}
    path: list[float] = []  # of χ²
    sloped = at.z  # where the slopes were found
    evaluations, leash = 0, np.eye(len(at.z)) / _LEASH

    def channels(z: np.ndarray, slopes: bool) -> list[Readings] | None:
        nonlocal evaluations
        if np.allclose(z, at.z, rtol=0, atol=1e-9):  # SciPy nudges a start off its bounds
            return at.channels
        known = tried.get(z.tobytes())
        if known is None or (slopes and not known[0].slopes.size):
            evaluations += z.tobytes() not in tried
            tried.clear()
            known = tried[z.tobytes()] = simulate(unknowns.matrix @ z, slopes)
        return known

    def residuals(z: np.ndarray) -> np.ndarray:
        if (found := channels(z, not costly)) is None:
            return np.full(len(σ) + len(z), np.inf)
        return np.r_[
            np.concatenate([c.model - c.measured for c in found]) / σ, leash @ (z - unknowns.start)
        ]

    def jacobian(z: np.ndarray) -> np.ndarray:
        nonlocal at, sloped
        found = channels(z, False) if costly else None
        if (
            found is not None
            and np.sum((jacobian_of(at.channels, unknowns) @ (z - sloped) / σ) ** 2) < _SAME_SLOPES
        ):
            found = [
                new._replace(slopes=old.slopes) for new, old in zip(found, at.channels, strict=True)
            ]
        else:
            found, sloped = channels(z, True), z.copy()
        if found is None or not all(np.isfinite(c.slopes).all() for c in found):
            raise _Settled
        at = Fit(z.copy(), found, False)
        J, r = np.vstack([jacobian_of(found, unknowns) / σ[:, None], leash]), residuals(z)
        best = lsq_linear(J, -r, (unknowns.low - z, unknowns.high - z), "bvls")
        path.append(r @ r)
        # Along a curved valley, the linear model promises more than any step delivers.
        gained = path[-_PATIENCE - 1] - path[-1] if len(path) > _PATIENCE else np.inf
        if min(path[-1] - 2 * best.cost, gained) < least_gain * max(len(σ) / _MANY[costly], 1):
            at = at._replace(converged=True)
            raise _Settled
        return J

    while evaluations < MAX_EVALUATIONS:
        σ = noise(at.channels, precision)
        path.clear()
        try:
            bounds, left = (unknowns.low, unknowns.high), MAX_EVALUATIONS - evaluations
            ending = least_squares(
                residuals, at.z, jacobian, bounds, ftol=1e-6, xtol=1e-5, max_nfev=left
            )
            at = at._replace(converged=ending.status > 0)
        except _Settled:
            pass
        if not at.converged or np.allclose(noise(at.channels, precision), σ, rtol=0.1, atol=0):
            return at
    return at._replace(converged=False)


def idle(at: Fit, unknowns: Unknowns, precision: float) -> np.ndarray:
    """A mask of the unknowns on which no reading depends."""
    sizes = np.abs(jacobian_of(at.channels, unknowns) / noise(at.channels, 1)[:, None]).max(0)
    return sizes < precision


def at_bounds(at: Fit, unknowns: Unknowns, precision: float, errors: np.ndarray) -> np.ndarray:
    """Which unknowns are held by a bound, or lie within their standard `errors` of a near one."""
    σ = noise(at.channels, precision)
    misfit = np.concatenate([c.model - c.measured for c in at.channels])
    room = unknowns.low - at.z, unknowns.high - at.z
    best = lsq_linear(jacobian_of(at.channels, unknowns) / σ[:, None], -misfit / σ, room, "bvls")
    distance = np.abs(room).min(0)
    held = (best.active_mask != 0) | (distance < errors)
    return held & (distance < _NEAR_BOUND) & ~idle(at, unknowns, precision)


def jacobian_of(channels: list[Readings], unknowns: Unknowns) -> np.ndarray:
    """(reading, unknown): the derivatives of the model."""
    return np.vstack([own.slopes for own in channels]) @ unknowns.matrix
