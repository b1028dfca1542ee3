"""Times solves, a dataset and CNN1 on JAX's default device, which is meant to be a GPU.

python experiments/bench_gpu.py solve STUDY EDGE | dataset COUNT | train EPOCHS
"""

import sys
import tempfile
import time
from pathlib import Path

import jax
from timing import SEED, row, timed

import tqc_jax

PUBLISHED = Path(__file__).parent / "published" / "dataset"


def solve(name: str, edge: str) -> None:
    study = tqc_jax.load_study(name).replace(microstructure={"shape": int(edge)})
    image, start = tqc_jax.generate(study, SEED), time.perf_counter()
    seconds, result = timed(image, study, repeats=3 if int(edge) < 128 else 1)
    peak = (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use", 0)
    row(
        f"{name}, {edge}³",
        f"{seconds:.3f} s",
        f"{time.perf_counter() - start:.0f} s in all",
        f"{peak / int(edge) ** 3:.0f} B a voxel",
        f"{result.cg_iterations} CG iterations",
        f"ΔT = {result.temperature_rise_k[-1]:.6g} K",
    )


def dataset(count: str) -> None:
    """The whole call, with its start-up, and the largest difference from the published samples."""
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        made = tqc_jax.make_dataset(Path(scratch, "paper"), count=int(count), engine="jax")
        seconds, ours = time.perf_counter() - start, made.samples(lazy=True).temperature_rise_k
    theirs = tqc_jax.open_dataset(PUBLISHED).samples(lazy=True).temperature_rise_k[: len(ours)]
    difference = (abs(ours - theirs).max(1) / theirs.max(1)).max()
    row(f"{len(ours)} RVEs", f"{seconds:.0f} s", f"difference {difference:.1e}")


def train(epochs: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        run = tqc_jax.train("cnn1", PUBLISHED, Path(scratch, "cnn1"), epochs=int(epochs))
        rmse_k = run.read_json("metrics.json")["test"]["rmse_k"]
        row(f"CNN1, {epochs} epochs", f"{time.perf_counter() - start:.0f} s", f"{rmse_k:.2e} K")


if __name__ == "__main__":
    tqc_jax.cache_compiled_code()
    globals()[sys.argv[1]](*sys.argv[2:])
