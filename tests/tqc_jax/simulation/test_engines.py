import multiprocessing
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import tqc_jax
from fem.kernels import linker
from tqc_jax import load_study, solve
from tqc_jax.images import to_cell
from tqc_jax.simulation import engines, model

PAPER = load_study("paper")
UCX_TLS = os.environ.get("UCX_TLS")


def test_dolfinx_assembles_the_residual_that_decides_convergence(image, monkeypatch):
    from fem.engines.dolfinx import DolfinxEngine

    honest = DolfinxEngine.divergence
    monkeypatch.setattr(DolfinxEngine, "divergence", lambda *args: honest(*args) * np.nan)
    with pytest.raises(tqc_jax.ConvergenceError, match="increment 1 of 20"):
        solve(image, PAPER, "dolfinx")


def test_the_engines_agree_in_float64_with_pores(image):
    study = PAPER.replace(
        phase=[PAPER.phase[0], {"name": "pore", "void": True}],
        solver={"tolerance": 1e-9},
        load={"component": "xy", "increments": 4},
    )
    first, second = (solve(image, study, engine) for engine in engines.ENGINES)
    np.testing.assert_allclose(first.phase_work_j, second.phase_work_j, rtol=1e-8)


def test_the_cache_loses_its_oldest_files_first(tmp_path):
    (tmp_path / "kernels").mkdir()
    for age, name in enumerate(["a", "kernels/b", "c", "kernels/d"]):
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (1000 - age,) * 2)
    engines.trim(tmp_path, 250)
    assert {path.name for path in tmp_path.rglob("*")} == {"a", "b", "kernels"}


@pytest.fixture
def unwritable_cache(tmp_path, monkeypatch):
    """A file stands in the folder's place, as permissions do not bind root."""
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))


def test_kernels_compile_without_a_cache(unwritable_cache):
    code = """
import jax, numpy as np, tqc_jax
from fem.grid import Grid
tqc_jax.cache_compiled_code()
total = jax.jit(Grid((4, 4, 4), fused=True).voxelwise, static_argnums=0)
ones = np.ones((4, 4, 4))
print(total(lambda each, corners, *_: (None, None, corners.sum()), ones, None, None)[2])
"""
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", code], capture_output=True, text=True
    )
    assert done.stdout == "512.0\n", done.stderr


def test_forms_compile_without_a_cache(unwritable_cache, image):
    engines._dolfinx.cache_clear()
    first, second = (solve(image, PAPER, engine) for engine in engines.ENGINES)
    np.testing.assert_allclose(first.stress_mpa, second.stress_mpa, rtol=1e-5)


def test_the_kernels_can_be_turned_off(image, monkeypatch):
    study = PAPER.replace(load={"increments": 4})
    fused, needed = solve(image, study), engines.bytes_per_voxel(study, "jax")
    monkeypatch.setenv("TQC_KERNELS", "0")
    monkeypatch.setattr(linker, "register", lambda *_: pytest.fail("a kernel was built"))
    assert not model.to_grid(to_cell(image, study), study).fused
    np.testing.assert_allclose(solve(image, study).stress_mpa, fused.stress_mpa, rtol=1e-4)
    assert engines.bytes_per_voxel(study, "jax") > 2 * needed


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("job", ["solve", "properties", "predict"])
def test_a_fork_after_a_solve_is_told_to_spawn(image, job):
    solve(image, PAPER)
    function = tqc_jax.load_surrogate().predict if job == "predict" else getattr(tqc_jax, job)
    with (
        multiprocessing.get_context("fork").Pool(1) as pool,
        pytest.raises(tqc_jax.InputError, match="spawn"),
    ):
        pool.apply_async(function, [image]).get(timeout=60)


def test_a_solve_leaves_the_allocator_and_the_environment_alone(image):
    """Freeing a block of some megabytes would raise glibc's thresholds for the whole process."""
    solve(image, PAPER, "dolfinx")
    assert os.environ.get("UCX_TLS") == UCX_TLS
    tracemalloc.start()
    try:
        solve(image, PAPER)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()
