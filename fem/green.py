"""The Green operator: the exact inverse of a homogeneous elastic grid's stiffness.

The stiffness is a convolution, so a Fourier basis reduces it to a 3×3 matrix per frequency. The
basis here is Hartley's, cas θ = cos θ + sin θ, mirrored along each component's own axis. As
d(cas θ)/dθ = cas(−θ), transform and matrices are then both real.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from fem.element import Grid, product

# Up to this length a matrix product beats the FFT, whatever the length's prime factors.
_DENSE_LENGTH = 256


@functools.lru_cache(maxsize=2)
def symbol(grid: Grid, bulk_over_shear: float) -> np.ndarray:
    """K̂⁻¹, shaped (3, 3, x, y, z), for a shear modulus of 1; zero for rigid translations.

    K̂ = tr(A)·I + A/3 + κ·Ā, where Aᵢⱼ is the symbol of ∫∂ᵢv ∂ⱼu dV. Ā is A for the full element,
    and the same integral taken at the voxel's centre for B-bar.
    """
    angles = np.meshgrid(
        *(2 * np.pi * np.arange(n) / n for n in grid.shape), indexing="ij", sparse=True
    )

    def gradients(mass: list[np.ndarray]) -> np.ndarray:
        matrix = np.empty((3, 3, *grid.shape))
        for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
            matrix[i, i] = (2 - 2 * np.cos(angles[i])) * mass[j] * mass[k]
            matrix[i, j] = matrix[j, i] = np.sin(angles[i]) * np.sin(angles[j]) * mass[k]
        return matrix / np.outer(grid.edges, grid.edges)[..., None, None, None]

    exact = gradients([(2 + np.cos(angle)) / 3 for angle in angles])
    bulk = exact if grid.element == "full" else gradients([(1 + np.cos(a)) / 2 for a in angles])
    stiffness = exact / 3 + bulk_over_shear * bulk
    stiffness[range(3), range(3)] += np.trace(exact)
    # Cramer's rule: LAPACK takes microseconds for each of these millions of small matrices.
    cofactors = np.array([np.cross(stiffness[i - 2], stiffness[i - 1], axis=0) for i in range(3)])
    determinant = (stiffness[0] * cofactors[0]).sum(0)
    determinant[0, 0, 0] = np.inf
    return cofactors / determinant


def apply(inverse: jax.Array, force: jax.Array) -> jax.Array:
    """The zero-mean periodic displacement under nodal forces (3, x, y, z), given `symbol`."""
    spectrum = hartley(force)
    return hartley(sum(inverse[:, j] * spectrum[j] for j in range(3)))  # type: ignore[arg-type]


def hartley(field: jax.Array) -> jax.Array:
    """The orthonormal transform of a nodal field (3, x, y, z). It is its own inverse."""
    shape = field.shape
    for axis in (2, 1, 0):
        # Each pass transforms the last axis and moves it to the front, which a product does free.
        length = shape[1 + axis]
        lines = field.reshape(3, -1, length).mT
        sign = np.where(np.arange(3) == axis, -1, 1)[:, None, None]
        if length <= _DENSE_LENGTH:
            angle = 2 * np.pi * np.outer(np.arange(length), np.arange(length)) / length
            field = product((np.cos(angle) + sign * np.sin(angle)) / np.sqrt(length), lines)
        else:
            fourier = jnp.fft.fft(lines, axis=1, norm="ortho")
            field = fourier.real - sign.astype(field.dtype) * fourier.imag
    return field.reshape(shape)
