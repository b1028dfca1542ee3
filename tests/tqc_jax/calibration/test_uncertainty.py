"""The intervals' coverage, on a linear model whose fit needs no solver."""

import numpy as np
import pytest
from scipy.signal import lfilter

from tqc_jax.calibration.estimation import Fit
from tqc_jax.calibration.experiment import Readings
from tqc_jax.calibration.uncertainty import covariance
from tqc_jax.calibration.unknowns import Unknowns

TRUTH = np.array([300.0, 100.0, 50.0])
UNKNOWNS = Unknowns(np.eye(3), TRUTH, np.full(3, -np.inf), np.full(3, np.inf))


def drift(rng, count, ρ=0.98):
    return lfilter([np.sqrt(1 - ρ**2)], [1, -ρ], rng.normal(size=count + 500))[500:]


def draw(seed, count, tests, drift_mpa, scatter):
    """The errors of a fit, and its standard errors."""
    rng, x = np.random.default_rng(seed), np.linspace(0, 1, count)
    J = np.c_[np.ones(count), -np.expm1(-8 * x), x]
    measured = [
        J @ (TRUTH * rng.normal(1, [scatter, scatter, 0]))
        + rng.normal(size=count)
        + drift_mpa * drift(rng, count)
        for _ in range(tests)
    ]
    z = np.linalg.lstsq(J, np.mean(measured, 0))[0]
    channels = [Readings("stress", np.arange(count), own, J @ z, J) for own in measured]
    found = covariance(Fit(z, channels, True), UNKNOWNS, 1e-6, [None])
    return z - TRUTH, np.sqrt(np.diag(found))


@pytest.mark.parametrize(
    ("count", "tests", "drift_mpa", "scatter", "widest"),
    [(200, 1, 0, 0, 1.7), (200, 1, 1, 0, 2), (60, 3, 1, 0.03, 2.5)],
)
def test_the_intervals_hold_the_truth_and_are_not_much_too_wide(
    count, tests, drift_mpa, scatter, widest
):
    misses, errors = np.swapaxes(
        [draw(i, count, tests, drift_mpa, scatter) for i in range(50)], 0, 1
    )
    assert np.mean(np.abs(misses) < 1.96 * errors) >= 0.9
    assert (np.median(errors, 0) < widest * misses.std(0)).all()
