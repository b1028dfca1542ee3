import ctypes
import math
from types import SimpleNamespace
from unittest.mock import Mock

import distributed.system
import jax
import psutil
import pytest

from tqc_jax import InputError, load_study
from tqc_jax.simulation import engines, resources

GRID = (100, 100, 100)  # 1 GB at 1000 bytes a voxel


@pytest.fixture(autouse=True)
def container(monkeypatch):
    """A large host, on which this process may take 3 GB more."""
    limit = psutil.Process().memory_info().rss + 3e9
    monkeypatch.setattr(distributed.system, "memory_limit", lambda: limit)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1e12))
    monkeypatch.setattr(resources, "gpu_count", lambda: 0)


def test_the_containers_limit_and_each_workers_own_memory_count():
    resources.check_memory(2500, GRID)
    with pytest.raises(InputError, match=r"needs about 3\.5 GB"):
        resources.check_memory(3500, GRID)
    assert resources.fitting_workers(1000, GRID) == 2
    resources.check_memory(1000, GRID, workers=2)
    with pytest.raises(InputError, match="with 8 workers"):
        resources.check_memory(1, GRID, workers=8)


@pytest.fixture
def gpus(monkeypatch):
    """Sets up two GPUs of 12 GB, with JAX's statistics and the free bytes that the driver tells."""

    def set_up(stats, unclaimed):
        def memory(free, total):
            free.contents.value, total.contents.value = int(unclaimed), 12 * 10**9

        def library(name):
            if unclaimed is None:
                raise OSError(name)
            return Mock(cuMemGetInfo_v2=memory, **{f"{call}.return_value": 0 for call in calls})

        calls = "cuDeviceGet", "cuDevicePrimaryCtxRetain", "cuCtxPushCurrent_v2"
        gpu = SimpleNamespace(memory_stats=lambda: stats, local_hardware_id=0)
        monkeypatch.setattr(jax, "local_devices", lambda: [gpu, gpu])
        monkeypatch.setattr(resources, "gpu_count", lambda: 2)
        monkeypatch.setattr(ctypes, "CDLL", library)

    return set_up


def pool(size, used):
    return {"bytes_limit": 9e9, "pool_bytes": size, "bytes_in_use": used}


@pytest.mark.parametrize(
    ("stats", "unclaimed", "own", "for_workers"),
    [
        (pool(0, 0), 12e9, 9e9, 9e9),  # JAX has not computed yet
        (pool(9e9, 1e9), 3e9, 8e9, 3e9),  # it has taken its pool
        (pool(2e9, 1e9), 1e9, 2e9, 1e9),  # in a worker, whose parent has
        (None, 5e9, 5e9, 5e9),  # XLA_PYTHON_CLIENT_ALLOCATOR=platform
        (None, None, math.inf, math.inf),  # and another maker's GPU
    ],
)
def test_a_pool_on_the_gpu_is_free_only_for_its_process(gpus, stats, unclaimed, own, for_workers):
    gpus(stats, unclaimed)
    assert resources.free_bytes(gpu=True) == own
    assert resources.free_bytes(gpu=True, workers=True) == for_workers


@pytest.mark.parametrize(
    ("name", "reported"), [("paper", 1760), ("dual-phase", 4605), ("copper", 2303)]
)
def test_the_estimate_for_a_gpu_is_a_little_over_what_xla_reports(gpus, name, reported):
    gpus(None, None)
    one_step = load_study(name).replace(solver={"steps": "fixed"})
    assert 1.1 < engines.bytes_per_voxel(one_step, "jax", "float32") / reported < 1.4


@pytest.mark.parametrize(
    ("name", "measured"), [("paper", 1058), ("dual-phase", 3557), ("copper", 3296)]
)
def test_the_estimate_allows_for_step_control(monkeypatch, name, measured):
    """Against the peak memory of processes that solved 80³ to 128³ voxels on a CPU."""
    monkeypatch.setattr(resources, "gpu_count", lambda: 0)
    study = load_study(name).replace(solver={"steps": "controlled"})
    assert 0.95 < engines.bytes_per_voxel(study, "jax", "float32") / measured < 1.2


def test_the_jax_engine_is_held_to_the_gpus_memory(gpus):
    gpus(pool(1e9, 1e9), 8e9)
    resources.check_memory(7000, GRID, workers=2)
    with pytest.raises(InputError, match="8 GB of GPU memory"):
        resources.check_memory(7000, GRID, workers=3)
    with pytest.raises(InputError, match="GB of memory"):
        resources.check_memory(7000, GRID, engine="dolfinx")
