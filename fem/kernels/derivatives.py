"""Derivatives of a compiled loop over the voxels, which are compiled loops too.

The tangent of a voxel's function is a function of that voxel, and so is its transpose: gathering
from the corners turns into adding to them, and a shared argument into a sum. So one JAX primitive
is closed under both. Its derivatives keep nothing but its arguments.
"""

import dataclasses
import enum
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend import core
from jax.interpreters import ad, batching, mlir, partial_eval

from fem.kernels.kinds import LANES


class Voxels(Protocol):
    """A grid that runs a function of one voxel in a kernel: see `fem.grid.Grid.voxelwise`."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def blocks(self) -> int: ...

    def voxelwise(self, function: Callable, nodal: Any, local: Any, shared: Any) -> Any: ...


def with_derivatives(grid: Voxels, function: Callable, nodal: Any, local: Any, shared: Any) -> Any:
    """Run a function of (nodal, local, shared) like `grid.voxelwise`, so that JAX can differentiate
    it.
    """
    arrays, structure = jax.tree.flatten((nodal, local, shared))
    results: list[Any] = []

    def flat(*values: Array) -> list[Array]:
        results[:] = function(*jax.tree.unflatten(structure, values))
        return jax.tree.leaves(results)

    takes = _places((nodal, local, shared))
    jaxpr = _trace(flat, map(_of_one_voxel, takes, arrays))
    loop = _Loop(grid, jaxpr, takes, _places(results))
    return jax.tree.unflatten(jax.tree.structure(tuple(results)), loop(*arrays))


class _Place(enum.IntEnum):
    NODAL = 0
    LOCAL = 1
    SHARED = 2  # or, of a result, summed


@dataclasses.dataclass(frozen=True, eq=False)
class _Loop:
    grid: Voxels
    jaxpr: Any  # of one voxel
    takes: tuple[_Place, ...]
    gives: tuple[_Place, ...]

    def __call__(self, *arrays: Any) -> list[Array]:
        return _loop_p.bind(*arrays, loop=self)

    def pruned(self, wanted: Sequence[bool]) -> tuple["_Loop", list[bool]]:
        """The loop for some of the results, and which arguments it still takes."""
        jaxpr, used = partial_eval.dce_jaxpr(self.jaxpr.jaxpr, wanted)
        closed = core.ClosedJaxpr(jaxpr, self.jaxpr.consts)
        return _Loop(self.grid, closed, _only(self.takes, used), _only(self.gives, wanted)), used


def _places(trees: Sequence[Any]) -> tuple[_Place, ...]:
    pairs = zip(_Place, trees, strict=True)
    return tuple(place for place, tree in pairs for _ in jax.tree.leaves(tree))


def _only(items: Sequence[Any], kept: Sequence[bool]) -> tuple:
    return tuple(itertools.compress(items, kept))


def _of_one_voxel(place: _Place, array: Any) -> jax.ShapeDtypeStruct:
    whole = jax.typeof(array)
    shape = ((2, 2, 2, *whole.shape[:-3]), whole.shape[1:-1], whole.shape)[place]
    return jax.ShapeDtypeStruct(shape, whole.dtype)


def _trace(function: Callable, types: Any) -> Any:
    return jax.make_jaxpr(function)(*types)


def _of_some(jaxpr: Any, values: Sequence[Any], chosen: Sequence[bool]) -> Callable:
    """A jaxpr as a function of the chosen arguments, with `values` for the others."""

    def function(*own: Array) -> list[Array]:
        fixed, given = iter(values), iter(own)
        return core.jaxpr_as_fun(jaxpr)(*(next(given if c else fixed) for c in chosen))

    return function


def _evaluate(*arrays: Array, loop: _Loop) -> list[Array]:
    def by_place(values: Sequence[Any], places: Sequence[_Place]) -> list[list]:
        return [
            [v if own == p else None for v, own in zip(values, places, strict=True)] for p in _Place
        ]

    def merged(parts: Sequence[list], places: Sequence[_Place]) -> list[Array]:
        return [parts[place][i] for i, place in enumerate(places)]

    def function(each: Any, *parts: list) -> Any:
        found = core.jaxpr_as_fun(loop.jaxpr)(*merged(parts, loop.takes))
        return tuple(by_place(found, loop.gives))

    return merged(loop.grid.voxelwise(function, *by_place(arrays, loop.takes)), loop.gives)


def _types(*arguments: Any, loop: _Loop) -> list[Any]:
    def whole(place: _Place, own: Any) -> Any:
        grid, shape = loop.grid, own.shape
        shapes = (*shape[3:], *grid.shape), (grid.blocks, *shape, LANES), shape
        return jax.core.ShapedArray(shapes[place], own.dtype)

    return list(map(whole, loop.gives, loop.jaxpr.out_avals))


@functools.lru_cache(maxsize=256)
def _tangent(loop: _Loop, moving: tuple[bool, ...]) -> tuple[_Loop, list[bool], list[bool]]:
    """The loop from arguments and their tangents to those of the results; which of the first it
    takes, and which of the last are not always zero."""
    count = len(loop.gives)
    jaxpr, moved = ad.jvp_jaxpr(loop.jaxpr, moving, False)
    takes, gives = loop.takes + _only(loop.takes, moving), loop.gives + _only(loop.gives, moved)
    both = _Loop(loop.grid, jaxpr, takes, gives)
    return *both.pruned([i >= count for i in range(len(gives))]), moved


def _jvp(arrays: Sequence[Array], tangents: Sequence[Any], *, loop: _Loop) -> tuple:
    moving = tuple(not isinstance(own, ad.Zero) for own in tangents)
    tangent, used, moved = _tangent(loop, moving)
    results, found = (
        loop(*arrays),
        iter(tangent(*_only([*arrays, *_only(tangents, moving)], used))),
    )
    zeros = (ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results)
    return results, [next(found) if m else zero for m, zero in zip(moved, zeros, strict=True)]


@functools.lru_cache(maxsize=256)
def _transposed(
    loop: _Loop, linear: tuple[bool, ...], wanted: tuple[bool, ...]
) -> tuple[_Loop, list[bool]]:
    """The loop from the other arguments and some cotangents to those of the linear arguments."""
    fixed, types = [not own for own in linear], loop.jaxpr.in_avals

    def pull(*values: Array) -> Any:
        known, cotangents = values[: sum(fixed)], values[sum(fixed) :]
        function = _of_some(loop.jaxpr, known, linear)
        zeros = (jnp.zeros(own.shape, own.dtype) for own in _only(types, linear))
        return jax.vjp(lambda *own: _only(function(*own), wanted), *zeros)[1](cotangents)

    jaxpr = _trace(pull, _only(types, fixed) + _only(loop.jaxpr.out_avals, wanted))
    takes = _only(loop.takes, fixed) + _only(loop.gives, wanted)
    return _Loop(loop.grid, jaxpr, takes, _only(loop.takes, linear)).pruned([True] * sum(linear))


def _transpose(cotangents: Sequence[Any], *arrays: Any, loop: _Loop) -> list[Any]:
    linear = tuple(map(ad.is_undefined_primal, arrays))
    wanted = tuple(not isinstance(own, ad.Zero) for own in cotangents)
    transposed, used = _transposed(loop, linear, wanted)
    known = _only(arrays, [not own for own in linear])
    found = iter(transposed(*_only(known + _only(cotangents, wanted), used)))
    return [next(found) if own else None for own in linear]


def _batch(arrays: Sequence[Array], axes: Sequence[int | None], *, loop: _Loop) -> tuple:
    def one(rows: list[Array | None]) -> list[Array]:
        return loop(*(own if row is None else row for row, own in zip(rows, arrays, strict=True)))

    pairs = zip(arrays, axes, strict=True)
    rows = [None if axis is None else jnp.moveaxis(own, axis, 0) for own, axis in pairs]
    return lax.map(one, rows), [0] * len(loop.gives)


@functools.lru_cache(maxsize=256)
def _pruned(loop: _Loop, wanted: tuple[bool, ...]) -> tuple[_Loop, list[bool]]:
    return loop.pruned(wanted)


def _prune(wanted: list[bool], *rest: Any) -> tuple[list[bool], Any]:
    equation = rest[-1]
    if not any(wanted):
        return [False] * len(equation.invars), None
    loop, used = _pruned(equation.params["loop"], tuple(wanted))
    kept = list(_only(equation.invars, used)), list(_only(equation.outvars, wanted))
    return used, equation.replace(invars=kept[0], outvars=kept[1], params={"loop": loop})


_loop_p = core.Primitive("loop")
_loop_p.multiple_results = True
_loop_p.def_impl(_evaluate)
_loop_p.def_abstract_eval(_types)
mlir.register_lowering(_loop_p, mlir.lower_fun(_evaluate, multiple_results=True))
ad.primitive_jvps[_loop_p] = _jvp
ad.primitive_transposes[_loop_p] = _transpose
batching.primitive_batchers[_loop_p] = _batch
partial_eval.dce_rules[_loop_p] = _prune
