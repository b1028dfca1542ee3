"""Solving images under a study."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from fem.convergence import Status
from fem.errors import ConvergenceError
from fem.path import Walk
from fem.step import Record
from tqc_jax.errors import InputError
from tqc_jax.images import Cell, ImageLike, to_cell
from tqc_jax.simulation import (
    elastic,
    engines,
    failures,
    field_files,
    heat,
    model,
    resources,
    summary,
)
from tqc_jax.simulation.fields import Snapshot
from tqc_jax.simulation.solution import Solution
from tqc_jax.study import Study
from tqc_jax.study.file import load_study


def solve(
    image: ImageLike | Cell,
    study: Study | str | Path = "paper",
    engine: str | None = None,
    tqc: float | None = None,
    fields: bool | str | Path = False,
    progress: bool = False,
    energy: bool = False,
    devices: int | None = None,
) -> Solution:
    """Load an image along the study's path.

    `fields=True` keeps the last increment's fields in the result. A path also writes them, as
    .vtu, or those of every increment, as .xdmf. `progress` shows a bar during a long solve.
    `energy` adds the elastic and locked energies and the cell's own β, for six elastic solves.
    `devices` shares the grid among so many; by default several GPUs do if one is too small.

    Raises `InputError` before any work. If an increment has no solution it raises
    `ConvergenceError`, whose `partial` is the result up to there; the fields' file holds that too.
    """
    study, engine = load_study(study), engines.choose(engine)
    β1 = _one_tqc(study, tqc)
    cell = to_cell(image, study)
    path = None if isinstance(fields, bool | None) else fields
    if path is not None:
        field_files.check_fields(path, [*cell.files, *study.files])
    grid, widens = engines.place(model.to_grid(cell, study), study, engine, devices)
    parameters, frames = model.to_parameters(study, cell, β1)
    parameters = parameters._replace(grid=grid)
    records: list[Record] = []
    elastic_energies = []

    with contextlib.ExitStack() as stack:
        write = None if path is None else stack.enter_context(field_files.writer(path))
        using = stack.enter_context(engines.running(engine, parameters.grid))
        walk = Walk.single(parameters, frames, np.dtype(study.precision), using)
        walk.widens = widens
        options = {"unit": "increment", "delay": 3, "leave": False, "disable": not progress}
        for record in stack.enter_context(
            tqdm(walk.follow(model.to_load(study)), total=study.load.count, **options)
        ):
            if failure := failures.past_limit(study, walk, record, len(records)):
                break
            last = Snapshot(study, cell, β1, len(records), walk.parameters, walk.point)
            records.append(record)
            if write:
                write(last, False)
            if energy:
                with walk.precision():
                    elastic_energies.append(float(elastic.energy(walk.parameters, walk.point)))
        else:
            failure = failures.unconverged(study, walk, len(records))
        if failure and not records:
            raise failure
        if write:
            write(last, True)
        result = summary.solution(last, engine, records, bool(fields))
        if energy:
            stiffness = elastic.stiffness(parameters, frames, np.dtype(study.precision), using)
            result = summary.with_energies(result, cell, np.array(elastic_energies), stiffness)
    if failure:
        failure.partial = result
        raise failure
    return result


def solve_many(
    cells: Sequence[Cell],
    study: Study,
    engine: str,
    tqcs: Sequence[float],
    fields: bool,
    together: bool | None = None,
) -> list[Solution | ConvergenceError]:
    """Solve cells of one shape and voxel size: `together`, as is faster on a GPU, or one by one."""
    if together is None:
        together = engine == "jax" and len(cells) > 1 and resources.gpu_count() > 0
    found = _solve_together(cells, study, tqcs, fields) if together else [None] * len(cells)

    def alone(cell: Cell, tqc: float) -> Solution | ConvergenceError:
        try:
            return solve(cell, study, engine, tqc, fields)
        except ConvergenceError as error:
            return error

    return [result or alone(cells[i], tqcs[i]) for i, result in enumerate(found)]


def _solve_together(
    cells: Sequence[Cell], study: Study, tqcs: Sequence[float], fields: bool
) -> list[Solution | None]:
    """None stands for a cell that failed or met a limit, and needs a solve of its own."""
    each = [model.to_parameters(study, *own) for own in zip(cells, tqcs, strict=True)]
    walk = Walk.together(each, np.dtype(study.precision))
    records = list(walk.follow(model.to_load(study)))
    end = jax.device_get((records, walk.parameters, walk.point))

    def one(i: int) -> Solution | None:
        own, *state = jax.tree.map(lambda a: a[i], end)
        last = Snapshot(study, cells[i], tqcs[i], len(own) - 1, *state)
        if walk.status[i] != Status.CONVERGED or any(
            failures.past_limit(study, last, r, 0) for r in own
        ):
            return None
        return summary.solution(last, "jax", own, fields)

    return [one(i) for i in range(len(cells))]


def _one_tqc(study: Study, tqc: Any) -> float:
    if (not isinstance(tqc, int | float | np.number | None) and np.shape(tqc) != ()) or isinstance(
        tqc, str
    ):
        raise InputError(f"tqc must be one number, not {tqc!r:.40}")
    return float(heat.initial_tqc(study, tqc))
