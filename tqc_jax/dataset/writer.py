"""The one writer of a dataset. Whenever it is killed, what it leaves is a valid dataset."""

import contextlib
import json
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorstore as ts

from tqc_jax.dataset import layout
from tqc_jax.dataset.recipe import Recipe
from tqc_jax.dataset.store import is_dataset, open_dataset
from tqc_jax.dataset.tasks import SampleResult
from tqc_jax.errors import InputError
from tqc_jax.files.locks import contents, exclusive
from tqc_jax.files.versions import library_versions

_MOST_PENDING_BYTES = 2**27


def check_folder(folder: Path, recipe: Recipe) -> Recipe:
    """The recipe to go on with: that of the folder's dataset, if there is one and it is the same.

    Raises `InputError` if the folder holds anything else.
    """
    if is_dataset(folder):
        own = open_dataset(folder).recipe
        if changes := own.changes(recipe):
            raise InputError(
                f"{folder} was begun with {changes[0]}; "
                "repeat its settings, or choose another folder"
            )
        return own._replace(sources=recipe.sources)
    # TensorStore's unfinished files end in .__lock.
    if folder.exists() and (
        not folder.is_dir() or any(path.suffix != ".__lock" for path in contents(folder))
    ):
        raise InputError(f"{folder} holds something other than a dataset; choose another folder")
    recipe.attributes()  # A study that cannot be stored is refused before a folder is made.
    return recipe


@contextlib.contextmanager
def writing(folder: Path, recipe: Recipe, count: int) -> Iterator["Writer"]:
    """Lock the folder, and begin or extend its dataset. What was added is stored on any exit."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None
    with exclusive(folder):
        check_folder(folder, recipe)
        with _storing(folder):
            writer = Writer(folder, recipe, count)
        try:
            yield writer
        finally:
            writer.flush()


class Writer:
    """Gathers outcomes, and stores them about once a second."""

    def __init__(self, folder: Path, recipe: Recipe, count: int) -> None:
        self._folder, self._pending, self._pending_bytes = folder, list[SampleResult](), 0
        self._due = time.monotonic() + 1
        self._arrays: dict[str, ts.TensorStore] = {}
        if is_dataset(folder):
            self._attributes = open_dataset(folder).attributes
        else:
            # First of all, so that the folder is known for a dataset from then on.
            self._attributes = {"count": 0, "failures": {}}
            versions = library_versions("fenics-dolfinx", "tensorstore")
            self._attributes |= recipe.attributes() | {"versions": versions}
            self._write_group()
        size = max(count, self._attributes["count"])
        for name, array in layout.arrays(recipe).items():
            self._arrays[name] = layout.require_array(folder, name, array, recipe.study, size)
        if self._arrays["strain"].rank == 1 and not self._attributes["count"]:
            self._arrays["strain"].write(recipe.study.load.path).result()
        if size > self._attributes["count"]:
            self._attributes |= {"count": size, "sources": recipe.sources and recipe.sources[:size]}
        self._write_group()

    def add(self, outcome: SampleResult) -> None:
        self._pending.append(outcome)
        self._pending_bytes += sum(np.asarray(value).nbytes for value in outcome.values.values())
        if time.monotonic() > self._due or self._pending_bytes > _MOST_PENDING_BYTES:
            self.flush()

    def flush(self) -> None:
        """Store the pending outcomes. A sample is marked done only after all its values."""
        start = time.monotonic()
        solved = [outcome for outcome in self._pending if outcome.failure is None]
        ids = [outcome.id for outcome in solved]
        failures = self._attributes["failures"] | {str(o.id): o.failure for o in self._pending}
        failures = {i: failures[i] for i in sorted(failures, key=int) if failures[i]}
        with _storing(self._folder):
            if solved:
                rows = {name: [o.values[name] for o in solved] for name in solved[0].values}
                if "orientations" in rows:
                    rows["orientations"] = self._padded(rows["orientations"])
                writes = [self._arrays[name][ids].write(np.array(rows[name])) for name in rows]
                for write in writes:
                    write.result()
                self._arrays["done"][ids].write(True).result()
            if failures != self._attributes["failures"]:
                self._attributes["failures"] = failures
                self._write_group()
        self._pending, self._pending_bytes = [], 0
        # On a slow disk, write more rarely: storing takes at most a hundredth of the time.
        self._due = time.monotonic() + min(max(1, 100 * (time.monotonic() - start)), 60)

    def _padded(self, orientations: list[np.ndarray]) -> list[np.ndarray]:
        """Each sample's orientations at the array's width, which grows to hold them."""
        old = self._arrays["orientations"]
        new = self._arrays["orientations"] = layout.grown(
            old, [0, max(map(len, orientations)), 3, 3]
        )
        if new is not old:
            self._write_group()
        return [
            np.concatenate([own, np.full((new.shape[1] - len(own), 3, 3), np.nan)])
            for own in orientations
        ]

    def _write_group(self) -> None:
        group = {"zarr_format": 3, "node_type": "group", "attributes": self._attributes}
        if self._arrays:
            # With the arrays' metadata repeated here, xarray opens the group in one read.
            listed = {
                n: json.loads((self._folder / n / layout.GROUP_FILE).read_bytes())
                for n in self._arrays
            }
            group["consolidated_metadata"] = {
                "kind": "inline",
                "must_understand": False,
                "metadata": listed,
            }
        files = ts.KvStore.open({"driver": "file", "path": f"{self._folder.resolve()}/"}).result()
        if (text := json.dumps(group).encode()) != files.read(layout.GROUP_FILE).result().value:
            files.write(layout.GROUP_FILE, text).result()


@contextlib.contextmanager
def _storing(folder: Path) -> Iterator[None]:
    """TensorStore reports a full disk, like any failed write, as a `ValueError`."""
    try:
        yield
    except ValueError as error:
        raise OSError(
            f"cannot write {folder}: {str(error).split(' [source locations')[0]}. "
            "The finished samples are safe, and the same command continues"
        ) from None
