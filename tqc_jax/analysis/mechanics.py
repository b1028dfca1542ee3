"""Figures of the materials and of the fields in three RVEs: the paper's Figs. 1–6."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from tqc_jax.analysis.comparison import Comparison
from tqc_jax.analysis.descriptors import phase_names
from tqc_jax.images.pictures import draw_field, draw_phases
from tqc_jax.learning.figures.style import panels, plain
from tqc_jax.learning.metrics import representatives
from tqc_jax.learning.periodic.pure import flow_curve
from tqc_jax.simulation.solver import solve
from tqc_jax.study import voxel_size

_MAX_LEGEND = 10


def hardening(comparison: Comparison) -> Figure:
    study, fraction = comparison.study, comparison.descriptors["hard_percent"]
    figure, (left, right) = panels(2, 2, 3.2)
    test = comparison.split.test
    peak = np.abs(test.strain).max()
    curves = {p.name: flow_curve(study, index, peak) for index, p in enumerate(study.phase)}
    tables = {name: np.array(rows) for name, rows in curves.items() if len(rows)}
    end = max((table[-1, 1] for table in tables.values()), default=0) or peak
    for name, table in tables.items():
        # The yield stress stays constant past a table's last row.
        x, y = 100 * np.append(table[:, 1], end), np.append(table[:, 0], table[-1, 0])
        given = isinstance(curves[name], tuple)
        points = slice(None if given else -1)
        left.plot(x[points], y[points], "o-"[not given :], ms=3, lw=1.2, markevery=slice(-1))
    left.legend(left.lines[:_MAX_LEGEND], map(plain, list(tables)[:_MAX_LEGEND]))
    left.set(xlabel="equivalent plastic strain, %", ylabel="yield stress, MPa", ylim=(0, None))

    rows = representatives(fraction.values, 40)
    ends = np.dstack([100 * test.strain[rows], test.stress_mpa[rows]])
    lines = list(np.pad(ends, [(0, 0), (1, 0), (0, 0)]))
    responses = LineCollection(lines, array=fraction.values[rows], linewidths=0.7)
    right.add_collection(responses)
    right.autoscale_view()
    right.locator_params("x", nbins=6)
    component = study.load.component
    right.set(xlabel=f"mean strain {component}, %", ylabel=f"mean stress {component}, MPa")
    if fraction.varies:
        figure.colorbar(responses, label=plain(fraction.axis))
    return figure


class Views:
    """Three test RVEs, of low, middle and high hard fraction, solved again for their fields."""

    def __init__(self, comparison: Comparison) -> None:
        test, fraction = comparison.split.test, comparison.descriptors["hard_percent"]
        rows = representatives(fraction.values, 3)
        self.study, self.grids = comparison.study, test.phase[rows]
        self.size = voxel_size(self.study)
        self.titles = [
            plain(f"sample {test.ids[row]}" + about * fraction.varies)
            for row in rows
            for about in [f"\n{fraction.label} {fraction.values[row]:.1f} %"]
        ]
        self.fields = [
            solve(test.cell(row), test.study_of(row), "jax", test.tqc[row], True).fields or {}
            for row in rows
        ]
        # Grains are told apart by colours of their own.
        self.shown = self.grids
        if test.grain is not None:
            crystal = np.take([phase.lattice is not None for phase in self.study.phase], self.grids)
            self.shown = np.where(crystal, len(self.study.phase) + test.grain[rows], self.grids)
        self.solid = ~np.array([phase.void for phase in self.study.phase])[self.grids]

    def phases(self) -> Figure:
        figure, all_axes = panels(len(self.grids), 3, 3.0)
        for axes, grid, title in zip(all_axes, self.shown, self.titles, strict=True):
            draw_phases(axes, grid, self.size)
            axes.set_title(title)
        return figure

    def stress(self) -> Figure | None:
        return self._figure(self._field("von_mises_mpa"), self.solid, "von Mises stress, MPa")

    def displacement(self) -> Figure | None:
        nodal = self._field("displacement_mm")
        corners = np.lib.stride_tricks.sliding_window_view(nodal, (2, 2, 2), axis=(1, 2, 3))
        length_mm = np.linalg.norm(corners.mean((-3, -2, -1)), axis=-1)
        return self._figure(length_mm, self.solid, "total displacement, mm")

    def plastic_strain(self) -> Figure | None:
        percent = 100 * self._field("equivalent_plastic_strain")
        return self._figure(percent, self.solid, "equivalent plastic strain, %")

    def hard_plastic_strain(self) -> Figure | None:
        percent = 100 * self._field("equivalent_plastic_strain")
        label = f"plastic strain in {phase_names(self.study)[1]}, %"
        return self._figure(percent, self.solid & (self.grids > 0), label)

    def temperature(self) -> Figure | None:
        """Each on its own scale: conduction leaves less contrast within a cell than among them."""
        figure, all_axes = panels(len(self.grids), 3, 3.3)
        given = zip(
            all_axes, self._field("temperature_rise_k"), self.solid, self.titles, strict=True
        )
        for axes, rise_k, shown, title in given:
            limits = rise_k[shown].min(), rise_k[shown].max()
            scale = draw_field(axes, rise_k, self.size, shown, "inferno", limits)
            bar = figure.colorbar(scale, ax=axes, label="ΔT, K", location="bottom", shrink=0.8)
            bar.ax.locator_params(nbins=3)
            bar.ax.ticklabel_format(axis="x", useOffset=False)
            axes.set_title(title)
        return figure

    def _field(self, name: str) -> np.ndarray:
        return np.array([fields[name] for fields in self.fields])

    def _figure(self, values: np.ndarray, visible: np.ndarray, label: str) -> Figure | None:
        """All three on one colour scale, which a few extreme voxels must not stretch."""
        if not values[visible].any():
            return None
        low, high = values[visible].min(), np.quantile(values[visible], 0.995)
        limits = low, high if high > low else values[visible].max()
        figure, all_axes = panels(len(values), max(len(values), 2), 3.0)
        for axes, field, shown, title in zip(all_axes, values, visible, self.titles, strict=True):
            scale = draw_field(axes, field, self.size, shown, "viridis", limits)
            axes.set_title(title)
        figure.colorbar(scale, ax=all_axes, label=plain(label), extend="max", shrink=0.85)
        return figure
