"""Plastic heating of voxel microstructures: a periodic J2 solver and its surrogates."""

import importlib
from typing import Any

# Each name is imported on first use, so that `tqc --help` and `tqc solve` load only what they need.
_HOMES = {
    "InputError": "tqc_jax.errors",
    "Study": "tqc_jax.study",
    "load_study": "tqc_jax.study_file",
    "write_template": "tqc_jax.study_file",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
