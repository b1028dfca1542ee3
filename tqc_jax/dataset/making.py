"""Making or continuing a dataset: workers solve blocks of samples, and this process stores them."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from dask.system import CPU_COUNT
from distributed import Client, KilledWorker, as_completed
from tqdm import tqdm

from tqc_jax import engines
from tqc_jax.dataset import cluster
from tqc_jax.dataset.solving import Job, Outcome, block_size, solve_block
from tqc_jax.dataset.store import Dataset, is_dataset, open_dataset
from tqc_jax.dataset.writer import Recipe, check_folder, writing
from tqc_jax.errors import InputError
from tqc_jax.images.collection import ImageSet
from tqc_jax.microstructure import check_packing
from tqc_jax.study import Study
from tqc_jax.study_file import load_study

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
    fields: bool = False,
    progress: bool = False,
) -> Dataset:
    """Solve the first `count` samples that the dataset at `out` lacks, and return it.

    Samples are generated from the study and seed (3474 by default), or are those of an
    `image_set`, whose study then holds. Failed solves do not raise: see `Dataset.failures`.
    Workers are new processes, so a script calls this under `if __name__ == "__main__"`.
    """
    out, study = Path(out), images.study if images else load_study(study)
    study = study.replace(
        microstructure={"voxel_size_mm": study.microstructure.voxel_size_mm or 1.0}
    )
    most = len(images) if images else MAX_COUNT
    count = (len(images) if images else PAPER_COUNT) if count is None else count
    if not 1 <= count <= most or seed < 0 or (workers is not None and workers < 1):
        raise InputError(f"count must be 1 to {most}, the seed at least 0, and workers at least 1")
    if scheduler and workers:
        raise InputError("an existing scheduler has its own workers; leave the number out")
    if engine is None and is_dataset(out):
        engine = open_dataset(out).attributes["engine"]
    job = Job(study, seed, engine if scheduler and engine else engines.choose(engine), fields)
    recipe = Recipe(*job, images.sources if images else None)
    check_folder(out, recipe)
    if not scheduler:
        gpus = engines.gpu_count() if job.engine == "jax" else 0
        fitting = engines.check_memory(
            job.engine, study.microstructure.shape, study.solver.precision, workers or 1
        )
        workers = workers or min(gpus or CPU_COUNT, fitting)
    if not images:
        check_packing(study)

    with contextlib.ExitStack() as stack:
        if scheduler:
            client = stack.enter_context(cluster.existing(scheduler))
        writer = stack.enter_context(writing(out, recipe, count))
        dataset = open_dataset(out)
        if images:
            _check_unchanged(dataset, images)
        missing = ~np.isin(np.arange(count), dataset.done)
        if missing.any():
            if workers:
                client = stack.enter_context(cluster.local(min(workers, missing.sum()), gpus))
            elif progress and not client.nthreads():
                print("Waiting for the scheduler's first worker.", file=sys.stderr)
            done = count - missing.sum()
            bar = tqdm(
                total=count,
                initial=done,
                unit="RVE",
                smoothing=0.02,
                disable=not progress,
                mininterval=0.5 if sys.stderr.isatty() else 10,
            )
            stack.enter_context(bar)
            groups = images.groups if images else range(count)
            for outcome in _outcomes(client, job, missing, images):
                writer.add(outcome._replace(values=outcome.values | {"group": groups[outcome.id]}))
                bar.update()
    return open_dataset(out)


def _outcomes(
    client: Client, job: Job, missing: np.ndarray, images: ImageSet | None
) -> Iterator[Outcome]:
    """Solve the missing samples, with only a few tasks per worker under way at a time."""
    size = client.submit(block_size, job, pure=False).result()
    starts = iter(np.unique(np.flatnonzero(missing) // size) * size)
    running, blocks = as_completed(loop=client.loop), {}

    def fill() -> None:
        limit = 3 * max(sum(client.nthreads().values()), 1)
        while len(blocks) < limit and (start := next(starts, None)) is not None:
            ids = range(start, min(start + size, len(missing)))
            given = [images[i] for i in ids] if images else None
            future = client.submit(solve_block, job, ids, size, given, pure=False)
            blocks[future] = ids
            running.add(future)

    fill()
    for future in running:
        ids = blocks.pop(future)
        try:
            outcomes = future.result()
        except KilledWorker:
            outcomes = [
                Outcome(i, {}, "each worker that tried it died; is memory short?") for i in ids
            ]
        fill()
        yield from (outcome for outcome in outcomes if missing[outcome.id])


def _check_unchanged(dataset: Dataset, images: ImageSet) -> None:
    """A file may have changed under its name, or be cropped otherwise than before."""
    ids = dataset.done[dataset.done < len(images)]
    per_read = max(2**26 // np.prod(images.study.microstructure.shape), 1)
    for start in range(0, len(ids), per_read):
        part = ids[start : start + per_read]
        for i, stored in zip(part, dataset.read("phase", part), strict=True):
            if not np.array_equal(stored, images[i]):
                raise InputError(
                    f"{images.sources[i]} differs from sample {i} of {dataset.path}, which was "
                    "made from it; choose another folder"
                )
