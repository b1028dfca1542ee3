"""What happens in one voxel: from its displacement gradients to its stresses. See `Grid.forces`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fem.grid import OverPoints
from fem.heat import ThermalPhase
from fem.kinematics import Kinematics, Material
from fem.laws.mixture import Mixture, pick
from fem.laws.protocol import Response, State
from fem.tensors import ROOT_3


class VoxelStart(NamedTuple):
    """A voxel at the start of an increment."""

    phase: Array
    state: State
    geometry: Any
    warming: tuple[Array, Array] | None  # its forecast rise in K, and the step of that


class Conditions(NamedTuple):
    """What all voxels share in an increment."""

    kinematics: Kinematics
    laws: Mixture
    media: ThermalPhase | None
    temperature: Array
    time: Array


class VoxelEnd(NamedTuple):
    """A voxel at the end of an increment. Energies are per volume, and of that increment."""

    state: State
    geometry: Any
    work: Array
    sources: tuple[Array, Array] | None  # plastic heat, and the thermoelastic change of ln T
    metric: Array | None


def evaluate(each: OverPoints, gradient: Array, start: VoxelStart, setting: Conditions) -> tuple:
    """Return the Gauss points' stresses (8, 3, 3), the consistent tangent, and σ:Δεp.

    The stopping rule estimates the step's plastic work from the sum of the last over the voxels.
    """
    stress, response, _, linearisation = _respond(each, gradient, start, setting)
    return stress, linearisation, jnp.sum(response.state.stress * response.flow, 1).mean()


def conclude(each: OverPoints, gradient: Array, start: VoxelStart, setting: Conditions) -> tuple:
    """Return the voxel's state at the end of a converged step, and two terms that are summed over
    the voxels: its plastic work (phase,), and the work of hourglass control. Both are per volume.
    """
    _, response, geometry, _ = _respond(each, gradient, start, setting)
    work, sources, metric = response.work.mean(), None, None
    if setting.media:
        medium = pick(setting.media, start.phase)
        heat = each(lambda *own: medium.sources(*own), start.state, response)
        sources = heat[0].mean(), heat[1].mean()
        metric = None if medium.conductivity is None else setting.kinematics.metric(geometry)
    by_phase = jnp.where(start.phase == np.arange(len(setting.laws.group), dtype=np.int32), work, 0)
    lost = setting.kinematics.hourglass_work(start.geometry, geometry, gradient)
    return None, VoxelEnd(response.state, geometry, work, sources, metric), (by_phase, lost)


def act(each: OverPoints, change: Array, linearisation: Any, kinematics: Kinematics) -> tuple:
    """Apply the consistent tangent: return the change of the Gauss points' first Piola stress (8,
    3, 3) for a change of their displacement gradient.
    """
    return kinematics.act(each, linearisation, change), None, None


def moduli(
    each: OverPoints, corners: None, own: tuple[Array, Any], kinematics: Kinematics
) -> tuple:
    """Return the tangent (9, 9) at the voxel's first Gauss point, to be summed over the voxels.

    Its mean is the stiffness of the preconditioner's reference medium.
    """
    phase, first = own[0], jax.tree.map(lambda a: a[:1], own[1])
    dtype = jnp.result_type(jnp.float32, *jax.tree.leaves(first))
    units = jnp.asarray(np.eye(9).reshape(9, 1, 3, 3), dtype)
    found = jax.vmap(lambda unit: kinematics.act(each, first, unit))(units).reshape(9, 9)
    return None, None, jnp.where(phase >= 0, jnp.where(np.tri(9, dtype=bool), found, found.T), 0)


def _respond(each: OverPoints, gradient: Array, start: VoxelStart, setting: Conditions) -> tuple:
    """Run the law at each Gauss point, on the strain less the thermal expansion. See
    `Kinematics.respond` for the results.
    """
    temperature, expansion = _temperature(start, setting), jnp.zeros(6, gradient.dtype)
    if setting.media and start.warming:
        dilatation = ROOT_3 * pick(setting.media.expansion, start.phase) * start.warming[1]
        expansion = jnp.append(expansion[:5], dilatation)

    def update(state: State, strain: Array) -> Response:
        return setting.laws.update(
            start.phase, state, strain - expansion, setting.time, temperature
        )

    def shear_modulus() -> Array:
        return setting.laws.ask(start.phase, lambda law: jnp.trace(law.stiffness()[:5, :5]) / 10)

    return setting.kinematics.respond(
        each, Material(update, shear_modulus), start.state, start.geometry, gradient
    )


def _temperature(start: VoxelStart, setting: Conditions) -> Array:
    return setting.temperature + (start.warming[0] if start.warming else 0)
