"""What a worker does. It touches no file of the dataset, so it needs no shared disk."""

import math
from typing import Any, NamedTuple

import numpy as np

from fem.errors import ConvergenceError
from tqc_jax.dataset import cluster, layout
from tqc_jax.dataset.recipe import Recipe
from tqc_jax.errors import InputError
from tqc_jax.images import Cell
from tqc_jax.images.generation import generate_cell
from tqc_jax.images.particles import draw_tqc
from tqc_jax.laws import registry
from tqc_jax.simulation import engines, resources
from tqc_jax.simulation.solution import Solution
from tqc_jax.simulation.solver import solve_many
from tqc_jax.study import Study, vary

# Voxels per task: enough that scheduling costs little, and on a GPU enough to fill it.
_TASK_VOXELS = {"cpu": 2**12, "gpu": 2**21}
_MOST_PER_TASK = {"cpu": 8, "gpu": 1024}


class SampleResult(NamedTuple):
    id: int
    values: dict[str, Any]  # a row for each of the dataset's arrays
    failure: str | None = None


class _Sample(NamedTuple):
    id: int
    parameters: np.ndarray
    study: Study
    cell: Cell
    tqc: float


def block_size(recipe: Recipe, laws: bytes) -> int:
    """How many samples make one task on this worker. `InputError` if it cannot solve them."""
    _start(laws)
    shape = recipe.study.microstructure.shape
    per_voxel = engines.bytes_per_voxel(recipe.study, engines.choose(recipe.engine))
    resources.check_memory(per_voxel, shape, engine=recipe.engine)
    device = "gpu" if recipe.engine == "jax" and resources.gpu_count() else "cpu"
    voxels = min(_TASK_VOXELS[device], resources.free_bytes(device == "gpu") / per_voxel)
    return min(max(int(voxels // math.prod(shape)), 1), _MOST_PER_TASK[device])


def solve_block(
    recipe: Recipe, ids: range, cells: list[Cell] | None, laws: bytes
) -> list[SampleResult]:
    """Solve the samples `ids`, which are the given cells or else are generated."""
    _start(laws)
    samples, outcomes = [], []
    for at, i in enumerate(ids):
        try:
            samples.append(_sample(recipe, i, cells[at] if cells else None))
        except InputError as error:
            outcomes.append(SampleResult(i, {}, str(error)))
    # Only samples of one study can be solved side by side.
    for batch in (
        [[sample] for sample in samples] if recipe.study.vary or not samples else [samples]
    ):
        given, tqcs = [s.cell for s in batch], [s.tqc for s in batch]
        solved = solve_many(given, batch[0].study, recipe.engine, tqcs, bool(recipe.fields))
        for sample, result in zip(batch, solved, strict=True):
            if isinstance(result, ConvergenceError):
                outcomes.append(SampleResult(sample.id, {}, str(result)))
            else:
                outcomes.append(SampleResult(sample.id, _row(recipe, sample, result)))
    return outcomes


def stored_results(recipe: Recipe, solution: Solution) -> dict[str, np.ndarray]:
    """What a dataset keeps of a solution, by the arrays' names."""
    values = {name: np.asarray(getattr(solution, name), float) for name in layout.results(recipe)}
    for key in layout.fields(recipe):
        assert solution.fields is not None
        values[layout.VOXEL + key] = np.asarray(solution.fields[key], np.float32)
    return values


def _sample(recipe: Recipe, index: int, cell: Cell | None) -> _Sample:
    parameters = vary.draw(recipe.study.vary, recipe.seed, index)
    study = recipe.study.at(parameters)
    cell = cell or generate_cell(study, recipe.seed, index)
    return _Sample(index, parameters, study, cell, draw_tqc(study, recipe.seed, index))


def _row(recipe: Recipe, sample: _Sample, solution: Solution) -> dict[str, Any]:
    given = sample._asdict() | sample.cell._asdict()
    inputs = {name: given[name] for name in layout.arrays(recipe) if name in given}
    return inputs | stored_results(recipe, solution)


def _start(laws: bytes) -> None:
    """Prepare a worker, which someone else may have started, and give it the user's laws."""
    registry.unpack(laws)
    cluster.set_worker_environment()
    engines.cache_compiled_code()
