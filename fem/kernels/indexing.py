"""Reading and writing windows of an array, at places that may differ from lane to lane."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn

from fem.kernels.arrays import each, in_memory, kinds_of, objects, stride_of
from fem.kernels.elementary import combining, convert
from fem.kernels.functions import maximum, minimum
from fem.kernels.kinds import BOOL, INT32, NumberType, Unsupported
from fem.kernels.lanes import MOST_SELECTED, Code, Stored, Value, is_known

# To write at an unknown place, each place is tried. So they must be few.
_LARGEST_UPDATED = 1024


def _clamp(
    code: Code,
    kind: NumberType,
    starts: Sequence[Value],
    whole: Sequence[int],
    window: Sequence[int],
) -> tuple[list[Value], Value]:
    """The nearest starts at which a window lies in an array; and whether it did lie there."""
    clamped, inside = [], True
    for start, length, size in zip(starts, whole, window, strict=True):
        last = length - size
        nearest = minimum(code, kind, maximum(code, kind, start, 0), last) if last else 0
        inside = code.logical("and", BOOL, inside, code.compare("eq", kind, nearest, start))
        clamped.append(convert(code, kind, INT32, nearest))
    return clamped, inside


def _read(
    code: Code, kind: NumberType, x: np.ndarray, starts: Sequence[Value], window: Sequence[int]
) -> np.ndarray:
    """A window of an array: loaded if the array is a table in memory, and otherwise selected."""
    x = x[_slices(starts, window)]
    for axis, (start, size) in enumerate(zip(starts, window, strict=True)):
        if is_known(start):
            continue
        count = x.shape[axis] - size + 1
        if count > MOST_SELECTED and all(map(is_known, x.flat)):
            x = in_memory(code.table(kind, list(x.flat)), x.shape, uniform=True)
        windows = [x.take(range(i, i + size), axis) for i in range(count)]
        x = windows[0]
        if stride := stride_of(windows, uniform=True):
            term = (start, stride, count)
            x = each(lambda s, t=term: Stored(s.pointer, s.offset, True, (*s.terms, t)), x)
        else:
            for i in range(1, count):
                here = code.compare("eq", INT32, start, i)
                x = each(functools.partial(code.select, kind, here), windows[i], x)
    return x


def _write(
    code: Code,
    kind: NumberType,
    x: np.ndarray,
    starts: Sequence[Value],
    update: np.ndarray,
    combine: Callable[[Value, Value], Value] | None = None,
    where: Value = True,
) -> None:
    """Set a window of an array to an update, or to `combine` of its old values and the update."""
    if x.size > _LARGEST_UPDATED and not all(map(is_known, starts)):
        raise Unsupported(f"they write at a computed index only into {_LARGEST_UPDATED} entries")
    reached = x[_slices(starts, update.shape)]
    for corner in np.ndindex(*np.subtract(reached.shape, update.shape) + 1):
        here, window = where, _slices(corner, update.shape)
        for start, i in zip(starts, corner, strict=True):
            if not is_known(start):
                here = code.logical("and", BOOL, here, code.compare("eq", INT32, start, i))
        new = each(combine, reached[window], update) if combine else update
        reached[window] = each(functools.partial(code.select, kind, here), new, reached[window])


def _slices(starts: Sequence[Value], window: Sequence[int]) -> Any:
    """The index of a window along the axes where its start is known, and of all of the others."""
    pairs = zip(starts, window, strict=True)
    return *(slice(i, i + size) if is_known(i) else slice(None) for i, size in pairs), ...


def _dynamic_slice(
    code: Code, equation: JaxprEqn, x: np.ndarray, *starts: np.ndarray
) -> np.ndarray:
    kinds, window = kinds_of(equation.invars), equation.params["slice_sizes"]
    clamped, _ = _clamp(code, kinds[-1], [start.item() for start in starts], x.shape, window)
    return _read(code, kinds[0], x, clamped, window)


def _dynamic_update_slice(
    code: Code, equation: JaxprEqn, x: np.ndarray, update: np.ndarray, *starts: np.ndarray
) -> np.ndarray:
    kinds, x = kinds_of(equation.invars), x.copy()
    clamped, _ = _clamp(code, kinds[-1], [start.item() for start in starts], x.shape, update.shape)
    _write(code, kinds[0], x, clamped, update)
    return x


def _starts(
    indices: np.ndarray,
    rank: int,
    indexed: Sequence[int],
    batched: Sequence[int],
    batched_by: Sequence[int],
) -> Iterator[list[Value]]:
    """For each window of a gather or a scatter, its start along each axis of the array.

    The last axis of `indices` runs over the `indexed` axes. Along the `batched` axes, a window
    starts at its own place along the axes `batched_by` of `indices`.
    """
    for place in np.ndindex(*indices.shape[:-1]):
        starts = dict(zip(indexed, indices[place], strict=True))
        starts |= {axis: place[by] for axis, by in zip(batched, batched_by, strict=True)}
        yield [starts.get(axis, 0) for axis in range(rank)]


def _gather(code: Code, equation: JaxprEqn, x: np.ndarray, indices: np.ndarray) -> np.ndarray:
    params, (kind, index_kind) = equation.params, kinds_of(equation.invars)
    axes, window = params["dimension_numbers"], params["slice_sizes"]
    batching = axes.operand_batching_dims, axes.start_indices_batching_dims
    windows = []
    for starts in _starts(indices, x.ndim, axes.start_index_map, *batching):
        clamped, inside = _clamp(code, index_kind, starts, x.shape, window)
        found = _read(code, kind, x, clamped, window)
        if params["mode"] == lax.GatherScatterMode.FILL_OR_DROP:
            filler = objects(kind.rounded(params["fill_value"]))
            found = each(functools.partial(code.select, kind, inside), found, filler)
        windows.append(found.squeeze((*axes.collapsed_slice_dims, *axes.operand_batching_dims)))
    result = np.stack(windows).reshape((*indices.shape[:-1], *windows[0].shape))
    return np.moveaxis(result, range(indices.ndim - 1, result.ndim), axes.offset_dims)


def _scatter(
    name: str | None,
    code: Code,
    equation: JaxprEqn,
    x: np.ndarray,
    indices: np.ndarray,
    updates: np.ndarray,
) -> np.ndarray:
    """`x.at[indices].set(updates)`, or the like with the operation of that name."""
    params, (kind, index_kind, _) = equation.params, kinds_of(equation.invars)
    if not name and params["update_jaxpr"] is not None:
        raise Unsupported("they lack the operation .at[].apply")
    axes, x = params["dimension_numbers"], x.copy()
    batching = axes.operand_batching_dims, axes.scatter_indices_batching_dims
    updates = np.moveaxis(updates, axes.update_window_dims, range(indices.ndim - 1, updates.ndim))
    every = _starts(indices, x.ndim, axes.scatter_dims_to_operand_dims, *batching)
    for place, starts in zip(np.ndindex(*indices.shape[:-1]), every, strict=True):
        update = updates[(*place, ...)]
        update = np.expand_dims(update, (*axes.inserted_window_dims, *axes.operand_batching_dims))
        clamped, inside = _clamp(code, index_kind, starts, x.shape, update.shape)
        where = params["mode"] == lax.GatherScatterMode.CLIP or inside
        _write(code, kind, x, clamped, update, combining(code, name, kind) if name else None, where)
    return x


# By the name of JAX's primitive. Each takes the code, the equation and the operands.
OPERATIONS: dict[str, Callable] = {
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update_slice,
    "gather": _gather,
    "scatter": functools.partial(_scatter, None),
    **{
        f"scatter-{name}": functools.partial(_scatter, name)
        for name in ("add", "sub", "mul", "min", "max")
    },
}
