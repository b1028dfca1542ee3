"""Telling a user's module from another by what it computes, whichever JAX compiles it."""

import math
import zlib
from typing import Any

import jax
import numpy as np

from tqc_jax.learning.own.adapter import Adapted

_SAMPLES, _PROJECTIONS = 4, 8
# As a share of the outputs' norm. It allows for a module that computes in 16 bits.
_TOLERANCE = 1e-2


def signature(module: Adapted, shape: tuple[int, ...]) -> list[list[float]]:
    """Random projections of a module's output, in prediction and in training.

    The input, of shape (x, y, z, channel), and the weights are seeded, and come from NumPy's
    `RandomState`, whose numbers no release changes.
    """
    random = np.random.RandomState(0)
    # The samples' means differ, or a batch norm would magnify their round-off.
    x = random.rand(_SAMPLES, *shape) * random.rand(_SAMPLES, 1, 1, 1, shape[-1])
    params = {name: _weights(name, like) for name, like in module.params.items()}

    def projections(key: jax.Array | None) -> list[float]:
        with jax.default_matmul_precision("highest"):
            y = jax.jit(module.apply)(params, module.statistics, x.astype(np.float32), key)[0]
        y = np.nan_to_num(np.asarray(y, float).ravel(), posinf=0, neginf=0)
        return [float(random.standard_normal(y.size) @ y) for _ in range(_PROJECTIONS)]

    return [projections(None), projections(jax.random.key(0))]


def agree(stored: list[list[float]] | str, found: list[list[float]]) -> bool:
    """Whether two runs' signatures are those of one module.

    A stored hash of the compiled text holds for one release of JAX only, and so rules nothing out.
    """
    if isinstance(stored, str):
        return True
    distance = np.linalg.norm(np.subtract(stored, found), axis=1)
    return bool(np.all(distance <= _TOLERANCE * np.linalg.norm(stored, axis=1)))


def _weights(name: str, like: Any) -> np.ndarray:
    """Weights that depend on their name alone, and keep a layer's output about as large as 1."""
    random, shape = np.random.RandomState(zlib.crc32(name.encode())), np.shape(like)
    if len(shape) < 2:
        return random.uniform(-1, 1, shape).astype(like.dtype)
    return random.normal(0, math.prod(shape[:-1]) ** -0.5, shape).astype(like.dtype)
