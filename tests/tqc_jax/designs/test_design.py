import json

import numpy as np
import pytest

import tqc_jax
from tqc_jax.designs.search import Arrangement, climb, move


@pytest.fixture(scope="module")
def model(tiny_dataset, tmp_path_factory):
    return tqc_jax.train("periodic", tiny_dataset, tmp_path_factory.mktemp("run")).path


def three_particles():
    phase = np.zeros((9, 9, 6), np.uint8)
    phase[[-1, 0, 1], 0, 0], phase[3:5, 3:5, 2], phase[6, 7, 4] = 1, 2, 1
    return Arrangement.of(phase)


def test_a_particle_across_the_boundary_is_one():
    assert sorted(map(len, three_particles().particles)) == [1, 3, 4]


def test_moves_keep_each_particle_whole_and_of_its_phase():
    arrangement, random = three_particles(), np.random.default_rng(0)
    counts = np.bincount(arrangement.phase.ravel())
    for _ in range(200):
        arrangement = move(arrangement, [(0, 1, 2), (1, 0, 2)], random)
        np.testing.assert_array_equal(np.bincount(arrangement.phase.ravel()), counts)
        for voxels in arrangement.particles:
            alone = np.zeros_like(arrangement.phase)
            alone[*voxels.T] = arrangement.phase[*voxels.T]
            assert len(Arrangement.of(alone).particles) == 1
            assert len(np.unique(alone)) == 2


def test_climbing_finds_a_known_optimum():
    def on_the_floor(arrangements):
        return np.array([(each.phase[..., 0] > 0).sum() for each in arrangements])

    random, turns = np.random.default_rng(0), [(0, 1, 2), (1, 0, 2)]
    ends = climb([three_particles()], on_the_floor, lambda each: move(each, turns, random), 40)
    assert on_the_floor(ends) == 8


@pytest.mark.parametrize(("goal", "sign"), [("max", 1), ("min", -1)])
def test_the_design_is_the_solvers_and_beats_random_rves(tqc, model, tmp_path, goal, sign):
    options = ["--fraction", 0.1, "--goal", goal, "--model", model, "--rounds", 15, "--tqc", 0.6]
    result = json.loads(tqc("design", *options, "--out", tmp_path, "--json").stdout)
    image, rise_k = np.load(tmp_path / "design.npy"), result["temperature_rise_k"][-1]
    assert image.mean() == pytest.approx(0.1)
    assert rise_k == tqc_jax.solve(image, "paper", "jax", 0.6).temperature_rise_k[-1]
    assert rise_k == result["finalists_k"][0]
    assert (sign * (rise_k - np.array([result["best_screened_k"], *result["random_k"]])) > 0).all()
    assert json.loads((tmp_path / "design.json").read_text()) == result
    assert (tmp_path / "design.png").read_bytes().startswith(b"\x89PNG")


def test_a_seed_repeats_and_the_summary_names_the_study(model):
    first, second = (tqc_jax.design(0.1, model=model, seed=3, rounds=2) for _ in range(2))
    np.testing.assert_array_equal(first.image, second.image)
    assert str(first).startswith("study paper")
    assert f"{first.temperature_rise_k:.6f} K" in str(first)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--fraction", 10], "0.1 is 10 %"),
        ([], "give the --fraction"),
        (["--fraction", "nan"], "between 0 and 1"),
        (["--fraction", 0.001], "cannot be packed"),
        (["--fraction", 0.1, "--seed", -1], "seed"),
        (["--fraction", 0.1, "--rounds", 0], "round"),
        (["--fraction", 0.1, "--tqc", 2], "Taylor–Quinney"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(tqc, model, tmp_path, options, cause):
    result = tqc("design", *options, "--model", model, "--out", tmp_path / "out")
    assert (result.exit_code, cause in result.stderr) == (2, True)
    assert not (tmp_path / "out").exists()


def test_saving_replaces_nothing_and_plots_take_no_other_suffix(model, tmp_path):
    design = tqc_jax.design(0.1, model=model, rounds=1)
    (tmp_path / "design.json").write_text("mine")
    with pytest.raises(tqc_jax.InputError, match="holds a design"):
        design.save(tmp_path)
    with pytest.raises(tqc_jax.InputError, match="a plot is a"):
        design.plot(tmp_path / "design.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_an_earlier_design_is_kept(tqc, model, tmp_path):
    (tmp_path / "design.npy").write_text("mine")
    result = tqc("design", "--fraction", 0.1, "--model", model, "--out", tmp_path)
    assert (result.exit_code, "holds a design already" in result.stderr) == (2, True)
    assert (tmp_path / "design.npy").read_text() == "mine"
