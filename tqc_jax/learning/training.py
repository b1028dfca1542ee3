"""Training any model: from a dataset to a finished run folder."""

import logging
import os
import time
from pathlib import Path
from typing import Any

import numpy as np

from tqc_jax.arguments import positive_number, whole_number
from tqc_jax.dataset.samples import Split
from tqc_jax.dataset.store import Dataset, open_dataset
from tqc_jax.errors import InputError
from tqc_jax.files.differences import differences
from tqc_jax.files.folders import check_folder
from tqc_jax.files.locks import contents, exclusive
from tqc_jax.files.versions import library_versions
from tqc_jax.learning.answers.voxels import field_errors
from tqc_jax.learning.figures.parity import save_parity_plot
from tqc_jax.learning.inputs.batch import over
from tqc_jax.learning.metrics import errors, learned_points
from tqc_jax.learning.models import model_class
from tqc_jax.learning.run import FORMAT, Run, is_run, open_run
from tqc_jax.learning.settings import Settings
from tqc_jax.learning.surrogate import Surrogate

_log = logging.getLogger(__name__)


def train(
    model: str | Any,
    dataset: str | Path | Dataset,
    out: str | Path,
    *,
    epochs: int | None = None,
    learning_rate: float | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    filters: int | None = None,
    train_size: int | None = None,
) -> Run:
    """Train a model, by name or as a Flax module, on a dataset, into the run folder `out`.

    An option left at None takes the model's default. `train_size` keeps only the first samples of
    the training split. Called again, it continues an interrupted run and skips a finished one.
    """
    kind = model_class(model)
    model = model if isinstance(model, str) else type(model).__name__
    if not isinstance(out, str | Path):
        raise InputError(f"out names the run folder, and cannot be a {type(out).__name__}")
    options = _resolve(
        kind,
        model,
        epochs=epochs,
        learning_rate=learning_rate,
        batch_size=batch_size,
        seed=seed,
        filters=filters,
    )
    source = open_dataset(dataset)
    samples = source.samples(lazy=True)
    whole = samples.split()
    size = len(whole.train) if train_size is None else train_size
    if size not in range(2, len(whole.train) + 1):
        raise InputError(
            f"--train-size must be from 2 to the training split's {len(whole.train)}, not {size}"
        )
    split = whole._replace(train=whole.train[: int(size)])
    if not split.train.temperature_rise_k.any():
        raise InputError("no training sample heats up, so there is nothing to learn")
    identity = kind.check_training(model, split.train, Settings(**options))
    for warning in source.warnings():
        _log.warning(f"Warning: {warning}.")

    out, fractions = Path(out), over(split.train, lambda batch: batch.fractions)
    record = {
        "format": FORMAT,
        "model": model,
        **identity,
        "study": samples.study.name,
        "settings": options | {"train_size": int(size)},
        "fraction_range": [fractions.min(0).tolist(), fractions.max(0).tolist()],
        "dataset": {
            "path": os.path.relpath(source.path.resolve(), out.resolve()),
            "fingerprint": samples.fingerprint(),
            "samples": len(samples),
            "left_out": source.left_out,
        },
    }
    if _is_finished(kind, out, record):
        _log.warning("%s is finished already.", out)
        return Run(out)
    check_folder(out).mkdir(parents=True, exist_ok=True)
    with exclusive(out):
        run = Run(out)
        # Another process may have used the folder between the first look and the lock.
        if not _is_finished(kind, out, record):
            run.write_json("run.json", record)
            run.write_json("study.json", samples.study.to_stored())
            ids = {part: members.ids.tolist() for part, members in split._asdict().items()}
            unused = whole.train.ids[len(split.train) :].tolist()
            run.write_json("split.json", ids | {"unused": unused}, indent=None)
            _fit_and_test(kind, run, split)
    return run


def _resolve(kind: type[Surrogate], model: str, **options: float | None) -> dict[str, Any]:
    """The model's own options, with the given ones checked and put in place of its defaults."""
    resolved = dict(kind.defaults)
    for name, value in options.items():
        if value is None:
            continue
        if name not in resolved:
            raise InputError(f"{_flag(name)} does not apply to the model {model}")
        elif name == "learning_rate":
            resolved[name] = positive_number(_flag(name), value)
        else:
            resolved[name] = whole_number(_flag(name), value, int(name != "seed"), 2**31 - 1)
    return resolved


def _is_finished(kind: type[Surrogate], out: Path, record: dict[str, Any]) -> bool:
    """Whether `out` holds this very run, finished. Raise if it holds anything but its beginning."""
    if not is_run(out):
        # A kill during the first write leaves its scratch folder.
        if out.exists() and (not out.is_dir() or set(contents(out)) - set(out.glob(".writing-*"))):
            raise InputError(f"{out} holds something other than a run; choose another --out")
        return False
    run = open_run(out)
    old = run.record
    kept = {name: value for name, value in old["settings"].items() if name in record["settings"]}
    changed = differences(kept, record["settings"])
    causes = [
        f"{_flag(name)} {before}, not {now}"
        for name, before, now in changed
        if not (name == "epochs" and kind.extendable and (before or 0) < now)
    ]
    if old["model"] != record["model"]:
        causes = [f"the model {old['model']}, not {record['model']}"]
    elif old["dataset"]["fingerprint"] != record["dataset"]["fingerprint"]:
        data = "{samples} samples, fingerprint {fingerprint}".format_map
        causes = [f"another dataset ({data(old['dataset'])}, not {data(record['dataset'])})"]
    elif not kind.continues(old, record):
        causes = [f"a module {old['model']} that computes something else"]
    if causes:
        raise InputError(f"{out} holds a run with {' and '.join(causes)}; choose another --out")
    return run.finished and not changed


def _fit_and_test(kind: type[Surrogate], run: Run, split: Split) -> None:
    points = learned_points(run.study)
    earlier_seconds, start = run.history[:, 1].sum(), time.perf_counter()
    weights = kind.fit(run, split.train, split.validation)
    seconds = earlier_seconds + time.perf_counter() - start
    surrogate = kind(run.model, run.study, run.settings, weights)

    def measure(predicted_k: np.ndarray, part: str) -> dict[str, float]:
        return errors(predicted_k, getattr(split, part).temperature_rise_k[:, points])

    validation = measure(surrogate.evaluate(split.validation), "validation")
    if not run.settings.epochs:
        fitted = measure(surrogate.evaluate(split.train), "train")
        run.write_history([(1, seconds, fitted["mse_k2"], validation["mse_k2"])])
    predicted_k = surrogate.evaluate(split.test)
    computed_k = split.test.temperature_rise_k[:, points]
    run.write_arrays("weights.npz", weights)
    test = {"ids": split.test.ids, "predicted_k": predicted_k, "computed_k": computed_k}
    run.write_arrays("test.npz", test)
    save_parity_plot(
        run.parity_plot, f"{run.model}, study {run.study.name}", computed_k, predicted_k
    )
    metrics = {
        **{key: run.record[key] for key in ("format", "model", "study", "settings")},
        "samples": {part: len(members) for part, members in split._asdict().items()},
        "left_out": run.record["dataset"]["left_out"],
        "points": computed_k.shape[1],
        "seconds": round(seconds, 3),
        "validation": validation,
        "test": measure(predicted_k, "test")
        | (field_errors(surrogate.bare, split.test) if surrogate.has_fields else {}),
        "versions": library_versions("flax", "optax", "scikit-learn"),
    }
    run.write_json("metrics.json", metrics)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
