"""`tqc generate`, `tqc dataset` and `tqc verify`."""

import time
from typing import Any

import click

import tqc_jax
from tqc_jax.cli.image_options import Read, given_image_options, image_options
from tqc_jax.cli.shared import engine_option, force_option, say, study_option
from tqc_jax.errors import InputError
from tqc_jax.files.outputs import Output, check_outputs
from tqc_jax.messages import by, listed

_FAILURES_SHOWN = 5
_FIELDS = ("work", "temperature", "stress")


def _voxels(ctx: click.Context, option: click.Parameter, value: str | None) -> list[int] | None:
    return [click.INT(part, option, ctx) for part in value.split(",")] if value else None


@click.command()
@click.argument("out")
@study_option
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Default: 0.")
@click.option("--index", type=click.IntRange(0), default=0, metavar="N", help="Default: 0.")
@force_option
def generate(out: str, study: str, seed: int, index: int, force: bool) -> None:
    """Write one of the microstructures that `tqc dataset` would make, as .npy, .vti or .inp."""
    from tqc_jax.images import to_cell
    from tqc_jax.images.generation import generate_image
    from tqc_jax.simulation.export import EXPORT
    from tqc_jax.study.vary import draw

    resolved = tqc_jax.load_study(study)
    check_outputs(Output(out, EXPORT, force), inputs=resolved.files)
    values = draw(resolved.vary, seed, index)
    own = resolved.at(values)
    image = generate_image(own, seed, index)
    remarks = tqc_jax.export(image, out, own, force=force)
    cell = to_cell(image, own)
    holds = [] if cell.orientations is None else [f"{len(cell.orientations)} grains"]
    if cell.phase.any() or not holds:
        holds.append(f"{(cell.phase > 0).mean():.1%} particles")
    say(
        f"Wrote {out}: sample {index} of study {own.name}, {by(cell.phase.shape)} voxels with "
        f"{' and '.join(holds)}"
    )
    for name, value in zip(resolved.vary, values, strict=True):
        say(f"  {name} = {value:.6g}")
    for remark in remarks:
        say(remark)


class _DatasetCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """The word after --fields is its value only if it names a field; else it is a path.

        Once the folder has been given, any plain name is taken for the field of a law.
        """

        def is_field(name: str) -> bool:
            return name in _FIELDS or (name.isidentifier() and not args[0].startswith("-"))

        following = (word.split(",")[0].lower() for word in [*args[1:], ""])
        spelt = [
            "--fields=work" if word == "--fields" and not is_field(after) else word
            for word, after in zip(args, following, strict=False)
        ]
        return super().parse_args(ctx, spelt)


@click.command(cls=_DatasetCommand)
@click.argument("out")
@click.argument("more_images", nargs=-1, metavar="")
@study_option
@engine_option
@click.option("--count", type=int, metavar="N", help="Samples. Default: 3474, or all the images.")
@click.option("--seed", default=0, metavar="N", help="Of all that is drawn. Default: 0.")
@click.option("--workers", type=int, metavar="N", help="Default: one per core, or per GPU.")
@click.option("--scheduler", metavar="ADDRESS", help="Use an existing Dask cluster.")
@click.option(
    "--fields",
    metavar="[temperature,stress]",
    help="Also store each voxel's final plastic work, and the fields named, also a law's.",
)
@click.option(
    "--images", multiple=True, metavar="PATH...", help="Image files, a folder, or a list file."
)
@click.option("--subvolume", callback=_voxels, metavar="N|X,Y,Z", help="Cut the images into boxes.")
@click.option("--stride", callback=_voxels, metavar="N|X,Y,Z", help="Default: boxes side by side.")
@image_options
def dataset(
    out: str,
    more_images: tuple[str, ...],
    study: str,
    images: tuple[str, ...],
    subvolume: list[int] | None,
    stride: list[int] | None,
    read: Read,
    **options: Any,
) -> None:
    """Solve many microstructures and store them. Run again, it continues."""
    from tqc_jax.study import voxel_size

    start, resolved, samples = time.monotonic(), tqc_jax.load_study(study), None
    if images:
        paths = [*images, *more_images]
        samples = tqc_jax.image_set(paths, resolved, read=read, subvolume=subvolume, stride=stride)
        size = by(voxel_size(samples.study))
        say(f"{len(samples)} samples with voxels of {size} mm")
        for phase in samples.study.phase:
            say(f"  labels {listed(phase.labels or ())} → {phase.name}")
    elif more_images:
        raise InputError(
            f"what is {more_images[0]}? Image files need --images, "
            f"and --fields takes {', '.join(_FIELDS)}"
        )
    elif subvolume or stride or given_image_options():
        raise InputError("the options that read or cut images need --images")
    made = tqc_jax.make_dataset(out, resolved, images=samples, progress=True, **options)
    click.echo(
        f"{out}: {len(made.done)} of {made.count} samples done (study {made.study.name}, "
        f"engine {made.attributes['engine']}); this run took {time.monotonic() - start:.0f} s"
    )
    for warning in made.warnings():
        say(f"Warning: {warning}")
    if failures := made.failures:
        for i, reason in list(failures.items())[:_FAILURES_SHOWN]:
            say(f"sample {i}: {reason}")
        raise click.ClickException(
            f"{len(failures)} samples failed; `tqc inspect {out}` lists them"
        )


@click.command()
@click.argument("dataset")
@engine_option
@click.option("--count", type=click.IntRange(1), default=5, help="Samples to solve. Default: 5.")
@click.option("--seed", type=click.IntRange(0), help="Of their choice. Default: new each time.")
def verify(dataset: str, engine: str | None, count: int, seed: int | None) -> None:
    """Solve a few samples of a dataset again, and compare."""
    tqc_jax.cache_compiled_code()
    result = tqc_jax.verify(dataset, count, engine, seed)
    click.echo(f"study {result.study}, engine {result.engine}: differences, as shares of the peak")
    for check in result.solved + result.inconsistent[:_FAILURES_SHOWN]:
        verdict = "ok" if check.passed else f"DIFFERS by more than {check.allowed:g}"
        click.echo(f"sample {check.id:<6} {check.array:<24} {check.difference:.1e}  {verdict}")
    if result.failed:
        ids = sorted({check.id for check in result.failed})
        raise click.ClickException(
            f"{len(ids)} of the samples differ by more than is allowed; "
            f"the first is sample {ids[0]}"
        )
    click.echo(f"{dataset} is verified to {result.tolerance:g}")


COMMANDS = [generate, dataset, verify]
