"""Following the load path, with a change to float64 and cutback where an increment is hard."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np

from fem import increment, material
from fem.errors import ConvergenceError
from fem.increment import Advance, Point, Step
from fem.newton import MAX_EVALUATIONS, Progress, Status, System, Vector
from fem.problem import Problem, cast, discretise

MAX_CUTBACKS = 6
# The elastic solution is only a guess for the first increment of each leg.
_ELASTIC_TOLERANCE = 2e-3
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
    for number, (turns, step) in enumerate(steps, start=1):
        if turns:
            walk.turn()
        progress = walk.take(step)
        if progress.status != Status.CONVERGED:
            raise ConvergenceError(
                f"no equilibrium in increment {number} of {len(steps)}: "
                f"{_CAUSES[Status(progress.status)]} (relative residual {progress.residual:.1e}), "
                f"even in float64 and in steps of 1/{2**MAX_CUTBACKS}. "
                "Try a looser solver.tolerance, more load.increments, or some hardening"
            )
        stress.append(progress.stress)
        work.append(_phase_work(problem, phase, walk.point.work))
        observe(number - 1, walk.point)
    return Curves(
        np.array(stress, float),
        np.array(work),
        np.asarray(walk.point.work),
        walk.newton_steps,
        walk.cg_iterations,
    )


def solve_batch(problem: Problem, phases: np.ndarray) -> list[Curves | None]:
    """Solve for several grids at once with the jax engine. None stands for one that needs `solve`.

    No grid's result depends on the others.
    """
    with jax.enable_x64(problem.dtype is np.float64):
        each = [discretise(problem, phase, problem.dtype) for phase in phases]
        system, guess = jax.device_put(jax.tree.map(lambda *a: np.stack(a), *each))
        start = jax.vmap(increment.unloaded)
        elastic, _ = _elastic(problem, increment.batched, start, system, guess, problem.dtype)
        point = start(system, elastic)
        fresh, history, work = point.trend, [], []
        for turns, step in _steps(problem):
            point = point._replace(trend=fresh) if turns else point
            point, progress = increment.batched(system, point, _typed(step, problem.dtype))
            history.append(jax.device_get(progress))
            work.append(
                [_phase_work(problem, *a) for a in zip(phases, np.asarray(point.work), strict=True)]
            )
    log = Progress._make(np.stack(column, axis=1) for column in zip(*history, strict=True))
    works, final_work = np.stack(work, axis=1), np.asarray(point.work)
    return [
        Curves(
            log.stress[i].astype(float),
            works[i],
            final_work[i],
            log.evaluations[i].sum(),
            log.cg_iterations[i].sum(),
        )
        if (log.status[i] == Status.CONVERGED).all()
        else None
        for i in range(len(phases))
    ]


class _Walk:
    """The current point of one solve, in the precision that the solve has come to need."""

    def __init__(self, problem: Problem, phase: np.ndarray, advance: Advance) -> None:
        self.problem, self.phase, self.advance, self.dtype = problem, phase, advance, problem.dtype
        with self._precision():
            self.system, guess = jax.device_put(discretise(problem, phase, self.dtype))
            rate, progress = _elastic(
                problem, advance, increment.unloaded, self.system, guess, self.dtype
            )
            self.point = increment.unloaded(self.system, rate)
        self.elastic = self.point.trend
        self.newton_steps, self.cg_iterations = (
            int(progress.evaluations),
            int(progress.cg_iterations),
        )

    def turn(self) -> None:
        """Expect the elastic response: the load is about to reverse."""
        self.point = self.point._replace(trend=self.elastic)

    def take(self, step: Step, cutbacks: int = 0) -> Progress:
        """Move on by `step`: in one increment if that converges, otherwise in halves."""
        with self._precision():
            point, progress = self.advance(self.system, self.point, _typed(step, self.dtype))
        progress = jax.device_get(progress)
        self.newton_steps += int(progress.evaluations)
        self.cg_iterations += int(progress.cg_iterations)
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
        with self._precision():
            self.system = jax.device_put(discretise(self.problem, self.phase, self.dtype)[0])
            self.point, self.elastic = jax.device_put(cast((self.point, self.elastic), self.dtype))

    def _precision(self) -> jax.enable_x64:
        return jax.enable_x64(self.dtype is np.float64)


def _elastic(
    problem: Problem, advance: Advance, start: Callable, system: System, guess: Vector, dtype: type
) -> tuple[Vector, Progress]:
    """The solution per unit of driven strain while nothing yields."""
    step = next(_steps(problem))[1]._replace(tolerance=_ELASTIC_TOLERANCE, increments_left=100)
    system = system._replace(tables=material.without_yield(system.tables))
    point, progress = advance(system, start(system, guess), _typed(step, dtype))
    return point.trend.rate, progress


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
