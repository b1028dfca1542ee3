"""The packaged model of the paper's study."""

import json

import numpy as np
import pytest

import tqc_jax
from tqc_jax.learning.metrics import errors
from tqc_jax.learning.models import PACKAGED

PACKAGED_RUN = PACKAGED["periodic"]
PAPER = tqc_jax.load_study("paper")


@pytest.fixture(scope="module")
def surrogate():
    return tqc_jax.load_surrogate()


@pytest.fixture(scope="module")
def rve():
    return tqc_jax.generate(PAPER.replace(microstructure={"fraction": 0.1}), seed=5)


def test_it_has_its_published_error_on_the_published_test_split(surrogate, published):
    run = tqc_jax.open_run(PACKAGED_RUN)
    test = run.split(tqc_jax.open_dataset(published / "dataset").samples()).test
    curves = surrogate.estimate(test.phase, (1, 1, 1), test.tqc)
    measured = errors(curves.temperature_rise_k[:, 8:], test.temperature_rise_k[:, 8:])
    assert len(test) == 348
    assert measured["rmse_k"] == pytest.approx(run.metrics["test"]["rmse_k"], rel=0.05)
    assert measured["rmse_k"] < 1e-5
    assert measured["max_relative_error"] < 0.0025
    covered = np.abs(curves.temperature_rise_k - test.temperature_rise_k) <= curves.error_bound_k
    assert 0.92 < covered.mean() < 0.98
    np.testing.assert_allclose(curves.stress_mpa, test.stress_mpa, rtol=0.01)
    np.testing.assert_allclose(curves.plastic_work_j[:, 8:], test.plastic_work_j[:, 8:], 0.0025)


def test_it_is_small_and_is_of_the_packaged_study(surrogate):
    assert sum(path.stat().st_size for path in PACKAGED_RUN.rglob("*")) < 2e6
    solved = PAPER.replace(load={"kinematics": "small"})
    for section in ("phase", "load", "heat"):
        assert surrogate.study.to_stored()[section] == solved.to_stored()[section]


def test_shifts_symmetries_and_tiling_change_nothing(surrogate, rve, equivalents):
    same = [np.roll(rve, (3, 11, 20), (0, 1, 2)), *equivalents(rve, "xx")]
    curves = surrogate.predict([rve, *same, np.tile(rve, (2, 1, 1))])
    assert set(curves.method) == {"periodic"}
    assert np.ptp(curves.temperature_rise_k, axis=0).max() < 2e-7
    assert curves.plastic_work_j[-1, -1] == pytest.approx(2 * curves.plastic_work_j[0, -1], 1e-5)


def test_the_rise_and_its_bound_are_proportional_to_tqc(surrogate, rve):
    curves = surrogate.predict([rve] * 3, tqc=[0.0, 0.2, 0.8])
    for values in (curves.temperature_rise_k, curves.error_bound_k):
        np.testing.assert_allclose(values, [[0], [1], [4]] * values[1], rtol=1e-9, atol=1e-15)


def test_one_phase_is_exact_and_needs_no_solver(surrogate):
    grids = [np.full((8, 6, 5), phase) for phase in range(2)]
    curves = surrogate.predict(grids)
    assert set(curves.method) == {"periodic"}
    solved = [tqc_jax.solve(grid, PAPER, "jax").temperature_rise_k for grid in grids]
    np.testing.assert_allclose(curves.temperature_rise_k, solved, rtol=1e-5)


def test_fibres_laminates_noise_and_high_fractions_go_to_the_solver(surrogate, monkeypatch):
    x, y, z = np.indices((26, 26, 26))
    chance = np.random.default_rng(0).random(x.shape)
    balls = (x % 13 - 6) ** 2 + (y % 13 - 6) ** 2 + (z % 13 - 6) ** 2 < 36
    images = [balls, (y < 4) & (z < 4), x < 2, y < 2, chance < 0.1, chance < 0.01]
    quick = tqc_jax.solve(np.zeros((8, 6, 5), int), PAPER, "jax")
    monkeypatch.setattr("tqc_jax.learning.surrogate.solve", lambda *_, **__: quick)
    assert set(surrogate.predict([image.astype(int) for image in images]).method) == {"jax solver"}


def test_tqc_predict_needs_no_model(tqc, tmp_path, surrogate, rve):
    np.save(tmp_path / "rve.npy", rve)
    record = json.loads(tqc("predict", tmp_path / "rve.npy", "--json").stdout)
    assert (record["study"], record["method"]) == ("paper", "periodic")
    assert record["temperature_rise_k"] == surrogate.predict(rve).temperature_rise_k[0].tolist()
    assert len(record["error_bound_k"]) == 20
