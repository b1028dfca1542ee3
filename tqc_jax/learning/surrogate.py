"""What every surrogate has in common: its training, its answers and its resort to the solver."""

import abc
import dataclasses
import functools
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from tqc_jax.dataset.samples import Samples
from tqc_jax.errors import InputError
from tqc_jax.images import Cell, Image, ImageLike, to_cell
from tqc_jax.learning.answers.curves import Curves, in_order
from tqc_jax.learning.inputs import arguments
from tqc_jax.learning.inputs.batch import Batch, over
from tqc_jax.learning.metrics import learned_points
from tqc_jax.learning.run import Arrays, Run
from tqc_jax.learning.settings import Settings
from tqc_jax.messages import by
from tqc_jax.progress import progress_bar
from tqc_jax.simulation.solution import Solution
from tqc_jax.simulation.solver import solve
from tqc_jax.study import Study, vary, voxel_size

SOLVER = "jax solver"  # the `method` of an image that was solved

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, eq=False)
class Surrogate(abc.ABC):
    """A trained model. A kind of model is a subclass, listed in `models.py`."""

    model: str
    study: Study
    settings: Settings
    weights: Arrays = dataclasses.field(repr=False)
    fraction_range: np.ndarray | None = None  # (2, phase): the least and greatest in training

    defaults: ClassVar[dict[str, float]] = {}  # the `Settings` that apply, with their defaults

    extendable: ClassVar[bool] = False  # whether more epochs continue a run as if unbroken
    any_shape: ClassVar[bool] = True
    any_proportions: ClassVar[bool] = False

    @classmethod
    def check_training(cls, model: str, train: Samples, settings: Settings) -> dict[str, Any]:
        """Raise `InputError` for what the model cannot learn; nothing has been written yet.

        Returns whatever identifies the model besides its name and settings, for the run's record.
        """
        return {}

    @classmethod
    def continues(cls, old: dict[str, Any], new: dict[str, Any]) -> bool:
        """Whether two runs' records are of one model, by what `check_training` returned."""
        return "module" not in old

    @classmethod
    @abc.abstractmethod
    def fit(cls, run: Run, train: Samples, validation: Samples) -> Arrays:
        """The weights for `run.model` and `run.settings`, continuing from the run's checkpoint."""

    @abc.abstractmethod
    def bare(self, batch: Batch) -> Curves:
        """The model's own answer, with no checks."""

    def assess(self, batch: Batch) -> tuple[Curves, np.ndarray]:
        """`bare`, and whether each image is one to trust it with. The solver takes the others."""
        if count := self.outside_training(batch.fractions).sum():
            _log.warning(
                f"Warning: the phase fractions of {count} of these images are outside those that "
                f"{self.model} was trained on, so its result may be far off. Check it with "
                "`tqc solve`."
            )
        return self.bare(batch), np.ones(len(batch), bool)

    @property
    def has_fields(self) -> bool:
        return False

    def estimate(self, phase: np.ndarray, voxel_size_mm: Sequence[float], tqc: ArrayLike) -> Curves:
        """`bare` for phase indices (image, x, y, z) and β1, at the study's own parameters."""
        x, y, z = voxel_size_mm
        cells = [to_cell(Cell(grid, (x, y, z)), self.study) for grid in phase]
        return dataclasses.replace(self.bare(Batch.of_cells(self.study, cells, tqc)), cells=cells)

    def outside_training(self, fractions: np.ndarray) -> np.ndarray:
        """For each image, whether a phase fraction is past the training range by a tenth of it."""
        if self.fraction_range is None:
            return np.zeros(len(fractions), bool)
        low, high = self.fraction_range
        margin = 0.1 * (high - low) + 1e-9
        return ((fractions < low - margin) | (fractions > high + margin)).any(1)

    def check_image(self, cell: Cell, tqc: float | None) -> None:
        """Raise `InputError` for what the model cannot predict. `tqc` is None unless asked for."""
        grid = self.study.microstructure
        if not self.any_shape and cell.phase.shape != grid.shape:
            raise InputError(
                f"{self.model} was trained on grids of {by(grid.shape)} voxels and cannot take "
                f"{by(cell.phase.shape)}; the model `periodic` takes any grid"
            )
        # The thickness of a slice changes no strain.
        stretch = np.divide(cell.voxel_size_mm, voxel_size(self.study))[
            np.array(cell.phase.shape) > 1
        ]
        if not self.any_proportions and not np.allclose(stretch / stretch[:1], 1, rtol=1e-3):
            raise InputError(
                f"{self.model} was trained on voxels of {by(voxel_size(self.study))} mm and cannot "
                f"take the proportions {by(cell.voxel_size_mm)}; `tqc solve` can"
            )

    @functools.cached_property
    def image_study(self) -> Study:
        """The study under which images are read.

        A dataset records 1 mm where its study gave no voxel size, so that yields to a file's own.
        """
        unstated = voxel_size(self.study) == (1, 1, 1)
        return (
            self.study.replace(microstructure={"voxel_size_mm": None}) if unstated else self.study
        )

    def cell(self, image: ImageLike | Cell) -> Cell:
        """An image's phases and voxel size, as `predict` takes them."""
        if isinstance(image, Image) and self.image_study.microstructure.voxel_size_mm:
            image = image._replace(binning=(1, 1, 1))  # The model's size is the one after binning.
        return to_cell(image, self.image_study)

    def predict(
        self,
        images: ImageLike | Sequence[ImageLike | Cell],
        tqc: ArrayLike | None = None,
        parameters: Mapping[str, ArrayLike] | None = None,
    ) -> Curves:
        """The curves of one image, of a stack (image, x, y, z), or of a list of images.

        `tqc` is β1, by default the middle of the study's range. `parameters` sets numbers of the
        study by name. Each is one number, or one for each image.
        """
        listed = arguments.listed(images, self.study.microstructure.shape)
        tqcs, named = arguments.conditions(self.study, len(listed), tqc, parameters)
        asked = tqc is not None or "heat.tqc" in (parameters or ())
        cells, alike = [], defaultdict(list)
        for row, image in enumerate(listed):
            try:
                cell = self.cell(image)
                self.check_image(cell, tqcs[row] if asked else None)
            except InputError as error:
                if len(listed) == 1:
                    raise
                raise InputError(f"image {row + 1} of {len(listed)}: {error}") from None
            cells.append(cell)
            alike[cell.phase.shape, tuple(cell.voxel_size_mm)].append(row)

        parts = [
            self._answer([cells[i] for i in rows], tqcs[rows], {k: named[k][rows] for k in named})
            for rows in alike.values()
        ]
        curves = in_order(parts, np.argsort(np.concatenate(list(alike.values()))))
        return dataclasses.replace(curves, parameters=named, cells=cells)

    def _answer(self, cells: list[Cell], tqc: np.ndarray, named: Arrays) -> Curves:
        """The model's answer for cells of one grid, or the solver's where it cannot be trusted."""
        varied = np.reshape([named[name] for name in self.study.vary], (-1, len(cells))).T
        fixed = {name: values for name, values in named.items() if name not in self.study.vary}
        batch = Batch.of_cells(self.study, cells, tqc, varied)
        outside = batch.outside_ranges
        for name, values in fixed.items():
            outside |= values != vary.own_value(self.study.to_data(), name)

        def study_of(row: int) -> Study:
            own = self.study.at(varied[row])
            return own.replace({k: v[row] for k, v in fixed.items()}) if fixed else own

        studies = {row: study_of(row) for row in np.flatnonzero(outside).tolist()}
        curves, familiar = self.assess(batch)
        for rows, cause in [(outside, _OUTSIDE), (~familiar & ~outside, _UNFAMILIAR)]:
            if rows.any():
                many = f"{rows.sum()} of {len(rows)} images are"
                _log.warning(f"{'The image is' if len(rows) == 1 else many} {cause}")
        solved = np.flatnonzero(outside | ~familiar).tolist()
        for row in progress_bar(solved, len(solved) > 1, unit="image", delay=3, leave=False):
            study = studies.get(row) or study_of(row)
            solution = solve(cells[row], study, "jax", tqc[row], self.has_fields, len(solved) == 1)
            _replace_row(curves, row, solution, study.solver.accuracy)
        method = np.where(familiar & ~outside, curves.method, SOLVER)
        return dataclasses.replace(curves, method=method)

    def evaluate(self, samples: Samples) -> np.ndarray:
        """The bare model's temperature rises in K at the learned points, (sample, point)."""
        points = len(self.study.load.path[learned_points(self.study)])
        return over(samples, lambda batch: self.bare(batch).temperature_rise_k[:, -points:])

    def curves(self, batch: Batch, temperature_rise_k: np.ndarray, **more: Any) -> Curves:
        """Label this model's arrays, which cover the last increments of the path."""
        strain = more.pop("strain", self.study.load.path[-temperature_rise_k.shape[1] :])
        labels = self.study.name, self.model, strain, batch.tqc, np.array([self.model] * len(batch))
        return Curves(*labels, temperature_rise_k, increments=self.study.load.count, **more)


_OUTSIDE = (
    "outside the trained ranges (parameters, β1, voxel size), so the jax engine solves instead."
)
_UNFAMILIAR = (
    "unlike the training data, so the jax engine solves instead. "
    "`tqc dataset --images` makes training data from such images."
)


def _replace_row(curves: Curves, row: int, solution: Solution, tolerance: float) -> None:
    """Put the solver's results in the place of all that a model predicted for one image."""
    for name, values in curves.per_image().items():
        if name == "error_bound_k":
            values[row] = tolerance * np.abs(solution.temperature_rise_k).max()
        elif name not in ("tqc", "method"):
            own = getattr(solution, name)
            values[row] = own[-values.shape[1] :] if values.ndim == 2 else own
    for name, values in (curves.fields or {}).items():
        values[row] = (solution.fields or {})[name]
