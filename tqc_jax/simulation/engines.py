"""Choosing an engine, the memory that it needs, and caching compiled code."""

import contextlib
import functools
import hashlib
import importlib.util
import os
import platform
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import platformdirs

from fem import kernels
from fem.engines import Engine
from fem.grid import LANES, Grid
from tqc_jax.errors import InputError
from tqc_jax.laws.description import Memory
from tqc_jax.messages import by
from tqc_jax.simulation import resources
from tqc_jax.study import Study

ENGINES = ("jax", "dolfinx")
MAX_CACHE_BYTES = 2**30
# Peak memory per voxel in float32 with eight points, and what features add to it; as do the laws.
# On a GPU it is a quarter more than XLA reports for a step of `paper`, `dual-phase` and `copper`.
_BASE, _FINITE, _HEAT = Memory(680, 2200), Memory(1450, 3300), Memory(100, 250)
_DOLFINX_BYTES, _ONE_POINT_BYTES = 3000, 1150
# On a CPU without kernels, XLA keeps the Gauss points' gradients and stresses in memory too.
_UNFUSED = 5.5
# A checked step keeps more states of the cell. On any device they take this share of a CPU's step.
_CONTROL = 0.8
_dolfinx_in_use = threading.Lock()


def choose(engine: str | None) -> str:
    """The engine to run: the one asked for, or else jax."""
    if not isinstance(engine, str | None) or engine not in (None, *ENGINES):
        raise InputError(f"unknown engine {engine!r:.40}; choose dolfinx or jax")
    if engine == "dolfinx" and importlib.util.find_spec("dolfinx") is None:
        raise InputError("the dolfinx engine is not installed: run `make env`, or use engine jax")
    return engine or "jax"


def bytes_per_voxel(
    study: Study, engine: str, precision: str = "float64", fused: bool = True
) -> float:
    """A solve's peak memory. By default it allows for going on in float64.

    `fused` is false for a grid that does without the kernels even where they are enabled.
    """
    # Phases of one law and lattice share their arrays.
    laws: dict[tuple, Memory] = {}
    for law in (phase.description for phase in study.phase):
        kind = type(law), law.lattice
        laws[kind] = max(laws.get(kind, Memory()), law.memory)
    parts = [_BASE, *laws.values()]
    parts += [_FINITE] * (study.kinematics == "finite") + [_HEAT] * bool(study.heat_keys)
    step = Memory._make(map(sum, zip(*parts, strict=True)))
    if study.element == "reduced":
        step = Memory._make(own / 8 + _ONE_POINT_BYTES for own in step)
    if resources.gpu_count() > 0:
        own = step.gpu
    else:
        own = step.cpu * (1 if fused and kernels.enabled() else _UNFUSED)
    own += (study.solver.steps == "controlled") * _CONTROL * step.cpu
    return own * np.dtype(precision).itemsize / 4 + (engine == "dolfinx") * _DOLFINX_BYTES


class Placement(NamedTuple):
    grid: Grid
    widens: bool  # whether there is memory to go on in float64


def place(grid: Grid, study: Study, engine: str, devices: int | None = None) -> Placement:
    """Put a grid on so many devices: by default one, or all GPUs if one is too small.

    Raises `InputError` if it does not fit.
    """
    available = jax.local_devices() if engine == "jax" else jax.local_devices()[:1]
    if devices is not None and devices not in range(1, len(available) + 1):
        raise InputError(f"the {engine} engine has {len(available)} device(s) here, not {devices}")
    needed = bytes_per_voxel(study, engine, study.precision)
    gpus = resources.gpu_count() > 0
    if devices is None and gpus and needed * grid.voxels > resources.free_bytes(gpu=True):
        grid = grid.sharded(available)
    elif devices:
        grid = grid.sharded(available[:devices])
    count = grid.mesh.size if grid.mesh else 1
    if count != (devices or count):
        raise InputError(
            f"a {by(grid.shape)} grid cannot be cut into {devices} equal slabs: "
            f"{devices} must divide its length along x, and {LANES}·{devices} its voxels"
        )

    def check_memory(precision: str) -> None:
        each = bytes_per_voxel(study, engine, precision, grid.fused) / (count if gpus else 1)
        resources.check_memory(each, grid.shape, engine=engine)

    check_memory(study.precision)
    try:
        check_memory("float64")
    except InputError:
        return Placement(grid, widens=False)
    return Placement(grid, widens=True)


def cache_compiled_code() -> None:
    """Keep compiled code in the user's cache folder, within a limit. This holds for the process."""
    if jax.config.jax_compilation_cache_dir is not None:  # type: ignore[attr-defined]
        return
    folder = _cache_folder() / "jax"
    if _writable(folder):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        with contextlib.suppress(OSError):  # Another process is trimming.
            trim(folder, MAX_CACHE_BYTES)


def trim(folder: Path, limit: int) -> None:
    """Delete a folder's oldest files until it fits. JAX's own limit would miss the kernels."""
    files = [(path.stat(), path) for path in folder.rglob("*") if path.is_file()]
    for status, path in sorted(files, key=lambda file: -max(file[0].st_atime, file[0].st_mtime)):
        if (limit := limit - status.st_size) < 0:
            path.unlink(missing_ok=True)


@contextlib.contextmanager
def running(engine: str, grid: Grid) -> Iterator[Engine | None]:
    """The engine that has the last word on equilibrium, for this thread; None for the grid."""
    if engine == "jax":
        yield None
    else:
        with _dolfinx_in_use:
            yield _dolfinx(grid)


def _cache_folder() -> Path:
    # The code is compiled for this processor, and the hosts of a cluster may share a home folder.
    return platformdirs.user_cache_path("tqc-jax") / platform.node()


def _writable(folder: Path) -> bool:
    """Make a cache folder if possible. One that cannot be written only costs time."""
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder.is_dir() and os.access(folder, os.W_OK)


@functools.lru_cache(maxsize=1)
def _dolfinx(grid: Grid) -> Engine:
    # Each solve is one process. So MPI, which starts with this import, needs no network transport.
    with contextlib.ExitStack() as stack:
        if "UCX_TLS" not in os.environ:
            os.environ["UCX_TLS"] = "self"
            stack.callback(os.environ.pop, "UCX_TLS")
        import dolfinx

    from fem.engines import dolfinx as dolfinx_engine

    source = Path(dolfinx_engine.__file__).read_bytes() + dolfinx.__file__.encode()
    forms = (
        _cache_folder() / f"forms-{dolfinx.__version__}-{hashlib.sha256(source).hexdigest()[:12]}"
    )
    if not os.access(forms, os.R_OK):
        if not _writable(forms.parent):
            with tempfile.TemporaryDirectory() as scratch:
                return dolfinx_engine.DolfinxEngine(grid, Path(scratch))
        # A killed compilation leaves a file on which FFCx waits in every later run. So compile
        # apart, and publish the folder only when it is whole.
        with tempfile.TemporaryDirectory(dir=forms.parent) as scratch:
            dolfinx_engine.DolfinxEngine(Grid((1, 1, 1)), Path(scratch, "forms"))
            with contextlib.suppress(OSError):  # Another process was first.
                Path(scratch, "forms").rename(forms)
    return dolfinx_engine.DolfinxEngine(grid, forms)
