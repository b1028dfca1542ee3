"""Pictures of voxel grids: an axonometric view that needs only plain 2D axes."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PolyCollection, QuadMesh
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from tqc_jax.files.outputs import PLOT, Output, check_outputs, writing
from tqc_jax.images.image import Image, count_labels
from tqc_jax.messages import by

# Where a step along x, y and z lands on the page. The viewer faces the three upper faces.
_VIEW = np.array([[-0.57, -0.36], [0.82, -0.25], [0.0, 0.90]])
_SHADE = np.array([0.85, 0.68, 1.0])
_MAX_SIDE = 80  # a finer grid is sampled, since its voxels would be a few pixels wide
_COLOURS = np.r_[to_rgba_array("#c9d3dd"), colormaps["tab10"](np.arange(1, 11) % 10)]


def phase_colours(phase: np.ndarray) -> np.ndarray:
    """RGBA of phase indices: pale for phase 0, and ten strong colours in turn for the others."""
    return _COLOURS[np.where(phase == 0, 0, (phase.astype(int) - 1) % 10 + 1)]


def draw_phases(
    axes: Axes, phase: np.ndarray, voxel_size: Sequence[float] = (1, 1, 1), hide: int | None = 0
) -> None:
    """Draw phase indices (x, y, z), leaving out the phase `hide` so that the particles show."""
    size = np.multiply(phase.shape, voxel_size)
    phase = _sampled(phase)
    draw_voxels(axes, box_nodes(phase.shape, size), phase_colours(phase), phase != hide, 1)


def draw_field(
    axes: Axes,
    values: np.ndarray,
    voxel_size: Sequence[float] = (1, 1, 1),
    visible: np.ndarray | None = None,
    cmap: str = "inferno",
    limits: tuple[float, float] | None = None,
) -> ScalarMappable:
    """Draw a scalar (x, y, z) on the `visible` voxels. Pass the result to `figure.colorbar`."""
    size = np.multiply(values.shape, voxel_size)
    visible = np.isfinite(values) if visible is None else visible
    scale = ScalarMappable(Normalize(*limits or (np.nanmin(values), np.nanmax(values))), cmap)
    values, visible = _sampled(values), _sampled(visible)
    # Shading would change the colours' meaning, so it is faint.
    colours = scale.to_rgba(values.ravel()).reshape(*values.shape, 4)
    draw_voxels(axes, box_nodes(values.shape, size), colours, visible)
    return scale


def plot_image(image: Image, path: str | Path) -> None:
    """Save a view of an image beside its middle slices."""
    check_outputs(Output(path, PLOT), inputs=image.files)
    counts, shown = count_labels(image.labels), "label"
    if image.grains and len(counts) == 1:  # one phase would be a blank box
        image = image._replace(labels=image.grains().numbers)
        counts, shown = count_labels(image.labels), "grain"
    found = np.array(list(counts))
    size = np.multiply(image.labels.shape, image.voxel_size_mm or 1)
    figure = Figure(figsize=(13, 4.2), layout="constrained")
    figure.suptitle(f"{Path(image.source).name}: {by(image.labels.shape)}", parse_math=False)
    if image.labels.shape[2] == 1:
        figure.set_figwidth(6)
        slices = {2: figure.subplots()}
    else:
        view, *panels = figure.subplots(1, 4, width_ratios=[1.3, 1, 1, 1])
        slices = dict(zip((2, 1, 0), panels, strict=True))
        phase = np.searchsorted(found, _sampled(image.labels))
        commonest = int(np.argmax(list(counts.values())))
        is_matrix = 0.5 < counts[found[commonest]] / image.labels.size < 1
        draw_phases(view, phase, (size / phase.shape).tolist(), commonest if is_matrix else None)
    for normal, axes in slices.items():
        across, up = (axis for axis in range(3) if axis != normal)
        middle = image.labels.shape[normal] // 2
        cut = image.labels.take(middle, normal).T
        axes.imshow(
            phase_colours(np.searchsorted(found, _sampled(cut, 1000))),
            origin="lower",
            extent=(0, cut.shape[1], 0, cut.shape[0]),
            aspect=size[up] / size[across] * cut.shape[1] / cut.shape[0],
            interpolation="nearest",
        )
        axes.set(xlabel="xyz"[across], ylabel="xyz"[up], title=f"{'xyz'[normal]} = {middle}")
        axes.locator_params(integer=True, nbins="auto", min_n_ticks=1)
    if len(found) <= len(_COLOURS):
        key = [
            Patch(color=colour, label=f"{label}: {voxels / image.labels.size:.1%}")
            for colour, (label, voxels) in zip(_COLOURS, counts.items(), strict=False)
        ]
        figure.legend(handles=key, loc="outside right center", frameon=False, title=shown)
    with writing(path) as scratch:
        figure.savefig(scratch, dpi=130)


def _sampled(grid: np.ndarray, side: int = _MAX_SIDE) -> np.ndarray:
    return grid[tuple(slice(None, None, -(-n // side)) for n in grid.shape)]


def draw_voxels(
    axes: Axes,
    nodes: np.ndarray,
    colours: np.ndarray,
    visible: np.ndarray | None = None,
    contrast: float = 0.35,
) -> None:
    """Draw voxels of some colours (x, y, z, 3 or 4) between their nodes (x + 1, y + 1, z + 1, 3).

    The faces of the `visible` ones are shaded by `contrast`, from 0 to 1. A whole cell that is one
    voxel thick is seen from above.
    """
    whole = visible is None or visible.all()
    flat = [axis for axis in range(3) if whole and colours.shape[axis] == 1][-1:]
    view = np.delete(np.eye(3), flat, 1) if flat else _VIEW
    page, light = nodes @ view, np.ones(3) if flat else 1 - contrast * (1 - _SHADE)
    if whole:
        for axis in flat or range(3):
            faces = light[axis] * colours.take(-1, axis)[..., :3].reshape(-1, 3)
            mesh = QuadMesh(page.take(-1, axis), facecolors=faces, antialiased=False, zorder=2)
            axes.add_collection(mesh, autolim=False)
    else:
        axes.add_collection(_uncovered_faces(page, colours, np.asarray(visible), light))
        _draw_box(axes, page)
    low, high = page.min((0, 1, 2)), page.max((0, 1, 2))
    reach = 0.1 * (high - low).max()
    origin, arrow = low - 0.3 * reach, {"arrowstyle": "<-", "shrinkB": 0}
    for name, direction in zip("xyz", view, strict=True):
        if direction.any():
            tip = origin + reach * direction
            axes.annotate(name, origin, tip, arrowprops=arrow, ha="center", va="center")
    top = max(high[1], low[1] + reach)
    axes.set(xlim=(low[0] - 1.2 * reach, high[0]), ylim=(low[1] - reach, top), aspect="equal")
    axes.set_axis_off()


def box_nodes(shape: Sequence[int], size: Sequence[float] | np.ndarray) -> np.ndarray:
    """The nodes of an undeformed grid of some overall size."""
    return np.moveaxis(np.indices(np.add(shape, 1).tolist()), 0, -1) * np.divide(size, shape)


def _uncovered_faces(
    page: np.ndarray, colours: np.ndarray, visible: np.ndarray, light: np.ndarray
) -> PolyCollection:
    """The faces of the visible voxels that no neighbour covers, from back to front."""
    step, padded = np.eye(3, dtype=int), np.pad(visible, [(0, 1)] * 3)
    quads, paints, depths = [], [], []
    for normal in range(3):
        uncovered = visible & ~np.roll(padded, -1, normal)[:-1, :-1, :-1]
        voxels, u, v = np.argwhere(uncovered), step[normal - 1], step[normal - 2]
        quads.append(voxels[:, None] + step[normal] + np.array([0 * u, u, u + v, v]))
        paints.append(colours[uncovered, :3] * light[normal])
        depths.append(voxels.sum(1))
    order = np.argsort(np.concatenate(depths))
    faces = page[tuple(np.moveaxis(np.concatenate(quads)[order], -1, 0))]
    paint = np.concatenate(paints)[order]
    # An edge in the face's own colour closes the seams that antialiasing leaves.
    return PolyCollection(list(faces), facecolors=paint, edgecolors=paint, linewidths=0.3, zorder=2)


def _draw_box(axes: Axes, page: np.ndarray) -> None:
    """The cell's edges, of which the three at its origin lie behind the voxels."""
    corners = np.array(list(itertools.product((0, 1), repeat=3)))
    steps = np.eye(3, dtype=int)
    edges = np.array([(c, c + s) for c in corners for s in steps if (c + s).max() == 1])
    lines, behind = page[tuple(np.moveaxis(-edges, -1, 0))], ~edges[:, 0].any(1)
    for chosen, zorder in ((behind, 1), (~behind, 3)):
        style = {"colors": "0.45", "linewidths": 0.6, "zorder": zorder}
        axes.add_collection(LineCollection(list(lines[chosen]), **style))  # type: ignore[arg-type]
