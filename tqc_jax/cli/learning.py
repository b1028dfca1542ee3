"""`tqc train`, `tqc predict` and `tqc report`."""

import json
from collections.abc import Callable
from typing import Any

import click

import tqc_jax
from tqc_jax.cli.image_options import Read, image_options, say_cell
from tqc_jax.cli.shared import json_option, say, tqc_option
from tqc_jax.errors import InputError
from tqc_jax.files.outputs import PLOT, Output, check_outputs
from tqc_jax.files.text import naming
from tqc_jax.learning.settings import MODELS
from tqc_jax.messages import table

_TRAINING_OPTIONS = [
    click.option("--epochs", type=int, metavar="N", help="Passes over the data. CNNs: 300."),
    click.option("--learning-rate", type=float, metavar="R", help="CNNs: 2.5e-4."),
    click.option("--batch-size", type=int, metavar="N", help="Over all devices. CNNs: 32."),
    click.option("--seed", type=int, metavar="N", help="Of the start and the order. Default: 0."),
    click.option("--filters", type=int, metavar="N", help="Of each convolution. CNNs: 16."),
    click.option("--train-size", type=int, metavar="N", help="Train on the first N samples only."),
]
_COLUMNS = ("strain", "stress_mpa", "plastic_work_j", "temperature_rise_k", "error_bound_k")


def _to_parameters(_: Any, __: Any, settings: tuple[str, ...]) -> dict[str, float]:
    parameters = {}
    for setting in settings:
        name, _, value = map(str.strip, setting.rpartition("="))
        try:
            number = float(value)
        except ValueError:
            name = ""
        if not name or name in parameters:
            raise click.BadParameter(f"give each name once, as NAME=NUMBER, unlike {setting}")
        parameters[name] = number
    return parameters


set_option = click.option(
    "--set",
    "parameters",
    multiple=True,
    callback=_to_parameters,
    metavar="NAME=VALUE",
    help="A number of the study, such as one of its [vary]. Repeat it for several.",
)
model_option = click.option(
    "--model", metavar="RUN", help="A run folder, or a packaged model: periodic (default) or field."
)


def training_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the keyword arguments of `tqc_jax.train` as options."""
    for option in reversed(_TRAINING_OPTIONS):
        command = option(command)
    return command


@click.command(epilog=f"MODEL is one of {', '.join(MODELS)}.")
@click.argument("model", type=click.Choice(MODELS, case_sensitive=False), metavar="MODEL")
@click.argument("dataset")
@click.option("--out", required=True, metavar="RUN", help="The run folder.")
@training_options
def train(model: str, dataset: str, out: str, **options: Any) -> None:
    """Train a surrogate on a dataset, or continue an interrupted training."""
    tqc_jax.cache_compiled_code()
    run = tqc_jax.train(model, dataset, out, **options)
    metrics = run.metrics
    counts = "{train} training, {validation} validation and {test} test samples"
    epochs = f", {run.settings.epochs} epochs" if run.settings.epochs else ""
    click.echo(
        f"{model} on study {run.study.name}{epochs}, {metrics['seconds']:.1f} s\n"
        f"{counts.format_map(metrics['samples'])}; "
        f"{metrics['left_out']} left out as unfinished or failed\n"
        f"test MSE       {metrics['test']['mse_k2']:.3e} K²\n"
        f"test RMSE      {metrics['test']['rmse_k']:.3e} K\n"
        f"largest error  {metrics['test']['max_error_k']:.3e} K; "
        f"relative, {100 * metrics['test']['max_relative_error']:.2f} %\n"
        f"{_field_errors(metrics['test'])}parity plot    {run.parity_plot}"
    )


def _field_errors(test: dict[str, float]) -> str:
    return "".join(
        f"{label:15}{100 * test[f'{key}_mean_relative_error']:.2f} % on average; "
        f"at most {100 * test[f'{key}_max_relative_error']:.2f} %\n"
        for key, label in (("work_field", "work field, L2"), ("hot_spot", "hot spot"))
        if f"{key}_mean_relative_error" in test
    )


@click.command()
@click.argument("images", nargs=-1, required=True, metavar="IMAGE...")
@model_option
@tqc_option
@set_option
@click.option("--fields", metavar="OUT", help="Write one image's fields, as .vtu.")
@click.option("--plot", metavar="OUT", help="Draw one image's curves and any fields.")
@json_option
@image_options
def predict(
    images: tuple[str, ...],
    model: str | None,
    tqc: float | None,
    parameters: dict[str, float],
    fields: str | None,
    plot: str | None,
    as_json: bool,
    read: Read,
) -> None:
    """Predict the heating of images with a surrogate."""
    from tqc_jax.learning.answers.curves import FIELDS, no_fields

    if (fields or plot) and len(images) > 1:
        raise InputError(f"--fields and --plot take one image, not {len(images)}")
    check_outputs(Output(fields, FIELDS), Output(plot, PLOT), inputs=images)
    tqc_jax.cache_compiled_code()
    surrogate = tqc_jax.load_surrogate(model or ("field" if fields else None))
    if fields and not surrogate.has_fields:
        raise no_fields(surrogate.model)
    cells, described = [], set()
    for path in images:
        image = read(path)
        cell = surrogate.cell(image)
        with naming(path):
            surrogate.check_image(cell, tqc)
        if (kind := (cell.phase.shape, cell.voxel_size_mm, *cell.label_map)) not in described:
            described.add(kind)
            say_cell(image, cell, surrogate.image_study)
        cells.append(cell)
    curves = surrogate.predict(cells, tqc, parameters)
    for path, record in zip(images, curves.records(), strict=True):
        click.echo(json.dumps({"image": path, **record}) if as_json else _table(path, record))
    for out, write in ((fields, curves.write_fields), (plot, curves.plot)):
        if out:
            write(out)
            say(f"Wrote {out}")


def _table(path: str, record: dict[str, Any]) -> str:
    heading = "# {}: study {study}, β1 = {tqc:g}, by {method}".format(path, **record)
    heading += "".join(f", {k} = {v:g}" for k, v in record.get("parameters", {}).items())
    if "hot_spot_rise_k" in record:
        heading += f"; hot spot {record['hot_spot_rise_k']:.4g} K"
    known = [name for name in _COLUMNS if name in record and None not in record[name]]
    return f"{heading}\n{table({name: record[name] for name in known})}"


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@click.option("--out", required=True, metavar="DIR", help="For the page, figures and tables.")
@click.option("--dataset", metavar="PATH", help="Where the runs' dataset is, if it has moved.")
def report(runs: tuple[str, ...], out: str, dataset: str | None) -> None:
    """Compare runs with the baselines and the paper, on one HTML page."""
    tqc_jax.cache_compiled_code()
    click.echo(tqc_jax.report(runs, out, dataset=dataset))


COMMANDS = [train, predict, report]
