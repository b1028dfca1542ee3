"""Solving images under a study."""

import contextlib
import operator
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from fem import batch
from fem.convergence import Status
from fem.errors import ConvergenceError
from fem.path import Walk
from fem.problem import cast
from tqc_jax.errors import InputError
from tqc_jax.images import Cell, ImageLike, to_cell
from tqc_jax.progress import progress_bar
from tqc_jax.simulation import elastic, engines, field_files, heat, model, resources, summary
from tqc_jax.simulation.adequacy import Shortfall
from tqc_jax.simulation.course import Course
from tqc_jax.simulation.outcome import Elasticity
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
    Kinematics and an element that the study leaves open are chosen from the solution.

    Raises `InputError` before any work. If an increment has no solution it raises
    `ConvergenceError`, whose `partial` is the result up to there; the fields' file holds that too.
    """
    study, engine = load_study(study), engines.choose(engine)
    β1 = _one_tqc(study, tqc)
    cell = to_cell(image, study)
    path = None if isinstance(fields, bool | None) else fields
    if path is not None:
        field_files.check_fields(path, [*cell.files, *study.files])
    request = _Request(cell, β1, engine, devices, bool(fields), path, progress, energy)
    notes: tuple[str, ...] = ()
    while True:
        try:
            return _solve(request, study, notes)
        except _Restart as restart:
            notes = (*notes, restart.shortfall.note(study))
            study = restart.shortfall.mended(study)


class _Request(NamedTuple):
    """The checked arguments of `solve`, but for the study."""

    cell: Cell
    tqc: float
    engine: str
    devices: int | None
    fields: bool
    fields_file: str | Path | None
    progress: bool
    energy: bool


class _Restart(Exception):
    """Ends a solve that needs other settings, and discards the file of its fields."""

    def __init__(self, shortfall: Shortfall) -> None:
        self.shortfall = shortfall


def _solve(request: _Request, study: Study, notes: tuple[str, ...]) -> Solution:
    cell, engine, dtype = request.cell, request.engine, np.dtype(study.precision)
    grid, widens = engines.place(model.to_grid(cell, study), study, engine, request.devices)
    parameters, frames = model.to_parameters(study, cell, request.tqc)
    parameters = parameters._replace(grid=grid)
    course, elastic_energies = Course(study, cell, request.tqc), []

    with contextlib.ExitStack() as stack:
        path = request.fields_file
        write = None if path is None else stack.enter_context(field_files.writer(path))
        using = stack.enter_context(engines.running(engine, parameters.grid))
        walk = Walk.single(parameters, frames, dtype, using)
        walk.widens = widens
        options = {"unit": "increment", "delay": 3, "leave": False, "total": study.load.count}
        for last in stack.enter_context(
            progress_bar(course.along(walk), request.progress, **options)
        ):
            if write:
                write(last, False)
            if request.energy:
                with walk.precision():
                    elastic_energies.append(float(elastic.energy(walk.parameters, walk.point)))
        if shortfall := course.watch.restart:
            raise _Restart(shortfall)
        if course.failure and not course.records:
            raise course.failure
        if write:
            write(last, True)
        elasticity = None
        if request.energy:
            stiffness = elastic.stiffness(parameters, frames, dtype, using)
            elasticity = Elasticity(np.array(elastic_energies), stiffness)
        result = summary.solution(course, last, engine, request.fields, notes, elasticity)
    if course.failure:
        course.failure.partial = result
        raise course.failure
    return result


def pilot(cell: Cell, study: Study) -> tuple[Study, int]:
    """The study with the kinematics and the element that a solve of the cell ends with, and the
    attempts at a step that it takes. Each increment after a failure counts as one."""
    tqc = float(heat.initial_tqc(study, None))
    while True:
        engines.place(model.to_grid(cell, study), study, "jax", 1)
        walk = Walk.single(*model.to_parameters(study, cell, tqc), np.dtype(study.precision))
        course = Course(study, cell, tqc)
        left = study.load.count - sum(1 for _ in course.along(walk))
        if not (shortfall := course.watch.restart):
            return study, walk.attempts + left
        study = shortfall.mended(study)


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
    """None stands for a cell that needs a solve of its own: it failed, or needs other settings."""
    each = [model.to_parameters(study, *own) for own in zip(cells, tqcs, strict=True)]
    courses = {i: Course(study, cell, tqcs[i]) for i, cell in enumerate(cells)}
    members = {}
    for parameters, walkers in batch.follow(each, model.to_load(study), np.dtype(study.precision)):
        records, status = jax.device_get((cast(walkers.record, float), walkers.position.status))
        for i, course in list(courses.items()):
            members[i] = batch.Member(parameters, walkers.point, i)
            record = jax.tree.map(operator.itemgetter(i), records)
            if status[i] != Status.RUNNING or not course.add(members[i], record):
                del courses[i]
    solved = {
        i: summary.solution(course, course.snapshot(members[i]), "jax", fields)
        for i, course in courses.items()
    }
    return [solved.get(i) for i in range(len(cells))]


def _one_tqc(study: Study, tqc: Any) -> float:
    if (not isinstance(tqc, int | float | np.number | None) and np.shape(tqc) != ()) or isinstance(
        tqc, str
    ):
        raise InputError(f"tqc must be one number, not {tqc!r:.40}")
    return float(heat.initial_tqc(study, tqc))
