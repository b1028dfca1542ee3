"""Forward-mode derivatives along the load path, by a few parameters, for calibration."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fem import implicit, step
from fem.krylov import times
from fem.load import Increment, LoadPath
from fem.path import Walk
from fem.problem import Parameters, Point, Trend, cast, unloaded
from fem.step import Equilibrium, Record


def moving(tree: Any) -> Any:
    """A pytree with None in place of its integer arrays, which have no derivatives."""
    return jax.tree.map(lambda a: a if a.dtype.kind == "f" else None, tree)


class TangentWalk(Walk):
    """A `Walk` that also carries derivatives. Each mean and energy of its records has a first axis:
    the value, and then its derivative by each parameter.

    `changes` are the derivatives of `moving(parameters)`, along a first axis. If `rough`, the
    records' derivatives are estimates: see `implicit.settle`.
    """

    def __init__(
        self, parameters: Parameters, changes: Any, frames: Any, dtype: Any, rough: bool
    ) -> None:
        advance: Any = functools.partial(_advance, rough)
        super().__init__(parameters, frames, dtype, advance)
        self.exact = parameters, changes  # type: ignore[assignment]
        with self.precision():
            self.parameters = jax.device_put(cast(self.exact, dtype))
            self.point = self.point, _unloaded(*self.parameters, cast(frames, dtype))
        count = 1 + len(changes.tolerance)
        self.record = _each_number(lambda a: np.zeros((count, *a.shape)), self.record)
        self.stepper = self.stepper._replace(value=functools.partial(_each_number, lambda a: a[0]))

    @property
    def plain(self) -> tuple[Parameters, Point, Record]:
        return self.parameters[0], self.point[0], self.stepper.value(self.record)  # type: ignore[return-value]

    @staticmethod
    def load(load: LoadPath, growth_changes: np.ndarray) -> LoadPath:
        """The load to `follow`, given the derivatives (parameter, increment) of its growth."""
        growth = np.vstack([load.increments.growth, growth_changes]).T
        return load._replace(increments=load.increments._replace(growth=growth))


def _each_number(function: Callable, record: Record) -> Record:
    """A function of a record's means and energies."""
    changed = jax.tree.map(function, record.numbers)
    return changed._replace(progress=record.progress)


def _advance(
    rough: bool, parameters: tuple, point: tuple, increment: Increment
) -> tuple[tuple, Record]:
    own = increment._replace(growth=increment.growth[0])
    return _settle(rough, parameters, point, increment, step.solve(parameters[0], point[0], own))


@jax.jit
def _unloaded(parameters: Parameters, changes: Any, frames: Array | None) -> Any:
    return _push(lambda own: (unloaded(own, frames), None), (parameters,), (changes,))[1][0]


@functools.partial(jax.jit, static_argnums=0)
def _settle(
    rough: bool, parameters: tuple, point: tuple, increment: Increment, outcome: Equilibrium
) -> tuple[tuple, Record]:
    def settle(parameters: Parameters, point: Point, growth: Array) -> tuple[Point, Record]:
        own, rate = increment._replace(growth=growth), point.trend.rate if rough else None
        end, record, x = implicit.settle(parameters, point, own, outcome, rate)
        trend = end.trend._replace(rate=times(1 / increment.size, x))
        return end._replace(trend=trend), record.numbers

    growth = increment.growth[0], increment.growth[1:]
    (end, record), (changes, slopes) = _push(settle, *zip(parameters, point, growth, strict=True))
    record = jax.tree.map(lambda a, b: jnp.concatenate([a[None], b]), record, slopes)
    return (end, changes), record._replace(progress=outcome.progress)


def _push(function: Callable, arguments: tuple, changes: tuple) -> tuple:
    """Linearise a function that returns a point and another result. Return both, and their
    derivatives along each of the `changes`, on a first axis.

    None stands for a derivative that is zero, or that no later step depends on.
    """
    by_leaf = functools.partial(jax.tree.map, is_leaf=lambda own: own is None)
    moved = by_leaf(lambda change, own: None if change is None else own, changes, arguments)

    def of_moved(*given: Any) -> Any:
        return function(*by_leaf(lambda new, old: old if new is None else new, given, arguments))

    found, tangent = jax.linearize(of_moved, *moved)

    def one(own: tuple) -> tuple:
        point, rest = tangent(*own)
        kept = Trend._make([None] * len(Trend._fields))._replace(rate=point.trend.rate)
        return point._replace(work=None, displacement=None, trend=kept, peaks=None), rest

    return found, jax.lax.map(one, changes)
