"""The covariance of fitted values, from the model linearised at the fit.

It has three parts: the readings' noise, with any slow drift in it; the scatter between specimens,
where there are several; and the solver's own error in time.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import linalg, special, stats

from tqc_jax.calibration import estimation
from tqc_jax.calibration.estimation import Fit
from tqc_jax.calibration.experiment import Readings
from tqc_jax.calibration.unknowns import Unknowns

# The drifts that are considered: the variance of their steps over that of the white noise, and so
# many lengths of correlation from two readings to the whole record, or more if that is short.
_DRIFT_STEPS, _DRIFT_LENGTHS, _LONG_DRIFT = 10.0 ** np.arange(-3, 3.1, 0.4), 9, 600
_NO_DRIFT_ODDS = 1 / 4
_CONFIDENCE = 0.95


class _Record(NamedTuple):
    """One channel in units of its noise. The slopes are by orthonormal combinations of unknowns."""

    channel: Readings
    misfit: np.ndarray  # (point,)
    slopes: np.ndarray  # (point, combination)


def covariance(
    at: Fit, unknowns: Unknowns, precision: float, finer: list[list[Readings] | None]
) -> np.ndarray:
    """That of the values. A direction that no reading responds to has a vast variance.

    `finer` has each test's curves at the same values, solved in shorter steps, or None.
    """
    noise = estimation.noise(at.channels, precision)
    J = estimation.jacobian_of(at.channels, unknowns) / noise[:, None]
    count, size = J.shape
    square = np.vstack([J, np.zeros((size, size))])
    patterns, singular, directions = np.linalg.svd(square, full_matrices=False)
    # Slopes are no more exact than the solve.
    seen = singular > precision / 10 * singular[0]
    patterns, to_values = patterns[:count, seen], unknowns.matrix @ directions[seen].T
    to_values = to_values / singular[seen]

    misfit = np.concatenate([c.model - c.measured for c in at.channels]) / noise
    ends = np.cumsum([len(c.points) for c in at.channels])[:-1]
    records = list(map(_Record, at.channels, np.split(misfit, ends), np.split(patterns, ends)))
    kinds = [
        [r for r in records if r.channel.kind == kind] for kind in estimation.rmse(at.channels)
    ]
    found = sum(_from_noise(own, to_values) for own in kinds)
    found += _from_specimens(records, to_values, np.diag(found))
    if all(finer):
        pairs = zip(itertools.chain(*filter(None, finer)), at.channels, strict=True)
        error = np.concatenate([fine.model - used.model for fine, used in pairs])
        shift = to_values @ patterns.T @ (error / noise)
        found += np.outer(shift, shift)

    # Round-off gives every parameter a trace of the directions that are not seen.
    unknown = unknowns.matrix @ directions[~seen].T
    unknown[np.abs(unknown) < 0.01 * np.diag(unknowns.matrix)[:, None]] = 0
    return found + 1e18 * unknown @ unknown.T


def _from_noise(records: list[_Record], to_values: np.ndarray) -> np.ndarray:
    """The covariance due to the records of one kind, whose noise is white plus AR(1) drift.

    The fit absorbs much of a slow drift, so the misfits show less of it than there is. The
    restricted likelihood (Patterson & Thompson 1971) allows for that. A record holds few
    independent stretches of drift, so all drifts are averaged by that likelihood.
    """
    slopes = np.vstack([own.slopes for own in records])
    offsets = linalg.block_diag(
        *[np.ones((len(r.misfit), int(r.channel.floating))) for r in records]
    )
    fitted = linalg.orth(np.hstack([slopes, offsets]), 1e-6)
    columns = np.column_stack([fitted, np.concatenate([own.misfit for own in records]), slopes])
    rank, freedom = fitted.shape[1], len(fitted) - fitted.shape[1]
    if freedom < 1:
        return 1e6 * to_values @ slopes.T @ slopes @ to_values.T
    parts = np.split(columns, np.cumsum([len(own.misfit) for own in records])[:-1])
    lengths = np.geomspace(2, max(_LONG_DRIFT, *map(len, parts)), _DRIFT_LENGTHS)
    drifts = [(step / (1 - ρ**2), ρ) for step in _DRIFT_STEPS for ρ in np.exp(-1 / lengths)]
    weights, results = [], []
    for share, ρ in [(0.0, 0.0), *drifts]:
        terms = [_products(own[:, : rank + 1], own[:, rank + 1 :], share, ρ) for own in parts]
        log_determinant, gram, spread = (sum(own) for own in zip(*terms, strict=True))
        # The last pivot is the generalised sum of squares, and the others are the fit's.
        pivots = np.diag(np.linalg.cholesky(gram + 1e-12 * np.eye(rank + 1))) ** 2
        surprise = log_determinant + np.log(pivots[:-1]).sum() + freedom * np.log(pivots[-1])
        weights.append(-surprise / 2 + (0 if share else np.log(_NO_DRIFT_ODDS * len(drifts))))
        results.append(spread * pivots[-1] / max(freedom - 2, 1))
    # The misfits' mean square is 1, unless they are below the solver's own error, which is added.
    unseen = max(1 - np.mean(columns[:, rank] ** 2), 0)
    each = to_values @ (np.array(results) + unseen * slopes.T @ slopes) @ to_values.T
    return _mixed(special.softmax(weights), each)


def _mixed(weights: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """The covariance of a mixture of normal distributions, scaled to keep its 95 % intervals."""
    mean = np.tensordot(weights, covariances, 1)
    variances = np.diagonal(covariances, 0, 1, 2).clip(np.finfo(float).tiny)
    relative = np.sqrt(variances / (weights @ variances))
    # The scale is at most 2.3, by Chebyshev's inequality.
    scales = np.geomspace(1e-3, 2.3, 400)
    half_widths = stats.norm.isf((1 - _CONFIDENCE) / 2) * scales[:, None, None]
    outside = weights @ (2 * special.ndtr(-half_widths / relative))
    scale = scales[np.argmax(outside <= 1 - _CONFIDENCE, 0)]
    return mean * np.outer(scale, scale)


def _products(
    columns: np.ndarray, slopes: np.ndarray, share: float, ρ: float
) -> tuple[float, np.ndarray, np.ndarray]:
    """ln det Σ, XᵀΣ⁻¹X of some columns, and JᵀΣJ; for Σ = I + share·R with Rᵢⱼ = ρ^|i − j|.

    R⁻¹ is tridiagonal, so the cost is linear in the number of readings.
    """
    count = len(columns)
    inverse = np.array([np.full(count, -ρ), np.full(count, 1 + ρ**2)])
    np.subtract.at(inverse[1], [0, -1], ρ**2)
    inverse /= 1 - ρ**2
    alone, both = (linalg.cholesky_banded(inverse + np.c_[[0, own]]) for own in (0, share))
    log_determinant = 2 * np.log(both[1] / alone[1]).sum()
    gram = columns.T @ (columns - share * linalg.cho_solve_banded((both, False), columns))
    spread = slopes.T @ (slopes + share * linalg.cho_solve_banded((alone, False), slopes))
    return log_determinant, gram, spread


def _from_specimens(records: list[_Record], to_values: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The covariance of those values on which the tests disagree by more than their `noise`.

    This is the cluster estimate of Bell & McCaffrey (2002). Few specimens tell little of their
    scatter, so it is widened until ±1.96 standard errors are Student's 95 % interval.
    """
    tests = np.cumsum([own.channel.kind == "stress" for own in records])
    if (freedom := tests[-1] - 1) < 1:
        return np.zeros((len(noise), len(noise)))
    pulls = []
    for test in np.unique(tests):
        own = list(itertools.compress(records, tests == test))
        shares, axes = np.linalg.eigh(sum(r.slopes.T @ r.slopes for r in own))
        # What this test alone determines, no other can contradict.
        gain = np.where(shares < 0.999, 1 / np.sqrt(1 - shares.clip(max=0.999)), 0)
        pulls.append(to_values @ axes @ (gain * (axes.T @ sum(r.misfit @ r.slopes for r in own))))
    factors = np.transpose(pulls)
    disagree = (factors**2).sum(1) > noise
    tail = (1 + _CONFIDENCE) / 2
    factors *= disagree[:, None] * stats.t.ppf(tail, freedom) / stats.norm.ppf(tail)
    return factors @ factors.T
