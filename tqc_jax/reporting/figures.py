"""Figures of the models' errors."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure


def save_parity_plot(
    path: Path, title: str, computed_k: np.ndarray, predicted_k: np.ndarray
) -> None:
    figure = Figure(figsize=(4.6, 4.6), layout="constrained")
    axes = figure.subplots()
    axes.plot(computed_k.ravel(), predicted_k.ravel(), ".", markersize=2)
    axes.axline((computed_k.min(),) * 2, slope=1, color="0.2", linewidth=0.7)
    axes.set(xlabel="computed ΔT, K", ylabel="predicted ΔT, K")
    axes.set_title(title, parse_math=False)
    figure.savefig(path, dpi=150)
