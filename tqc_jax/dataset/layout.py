"""The stored form of a dataset: a Zarr v3 group, whose arrays TensorStore reads and writes."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorstore as ts

from tqc_jax.study import Study

FORMAT = 1
GROUP_FILE = "zarr.json"
_MOST_ROWS = 4096


class Array(NamedTuple):
    """One array. What is not yet stored reads as `fill`, which no result can equal."""

    dimensions: tuple[str, ...]
    dtype: str = "float64"
    fill: Any = "NaN"


ARRAYS = {
    "strain": Array(("increment",)),
    "phase": Array(("sample", "x", "y", "z"), "uint8", 255),
    "group": Array(("sample",), "int64", -1),
    "tqc": Array(("sample",)),
    "phase_work_j": Array(("sample", "increment", "material")),
    "plastic_work_j": Array(("sample", "increment")),
    "stress_mpa": Array(("sample", "increment")),
    "temperature_rise_k": Array(("sample", "increment")),
    "done": Array(("sample",), "bool", False),
}
FIELD_ARRAYS = {"voxel_plastic_work_j": Array(("sample", "x", "y", "z"), "float32")}


def open_array(folder: Path, name: str) -> ts.TensorStore:
    """An existing array, to read."""
    return ts.open(_spec(folder, name), read=True).result()


def require_array(folder: Path, name: str, study: Study, count: int) -> ts.TensorStore:
    """An array to write, created or extended so that it holds `count` samples."""
    array = (ARRAYS | FIELD_ARRAYS)[name]
    sizes = dict(zip("xyz", study.microstructure.shape, strict=True))
    sizes |= {"sample": count, "increment": len(study.load.path), "material": len(study.phase)}
    shape = [sizes[dimension] for dimension in array.dimensions]
    if (folder / name / GROUP_FILE).exists():
        return ts.open(_spec(folder, name)).result().resize(exclusive_max=shape).result()
    metadata = {
        "shape": shape,
        "data_type": array.dtype,
        "fill_value": array.fill,
        "dimension_names": array.dimensions,
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
    }
    spec = _spec(folder, name) | {"metadata": metadata | _chunking(array, shape)}
    return ts.open(spec, create=True).result()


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
