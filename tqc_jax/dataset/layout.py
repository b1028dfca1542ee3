"""The stored form of a dataset: a Zarr v3 group, whose arrays TensorStore reads and writes."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorstore as ts

from tqc_jax.dataset.recipe import FIELDS, Recipe
from tqc_jax.errors import InputError
from tqc_jax.study import Study

GROUP_FILE = "zarr.json"
VOXEL = "voxel_"
_MOST_ROWS = 4096
_GRAINS_PER_CHUNK = 512


class Array(NamedTuple):
    """One array. What is not yet stored reads as `fill`, which no result can equal."""

    dimensions: tuple[str, ...]
    dtype: str = "float64"
    fill: Any = "NaN"


_GRID, _TENSOR = ("sample", "x", "y", "z"), ("i", "j")
_INPUTS = {
    "phase": Array(_GRID, "uint8", 255),
    "group": Array(("sample",), "int64", -1),
    "tqc": Array(("sample",)),
    "done": Array(("sample",), "bool", False),
}
_GRAINS = {
    "grain": Array(_GRID, "int32", -1),
    # As many as the sample with the most grains has; the others' last ones are not stored.
    "orientations": Array(("sample", "grain_id", *_TENSOR)),
}


def arrays(recipe: Recipe) -> dict[str, Array]:
    """All of a dataset's arrays."""
    study = recipe.study
    found = _INPUTS | results(recipe) | {VOXEL + key: a for key, a in fields(recipe).items()}
    found.setdefault("strain", Array(("increment",)))
    if study.vary:
        found["parameters"] = Array(("sample", "parameter"))
    return found | (_GRAINS if study.has_grains else {})


def results(recipe: Recipe) -> dict[str, Array]:
    """The arrays that hold each sample's quantity of their name.

    A strain that the load prescribes throughout is stored once for all. The axis of the phases is
    called `material`, since an array has the name `phase`.
    """
    shared = () if np.isnan(recipe.study.load.path).any() else ("strain",)
    return {
        name: Array(("sample", *("material" if axis == "phase" else axis for axis in axes)))
        for name, axes in (recipe.results or {}).items()
        if name not in shared
    }


def fields(recipe: Recipe) -> dict[str, Array]:
    """The voxels' arrays, by their keys in `Solution.fields`; stored under `VOXEL` + key."""
    return {
        key: Array(_GRID + _TENSOR * (key == "stress_mpa"), "float32")
        for name in recipe.fields
        for key in FIELDS.get(name, [name])
    }


def open_array(folder: Path, name: str) -> ts.TensorStore:
    """An existing array, to read."""
    return ts.open(_spec(folder, name), read=True).result()


@contextlib.contextmanager
def reading(folder: Path, name: str) -> Iterator[None]:
    """TensorStore reports a damaged file as a `ValueError`."""
    try:
        yield
    except (ValueError, IndexError) as error:
        cause = str(error).split(" [")[0]
        raise InputError(f"the array {name} of {folder} is damaged: {cause}") from None


def require_array(
    folder: Path, name: str, array: Array, study: Study, count: int
) -> ts.TensorStore:
    """An array to write, created or extended so that it holds `count` samples."""
    sizes = dict(zip("xyz", study.microstructure.shape, strict=True))
    sizes |= {"sample": count, "increment": study.load.count, "material": len(study.phase)}
    sizes |= {"parameter": len(study.vary), "grain_id": 1, "i": 3, "j": 3}
    shape = [sizes[dimension] for dimension in array.dimensions]
    if (folder / name / GROUP_FILE).exists():
        return grown(ts.open(_spec(folder, name)).result(), shape)
    metadata = {
        "shape": shape,
        "data_type": array.dtype,
        "fill_value": array.fill,
        "dimension_names": array.dimensions,
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
    }
    sizes["grain_id"] = _GRAINS_PER_CHUNK
    chunking = _chunking(array, [sizes[dimension] for dimension in array.dimensions])
    return ts.open(_spec(folder, name) | {"metadata": metadata | chunking}, create=True).result()


def grown(store: ts.TensorStore, shape: Sequence[int]) -> ts.TensorStore:
    """The array, with at least this shape."""
    larger = tuple(map(max, store.shape, shape))
    return store if larger == store.shape else store.resize(exclusive_max=larger).result()


def _spec(folder: Path, name: str) -> dict[str, Any]:
    return {
        "driver": "zarr3",
        "kvstore": {"driver": "file", "path": f"{(folder / name).resolve()}/"},
    }


def _chunking(array: Array, shape: list[int]) -> dict[str, Any]:
    """Small compressed chunks, so that writes are cheap, in large shards, so that files are few."""
    row_bytes = np.dtype(array.dtype).itemsize * math.prod(shape[1:])

    def rows(budget: int) -> list[int]:
        return [1 << (min(max(budget // row_bytes, 1), _MOST_ROWS).bit_length() - 1), *shape[1:]]

    # Each write copies its shard. Phase indices compress a hundredfold, and numbers hardly.
    shard, chunk = rows(2**27 if array.dtype == "uint8" else 2**23), rows(2**18)
    little_endian = {"name": "bytes", "configuration": {"endian": "little"}}
    sharding = {
        "chunk_shape": chunk,
        "codecs": [
            little_endian,
            {"name": "zstd", "configuration": {"level": 6, "checksum": True}},
        ],
        "index_codecs": [little_endian, {"name": "crc32c"}],
    }
    return {
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shard}},
        "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
    }
