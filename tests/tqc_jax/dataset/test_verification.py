import numpy as np
import pytest
import zarr

from tqc_jax import load_study, open_dataset


@pytest.mark.parametrize("engine", ["dolfinx", "jax"])
def test_the_published_dataset_is_reproduced(tqc, published, engine):
    result = tqc("verify", published / "dataset", "--engine", engine, "--count", 3, "--seed", 0)
    assert result.exit_code == 0, result.output
    assert result.stdout.count(" ok") == 9


def test_the_published_dataset_is_the_papers_study_in_full(published):
    dataset = open_dataset(published / "dataset")
    samples = dataset.samples()
    assert dataset.study == load_study("paper").replace(microstructure={"voxel_size_mm": 1.0})
    assert dataset.attributes["engine"] == "dolfinx"
    assert len({phase.tobytes() for phase in samples.phase}) == 3474
    parts = samples.split()
    assert list(map(len, parts)) == [2431, 695, 348]
    assert len(np.unique(np.concatenate([part.ids for part in parts]))) == 3474


@pytest.mark.parametrize(("array", "solved"), [("stress_mpa", 24), ("plastic_work_j", 1)])
def test_a_corrupted_value_is_caught(tqc, copy, array, solved):
    command = ["verify", copy, "--engine", "jax", "--count", solved, "--seed", 0]
    assert tqc(*command).exit_code == 0
    zarr.open_array(copy / array)[11, 19] *= 1.00003
    result = tqc(*command)
    assert result.exit_code == 1
    assert "the first is sample 11" in result.stderr


def test_a_damaged_file_is_named(tqc, copy):
    (copy / "stress_mpa" / "c.0.0").write_bytes(b"cut short")
    result = tqc("verify", copy)
    assert result.exit_code == 2
    assert "stress_mpa" in result.stderr
