"""`tqc init` and `tqc solve`."""

import click

import tqc_jax
from tqc_jax.cli.shared import say


@click.command()
@click.argument("file", default="study.toml")
def init(file: str) -> None:
    """Write a commented study file to edit."""
    tqc_jax.write_template(file)
    say(f"Wrote {file}. Edit it, then: tqc solve IMAGE --study {file}")


COMMANDS = [init]
