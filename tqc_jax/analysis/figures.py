"""Figures of the models: their ranking, their training and their predictions."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tqc_jax.analysis import paper
from tqc_jax.analysis.comparison import Comparison
from tqc_jax.learning.figures.parity import draw_parity
from tqc_jax.learning.figures.style import BLUE, GREY, ORANGE, WIDTH_IN, panels, plain
from tqc_jax.learning.metrics import representatives
from tqc_jax.learning.settings import BASELINES


def ranking(comparison: Comparison) -> Figure:
    entries = comparison.ranked[::-1]
    figure = Figure((WIDTH_IN * 0.75, 1.0 + 0.27 * len(entries)), layout="constrained")
    axes = figure.subplots()
    marks = {}
    for row, entry in enumerate(entries):
        rmse = comparison.errors(entry)["rmse_k"]
        kind, colour = ("baseline", GREY) if entry.model in BASELINES else ("model", BLUE)
        (marks[kind],) = axes.plot(rmse, row, "o", color=colour, zorder=3)
        axes.annotate(f"{rmse:.2e}", (1.02, row), xycoords=("axes fraction", "data"), va="center")
        if entry.model in paper.RESULTS and not comparison.departures(entry):
            reported = paper.RESULTS[entry.model]["rmse_k"]
            (marks["the paper's"],) = axes.plot(reported, row, "D", color=ORANGE, fillstyle="none")
    axes.set_yticks(range(len(entries)), [plain(entry.name) for entry in entries])
    axes.set(xscale="log", xlabel="test RMSE, K", ylim=(-0.6, len(entries) - 0.4))
    low, high = np.log10(axes.get_xlim())
    axes.set_xlim(10 ** np.floor(low), 10 ** np.ceil(high))
    axes.tick_params(which="minor", labelbottom=False)
    axes.grid(color="0.9")
    figure.legend(marks.values(), marks, loc="outside upper center", ncols=3)
    return figure


def histories(comparison: Comparison) -> Figure | None:
    entries = [entry for entry in comparison.entries if len(entry.history)]
    if not entries:
        return None
    figure, all_axes = panels(len(entries), 3 if len(entries) > 2 else 2, 2.9)
    baselines = {e.model: e.validation_mse_k2 for e in comparison.entries if e.model in BASELINES}
    for axes, entry in zip(all_axes, entries, strict=True):
        epoch, _, train, validation = entry.history.T
        form = ".-" if len(epoch) < 20 else "-"
        axes.plot(epoch, validation, form, color=ORANGE, linewidth=1, label="validation")
        axes.plot(epoch, train, form, color=BLUE, linewidth=1, label="training")
        for model, dashes in zip(BASELINES, (":", "--", "-."), strict=True):
            axes.axhline(baselines[model], color=GREY, lw=0.8, ls=dashes, label=model)
        axes.set(yscale="log", xlabel="epoch", ylabel="MSE, K²", title=plain(entry.name))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    legend = all_axes[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside upper center", ncols=5 if len(entries) > 1 else 3)
    return figure


def training_sizes(comparison: Comparison) -> Figure | None:
    """Nothing unless some model was trained on several numbers of samples."""
    points: dict[str, list[tuple[int, float]]] = {}
    for entry in comparison.entries:
        point = entry.train_size, comparison.errors(entry)["rmse_k"]
        points.setdefault(entry.model, []).append(point)
    if all(len(dict(own)) == 1 for own in points.values()):
        return None
    figure = Figure((WIDTH_IN * 0.75, 3.4), layout="constrained")
    axes = figure.subplots()
    for model, own in points.items():
        axes.loglog(*zip(*sorted(own), strict=True), "o-", markersize=4, linewidth=1, label=model)
    sizes = sorted({entry.train_size for entry in comparison.entries})
    axes.set_xticks(sizes, map(str, sizes))
    axes.set_xticks([], minor=True)
    axes.set(xlabel="training samples", ylabel="test RMSE, K")
    figure.legend(loc="outside right center")
    return figure


def parities(comparison: Comparison) -> Figure:
    count = len(comparison.entries)
    figure, all_axes = panels(count, *((4, 2.45) if count in (4, 7, 8, 10, 11) else (3, 3.05)))
    for axes, entry in zip(all_axes, comparison.entries, strict=True):
        draw_parity(axes, entry.name, comparison.computed_k, entry.predicted_k)
    return figure


def curves(comparison: Comparison) -> Figure:
    entry, test, described = comparison.entries[0], comparison.split.test, comparison.descriptors
    fraction, tqc = described["hard_percent"], described["final_tqc"]
    rows = representatives(fraction.values, 4)
    figure, all_axes = panels(len(rows), 2, 2.7)
    load = comparison.study.load
    # Against the strain travelled, a cycle's curve runs from left to right too. A hold needs more.
    x, label = 100 * np.abs(np.diff(load.path, prepend=0)).cumsum(), "strain travelled, %"
    if load.step:
        x, label = np.arange(1, load.count + 1), "increment"
    elif np.allclose(x, 100 * load.path):
        label = "strain, %"
    for axes, row in zip(all_axes, rows, strict=True):
        axes.plot([0, *x], [0, *test.temperature_rise_k[row]], color="0.15", linewidth=1)
        learned = x[-comparison.strain.shape[1] :]
        size = 5 if len(learned) < 40 else 2.5
        axes.plot(learned, entry.predicted_k[row], "o", color=ORANGE, ms=size, fillstyle="none")
        axes.set(xlabel=label, ylabel="ΔT, K")
        about = f"{fraction.label} {fraction.values[row]:.1f} %, " * fraction.varies
        axes.set_title(plain(f"sample {test.ids[row]}: {about}last β {tqc.values[row]:.3f}"))
        axes.sharey(all_axes[0])
    all_axes[0].autoscale()
    all_axes[0].legend(all_axes[0].lines, ["computed", plain(f"predicted by {entry.name}")])
    return figure
