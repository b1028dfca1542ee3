"""Following a load path on the host, with a change to float64 where an increment needs it."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from fem import attempts, step
from fem.attempts import Stepper, Walker
from fem.convergence import Status
from fem.engines import Engine
from fem.load import Increment, LoadPath, Taken
from fem.problem import Parameters, Point, cast, unloaded
from fem.step import Record

_ROUND_OFF_RESIDUAL = 1e-3
Advance = Callable[[Parameters, Point, Increment], tuple[Point, Record]]


class Walk:
    """The current point of one solve, in the precision that it has come to need."""

    def __init__(self, parameters: Parameters, frames: Any, dtype: Any, advance: Advance) -> None:
        self.exact, self.dtype, self.advance = parameters, dtype, advance
        with self.precision():
            self.parameters, frames = jax.device_put(cast((parameters, frames), dtype))
            self.point = unloaded(self.parameters, frames)
        self.record = Record.blank(parameters, float)
        self.stepper = Stepper(self._take, parameters.grid.voxels)
        self.widens = True  # whether it may go on in float64
        self.status = Status.CONVERGED
        self.taken: list[Taken] = []
        self.attempts = 0

    @classmethod
    def single(
        cls, parameters: Parameters, frames: Any, dtype: Any, engine: Engine | None = None
    ) -> "Walk":
        return cls(parameters, frames, dtype, functools.partial(step.step, engine=engine))

    @property
    def plain(self) -> tuple[Parameters, Point, Record]:
        """The parameters, the point and its record, without any derivatives."""
        return self.parameters, self.point, self.record

    def precision(self) -> contextlib.AbstractContextManager:
        return jax.enable_x64(self.dtype == np.float64)

    def follow(self, load: LoadPath) -> Iterator[Record]:
        """The record of each reported increment, with the work and the counts of the path so far.

        The walk ends early, with a `status` that says why, if an increment has no solution.
        """
        return (self.record for reported in self.steps(load) if reported)

    def steps(self, load: LoadPath) -> Iterator[bool]:
        """Move on step by step, and tell after each whether it ends a reported increment."""
        walker = attempts.begin(load, self.point, self.record, float)
        while attempts.is_under_way(load, walker):
            index, done = int(walker.position.increment), float(walker.position.done)
            with self.precision():
                tried = attempts.attempt(self.stepper, load, walker)
            self.attempts += 1
            if self._needs_digits(tried):
                self._widen()
                walker = walker._replace(point=self.point, record=tried.record)
                continue
            walker, self.point, self.record = tried, tried.point, tried.record
            if walker.move.accepted:
                self.taken.append(Taken(index, done, walker.move.share, walker.move.checked))
                yield bool(walker.position.increment > index and load.reported[index])
        if walker.position.status != Status.RUNNING:
            self.status = Status(int(walker.position.status))

    def _take(self, point: Point, increment: Increment) -> tuple[Point, Record]:
        point, record = self.advance(self.parameters, point, cast(increment, self.dtype))
        return point, cast(record, float)

    def _needs_digits(self, tried: Walker) -> bool:
        """Far from its solution, a failed step needs to be shorter and not to have more digits."""
        progress = tried.record.progress
        if progress.status == Status.CONVERGED or not self.widens or self.dtype == np.float64:
            return False
        return bool(progress.least < _ROUND_OFF_RESIDUAL or tried.position.status != Status.RUNNING)

    def _widen(self) -> None:
        self.dtype = np.float64
        with self.precision():
            self.parameters, self.point = jax.device_put(cast((self.exact, self.point), self.dtype))
