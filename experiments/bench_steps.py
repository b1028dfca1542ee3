"""Step control on one core: its cost where fixed steps are right, and its gain elsewhere."""

from pathlib import Path

import numpy as np
from timing import SEED, row, timed, use_cores

import tqc_jax
from tqc_jax import Solution, Study
from tqc_jax.images import ImageLike

CASES = Path(__file__).parents[1] / "tests" / "physics-cases"
CURVES = ("strain_tensor", "stress_tensor_mpa", "plastic_work_j", "temperature_rise_k")


def error(found: Solution, right: Solution) -> float:
    """The largest error of any curve, as a share of its peak, where `right` has its results."""
    every = len(found.strain) // len(right.strain)
    pairs = [(getattr(found, key)[every - 1 :: every], getattr(right, key)) for key in CURVES]
    return max(np.abs(own - exact).max() / np.abs(exact).max() for own, exact in pairs)


def uniform(study: Study, parts: int) -> Study:
    """The study with each increment cut into equal, fixed steps."""
    legs = study.load.legs[: len(study.load.legs) // study.load.cycles]
    steps = [
        leg.step.model_dump() | {"increments": parts * leg.increments, "duration_s": leg.duration_s}
        for leg in legs
    ]
    return study.replace(load={"step": steps}, solver={"steps": "fixed"})


def converged(image: ImageLike, study: Study) -> Solution:
    return tqc_jax.solve(image, study.replace(solver={"step_tolerance": 1e-4}))


def overhead() -> None:
    row("Study", "Fixed", "Its error", "Controlled", "Its error", "Cost", heading=True)
    for name in ("dual-phase", "copper"):
        study = tqc_jax.load_study(name)
        image = tqc_jax.generate(study, SEED)
        right = converged(image, study)
        runs = [timed(image, study.replace(solver={"steps": s})) for s in ("fixed", "controlled")]
        cells = [(f"{seconds:.2f} s", f"{error(result, right):.2%}") for seconds, result in runs]
        row(name, *cells[0], *cells[1], f"{runs[1][0] / runs[0][0]:.2f}×")


def gain() -> None:
    """Uniform steps are multiplied until they are as accurate, or take ten times as long."""
    row("Case", "Controlled", "Its error", "Uniform steps", "Time", "Error", "Ratio", heading=True)
    for case in sorted(CASES.glob("time-*")):
        image, study = case / "image.npy", tqc_jax.load_study(case / "study.toml")
        right, (seconds, result) = converged(image, study), timed(image, study, repeats=2)
        goal, parts = error(result, right), 1
        while True:
            theirs, found = timed(image, fixed := uniform(study, parts), repeats=1)
            if (left := error(found, right)) <= goal or theirs > 10 * seconds:
                break
            parts = int(parts * np.clip(min(left / goal, 11 * seconds / theirs), 1.1, 100)) + 1
        ours, ratio = (f"{seconds:.2f} s", f"{goal:.3%}"), f"{theirs / seconds:.0f}×"
        row(case.name, *ours, fixed.load.count, f"{theirs:.1f} s", f"{left:.2%}", ratio)


if __name__ == "__main__":
    use_cores(1)
    overhead()
    gain()
