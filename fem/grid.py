"""The periodic grid of equal voxels, its trilinear element, and maps over its voxels.

Nodal fields are (..., x, y, z); node [i, j, k] is voxel [i, j, k]'s lowest corner. Voxel fields
are (block, ..., lane): the flattened grid in blocks of `LANES`, so that a block's data lie
together.
"""

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from fem import kernels
from fem.kernels import LANES, Counts, Unsupported
from fem.tensors import product

POINTS = 8
_NEAR = 0.5 - 0.5 / math.sqrt(3)
GAUSS_POINTS = np.array(list(itertools.product((_NEAR, 1 - _NEAR), repeat=3)))

# each(function, *trees) maps a function over the first axis: a voxel's Gauss points.
OverPoints = Callable[..., Any]
# (each, corners' values (2, 2, 2, ...), the voxel's own, shared ones)
# → (what it adds to its corners, its own results, what it adds to sums). All are pytrees.
VoxelFunction = Callable[[OverPoints, Any, Any, Any], tuple[Any, Any, Any]]


class Field(NamedTuple):
    """A displacement or a temperature. Its gradient counts only in the solid."""

    nodal: Array  # its periodic part
    mean: Array  # (..., 3): its mean gradient
    solid: Array  # a voxel field


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Grid:
    """The mesh. Lengths are in units in which a voxel's volume is 1."""

    shape: tuple[int, ...]
    edges: tuple[float, ...] = (1.0, 1.0, 1.0)
    fused: bool = False  # whether `voxelwise` compiles kernels, which it can on a CPU
    mesh: Mesh | None = None  # devices that each hold a slab of the fields, along x
    differentiable: bool = False  # whether those kernels have derivatives

    @classmethod
    def of(cls, shape: tuple[int, ...], voxel_size: tuple[float, ...], fused: bool) -> "Grid":
        """The grid for voxels of any size, of which only the proportions matter."""
        unit = math.prod(voxel_size) ** (1 / 3)
        return cls(tuple(shape), tuple(float(f"{h / unit:.14g}") for h in voxel_size), fused)

    @property
    def voxels(self) -> int:
        return math.prod(self.shape)

    @property
    def blocks(self) -> int:
        return math.ceil(self.voxels / LANES)

    def sharded(self, devices: Sequence[Any]) -> "Grid":
        """The grid over as many of some devices as can take equal slabs."""
        common = math.gcd(self.shape[0], self.blocks)
        count = max(n for n in range(1, len(devices) + 1) if common % n == 0)
        if count == 1:
            return self
        return dataclasses.replace(self, fused=False, mesh=Mesh(np.array(devices[:count]), ("x",)))

    def spread(self, nodal: Any, local: Any) -> tuple[Any, Any]:
        """Pytrees of nodal and of voxel fields, each on the devices of its slabs."""
        if self.mesh is None:
            return nodal, local

        def along(axis: int, field: Array) -> Array:
            assert self.mesh
            slabs = PartitionSpec(*[None] * (axis % field.ndim), "x")
            return lax.with_sharding_constraint(field, NamedSharding(self.mesh, slabs))

        pairs = ((-3, nodal), (0, local))
        nodal, local = (jax.tree.map(functools.partial(along, axis), tree) for axis, tree in pairs)
        return nodal, local

    def blocked(self, field: Any, filler: float = 0) -> Any:
        """From (..., x, y, z) to (block, ..., lane), for NumPy or JAX."""
        xp, lead = field.__array_namespace__(), field.shape[:-3]
        padding = [(0, 0)] * len(lead) + [(0, -self.voxels % LANES)]
        flat = xp.pad(field.reshape(*lead, self.voxels), padding, constant_values=filler)
        return xp.moveaxis(flat.reshape(*lead, self.blocks, LANES), -2, 0)

    def unblocked(self, field: Any) -> Any:
        """The inverse of `blocked`."""
        xp, lead = field.__array_namespace__(), field.shape[1:-1]
        flat = xp.moveaxis(field, 0, -2).reshape(*lead, self.blocks * LANES)
        return flat[..., : self.voxels].reshape(*lead, *self.shape)

    @functools.cached_property
    def slopes(self) -> np.ndarray:
        """The shape functions' gradients: (Gauss point, direction, 2, 2, 2)."""
        return np.moveaxis(self._differences(np.eye(8).reshape(2, 2, 2, 8)), 1, -1).reshape(
            8, 3, 2, 2, 2
        )

    @jax.jit
    def gradient(self, corners: Array) -> Array:
        """∂u/∂X at the Gauss points (8, ..., 3), from a voxel's corner values (2, 2, 2, ...)."""
        # One axis at a time takes the fewest operations, but XLA does better with one product.
        if self.fused:
            return self._differences(corners)
        return jnp.moveaxis(product(self.slopes, corners, 3), 1, -1)

    def _differences(self, corners: Any) -> Any:
        xp, slopes = corners.__array_namespace__(), []
        for axis, edge in enumerate(self.edges):
            slope = xp.diff(corners, axis=axis) / edge
            for across in {0, 1, 2} - {axis}:
                low, high = xp.split(slope, 2, across)
                shift = _NEAR * (high - low)
                slope = xp.concatenate([low + shift, high - shift], across)
            slopes.append(xp.broadcast_to(slope, corners.shape))
        return xp.stack(slopes, -1).reshape(POINTS, *corners.shape[3:], 3)

    @jax.jit
    def divergence(self, flux: Array) -> Array:
        """The corner forces ∫P·∇N dV, from a stress or flux at the Gauss points (8, ..., 3)."""
        corners = jax.ShapeDtypeStruct((2, 2, 2, *flux.shape[1:-1]), flux.dtype)
        return jax.linear_transpose(self.gradient, corners)(flux)[0] / POINTS

    @functools.partial(jax.jit, static_argnums=1)
    def forces(self, function: VoxelFunction, field: Field, local: Any, shared: Any) -> tuple:
        """`voxelwise` for a function from the gradient at the Gauss points to the stress there.

        The results are the nodal forces, the mean stress, and the function's other two.
        """
        places = np.moveaxis(np.indices((2, 2, 2)), 0, -1) * self.edges

        # The corners are fewer than the points' components, so the means go in and out there.
        def element(each: OverPoints, corners: Array, own: tuple, shared: tuple) -> tuple:
            (solid, local), (mean, shared) = own, shared
            corners = jnp.where(solid, corners + product(places, jnp.moveaxis(mean, -1, 0)), 0)
            stress, results, sums = function(each, self.gradient(corners), local, shared)
            if stress is None:
                return None, results, (None, sums)
            force = self.divergence(stress)
            moment = product(jnp.moveaxis(force, (0, 1, 2), (-3, -2, -1)), places, 3)
            return force, results, (moment, sums)

        own, shared = (field.solid, local), (field.mean, shared)
        force, results, (stress, sums) = self.voxelwise(element, field.nodal, own, shared)
        return force, None if stress is None else stress / self.voxels, results, sums

    def voxelwise(self, function: VoxelFunction, nodal: Any, local: Any, shared: Any) -> Any:
        """Apply a function to every voxel: nodal fields, voxel fields, and sums over the voxels.

        The lanes that fill up the last block must add nothing to the sums.
        """
        if self.fused and self.differentiable:
            plain = dataclasses.replace(self, differentiable=False)
            of_voxel = functools.partial(function, each_in_turn)
            return kernels.with_derivatives(plain, of_voxel, nodal, local, shared)
        if self.fused:
            with contextlib.suppress(Unsupported):
                return self._fused(function, nodal, local, shared)

        def each(at_point: Callable, *trees: Any) -> Any:
            return jax.vmap(at_point)(*trees)

        nodal, local = self.spread(nodal, local)
        gathered = jax.tree.map(lambda field: self.blocked(gather(field)), nodal)
        lanes = jax.vmap(lambda corners, own: function(each, corners, own, shared), -1, -1)
        corners, own, terms = jax.vmap(lanes)(gathered, local)
        sums = jax.tree.map(lambda term: term.sum((0, -1)), terms)
        return *self.spread(jax.tree.map(lambda a: scatter(self.unblocked(a)), corners), own), sums

    def _fused(self, function: VoxelFunction, nodal: Any, local: Any, shared: Any) -> Any:
        def one(tree: Any, shape: Callable) -> Any:
            return jax.tree.map(lambda a: jax.ShapeDtypeStruct(shape(a.shape), a.dtype), tree)

        closed, results = jax.make_jaxpr(
            lambda *own: function(each_in_turn, *own), return_shape=True
        )(
            one(nodal, lambda shape: (2, 2, 2, *shape[:-3])),
            one(local, lambda shape: shape[1:-1]),
            shared,
        )
        arrays = jax.tree.leaves((nodal, local, shared))
        counts = [Counts(*map(_count, trees)) for trees in ((nodal, local), results[:2])]
        found = kernels.call(closed, self.shape, arrays, *counts)
        return jax.tree.unflatten(jax.tree.structure(results), found)


def each_in_turn(at_point: Callable, *trees: Any) -> Any:
    """The `OverPoints` of a kernel: a loop, whose body is compiled once."""
    if len(jax.tree.leaves(trees)[0]) == 1:
        return jax.tree.map(lambda a: a[None], at_point(*jax.tree.map(lambda a: a[0], trees)))
    return lax.map(lambda own: at_point(*own), trees)


def gather(field: Array) -> Array:
    """A nodal field's values at each voxel's corners: (2, 2, 2, ..., x, y, z)."""
    for axis in (-1, -2, -3):
        field = jnp.stack([field, jnp.roll(field, -1, axis)])
    return field


def scatter(corners: Array) -> Array:
    """The transpose of `gather`."""
    for axis in (-3, -2, -1):
        corners = corners[0] + jnp.roll(corners[1], 1, axis)
    return corners


def _count(tree: Any) -> int:
    return len(jax.tree.leaves(tree))
