"""Reading a dataset."""

import dataclasses
import functools
import json
from pathlib import Path
from typing import Any

import numpy as np

from tqc_jax.dataset import layout
from tqc_jax.dataset.recipe import FORMAT, Recipe
from tqc_jax.dataset.rows import Rows
from tqc_jax.dataset.samples import Samples
from tqc_jax.errors import InputError
from tqc_jax.study import Study, voxel_size


@dataclasses.dataclass(frozen=True)
class Dataset:
    """A dataset as it was when opened. It may be read while it is being written."""

    path: Path
    attributes: dict[str, Any] = dataclasses.field(repr=False)

    @functools.cached_property
    def recipe(self) -> Recipe:
        return Recipe.from_attributes(self.attributes)

    @property
    def study(self) -> Study:
        return self.recipe.study

    @functools.cached_property
    def arrays(self) -> dict[str, layout.Array]:
        return layout.arrays(self.recipe)

    @property
    def count(self) -> int:
        """The number of samples asked for, finished or not."""
        return self.attributes["count"]

    @functools.cached_property
    def done(self) -> np.ndarray:
        """The ids of the finished samples."""
        return np.flatnonzero(self.read("done", slice(self.count)) if self.count else [])

    @property
    def failures(self) -> dict[int, str]:
        """Why each failed sample failed, by id."""
        failures = self.attributes["failures"].items()
        return {int(i): reason for i, reason in failures if int(i) not in self.done}

    @property
    def left_out(self) -> int:
        """The number of samples that are unfinished or failed."""
        return self.count - len(self.done)

    def read(self, name: str, ids: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Rows of one stored array."""
        if name not in self.arrays:
            raise InputError(f"{self.path} has no array {name}, only {', '.join(self.arrays)}")
        with layout.reading(self.path, name):
            return layout.open_array(self.path, name)[ids].read().result()

    def samples(self, ids: np.ndarray | None = None, *, lazy: bool = False) -> Samples:
        """The finished samples, or those of them with the given ids.

        Fields and tensors stay on disk, as `Rows`. With `lazy`, so do the phases and grains.
        """
        ids = self.done if ids is None else np.intersect1d(ids, self.done)
        if not len(ids):
            raise InputError(f"{self.path} has no finished samples; `tqc dataset` continues it")
        found: dict[str, Any] = {}
        for name, array in self.arrays.items():
            if array.dimensions[0] == "sample" and name != "done":
                image = name in ("phase", "grain", "orientations")
                on_disk = lazy if image else len(array.dimensions) > 3
                found[name] = (
                    Rows(self.path.resolve(), name, ids) if on_disk else self.read(name, ids)
                )
        own = {f.name: found.pop(f.name) for f in dataclasses.fields(Samples) if f.name in found}
        return Samples(self.study, ids, **own, more=found)

    @functools.cached_property
    def share_past_table(self) -> np.ndarray | None:
        """For each of `done`, the share of the volume whose plastic strain passed its hardening
        table's last row. Format 1 did not record it."""
        known = "share_past_table" in self.arrays and len(self.done)
        return self.read("share_past_table", self.done) if known else None

    def warnings(self) -> list[str]:
        """What anyone who uses the samples should know."""
        shares = self.share_past_table
        if shares is None or not shares.any():
            return []
        return [
            f"{np.count_nonzero(shares)} of {len(shares)} samples ran past the end of a hardening "
            f"table, in up to {100 * shares.max():.3g} % of their volume (sample "
            f"{self.done[shares.argmax()]}). The stress stays at the last row's there; if the "
            "material hardens further, extend the table"
        ]

    def summary(self) -> dict[str, Any]:
        """Progress, study, and the ranges of what was drawn and of the last increment's results."""
        ranges = {}
        for name in ("tqc", *layout.results(self.recipe)) if len(self.done) else ():
            if len(self.arrays[name].dimensions) < 3:
                last = self.read(name, self.done).reshape(len(self.done), -1)[:, -1]
                ranges[name] = [float(last.min()), float(last.max())]
        return {
            "study": self.study.name,
            "count": self.count,
            "done": len(self.done),
            "failed": len(self.failures),
            "shape": list(self.study.microstructure.shape),
            "voxel_size_mm": list(voxel_size(self.study)),
            "phases": [phase.name for phase in self.study.phase],
            "load": self.attributes["study"]["load"],
            "vary": {name: list(ends) for name, ends in self.study.vary.items()},
            "fields": list(self.recipe.fields),
            **{key: self.attributes[key] for key in ("seed", "engine", "format", "versions")},
            "ranges": ranges,
            "failures": self.failures,
            "warnings": self.warnings(),
        }


def is_dataset(path: str | Path) -> bool:
    return (Path(path) / layout.GROUP_FILE).is_file()


def open_dataset(path: str | Path | Dataset) -> Dataset:
    """Open a folder that `make_dataset` wrote."""
    if isinstance(path, Dataset):
        return path
    if not isinstance(path, str | Path):
        raise InputError(f"a dataset is given as its folder, not as a {type(path).__name__}")
    if not is_dataset(path):
        raise InputError(f"{path} is not a dataset; `tqc dataset` makes one")
    try:
        attributes = json.loads((Path(path) / layout.GROUP_FILE).read_bytes()).get("attributes", {})
    except ValueError as error:
        raise InputError(f"{path}/{layout.GROUP_FILE} is damaged: {error}") from None
    if not {"format", "study"} <= attributes.keys():
        raise InputError(f"{path} is Zarr data, but not a tqc-jax dataset")
    if attributes["format"] not in range(1, FORMAT + 1):
        raise InputError(
            f"{path} has dataset format {attributes['format']}, and this release reads "
            f"1 to {FORMAT}; upgrade tqc-jax"
        )
    return Dataset(Path(path), attributes)
