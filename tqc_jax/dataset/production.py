"""Making or continuing a dataset: workers solve blocks of samples, and this process stores them."""

import contextlib
import operator
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from dask.system import CPU_COUNT
from distributed import Client, Future, KilledWorker, as_completed
from tqdm import tqdm

from tqc_jax.arguments import whole_number
from tqc_jax.dataset import cluster
from tqc_jax.dataset.recipe import Recipe, kept_fields
from tqc_jax.dataset.store import Dataset, is_dataset, open_dataset
from tqc_jax.dataset.tasks import SampleResult, block_size, solve_block
from tqc_jax.dataset.writer import check_folder, writing
from tqc_jax.errors import InputError
from tqc_jax.images.collection import ImageSet
from tqc_jax.images.generation import generate_cell
from tqc_jax.images.particles import check_packing
from tqc_jax.laws import registry
from tqc_jax.messages import by
from tqc_jax.progress import progress_bar
from tqc_jax.simulation import engines, quantities, resources
from tqc_jax.study import Study, voxel_size
from tqc_jax.study.file import load_study

PAPER_COUNT = 3474
MAX_COUNT = 10**7


def make_dataset(
    out: str | Path,
    study: Study | str | Path = "paper",
    *,
    count: int | None = None,
    seed: int = 0,
    engine: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    images: ImageSet | None = None,
    fields: bool | str | Iterable[str] = False,
    progress: bool = False,
) -> Dataset:
    """Solve the first `count` samples that the dataset at `out` lacks, and return it.

    Samples are generated from the study and seed (3474 by default), or are those of an
    `image_set`, whose study then holds. `fields=True` keeps each voxel's final work, and the
    names "temperature" and "stress" keep these too. Failed solves do not raise: see
    `Dataset.failures`, and `Dataset.warnings()`.
    Workers are new processes, so a script calls this under `if __name__ == "__main__"`.
    """
    if not isinstance(out, str | Path):
        raise InputError(f"the dataset's folder comes first, not a {type(out).__name__}")
    if not isinstance(images, ImageSet | None):
        raise InputError("images must be an `image_set(images, study)`")
    out, study = Path(out), images.study if images else load_study(study)
    default, most = (len(images), len(images)) if images else (PAPER_COUNT, MAX_COUNT)
    count = whole_number("the count", default if count is None else count, 1, most)
    seed = whole_number("the seed", seed, 0)
    if workers is not None:
        workers = whole_number("the number of workers", workers, 1)
        if scheduler:
            raise InputError("an existing scheduler has its own workers; give no number of them")
    study = study.replace(microstructure={"voxel_size_mm": voxel_size(study)})
    if is_dataset(out):
        begun = open_dataset(out).recipe
        engine = engine or begun.engine
        study = _continuing(study, begun.study)
    engine = engine if scheduler and engine else engines.choose(engine)
    sources = images.sources if images else None
    kept, results = kept_fields(fields, study), quantities.stored_axes(study)
    recipe = check_folder(out, Recipe(study, seed, engine, kept, sources, results))
    layout = None if scheduler else _local_layout(recipe, workers)
    if not images:
        check_packing(study)
        generate_cell(study)  # What no sample can be made from is refused now.

    with contextlib.ExitStack() as stack:
        if scheduler:
            client = stack.enter_context(cluster.existing(scheduler))
        if images and is_dataset(out):
            _check_unchanged(open_dataset(out), images)
        writer = stack.enter_context(writing(out, recipe, count))
        missing = ~np.isin(np.arange(count), open_dataset(out).done)
        if to_solve := int(missing.sum()):
            if layout:
                client = stack.enter_context(cluster.local(min(layout[0], to_solve), layout[1]))
            elif progress and not client.nthreads():
                print("Waiting for the scheduler's first worker.", file=sys.stderr)
            counter = stack.enter_context(_bar(recipe, count, count - to_solve, progress))
            groups = images.groups if images else range(count)
            for outcome in _outcomes(client, recipe, missing, images):
                writer.add(outcome._replace(values=outcome.values | {"group": groups[outcome.id]}))
                counter.update()
    return open_dataset(out)


def _local_layout(recipe: Recipe, workers: int | None) -> tuple[int, int]:
    """The numbers of workers, by default as many as devices and memory allow, and of GPUs."""
    gpus = resources.gpu_count() if recipe.engine == "jax" else 0
    shape = recipe.study.microstructure.shape
    per_voxel = engines.bytes_per_voxel(recipe.study, recipe.engine)
    workers = workers or gpus or max(min(CPU_COUNT, resources.fitting_workers(per_voxel, shape)), 1)
    resources.check_memory(per_voxel, shape, engine=recipe.engine, workers=workers)
    return workers, gpus


def _bar(recipe: Recipe, total: int, done: int, shown: bool) -> tqdm:
    title = f"study {recipe.study.name}, {by(recipe.study.microstructure.shape)}, {recipe.engine}"
    return progress_bar(
        None, shown, desc=title, total=total, initial=done, unit="RVE", smoothing=0.02
    )


def _outcomes(
    client: Client, recipe: Recipe, missing: np.ndarray, images: ImageSet | None
) -> Iterator[SampleResult]:
    """Solve the missing samples, with only a few tasks per worker under way at a time."""
    recipe = recipe._replace(sources=None)  # The workers need not be sent the list.
    laws = registry.packed(phase.description for phase in recipe.study.phase)
    size = client.submit(block_size, recipe, laws, pure=False).result()
    starts = iter(np.unique(np.flatnonzero(missing) // size) * size)
    running = as_completed(loop=client.loop)
    blocks: dict[Future, range] = {}

    def fill() -> None:
        limit = 3 * max(sum(client.nthreads().values()), 1)
        while len(blocks) < limit and (start := next(starts, None)) is not None:
            ids = range(start, min(start + size, len(missing)))
            given = [images.cell(i) for i in ids] if images else None
            future = client.submit(solve_block, recipe, ids, given, laws, pure=False)
            blocks[future] = ids
            running.add(future)

    fill()
    for future in running:
        ids = blocks.pop(future)
        try:
            outcomes = future.result()
        except KilledWorker:
            outcomes = [
                SampleResult(i, {}, "each worker that tried it died; is memory short?") for i in ids
            ]
        fill()
        yield from (outcome for outcome in outcomes if missing[outcome.id])


def _check_unchanged(dataset: Dataset, images: ImageSet) -> None:
    """A file may have changed under its name, or be cropped otherwise than before."""
    ids = dataset.done[dataset.done < len(images)]
    for part in dataset.samples(ids, lazy=True).parts() if len(ids) else ():
        stored = part.load()
        for row, i in enumerate(part.ids):
            old, new = stored.cell(row), images.cell(i)
            same = np.array_equal(old.phase, new.phase)
            if same and old.orientations is not None and new.orientations is not None:
                same = np.allclose(old.orientations[old.grain], new.orientations[new.grain])
            if not same:
                raise InputError(
                    f"{images.sources[i]} differs from sample {i} of {dataset.path}, which was "
                    "made from it; choose another folder"
                )


def _continuing(study: Study, begun: Study) -> Study:
    """The study with a dataset's own settings wherever it gives none, so that all samples are of
    one kind. If it cannot have them, it is not the dataset's study."""
    names = ["load.kinematics", "solver.element", "solver.steps"]
    names += ["load.component"] * bool(study.load.step)
    unset = [name for name in names if not study.gives(*name.split("."))]
    try:
        return study.replace({name: operator.attrgetter(name)(begun) for name in unset})
    except InputError:
        return study
