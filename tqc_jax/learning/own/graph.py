"""A trained network as a graph of array operations, in StableHLO, to run without its class.

Only a `custom_call` could reach anything but the arrays, and a graph that has one is refused.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import export
from jax.extend.mlir import serialize_portable_artifact
from jax.extend.mlir.dialects import stablehlo
from jax.extend.mlir.passmanager import PassManager
from jax.interpreters.mlir import make_ir_context

from tqc_jax.errors import InputError

_ADVICE = "give the module itself: load_surrogate(run, module=...)"


def to_graph(function: Callable[..., Any], *arguments: Any) -> np.ndarray:
    """The function, for arguments of these shapes, as bytes; none if it cannot be stored."""
    try:
        exported = export.export(jax.jit(function), platforms=("cpu", "cuda"))(*arguments)
    except (ValueError, NotImplementedError):  # It calls out of JAX.
        return np.empty(0, np.uint8)
    stored = b"" if _calls_out(exported) else _without_locations(exported).serialize()
    return np.frombuffer(stored, np.uint8)


def from_graph(graph: np.ndarray) -> Callable[..., Any]:
    if not graph.size:
        raise InputError(f"this run's module is more than array operations, so {_ADVICE}")
    try:
        exported = export.deserialize(bytearray(graph))
        refused = _calls_out(exported)
    except Exception as error:  # FlatBuffers and MLIR each have their own
        raise InputError(f"this JAX cannot read the run's graph, so {_ADVICE}") from error
    if refused:
        raise InputError(f"the run's graph calls other code, and is not run; {_ADVICE}")
    return exported.call


def _without_locations(exported: export.Exported) -> export.Exported:
    """JAX notes the source file of each operation, by its absolute path on the user's machine."""
    with make_ir_context():
        module = exported.mlir_module(serialized=False)
        PassManager.parse("builtin.module(strip-debuginfo)").run(module.operation)
        # As JAX does, write a version that slightly older releases read too.
        age = stablehlo.StablehloCompatibilityRequirement.WEEK_4
        version = stablehlo.get_version_from_compatibility_requirement(age)
        stripped = serialize_portable_artifact(module, version)
    return dataclasses.replace(exported, mlir_module_serialized=stripped)


def _calls_out(exported: export.Exported) -> bool:
    return "custom_call" in str(exported.mlir_module())
