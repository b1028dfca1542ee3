"""The Hartley transform, in which the Green operator is real.

Its basis is cas θ = cos θ + sin θ. For each component of a vector, that is mirrored along the
component's own axis.
"""

import contextlib
import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from fem import kernels
from fem.grid import LANES, Grid
from fem.kernels import Unsupported
from fem.tensors import product

# Up to this length a matrix product beats XLA's FFT, whatever the length's prime factors.
_DENSE_LENGTH = 256
# A kernel is compiled for each length. That pays from so many voxels, and up to so many operations.
_LEAST_VOXELS, _MOST_OPERATIONS = 4096, 12_000


def hartley(grid: Grid, field: Array) -> Array:
    """The orthonormal transform of a nodal field (component, x, y, z). It is its own inverse."""
    signs = np.where(np.arange(3)[:, None] == np.arange(len(field)), -1, 1).astype(field.dtype)
    passes = list(zip(grid.shape, signs, strict=True))
    if _has_kernels(grid):
        with contextlib.suppress(Unsupported):
            return _in_kernels(field, passes).reshape(-1, *grid.shape)
    # Each pass transforms the last axis and moves it to the front, which a product does free.
    for length, sign in reversed(passes):
        field = _columns(field.reshape(len(field), -1, length).mT, sign[:, None, None])
    return field.reshape(-1, *grid.shape)


def _in_kernels(field: Array, passes: list[tuple[int, np.ndarray]]) -> Array:
    """Each pass transforms the first axis and moves it to the back."""
    for length, sign in passes:
        field = kernels.along_lines(_line, field.reshape(len(field), length, -1), sign)
    return field


def _columns(lines: Array, sign: np.ndarray) -> Array:
    length = lines.shape[1]
    if length > _DENSE_LENGTH:
        fourier = jnp.fft.fft(lines, axis=1, norm="ortho")
        return fourier.real - sign * fourier.imag
    cos, sin = _waves(np.arange(length), np.arange(length), length)
    basis = jnp.asarray((cos + sign * sin) / math.sqrt(length), lines.dtype)
    return jnp.matmul(basis, lines, precision="highest")  # NVIDIA GPUs would otherwise use TF32.


def _has_kernels(grid: Grid) -> bool:
    return (
        grid.fused
        and grid.voxels >= max(_LEAST_VOXELS, LANES * max(grid.shape))
        and all(n * sum(_primes(n)) <= _MOST_OPERATIONS for n in grid.shape)
    )


def _line(x: Array, sign: Array) -> Array:
    h = _fast(x[:, None])[:, 0] / math.sqrt(len(x))
    return jnp.where(sign < 0, _mirrored(h), h)


def _fast(x: Array) -> Array:
    """Hₖ = Σ xⱼ·cas(2πjk/n) along the first axis, by decimation in time (Bracewell 1984).

    With Hʳ the transform of every p-th entry from r on, and θ = 2πrk/n,
    Hₖ = Σᵣ Hʳₖ·cos θ + Hʳ₋ₖ·sin θ.
    """
    n = len(x)
    p, *rest = _primes(n) or [1]
    if not rest:
        # Entries j and −j share a cosine, and so do results k and −k.
        half = np.arange(n // 2 + 1)
        cos, sin = _waves(np.minimum(np.arange(n), n - np.arange(n)), half, n)
        own, other = x[: len(half)], _mirrored(x)[: len(half)]
        paired = (2 * half % n > 0)[:, None]
        even, odd = product(cos, jnp.where(paired, own + other, own)), product(sin, own - other)
        return jnp.where(np.arange(n)[:, None] < len(half), even + odd, even - odd)
    parts = _fast(x.reshape(n // p, -1)).reshape(n // p, p, -1)
    cos, sin = (w[..., None].astype(x.dtype) for w in _waves(np.arange(n), np.arange(p), n))
    return jnp.sum(
        cos * jnp.tile(parts, (p, 1, 1)) + sin * jnp.tile(_mirrored(parts), (p, 1, 1)), 1
    )


def _waves(rows: np.ndarray, columns: np.ndarray, n: int) -> np.ndarray:
    """Cosines and sines of 2π·row·column/n, in which zeros and ones are exact."""
    θ = 2 * np.pi * (np.outer(rows, columns) % n) / n
    waves = np.stack([np.cos(θ), np.sin(θ)])
    return np.where(np.abs(waves) < 1e-15, 0, waves)


def _mirrored(x: Array) -> Array:
    """From index k to −k."""
    return jnp.concatenate([x[:1], x[:0:-1]])


def _primes(n: int) -> list[int]:
    least = next((p for p in range(2, n + 1) if n % p == 0), None)
    return [least, *_primes(n // least)] if least else []
