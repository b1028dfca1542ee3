"""The figures of docs/surrogate.md and docs/design.md: a command for each.

Each prints its results and writes them to experiments/published/periodic.
"""

import json
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

import click
import numpy as np
from periodic_images import unfamiliar_images

import tqc_jax
from tqc_jax.dataset.samples import Samples
from tqc_jax.learning.metrics import errors, learned_points
from tqc_jax.learning.run import Run
from tqc_jax.learning.surrogate import PACKAGED_RUN, Surrogate
from tqc_jax.study import voxel_size

PUBLISHED = Path(__file__).resolve().parent / "published"
DATASET, RESULTS = PUBLISHED / "dataset", PUBLISHED / "periodic"
BASELINES = ("fraction", "two-point")


@click.group(help=__doc__)
def main() -> None:
    tqc_jax.cache_compiled_code()


@main.result_callback()
def publish(results: Any) -> None:
    text = json.dumps(results, indent=2, ensure_ascii=False) + "\n"
    RESULTS.mkdir(parents=True, exist_ok=True)
    (RESULTS / f"{click.get_current_context().invoked_subcommand}.json").write_text(text)
    click.echo(text, nl=False)


@main.command()
def package() -> dict[str, Any]:
    """Train the packaged model on the published dataset, in place of the present one."""
    shutil.rmtree(PACKAGED_RUN, ignore_errors=True)
    start = time.process_time()
    run = tqc_jax.train("periodic", DATASET, PACKAGED_RUN)
    cpu_seconds = round(time.process_time() - start, 1)
    shutil.rmtree(run.path / "checkpoints")
    return {"cpu_seconds": cpu_seconds, **on_test_set(run, DATASET)}


@main.command()
def sizes() -> dict[int, Any]:
    """The test error against the size of the training set."""
    return {size: compare(DATASET, size) for size in (30, 100, 300, 1000)}


@main.command()
@click.argument("datasets", nargs=-1, required=True)
def studies(datasets: tuple[str, ...]) -> dict[str, Any]:
    """The test error on datasets of other studies."""
    return {Path(dataset).name: compare(dataset) for dataset in datasets}


@main.command()
@click.argument("dataset")
def fresh(dataset: str) -> dict[str, Any]:
    """The packaged model's error and coverage on a dataset of another seed."""
    surrogate, samples = tqc_jax.load_surrogate(), tqc_jax.open_dataset(dataset).samples()
    solved = surrogate.predict(samples.phase).method != surrogate.model
    return measure(surrogate, samples) | {"solved_by_default": int(solved.sum())}


@main.command()
def unfamiliar() -> dict[str, Any]:
    """What the packaged model does with images unlike its training data."""
    surrogate, results = tqc_jax.load_surrogate(), {}
    points = learned_points(surrogate.study)
    for name, image in unfamiliar_images(seed=0).items():
        answer = surrogate.predict(image)
        bare = surrogate.estimate(image[None], (1, 1, 1), answer.tqc)
        computed_k = tqc_jax.solve(image, "paper", "jax").temperature_rise_k[points]
        error_k = np.abs(bare.temperature_rise_k[0, points] - computed_k)
        assert bare.error_bound_k is not None
        results[name] = {
            "method": answer.method[0],
            "bare_max_relative_error": (error_k / computed_k).max(),
            "bare_error_over_bound": (error_k / bare.error_bound_k[0, points]).max(),
        }
    return results


@main.command()
def designs() -> dict[str, Any]:
    """Designs, beside the published RVEs within 0.25 percentage points of their fraction."""
    samples, results = tqc_jax.open_dataset(DATASET).samples(), {}
    fractions, per_tqc = (
        samples.phase.mean((1, 2, 3)),
        samples.temperature_rise_k[:, -1] / samples.tqc,
    )
    trend = np.polynomial.Polynomial.fit(fractions, per_tqc, 3)
    for fraction in (0.05, 0.1):
        for goal, best in (("max", np.max), ("min", np.min)):
            start = time.process_time()
            design = tqc_jax.design(fraction, goal)
            near = np.abs(fractions - fraction) <= 0.0025
            moved = per_tqc[near] - trend(fractions[near]) + trend(fraction)
            results[f"{goal} {fraction}"] = {
                "cpu_seconds": round(time.process_time() - start, 1),
                "design_k": design.temperature_rise_k,
                "random_mean_k": design.random_k.mean(),
                "best_screened_k": design.best_screened_k,
                "published_rves": int(near.sum()),
                "best_published_k": best(moved) * design.solution.tqc,
            }
            if (fraction, goal) == (0.1, "max"):
                design.plot(RESULTS / "design.png")
    return results


@main.command()
def speed() -> dict[str, float]:
    """The time to predict an RVE, alone and in a batch: the best of five. Pin it to one core."""
    surrogate = tqc_jax.load_surrogate()
    images = tqc_jax.open_dataset(DATASET).samples(np.arange(512)).phase

    def milliseconds(batch: np.ndarray) -> float:
        start = time.perf_counter()
        surrogate.predict(batch)
        return 1e3 * (time.perf_counter() - start) / len(batch)

    return {f"ms_each_of_{n}": min(milliseconds(images[:n]) for _ in range(5)) for n in (1, 512)}


def measure(surrogate: Surrogate, samples: Samples) -> dict[str, Any]:
    """The bare model's errors at the learned points, and how many its bounds cover."""
    curves = surrogate.estimate(samples.phase, voxel_size(samples.study), samples.tqc)
    assert curves.error_bound_k is not None and curves.stress_mpa is not None
    points = np.s_[:, learned_points(samples.study)]
    covered = np.abs(curves.temperature_rise_k - samples.temperature_rise_k) <= curves.error_bound_k
    return {
        "samples": len(samples),
        **errors(curves.temperature_rise_k[points], samples.temperature_rise_k[points]),
        "stress_rmse_mpa": np.sqrt(np.mean((curves.stress_mpa - samples.stress_mpa) ** 2)),
        "coverage": covered[points].mean(),
        "coverage_of_all_increments": covered.mean(),
        "median_bound_k": np.median(curves.error_bound_k[points]),
    }


def on_test_set(run: Run, dataset: str | Path) -> dict[str, Any]:
    """`measure` of a run, and its error with the head switched off."""
    surrogate = tqc_jax.load_surrogate(run)
    test = run.split(tqc_jax.open_dataset(dataset).samples()).test
    results = measure(surrogate, test)
    surrogate.weights["head_scale"][:] = 0
    return results | {"rmse_k_without_head": measure(surrogate, test)["rmse_k"]}


def compare(dataset: str | Path, train_size: int | None = None) -> dict[str, Any]:
    """Train `periodic` and the baselines on one split, and measure them on its test set."""
    with tempfile.TemporaryDirectory() as folder:
        periodic, *baselines = (
            tqc_jax.train(model, dataset, Path(folder, model), train_size=train_size)
            for model in ("periodic", *BASELINES)
        )
        results = {run.model: run.metrics["test"] for run in baselines}
        return {"periodic": on_test_set(periodic, dataset)} | results


if __name__ == "__main__":
    main()
