"""The trilinear hexahedron with 2×2×2 Gauss points, on a periodic grid of equal voxels.

Symmetric tensors are written in an orthonormal basis of five deviators and the identity. A strain
or stress field is an array (row, voxel): 5×8 deviatoric rows, component by component, then the
volumetric ones. There are 8 of these for the `full` element and, as `bbar` takes the mean
dilatation, 1 for that. Nodal fields are (3, x, y, z); node [i, j, k] is voxel [i, j, k]'s lowest.
"""

import dataclasses
import itertools
import math
from functools import cached_property
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from fem.load import COMPONENTS, axes

Field = TypeVar("Field", np.ndarray, jax.Array)

# For `jax.jit`: XLA uses AVX-512 only if asked to.
WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}

POINTS = 8
DEVIATORIC_ROWS = 5 * POINTS
CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))
GAUSS_POINTS = 0.5 + (CORNERS - 0.5) / math.sqrt(3)


def unit_tensor(i: int, j: int) -> np.ndarray:
    """The symmetric 3×3 tensor of norm 1 that has only the components ij and ji."""
    tensor = np.zeros((3, 3))
    tensor[i, j] = tensor[j, i] = 1
    return tensor / np.linalg.norm(tensor)


BASIS = np.array(
    [
        np.diag([2, -1, -1]) / math.sqrt(6),
        np.diag([0, 1, -1]) / math.sqrt(2),
        unit_tensor(0, 1),
        unit_tensor(0, 2),
        unit_tensor(1, 2),
        np.eye(3) / math.sqrt(3),
    ]
)
# From Mandel components, in the order of `load.COMPONENTS`, to those in BASIS.
_FROM_MANDEL = np.einsum("cij,mij->cm", BASIS, [unit_tensor(*axes(name)) for name in COMPONENTS])


def product(matrix: np.ndarray | jax.Array, field: jax.Array) -> jax.Array:
    """matrix @ field, in the field's full precision: NVIDIA GPUs would otherwise use TF32."""
    return jnp.matmul(jnp.asarray(matrix, field.dtype), field, precision="highest")


def split(field: Field) -> tuple[Field, Field]:
    """A field's deviatoric part (5, point, voxel) and volumetric part (8 or 1, voxel)."""
    return field[:DEVIATORIC_ROWS].reshape(5, POINTS, -1), field[DEVIATORIC_ROWS:]


def join(deviatoric: jax.Array, volumetric: jax.Array) -> jax.Array:
    """The inverse of `split`."""
    return jnp.concatenate([deviatoric.reshape(DEVIATORIC_ROWS, -1), volumetric])


def mean(field: jax.Array) -> jax.Array:
    """The six Mandel components of a field's volume average."""
    rows = field.mean(-1)
    deviatoric = rows[:DEVIATORIC_ROWS].reshape(5, POINTS).mean(1)
    return product(_FROM_MANDEL.T, jnp.append(deviatoric, rows[DEVIATORIC_ROWS:].mean()))


def add_mean(field: jax.Array, mandel: jax.Array) -> tuple[jax.Array, jax.Array]:
    """`split` of a field plus a uniform tensor."""
    deviatoric, volumetric = split(field)
    uniform = product(_FROM_MANDEL, mandel)
    return deviatoric + uniform[:5, None, None], volumetric + uniform[5]


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Grid:
    """The mesh. Lengths are in units in which a voxel's volume is 1."""

    shape: tuple[int, ...]
    edges: tuple[float, ...] = (1.0, 1.0, 1.0)
    element: str = "bbar"

    @classmethod
    def of(cls, shape: tuple[int, ...], voxel_size: tuple[float, ...], element: str) -> "Grid":
        """The grid for voxels of any size, of which only the proportions matter."""
        unit = math.prod(voxel_size) ** (1 / 3)
        return cls(tuple(shape), tuple(float(f"{h / unit:.14g}") for h in voxel_size), element)

    @property
    def voxels(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def projection(self) -> np.ndarray:
        """(row, 48): from the six components at the eight points to a field's rows."""
        rows = np.eye(6 * POINTS)
        if self.element == "full":
            return rows
        return np.vstack([rows[:DEVIATORIC_ROWS], rows[DEVIATORIC_ROWS:].mean(0)])

    @cached_property
    def weights(self) -> np.ndarray:
        """(row,): each row's share of the voxel's volume."""
        return self.projection.sum(1) / (POINTS * self.projection.max(1))

    @cached_property
    def gradient(self) -> np.ndarray:
        """B, shaped (row, 24): from the corners' displacements to the strain."""
        linear = np.where(CORNERS, GAUSS_POINTS[:, None], 1 - GAUSS_POINTS[:, None])
        slopes = (2 * CORNERS - 1) / np.array(self.edges) * linear.prod(-1, keepdims=True) / linear
        return self.projection @ np.einsum("cij,qaj->cqai", BASIS, slopes).reshape(48, 24)

    @jax.jit
    def strain(self, displacement: jax.Array) -> jax.Array:
        """ε = B·u of a periodic nodal displacement."""
        for axis in (-1, -2, -3):
            displacement = jnp.stack([displacement, jnp.roll(displacement, -1, axis)])
        return product(self.gradient, displacement.reshape(24, -1))

    @jax.jit
    def residual(self, stress: jax.Array) -> jax.Array:
        """The nodal forces ∫Bᵀσ dV."""
        force = product(self.gradient.T * self.weights, stress).reshape(2, 2, 2, 3, *self.shape)
        for axis in (-3, -2, -1):
            force = force[0] + jnp.roll(force[1], 1, axis)
        return force
