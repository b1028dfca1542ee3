import shutil
from pathlib import Path

import numpy as np
import pytest

import tqc_jax
from fem.errors import ConvergenceError
from tqc_jax.errors import InputError
from tqc_jax.learning.cnn.surrogate import target_scale_k

OPTIONS = {"epochs": 40, "filters": 4, "batch_size": 16}
# By epoch, of the training and the validation set. Round-off moves these by up to 5e-5.
RECORDED_MSE_K2 = [[9.06854e-4, 8.07683e-4, 7.12158e-4], [5.29668e-4, 5.63323e-4, 5.94561e-4]]
HOT = {"load": {"strain": [0.1], "increments": 5}, "heat": {"tqc_slope": 0.0}}


@pytest.fixture(scope="module")
def dataset(made_up):
    """Not the paper's: another grid, five increments, and rises of over 3 K."""
    return made_up(200, **HOT)


@pytest.fixture(scope="module")
def run(dataset, tmp_path_factory):
    return tqc_jax.train("cnn1", dataset, tmp_path_factory.mktemp("run"), **OPTIONS)


@pytest.fixture(scope="module")
def surrogate(run):
    return tqc_jax.load_surrogate(run)


@pytest.mark.parametrize(("largest", "scale"), [(0.207, 1), (0.34, 1), (3, 10), (0.004, 0.01)])
def test_targets_are_scaled_into_the_sigmoid(largest, scale):
    assert target_scale_k(np.array([0, largest])) == pytest.approx(scale)


def test_a_short_training_lowers_the_loss_and_beats_the_mean(run, dataset):
    rises_k = dataset.samples().split().validation.temperature_rise_k
    assert rises_k.max() > 3
    assert run.history[-1, 2] < run.history[0, 2] / 4
    assert run.metrics["validation"]["mse_k2"] < rises_k.var(0).mean() / 2


def test_a_short_seeded_training_repeats_its_record(made_up, tmp_path):
    """Six steps on dense noise. In a plain matrix, round-off would choose a side of the PReLU's
    kink for thousands of voxels at once, and with it the whole history.

    Most seeds still bring some unit within round-off of its kink. With this one, the history stays
    as it is when the inputs are nudged by 1e-6 of themselves.
    """
    dataset = made_up(40)
    samples = dataset.samples()
    samples.phase[:] = np.random.RandomState(1).rand(*samples.phase.shape) < 0.5
    run = tqc_jax.train("cnn1", dataset, tmp_path, epochs=3, batch_size=14)
    np.testing.assert_allclose(run.history[:, 2:].T, RECORDED_MSE_K2, rtol=1e-3)


def test_the_stored_model_is_the_best_epoch_on_every_sample(run, surrogate, dataset):
    validation = dataset.samples().split().validation
    error = surrogate.evaluate(validation) - validation.temperature_rise_k
    assert np.mean(error**2) == pytest.approx(run.history[:, 3].min(), rel=1e-4)


def test_tqc_outside_the_trained_range_scales_the_rise(surrogate, dataset):
    image = dataset.samples().phase[1]
    rises = surrogate.predict([image, image], [0.7, 0.35]).temperature_rise_k
    np.testing.assert_allclose(rises[0], 2 * rises[1], rtol=1e-5)


def test_what_the_encoding_cannot_express_is_refused(surrogate):
    soft = np.zeros((6, 5, 4), int)
    with pytest.raises(InputError, match=r"all soft; the model `periodic`"):
        surrogate.predict(soft, 0.72)
    with pytest.raises(InputError, match="cannot take 6 × 5 × 5"):
        surrogate.predict(np.ones((6, 5, 5), int))
    assert surrogate.predict([soft, soft]).temperature_rise_k.shape == (2, 5)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"epochs": 39}, "--epochs 40, not 39"), ({"epochs": 50, "seed": 1}, "with --seed 0, not 1;")],
)
def test_only_the_epochs_may_grow(run, dataset, tmp_path, change, cause):
    shutil.copy(run.path / "run.json", tmp_path)
    with pytest.raises(InputError, match=cause):
        tqc_jax.train("cnn1", dataset, tmp_path, **OPTIONS | change)


def test_a_run_of_format_1_continues_from_its_checkpoint(tmp_path):
    stored = Path(__file__).parents[3] / "format-1"
    old = tqc_jax.open_run(stored / "run-cnn6")
    folder = shutil.copytree(old.path, tmp_path / "run")
    run = tqc_jax.train(
        "cnn6", stored / "dataset", folder, **old.record["settings"] | {"epochs": 3}
    )
    np.testing.assert_allclose(run.history[:2], old.history)
    assert [path.name for path in (folder / "checkpoints").iterdir()] == ["3"]


def test_a_saturated_network_counts_as_diverged(made_up, tmp_path):
    with pytest.raises(ConvergenceError, match="--learning-rate below 1e"):
        tqc_jax.train("cnn6", made_up(), tmp_path, learning_rate=1e8, filters=2)
    assert not (tmp_path / "weights.npz").exists()
