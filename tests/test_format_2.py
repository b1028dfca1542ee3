"""tests/format-2 holds two datasets, four runs and their answers, as release 0.2 wrote them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray

import tqc_jax

STORED = Path(__file__).parent / "format-2"
IMAGES = {"steel": "steel.npy", "grains": "grains.vti"}
studies = pytest.mark.parametrize("name", IMAGES)


@studies
def test_a_dataset_opens_with_fixed_steps_and_verifies(name):
    dataset = tqc_jax.open_dataset(STORED / name)
    assert dataset.study.solver.steps == "fixed"
    assert len(dataset.done) == dataset.attributes["count"]
    assert not tqc_jax.verify(dataset, count=3, seed=0).failed


def test_a_dataset_extends_with_its_own_settings(tmp_path):
    old = tqc_jax.open_dataset(STORED / "steel")
    folder, count = shutil.copytree(old.path, tmp_path / "steel"), len(old.done)
    options = {"count": count + 1, "seed": old.recipe.seed, "fields": old.recipe.fields}
    study = tqc_jax.load_study(STORED / "steel.toml")
    with pytest.raises(tqc_jax.InputError, match="steps = 'fixed', not 'controlled'"):
        tqc_jax.make_dataset(folder, study.replace(solver={"steps": "controlled"}), **options)
    new = tqc_jax.make_dataset(folder, study, workers=1, **options)
    assert (new.study, len(new.done)) == (old.study, count + 1)
    after = xarray.open_zarr(folder).isel(sample=slice(count))
    xarray.testing.assert_equal(xarray.open_zarr(old.path), after)


@studies
def test_fixed_steps_reproduce_a_solve(name):
    study = tqc_jax.open_dataset(STORED / name).study
    found = tqc_jax.solve(STORED / IMAGES[name], study).to_dict()
    stored = json.loads((STORED / f"solve-{name}.json").read_text())
    # Both are within the study's tolerance of the exact answer.
    for key in ("stress_tensor_mpa", "plastic_work_j", "temperature_rise_k"):
        np.testing.assert_allclose(found[key], stored[key], 0, 2e-4 * np.abs(stored[key]).max())


@pytest.mark.parametrize("model", ["field", "grains", "module", "periodic"])
def test_a_run_predicts_as_before(tqc, model):
    stored = json.loads((STORED / f"predict-{model}.json").read_text())
    result = tqc("predict", STORED / stored["image"], "--model", STORED / f"run-{model}", "--json")
    found, rise = json.loads(result.stdout), stored["temperature_rise_k"]
    assert found["method"] == stored["method"]
    np.testing.assert_allclose(found["temperature_rise_k"], rise, 0, 2e-4 * np.max(rise))
