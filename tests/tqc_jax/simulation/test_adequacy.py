"""Kinematics and an element that a study leaves open are chosen from the solution."""

import numpy as np
import pytest

from tqc_jax import load_study, solve
from tqc_jax.images.regions import periodic_regions

STEEL = load_study("dual-phase")
POROUS = STEEL.replace(phase=[STEEL.phase[0], {"name": "pore", "void": True}])
PAPER = load_study("paper").replace(heat={"tqc_slope": 0.0}, load={"increments": 6})


@pytest.mark.parametrize(
    ("step", "kinematics"),
    [
        ({"strain": {"xx": -0.003}}, "small"),
        ({"strain": {"xx": -0.03, "yy": 0, "zz": 0}}, "finite"),
        ({"strain": {"xy": 0.045}}, "finite"),
        ({"stress_mpa": {"xx": 100}}, "small"),
        ({"stress_mpa": {"xx": 400}}, "finite"),
    ],
)
def test_the_default_is_within_one_percent_of_finite_strain(step, kinematics):
    pores = (np.random.default_rng(0).random((5, 4, 3)) < 0.1).astype(np.uint8)
    study = POROUS.replace(load={"step": [step | {"duration_s": 1e-4}], "increments": 5})
    assert_chosen(kinematics, pores, study)


@pytest.mark.parametrize(
    ("strain", "kinematics"),
    [
        ({"xx": 0.03}, "small"),
        ({"xy": 0.02}, "finite"),  # The layers turn.
        ({"xx": 0.00095, "yy": 0, "zz": 0}, "finite"),  # just past yield
    ],
)
def test_so_it_is_in_a_laminate(strain, kinematics):
    layers = (np.indices((5, 4, 3))[0] == 0).astype(np.uint8)
    load = {"step": [{"strain": strain}], "kinematics": None}
    assert_chosen(kinematics, layers, PAPER.replace(load=load))


def assert_chosen(kinematics, image, study):
    found, right = solve(image, study), solve(image, study.replace(load={"kinematics": "finite"}))
    assert found.kinematics == kinematics
    assert ("solved with load.kinematics" in str(found)) == (kinematics == "finite")
    for key in ("stress_tensor_mpa", "strain_tensor", "temperature_rise_k"):
        expected = getattr(right, key)
        np.testing.assert_allclose(getattr(found, key), expected, 0, 0.01 * abs(expected).max())


def test_small_strain_that_was_asked_for_stays_and_is_remarked_on(image):
    for stress, large in ((70, False), (140, True)):
        load = {"step": [{"stress_mpa": {"xx": stress}}], "kinematics": "small"}
        result = solve(0 * image, PAPER.replace(load=load))
        assert result.kinematics == "small"
        assert ('set load.kinematics = "finite"' in str(result)) == large


def test_a_pore_is_one_region_across_the_faces_of_the_cell():
    mask = np.zeros((5, 4, 3), bool)
    mask[[0, -1], 0, 0] = mask[2, 2, 1] = mask[0, 0, -1] = True
    regions = periodic_regions(mask)
    assert sorted(np.bincount(regions[mask])) == [1, 3]
    assert (regions[~mask] == -1).all()
