"""A finished design: its summary, its files and its picture."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tqc_jax.errors import InputError
from tqc_jax.files.folders import check_folder
from tqc_jax.files.outputs import PLOT, Output, check_outputs, writing
from tqc_jax.images import Cell, Image
from tqc_jax.images.pictures import draw_field, draw_phases
from tqc_jax.images.writer import write_image
from tqc_jax.learning.inputs import texture
from tqc_jax.learning.inputs.batch import Batch
from tqc_jax.simulation.plots import saved
from tqc_jax.simulation.solution import Solution
from tqc_jax.study import Study

FILES = ("design.npy", "design.vti", "design.json", "design.png")


def check_unused(folder: str | Path) -> Path:
    """A folder for a design, in which it would replace nothing."""
    folder = check_folder(folder)
    if any((folder / name).exists() for name in FILES):
        raise InputError(f"{folder} holds a design already; choose another --out")
    return folder


@dataclasses.dataclass(frozen=True)
class Design:
    """Every rise is that of the last increment, and comes from the solver."""

    model: str
    goal: str
    fraction: float | None
    seed: int
    parameters: dict[str, float]
    # (x, y, z), in the study's labels; with crystals an `Image`, which also holds the grains
    image: np.ndarray | Image = dataclasses.field(repr=False)
    cell: Cell = dataclasses.field(repr=False)
    study: Study = dataclasses.field(repr=False)
    solution: Solution = dataclasses.field(repr=False)
    finalists_k: np.ndarray  # (finalist,), the design first
    random_k: np.ndarray  # (RVE,): random RVEs of the same fraction
    screened: int  # how many random RVEs the surrogate ranked
    best_screened_k: float  # the one that it ranked first

    @property
    def temperature_rise_k(self) -> float:
        return float(self.solution.temperature_rise_k[-1])

    def __str__(self) -> str:
        rise_k, random_k = self.temperature_rise_k, self.random_k
        beaten = np.sum(rise_k > random_k if self.goal == "max" else rise_k < random_k)

        def beside(other_k: float) -> str:
            change = f"; the design is {100 * (rise_k / other_k - 1):+.2f} %" if other_k else ""
            return f"{other_k:.6f} K{change}"

        rows = {
            "design": f"{rise_k:.6f} K",
            f"mean of {len(random_k)} random RVEs": beside(random_k.mean()),
            "their range": f"{random_k.min():.6f} to {random_k.max():.6f} K; it beats {beaten}",
            f"best of {self.screened} random RVEs": beside(self.best_screened_k),
            "finalists": " ".join(f"{value:.6f}" for value in self.finalists_k) + " K",
        }
        heading = f"{self._title()}\nfinal temperature rises, by the {self.solution.engine} engine:"
        return "\n".join([heading, *(f"  {name:<26}{text}" for name, text in rows.items())])

    def to_dict(self) -> dict[str, Any]:
        """The design's solution, as `tqc solve --json` gives it, and how the design was found."""
        left_out = ("image", "cell", "study", "solution")
        own = {k: np.asarray(v).tolist() for k, v in vars(self).items() if k not in left_out}
        return self.solution.to_dict() | own | {"voxel_size_mm": list(self.cell.voxel_size_mm)}

    def save(self, folder: str | Path) -> None:
        """Write the image, the numbers and the picture, into a folder that has no such files."""
        check_unused(folder).mkdir(parents=True, exist_ok=True)
        with writing(Path(folder, FILES[isinstance(self.image, Image)])) as image:
            numbers, picture = map(image.with_name, FILES[2:])
            if isinstance(self.image, Image):
                write_image(image, self.image, self.study)
            else:
                np.save(image, self.image)
            numbers.write_text(json.dumps(self.to_dict(), indent=2) + "\n")
            self.plot(picture)

    def plot(self, path: str | Path | None = None) -> Figure:
        """Draw the particles beside the design's place among the random RVEs."""
        check_outputs(Output(path, PLOT))
        figure = Figure(figsize=(10, 4.2), layout="constrained")
        figure.suptitle(self._title(), parse_math=False)
        view, axes = figure.subplots(1, 2)
        self._draw_cell(view)
        rows = {
            f"{len(self.random_k)} random": (self.random_k, "0.5"),
            f"best of {self.screened} random": (np.array([self.best_screened_k]), "0.2"),
            "finalists": (self.finalists_k, "tab:blue"),
            "design": (self.finalists_k[:1], "tab:orange"),
        }
        for name, (rises_k, colour) in rows.items():
            axes.scatter(rises_k, [name] * len(rises_k), color=colour, alpha=0.7)
        axes.set(xlabel="Final temperature rise by the solver (K)", ylim=(-0.5, len(rows) - 0.5))
        axes.locator_params("x", nbins=6)
        axes.grid(alpha=0.3)
        return saved(figure, path)

    def _draw_cell(self, axes: Axes) -> None:
        if self.cell.grain is None:
            draw_phases(axes, self.cell.phase, self.cell.voxel_size_mm)
            return
        (alignment,) = texture.alignment(Batch.of_cells(self.study, [self.cell], 0))
        scale = draw_field(axes, alignment, self.cell.voxel_size_mm, cmap="viridis", limits=(0, 1))
        axes.figure.colorbar(scale, ax=axes, label="Alignment with the load", shrink=0.8)

    def _title(self) -> str:
        return (
            f"study {self.solution.study}, β1 = {self.solution.tqc:g}: the "
            f"{'greatest' if self.goal == 'max' else 'least'} heating found"
        ) + (f" for a fraction of {self.fraction:g}" if self.fraction else "")
