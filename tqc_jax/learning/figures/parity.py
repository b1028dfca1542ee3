"""Predicted against computed temperature rises."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from tqc_jax.files.outputs import writing
from tqc_jax.learning.figures.style import BLUE, WIDTH_IN, panels, plain, png, styled
from tqc_jax.learning.metrics import errors


def save_parity_plot(
    path: Path, title: str, computed_k: np.ndarray, predicted_k: np.ndarray
) -> None:
    with styled(), writing(path) as scratch:
        figure, (axes,) = panels(1, 2, WIDTH_IN / 2)
        draw_parity(axes, title, computed_k, predicted_k)
        scratch.write_bytes(png(figure))


def draw_parity(axes: Axes, title: str, computed_k: np.ndarray, predicted_k: np.ndarray) -> None:
    """Every learned point of every curve."""
    low, high = min(computed_k.min(), predicted_k.min()), max(computed_k.max(), predicted_k.max())
    axes.plot([low, high], [low, high], color="0.15", linewidth=0.6, zorder=3)
    size, alpha = (5, 0.8) if computed_k.size < 500 else (2.5, 0.4)
    axes.plot(computed_k.ravel(), predicted_k.ravel(), ".", color=BLUE, ms=size, mew=0, alpha=alpha)
    rmse = errors(predicted_k, computed_k)["rmse_k"]
    axes.text(0.04, 0.97, f"RMSE {rmse:.2e} K", transform=axes.transAxes, va="top", size=8.5)
    axes.set(xlabel="computed ΔT, K", ylabel="predicted ΔT, K", title=plain(title), box_aspect=1)
    axes.locator_params(nbins=5)
