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
from measuring import DATASET, PUBLISHED, group, measure, packaged_again, prediction_ms
from periodic_images import large_images, unfamiliar_images

import tqc_jax
from tqc_jax.images import Cell
from tqc_jax.learning.inputs.batch import Batch
from tqc_jax.learning.metrics import errors, learned_points
from tqc_jax.learning.periodic.sweeps import LEVELS, WAY_BACK
from tqc_jax.learning.run import Run
from tqc_jax.learning.settings import BASELINES

RESULTS = PUBLISHED / "periodic"

main = group("periodic", __doc__)


@main.command()
def package() -> dict[str, Any]:
    """Train the packaged model on the published dataset, in place of the present one."""
    run, cpu_seconds = packaged_again("periodic", DATASET)
    for name in ("metrics.json", "history.csv"):
        shutil.copyfile(run.path / name, RESULTS / name)
    return {"cpu_seconds": cpu_seconds, **on_test_set(run, DATASET)}


@main.command()
def sizes() -> dict[int, Any]:
    """The test error against the size of the training set."""
    with tempfile.TemporaryDirectory() as folder:
        runs = {
            size: tqc_jax.train("periodic", DATASET, Path(folder, str(size)), train_size=size)
            for size in (30, 100, 300, 1000)
        }
        return {size: on_test_set(run, DATASET) for size, run in runs.items()}


@main.command()
@click.argument("dataset")
@click.argument("fresh")
def studies(dataset: str, fresh: str) -> dict[str, Any]:
    """Add another study: models trained on DATASET, and judged on FRESH, of another seed."""
    samples, source = tqc_jax.open_dataset(fresh).samples(), tqc_jax.open_dataset(dataset)
    computed_k = samples.temperature_rise_k[:, learned_points(samples.study)]
    results: dict[str, Any] = {
        "dataset": len(source.done),
        "shape": samples.study.microstructure.shape,
    }
    with tempfile.TemporaryDirectory() as folder:
        for model in ("periodic", *BASELINES):
            surrogate = tqc_jax.load_surrogate(tqc_jax.train(model, dataset, Path(folder, model)))
            if model in BASELINES:
                results[model] = errors(surrogate.evaluate(samples), computed_k)
            else:
                levels = len(LEVELS) + len(WAY_BACK) * (surrogate.weights["scheme/back"] < 1)
                sweeps = int(levels * surrogate.weights["scheme/repeats"])
                results[model] = measure(surrogate, samples) | {"sweeps": sweeps}
    return earlier("studies") | {samples.study.name: results}


@main.command()
@click.argument("run", default="periodic")
def unfamiliar(run: str) -> dict[str, Any]:
    """Add what a model of two phases does with images unlike its training data."""
    surrogate = tqc_jax.load_surrogate(run)
    results: dict[str, Any] = {}
    study, points = surrogate.study, learned_points(surrogate.study)
    kinds = [(seed, unfamiliar_images(study, seed)) for seed in range(4)]
    images = {f"{name}, {seed}": image for seed, own in kinds for name, image in own.items()}
    distinct = {image.tobytes(): (name, image) for name, image in images.items()}
    for name, image in [*distinct.values(), *large_images(study).items()]:
        batch = Batch.of_cells(study, [Cell(image, (1, 1, 1))], np.mean(study.heat.tqc))
        curves, trusted = surrogate.assess(batch)
        results[name] = None
        if trusted[0] and curves.error_bound_k is not None:
            computed_k = tqc_jax.solve(image, study, "jax").temperature_rise_k[points]
            error_k = np.abs(curves.temperature_rise_k[0, points] - computed_k)
            results[name] = {
                "max_relative_error": (error_k / computed_k).max(),
                "max_error_over_bound": (error_k / curves.error_bound_k[0, points]).max(),
                "coverage": np.mean(error_k <= curves.error_bound_k[0, points]),
            }
    answered = {name: own for name, own in results.items() if own}
    summary = {
        "images": len(results),
        "coverage_of_the_answered": np.mean([own["coverage"] for own in answered.values()]),
        "answered": answered,
    }
    return earlier("unfamiliar") | {study.name: summary}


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
    """The CPU time to predict an RVE, alone and in a batch. Pin it to one core."""
    return prediction_ms("periodic", 128)


def earlier(command: str) -> dict[str, Any]:
    """A command's results for other studies."""
    path = RESULTS / f"{command}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def on_test_set(run: Run, dataset: str | Path) -> dict[str, Any]:
    test = run.split(tqc_jax.open_dataset(dataset).samples()).test
    return measure(tqc_jax.load_surrogate(run), test)


if __name__ == "__main__":
    main()
