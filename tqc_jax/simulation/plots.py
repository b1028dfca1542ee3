"""Figures of a solution: its curves, and its fields on the faces of the deformed cell."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from fem.tensors import COMPONENTS, axes
from tqc_jax.errors import InputError
from tqc_jax.files.outputs import writing
from tqc_jax.images.orientations import from_euler, ipf_colours
from tqc_jax.images.pictures import box_nodes, draw_voxels
from tqc_jax.messages import by
from tqc_jax.simulation.fields import check_drawable

_PORE = to_rgba("0.88")
# A stress gets a curve if it reaches this share of the largest.
_NOTABLE_STRESS = 0.15
# A field that varies by less than this share of its size is uniform, and its pattern is round-off.
_UNIFORM = 3e-5
_CUBIC_KEY = "[001] red, [101] green, [111] blue"
_HEXAGONAL_KEY = "[0001] red, [2 −1 −1 0] green, [1 0 −1 0] blue"
_LABELS = {
    "temperature_rise_k": "Temperature rise (K)",
    "plastic_work_j": "Plastic work of a voxel (J)",
    "von_mises_mpa": "Von Mises stress (MPa)",
    "stress_mpa": "Stress (MPa)",
}


def saved(figure: Figure, path: str | Path | None) -> Figure:
    if path:
        with writing(path) as scratch:
            figure.savefig(scratch, dpi=150)
    return figure


def curves(result: Any) -> Figure:
    """Each loaded stress against its strain, and the temperature rise."""
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    figure.suptitle(f"Study {result.study}, β1 = {result.tqc:g}", parse_math=False)
    left, right = figure.subplots(1, 2)
    peaks = {ij: abs(result.stress_tensor_mpa[:, *axes(ij)]).max() for ij in COMPONENTS}
    loaded = [ij for ij in COMPONENTS if peaks[ij] > _NOTABLE_STRESS * max(peaks.values())]
    loaded = sorted(loaded, key=lambda ij: ij != result.component) or [result.component]

    def draw(panel: Axes, x: np.ndarray, y: np.ndarray, label: str | None = None) -> None:
        marker = "." if len(x) <= 100 else None
        panel.plot(np.append(0, x), np.append(0, y), marker=marker, label=label)

    strains = [100 * result.strain_tensor[:, *axes(ij)] for ij in loaded]
    for ij, strain in zip(loaded, strains, strict=True):
        draw(left, strain, result.stress_tensor_mpa[:, *axes(ij)], _strain_name(result, ij))
    measure = "Logarithmic strain" if result.kinematics == "finite" else "Strain"
    first = f"{measure} {_strain_name(result, loaded[0])} (%)"
    if loaded[1:]:
        left.set(xlabel=f"{measure} (%)", ylabel="Stress (MPa)")
        left.legend()
    else:
        left.set(xlabel=first, ylabel=f"Stress {loaded[0]} (MPa)")
    steps = np.diff(strains[0], prepend=0)
    xlabel, x = (first, strains[0]) if (steps * steps.sum() > 0).all() else _progress(result)
    draw(right, x, result.temperature_rise_k)
    right.set(xlabel=xlabel, ylabel=_LABELS["temperature_rise_k"])
    for panel in (left, right):
        panel.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        panel.ticklabel_format(scilimits=(-3, 5))
        panel.grid(alpha=0.3)
    return figure


def _strain_name(result: Any, ij: str) -> str:
    return ij + " = γ/2" * (ij[0] != ij[1] and result.kinematics == "small")


def _progress(result: Any) -> tuple[str, np.ndarray]:
    """What stands in for a strain that turns or rests."""
    if result.time_s is None:
        return "Increment", np.arange(1, len(result.strain) + 1)
    thousands = sum(result.time_s[-1] < limit for limit in (1, 1e-3))
    return f"Time ({('s', 'ms', 'µs')[thousands]})", result.time_s * 1000**thousands


def properties(found: Any) -> Figure:
    figure = Figure(figsize=(5.6, 5), layout="constrained")
    figure.suptitle(f"Study {found.study}", parse_math=False)
    panel = figure.subplots()
    if surface := found.yield_surface:
        for label, points in (
            ("first yield", surface.initial_mpa),
            ("0.2 % offset", surface.offset_mpa),
        ):
            panel.plot(*np.vstack([points, points[:1]]).T, marker=".", label=label)
        xlabel, ylabel = (f"Stress {ij} (MPa)" for ij in surface.components)
        panel.set(xlabel=xlabel, ylabel=ylabel, aspect="equal")
    else:
        angle, compliance = np.linspace(0, np.pi, 181), np.linalg.pinv(found.stiffness_mpa, 1e-6)
        for plane in COMPONENTS[3:]:
            n = np.c_[np.cos(angle), np.sin(angle)] @ np.eye(3)[list(axes(plane))]
            stress = np.transpose([n[:, i] * n[:, j] for i, j in map(axes, COMPONENTS)])
            carried = np.isclose(stress @ compliance @ found.stiffness_mpa, stress, atol=1e-3).all(
                1
            )
            modulus = carried / np.maximum((stress @ compliance * stress).sum(1), 1e-300)
            panel.plot(np.degrees(angle), modulus, label=f"from {plane[0]} towards {plane[1]}")
        panel.set(xlabel="Direction (°)", ylabel="Young's modulus (MPa)", xticks=range(0, 181, 45))
        panel.set_ylim(0, 1.05 * panel.dataLim.y1 or 1)
    panel.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=3, columnspacing=1, frameon=False)
    return figure


def field(result: Any, name: str) -> Figure:
    if result.fields is None:
        raise InputError("the fields were not kept: solve with fields=True")
    check_drawable(name, "grain" in result.fields, result.law_fields)
    names = ["grains", "temperature_rise_k"] if name == "grains" else [name]
    figure = Figure(figsize=(5.2 * len(names), 4.4), layout="constrained")
    shape = result.fields["phase"].shape
    nodes = box_nodes(shape, result.size_mm)
    deformed = result.kinematics == "finite"
    nodes = nodes + deformed * result.fields["displacement_mm"]
    unit, scale = ("µm", 1e3) if max(result.size_mm) < 0.5 else ("mm", 1)
    size = f"{by([float(f'{scale * edge:.3g}') for edge in result.size_mm])} {unit}"
    strains = {ij: result.strain_tensor[-1][axes(ij)] for ij in (result.component, *COMPONENTS)}
    # Where a step leaves the study's component unloaded, the largest strain says more.
    ij = (
        result.component if result.stress_mpa.any() else max(strains, key=lambda k: abs(strains[k]))
    )
    state = f"at {100 * strains[ij]:.3g} % strain {ij}".replace("-", "−")
    figure.suptitle(f"{result.study}: {size}, {state}", parse_math=False)
    for panel, own in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        if own == "grains":
            colours = _grain_colours(result, panel)
        elif own == "phase":
            colours = _phase_colours(result, panel)
        else:
            colours = _field_colours(result, panel, own)
        draw_voxels(panel, nodes, np.where(result.fields["solid"][..., None], colours, _PORE))
    return figure


def _field_colours(result: Any, panel: Axes, name: str) -> np.ndarray:
    """Each voxel's colour (x, y, z, 4), as do the next two. Each adds its key to the panel."""
    key, _, component = name.partition(".")
    values = result.fields[key][..., *axes(component)] if component else result.fields[key]
    label = _LABELS.get(key, key.replace("_", " ").capitalize()).replace(" (", f" {component} (")
    low, high = np.quantile(values[result.fields["solid"]], [0, 1])
    if high - low <= _UNIFORM * abs(high):
        low, high = np.sort([0, 2 * high]) if high else (0, 1)
    bar = ScalarMappable(Normalize(low, high), "inferno" if "temp" in key else "viridis")
    drawn = panel.figure.colorbar(bar, ax=panel, label=" ".join(label.split()), shrink=0.8)
    drawn.ax.ticklabel_format(axis="y", useOffset=False)
    return bar.to_rgba(values.ravel()).reshape(*values.shape, 4)


def _phase_colours(result: Any, panel: Axes) -> np.ndarray:
    phase, solid = result.fields["phase"], result.fields["solid"]
    palette = colormaps["tab10"](np.arange(len(result.phases)) % 10)
    palette[np.unique(phase[~solid])] = _PORE
    named = np.unique(phase)[:10]
    legend = panel.legend(
        [Patch(color=colour) for colour in palette[named]],
        [result.phases[index] for index in named],
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        frameon=False,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return palette[phase]


def _grain_colours(result: Any, panel: Axes) -> np.ndarray:
    colours, keys = np.full((*result.fields["phase"].shape, 4), [0.5, 0.5, 0.5, 1]), set()
    axis = axes(result.component)[0]
    for index, lattice in enumerate(result.lattices):
        own = result.fields["phase"] == index
        if lattice and own.any():
            rotations = from_euler(result.fields["euler_angles_deg"][own])
            colours[own, :3] = ipf_colours(rotations, lattice, np.eye(3)[axis])
            keys.add(_HEXAGONAL_KEY if lattice == "hcp" else _CUBIC_KEY)
    panel.set_title("\n".join([f"Crystal direction along {'xyz'[axis]}", *sorted(keys)]), size=9)
    return colours
