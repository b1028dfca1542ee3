"""Zero-padded 3D convolutions by DFTs, written as real matrix products.

At these lengths a product with a small DFT matrix beats an FFT, and padding and cropping cost
nothing: they are columns and rows left out of the matrix. A spectrum is a real array
(frequency, 2, ...) of real and imaginary parts. The transformed axes lead and the batch comes last,
so that every product runs along contiguous memory and nothing is transposed between two of them.
"""

from collections.abc import Callable
from functools import partial
from math import prod

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

Shape = tuple[int, ...]
_matmul = partial(jnp.matmul, precision="highest")


def convolve(x: Array, kernel: Array, bias: Array) -> Array:
    """Correlate (*grid, in, batch) with (k, k, k, in, out) into (*grid, out, batch)."""
    dft = _Dft(x.shape[:3], len(kernel))
    # Fused with the reshape that follows, whatever produces x would not be vectorised.
    return dft.filter(dft.transform(lax.optimization_barrier(x)), dft.weights(kernel), bias)


def image_convolver(kernel: Array, bias: Array, grid: Shape) -> Callable[[Array], Array]:
    """The same for one input channel: a function (u, v, w, batch) → (u, v, out, w, batch).

    Only u and v are transformed, and the kernel's taps along w take the place of input channels.
    Calls on parts of a batch share the kernel's spectrum.
    """
    size = len(kernel)
    dft = _Dft(grid[:2], size)
    weights = dft.weights(kernel[:, :, :, 0])

    # The shifted copies are cheaper to make again for the gradient than to store.
    @partial(jax.checkpoint, prevent_cse=False, static_argnums=1)
    def filter_taps(spectrum: Array, batch: int) -> Array:
        taps = [spectrum[..., t * batch : (t + grid[2]) * batch] for t in range(size)]
        return dft.filter(lax.optimization_barrier(jnp.stack(taps, axis=2)), weights, bias)

    def convolve_images(images: Array) -> Array:
        batch = images.shape[-1]
        padding = (0, 0), (0, 0), ((size - 1) // 2 * batch, size // 2 * batch)
        rows = lax.optimization_barrier(jnp.pad(images.reshape(*grid[:2], -1), padding))
        return filter_taps(dft.transform(rows), batch).reshape(*grid[:2], -1, grid[2], batch)

    return convolve_images


class _Dft:
    """The transform of an array's leading axes `grid`, for a kernel of edge `size`."""

    def __init__(self, grid: Shape, size: int) -> None:
        self.grid, self.size = grid, size
        # Just enough zeros that no tap wraps round onto the image.
        self.periods = [n + size // 2 for n in grid]
        # Real data needs only half of the first axis's frequencies.
        self.frequencies = [self.periods[0] // 2 + 1, *self.periods[1:]]
        first, *others = (self._matrix(axis, np.arange(n)) for axis, n in enumerate(grid))
        self.matrices = [first[:, : grid[0]], *others]

    def transform(self, x: Array) -> Array:
        """(*grid, ...) → (frequency, 2, ...)."""
        trailing = x.shape[len(self.grid) :]
        for axis, matrix in enumerate(self.matrices):
            x = self._apply(matrix, x, axis)
        return x.reshape(-1, 2, *trailing)

    def weights(self, kernel: Array) -> Array:
        """(*taps, in, out) → real matrices (frequency, 2·out, 2·in) that multiply a spectrum.

        Their columns are the spectra of the mirrored kernel w and of i·w.
        """
        w = kernel.swapaxes(-1, -2)
        zero = jnp.zeros_like(w)
        x = jnp.stack([jnp.concatenate([w, zero], -1), jnp.concatenate([zero, w], -1)])
        offsets = (self.size - 1) // 2 - np.arange(self.size)
        for axis in range(len(self.grid)):
            x = self._apply(self._matrix(axis, offsets), x, axis)
        return x.reshape(-1, 2 * w.shape[-2], 2 * w.shape[-1])

    def filter(self, spectrum: Array, weights: Array, bias: Array) -> Array:
        """Multiply, add the bias and transform back: (frequency, 2, in, m) → (*grid, out, m)."""
        points = prod(self.periods)
        x = _matmul(weights, spectrum.reshape(len(spectrum), -1, spectrum.shape[-1]))
        x = x.at[0, : len(bias)].add(points * bias[:, None])  # a constant has only frequency 0
        # A kept frequency also stands for its negative, unless that is the same one.
        copies = np.where(2 * np.arange(self.frequencies[0]) % self.periods[0], 2, 1).repeat(2)
        inverses = [self.matrices[0].T * copies / points, *(m.T for m in self.matrices[1:])]
        for axis in reversed(range(len(self.grid))):
            x = self._apply(inverses[axis], x, axis)
        return x.reshape(*self.grid, len(bias), -1)

    def _matrix(self, axis: int, positions: np.ndarray) -> np.ndarray:
        """One axis's exp(−2πi·frequency·position / period) as a real (frequency·2, 2·position)."""
        cycles = np.outer(np.arange(self.frequencies[axis]), positions) / self.periods[axis]
        cos, sin = np.cos(2 * np.pi * cycles), np.sin(2 * np.pi * cycles)
        return np.hstack([cos, sin, -sin, cos]).reshape(2 * len(cycles), -1)

    def _apply(self, matrix: np.ndarray, x: Array, axis: int) -> Array:
        """Multiply along one axis of x, whose earlier axes are frequencies."""
        blocks = prod(self.frequencies[:axis])
        stacked = jnp.broadcast_to(matrix.astype(x.dtype), (blocks, *matrix.shape))
        return _matmul(stacked, x.reshape(blocks, matrix.shape[1], -1))
