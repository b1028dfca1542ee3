"""Max pooling with stride 2 and same padding, one axis at a time."""

from functools import reduce

import jax.numpy as jnp
from jax import Array, lax


def pool_argmax(x: Array, window: int) -> Array:
    """Flat indices into x (x, y, z, channel) of each window's maximum; of equals, the first."""
    index = jnp.arange(x.size).reshape(x.shape)
    for axis in (2, 1, 0):
        values, indices = _taps(x, axis, window, -jnp.inf), _taps(index, axis, window, 0)
        x = lax.optimization_barrier(reduce(jnp.maximum, values))
        index = indices[-1]
        for value, candidate in zip(values[-2::-1], indices[-2::-1], strict=True):
            index = jnp.where(value == x, candidate, index)
        index = lax.optimization_barrier(index)
    return index


def _taps(x: Array, axis: int, window: int, fill: float) -> list[Array]:
    """For each place in the window, the elements that it covers along one axis."""
    (padding,) = lax.padtype_to_pads([x.shape[axis]], [window], [2], "SAME")
    x = jnp.pad(x, [padding if i == axis else (0, 0) for i in range(x.ndim)], constant_values=fill)
    span = x.shape[axis] - window + 1
    return [lax.slice_in_dim(x, t, t + span, 2, axis) for t in range(window)]
