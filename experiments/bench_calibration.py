"""Calibration against SciPy's finite differences around `solve`, and the cost of a gradient.

python experiments/bench_calibration.py [fit | gradient | coverage]
"""

import contextlib
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.optimize import least_squares

import tqc_jax
from tqc_jax.materials.record import Test

NOISE = {"stress_mpa": 1.0, "temperature_rise_k": 0.01}
# Name: the truth, and the start.
PARAMETERS = {
    "ferrite.youngs_modulus_mpa": (200e3, 180e3),
    "ferrite.hardening.yield_mpa": (300, 250),
    "ferrite.hardening.q_mpa": (150, 200),
    "ferrite.hardening.b": (30, 20),
    "martensite.hardening.yield_mpa": (800, 950),
    "martensite.hardening.q_mpa": (400, 300),
    "martensite.hardening.b": (100, 70),
    "heat.tqc": (0.85, 0.7),
}
TRUTH, START = np.array(list(PARAMETERS.values()), float).T
# About the root of the solver's tolerance, which balances its error against the curvature.
STEP = 0.01


class Reached(Exception):
    pass


def study(values: np.ndarray) -> tqc_jax.Study:
    steel = {"youngs_modulus_mpa": 200e3, "poisson_ratio": 0.3, "density_kg_m3": 7850}
    steel |= {"specific_heat_j_kg_k": 460}
    voce = {"law": "voce", "yield_mpa": 300, "q_mpa": 100, "b": 10}
    phases = [steel | {"name": name, "hardening": voce} for name in ("ferrite", "martensite")]
    keys = {"name": "bench", "load": {"strain": [0.02, -0.02], "increments": 20}, "phase": phases}
    return tqc_jax.Study.of(keys).replace(dict(zip(PARAMETERS, values.tolist(), strict=True)))


def cell(edge: int) -> np.ndarray:
    """35 % martensite, in islands."""
    field = gaussian_filter(
        np.random.default_rng(0).normal(size=(edge,) * 3), edge / 10, mode="wrap"
    )
    return (field > np.quantile(field, 0.65)).astype(np.uint8)


def measured(exact: tqc_jax.Solution, seed: int) -> Test:
    rng = np.random.default_rng(seed)
    stress, rise = (rng.normal(getattr(exact, key), noise) for key, noise in NOISE.items())
    return Test(Path("synthetic"), exact.strain, stress, None, rise, True, False, ())


def timed(label: str, function: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter(), time.process_time()
    result = jax.block_until_ready(function())
    seconds, cpu = time.perf_counter() - start[0], time.process_time() - start[1]
    print(f"{label}: {seconds:.2f} s ({cpu:.2f} s of CPU)", flush=True)
    return result, seconds


def fit() -> None:
    image = cell(20)
    test = measured(timed("first solve", lambda: tqc_jax.solve(image, study(TRUTH)))[0], 0)

    def calibrate() -> Any:
        return tqc_jax.calibrate(test, study(START), list(PARAMETERS), image)

    def residuals(x: np.ndarray) -> np.ndarray:
        found = tqc_jax.solve(image, study(x * START))
        pairs = zip(NOISE.items(), (test.stress_mpa, test.temperature_k), strict=True)
        return np.concatenate(
            [(getattr(found, key) - data) / noise for (key, noise), data in pairs]
        )

    timed("calibrate, with compiling", calibrate)
    result, ours = timed("calibrate", calibrate)
    values, errors = (
        np.array(list(own.values())) for own in (result.parameters, result.standard_errors)
    )
    misfit = np.sum(residuals(values / START) ** 2)
    print(result, f"χ² = {misfit:.2f}", sep="\n")
    print("(fitted − true)/error:", ((values - TRUTH) / errors).round(2))

    seen = []

    def until_as_good(x: np.ndarray) -> np.ndarray:
        found = residuals(x)
        seen.append(found @ found)
        if seen[-1] < misfit + 0.1:
            raise Reached
        return found

    def differences() -> None:
        """SciPy knows the noise, and is stopped as soon as it has reached the same misfit."""
        high = np.where(np.array(list(PARAMETERS)) == "heat.tqc", 1 / START, np.inf)
        with contextlib.suppress(Reached):
            least_squares(until_as_good, START / START, bounds=(0, high), diff_step=STEP, ftol=1e-4)

    theirs = timed("finite differences", differences)[1]
    print(f"χ² = {min(seen):.2f} in {len(seen)} solves, and {theirs / ours:.1f} times as long")


def gradient() -> None:
    image = cell(20)
    model = tqc_jax.parametrize(image, study(TRUTH), ["ferrite", "martensite", "heat"])
    slope = jax.jit(jax.grad(lambda x: model(x).temperature_rise_k[-1]))
    for label in (", with compiling", ""):
        solve = timed(f"solve{label}", lambda: tqc_jax.solve(image, study(TRUTH)))[1]
        both = timed(f"gradient{label}", lambda: slope(model.values))[1]
    print(f"the gradient by {len(model.names)} parameters costs {both / solve:.1f} solves")


def coverage(draws: int = 50) -> None:
    image, free = cell(4), [name for name in PARAMETERS if not name.endswith(".b")]
    fixed = np.array([name not in free for name in PARAMETERS])
    exact, start = tqc_jax.solve(image, study(TRUTH)), study(np.where(fixed, TRUTH, START))
    scores = []
    for seed in range(draws):
        found = tqc_jax.calibrate(measured(exact, seed), start, free, image)
        scores.append(
            [(found.parameters[n] - PARAMETERS[n][0]) / found.standard_errors[n] for n in free]
        )
    inside = np.abs(scores) < 1.96
    print(dict(zip(free, inside.mean(0).tolist(), strict=True)))
    print(f"95 % intervals cover the truth in {inside.mean():.1%} of {inside.size} cases")


if __name__ == "__main__":
    tqc_jax.cache_compiled_code()
    {"fit": fit, "gradient": gradient, "coverage": coverage}[(sys.argv[1:] or ["fit"])[0]]()
