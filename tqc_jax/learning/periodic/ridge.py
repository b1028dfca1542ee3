"""Weighted ridge regression that also knows how far a point lies from its training data."""

from typing import NamedTuple

import numpy as np

# For standardised features and weights that add up to 1. Lower ones magnify float32's round-off.
PENALTIES = np.logspace(-8, 1, 19)
# A feature that varies less than this holds only round-off, which standardising must not magnify.
_LEAST_SCALE = 1e-4


class Ridge(NamedTuple):
    centre: np.ndarray  # (feature,)
    scale: np.ndarray  # (feature,)
    axes: np.ndarray  # (feature, component): principal axes, the widest first
    variance: np.ndarray  # (component,): along each, plus the penalty
    penalty: np.ndarray  # ()
    coefficients: np.ndarray  # (component, output), of the scores
    intercept: np.ndarray  # (output,)

    def whiten(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The whitened scores (sample, component), and the Mahalanobis distances (sample,)."""
        standard = (features - self.centre) / self.scale
        along = standard @ self.axes
        # With fewer samples than features, the axes do not span the space.
        beside = np.sum((standard - along @ self.axes.T) ** 2, 1) / self.penalty
        scores = along / np.sqrt(self.variance)
        return scores, np.sqrt(np.sum(scores**2, 1) + beside)

    def predict(self, scores: np.ndarray) -> np.ndarray:
        return scores @ self.coefficients + self.intercept


def fit_ridge(
    features: np.ndarray, targets: np.ndarray, weight: np.ndarray, judged: np.ndarray
) -> Ridge:
    """Fit the `targets` (sample, output) to the features, with a weight for each sample.

    The penalty is that which gives the outputs in `judged` the least leave-one-out error.
    """
    from sklearn import linear_model  # Slow to import, and prediction needs only NumPy.

    weight = weight / weight.sum()
    centre = weight @ features
    scale = np.sqrt(weight @ (features - centre) ** 2) + _LEAST_SCALE
    standard = (features - centre) / scale
    _, size, axes = np.linalg.svd(np.sqrt(weight)[:, None] * standard, full_matrices=False)
    along, penalty = standard @ axes.T, PENALTIES[-1]
    if len(features) > 2 and judged.size:
        search = linear_model.RidgeCV(PENALTIES[::-1], gcv_mode="svd")
        penalty = search.fit(along, judged, weight).alpha_
    fitted = linear_model.Ridge(penalty, solver="svd").fit(along, targets, weight)
    variance = size**2 + penalty
    coefficients = np.sqrt(variance)[:, None] * fitted.coef_.T
    return Ridge(
        centre, scale, axes.T, variance, np.array(penalty), coefficients, fitted.intercept_
    )
