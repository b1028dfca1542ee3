"""Max pooling with stride 2 and same padding, one axis at a time.

The barriers keep XLA from recomputing each stage for every place in the next stage's window.
"""

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import Any

import jax.numpy as jnp
from jax import Array, lax


def max_pool(x: Array, window: int, axes: Sequence[int]) -> Array:
    """Each window's maximum over `axes`."""
    for axis in axes:
        x = lax.optimization_barrier(reduce(jnp.maximum, _taps(x, window, axis, -jnp.inf)))
    return x


def argmax_pool(x: Array, window: int, axes: Sequence[int]) -> Array:
    """Flat indices into x of each window's maximum.

    Of equal maxima the first wins, with the last of `axes` varying slowest.
    """
    strides = [prod(x.shape[axis + 1 :]) for axis in range(x.ndim)]
    offset: Any = None  # from the window's corner to the maximum so far
    corner: Any = 0
    for axis in axes:
        corner -= _padding(x.shape[axis], window)[0] * strides[axis]
        values = _taps(x, window, axis, -jnp.inf)
        offsets = [0] * window if offset is None else _taps(offset, window, axis, 0)
        x = max_pool(x, window, [axis])
        offset = offsets[-1] + (window - 1) * strides[axis]
        for t in reversed(range(window - 1)):
            offset = jnp.where(values[t] == x, offsets[t] + t * strides[axis], offset)
        offset = lax.optimization_barrier(offset)
    for axis, stride in enumerate(strides):
        corner += lax.broadcasted_iota(int, x.shape, axis) * stride * (2 if axis in axes else 1)
    return lax.optimization_barrier(corner + offset)


def _padding(length: int, window: int) -> tuple[int, int]:
    return lax.padtype_to_pads([length], [window], [2], "SAME")[0]


def _taps(x: Array, window: int, axis: int, fill: float) -> list[Array]:
    """For each place in the window, the elements that it meets along one axis."""
    padding = [_padding(n, window) if i == axis else (0, 0) for i, n in enumerate(x.shape)]
    x = jnp.pad(x, padding, constant_values=fill)
    span = x.shape[axis] - window + 1
    return [lax.slice_in_dim(x, t, t + span, 2, axis) for t in range(window)]
