"""The dolfinx engine: its mesh, spaces and UFL form give the residual of the stresses."""

import functools
from pathlib import Path
from typing import Any, cast

import basix.ufl
import jax
import numpy as np
import ufl
from dolfinx import fem, mesh
from jax import Array
from mpi4py import MPI

from fem.grid import GAUSS_POINTS, LANES, POINTS, Field, Grid, OverPoints, VoxelFunction

# Free to reorder sums, the C compiler vectorises the kernels, which makes them 3 times faster.
_C_FLAGS = [
    "-O3",
    "-march=native",
    "-fassociative-math",
    "-freciprocal-math",
    "-fno-signed-zeros",
    "-fno-trapping-math",
]


class DolfinxEngine:
    """Q1 displacements and quadrature-point stresses on a box of hexahedra, in float64.

    dolfinx's mesh is not periodic: `_node_dofs` folds the degrees of freedom of opposite faces
    onto one node of the periodic grid. Compiled forms are kept in the folder `form_cache`.
    """

    def __init__(self, grid: Grid, form_cache: Path) -> None:
        self._grid = grid
        corner = np.multiply(grid.shape, grid.edges)
        box = mesh.create_box(
            MPI.COMM_SELF, [0 * corner, corner], grid.shape, mesh.CellType.hexahedron
        )
        gauss = basix.ufl.quadrature_element(
            "hexahedron", (3, 3), points=GAUSS_POINTS, weights=np.full(POINTS, 1 / POINTS)
        )
        nodes, points = fem.functionspace(box, ("Lagrange", 1, (3,))), fem.functionspace(box, gauss)
        residual = ufl.inner(fem.Function(points), ufl.grad(ufl.TestFunction(nodes))) * ufl.dx
        options = {"cache_dir": form_cache, "cffi_extra_compile_args": _C_FLAGS}
        self._residual = fem.form(residual, jit_options=options)

        lattice = np.rint(nodes.tabulate_dof_coordinates() / grid.edges).astype(int)
        node = np.ravel_multi_index(tuple(lattice.T), grid.shape, mode="wrap")
        self._node_dofs = (node[:, None] + grid.voxels * np.arange(3)).ravel()
        self._cell_voxel = node[nodes.dofmap.list[:, 0]].astype(np.int32)
        # The stresses at each cell's points.
        self._packed = cast(dict, fem.pack_coefficients(self._residual))
        (self._values,) = self._packed.values()

    def forces(self, function: VoxelFunction, field: Field, local: Any, shared: Any) -> tuple:
        stress, *rest = _stresses(function, self._grid, field, local, shared, self._cell_voxel)
        return self.divergence(stress), *rest

    def divergence(self, stress: Array) -> np.ndarray:
        """The nodal forces of the stresses (cell, 8·3·3)."""
        self._values[:] = np.asarray(stress)
        force = np.zeros(len(self._node_dofs))
        fem.assemble_vector(force, self._residual, coeffs=self._packed)
        folded = np.bincount(self._node_dofs, force).reshape(3, *self._grid.shape)
        return folded.astype(stress.dtype)


@functools.partial(jax.jit, static_argnums=0)
def _stresses(
    function: VoxelFunction, grid: Grid, field: Field, local: Any, shared: Any, voxels: Array
) -> tuple:
    """`Grid.forces`, with the stresses of some voxels in place of their divergence."""

    def keep(each: OverPoints, gradient: Array, local: Any, shared: Any) -> tuple:
        stress, results, sums = function(each, gradient, local, shared)
        return None, (stress, results), (stress.mean(0), sums)

    *_, (stress, results), (total, sums) = grid.forces(keep, field, local, shared)
    rows = stress.reshape(grid.blocks, -1, LANES)[voxels // LANES, :, voxels % LANES]
    return rows, total / grid.voxels, results, sums
