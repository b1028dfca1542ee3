"""The `tqc` command. Its modules import only click up front, so that `--help` is instant."""

import atexit
import gc
from typing import Any

import click

from tqc_jax.cli import (
    calibration,
    datasets,
    export,
    hardening,
    inspection,
    learning,
    search,
    simulation,
)
from tqc_jax.cli.shared import laws_option, run

_OBJECTS_PER_COLLECTION = 200_000
_LARGEST_REUSED_BYTES = 31 * 2**20
_WITHOUT_LAWS = ("init", "hardening")


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        # Importing and tracing make millions of objects that stay. Searching them for cycles, also
        # at exit, would take a fifth of a short command's time.
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        atexit.register(gc.freeze)
        # Each increment of a solve frees its scratch arrays, and faulting them in again takes time.
        # Once glibc has seen a block this large freed, it keeps up to twice as much for reuse.
        bytes(_LARGEST_REUSED_BYTES)
        return run(lambda: click.Group.invoke(self, ctx))


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tqc-jax")
def main() -> None:
    """Plastic heating of voxel microstructures: solve, learn, predict."""


for _module in (simulation, datasets, learning, search, inspection, export, hardening, calibration):
    for _command in _module.COMMANDS:
        main.add_command(_command if _command.name in _WITHOUT_LAWS else laws_option(_command))
