"""What periodic.py and field.py share."""

import json
import shutil
import time
from pathlib import Path
from typing import Any

import click
import numpy as np

import tqc_jax
from tqc_jax.dataset.samples import Samples
from tqc_jax.learning.inputs.batch import Batch, over
from tqc_jax.learning.metrics import errors, learned_points
from tqc_jax.learning.models import PACKAGED
from tqc_jax.learning.run import Run
from tqc_jax.learning.surrogate import Surrogate

PUBLISHED = Path(__file__).resolve().parent / "published"
DATASET = PUBLISHED / "dataset"


def group(name: str, text: str) -> click.Group:
    """Commands whose results go to experiments/published/NAME/COMMAND.json."""
    main = click.Group(help=text, callback=tqc_jax.cache_compiled_code)

    @main.result_callback()
    def publish(results: Any) -> None:
        path = PUBLISHED / name / f"{click.get_current_context().invoked_subcommand}.json"
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(results, indent=2, ensure_ascii=False) + "\n")
        click.echo(path.read_text(), nl=False)

    return main


def packaged_again(model: str, dataset: str | Path) -> tuple[Run, float]:
    """A packaged model, trained anew, and the CPU seconds that this took."""
    shutil.rmtree(PACKAGED[model], ignore_errors=True)
    start = time.process_time()
    run = tqc_jax.train(model, dataset, PACKAGED[model])
    shutil.rmtree(run.path / "checkpoints", ignore_errors=True)
    (run.path / ".lock").unlink(missing_ok=True)
    return run, round(time.process_time() - start, 1)


def prediction_ms(model: str, count: int) -> dict[str, float]:
    """The CPU time for a familiar RVE, alone and among `count`: the best of five."""
    surrogate = tqc_jax.load_surrogate(model)
    samples = tqc_jax.open_dataset(DATASET).samples(np.arange(2 * count))
    images = samples.phase[surrogate.assess(Batch.of(samples))[1]][:count]

    def milliseconds(batch: np.ndarray) -> float:
        start = time.process_time()
        surrogate.predict(batch)
        return 1e3 * (time.process_time() - start) / len(batch)

    return {f"ms_each_of_{n}": min(milliseconds(images[:n]) for _ in range(5)) for n in (1, count)}


def measure(surrogate: Surrogate, samples: Samples) -> dict[str, Any]:
    """The bare model's errors at the learned points, and how many its bounds cover; and the
    largest error of the samples that `predict` would not hand to the solver."""

    def assessed(batch: Batch) -> tuple[Any, np.ndarray]:
        curves, trusted = surrogate.assess(batch)
        return curves.per_image(), trusted

    found, trusted = over(samples, assessed)
    rise_k, bound_k = found["temperature_rise_k"], found["error_bound_k"]
    points = np.s_[:, learned_points(samples.study)]
    covered = np.abs(rise_k - samples.temperature_rise_k) <= bound_k
    rest = errors(rise_k[trusted][points], samples.temperature_rise_k[trusted][points])
    pairs = zip(rise_k[points], samples.temperature_rise_k[points], strict=True)
    each = [errors(*pair)["max_relative_error"] for pair in pairs]
    return {
        "samples": len(samples),
        **errors(rise_k[points], samples.temperature_rise_k[points]),
        "relative_error_of_99_percent": np.quantile(each, 0.99),
        "handed_to_the_solver": int((~trusted).sum()),
        "max_relative_error_of_the_rest": rest["max_relative_error"],
        "stress_rmse_mpa": np.sqrt(np.mean((found["stress_mpa"] - samples.stress_mpa) ** 2)),
        "coverage": covered[points].mean(),
        "coverage_of_all_increments": covered.mean(),
        "median_bound_k": np.median(bound_k[points]),
    }
