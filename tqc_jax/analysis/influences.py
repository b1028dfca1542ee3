"""Figures of the error and of ΔT against the descriptors: the paper's Figs. 11–18."""

import textwrap

import numpy as np
from matplotlib.figure import Figure

from tqc_jax.analysis.comparison import Comparison
from tqc_jax.analysis.descriptors import Descriptor
from tqc_jax.learning.figures.style import BLUE, GREY, WIDTH_IN, panels, plain

_MATRIX = (
    "hard_percent",
    "hard_offset_mm",
    "soft_spread_mm",
    "hard_spread_mm",
    "soft_distance_mm",
    "hard_distance_mm",
)
_MOST_PANELS = 8


def against(comparison: Comparison, key: str) -> Figure | None:
    """Every learned point of every test curve; nothing if the descriptor is constant."""
    descriptor, entry = comparison.descriptors[key], comparison.entries[0]
    if not descriptor.varies:
        return None
    hue = comparison.descriptors["final_tqc" if key == "hard_percent" else "hard_percent"]
    x, hues = (np.repeat(each.values, comparison.strain.shape[1]) for each in (descriptor, hue))
    computed_k, predicted_k = comparison.computed_k.ravel(), entry.predicted_k.ravel()
    size, colours = 14 if len(x) < 500 else 4, hues if hue.varies else BLUE

    figure, (left, right) = panels(2, 2, 3.4)
    left.axhline(0, color="0.15", linewidth=0.6)
    left.scatter(x, 1e3 * (predicted_k - computed_k), size, colours, linewidths=0)
    left.set(xlabel=plain(descriptor.axis), ylabel="predicted − computed ΔT, mK")
    rings = right.scatter(x, computed_k, 2.5 * size, "none", edgecolors="0.65", linewidths=0.4)
    dots = right.scatter(x, predicted_k, size, colours, linewidths=0)
    right.set(xlabel=plain(descriptor.axis), ylabel="ΔT, K")
    left.set_title(plain(f"error of {entry.name}"))
    right.legend(
        [rings, dots],
        ["computed", "predicted"],
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        borderaxespad=0,
        ncols=2,
        markerscale=(14 / size) ** 0.5,
    )
    if hue.varies:
        figure.colorbar(dots, ax=right, label=plain(hue.axis))
    return figure


def scatter_matrix(comparison: Comparison) -> Figure | None:
    """One point for each test RVE, and histograms on the diagonal; nothing for a single RVE."""
    if len(comparison.split.test) == 1:
        return None
    error_k = (comparison.entries[0].predicted_k - comparison.computed_k).mean(1)
    described = comparison.descriptors
    keys = [key for key in (*_MATRIX, "alignment", *comparison.study.vary) if key in described]
    shown = [
        *[described[key] for key in keys if described[key].varies][:_MOST_PANELS],
        Descriptor("last ΔT", "K", comparison.computed_k[:, -1]),
        Descriptor("mean error", "mK", 1e3 * error_k),
    ]
    # Fixed margins: laying out so many panels automatically takes seconds.
    figure, count = Figure((WIDTH_IN, WIDTH_IN)), len(shown)
    margins = {"left": 0.1, "bottom": 0.09, "right": 0.99, "top": 0.99}
    grid = figure.add_gridspec(count, count, wspace=0.12, hspace=0.12, **margins)
    labels = [plain(textwrap.fill(each.axis, 16)) for each in shown]
    size = 6 if len(error_k) < 100 else 2.5
    for column, x in enumerate(shown):
        top = figure.add_subplot(grid[column, column], yticks=[])
        top.hist(x.values[np.isfinite(x.values)], "sqrt" if x.varies else 1, color=GREY)
        top.spines["left"].set_visible(False)
        stack = [top]
        for row in range(column + 1, count):
            axes = figure.add_subplot(grid[row, column], sharex=top)
            axes.plot(x.values, shown[row].values, ".", color=BLUE, ms=size, mew=0, alpha=0.7)
            axes.set_ylabel("" if column else labels[row], size=8)
            axes.locator_params("y", nbins=4, steps=[1, 2, 5, 10])
            stack.append(axes)
        for axes in stack:
            axes.tick_params(labelsize=7, labelleft=not column, labelbottom=axes is stack[-1])
        stack[-1].set_xlabel(labels[column], size=8)
        top.locator_params("x", nbins=3, prune="both", steps=[1, 2, 5, 10])
    figure.align_labels()
    return figure
