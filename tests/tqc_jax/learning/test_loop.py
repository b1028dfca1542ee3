"""The loop on a linear regression, whose steps can be followed by hand."""

import jax
import numpy as np
import optax
import pytest

from fem.errors import ConvergenceError
from tqc_jax.errors import InputError
from tqc_jax.learning.networks import loop
from tqc_jax.learning.run import Run

X = np.random.default_rng(0).normal(size=(11, 3)).astype(np.float32)
Y = X @ np.array([1.0, -2.0, 0.5], np.float32)


def optimise(folder, epochs, optimizer, batch_size=4, noise=0.0, best=None, stop_after=None):
    """`best` is the point that validation prefers; by default, the exact fit."""
    folder.mkdir(exist_ok=True)
    run = Run(folder)
    run.write_json(
        "run.json", {"model": "linear", "settings": {"epochs": epochs, "batch_size": batch_size}}
    )

    def loss(params, batch, weight, key):
        mse = (batch[0] @ params["w"] - batch[1] + noise * jax.random.normal(key)) ** 2
        return mse, mse

    def validate(params):
        if len(run.history) == stop_after:
            raise KeyboardInterrupt
        mse = float(np.mean((X @ np.asarray(params["w"]) - Y) ** 2))
        score = mse if best is None else float(np.abs(params["w"] - best).sum())
        return loop.Validation(params, mse, score)

    task = loop.Task({"w": np.zeros(3, np.float32)}, optimizer, (X, Y), loss, validate)
    return loop.optimise(task, run)["w"], run.history


def test_steps_are_gradient_descent_and_the_best_epoch_is_returned(tmp_path):
    path = [np.zeros(3)]
    for _ in range(5):
        path.append(path[-1] - 0.1 * 2 * X.T @ (X @ path[-1] - Y) / len(X))
    weights, history = optimise(tmp_path, 5, optax.sgd(0.1), batch_size=32, best=path[3])
    mse = [np.mean((X @ w - Y) ** 2) for w in path]
    np.testing.assert_allclose(weights, path[3], rtol=1e-5)
    np.testing.assert_allclose(history[:, [0, 2, 3]], np.c_[1:6, mse[:-1], mse[1:]], rtol=1e-5)


@pytest.mark.parametrize("best", [None, np.zeros(3)], ids=["best is last", "best is first"])
def test_an_interrupted_run_continues_to_the_same_bits(tmp_path, best):
    options = {"epochs": 6, "optimizer": optax.adam(0.1), "noise": 0.1, "best": best}
    weights, history = optimise(tmp_path / "whole", **options)
    with pytest.raises(KeyboardInterrupt):
        optimise(tmp_path / "broken", **options, stop_after=4)
    # What a kill leaves behind: half a checkpoint and half a line.
    (tmp_path / "broken/checkpoints/5.orbax-checkpoint-tmp").mkdir()
    with (tmp_path / "broken/history.csv").open("a") as file:
        file.write("5,0.0")
    continued, continued_history = optimise(tmp_path / "broken", **options)
    np.testing.assert_array_equal(continued, weights)
    np.testing.assert_array_equal(continued_history[:, [0, 2, 3]], history[:, [0, 2, 3]])
    assert [path.name for path in (tmp_path / "broken/checkpoints").iterdir()] == ["6"]


def test_data_read_in_parts_gives_the_same_steps(tmp_path, monkeypatch):
    options = {"epochs": 3, "optimizer": optax.adam(0.1), "noise": 0.1}
    weights, history = optimise(tmp_path / "resident", **options)
    monkeypatch.setattr(loop, "RESIDENT_BYTES", 100)
    streamed, streamed_history = optimise(tmp_path / "streamed", **options)
    np.testing.assert_allclose(streamed, weights, rtol=1e-5)
    np.testing.assert_allclose(streamed_history[:, 2:], history[:, 2:], rtol=1e-5)


def test_a_damaged_checkpoint_is_named(tmp_path):
    (tmp_path / "checkpoints" / "3").mkdir(parents=True)
    with pytest.raises(InputError, match=r"checkpoints/3 is damaged"):
        optimise(tmp_path, 5, optax.sgd(0.1))


@pytest.mark.filterwarnings("ignore:overflow", "ignore:invalid value")
def test_a_loss_that_overflows_stops_the_run(tmp_path):
    with pytest.raises(ConvergenceError, match="diverged in epoch"):
        optimise(tmp_path, 50, optax.sgd(1e4))
