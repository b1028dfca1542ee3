"""The machine's resources: its GPUs, and whether a grid fits in its memory."""

import ctypes
import functools
import math
import os

import jax
import psutil

from tqc_jax.errors import InputError
from tqc_jax.messages import by

# A worker process holds this much before it solves anything: Python, JAX and compiled code.
WORKER_BYTES = 380e6
# Less than JAX itself has taken already. So small a solve need not wait for Dask's import.
_SURELY_FITS_BYTES = 100e6
# The first process to ask. Its forks inherit the answer.
_computing_process = functools.cache(os.getpid)


def check_process() -> None:
    """Before JAX computes: raise `InputError` in a fork of a process in which it has computed.

    A fork has none of JAX's threads, and would wait for them for ever.
    """
    if _computing_process() != os.getpid():
        raise InputError(
            "this process was forked from one that had started JAX, and JAX would hang in it; "
            'start workers by spawn, as in multiprocessing.get_context("spawn").Pool()'
        )


def gpu_count() -> int:
    """The number of GPUs that JAX can use here."""
    check_process()
    return jax.local_device_count() if jax.default_backend() == "gpu" else 0


def free_bytes(gpu: bool = False, workers: bool = False) -> float:
    """What this process, or else its new `workers`, can still take: on the first GPU, or within the
    container's and job's limits on the host."""
    if gpu:
        device = jax.local_devices()[0]
        # JAX's pool, by default three quarters of the GPU, is of use to this process alone. An
        # allocator that keeps no pool has no statistics.
        stats, unclaimed = device.memory_stats() or {}, _unclaimed_bytes(device.local_hardware_id)
        limit = stats.get("bytes_limit", math.inf)
        if workers:
            return min(limit, unclaimed)
        pool = stats.get("pool_bytes", stats.get("bytes_limit", 0))
        return min(limit, pool + unclaimed) - stats.get("bytes_in_use", 0)
    from distributed.system import memory_limit

    allowed = memory_limit() - psutil.Process().memory_info().rss
    return max(min(psutil.virtual_memory().available, allowed), 0)


def _unclaimed_bytes(ordinal: int) -> float:
    """A GPU's memory that no process holds, by NVIDIA's driver; infinite if that cannot tell."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return math.inf
    device, context = ctypes.c_int(), ctypes.c_void_p()
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    # Each call returns 0 if it succeeds. JAX has started the driver, and uses the same context.
    if cuda.cuDeviceGet(ctypes.pointer(device), ordinal) or cuda.cuDevicePrimaryCtxRetain(
        ctypes.pointer(context), device
    ):
        return math.inf
    if not cuda.cuCtxPushCurrent_v2(context):
        cuda.cuMemGetInfo_v2(ctypes.pointer(free), ctypes.pointer(total))
        cuda.cuCtxPopCurrent_v2(ctypes.pointer(context))
    cuda.cuDevicePrimaryCtxRelease_v2(device)
    return free.value if total.value else math.inf


def check_memory(
    bytes_per_voxel: float, shape: tuple[int, ...], *, engine: str = "jax", workers: int = 0
) -> None:
    """Raise `InputError` unless a grid can be solved here, or by so many new workers at once."""
    grid_bytes = bytes_per_voxel * math.prod(shape)
    gpus = gpu_count() if engine == "jax" else 0
    if gpus:
        needs = {
            True: max(math.ceil(workers / gpus), 1) * grid_bytes,
            False: workers * WORKER_BYTES,
        }
    else:
        needs = {False: max(workers, 1) * grid_bytes + workers * WORKER_BYTES}
    for gpu, needed in needs.items():
        if needed > _SURELY_FITS_BYTES and needed > (free := free_bytes(gpu, workers > 0)):
            many = workers > 1
            raise InputError(
                f"a {by(shape)} grid needs about {needed / 1e9:.3g} GB on the {engine} "
                f"engine{f' with {workers} workers' * many}, and {free / 1e9:.3g} GB of "
                f"{'GPU ' * gpu}memory are free; {'use fewer, or ' * many}crop or bin the image"
            )


def fitting_workers(bytes_per_voxel: float, shape: tuple[int, ...]) -> int:
    """How many new workers the host's memory holds, each solving a grid on the processor."""
    return int(free_bytes() // (bytes_per_voxel * math.prod(shape) + WORKER_BYTES))
