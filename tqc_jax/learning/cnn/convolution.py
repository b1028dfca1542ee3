"""Zero-padded 3D convolutions by DFTs, written as real matrix products.

At these lengths a product with a small DFT matrix beats an FFT, and the padding and cropping cost
nothing: they are rows and columns left out of the matrix. A spectrum is a real array
(frequency, 2, ...) of real and imaginary parts. The transformed axes lead, so that every product
runs along contiguous memory.
"""

from collections.abc import Callable
from math import prod

import jax.numpy as jnp
import numpy as np
from jax import Array

Shape = tuple[int, ...]


def convolve_batch(x: Array, kernel: Array) -> Array:
    """Correlate (batch, x, y, z, in) with a (k, k, k, in, out) kernel, keeping the grid's shape."""
    grid, size = x.shape[1:4], len(kernel)
    spectrum = _transform(jnp.moveaxis(x, 0, 3), grid, size)
    product = _multiply(spectrum, _kernel_spectrum(kernel, grid))
    return jnp.moveaxis(_invert(product, grid, size), 3, 0)


def image_convolver(kernel: Array, shape: Shape) -> Callable[[Array], Array]:
    """The same for one image of one channel, (x, y, z, 1) → (x, y, z, out), small enough for cache.

    Only x and y are transformed. The kernel's taps along z take the place of input channels.
    """
    plane, size = shape[:2], len(kernel)
    weights = _kernel_spectrum(kernel[:, :, :, 0], plane)

    def convolve(image: Array) -> Array:
        padded = jnp.pad(image[..., 0], [(0, 0), (0, 0), ((size - 1) // 2, size // 2)])
        spectrum = _transform(padded, plane, size)
        taps = jnp.stack([spectrum[..., t : t + shape[2]] for t in range(size)], axis=-1)
        return _invert(_multiply(taps, weights), plane, size)

    return convolve


def _transform(x: Array, grid: Shape, size: int) -> Array:
    """(*grid, ...) → (frequency, 2, ...)."""
    first, *others = _dft_matrices(grid, size, [np.arange(n) for n in grid])
    return _sweep(x, [first[:, : grid[0]], *others]).reshape(-1, 2, *x.shape[len(grid) :])


def _kernel_spectrum(kernel: Array, grid: Shape) -> Array:
    """(*taps, in, out) → the real matrix (frequency, 2·in, 2·out) that multiplies by conj(W).

    Its two halves are the spectra of w and of i·w.
    """
    size, inputs = len(kernel), kernel.shape[-2]
    offsets = [np.arange(size) - (size - 1) // 2] * len(grid)
    pair = jnp.stack([jnp.stack([kernel * 1, kernel * 0], -2), jnp.stack([kernel * 0, kernel], -2)])
    return _sweep(pair, _dft_matrices(grid, size, offsets)).reshape(
        -1, 2 * inputs, 2 * kernel.shape[-1]
    )


def _multiply(spectrum: Array, weights: Array) -> Array:
    """(frequency, 2, row, in) → (frequency, 2, row, out)."""
    frequencies, _, rows, _ = spectrum.shape
    product = spectrum.swapaxes(1, 2).reshape(frequencies, rows, -1) @ weights
    return product.reshape(frequencies, rows, 2, -1).swapaxes(1, 2)


def _invert(spectrum: Array, grid: Shape, size: int) -> Array:
    """(frequency, 2, ...) → (*grid, ...): the transform's adjoint, weighted."""
    first, *others = _dft_matrices(grid, size, [np.arange(n) for n in grid])
    periods = [n + size // 2 for n in grid]
    # Each kept frequency of the first axis stands for its negative too, unless it is its own.
    copies = np.where(2 * np.arange(len(first) // 2) % periods[0], 2, 1).repeat(2)
    matrices = [first[:, : grid[0]] * copies[:, None] / prod(periods), *others]
    x = spectrum
    for axis in reversed(range(len(grid))):
        x = _apply(matrices[axis].T, x, prod(len(m) // 2 for m in matrices[:axis]))
    return x.reshape(*grid, *spectrum.shape[2:])


def _dft_matrices(grid: Shape, size: int, positions: list[np.ndarray]) -> list[np.ndarray]:
    """For each axis, the complex DFT as a real matrix (frequency·2, 2·position).

    A period of n + size // 2 leaves enough zeros that nothing wraps round. Real data needs only
    half of the first axis's frequencies.
    """
    matrices = []
    for axis, (n, position) in enumerate(zip(grid, positions, strict=True)):
        period = n + size // 2
        frequency = np.arange(period if axis else period // 2 + 1)
        angle = 2 * np.pi / period * np.outer(frequency, position)
        cos, sin = np.cos(angle), np.sin(angle)
        matrices.append(np.hstack([cos, sin, -sin, cos]).reshape(2 * len(frequency), -1))
    return matrices


def _sweep(x: Array, matrices: list[np.ndarray]) -> Array:
    for axis, matrix in enumerate(matrices):
        x = _apply(matrix, x, prod(len(m) // 2 for m in matrices[:axis]))
    return x


def _apply(matrix: np.ndarray, x: Array, blocks: int) -> Array:
    """Multiply each of x's leading blocks by the matrix from the left."""
    stacked = jnp.broadcast_to(matrix.astype(x.dtype), (blocks, *matrix.shape))
    return stacked @ x.reshape(blocks, matrix.shape[1], -1)
