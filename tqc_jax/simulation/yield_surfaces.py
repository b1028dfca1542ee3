"""Yield surfaces: the mean stresses in a plane at which the first point yields, and at 0.2 %."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fem.convergence import Status
from fem.engines import Engine
from fem.errors import ConvergenceError
from fem.grid import OverPoints
from fem.load import Leg, LoadPath
from fem.path import Walk
from fem.problem import Parameters, cast
from fem.tensors import COMPONENTS, MANDEL, product
from tqc_jax.errors import InputError
from tqc_jax.simulation import elastic, model
from tqc_jax.study import Study

OFFSET = 0.002
BYTES_PER_VOXEL = 2500  # for the stresses under the six unit strains
_DIRECTIONS = 48
_STEPS_PER_OFFSET, _MOST_STRAIN = 8, 0.1


class YieldSurface(NamedTuple):
    """Points (direction, 2), counter-clockwise. NaN where the cell does not get there."""

    components: tuple[str, ...]
    initial_mpa: np.ndarray
    offset_mpa: np.ndarray


class YieldProblem(NamedTuple):
    parameters: Parameters
    frames: Any
    dtype: Any
    engine: Engine | None
    strain_rate: float | None
    study: Study


def plane_of(components: str | Sequence[str], study: Study) -> tuple[str, ...]:
    """The two components, checked."""
    given = components if isinstance(components, list | tuple) else str(components).split(",")
    plane = tuple(str(name).strip().lower() for name in given)
    if len(plane) != 2 or len(set(plane) & set(COMPONENTS)) != 2:
        raise InputError(f"a yield surface needs two of {', '.join(COMPONENTS)}, such as xx,yy")
    if not any(phase.is_plastic for phase in study.phase):
        raise InputError(f"study {study.name} has no phase that yields")
    for phase in study.phase:
        if not phase.description.has_yield_surface:
            raise InputError(
                f"a yield surface needs a method `utilisation` in the law of {phase.name}"
            )
    return plane


def surfaces(
    setting: YieldProblem, plane: tuple[str, ...], stiffness: np.ndarray, stresses: Sequence[Any]
) -> YieldSurface:
    """From the cell's stiffness, and its fields of stress under `elastic.unit_responses`."""
    # If the laws answer opposite stresses alike, half a turn tells the rest.
    mirrored = all(phase.description.is_symmetric for phase in setting.study.phase)
    angles = 2 * np.pi * np.arange(_DIRECTIONS // (1 + mirrored)) / _DIRECTIONS
    units = np.c_[np.cos(angles), np.sin(angles)].round(15)
    compliance, found = elastic.compliance(stiffness), []
    with jax.enable_x64(setting.dtype == np.float64):
        parameters, fields = jax.device_put(
            cast((setting.parameters, np.stack(stresses, 1)), setting.dtype)
        )
    for unit in units @ (np.eye(6) / MANDEL.max((1, 2)))[[*map(COMPONENTS.index, plane)]]:
        strain = compliance @ unit
        if not np.allclose(stiffness @ strain, unit, atol=1e-3):  # Pores cut the cell.
            found.append((0.0, 0.0))
            continue
        with jax.enable_x64(setting.dtype == np.float64):
            used = _utilisation(
                parameters, fields, cast(strain / elastic.UNIT_STRAIN, setting.dtype)
            )
        initial = 1 / float(used) if used > 0 else np.nan
        found.append(
            (initial, _proof_stress(setting, unit, strain, initial) if used > 0 else np.nan)
        )
    initial_mpa, offset_mpa = (
        np.vstack([own, -own] if mirrored else own) + 0.0
        for own in np.transpose(found)[..., None] * units
    )
    return YieldSurface(plane, initial_mpa, offset_mpa)


@jax.jit
def _utilisation(parameters: Parameters, fields: Array, weights: Array) -> Array:
    """The highest over all Gauss points, in a sum of elastic fields."""

    def highest(each: OverPoints, corners: None, own: tuple, shared: tuple) -> tuple:
        (phase, stresses), (laws, temperature, weights) = own, shared

        def at_point(stress: Array) -> Array:
            def ask(law: Any) -> Array:
                yields = hasattr(law, "utilisation")
                return law.utilisation(stress, temperature) if yields else 0 * stress[0]

            return laws.ask(phase, ask)

        return (
            None,
            jnp.where(phase >= 0, each(at_point, product(weights, stresses)).max(), 0),
            None,
        )

    shared = parameters.laws, parameters.temperature, weights
    return parameters.grid.voxelwise(highest, None, (parameters.phase, fields), shared)[1].max()


def _proof_stress(
    setting: YieldProblem, unit: np.ndarray, elastic_strain: np.ndarray, initial: float
) -> float:
    """The multiple of a stress at which σ:εp over von Mises's stress reaches the offset.

    The strain along the stress is driven, so that a limit load does no harm.
    """
    deviator = unit - np.append(np.full(3, unit[:3].mean()), np.zeros(3))
    mises, direction = np.sqrt(1.5 * deviator @ deviator), unit / np.linalg.norm(unit)
    # A power law may yield at no stress, and a step needs some length.
    start = max(initial * elastic_strain @ unit / mises, OFFSET / _STEPS_PER_OFFSET)
    count = round(_MOST_STRAIN / OFFSET * _STEPS_PER_OFFSET)
    legs = [
        Leg(
            np.outer(direction, direction),
            end * mises * unit / (unit @ unit),
            np.zeros(6),
            steps,
            length / (setting.strain_rate or 1),
        )
        for end, length, steps in ((start, start, 1), (start + _MOST_STRAIN, _MOST_STRAIN, count))
    ]
    walk = Walk.single(*setting[:4])
    offsets, factors = [0.0], [0.0]
    for record in walk.follow(model.stepped(LoadPath.of(legs), setting.study)):
        factors.append(float(record.mean.stress @ unit / (unit @ unit)))
        offsets.append((record.mean.strain - factors[-1] * elastic_strain) @ unit / mises)
        if offsets[-1] >= OFFSET:
            return float(np.interp(OFFSET, offsets[-2:], factors[-2:]))
    if walk.status != Status.CONVERGED:
        raise ConvergenceError(
            "no equilibrium on the way to the yield surface; try a looser solver.tolerance"
        )
    return np.nan
