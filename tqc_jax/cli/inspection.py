"""`tqc inspect`."""

import json
from pathlib import Path
from typing import Any

import click

import tqc_jax
from tqc_jax.cli.image_options import Read, given_image_options, image_options, size_origin
from tqc_jax.cli.shared import json_option, say
from tqc_jax.errors import InputError
from tqc_jax.files.outputs import PLOT, Output, check_outputs
from tqc_jax.messages import by

_MAX_LABELS_SHOWN = 40


@click.command()
@click.argument("path")
@image_options
@click.option("--plot", metavar="OUT", help="Draw the image: a 3D view and its middle slices.")
@json_option
def inspect(path: str, read: Read, plot: str | None, as_json: bool) -> None:
    """Describe an image, a folder of slices, a dataset or a run."""
    if summary := Path(path).is_dir() and _folder_summary(Path(path)):
        if plot or given_image_options():
            raise InputError(f"{path} is no image, so --plot and the image options do not apply")
        click.echo(json.dumps(summary) if as_json else "\n".join(_outline(summary)))
        return
    check_outputs(Output(plot, PLOT), inputs=[path])
    image = read(path)
    check_outputs(Output(plot, PLOT), inputs=image.files)
    facts = tqc_jax.describe_image(image)
    click.echo(json.dumps(facts) if as_json else "\n".join(_image_lines(facts, size_origin(image))))
    if plot:
        from tqc_jax.images.pictures import plot_image

        plot_image(image, plot)
        say(f"Wrote {plot}")


def _folder_summary(path: Path) -> dict[str, Any] | None:
    """That of a dataset or a run; None for a folder of slices."""
    from tqc_jax.images.formats import slices

    if any(path.glob("*.json")):  # as both have; slices are spared their imports
        from tqc_jax.dataset.store import is_dataset
        from tqc_jax.learning.run import is_run

        if is_dataset(path):
            return tqc_jax.open_dataset(path).summary()
        if is_run(path):
            return tqc_jax.open_run(path).summary()
    if not slices.files_in(path, slices.SUFFIXES):
        raise InputError(f"{path} is a folder, but neither a dataset nor a run, and has no slices")
    return None


def _outline(summary: dict[str, Any], indent: str = "") -> list[str]:
    def text(value: Any) -> str:
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(text, value))}]"
        return f"{value:.6g}" if isinstance(value, float) else str(value)

    lines, width = [], max(map(len, map(str, summary)), default=0)
    for key, value in summary.items():
        if isinstance(value, dict) and value:
            lines += [f"{indent}{key}", *_outline(value, indent + "  ")]
        else:
            lines.append(f"{indent}{key!s:{width}}  {text(value)}")
    return lines


def _image_lines(facts: dict[str, Any], origin: str) -> list[str]:
    size = f"{by(facts['voxel_size_mm'])} mm ({origin})" if facts["voxel_size_mm"] else origin
    lines = [f"array       {facts['array']}"] if facts["array"] else []
    lines += [f"shape       {by(facts['shape'])} (x, y, z)", f"voxel size  {size}", ""]
    lines.append(f"{'label':>8} {'voxels':>12} {'fraction':>9}")
    for label, voxels in list(facts["counts"].items())[:_MAX_LABELS_SHOWN]:
        name = facts["names"].get(label, "")
        lines.append(f"{label:8} {voxels:12} {facts['fractions'][label]:9.2%}  {name}".rstrip())
    if (hidden := len(facts["counts"]) - _MAX_LABELS_SHOWN) > 0:
        lines.append(f"and {hidden} more labels; --json gives all")
    return lines


COMMANDS: list[click.Command] = [inspect]
