"""`tqc init`, `tqc solve` and `tqc properties`."""

import json
from typing import Any

import click

import tqc_jax
from tqc_jax.cli.image_options import Read, image_options, say_cell
from tqc_jax.cli.shared import engine_option, json_option, say, study_option, tqc_option
from tqc_jax.files.outputs import PLOT, TABLE, Output, check_outputs
from tqc_jax.messages import listed


@click.command()
@click.argument("file", default="study.toml")
@click.option("--like", metavar="NAME", help="Copy a packaged study, such as dual-phase.")
def init(file: str, like: str | None) -> None:
    """Write a commented study file to edit."""
    tqc_jax.write_template(file, like)
    say(f"Wrote {file}. Edit it, then: tqc solve IMAGE --study {file}")


@click.command()
@click.argument("image")
@study_option
@engine_option
@tqc_option
@click.option("--fields", metavar="OUT", help="Write the last increment (.vtu) or all (.xdmf).")
@click.option("--plot", metavar="OUT", help="Draw the curves (.png, .svg or .pdf).")
@click.option("--plot-field", metavar="OUT", help="Draw a field on the cell.")
@click.option("--field", metavar="NAME", help="Which. Default: the temperature, and any grains.")
@click.option("--csv", metavar="OUT", help="Write the curves.")
@click.option("--energy", is_flag=True, help="Add the locked energy and the cell's own β.")
@click.option("--sensitivity", is_flag=True, help="Rank the parameters by their effect on ΔT.")
@click.option("--devices", type=click.IntRange(1), metavar="N", help="Share the grid among N GPUs.")
@json_option
@image_options
def solve(
    image: str,
    study: str,
    engine: str | None,
    tqc: float | None,
    fields: str | None,
    plot: str | None,
    plot_field: str | None,
    field: str | None,
    csv: str | None,
    energy: bool,
    sensitivity: bool,
    devices: int | None,
    as_json: bool,
    read: Read,
) -> None:
    """Load an image, and print stress, plastic work and temperature rise."""
    from tqc_jax.images import to_cell
    from tqc_jax.simulation.field_files import FIELDS
    from tqc_jax.simulation.fields import check_drawable

    resolved, labels = tqc_jax.load_study(study), read(image)
    cell = to_cell(labels, resolved)
    outputs = [
        Output(fields, FIELDS),
        Output(csv, TABLE),
        Output(plot, PLOT),
        Output(plot_field, PLOT),
    ]
    check_outputs(*outputs, inputs=[*cell.files, *resolved.files])
    field = field or ("temperature_rise_k" if cell.grain is None else "grains")
    check_drawable(field, cell.grain is not None, resolved.law_fields)
    say_cell(labels, cell, resolved)
    tqc_jax.cache_compiled_code()

    def show(result: "tqc_jax.Solution", ranking: Any = None) -> None:
        more = {"sensitivity": ranking.to_dict()} if ranking else {}
        text = f"{result}\n{ranking}" if ranking else result
        click.echo(json.dumps(result.to_dict() | more) if as_json else text)
        if csv:
            result.write_csv(csv)
        if plot:
            result.plot(plot)
        if plot_field:
            result.plot_field(field, plot_field)
        if written := [output.path for output in outputs if output.path]:
            say(f"Wrote {listed(written)}")

    try:
        kept = fields or bool(plot_field)
        result = tqc_jax.solve(cell, resolved, engine, tqc, kept, True, energy, devices)
    except tqc_jax.ConvergenceError as error:
        if error.partial:
            show(error.partial)
        raise
    ranking = None
    try:
        if sensitivity:
            say("Differentiating the solve. The first time, this compiles for up to a minute.")
            ranking = tqc_jax.sensitivity(cell, resolved, tqc)
    finally:
        show(result, ranking)


@click.command()
@click.argument("image")
@study_option
@engine_option
@click.option("--yield-surface", metavar="IJ,KL", help="The plane of two stresses, such as xx,yy.")
@click.option("--plot", metavar="OUT", help="Draw that surface, or else Young's modulus.")
@json_option
@image_options
def properties(
    image: str,
    study: str,
    engine: str | None,
    yield_surface: str | None,
    plot: str | None,
    as_json: bool,
    read: Read,
) -> None:
    """Print an image's effective stiffness, conductivity and yield surfaces."""
    from tqc_jax.images import to_cell

    resolved, labels = tqc_jax.load_study(study), read(image)
    cell = to_cell(labels, resolved)
    check_outputs(Output(plot, PLOT), inputs=[*cell.files, *resolved.files])
    say_cell(labels, cell, resolved)
    tqc_jax.cache_compiled_code()
    found = tqc_jax.properties(cell, resolved, engine, yield_surface)
    click.echo(json.dumps(found.to_dict()) if as_json else found)
    if plot:
        found.plot(plot)
        say(f"Wrote {plot}")


COMMANDS = [init, solve, properties]
