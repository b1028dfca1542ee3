"""Numbers that describe how crystals lie under a load, and that their symmetries do not change."""

import itertools

import numpy as np
import scipy.fft

from fem.tensors import BASIS
from tqc_jax.learning.inputs.batch import Batch

DEGREE = 3
_STEP = 1e-3
# The products of up to DEGREE of the four invariants, as rows of their indices; 4 stands for 1.
_PRODUCTS = np.array(list(itertools.combinations_with_replacement(range(5), DEGREE))[:-1])


def invariants(orientations: np.ndarray, lattice: str, load: np.ndarray) -> np.ndarray:
    """(grain, 4), of sizes up to about 1: polynomials in the load's deviator as a crystal sees it.

    `load` is a symmetric tensor (3, 3). Under tension the first is, for a cubic crystal, 1 along
    <100> and 0 along <111>; for a hexagonal one, 1 along c and ¼ across it.
    """
    return _invariants(orientations, lattice, _unit_deviator(load))


def _unit_deviator(load: np.ndarray) -> np.ndarray:
    deviator = load - np.trace(load) / 3 * np.eye(3)
    return deviator / (np.linalg.norm(deviator) or 1)


def _invariants(orientations: np.ndarray, lattice: str, deviator: np.ndarray) -> np.ndarray:
    d = orientations @ deviator @ orientations.mT
    normal, shear = d[:, range(3), range(3)], d[:, [1, 0, 0], [2, 2, 1]]
    if lattice == "hcp":
        axial, basal = 1.5**0.5 * normal[:, 2], 2 * np.sum(shear[:, :2] ** 2, 1)
        prismatic = ((normal[:, 0] - normal[:, 1] + 2j * shear[:, 2]) ** 3).real / 8**0.5
        return np.c_[axial**2, basal, axial, prismatic]
    powers = np.sum(normal**2, 1), 2.5 * np.sum(normal**3, 1), 4 * np.sum(shear**4, 1)
    return np.c_[*powers, 15 * shear.prod(1)]


def alignment(batch: Batch) -> np.ndarray:
    """The first invariant under `load.component`, (image, x, y, z); 0 outside crystals."""
    i, j = np.eye(3)[["xyz".index(axis) for axis in batch.study.load.component]]
    load = np.outer(i, j) + np.outer(j, i)
    return np.stack(list(batch.by_grain(lambda g, lattice: invariants(g, lattice, load)[:, 0])))


def features(batch: Batch, load: np.ndarray) -> np.ndarray:
    """(image, feature): each crystal phase's texture, and how the grains hinder one another.

    The first are the volume means of products of the invariants. For the second, each invariant
    stands for a flow potential, so that its gradient δ is a strain that a grain would prefer. To
    second order, the mean flow stress then changes by ⟨δ⟩:⟨δ⟩ and by ⟨δ:Γδ⟩, where Γ is the Green
    operator of an incompressible medium.
    """
    crystals = [index for index, phase in enumerate(batch.study.phase) if phase.lattice]
    deviator, pairs = _unit_deviator(load), np.triu_indices(4)

    def with_gradient(g: np.ndarray, lattice: str) -> np.ndarray:
        """(grain, 6, 4): the gradient's five components, and the invariants themselves."""
        ahead, behind = (
            np.stack([_invariants(g, lattice, deviator + step * b) for b in BASIS[:5]], 1)
            for step in (_STEP, -_STEP)
        )
        own = _invariants(g, lattice, deviator)[:, None]
        return np.concatenate([(ahead - behind) / (2 * _STEP), own], 1)

    shears, rows = _shears(batch), []
    assert batch.grain is not None
    for phase, grain, grid in zip(
        batch.phase, batch.grain, batch.by_grain(with_gradient), strict=True
    ):
        row = []
        for index in crystals:
            _, first, voxels = np.unique(grain[phase == index], True, return_counts=True)
            own = np.c_[grid[phase == index, 5][first], np.ones(len(first))]
            row.append(voxels @ own[:, _PRODUCTS].prod(2) / phase.size)
        waves = scipy.fft.fftn(grid[..., :5, :], axes=(0, 1, 2), norm="forward").reshape(-1, 5, 4)
        mean, compatible = waves[0].real, (shears @ waves).reshape(-1, 4)
        row += [(mean.T @ mean)[pairs], (compatible.conj().T @ compatible).real[pairs]]
        rows.append(np.concatenate(row))
    return np.array(rows)


def _shears(batch: Batch) -> np.ndarray:
    """(wave, 3, 5): from a deviator to its shear on each wave's plane, the only compatible part."""
    edges = zip(batch.phase.shape[1:], batch.voxel_size_mm, strict=True)
    waves = np.meshgrid(*(np.fft.fftfreq(*edge) for edge in edges), indexing="ij")
    n = np.reshape(waves, (3, -1)).T
    n[1:] /= np.linalg.norm(n[1:], axis=1, keepdims=True)
    traction = np.einsum("cij,wj->wic", BASIS[:5], n)
    return (traction - n[:, :, None] * (n[:, None] @ traction)).astype(np.float32)
