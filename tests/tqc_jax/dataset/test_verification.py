import numpy as np
import pytest
import zarr

from tqc_jax import image_set, load_study, make_dataset, open_dataset, verify


@pytest.mark.parametrize("engine", ["dolfinx", "jax"])
def test_the_published_dataset_is_reproduced(tqc, published, engine):
    result = tqc("verify", published / "dataset", "--engine", engine, "--count", 3, "--seed", 0)
    assert result.exit_code == 0, result.output
    assert result.stdout.count(" ok") == 12


def test_the_published_dataset_is_the_papers_study_in_full(published):
    dataset = open_dataset(published / "dataset")
    samples = dataset.samples()
    paper = load_study("paper").replace(microstructure={"voxel_size_mm": 1.0})
    paper = paper.replace(load={"kinematics": "small"}, solver={"element": "bbar"})
    assert dataset.study.to_stored() == paper.to_stored()
    assert samples.fingerprint() == "9040084ee286704b"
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


def test_a_cell_that_pores_cut_in_two_is_verified(tmp_path):
    paper = load_study("paper")
    study = paper.replace(phase=[paper.phase[0], {"name": "pores", "void": True}])
    images = np.zeros((2, 8, 6, 5), np.uint8)
    images[:, 5, 1, 1] = images[1, 2] = 1
    dataset = make_dataset(tmp_path, images=image_set(images, study), engine="jax", workers=1)
    assert np.abs(dataset.read("stress_mpa")[1]).max() < 1e-6
    assert not verify(dataset, engine="jax").failed


def test_a_damaged_file_is_named(tqc, copy):
    (copy / "stress_mpa" / "c.0.0").write_bytes(b"cut short")
    result = tqc("verify", copy)
    assert result.exit_code == 2
    assert "stress_mpa" in result.stderr
