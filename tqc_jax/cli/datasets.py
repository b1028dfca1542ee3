"""`tqc dataset` and `tqc verify`."""

import click

COMMANDS: list[click.Command] = []
