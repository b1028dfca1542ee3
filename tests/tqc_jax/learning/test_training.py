"""The rules of a run folder, on the quickest models."""

import dataclasses

import numpy as np
import pytest

import tqc_jax
from tqc_jax.errors import InputError
from tqc_jax.files.locks import exclusive

PAPER = tqc_jax.load_study("paper")


def contents(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def run(made_up, tmp_path_factory):
    dataset = made_up()
    vars(dataset)["left_out"] = 3
    return tqc_jax.train("fraction", dataset, tmp_path_factory.mktemp("run"), train_size=20)


def test_a_run_records_its_data_and_its_results(run, made_up):
    samples = made_up().samples()
    train, validation, test = samples.split()
    assert run.ids == {
        "train": train.ids[:20].tolist(),
        "unused": train.ids[20:].tolist(),
        "validation": validation.ids.tolist(),
        "test": test.ids.tolist(),
    }
    assert (run.study.to_stored(), run.record["dataset"]["fingerprint"]) == (
        samples.study.to_stored(),
        samples.fingerprint(),
    )
    assert (run.metrics["left_out"], run.metrics["settings"]) == (3, {"train_size": 20})
    predicted = tqc_jax.load_surrogate(run).predict(test.phase, test.tqc).temperature_rise_k
    mse = np.mean((predicted - test.temperature_rise_k)[:, 8:] ** 2)
    assert run.summary()["test"]["mse_k2"] == pytest.approx(mse)
    assert (
        (run.path / "history.csv")
        .read_text()
        .startswith("epoch,seconds,train_mse,validation_mse\n1,")
    )
    assert run.parity_plot.read_bytes().startswith(b"\x89PNG")


def test_the_test_set_does_not_steer_training(run, made_up, tmp_path):
    dataset = made_up()
    samples = dataset.samples()
    in_test = np.isin(samples.ids, run.ids["test"])
    samples.temperature_rise_k[in_test] *= 5
    samples.phase_work_j[in_test] *= 5
    other = tqc_jax.train("fraction", dataset, tmp_path, train_size=20)
    np.testing.assert_equal(other.read_arrays("weights.npz"), run.read_arrays("weights.npz"))


def test_samples_past_their_hardening_table_are_mentioned(tmp_path, caplog):
    short = {"soft.hardening": [[40, 0], [48, 0.001]], "microstructure.shape": [8, 6, 5]}
    dataset = tqc_jax.make_dataset(tmp_path / "data", PAPER.replace(short), count=4, workers=1)
    caplog.clear()
    tqc_jax.train("mean", dataset, tmp_path / "run")
    assert "4 of 4 samples ran past the end of a hardening table" in caplog.text


def test_a_finished_run_is_skipped(run, made_up):
    before = contents(run.path)
    assert tqc_jax.train("fraction", made_up(), run.path, train_size=20).finished
    assert contents(run.path) == before


@pytest.mark.parametrize(
    ("model", "count", "size", "cause"),
    [
        ("mean", 40, 20, "the model fraction, not mean"),
        ("fraction", 50, 20, r"another dataset \(40 samples.*not 50 samples"),
        ("fraction", 40, None, "--train-size 20, not 28"),
    ],
)
def test_another_run_is_never_overwritten(run, made_up, model, count, size, cause):
    before = contents(run.path)
    with pytest.raises(InputError, match=cause):
        tqc_jax.train(model, made_up(count), run.path, train_size=size)
    assert contents(run.path) == before


def test_a_folder_in_other_use_is_refused(made_up, tmp_path):
    with exclusive(tmp_path), pytest.raises(InputError, match="another process"):
        tqc_jax.train("mean", made_up(), tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    for out in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(InputError, match="something other than a run"):
            tqc_jax.train("mean", made_up(), out)
    assert not (tmp_path / "run.json").exists()


@pytest.mark.parametrize(
    ("model", "dataset", "options", "cause"),
    [
        ("cnn7", {}, {}, "no model cnn7"),
        (3, {}, {}, "a name or a Flax module"),
        ("field", {}, {}, "tqc dataset --fields"),
        ("cnn1", {}, {"learning_rate": "fast"}, "--learning-rate must be"),
        ("mean", {}, {"epochs": 3}, "--epochs does not apply"),
        ("mean", {}, {"train_size": 29}, "training split's 28"),
        ("mean", {"count": 3}, {}, "at least 4"),
        ("mean", {"heat": {"tqc": 0.0}}, {}, "nothing to learn"),
        ("cnn1", {}, {"epochs": 0}, "--epochs must be"),
        ("cnn1", {}, {"seed": -1}, "--seed must be"),
        ("cnn1", {}, {"learning_rate": float("nan")}, "--learning-rate must be"),
        ("cnn1", {}, {"batch_size": 1}, "at least 2"),
        ("cnn1", {}, {"filters": 10**6}, "GB"),
        ("cnn1", {"phase": [*PAPER.phase, PAPER.phase[0]]}, {}, "3 phases; the model `periodic`"),
    ],
)
def test_bad_input_writes_nothing(made_up, tmp_path, model, dataset, options, cause):
    with pytest.raises(InputError, match=cause):
        tqc_jax.train(model, made_up(**dataset), tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_the_split_is_found_again_in_an_extended_dataset_and_in_no_other(run, made_up):
    own, more = made_up().samples(), made_up(seed=1).samples()
    more = dataclasses.replace(more, ids=more.ids + len(own))
    names = vars(own).keys() - {"study", "more"}
    arrays = {k: np.concatenate([vars(own)[k], vars(more)[k]]) for k in names}
    found = run.split(dataclasses.replace(own, **arrays))
    assert [part.fingerprint() for part in found] == [part.fingerprint() for part in own.split()]
    with pytest.raises(InputError, match="fingerprints differ"):
        run.split(made_up(seed=1).samples())
