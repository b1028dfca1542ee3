"""`tqc inspect`, `tqc export` and `tqc hardening`."""

import click

COMMANDS: list[click.Command] = []
