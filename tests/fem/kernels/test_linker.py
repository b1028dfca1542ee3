"""Kernels that meet a damaged cache, crowded memory, another XLA or a failing LLVM."""

import subprocess
import sys

import dask.system
import jax
import numpy as np
import pytest

from fem.grid import Grid
from fem.kernels import calls, linker


def total(factor, shape=(4, 4, 4)):
    """The sum over all corners of a field of ones, times a factor that has a kernel of its own."""

    def function(each, corners, *_):
        return None, None, factor * corners.sum()

    traced = jax.jit(Grid(shape, fused=True).voxelwise, static_argnums=0).trace(
        function, np.ones(shape), None, None
    )
    return traced.lower().compile()(np.ones(shape), None, None)[2], traced.jaxpr


@pytest.fixture
def cache(tmp_path):
    before = jax.config.jax_compilation_cache_dir
    total(1)  # JAX opens its own cache once, and must not do so in this folder.
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    yield tmp_path / "kernels"
    jax.config.update("jax_compilation_cache_dir", before)


def test_damaged_code_in_the_cache_is_compiled_again(cache, monkeypatch):
    compiled, compile_ = [], linker._compile
    monkeypatch.setattr(linker, "_compile", lambda text: compiled.append(1) or compile_(text))
    code = linker._cached("empty", "define void @f() { ret void }")
    (path,) = cache.iterdir()
    whole = path.read_bytes()
    assert (linker._cached("empty", "no text of LLVM's"), len(compiled)) == (code, 1)
    for count, damaged in enumerate([b"", whole[:-40], whole[:64] + bytes(64) + whole[128:]], 2):
        path.write_bytes(damaged)
        assert linker._cached("empty", "define void @f() { ret void }") == code
        assert (path.read_bytes(), len(compiled)) == (whole, count)


def test_a_failure_to_compile_is_said_once_and_costs_no_result(monkeypatch, said):
    monkeypatch.setattr(calls, "sweep", lambda *_: "no text of LLVM's")
    for factor in (2, 3):
        found, jaxpr = total(factor)
        assert found == 512 * factor
        assert "ffi_call" not in str(jaxpr)
    (warning,) = said()
    assert "failed to compile (RuntimeError: LLVM IR parsing error" in warning


def test_the_installed_xla_is_known_and_an_unknown_one_gets_no_kernels(monkeypatch, said):
    assert linker.interface() in linker.INTERFACES
    assert calls.enabled()
    monkeypatch.setattr(linker, "interface", lambda: (0, 99))
    monkeypatch.setattr(linker, "host", linker.host.__wrapped__)
    assert not calls.enabled()
    assert total(4)[0] == 2048
    (warning,) = said()
    assert "version 0.99 of XLA's interface" in warning


def test_xla_checks_the_version_that_the_handler_states(monkeypatch, said):
    linker.host()
    monkeypatch.setattr(linker, "INTERFACES", ((0, 99), *linker.INTERFACES))
    assert total(5)[0] == 2560
    (warning,) = said()
    assert "0.99" in warning


@pytest.mark.parametrize(("quota", "threads"), [(1, 1), (3, 3), (64, 8)])
def test_threads_keep_to_the_quota_and_do_not_change_the_result(monkeypatch, quota, threads):
    """The last asks for more threads than XLA's pool may have."""
    monkeypatch.setattr(dask.system, "cpu_count", lambda: quota)
    found, jaxpr = total(1, (128, 32, 32))
    assert found == 8 * 128 * 32 * 32
    assert [np.asarray(sizes)[4] for sizes in jaxpr.consts] == [threads]


def test_linking_survives_gaps_that_lie_gigabytes_apart():
    """Linux fills the highest gap first. Here, gaps of one page alternate with 3 GiB of mappings,
    which take no memory."""
    code = """
import mmap
from fem.kernels import linker
text = '''
@one = private constant double 1.0
define ptr @handler() { ret ptr @one }
'''
code, held = linker._compile(text), []
def reserve(more=0):
    return mmap.mmap(-1, mmap.PAGESIZE + more, mmap.MAP_PRIVATE, prot=0)
held += [reserve(3 * 2**30) for _ in range(9)] + [reserve() for _ in range(20_000)]
for attempt in range(4):
    held += [reserve() for _ in range(100)]
    for gap, scan in [(reserve(), reserve(3 * 2**30)) for _ in range(8)]:
        gap.close()
        held.append(scan)
    held.append(linker._link(f"attempt{attempt}", code))
print("linked")
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "linked\n", done.stderr
