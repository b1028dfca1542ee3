import numpy as np
import pytest

import tqc_jax
from tqc_jax.learning.metrics import errors, learned_points, representatives


@pytest.mark.parametrize(
    ("strain", "increments", "skipped"),
    [
        ([0.0057], 20, 8),
        ([-0.0057], 20, 8),
        ([0.0057], 10, 4),
        ([0.0057], 1, 0),
        ([0.001], 20, 8),
        ([0.02], 20, 2),
        ([0.05], 20, 0),
        ([0.0057, -0.0057, 0.0057], 5, 2),
    ],
)
def test_only_the_nearly_elastic_start_is_left_out(strain, increments, skipped):
    load = {"strain": strain, "increments": increments}
    study = tqc_jax.load_study("paper").replace(load=load, heat={"tqc_slope": 0.0})
    assert learned_points(study) == slice(skipped, None)


def test_errors_by_hand():
    computed = np.array([[0.0, 0.1], [0.2, 0.4]])
    predicted = computed + np.array([[0.01, 0.02], [-0.03, 0.0]])
    expected = {
        "mse_k2": 3.5e-4,
        "rmse_k": 3.5e-4**0.5,
        "max_error_k": 0.03,
        "max_relative_error": 0.2,
        "mean_error_k": 0.0,
    }
    assert errors(predicted, computed) == pytest.approx(expected)


def test_representatives_span_the_ranks_and_never_repeat():
    assert representatives(np.arange(12)[::-1], 3).tolist() == [9, 5, 1]
    assert representatives(np.array([5, 3]), 4).tolist() == [1, 0]
