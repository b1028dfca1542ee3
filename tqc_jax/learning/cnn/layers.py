from functools import partial
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.ad_checkpoint import checkpoint_name
from tqc_jax.learning.cnn.convolution import convolve_batch, image_convolver
from tqc_jax.learning.cnn.pooling import pool_argmax


def prelu(x: Array, slope: Array) -> Array:
    return jnp.where(x > 0, x, slope * x)


def fast_block(x, kernel, bias, slope, sign, window):
    if x.shape[-1] == 1:
        convolve = image_convolver(kernel, x.shape[1:4])
    else:
        x, convolve = convolve_batch(x, kernel), lambda sample: sample

    @partial(
        jax.checkpoint,
        policy=jax.checkpoint_policies.save_only_these_names("kept"),
        prevent_cse=False,
    )
    def one(sample):
        z = checkpoint_name(convolve(sample) + bias, "kept")
        a = prelu(z, slope)
        index = checkpoint_name(pool_argmax(lax.stop_gradient(sign * a), window), "kept")
        pooled = a.ravel().at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return pooled, jnp.stack([a.mean((0, 1, 2)), (a * a).mean((0, 1, 2))])

    return lax.map(one, x)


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
