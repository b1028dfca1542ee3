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
    """Fit `targets`, with the penalty that gives `judged` the least leave-one-out error."""
    weight = weight / weight.sum()
    root = np.sqrt(weight)[:, None]
    centre, intercept = weight @ features, weight @ targets
    scale = np.sqrt(weight @ (features - centre) ** 2) + _LEAST_SCALE
    u, size, axes = np.linalg.svd(root * (features - centre) / scale, full_matrices=False)
    centred = root * (judged - weight @ judged)
    projected = u.T @ centred

    def left_out_error(penalty: float) -> float:
        kept = size**2 / (size**2 + penalty)
        leverage = weight + u**2 @ kept
        residual = centred - (u * kept) @ projected
        return np.sum((residual / np.maximum(1 - leverage, 1e-12)[:, None]) ** 2)

    penalty = min(PENALTIES[::-1], key=left_out_error)
    variance = size**2 + penalty
    coefficients = (size / np.sqrt(variance))[:, None] * (u.T @ (root * (targets - intercept)))
    return Ridge(centre, scale, axes.T, variance, np.array(penalty), coefficients, intercept)
