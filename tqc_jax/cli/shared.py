"""What the commands have in common: options, messages and exit statuses."""

from collections.abc import Callable
from typing import Any

import click

from fem.errors import ConvergenceError
from tqc_jax.errors import InputError

study_option = click.option(
    "--study",
    default="paper",
    show_default=True,
    metavar="S",
    help="A study file, or a packaged study: paper, late-yield, dual-phase, copper.",
)
engine_option = click.option(
    "--engine",
    type=click.Choice(["dolfinx", "jax"]),
    help="Default: jax, the faster one.",
)
tqc_option = click.option(
    "--tqc", type=float, metavar="B", help="β1. Default: the middle of the study's range."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
force_option = click.option("--force", is_flag=True, help="Replace an existing output file.")


def _load_laws(context: click.Context, option: click.Parameter, files: tuple[str, ...]) -> None:
    for file in files:
        from tqc_jax.laws.registry import load_file

        load_file(file)


laws_option = click.option(
    "--laws",
    metavar="FILE.py",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False),
    callback=_load_laws,
    expose_value=False,
    help="Run a Python file that registers laws of your own.",
)


def say(message: str) -> None:
    """Messages go to stderr; stdout is for results."""
    click.echo(message, err=True)


def run(command: Callable[[], Any]) -> Any:
    """Run a command. A user's mistake exits with 2, a failed computation with 1."""
    try:
        return command()
    except BrokenPipeError:
        raise
    except (InputError, OSError, ConvergenceError) as error:
        say(f"Error: {error}")
        raise click.exceptions.Exit(1 if isinstance(error, ConvergenceError) else 2) from None
