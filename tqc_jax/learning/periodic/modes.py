"""The solver's element, with its strain as orthonormal modes. They are half as many as the
components at its Gauss points.
"""

import dataclasses
import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fem import green, kernels
from fem.grid import POINTS, Grid, gather, scatter
from fem.tensors import BASIS

# For `jax.jit`: XLA uses AVX-512 only if asked to.
WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}


def product(matrix: np.ndarray | Array, field: Array) -> Array:
    """matrix @ field, in the field's full precision: NVIDIA GPUs would otherwise use TF32."""
    return jnp.matmul(jnp.asarray(matrix, field.dtype), field, precision="highest")


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Modes:
    """The strain operator of a grid.

    A strain or stress field is (row, voxel). The rows are the deviator's five means, its hourglass
    modes, and then the dilatation's mean and modes. B-bar, which is `averaged`, keeps only that
    mean.
    """

    grid: Grid
    averaged: bool

    @classmethod
    def of(cls, shape: tuple[int, ...], voxel_size: tuple[float, ...], element: str) -> "Modes":
        """The modes of an element. Those of B-bar also serve for the reduced one."""
        return cls(Grid.of(shape, voxel_size, fused=False), element != "full")

    @property
    def voxels(self) -> int:
        return self.grid.voxels

    @functools.cached_property
    def gradient(self) -> np.ndarray:
        """(row, 24): from the corners' displacements to the strain."""
        slopes = self.grid.slopes.reshape(POINTS, 3, 8)
        strain = np.einsum("cij,qja->cqai", BASIS, slopes).reshape(6, POINTS, 24)
        rows = []
        for points in (
            strain[:5],
            strain[5:].mean(1, keepdims=True) if self.averaged else strain[5:],
        ):
            mean = points.mean(1)
            _, size, mode = np.linalg.svd((points - mean[:, None]).reshape(-1, 24), False)
            rows += [mean, (size[:, None] * mode)[size > 1e-9] / math.sqrt(POINTS)]
        return np.vstack(rows)

    def strain(self, displacement: Array) -> Array:
        return product(self.gradient, gather(displacement).reshape(24, -1))

    def residual(self, stress: Array) -> Array:
        """The nodal forces (3, x, y, z) of a stress field."""
        return scatter(product(self.gradient.T, stress).reshape(2, 2, 2, 3, *self.grid.shape))

    def green(self, bulk_over_shear: Array) -> Callable[[Array], Array]:
        """The Green operator of an isotropic medium whose shear modulus is 1."""
        parts = jnp.asarray(np.einsum("cij,ckl->cijkl", BASIS, BASIS), bulk_over_shear.dtype)
        bulk = 3 * bulk_over_shear * parts[5]
        centred = bulk * self.averaged
        grid = dataclasses.replace(self.grid, fused=kernels.enabled())
        return green.elastic(grid, 2 * parts[:5].sum(0) + bulk - centred, centred, False)
