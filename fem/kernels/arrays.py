"""NumPy arrays whose entries are lanes. Rearranging them costs a kernel nothing."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax.core import Atom, ShapedArray
from jax.typing import ArrayLike

from fem.kernels.kinds import NumberType, Unsupported, kind_of
from fem.kernels.lanes import Stored, Value

Arrays = Sequence[np.ndarray]


def objects(values: Any, shape: Sequence[int] | None = None) -> np.ndarray:
    array = np.array(values, object)
    return array if shape is None else array.reshape(shape)


def in_memory(pointer: str, shape: Sequence[int], uniform: bool = False) -> np.ndarray:
    return objects([Stored(pointer, i, uniform) for i in range(math.prod(shape))], shape)


def known(numbers: ArrayLike, dtype: np.dtype) -> np.ndarray:
    """Numbers that are known now, as a type holds them."""
    array = np.asarray(numbers).astype(dtype)
    return objects(array.tolist(), array.shape)


def type_of(atom: Atom) -> ShapedArray:
    if not isinstance(atom.aval, ShapedArray):
        raise Unsupported(f"they lack the type {atom.aval}")
    return atom.aval


def kinds_of(variables: Sequence[Atom]) -> list[NumberType]:
    return [kind_of(type_of(variable).dtype) for variable in variables]


def each(function: Callable[..., Value], *arrays: np.ndarray) -> np.ndarray:
    """A function of values, applied entry by entry."""
    return objects(np.frompyfunc(function, len(arrays), 1)(*arrays))


def fold(
    combine: Callable[..., Value], array: np.ndarray, axes: Sequence[int], neutral: Value
) -> np.ndarray:
    """The entries along some axes, combined one after another; `neutral` if there are none."""
    kept = [n for axis, n in enumerate(array.shape) if axis not in axes]
    rows = np.moveaxis(array, axes, range(len(axes))).reshape(-1, math.prod(kept))
    if not len(rows):
        return np.full(kept, neutral, object)
    return functools.reduce(functools.partial(each, combine), rows)


def stride_of(parts: Arrays, uniform: bool) -> int | None:
    """The distance from each part to the next, if they stand evenly spaced in one array."""
    flat = [part.ravel() for part in parts]
    if not all(isinstance(v, Stored) and v.uniform == uniform for part in flat for v in part):
        return None
    if not flat[0].size:
        return None
    steps = np.unique(np.diff([[v.offset for v in part] for part in flat], axis=0))
    homes = {(v.pointer, v.terms) for part in flat for v in part}
    return int(steps[0]) if len(steps) == len(homes) == 1 else None


def _broadcast(params: dict, x: np.ndarray) -> np.ndarray:
    shape = np.ones(len(params["shape"]), int)
    shape[list(params["broadcast_dimensions"])] = x.shape
    return np.broadcast_to(x.reshape(shape), params["shape"])


def _slice(params: dict, x: np.ndarray) -> np.ndarray:
    strides = params["strides"] or [1] * x.ndim
    window: Any = (*map(slice, params["start_indices"], params["limit_indices"], strides), ...)
    return x[window]


def _pad(params: dict, x: np.ndarray, filler: np.ndarray) -> np.ndarray:
    for axis, (before, after, between) in enumerate(params["padding_config"]):
        places = before + (between + 1) * np.arange(x.shape[axis])
        source = np.full(before + after + max(len(places) * (between + 1) - between, 0), -1)
        inside = (places >= 0) & (places < len(source))
        source[places[inside]] = np.flatnonzero(inside)
        fill = np.broadcast_to(filler, (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
        x = np.concatenate([x, fill], axis).take(source, axis)
    return x


# By the name of JAX's primitive. Each takes its parameters and its operands.
REARRANGEMENTS: dict[str, Callable] = {
    **dict.fromkeys(["squeeze", "copy", "stop_gradient", "name"], lambda params, x: x),
    "optimization_barrier": lambda params, *xs: xs,
    "reshape": lambda params, x: x.transpose(params["dimensions"] or range(x.ndim)),
    "transpose": lambda params, x: x.transpose(params["permutation"]),
    "rev": lambda params, x: np.flip(x, params["dimensions"]),
    "tile": lambda params, x: np.tile(x, params["reps"]),
    "concatenate": lambda params, *xs: np.concatenate(xs, params["dimension"]),
    "stack": lambda params, *xs: np.stack(xs, params["axis"]),
    "unstack": lambda params, x: list(np.moveaxis(x, params["axis"], 0)),
    "split": lambda params, x: np.split(x, np.cumsum(params["sizes"])[:-1], params["axis"]),
    "iota": lambda params: np.indices(params["shape"])[params["dimension"]].tolist(),
    "empty": lambda params: np.zeros(params["shape"], object),
    "broadcast_in_dim": _broadcast,
    "slice": _slice,
    "pad": _pad,
}
