"""The default tolerance against far tighter solves, in cases that are hard for a stopping rule."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import tqc_jax

PAPER = tqc_jax.load_study("paper").replace(
    load={"kinematics": "small"}, heat={"tqc_slope": 0.0}, solver={"tolerance": 1e-4}
)
SOFT, PORES = PAPER.phase[0], {"name": "pores", "void": True}
CYCLE = {"strain": [0.005, -0.005, 0.005], "increments": 10}


def linear(modulus, strength, slope=0, poisson_ratio=0.3):
    """With as many rows as the paper's tables, so that all cases share their compiled code."""
    rows = [(strength + slope * p, p) for p in range(8)]
    keys = {"youngs_modulus_mpa": modulus, "poisson_ratio": poisson_ratio, "hardening": rows}
    return SOFT.model_dump() | keys


STEEL = linear(2e5, 300, 2000)
# The second phase's fraction, and the changes to the paper's study.
CASES = {
    "pores in cycles": (0.2, {"phase": [STEEL, PORES], "load": CYCLE}),
    "pores in cycles without hardening": (0.2, {"phase": [linear(2e5, 300), PORES], "load": CYCLE}),
    "rubber": (0.6, {"phase": [STEEL, linear(20, 9, poisson_ratio=0.49)]}),
    "contrast of 1000": (0.3, {"phase": [SOFT, linear(5e7, 2e4)]}),
    "weak plastic phase": (0.3, {"phase": [linear(2e5, 2e4), linear(200, 0.2)]}),
    "perfect plasticity": (
        0.3,
        {"phase": [linear(7e4, 90), linear(2e5, 400)], "load": {"strain": [0.05]}},
    ),
    "barely yielding": (0.3, {"load": {"strain": [0.0005]}}),
    "cycles in shear": (0.3, {"load": CYCLE | {"component": "xz"}}),
    "one large step": (0.3, {"load": {"strain": [-0.15], "increments": 1, "kinematics": "small"}}),
    "a corner in a biaxial path": (
        0.3,
        {
            "load": {
                "step": [
                    {"strain": {"xx": 0.005, "yy": 0.002}},
                    {"strain": {"xx": 0.005, "yy": -0.001, "xy": 0.005}},
                ]
            }
        },
    ),
    "prescribed stress": (
        0.3,
        {"load": {"step": [{"stress_mpa": {"xx": 130}}, {}], "increments": 10}},
    ),
    "pores under a prescribed stress": (
        0.1,
        {"phase": [STEEL, PORES], "load": {"step": [{"stress_mpa": {"yy": 270}}]}},
    ),
}


@pytest.mark.parametrize(("edge", "smoothing"), [(16, 0), (16, 1.5), (24, 1)])
@pytest.mark.parametrize("case", CASES)
def test_the_default_tolerance_holds(case, edge, smoothing):
    fraction, changes = CASES[case]
    noise = gaussian_filter(
        np.random.default_rng(edge).normal(size=(edge,) * 3), smoothing, mode="wrap"
    )
    image, study = (noise < np.quantile(noise, fraction)).astype(np.uint8), PAPER.replace(**changes)
    result = tqc_jax.solve(image, study)
    exact = tqc_jax.solve(image, study.replace(solver={"tolerance": 1e-6, "precision": "float64"}))
    for key in ("plastic_work_j", "stress_tensor_mpa"):
        expected = getattr(exact, key)
        np.testing.assert_allclose(
            getattr(result, key), expected, rtol=0, atol=1e-4 * abs(expected).max()
        )
