"""The network's layers as pure functions, with the convolution block as CPUs compute it."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from tqc_jax.learning.cnn.convolution import convolve, image_convolver
from tqc_jax.learning.cnn.pooling import argmax_pool, max_pool

GROUP = 4  # images at a time in the first block, so that their activations stay in cache
_IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def prelu(x: Array, slope: Array) -> Array:
    return jnp.where(x > 0, x, slope * x)


def moments(x: Array) -> Array:
    """The mean and the mean square of each channel: (..., channel) → (2, channel)."""
    x = x.reshape(-1, x.shape[-1])
    return jnp.stack([x.mean(0), (x * x).mean(0)])


def dropout(x: Array, rate: float, key: Array, axis_name: str | None) -> Array:
    """Dropout on (batch, unit). A sample's mask depends on its row in the batch of all devices."""
    first = len(x) * lax.axis_index(axis_name) if axis_name else 0
    keys = jax.vmap(partial(jax.random.fold_in, key))(first + jnp.arange(len(x)))
    keep = jax.vmap(partial(jax.random.bernoulli, p=1 - rate, shape=x.shape[1:]))(keys)
    return jnp.where(keep, x / (1 - rate), 0)


def fast_block(
    x: Array, kernel: Array, bias: Array, slope: Array, scale: Array, window: int
) -> tuple[Array, Array]:
    """Convolve, activate and pool (z, y, x, channel, batch), ahead of a batch norm with `scale`.

    Batch norm is monotone in each channel, so it can follow the pool, on an eighth of the values,
    if channels of negative scale take the minimum. Also returns what it needs of the unpooled
    activations: each sample's `moments`, (batch, 2, channel).

    z leads because leading axes pool fastest, and pooling z first breaks ties as Flax does.
    """
    kernel, sign = kernel.swapaxes(0, 2), jnp.sign(scale)
    *grid, channels, batch = x.shape
    if channels > 1:
        return _activate_and_pool(convolve(x, kernel, bias), slope, sign, window, 3)

    convolve_images = image_convolver(kernel, bias, tuple(grid))
    size = min(GROUP, batch)
    groups = jnp.pad(x, [(0, 0)] * 4 + [(0, -batch % size)]).reshape(*grid, -1, size)
    pooled, statistics = lax.map(
        lambda images: _activate_and_pool(convolve_images(images), slope, sign, window, 2),
        jnp.moveaxis(groups, 3, 0),
    )
    pooled = pooled.transpose(1, 2, 4, 3, 0, 5)  # from (group, z, y, channel, x, image)
    return lax.collapse(pooled, 4)[..., :batch], lax.collapse(statistics, 0, 2)[:batch]


@partial(jax.custom_vjp, nondiff_argnums=(3, 4))
def _activate_and_pool(
    z: Array, slope: Array, sign: Array, window: int, channel_axis: int
) -> tuple[Array, Array]:
    """The pooled a = prelu(z) and its moments. z is 5D, the batch last and channels on axis 2 or 3.

    Its gradient keeps only z and the pool's indices, and takes one pass over z.
    """
    spread = partial(_spread, channel_axis=channel_axis)
    a = prelu(z, spread(slope, z))
    pooled = max_pool(spread(sign, z) * a, window, _grid_axes(channel_axis))
    return spread(sign, pooled) * pooled, _sample_moments(a, channel_axis)


def _forward(
    z: Array, slope: Array, sign: Array, window: int, channel_axis: int
) -> tuple[tuple[Array, Array], tuple[Array, ...]]:
    spread = partial(_spread, channel_axis=channel_axis)
    a = prelu(z, spread(slope, z))
    index = argmax_pool(spread(sign, z) * a, window, _grid_axes(channel_axis))
    chosen = lax.optimization_barrier(z.ravel().at[index.ravel()].get(**_IN_BOUNDS))
    chosen = chosen.reshape(index.shape)
    negative = _sample_moments(jnp.minimum(z, 0), channel_axis)
    outputs = prelu(chosen, spread(slope, chosen)), _sample_moments(a, channel_axis)
    return outputs, (z, slope, index, chosen, negative)


def _backward(
    window: int, channel_axis: int, saved: tuple[Array, ...], cotangents: tuple[Array, Array]
) -> tuple[Array, Array, None]:
    z, slope, index, chosen, negative = saved
    d_pooled, d_moments = cotangents
    spread = partial(_spread, channel_axis=channel_axis)
    _, pull_back = jax.vjp(lambda z, slope: prelu(z, spread(slope, z)), chosen, slope)
    d_chosen, d_slope = lax.optimization_barrier(pull_back(d_pooled))

    # With n = min(z, 0): ∂a/∂slope = n and ∂a²/∂slope = 2·slope·n².
    d_mean, d_square = d_moments.swapaxes(0, 1)
    d_slope += (d_mean * negative[:, 0] + 2 * slope * d_square * negative[:, 1]).sum(0)
    voxels = z.size / d_mean.size
    constant, linear, gain = (spread(v, z) for v in (d_mean / voxels, 2 * d_square / voxels, slope))
    gain = jnp.where(z > 0, 1, gain)
    d_z = lax.optimization_barrier(gain * (constant + linear * gain * z))
    return d_z.ravel().at[index].add(d_chosen, **_IN_BOUNDS).reshape(z.shape), d_slope, None


_activate_and_pool.defvjp(_forward, _backward)


def _grid_axes(channel_axis: int) -> list[int]:
    return [axis for axis in range(4) if axis != channel_axis]


def _sample_moments(x: Array, channel_axis: int) -> Array:
    """(batch, 2, channel). The leading axes go first, which sums whole rows at a time."""
    rows = jnp.stack([x.mean((0, 1)), (x * x).mean((0, 1))])
    return rows.mean(_grid_axes(channel_axis)[-1] - 1).transpose(2, 0, 1)


def _spread(values: Array, like: Array, channel_axis: int) -> Array:
    """Write out (channel,) or (batch, channel) over the last three axes of `like`.

    XLA vectorises a loop over these long rows, but not one that broadcasts inside them.
    """
    axes = (channel_axis - 2, 2)[: values.ndim]
    return lax.optimization_barrier(lax.broadcast_in_dim(values.T, like.shape[2:], axes))
