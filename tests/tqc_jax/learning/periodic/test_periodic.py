"""Training `periodic` on small datasets."""

import numpy as np
import pytest

import tqc_jax
from tqc_jax.learning.periodic.pure import pure_tables

PAPER = tqc_jax.load_study("paper")
SOFT, HARD = (phase.model_dump() for phase in PAPER.phase)


@pytest.fixture(scope="module")
def run(tiny_dataset, tmp_path_factory):
    return tqc_jax.train("periodic", tiny_dataset, tmp_path_factory.mktemp("run"))


def test_sixteen_samples_beat_the_fraction_baseline(run, tiny_dataset, tmp_path):
    baseline = tqc_jax.train("fraction", tiny_dataset, tmp_path)
    assert run.metrics["test"]["rmse_k"] < baseline.metrics["test"]["rmse_k"] / 3


def test_a_networks_options_are_refused(run, tiny_dataset):
    with pytest.raises(tqc_jax.InputError, match="--epochs does not apply"):
        tqc_jax.train("periodic", tiny_dataset, run.path, epochs=3)


def test_an_unfamiliar_image_is_solved_and_the_others_are_not(run, tiny_dataset, caplog):
    familiar = tqc_jax.open_dataset(tiny_dataset).samples().split().validation.phase[0]
    laminate = (np.indices(familiar.shape)[0] < 3).astype(np.uint8)
    curves = tqc_jax.load_surrogate(run).predict([familiar, laminate], tqc=[0.7, 0.5])
    solution = tqc_jax.solve(laminate, run.study, "jax", 0.5)
    assert curves.method.tolist() == ["periodic", "jax solver"]
    assert "1 of 2 images are unlike the training data" in caplog.text
    for name in ("temperature_rise_k", "plastic_work_j", "stress_mpa"):
        np.testing.assert_array_equal(getattr(curves, name)[1], getattr(solution, name))


@pytest.mark.parametrize("component", ["zz", "xy"])
def test_one_phase_follows_the_solver_through_a_cycle(component):
    cycle = {"component": component, "strain": [0.006, -0.004, 0.002], "increments": 4}
    study = PAPER.replace(load=cycle, heat={"tqc_slope": 0.0})
    pure = pure_tables(study, study, 0.75)
    for phase in range(2):
        solution = tqc_jax.solve(np.full((8, 6, 5), phase), study, "jax")
        np.testing.assert_allclose(pure[phase, :, 0], solution.stress_mpa, atol=2e-3)
        np.testing.assert_allclose(
            0.24 * pure[phase, :, 1 + phase], solution.plastic_work_j, rtol=2e-5
        )


def test_any_study_trains_and_gives_work_that_never_falls(made_up, tmp_path):
    dataset = made_up(
        count=12,
        microstructure={"shape": (4, 3, 1), "voxel_size_mm": (1.0, 2.0, 3.0)},
        phase=[SOFT | {"tqc": 0.4}, HARD, {"name": "pore", "void": True}],
        load={"component": "xy", "strain": [0.004, -0.004], "increments": 3},
        heat={"tqc_slope": 0.0},
    )
    surrogate = tqc_jax.load_surrogate(tqc_jax.train("periodic", dataset, tmp_path))
    grids = np.random.default_rng(0).integers(3, size=(20, 4, 3, 1), dtype=np.uint8)
    grids[0] = 0
    low, high = (surrogate.estimate(grids, (1, 2, 3), np.full(20, tqc)) for tqc in (0.1, 0.9))
    assert (np.diff(low.plastic_work_j, prepend=0) >= 0).all()
    assert np.isfinite([low.stress_mpa, low.error_bound_k]).all()
    # The first phase has its own β, and the second follows β1.
    np.testing.assert_array_equal(low.temperature_rise_k[0], high.temperature_rise_k[0])
    assert high.temperature_rise_k.sum() > low.temperature_rise_k.sum()
