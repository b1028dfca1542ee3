"""`tqc init` and `tqc solve`."""

import json
from pathlib import Path

import click

import tqc_jax
from tqc_jax.cli.image_options import Read, image_options, say_cell
from tqc_jax.cli.shared import engine_option, json_option, say, study_option, tqc_option
from tqc_jax.errors import InputError


@click.command()
@click.argument("file", default="study.toml")
def init(file: str) -> None:
    """Write a commented study file to edit."""
    tqc_jax.write_template(file)
    say(f"Wrote {file}. Edit it, then: tqc solve IMAGE --study {file}")


@click.command()
@click.argument("image")
@study_option
@engine_option
@tqc_option
@click.option("--fields", metavar="OUT", help="Write the last increment (.vtu) or all (.xdmf).")
@click.option("--plot", metavar="OUT", help="Draw the curves (.png, .svg or .pdf).")
@click.option("--csv", metavar="OUT", help="Write the curves.")
@json_option
@image_options
def solve(
    image: str,
    study: str,
    engine: str | None,
    tqc: float | None,
    fields: str | None,
    plot: str | None,
    csv: str | None,
    as_json: bool,
    read: Read,
) -> None:
    """Load an image, and print stress, plastic work and temperature rise."""
    from tqc_jax.images import to_cell

    resolved, labels = tqc_jax.load_study(study), read(image)
    cell = to_cell(labels, resolved)
    _check_outputs([fields, plot, csv], [image, study])
    if plot and Path(plot).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"a plot is written as .png, .svg or .pdf, not as {plot}")
    say_cell(labels, cell, resolved)
    tqc_jax.cache_compiled_code()
    result = tqc_jax.solve(cell, resolved, engine, tqc, fields or False, progress=True)
    click.echo(json.dumps(result.to_dict()) if as_json else result)
    if csv:
        result.write_csv(csv)
    if plot:
        result.plot(plot)


def _check_outputs(outputs: list[str | None], inputs: list[str]) -> None:
    """Refuse a path that cannot be written before the solve, not after it."""
    for path in map(Path, filter(None, outputs)):
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(f"cannot write {path}: it is a folder, or its folder does not exist")
        if path.resolve() in [Path(name).resolve() for name in inputs]:
            raise InputError(f"{path} is an input of this command; choose another name")


COMMANDS = [init, solve]
