"""One network class for the six specifications, with Keras's defaults for what Table 1 omits."""

from itertools import zip_longest

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax

from tqc_jax.learning.cnn.specs import Spec

MOMENTUM = 0.99
EPSILON = 1e-3
GLOROT = nn.initializers.glorot_uniform()


class ConvNet(nn.Module):
    """Convolution blocks, dense layers and a sigmoid: (batch, x, y, z) → (batch, outputs)."""

    spec: Spec
    outputs: int
    filters: int = 16
    axis_name: str | None = None
    fast: bool | None = None

    @nn.compact
    def __call__(self, x: Array, train: bool, weight: Array | None = None) -> Array:
        weight = jnp.ones(len(x)) if weight is None else weight.astype(x.dtype)
        x = x[..., None]
        for i, (size, window) in enumerate(zip(self.spec.kernels, self.spec.pools, strict=True)):
            x = nn.Conv(self.filters, (size,) * 3, kernel_init=GLOROT, name=f"conv{i}")(x)
            x = prelu(x, self.slope(f"conv{i}", self.filters))
            moments = jnp.stack([x, x * x], axis=1).mean((2, 3, 4))
            x = BatchNorm(self.axis_name, name=f"conv{i}_norm")(x, moments, weight, train)
            x = nn.max_pool(x, (window,) * 3, (2, 2, 2), "SAME")
        x = x.reshape(len(x), -1)
        for i, (width, rate) in enumerate(zip_longest(self.spec.dense, self.spec.dropout)):
            x = nn.Dense(width, kernel_init=GLOROT, name=f"dense{i}")(x)
            x = prelu(x, self.slope(f"dense{i}", width))
            if train and rate:
                x = dropout(x, rate, self.make_rng("dropout"), self.axis_name)
            moments = jnp.stack([x, x * x], axis=1)
            x = BatchNorm(self.axis_name, name=f"dense{i}_norm")(x, moments, weight, train)
        return nn.sigmoid(nn.Dense(self.outputs, kernel_init=GLOROT, name="output")(x))

    def slope(self, layer: str, channels: int) -> Array:
        if self.spec.activation == "relu":
            return jnp.zeros(channels)
        return self.param(f"{layer}_slope", nn.initializers.zeros, (channels,))


class BatchNorm(nn.Module):
    axis_name: str | None

    @nn.compact
    def __call__(self, x: Array, moments: Array, weight: Array, train: bool) -> Array:
        shape = x.shape[-1:]
        scale = self.param("scale", nn.initializers.ones, shape)
        bias = self.param("bias", nn.initializers.zeros, shape)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        running_var = self.variable("batch_stats", "var", jnp.ones, shape)
        mean, var = running_mean.value, running_var.value
        if train:
            sums = jnp.tensordot(weight, moments, 1), weight.sum()
            if self.axis_name and not self.is_initializing():
                sums = lax.psum(sums, self.axis_name)
            mean, square = sums[0] / sums[1]
            var = jnp.maximum(square - mean**2, 0)
            if not self.is_initializing():
                running_mean.value = MOMENTUM * running_mean.value + (1 - MOMENTUM) * mean
                running_var.value = MOMENTUM * running_var.value + (1 - MOMENTUM) * var
        return (x - mean) * (scale * lax.rsqrt(var + EPSILON)) + bias


def prelu(x: Array, slope: Array) -> Array:
    return jnp.where(x > 0, x, slope * x)


def dropout(x: Array, rate: float, key: Array, axis_name: str | None) -> Array:
    rows = jnp.arange(len(x)) + (len(x) * lax.axis_index(axis_name) if axis_name else 0)
    keep = jax.vmap(
        lambda row: jax.random.bernoulli(jax.random.fold_in(key, row), 1 - rate, x.shape[1:])
    )(rows)
    return jnp.where(keep, x / (1 - rate), 0)
