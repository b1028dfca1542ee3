"""The cell's elastic response: its stiffness, and the energy that stays locked in it."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fem import kinematics
from fem.engines import Engine
from fem.errors import ConvergenceError
from fem.grid import OverPoints
from fem.laws.elasticity import Anisotropic
from fem.laws.mixture import Mixture
from fem.load import Leg, LoadPath
from fem.path import Walk
from fem.problem import Parameters, Point, cast
from fem.tensors import positive_inverse, product

UNIT_STRAIN = 1e-3


def unit_responses(
    parameters: Parameters, frames: Any, dtype: Any, engine: Engine | None
) -> Iterator[tuple[np.ndarray, Point]]:
    """The mean stress per strain (6,), and the cell, under each Mandel `UNIT_STRAIN`."""
    with jax.enable_x64(True):
        moduli = np.asarray(_moduli(cast(parameters.laws, np.float64)))
    linear = parameters._replace(
        kinematics=kinematics.choose(parameters.kinematics.element),
        laws=Mixture.of([Anisotropic(own) for own in moduli]),
        # Only the stress along the strain has the accuracy of an energy.
        tolerance=parameters.tolerance / 10,
        strength=np.inf,
        thermal=None,
    )
    for strain in UNIT_STRAIN * np.eye(6):
        walk = Walk.single(linear, frames, dtype, engine)
        records = list(walk.follow(LoadPath.of([Leg(np.eye(6), strain, np.zeros(6), 1)])))
        if not records:
            raise ConvergenceError(
                "no elastic equilibrium was found; try a looser solver.tolerance"
            )
        yield np.asarray(records[0].mean.stress) / UNIT_STRAIN, walk.point


def stiffness(parameters: Parameters, frames: Any, dtype: Any, engine: Engine | None) -> np.ndarray:
    """(6, 6), in Mandel components."""
    return symmetric([stress for stress, _ in unit_responses(parameters, frames, dtype, engine)])


def symmetric(columns: list[np.ndarray]) -> np.ndarray:
    found = np.array(columns, float)
    return (found + found.T) / 2


def compliance(stiffness: np.ndarray) -> np.ndarray:
    """A direction in which pores cut the cell carries no stress, and is left out."""
    return np.linalg.pinv(stiffness, 1e-6, hermitian=True)


@jax.jit
def energy(parameters: Parameters, point: Point) -> Array:
    """Σ ½σ:C⁻¹:σ over the voxels, per voxel volume."""

    def own(each: OverPoints, corners: None, local: tuple, compliances: Array) -> tuple:
        phase, stress = local
        strain = product(stress, compliances[jnp.maximum(phase, 0)])
        return None, None, jnp.sum(stress * strain, 1).mean() / 2

    compliances = jax.vmap(positive_inverse)(_moduli(parameters.laws))
    return parameters.grid.voxelwise(
        own, None, (parameters.phase, point.state.stress), compliances
    )[2]


def _moduli(laws: Mixture) -> Array:
    return jax.jit(Mixture.stiffnesses)(laws)
