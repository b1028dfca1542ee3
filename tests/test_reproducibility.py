import json

import numpy as np
import pytest

import tqc_jax
from tqc_jax.dataset.store import Dataset
from tqc_jax.learning.cnn.specs import PROTOCOL, SPECS

# The training loss in each of three steps, and its tolerance. When the inputs are nudged by 1e-6 of
# themselves, as another processor's round-off would, these move by up to 2e-6, 3e-4 and 3e-3.
RECORDED_MSE_K2 = [(1.34542e-4, 1e-4), (1.00566e-4, 1e-3), (8.584e-5, 1e-2)]


def test_seeded_steps_of_cnn1_on_published_samples_repeat_their_record(
    published, tmp_path, monkeypatch
):
    """Of the first 20 samples, 14 train. Their matrix lies on the PReLU's kink, where round-off
    moves the validation error by several per cent. The CNNs' own tests hold that on dense noise."""
    first = tqc_jax.open_dataset(published / "dataset").samples(np.arange(20))
    monkeypatch.setattr(Dataset, "samples", lambda *_, **__: first)
    run = tqc_jax.train("cnn1", published / "dataset", tmp_path, epochs=3, batch_size=14)
    assert run.history[:, 2].tolist() == [pytest.approx(*step) for step in RECORDED_MSE_K2]


@pytest.mark.parametrize("model", SPECS)
def test_each_cnn_is_published_in_full_and_quoted_as_it_came_out(published, model):
    metrics = json.loads((published / model / "metrics.json").read_text())
    history = np.loadtxt(published / model / "history.csv", delimiter=",", skiprows=1)
    assert metrics["settings"] == PROTOCOL._asdict() | {"train_size": 2431}
    assert history[:, 0].tolist() == list(range(1, 301))
    assert metrics["validation"]["mse_k2"] == pytest.approx(history[:, 3].min(), rel=1e-4)
    page = (published.parents[1] / "docs" / "reproduction.md").read_text("utf-8")
    (row,) = (line for line in page.splitlines() if line.startswith(f"| {model.upper()} |"))
    assert float(row.split("**")[1]) == float(f"{metrics['test']['rmse_k']:.2e}")
