"""Calling compiled loops from traced JAX code.

Whatever keeps a kernel from being compiled is said once, and raises `Unsupported`. Each caller then
takes its plain path.
"""

import contextlib
import functools
import math
import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.core import ShapedArray
from jax.extend.core import ClosedJaxpr

from fem.kernels import fallback, linker
from fem.kernels.kinds import LANES, Unsupported
from fem.kernels.lanes import SIGNATURE, Code
from fem.kernels.lines import lines
from fem.kernels.sweep import HUGE_FROM_VOXELS, Counts, prepare, sweep

# Waking a thread takes as long as some thousand voxels do.
_VOXELS_PER_THREAD, _LINE_ENTRIES_PER_THREAD = 2**14, 2**18
_MOST_CHUNKS, _LINE_CHUNKS_PER_THREAD = 64, 16


def enabled() -> bool:
    """Whether to use kernels: on a CPU, unless the environment has `TQC_KERNELS=0`, and if this
    process has an XLA and an LLVM with which they can be built."""
    if os.environ.get("TQC_KERNELS") == "0" or jax.default_backend() != "cpu":
        return False
    with contextlib.suppress(Unsupported), fallback.on_failure():
        return bool(linker.host())
    return False


def call(
    closed: ClosedJaxpr,
    shape: Sequence[int],
    arrays: Sequence[jax.Array],
    inputs: Counts,
    outputs: Counts,
) -> list[jax.Array]:
    """The results of a voxel's jaxpr over a grid, or `Unsupported`. See `fem.grid.voxelwise`."""
    with fallback.on_failure():
        target = linker.register(sweep(closed, inputs, outputs), len(arrays), len(closed.out_avals))
    voxels, plane = math.prod(shape), math.prod(shape[1:])
    # Chunks that run together must share no nodes, so the even ones have a round before the odd.
    # Their number does not depend on the threads', and so neither does round-off.
    chunks = min(voxels // max(2 * plane + 8 * LANES, _VOXELS_PER_THREAD // 4), _MOST_CHUNKS)
    chunks = chunks // 4 * 4 or 1
    threads = _threads(min(voxels // _VOXELS_PER_THREAD, chunks // 2))
    sizes = np.array([shape[2], plane, voxels, chunks, threads, min(chunks, 2)], np.int32)

    def layout(index: int, aval: ShapedArray) -> tuple[int, ...]:
        if index < outputs.nodal:
            return (aval.size // 8 * voxels + 2 * LANES,)
        if index < sum(outputs):
            return (math.ceil(voxels / LANES), *aval.shape, LANES)
        return (chunks, *aval.shape)

    avals = closed.out_avals
    types = [jax.ShapeDtypeStruct(layout(i, aval), aval.dtype) for i, aval in enumerate(avals)]
    results = jax.ffi.ffi_call(target, types, vmap_method="sequential")(sizes, *arrays)
    nodal = zip(results[: outputs.nodal], avals, strict=False)
    return [
        *(result[LANES:-LANES].reshape(*aval.shape[3:], *shape) for result, aval in nodal),
        *results[outputs.nodal : sum(outputs)],
        *(result.sum(0) for result in results[sum(outputs) :]),
    ]


def along_lines(function: Callable, field: jax.Array, numbers: np.ndarray) -> jax.Array:
    """`function(line, number)` on a field (component, length, line), which has at least `LANES`
    lines and a number for each component. The result is (component, line, length)."""
    components, length, count = field.shape
    blocks, threads = math.ceil(count / LANES), _threads(field.size // _LINE_ENTRIES_PER_THREAD)
    chunks = _LINE_CHUNKS_PER_THREAD * threads
    sizes = np.array([count, blocks, components * blocks, chunks, threads, 1], np.int32)
    result = jax.ShapeDtypeStruct((components, count, length), field.dtype)
    target = _line_target(function, length, field.dtype)
    return jax.ffi.ffi_call(target, result, vmap_method="sequential")(sizes, field, numbers)


@functools.cache
def _line_target(function: Callable, length: int, dtype: np.dtype) -> str:
    given = (jax.ShapeDtypeStruct(shape, dtype) for shape in ((length,), ()))
    closed = jax.make_jaxpr(function)(*given)
    with fallback.on_failure():
        return linker.register(lines(closed), 2, 1)


def after_huge_pages(value: jax.Array, voxels: int, size: int) -> jax.Array:
    """A value, once about `size` bytes of XLA's scratch memory are marked for huge pages.

    XLA maps that memory anew for each call. It lays the later arrays over an unused result of that
    size, which is never written.
    """
    if voxels <= HUGE_FROM_VOXELS:
        return value
    each = jax.ShapeDtypeStruct((size // voxels,), np.dtype(np.uint8))
    try:
        with fallback.on_failure():
            target = linker.register(Code().function(SIGNATURE) + prepare([], [each]), 1, 2)
    except Unsupported:
        return value
    types: list[Any] = [jax.ShapeDtypeStruct((voxels, *each.shape), each.dtype), value]
    marking = jax.ffi.ffi_call(target, types, vmap_method="sequential", input_output_aliases={1: 1})
    return marking(np.array([0, 0, voxels, 0, 1, 1], np.int32), value)[1]


def _threads(wanted: int) -> int:
    """At least one, and no more than the process's affinity and its cgroup's quota allow.

    XLA sizes its pool without that quota. The handler keeps to the pool's size besides.
    """
    if wanted <= 1:
        return 1
    from dask.system import cpu_count

    return min(cpu_count(), wanted)
