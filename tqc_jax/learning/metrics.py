"""The points of a curve on which every model is judged, and the measures of its error."""

import numpy as np

from tqc_jax.study import Study

PAPER_THRESHOLD_STRAIN = 0.00228


def learned_points(study: Study) -> slice:
    """The increments that the CNNs learn: the last 12 of the paper's 20.

    The paper leaves out the nearly elastic start, up to a strain of 0.228 %. So does this rule,
    but never more than the first 40 % of the first leg.
    """
    start = study.load.path[: study.load.legs[0].increments * 2 // 5]
    return slice(int((np.abs(start) <= PAPER_THRESHOLD_STRAIN * (1 + 1e-9)).sum()), None)


def errors(predicted_k: np.ndarray, computed_k: np.ndarray) -> dict[str, float]:
    """Measures of predicted − computed over all points of two (sample, point) arrays.

    The relative error, a ratio, leaves out rises under 1 % of the largest: those of elastic
    increments are zero.
    """
    error = predicted_k.astype(float) - computed_k
    heated = np.abs(computed_k) > 0.01 * np.abs(computed_k).max()
    return {
        "mse_k2": float(np.mean(error**2)),
        "rmse_k": float(np.sqrt(np.mean(error**2))),
        "max_error_k": float(np.abs(error).max()),
        "max_relative_error": float(np.abs(error[heated] / computed_k[heated]).max(initial=0)),
        "mean_error_k": float(error.mean()),
    }


def representatives(values: np.ndarray, count: int) -> np.ndarray:
    """The rows of up to `count` of the values, at evenly spaced ranks from low to high."""
    ranks = (2 * np.arange(count) + 1) * len(values) // (2 * count)
    return np.argsort(values, kind="stable")[np.unique(ranks)]
