"""Following one load path with many cells at once, as a GPU needs in order to be busy."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from fem import attempts, step
from fem.attempts import Stepper, Walker
from fem.control_flow import repeat
from fem.load import LoadPath
from fem.problem import Parameters, Point, cast, unloaded
from fem.step import Record


class Member:
    """One cell of a batch. Its fields leave the device only when they are asked for."""

    def __init__(self, parameters: Parameters, points: Point, index: int) -> None:
        self._parameters, self._points, self._index = parameters, points, index

    @functools.cached_property
    def parameters(self) -> Parameters:
        return self._own(self._parameters)

    @functools.cached_property
    def point(self) -> Point:
        return self._own(self._points)

    def _own(self, tree: Any) -> Any:
        # An array keeps its copy on the host, so the whole batch is fetched once.
        return jax.tree.map(lambda a: np.asarray(a)[self._index], tree)


def follow(
    cells: Sequence[tuple[Parameters, Any]], load: LoadPath, dtype: Any
) -> Iterator[tuple[Parameters, Walker]]:
    """The cells at each reported increment, along a first axis.

    Each cell is given as its parameters and frames. It chooses its own steps, so none affects
    another. One whose increment has no solution stays where it is, with a `status` that says why.
    """
    stacked = jax.tree.map(lambda *parts: np.stack(parts), *cells)
    ends = np.flatnonzero(load.reported).astype(np.int32) + 1
    with jax.enable_x64(dtype == np.float64):
        parameters, frames, load = jax.device_put(cast((*stacked, load), dtype))
        walkers = _begin(parameters, frames, load)
    for end in ends:
        with jax.enable_x64(dtype == np.float64):
            walkers = _reach(parameters, load, walkers, end)
        yield parameters, walkers


@jax.jit
@functools.partial(jax.vmap, in_axes=(0, 0, None))
def _begin(parameters: Parameters, frames: Any, load: LoadPath) -> Walker:
    dtype = parameters.tolerance.dtype
    blank = Record.blank(parameters, dtype)
    return attempts.begin(load, unloaded(parameters, frames), blank, dtype)


@jax.jit
@functools.partial(jax.vmap, in_axes=(0, None, 0, None))
def _reach(parameters: Parameters, load: LoadPath, walker: Walker, end: Any) -> Walker:
    stepper = Stepper(functools.partial(step.step, parameters), parameters.grid.voxels)
    return repeat(
        lambda now: attempts.is_under_way(load, now) & (now.position.increment < end),
        functools.partial(attempts.attempt, stepper, load),
        walker,
    )
