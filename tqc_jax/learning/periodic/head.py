"""The Flax network that learns what the ridge regression leaves."""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tqc_jax.learning.metrics import learned_points
from tqc_jax.learning.run import Run

INPUTS = 16  # principal components
WIDTH = 32
WEIGHT_DECAY = 0.1


class Head(nn.Module):
    """From whitened scores (sample, component) to outputs that start at zero."""

    outputs: int

    @nn.compact
    def __call__(self, scores: Array) -> Array:
        x = scores[:, :INPUTS]
        for _ in range(2):
            x = nn.tanh(nn.Dense(WIDTH)(x))
        return nn.Dense(self.outputs, kernel_init=nn.initializers.zeros, name="output")(x)


class Examples(NamedTuple):
    scores: np.ndarray  # (sample, component)
    target: np.ndarray  # (sample, increment, column), of a size near 1
    weight: np.ndarray  # (sample,), of the target's error
    gain_k: np.ndarray  # like the target: what a unit of it adds to ΔT at the learned points


def apply_head(params: Any, scores: np.ndarray) -> np.ndarray:
    """The outputs (sample, increment · column)."""
    return np.asarray(_forward(params, scores))


def train_head(run: Run, examples: Examples, validation_mse_k2: Callable[[Any], float]) -> Any:
    """The parameters of the epoch with the least validation error."""
    import optax  # Prediction is spared the import of Optax and Orbax.

    from tqc_jax.learning import loop

    settings, data = run.settings, jax.tree.map(np.float32, examples)
    points = len(run.study.load.path[learned_points(run.study)])

    def mse_k2(error: Any, batch: Examples) -> Any:
        return ((batch.gain_k * error).sum(2) ** 2).sum(1) / points

    first_mse_k2 = float(mse_k2(examples.target, examples).mean()) + 1e-30

    def loss(params: Any, batch: Examples, *_: Array) -> tuple[Array, Array]:
        error = _forward(params, batch.scores).reshape(batch.target.shape) - batch.target
        mse = mse_k2(error, batch)
        return mse / first_mse_k2 + batch.weight * jnp.mean(error**2, (1, 2)), mse

    def validate(params: Any) -> loop.Validation:
        mse = validation_mse_k2(params)
        return loop.Validation(params, mse, mse)

    start = jax.jit(Head(data.target[0].size).init)(jax.random.key(settings.seed), data.scores[:1])
    steps = settings.epochs * -(-len(data.scores) // settings.batch_size)
    rate = optax.cosine_decay_schedule(settings.learning_rate, steps)
    optimizer = optax.adamw(rate, weight_decay=WEIGHT_DECAY)
    return loop.optimise(loop.Task(start["params"], optimizer, data, loss, validate), run)


@jax.jit
def _forward(params: Any, scores: Any) -> Any:
    return Head(len(params["output"]["bias"])).apply({"params": params}, scores)
