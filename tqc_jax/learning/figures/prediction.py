"""One image's prediction as a figure, and its fields as a file."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from tqc_jax.files.outputs import writing
from tqc_jax.images import Cell
from tqc_jax.images.pictures import draw_field
from tqc_jax.learning.figures.style import BLUE, WIDTH_IN, plain
from tqc_jax.learning.run import Arrays
from tqc_jax.simulation.field_files import hexahedra
from tqc_jax.simulation.fields import nodes_mm

_CURVES = {"stress_mpa": "Stress (MPa)", "temperature_rise_k": "Temperature rise (K)"}
_FIELDS = {"plastic_work_j": "Plastic work (J)", "temperature_rise_k": "Temperature rise (K)"}


def draw(record: dict, increments: int, cell: Cell, fields: Arrays) -> Figure:
    """The curves of one of `Curves.records`, above any fields."""
    names = [name for name in _CURVES if name in record]
    figure = Figure((WIDTH_IN * len(names) / 2, 3.5 * (1 + bool(fields))), layout="constrained")
    figure.suptitle(plain("Study {study}, β1 = {tqc:g}, by {method}".format_map(record)))
    panels = figure.subplots(1 + bool(fields), len(names), squeeze=False)
    strain = 100 * np.array(record["strain"], float)
    steps = np.diff(strain, prepend=0)
    for axes, name in zip(panels[0], names, strict=True):
        x, label = strain, "Strain (%)"
        if np.isnan(strain).any() or (name != "stress_mpa" and not (steps * steps[0] > 0).all()):
            x, label = np.arange(increments - len(x), increments) + 1, "Increment"
        axes.plot(x, record[name], ".-", color=BLUE)
        if name != "stress_mpa" and "error_bound_k" in record:
            ends = np.array(record[name]) + np.outer([-1, 1], record["error_bound_k"])
            axes.fill_between(x, *ends, color=BLUE, alpha=0.25, lw=0, label="95 % bound")
            axes.legend(frameon=False)
        axes.set(xlabel=label, ylabel=_CURVES[name])
        axes.grid(alpha=0.3)
    for axes, (name, label) in zip(panels[1], _FIELDS.items(), strict=True) if fields else ():
        # Only a pore has no rise at all.
        shown = fields["temperature_rise_k"] != 0
        values, shown = fields[name], shown if shown.any() else ~shown
        limits = values[shown].min(), values[shown].max()
        scale = draw_field(axes, values, cell.voxel_size_mm, shown, limits=limits)
        figure.colorbar(scale, ax=axes, label=label, shrink=0.85)
    return figure


def write_vtu(path: str | Path, cell: Cell, fields: Arrays) -> None:
    """On the undeformed cell, with the names that `solve` gives them."""
    import meshio

    data = {name: [values.ravel()] for name, values in ({"phase": cell.phase} | fields).items()}
    mesh = nodes_mm(cell).reshape(-1, 3), [("hexahedron", hexahedra(cell.phase.shape))]
    with writing(path) as scratch:
        meshio.write_points_cells(scratch, *mesh, cell_data=data, file_format="vtu")
