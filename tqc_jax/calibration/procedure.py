"""Fitting a study's numbers to measured tests."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from fem.errors import ConvergenceError
from tqc_jax.arguments import whole_number
from tqc_jax.calibration import coarse, estimation
from tqc_jax.calibration.estimation import Fit, Simulate
from tqc_jax.calibration.experiment import Experiment, Readings
from tqc_jax.calibration.result import Calibration
from tqc_jax.calibration.unknowns import Unknowns
from tqc_jax.errors import InputError
from tqc_jax.files.outputs import PLOT, STUDY, Output, check_outputs
from tqc_jax.images import Cell, ImageLike, to_cell
from tqc_jax.materials.measurement import read_test
from tqc_jax.materials.record import Test
from tqc_jax.messages import listed
from tqc_jax.progress import progress_bar
from tqc_jax.simulation import engines, resources
from tqc_jax.simulation.parameters import Number, replaced, select
from tqc_jax.study import Study
from tqc_jax.study.file import load_study

TestLike = str | Path | Test

MAX_PARAMETERS = 100
# A uniform cell is fitted on so many increments of each test first, and then on so many.
_UNIFORM_INCREMENTS = (150, 1500)


def calibrate(
    tests: TestLike | Sequence[TestLike],
    study: Study | str | Path,
    free: str | Sequence[str],
    image: ImageLike | Cell | None = None,
    out: str | Path | None = None,
    plot: str | Path | None = None,
    *,
    increments: int | None = None,
    force: bool = False,
    progress: bool = False,
    **reading: Any,
) -> Calibration:
    """Fit the `free` parameters of a study, from its own values, to uniaxial tests.

    A test is a file, read with the other keywords as by `read_test`, or what that returns. Its
    strain and time are the load, in at most `increments` steps. Without an `image` the cell is
    uniform. `out` takes the fitted study, and replaces a file only with `force`.
    """
    study = load_study(study)
    given = [tests] if isinstance(tests, str | Path | Test) else list(tests)
    if not given:
        raise InputError("give at least one test")
    if increments is not None:
        increments = whole_number("increments", increments, 1)
    measured = [own if isinstance(own, Test) else read_test(own, **reading) for own in given]
    notes: list[str] = []
    numbers = _free(study, free, notes)
    if image is None:
        cell, solved, own = _uniform(study, numbers, notes)
    else:
        cell, solved, own = to_cell(image, study), study, numbers
    files = (*(test.path for test in measured), *study.files, *cell.files)
    check_outputs(Output(out, STUDY, force), Output(plot, PLOT), inputs=files)
    if out:
        study.to_stored()  # refuses a law that is Python code

    unknowns, checked = Unknowns.of(study, numbers), study.replace(vary={}) if study.vary else study
    precision, z = solved.solver.tolerance, unknowns.start
    counts = _UNIFORM_INCREMENTS if image is None and increments is None else (increments,)
    longest = max(len(test.strain) for test in measured)
    with progress_bar(None, progress, desc="fitting", unit=" solves", leave=False) as bar:

        def prepare(cell: Cell, count: int | None) -> tuple[list[Experiment], Simulate]:
            experiments = [Experiment(test, cell, solved, own, count) for test in measured]
            each = max(engines.bytes_per_voxel(own.study, "jax") for own in experiments)
            resources.check_memory(each * (1 + len(numbers)), cell.phase.shape)
            return experiments, functools.partial(_simulate, experiments, checked, numbers, bar)

        for count in [n for n in counts[:-1] if n and 2 * n < longest] + [counts[-1]]:
            experiments, simulate = prepare(cell, count)
            if small := coarse.thinned(cell):
                z = coarse.approach(simulate, prepare(small, count)[1], unknowns, precision)
            channels = _replanned(experiments, simulate, unknowns.matrix @ z, True)
            if channels is None or not all(np.isfinite(c.slopes).all() for c in channels):
                raise ConvergenceError(
                    "the study has no solution under the load of a test; "
                    "start from other values, or give more increments"
                )
            start, costly = Fit(z, channels, False), small is not None
            found = estimation.minimise(simulate, unknowns, start, precision, costly)
            # The steps were chosen for the start, and the fitted material may need others.
            if anew := _replanned(experiments, simulate, unknowns.matrix @ found.z, not costly):
                pairs = zip(anew, found.channels, strict=True)
                again = [new._replace(slopes=old.slopes) if costly else new for new, old in pairs]
                found = found._replace(channels=again)
                found = estimation.minimise(simulate, unknowns, found, precision, costly)
            # Only the optimiser's detours have moved what has no effect, before or after.
            still = np.all([estimation.idle(at, unknowns, precision) for at in (start, found)], 0)
            found = found._replace(z=(z := np.where(still, z, found.z)))
    result = Calibration.of(study, numbers, unknowns, found, precision, experiments, notes, files)
    if out:
        result.save(out, force)
    if plot:
        result.plot(plot)
    return result


def _replanned(
    experiments: list[Experiment], simulate: Simulate, values: np.ndarray, slopes: bool
) -> list[Readings] | None:
    """Solve all tests with newly chosen steps."""
    for experiment in experiments:
        experiment.replan()
    return simulate(values, slopes)


def _simulate(
    experiments: list[Experiment],
    study: Study,
    numbers: list[Number],
    bar: tqdm,
    values: np.ndarray,
    slopes: bool,
) -> list[Readings] | None:
    """Solve all tests with some values. None if no material has those, or a test has no solution
    with them.
    """
    try:
        replaced(study, numbers, values)
    except InputError:
        return None
    channels = []
    for experiment in experiments:
        if (own := experiment.channels(values, slopes)) is None:
            return None
        channels += own
    misfits = estimation.rmse(channels).items()
    bar.set_postfix({f"{kind} misfit": rms for kind, rms in misfits}, refresh=False)
    bar.update()
    return channels


def _free(study: Study, free: str | Sequence[str], notes: list[str]) -> list[Number]:
    """The numbers to fit. A table's strains or temperatures stay fixed, unless they are named one
    by one.
    """
    names = free.split(",") if isinstance(free, str) else list(free)
    numbers = select(study, names)
    alone = [
        own[0] for own in (select(study, [name]) for name in names if name.strip()) if len(own) == 1
    ]
    kept = [number for number in numbers if number in alone or not number.is_argument]
    if len(kept) < len(numbers):
        notes.append("A table's values are fitted, at its own strains or temperatures.")
    if len(kept) > MAX_PARAMETERS:
        raise InputError(
            f"{len(kept)} parameters are free, and at most {MAX_PARAMETERS} can be; "
            "take a law or a shorter table"
        )
    return kept


def _uniform(
    study: Study, numbers: list[Number], notes: list[str]
) -> tuple[Cell, Study, list[Number]]:
    """The fit of a specimen without an image: a cell of one voxel, the study of its one phase, and
    the free numbers with their paths in that study.
    """
    solids = {i for i, phase in enumerate(study.phase) if not phase.void}
    named = {int(number.path[1]) for number in numbers if number.path[0] == "phase"} or solids
    if len(phases := [study.phase[i].name for i in sorted(named)]) > 1:
        raise InputError(
            f"a uniform cell has one phase, not {listed(phases)}; "
            "give --image, or free the parameters of one"
        )
    data = study.to_data()
    index = named.pop()
    phase = data["phase"][index] | {"conductivity_w_m_k": None, "labels": None}
    if study.phase[index].lattice:
        raise InputError(f"{phase['name']} is a crystal, so it needs an --image with orientations")
    if len(study.phase) > 1:
        notes.append(f"There is no image, so the specimen is taken as pure {phase['name']}.")
    # Where all Gauss points are alike, one is as good as eight.
    tolerance = min(study.solver.tolerance, 1e-6)
    solver = {"element": "reduced", "tolerance": tolerance, "precision": "float64"}
    solver = data["solver"] | solver
    alone = Study.of(data | {"phase": [phase], "solver": solver, "microstructure": {}, "vary": {}})
    paths = [("phase", 0, *n.path[2:]) if n.path[0] == "phase" else n.path for n in numbers]
    moved = [number._replace(path=path) for number, path in zip(numbers, paths, strict=True)]
    return Cell(np.zeros((1, 1, 1), np.uint8), (1.0, 1.0, 1.0)), alone, moved
