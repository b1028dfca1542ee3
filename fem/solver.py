"""Following the load path, with a change to float64 and cutback where an increment is hard."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np

from fem import increment, material
from fem.errors import ConvergenceError
from fem.increment import Advance, Point, Step
from fem.newton import MAX_EVALUATIONS, Progress, Status
from fem.problem import Problem, cast, discretise
from fem.system import System, Vector

MAX_CUTBACKS = 6
# The elastic solution is only a guess for the first increment of each leg. So its tolerance is
# loose, and it is judged as the first of many increments, where plastic work is of no concern.
_ELASTIC_GOAL = (2e-3, 1, 100)
_CAUSES = {
    Status.STALLED: "the residual stopped falling",
    Status.EXHAUSTED: f"{MAX_EVALUATIONS} Newton steps were not enough",
    Status.NOT_FINITE: "the stresses overflowed",
}


class Curves(NamedTuple):
    stress: np.ndarray  # (increment,): the driven mean stress
    work: np.ndarray  # (increment, phase): plastic work, per voxel volume
    final_work: np.ndarray  # (voxel,): plastic work per volume at the end
    newton_steps: int
    cg_iterations: int


def solve(
    problem: Problem,
    phase: np.ndarray,
    advance: Advance = increment.compiled,
    observe: Callable[[int, Point], None] = lambda index, point: None,
) -> Curves:
    """Solve for one grid of phase indices, and show `observe` the end of each increment."""
    walk = _Walk(problem, phase, advance)
    stress, work = [], []
    steps = list(_steps(problem))
    for index, (turns, step) in enumerate(steps):
        if turns:
            walk.turn()
        progress = walk.take(step)
        if progress.status != Status.CONVERGED:
            raise ConvergenceError(
                f"no equilibrium in increment {index + 1} of {len(steps)}: "
                f"{_CAUSES[Status(int(progress.status))]} "
                f"(relative residual {progress.residual:.1e}), "
                f"even in float64 and in steps of 1/{2**MAX_CUTBACKS}. "
                "Try a looser solver.tolerance, more load.increments, or some hardening"
            )
        stress.append(progress.stress)
        work.append(_phase_work(problem, phase, walk.point.work))
        observe(index, walk.point)
    return _curves(stress, work, walk.point.work, walk.attempts)


def solve_batch(problem: Problem, phases: np.ndarray) -> list[Curves | None]:
    """Solve for several grids at once with the jax engine. None stands for one that needs `solve`.

    No grid's result depends on the others.
    """
    history, works = [], []
    with _precision(problem.dtype):
        each = [discretise(problem, phase, problem.dtype) for phase in phases]
        system, guess = jax.device_put(jax.tree.map(lambda *arrays: np.stack(arrays), *each))
        point, _ = _start(problem, increment.batched, jax.vmap(increment.unloaded), system, guess)
        elastic = point.trend
        for turns, step in _steps(problem):
            point = point._replace(trend=elastic) if turns else point
            point, progress = increment.batched(system, point, _typed(step, problem.dtype))
            progress, work = jax.device_get((progress, point.work))
            history.append(progress)
            works.append([_phase_work(problem, *pair) for pair in zip(phases, work, strict=True)])

    def curves(i: int) -> Curves | None:
        own = [Progress._make(value[i] for value in progress) for progress in history]
        if any(progress.status != Status.CONVERGED for progress in own):
            return None
        return _curves([progress.stress for progress in own], [w[i] for w in works], work[i], own)

    return list(map(curves, range(len(phases))))


class _Walk:
    """The current point of one solve, in the precision that the solve has come to need."""

    def __init__(self, problem: Problem, phase: np.ndarray, advance: Advance) -> None:
        self.problem, self.phase, self.advance, self.dtype = problem, phase, advance, problem.dtype
        with _precision(self.dtype):
            self.system, guess = jax.device_put(discretise(problem, phase, self.dtype))
            self.point, progress = _start(problem, advance, increment.unloaded, self.system, guess)
        self.elastic, self.attempts = self.point.trend, [jax.device_get(progress)]

    def turn(self) -> None:
        """Expect the elastic response: the load is about to reverse."""
        self.point = self.point._replace(trend=self.elastic)

    def take(self, step: Step, cutbacks: int = 0) -> Progress:
        """Move on by `step`: in one increment if that converges, otherwise in halves."""
        with _precision(self.dtype):
            point, progress = self.advance(self.system, self.point, _typed(step, self.dtype))
        self.attempts.append(progress := jax.device_get(progress))
        if progress.status == Status.CONVERGED:
            self.point = point
            return progress
        del point
        if self.dtype is not np.float64:
            self._widen()
            return self.take(step, cutbacks)
        if cutbacks == MAX_CUTBACKS:
            return progress
        half = step._replace(strain=step.strain / 2)
        progress = self.take(half, cutbacks + 1)
        return self.take(half, cutbacks + 1) if progress.status == Status.CONVERGED else progress

    def _widen(self) -> None:
        self.dtype = np.float64
        with _precision(self.dtype):
            self.system = jax.device_put(discretise(self.problem, self.phase, self.dtype)[0])
            self.point, self.elastic = jax.device_put(cast((self.point, self.elastic), self.dtype))


def _start(
    problem: Problem, advance: Advance, unloaded: Callable, system: System, guess: Vector
) -> tuple[Point, Progress]:
    """The unloaded point, whose trend is the elastic solution."""
    step = _typed(Step(next(_steps(problem))[1].strain, *_ELASTIC_GOAL), problem.dtype)
    elastic = system._replace(tables=material.without_yield(system.tables))
    point, progress = advance(elastic, unloaded(system, guess), step)
    return unloaded(system, point.trend.rate), progress


def _curves(stress: list, work: list, final_work: jax.Array, attempts: list[Progress]) -> Curves:
    return Curves(
        stress=np.array(stress, float),
        work=np.array(work),
        final_work=np.asarray(final_work),
        newton_steps=sum(int(attempt.evaluations) for attempt in attempts),
        cg_iterations=sum(int(attempt.cg_iterations) for attempt in attempts),
    )


def _precision(dtype: type) -> contextlib.AbstractContextManager:
    return jax.enable_x64(dtype is np.float64)


def _steps(problem: Problem) -> Iterator[tuple[bool, Step]]:
    """Each increment, and whether the load reverses at its start."""
    legs = np.diff([0.0, *problem.turning_points])
    for before, leg in itertools.pairwise([legs[0], *legs]):
        for done in range(1, problem.increments + 1):
            step = Step(
                leg / problem.increments, problem.tolerance, done, problem.increments - done
            )
            yield done == 1 and before * leg < 0, step


def _typed(step: Step, dtype: type) -> Step:
    return Step._make(map(dtype, step))


def _phase_work(problem: Problem, phase: np.ndarray, work: jax.Array) -> np.ndarray:
    # On the host, because there the sum is in float64.
    return np.bincount(phase.ravel(), np.asarray(work), len(problem.materials))
