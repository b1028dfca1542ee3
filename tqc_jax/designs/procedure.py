"""Microstructure design: a surrogate searches, and the solver has the last word."""

import functools
import itertools
import logging
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from pathlib import Path

import numpy as np

from tqc_jax.arguments import whole_number
from tqc_jax.designs.result import Design, check_unused
from tqc_jax.designs.search import Arrangement, climb, move, turn
from tqc_jax.errors import InputError
from tqc_jax.images import Cell
from tqc_jax.images.cell import labels_of
from tqc_jax.images.generation import generate_cell
from tqc_jax.images.image import Grains, Image
from tqc_jax.images.orientations import to_euler
from tqc_jax.learning.inputs import arguments
from tqc_jax.learning.inputs.batch import Batch
from tqc_jax.learning.metrics import representatives
from tqc_jax.learning.models import load_surrogate
from tqc_jax.learning.run import Run
from tqc_jax.progress import progress_bar
from tqc_jax.simulation.solver import solve
from tqc_jax.study import Study

SCREENED = 256  # random RVEs that the surrogate ranks
SOLVED = 16  # of them, taken blindly, that show the usual range
STARTS = 6

Score = Callable[[Sequence[Cell]], np.ndarray]

_log = logging.getLogger(__name__)


def design(
    fraction: float | None = None,
    goal: str = "max",
    *,
    out: str | Path | None = None,
    model: str | Path | Run | None = None,
    tqc: float | None = None,
    parameters: Mapping[str, float] | None = None,
    seed: int = 0,
    rounds: int = 200,
    progress: bool = False,
) -> Design:
    """Arrange particles of a total `fraction` for the "max" or "min" final temperature rise.

    With crystals the grains' lattices turn instead; a study of one phase takes no `fraction`.
    The study, the grid and the particles are those of `model`, by default the packaged one. With
    `out`, the result is also saved in that folder, which must not hold a design yet.
    """
    _check(goal, seed, rounds)
    if out is not None:
        check_unused(out)
    surrogate = load_surrogate(model)
    microstructure = _fraction(surrogate.study, fraction)
    tqcs, named = arguments.conditions(surrogate.study, 1, tqc, parameters)
    β1, given = float(tqcs[0]), {name: float(values[0]) for name, values in named.items()}
    varied = [given[name] for name in surrogate.study.vary]
    study = surrogate.study.at(varied).replace(given, microstructure=microstructure)
    sign = 1 if goal == "max" else -1
    screened = [generate_cell(study, seed, index) for index in range(SCREENED)]
    if surrogate.outside_training(Batch.of_cells(study, screened, β1).fractions).all():
        _log.warning(
            f"Warning: {surrogate.model} was not trained on a fraction of {fraction:g}, so the "
            "search may end short of the best. The results are still the solver's."
        )

    def score(cells: Sequence[Cell]) -> np.ndarray:
        curves = surrogate.bare(Batch.of_cells(surrogate.study, cells, β1, varied))
        return sign * curves.temperature_rise_k[:, -1]

    ranked = [screened[row] for row in np.argsort(-score(screened), kind="stable")]
    search = _move_particles if ranked[0].grain is None else _turn_grains
    # The best random RVE is a finalist too, so a misled search cannot end below it.
    finalists = [ranked[0], *search(ranked, score, rounds, np.random.default_rng(seed), progress)]
    cells = progress_bar([*finalists, *screened[:SOLVED]], progress, desc="solve", leave=False)
    solutions = [solve(cell, study, "jax", β1) for cell in cells]
    rises_k = np.array([solution.temperature_rise_k[-1] for solution in solutions])
    order = np.argsort(-sign * rises_k[: len(finalists)], kind="stable")
    winner = finalists[order[0]]
    result = Design(
        model=surrogate.model,
        goal=goal,
        fraction=fraction,
        seed=seed,
        parameters=given,
        image=_image(winner, study),
        cell=winner,
        study=study,
        solution=solutions[order[0]],
        finalists_k=rises_k[order],
        random_k=rises_k[len(finalists) :],
        screened=SCREENED,
        best_screened_k=float(rises_k[0]),
    )
    if out is not None:
        result.save(out)
    return result


def _fraction(study: Study, fraction: float | None) -> dict[str, float]:
    """The change to the study's microstructure."""
    if len(study.phase) == 1:
        if not study.phase[0].lattice:
            raise InputError(f"study {study.name} has one uniform phase, so nothing to arrange")
        if fraction is not None:
            raise InputError(f"study {study.name} has one phase, so leave out --fraction")
        return {}
    if fraction is None:
        raise InputError("give the --fraction of the particles; 0.1 is 10 %")
    if not (isinstance(fraction, Real) and 0 < fraction < 1):
        raise InputError(f"the fraction must lie between 0 and 1 (0.1 is 10 %), not {fraction!r}")
    return {"fraction": float(fraction)}


def _check(goal: str, seed: int, rounds: int) -> None:
    if goal not in ("max", "min"):
        raise InputError(f"the goal must be max or min, not {goal!r}")
    whole_number("the seed", seed, 0)
    whole_number("the number of rounds", rounds, 1)


def _move_particles(
    ranked: list[Cell], score: Score, rounds: int, random: np.random.Generator, progress: bool
) -> list[Cell]:
    """From the best arrangements of few, of some and of many particles: moves keep their number."""
    arrangements = [Arrangement.of(cell.phase) for cell in ranked]
    counts, first = np.unique([len(each.particles) for each in arrangements], return_index=True)
    size = ranked[0].voxel_size_mm
    sides = list(zip(ranked[0].phase.shape, size, strict=True))
    turns = [o for o in itertools.permutations(range(3)) if [sides[axis] for axis in o] == sides]
    ends = climb(
        [arrangements[row] for row in first[representatives(counts, STARTS)]],
        lambda candidates: score([Cell(each.phase, size) for each in candidates]),
        lambda each: move(each, turns, random),
        rounds,
        progress,
    )
    return [Cell(_uncut(end.phase), size) for end in ends]


def _turn_grains(
    ranked: list[Cell], score: Score, rounds: int, random: np.random.Generator, progress: bool
) -> list[Cell]:
    return climb(ranked[:STARTS], score, lambda cell: turn(cell, random), rounds, progress)


def _image(cell: Cell, study: Study) -> np.ndarray | Image:
    """In the study's labels, as `generate` would give it."""
    labels = labels_of(cell.phase, study)
    if cell.grain is None or cell.orientations is None:
        return labels
    grains = functools.partial(Grains, cell.grain, to_euler(cell.orientations))
    return Image(labels, source="the design", indexed=True, grains=grains)


def _uncut(phase: np.ndarray) -> np.ndarray:
    """The same periodic cell, shifted so that its faces cut through the least of the particles."""
    cuts = [(phase > 0).sum(others).argmin() for others in ((1, 2), (0, 2), (0, 1))]
    return np.roll(phase, np.negative(cuts), (0, 1, 2))
