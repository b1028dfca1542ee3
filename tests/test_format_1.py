"""tests/format-1 holds a dataset, three runs and their answers, as release 0.1 wrote them."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tomlkit
import xarray

import tqc_jax

STORED = Path(__file__).parent / "format-1"
MODELS = ["cnn6", "fraction", "periodic"]


def assert_same_answers(found, name, share_of_peak):
    for key, value in json.loads((STORED / name).read_text()).items():
        if key in ("image", "newton_steps", "cg_iterations"):
            continue
        if np.asarray(value).dtype.kind == "f":
            local = 10 if key == "hottest_voxel_rise_k" else 1
            atol = local * share_of_peak * np.abs(value).max()
            np.testing.assert_allclose(found[key], value, rtol=0, atol=atol, err_msg=key)
        else:
            assert found[key] == value, key


def test_the_dataset_opens_whole_and_verifies():
    dataset = tqc_jax.open_dataset(STORED / "dataset")
    assert dataset.study.replace(
        load={"kinematics": None}, solver={"element": None}
    ) == tqc_jax.load_study(STORED / "steel.toml").replace(solver={"steps": "fixed"})
    assert (dataset.summary()["done"], dataset.warnings()) == (40, [])
    samples = dataset.samples()
    assert samples.fields["plastic_work_j"].shape == (40, 8, 7, 6)
    run = tqc_jax.open_run(STORED / "run-periodic")
    assert samples.fingerprint() == run.record["dataset"]["fingerprint"]
    result = tqc_jax.verify(dataset, count=3, engine="jax", seed=0)
    assert {check.array for check in result.solved} >= {"phase_work_j", "voxel_plastic_work_j"}
    assert not result.failed


def test_the_dataset_extends_in_its_own_format(tmp_path):
    old = tqc_jax.open_dataset(STORED / "dataset")
    folder = shutil.copytree(old.path, tmp_path / "dataset")
    new = tqc_jax.make_dataset(folder, STORED / "steel.toml", count=42, fields=True, workers=1)
    assert new.attributes == old.attributes | {"count": 42}
    assert len(new.done) == 42
    before, after = xarray.open_zarr(old.path), xarray.open_zarr(folder)
    xarray.testing.assert_equal(before, after.isel(sample=slice(40)))
    added = new.samples()[40:]
    np.testing.assert_array_equal(added.phase[1], tqc_jax.generate(new.study, 0, 41))
    np.testing.assert_allclose(
        added.fields["plastic_work_j"][:].sum((1, 2, 3)), added.plastic_work_j[:, -1], rtol=1e-5
    )
    np.testing.assert_array_equal(old.samples().phase[39], tqc_jax.generate(new.study, 0, 39))


def test_the_solve_is_reproduced(tqc, tmp_path):
    keys = tomlkit.parse((STORED / "steel.toml").read_text())
    keys.setdefault("solver", {})["steps"] = "fixed"
    keys["load"]["kinematics"] = "small"
    shutil.copytree(
        STORED, tmp_path, ignore=shutil.ignore_patterns("run-*", "dataset"), dirs_exist_ok=True
    )
    (tmp_path / "steel.toml").write_text(tomlkit.dumps(keys))
    options = ["--study", tmp_path / "steel.toml", "--engine", "jax", "--json"]
    result = tqc("solve", STORED / "image.npy", *options)
    # Both are within the study's tolerance of the exact answer.
    assert_same_answers(json.loads(result.stdout), "solve.json", 2e-4)


@pytest.mark.parametrize("model", MODELS)
def test_a_run_predicts_as_before(tqc, model):
    result = tqc("predict", STORED / "image.npy", "--model", STORED / f"run-{model}", "--json")
    assert_same_answers(json.loads(result.stdout), f"predict-{model}.json", 1e-4)


def test_the_runs_report_their_recorded_errors(tqc, tmp_path):
    runs = [STORED / f"run-{model}" for model in MODELS]
    assert tqc("report", *runs, "--out", tmp_path).exit_code == 0
    with (tmp_path / "metrics.csv").open(encoding="utf-8-sig") as table:
        reported = {row["name"]: float(row["rmse_k"]) for row in csv.DictReader(table)}
    for run in runs:
        recorded = json.loads((run / "metrics.json").read_text())["test"]["rmse_k"]
        assert reported[run.name] == pytest.approx(recorded, rel=1e-4)
