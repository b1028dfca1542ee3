"""The Dask cluster that solves the samples: an existing one, or a local one on loopback."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator

import dask
from distributed import Client, Nanny, Scheduler, SpecCluster

from tqc_jax.errors import InputError

_LOOPBACK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
_CONFIG = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.tick.limit": "1h",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.system-monitor.gil.enabled": False,
    # Dask has malloc hand freed memory back at once, and each increment would fault it in anew.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**33,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_MAX_": 0,
    "distributed.nanny.pre-spawn-environ.MALLOC_ARENA_MAX": 1,
}


@contextlib.contextmanager
def existing(address: str) -> Iterator[Client]:
    """A client of the scheduler at `address`."""
    try:
        client = Client(address, timeout="10s", set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        yield client


@contextlib.contextmanager
def local(workers: int, gpus: int) -> Iterator[Client]:
    """A client of new single-threaded worker processes, dealt out over any GPUs."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    devices = visible.split(",") if visible else list(map(str, range(gpus)))
    cores = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []

    def worker(index: int) -> dict:
        env = {"CUDA_VISIBLE_DEVICES": devices[index % gpus]} if gpus else {"JAX_PLATFORMS": "cpu"}
        env["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        options = {"nthreads": 1, "memory_limit": 0, "env": env, "silence_logs": logging.CRITICAL}
        # Ctrl-C reaches every process of the terminal, but only this one is to act on it.
        preload = "import os, signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\n"
        if workers == len(cores):
            # JAX hands its work from thread to thread; on one core, the data stay in its cache.
            preload += f"os.sched_setaffinity(0, [{cores[index]}])\n"
        return {"cls": Nanny, "options": _LOOPBACK | options | {"preload": preload}}

    with (
        dask.config.set(_CONFIG),
        SpecCluster(
            workers={index: worker(index) for index in range(workers)},
            scheduler={"cls": Scheduler, "options": _LOOPBACK | {"port": 0}},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
