"""A grid whose compiled sweeps have derivatives, which are compiled sweeps too.

The tangent of a voxel's function is a function of that voxel, and so is its transpose: gathering
from the corners turns into adding to them, and a shared argument into a sum. So one JAX primitive
is closed under both. Its derivatives keep nothing but its arguments.
"""

import dataclasses
import enum
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend import core
from jax.interpreters import ad, batching, mlir, partial_eval

from fem.grid import Grid, VoxelFunction, each_in_turn
from fem.kernels.kinds import LANES


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class DifferentiableGrid(Grid):
    @classmethod
    def like(cls, grid: Grid) -> Grid:
        """A grid that compiles no kernels has derivatives as it is."""
        return cls(**vars(grid)) if grid.fused else grid

    def voxelwise(self, function: VoxelFunction, nodal: Any, local: Any, shared: Any) -> Any:
        arrays, structure = jax.tree.flatten((nodal, local, shared))
        results: list[Any] = []

        def flat(*values: Array) -> list[Array]:
            results[:] = function(each_in_turn, *jax.tree.unflatten(structure, values))
            return jax.tree.leaves(results)

        takes = _places((nodal, local, shared))
        jaxpr = _trace(flat, map(_of_one_voxel, takes, arrays))
        sweep = _Sweep(Grid(**vars(self)), jaxpr, takes, _places(results))
        return jax.tree.unflatten(jax.tree.structure(tuple(results)), sweep(*arrays))


class _Place(enum.IntEnum):
    NODAL = 0
    LOCAL = 1
    SHARED = 2  # or, of a result, summed


@dataclasses.dataclass(frozen=True, eq=False)
class _Sweep:
    grid: Grid
    jaxpr: Any  # of one voxel
    takes: tuple[_Place, ...]
    gives: tuple[_Place, ...]

    def __call__(self, *arrays: Any) -> list[Array]:
        return _sweep_p.bind(*arrays, sweep=self)

    def pruned(self, wanted: Sequence[bool]) -> tuple["_Sweep", list[bool]]:
        """The sweep for some of the results, and which arguments it still takes."""
        jaxpr, used = partial_eval.dce_jaxpr(self.jaxpr.jaxpr, wanted)
        closed = core.ClosedJaxpr(jaxpr, self.jaxpr.consts)
        return _Sweep(self.grid, closed, _only(self.takes, used), _only(self.gives, wanted)), used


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


def _evaluate(*arrays: Array, sweep: _Sweep) -> list[Array]:
    def by_place(values: Sequence[Any], places: Sequence[_Place]) -> list[list]:
        return [
            [v if own == p else None for v, own in zip(values, places, strict=True)] for p in _Place
        ]

    def merged(parts: Sequence[list], places: Sequence[_Place]) -> list[Array]:
        return [parts[place][i] for i, place in enumerate(places)]

    def function(each: Any, *parts: list) -> Any:
        found = core.jaxpr_as_fun(sweep.jaxpr)(*merged(parts, sweep.takes))
        return tuple(by_place(found, sweep.gives))

    return merged(sweep.grid.voxelwise(function, *by_place(arrays, sweep.takes)), sweep.gives)


def _types(*arguments: Any, sweep: _Sweep) -> list[Any]:
    def whole(place: _Place, own: Any) -> Any:
        grid, shape = sweep.grid, own.shape
        shapes = (*shape[3:], *grid.shape), (grid.blocks, *shape, LANES), shape
        return jax.core.ShapedArray(shapes[place], own.dtype)

    return list(map(whole, sweep.gives, sweep.jaxpr.out_avals))


@functools.lru_cache(maxsize=256)
def _tangent(sweep: _Sweep, moving: tuple[bool, ...]) -> tuple[_Sweep, list[bool], list[bool]]:
    """The sweep from arguments and their tangents to those of the results; which of the first it
    takes, and which of the last are not always zero."""
    count = len(sweep.gives)
    jaxpr, moved = ad.jvp_jaxpr(sweep.jaxpr, moving, False)
    takes, gives = sweep.takes + _only(sweep.takes, moving), sweep.gives + _only(sweep.gives, moved)
    both = _Sweep(sweep.grid, jaxpr, takes, gives)
    return *both.pruned([i >= count for i in range(len(gives))]), moved


