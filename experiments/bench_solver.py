"""Times both engines against FANS on one core, at an accuracy of 1e-4 in plastic work.

For each RVE, FANS runs at a range of settings, and its fastest that holds the accuracy counts.
The engines run at their defaults. Needs `FANS` on the PATH: `make bench` sees to that.
"""

import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import click
import fans
import numpy as np

import tqc_jax
from tqc_jax.study import Study

ACCURACY = 1e-4
SEED = 2027
# FANS knows no tables, so the paper's phases harden linearly here.
STUDY = tqc_jax.load_study("paper").replace(
    heat={"tqc_slope": 0.0},
    solver={"tolerance": ACCURACY},
    phase=[
        phase.model_dump() | {"hardening": [(σ, 0.0), (151 * σ, 1.0)]}
        for phase, σ in zip(tqc_jax.load_study("paper").phase, (40.0, 120.0), strict=True)
    ],
)
# Each case: its changes to the study, and the hard fractions of its RVEs.
CASES: dict[str, tuple[dict, list[float]]] = {
    "tension": ({}, [0.04, 0.09, 0.14]),
    "shear": ({"load": {"component": "xy"}}, [0.1]),
    "5%": ({"load": {"strain": [0.05]}}, [0.1]),
    "64": ({"microstructure": {"shape": 64}}, [0.1]),
}


def rve(study: Study, fraction: float) -> np.ndarray:
    return tqc_jax.generate(study.replace(microstructure={"fraction": fraction}), SEED)


def ours(image: np.ndarray, study: Study, engine: str) -> tuple[float, np.ndarray]:
    """The best of some warm solves, in seconds, and the plastic work."""
    tqc_jax.solve(image, study.replace(load={"strain": [1e-5], "increments": 1}), engine)
    seconds = []
    for _ in range(3 if image.size < 10**5 else 1):
        start = time.perf_counter()
        work = tqc_jax.solve(image, study, engine).plastic_work_j
        seconds.append(time.perf_counter() - start)
    return min(seconds), work


def error(work: np.ndarray, exact: np.ndarray) -> float:
    return np.abs(work - exact).max() / exact.max()


def fastest_fans(
    image: np.ndarray, study: Study, exact: np.ndarray, line_searches: int, tolerance: float
) -> tuple[float, fans.Setting]:
    """Double or halve the tolerance until the loosest one that holds the accuracy is known."""
    held: dict[fans.Setting, float] = {}
    missed = False
    while not (held and missed) and 1e-3 < tolerance < 1e4:
        setting = fans.Setting(tolerance, line_searches)
        seconds, work = fans.run(image, study, setting)
        if error(work, exact) <= ACCURACY:
            held[setting], tolerance = seconds, 2 * tolerance
        else:
            missed, tolerance = True, tolerance / 2
    return min((seconds, setting) for setting, seconds in held.items())


def compare(name: str) -> None:
    changes, fractions = CASES[name]
    study = STUDY.replace(**changes)
    for fraction in fractions:
        image = rve(study, fraction)
        exact = tqc_jax.solve(
            image, study.replace(solver={"tolerance": 3e-6}), "jax"
        ).plastic_work_j
        tuned, setting = fastest_fans(image, study, exact, 1, 40 if name == "5%" else 5)
        row = [name, f"{fraction:.0%}", f"{tuned:.2f} s at {setting.tolerance:g} N"]
        if name == "tension":
            # One secant step in the line search is FANS's fastest; five is its default.
            default, setting = fastest_fans(image, study, exact, 5, setting.tolerance)
            row.append(f"{default:.2f} s at {setting.tolerance:g} N")
        else:
            row.append("")
        for engine in ("dolfinx", "jax"):
            seconds, work = ours(image, study, engine)
            row.append(f"{seconds:.3f} s, {tuned / seconds:.1f}×, error {error(work, exact):.0e}")
        print("|", " | ".join(row), "|", flush=True)


def scaling(edge: int) -> str:
    """A table row for one solve. In a process of its own, the peak memory is that solve's."""
    tqc_jax.cache_compiled_code()
    study = STUDY.replace(microstructure={"shape": edge})
    seconds, _ = ours(rve(study, 0.1), study, "jax")
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    per_voxel = f"{1e6 * seconds / edge**3:.0f} µs | {peak / edge**3:.0f} B"
    return f"| {edge}³ | {seconds:.1f} s | {peak / 1e9:.2f} GB | {per_voxel} |"


@click.command()
@click.argument("cases", nargs=-1, type=click.Choice([*CASES, "scaling"]))
def main(cases: tuple[str, ...]) -> None:
    """Run the named cases, or all of them."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    tqc_jax.cache_compiled_code()
    cases = cases or (*CASES, "scaling")
    print("| Case | Hard | FANS, fastest | FANS, default line search | dolfinx | jax |")
    print("|---|---|---|---|---|---|")
    for name in cases:
        if name in CASES:
            compare(name)
    if "scaling" in cases:
        print("\n| Grid | jax engine | Peak memory | Time per voxel | Memory per voxel |")
        print("|---|---|---|---|---|")
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            for row in pool.map(scaling, (64, 128)):
                print(row, flush=True)


if __name__ == "__main__":
    main()
