"""The course of one solve: its records so far, and the checks on each new increment."""

from collections.abc import Iterator
from typing import Protocol

from fem.errors import ConvergenceError
from fem.path import Walk
from fem.problem import Parameters, Point
from fem.step import Record
from tqc_jax.images import Cell
from tqc_jax.simulation import failures, model
from tqc_jax.simulation.adequacy import Watch
from tqc_jax.simulation.fields import Snapshot
from tqc_jax.simulation.limits import Limit, Limits
from tqc_jax.simulation.localisation import Localisation
from tqc_jax.study import Study


class LoadedCell(Protocol):
    """A cell at an equilibrium. Reading it may take a copy from a GPU."""

    @property
    def parameters(self) -> Parameters: ...

    @property
    def point(self) -> Point: ...


class Course:
    def __init__(self, study: Study, cell: Cell, tqc: float) -> None:
        self.study, self.cell, self.tqc = study, cell, tqc
        self.records: list[Record] = []
        self.failure: ConvergenceError | None = None
        self.watch, self.localisation = Watch(study), Localisation()
        self._limits = Limits(study, cell)

    def add(self, at: LoadedCell, record: Record) -> bool:
        """Take in the next increment. False if the solve must end there, or start again."""
        done = len(self.records)
        if self._limits.apply and (limit := Limit(self._limits.passed(at.parameters, at.point))):
            self._fail(at, record, failures.past_limit(self.study, limit, record.mean, done))
            return False
        self.records.append(record)
        if self.watch.is_due(done + 1):
            self.watch.see(at.parameters, at.point, record, done + 1 == self.study.load.count)
        return not self.watch.restart

    def along(self, walk: Walk) -> Iterator[Snapshot]:
        """Follow the study's load, until its end, a `failure`, or a `watch.restart`."""
        for record in walk.follow(model.to_load(self.study)):
            if not self.add(walk, record):
                return
            self.localisation.see(walk.parameters.grid, walk.point.work, record.mean)
            yield self.snapshot(walk)
        if failure := failures.unconverged(self.study, walk, len(self.records)):
            self._fail(walk, walk.record, failure)

    def snapshot(self, at: LoadedCell) -> Snapshot:
        """The cell at its last recorded increment."""
        increment = len(self.records) - 1
        return Snapshot(self.study, self.cell, self.tqc, increment, at.parameters, at.point)

    def _fail(self, at: LoadedCell, record: Record, failure: ConvergenceError) -> None:
        self.failure = failure
        self.watch.see(at.parameters, at.point, record, last=True)