def _jvp(arrays: Sequence[Array], tangents: Sequence[Any], *, sweep: _Sweep) -> tuple:
    moving = tuple(not isinstance(own, ad.Zero) for own in tangents)
    tangent, used, moved = _tangent(sweep, moving)
    results, found = (
        sweep(*arrays),
        iter(tangent(*_only([*arrays, *_only(tangents, moving)], used))),
    )
    zeros = (ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results)
    return results, [next(found) if m else zero for m, zero in zip(moved, zeros, strict=True)]


@functools.lru_cache(maxsize=256)
def _transposed(
    sweep: _Sweep, linear: tuple[bool, ...], wanted: tuple[bool, ...]
) -> tuple[_Sweep, list[bool]]:
    """The sweep from the other arguments and some cotangents to those of the linear arguments."""
    fixed, types = [not own for own in linear], sweep.jaxpr.in_avals

    def pull(*values: Array) -> Any:
        known, cotangents = values[: sum(fixed)], values[sum(fixed) :]
        function = _of_some(sweep.jaxpr, known, linear)
        zeros = (jnp.zeros(own.shape, own.dtype) for own in _only(types, linear))
        return jax.vjp(lambda *own: _only(function(*own), wanted), *zeros)[1](cotangents)

    jaxpr = _trace(pull, _only(types, fixed) + _only(sweep.jaxpr.out_avals, wanted))
    takes = _only(sweep.takes, fixed) + _only(sweep.gives, wanted)
    return _Sweep(sweep.grid, jaxpr, takes, _only(sweep.takes, linear)).pruned([True] * sum(linear))


def _transpose(cotangents: Sequence[Any], *arrays: Any, sweep: _Sweep) -> list[Any]:
    linear = tuple(map(ad.is_undefined_primal, arrays))
    wanted = tuple(not isinstance(own, ad.Zero) for own in cotangents)
    transposed, used = _transposed(sweep, linear, wanted)
    known = _only(arrays, [not own for own in linear])
    found = iter(transposed(*_only(known + _only(cotangents, wanted), used)))
    return [next(found) if own else None for own in linear]


def _batch(arrays: Sequence[Array], axes: Sequence[int | None], *, sweep: _Sweep) -> tuple:
    def one(rows: list[Array | None]) -> list[Array]:
        return sweep(*(own if row is None else row for row, own in zip(rows, arrays, strict=True)))

    pairs = zip(arrays, axes, strict=True)
    rows = [None if axis is None else jnp.moveaxis(own, axis, 0) for own, axis in pairs]
    return lax.map(one, rows), [0] * len(sweep.gives)


@functools.lru_cache(maxsize=256)
def _pruned(sweep: _Sweep, wanted: tuple[bool, ...]) -> tuple[_Sweep, list[bool]]:
    return sweep.pruned(wanted)


def _prune(wanted: list[bool], *rest: Any) -> tuple[list[bool], Any]:
    equation = rest[-1]
    if not any(wanted):
        return [False] * len(equation.invars), None
    sweep, used = _pruned(equation.params["sweep"], tuple(wanted))
    kept = list(_only(equation.invars, used)), list(_only(equation.outvars, wanted))
    return used, equation.replace(invars=kept[0], outvars=kept[1], params={"sweep": sweep})


_sweep_p = core.Primitive("sweep")
_sweep_p.multiple_results = True
_sweep_p.def_impl(_evaluate)
_sweep_p.def_abstract_eval(_types)
mlir.register_lowering(_sweep_p, mlir.lower_fun(_evaluate, multiple_results=True))
ad.primitive_jvps[_sweep_p] = _jvp
ad.primitive_transposes[_sweep_p] = _transpose
batching.primitive_batchers[_sweep_p] = _batch
partial_eval.dce_rules[_sweep_p] = _prune
