"""Training as a user starts it: in its own process, on solved data, on one device and on two."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import tqc_jax

EXPERIMENTS = Path(__file__).parents[3] / "experiments"
TWO_DEVICES = os.environ | {"XLA_FLAGS": "--xla_force_host_platform_device_count=2"}


def assert_same_results(folder, expected, rtol):
    run = tqc_jax.open_run(folder)
    np.testing.assert_allclose(run.history[:, [0, 2, 3]], expected.history[:, [0, 2, 3]], rtol)
    predictions = [each.read_arrays("test.npz")["predicted_k"] for each in (run, expected)]
    np.testing.assert_allclose(*predictions, rtol)


def test_a_killed_run_continues_to_the_same_bits(tiny_dataset, start_tqc, tqc, tmp_path):
    options = {"epochs": 200, "filters": 2}
    command = ["train", "cnn6", tiny_dataset, "--out", tmp_path / "killed"]
    command += [f"--{name}={value}" for name, value in options.items()]
    process, history = start_tqc(*command), tmp_path / "killed" / "history.csv"
    while not (history.exists() and history.read_text().count("\n") > 3):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)
    process.kill()
    process.wait()
    assert not tqc_jax.open_run(tmp_path / "killed").finished

    result = tqc(*command)
    whole = tqc_jax.train("cnn6", tiny_dataset, tmp_path / "whole", **options)
    assert_same_results(tmp_path / "killed", whole, rtol=0)
    assert f"test RMSE      {whole.metrics['test']['rmse_k']:.3e} K" in result.stdout
    assert "0 left out" in result.stdout
    assert Path(result.stdout.split("parity plot")[1].strip()).is_file()


def test_a_run_moves_between_one_device_and_two(tiny_dataset, tmp_path):
    """CNN2 has dropout, and batches of 7 do not divide between two devices.

    Each stage is one epoch, since Adam amplifies round-off from step to step.
    """

    def train_here(out, epochs):
        return tqc_jax.train("cnn2", tiny_dataset, out, epochs=epochs, filters=2, batch_size=7)

    moved = train_here(tmp_path / "moved", 1).path
    script = [sys.executable, EXPERIMENTS / "cnn2.py", "--dataset", tiny_dataset, "--out", "moved"]
    options = ["--epochs=2", "--filters=2", "--batch-size=7"]
    done = subprocess.run(script + options, cwd=tmp_path, env=TWO_DEVICES, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert "cnn2 on 2 × cpu" in done.stderr.decode()

    test = tqc_jax.open_dataset(tiny_dataset).samples().split().test
    on_two = tqc_jax.open_run(moved).read_arrays("test.npz")["predicted_k"]
    np.testing.assert_allclose(tqc_jax.load_surrogate(moved).evaluate(test), on_two, 1e-5)
    train_here(moved, 3)
    assert_same_results(moved, train_here(tmp_path / "whole", 3), rtol=1e-3)


@pytest.mark.parametrize(
    "arguments", [("cnn1", "missing"), ("cnn9", "DATA"), ("mean", "DATA", "--filters", 4)]
)
def test_a_mistake_exits_with_2_and_writes_nothing(tiny_dataset, tqc, tmp_path, arguments):
    arguments = [tiny_dataset if each == "DATA" else each for each in arguments]
    assert tqc("train", *arguments, "--out", tmp_path / "run").exit_code == 2
    assert not list(tmp_path.iterdir())
