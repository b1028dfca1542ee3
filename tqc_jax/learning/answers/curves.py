"""A surrogate's answer."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tqc_jax.errors import InputError
from tqc_jax.files.outputs import PLOT, Kind, Output, check_outputs
from tqc_jax.images import Cell
from tqc_jax.learning.run import Arrays

FIELDS = Kind("a file of predicted fields", (".vtu",))


@dataclasses.dataclass(frozen=True)
class Curves:
    """A surrogate's answer for some images. What a model does not predict is None."""

    study: str
    model: str
    # (increment,): the load path, or its last points. Where the load does not prescribe it, it is
    # predicted (image, increment), or NaN.
    strain: np.ndarray
    tqc: np.ndarray  # (image,): β1
    method: np.ndarray  # (image,), text: the model or the solver that gave each curve
    temperature_rise_k: np.ndarray  # (image, increment)
    plastic_work_j: np.ndarray | None = None  # (image, increment)
    stress_mpa: np.ndarray | None = None  # (image, increment)
    error_bound_k: np.ndarray | None = None  # (image, increment): half of a 95 % interval
    hot_spot_rise_k: np.ndarray | None = None  # (image,)
    # Those of the last increment, each (image, x, y, z); or a list, if the images' grids differ.
    fields: dict[str, Any] | None = dataclasses.field(default=None, repr=False)
    parameters: Arrays = dataclasses.field(default_factory=dict)  # by name, (image,)
    increments: int = 0  # of the whole path
    cells: Sequence[Cell] = dataclasses.field(default=(), repr=False)  # those given to `predict`

    def per_image(self) -> Arrays:
        """The arrays whose first axis is the image, but for the fields and parameters."""
        arrays = {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return {k: v for k, v in arrays.items() if k != "strain" or v.ndim == 2}

    def records(self) -> list[dict[str, Any]]:
        """One JSON-able object for each image, without the fields."""
        known = np.where(np.isnan(self.strain), None, self.strain)  # type: ignore[call-overload]
        shared = {"study": self.study, "model": self.model, "strain": known.tolist()}
        records = [
            shared | {name: values[image].tolist() for name, values in self.per_image().items()}
            for image in range(len(self.tqc))
        ]
        for image, record in enumerate(records if self.parameters else ()):
            record["parameters"] = {k: float(v[image]) for k, v in self.parameters.items()}
        return records

    def plot(self, path: str | Path | None = None, image: int = 0) -> Any:
        """A Matplotlib figure of one image's curves and any fields. A path also saves it."""
        from tqc_jax.learning.figures import prediction
        from tqc_jax.simulation.plots import saved

        cell = self.cells[image]
        check_outputs(Output(path, PLOT), inputs=cell.files)
        figure = prediction.draw(
            self.records()[image], self.increments, cell, self._fields_of(image)
        )
        return saved(figure, path)

    def write_fields(self, path: str | Path, image: int = 0) -> None:
        """Write one image's fields as a .vtu file."""
        from tqc_jax.learning.figures import prediction

        if not self.fields:
            raise no_fields(self.model)
        check_outputs(Output(path, FIELDS), inputs=self.cells[image].files)
        prediction.write_vtu(path, self.cells[image], self._fields_of(image))

    def _fields_of(self, image: int) -> Arrays:
        return {name: grids[image] for name, grids in (self.fields or {}).items()}


def no_fields(model: str) -> InputError:
    return InputError(
        f"{model} predicts no fields; the model `field` does, and so does `tqc solve`"
    )


def in_order(parts: Sequence[Curves], order: np.ndarray) -> Curves:
    """The answers for several batches as one, whose image i is the batches' image `order[i]`."""
    changes: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])[order]
        for name in parts[0].per_image()
    }
    if parts[0].fields and len(parts) > 1:
        changes["fields"] = {}
        for name in parts[0].fields:
            grids = [grid for part in parts for grid in (part.fields or {})[name]]
            grids = [grids[row] for row in order]
            alike = len({grid.shape for grid in grids}) == 1
            changes["fields"][name] = np.stack(grids) if alike else grids
    return dataclasses.replace(parts[0], **changes)
