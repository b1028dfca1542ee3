"""Runs gathered by their test set, each group with its baselines."""

import dataclasses
import functools
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tqc_jax.analysis import paper
from tqc_jax.analysis.descriptors import Descriptor, describe
from tqc_jax.dataset.samples import Samples, Split
from tqc_jax.dataset.store import open_dataset
from tqc_jax.errors import InputError
from tqc_jax.learning.baselines import CLASSES, Baseline
from tqc_jax.learning.metrics import errors, learned_points
from tqc_jax.learning.run import Run
from tqc_jax.learning.settings import BASELINES, Settings
from tqc_jax.study import Study


class Entry(NamedTuple):
    """One trained model in a comparison."""

    name: str
    model: str
    settings: Settings
    train_size: int
    seconds: float
    validation_mse_k2: float
    history: np.ndarray  # (epoch, 4), as `Run.history`; no rows for a baseline
    predicted_k: np.ndarray  # (test sample, learned point)
    field_errors: Mapping[str, float] = {}


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Models that share a test set. The first entry is the one whose errors are analysed."""

    split: Split
    entries: list[Entry]

    @property
    def study(self) -> Study:
        return self.split.test.study

    @property
    def strain(self) -> np.ndarray:
        """(test sample, learned point)."""
        return self.split.test.strain[:, learned_points(self.study)]

    @property
    def computed_k(self) -> np.ndarray:
        return _learned(self.split.test)

    @functools.cached_property
    def descriptors(self) -> dict[str, Descriptor]:
        """Of the test samples."""
        return describe(self.split.test)

    @property
    def ranked(self) -> list[Entry]:
        return sorted(self.entries, key=lambda entry: self.errors(entry)["mse_k2"])

    def errors(self, entry: Entry) -> dict[str, float]:
        return errors(entry.predicted_k, self.computed_k)

    def departures(self, entry: Entry) -> list[str]:
        return paper.departures(self.study, entry.settings, entry.train_size)

    def table(self) -> list[dict[str, Any]]:
        """The counterpart of the paper's Table 1, from the most accurate model to the least."""
        rows = []
        for entry in self.ranked:
            row = {
                "name": entry.name,
                "model": entry.model,
                "training_samples": entry.train_size,
                "epochs": entry.settings.epochs or None,
                **self.errors(entry),
                **entry.field_errors,
                "seconds": entry.seconds,
            }
            if reported := paper.RESULTS.get(entry.model):
                row |= {f"paper_{name}": value for name, value in reported.items()}
                row["not_comparable_because"] = "; ".join(self.departures(entry))
            rows.append(row)
        return rows


def compare(runs: Sequence[Run], dataset: str | Path | None = None) -> list[Comparison]:
    """One comparison for each test set among the runs. `dataset` replaces their recorded one."""
    samples_at = functools.cache(lambda path: open_dataset(path).samples(lazy=True))
    groups: dict[str, Comparison] = {}
    for name, run in _named(runs).items():
        entry = _entry(name, run)
        if dataset is None and not run.dataset_path.exists():
            raise InputError(
                f"the dataset of {run.path} is no longer at {run.dataset_path}; "
                "say where it is with --dataset"
            )
        split = run.split(samples_at(dataset or run.dataset_path))
        groups.setdefault(split.test.fingerprint(), Comparison(split, [])).entries.append(entry)
    for group in groups.values():
        given = {e.model for e in group.entries if e.train_size == len(group.split.train)}
        taken = {entry.name for entry in group.entries}
        for model in BASELINES:
            if model not in given:
                name = f"{model} (all samples)" if model in taken else model
                group.entries.append(_baseline_entry(name, model, group.split))
    return list(groups.values())


def baseline(model: str, split: Split) -> Baseline:
    return CLASSES[model].trained(model, split.train, split.validation)


def _named(runs: Sequence[Run]) -> dict[str, Run]:
    """Each run once, under its folder's name, or its path where two names are the same."""
    unique = {run.path.resolve(): run for run in runs}
    counts = Counter(path.name for path in unique)
    named = {}
    for path, run in unique.items():
        name = path.name if counts[path.name] == 1 else str(run.path)
        named[name if run.model in name else f"{name} ({run.model})"] = run
    return named


def _entry(name: str, run: Run) -> Entry:
    # A run that is being extended still has the results of its earlier, finished settings.
    metrics = run.metrics
    settings = run.settings._replace(epochs=metrics["settings"].get("epochs", 0))
    return Entry(
        name,
        run.model,
        settings,
        metrics["samples"]["train"],
        metrics["seconds"],
        metrics["validation"]["mse_k2"],
        run.history[: settings.epochs],
        run.read_arrays("test.npz")["predicted_k"],
        {k: v for k, v in metrics["test"].items() if k.startswith(("work_field", "hot_spot"))},
    )


def _baseline_entry(name: str, model: str, split: Split) -> Entry:
    start = time.perf_counter()
    surrogate = baseline(model, split)
    seconds = time.perf_counter() - start
    mse = errors(surrogate.evaluate(split.validation), _learned(split.validation))["mse_k2"]
    history, predicted_k = np.empty((0, 4)), surrogate.evaluate(split.test)
    return Entry(name, model, Settings(), len(split.train), seconds, mse, history, predicted_k)


def _learned(samples: Samples) -> np.ndarray:
    return samples.temperature_rise_k[:, learned_points(samples.study)]
