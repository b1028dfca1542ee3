"""`tqc train`, `tqc predict` and `tqc report`."""

import click

COMMANDS: list[click.Command] = []
