"""Local fields in physical units. A voxel's value is the mean over its Gauss points."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fem.control_flow import is_traced, namespace
from fem.grid import OverPoints
from fem.kinematics import Kinematics
from fem.laws.mixture import Mixture
from fem.problem import Parameters, Point
from fem.tensors import COMPONENTS, ROOT_3, vector, von_mises
from tqc_jax.errors import InputError
from tqc_jax.images import Cell
from tqc_jax.simulation import heat
from tqc_jax.study import Study

HOT_SPOT_SHARE = 0.01
_DRAWABLE = (
    "temperature_rise_k",
    "plastic_work_j",
    "von_mises_mpa",
    "triaxiality",
    "equivalent_plastic_strain",
    "phase",
    *(f"stress_mpa.{ij}" for ij in COMPONENTS),
)


class Snapshot(NamedTuple):
    """The cell at the end of one increment."""

    study: Study
    cell: Cell
    tqc: float
    increment: int
    parameters: Parameters
    point: Point

    def fields(self) -> dict[str, np.ndarray]:
        """Arrays (x, y, z, ...), and the nodes' total displacement (x + 1, y + 1, z + 1, 3)."""
        with jax.enable_x64(self.point.work.dtype == np.float64):
            stress, mises, triaxiality = map(self._voxels, _stresses(self.parameters, self.point))
            names = self.study.law_fields
            own = _law_fields(names, self.parameters, self.point) if names else {}
        found = {
            "phase": self.cell.phase,
            "solid": self.solid,
            "stress_mpa": stress,
            "von_mises_mpa": mises,
            "triaxiality": triaxiality,
            "equivalent_plastic_strain": self._means(self.point.state.plastic_strain),
            "plastic_work_j": self.plastic_work_j(),
            "temperature_rise_k": self.temperature_rise_k(),
            "displacement_mm": self._displacement_mm(),
        }
        if taken := found.keys() & own.keys():
            raise InputError(f"a law's field cannot be named {min(taken)}, as the solver's own is")
        found |= {name: self._voxels(values) for name, values in own.items()}
        return found if self.cell.grain is None else found | self._crystal_fields()

    @property
    def solid(self) -> np.ndarray:
        return np.array([not phase.void for phase in self.study.phase])[self.cell.phase]

    def plastic_work_j(self) -> np.ndarray:
        return self._voxels(self.point.work) * heat.joules_per_mpa(self.cell.voxel_size_mm)

    def temperature_rise_k(self) -> np.ndarray:
        """As the solve found it, or else β·w / (ρ·cp). Zero in a void."""
        if self.point.heat:
            return self._voxels(self.point.heat.rise)
        β = heat.taylor_quinney(self.study, self.tqc)[self.increment]
        capacity = heat.heat_capacity_j_m3_k(self.study)
        kelvin_per_mpa = 1e6 * β / np.where(capacity > 0, capacity, np.inf)
        return kelvin_per_mpa[self.cell.phase] * self._voxels(self.point.work)

    def share_past_table(self) -> float:
        """The share of the volume whose plastic strain is past its hardening table's last row."""
        ends = np.array([p.description.last_tabulated_strain for p in self.study.phase], np.float32)
        past = (
            np.asarray(self.point.state.plastic_strain)
            > ends[np.asarray(self.parameters.phase)][:, None]
        )
        return float(past.sum() / (past.shape[1] * self.cell.phase.size))

    def by_grain(self) -> dict[str, np.ndarray]:
        """Each grain's number, plastic work and mean rise; nothing without crystals."""
        if self.cell.grain is None or self.cell.orientations is None:
            return {}
        own, count = self._crystals, len(self.cell.orientations)
        weights = np.ones(own.shape), self.plastic_work_j(), self.temperature_rise_k()
        voxels, work, rise = (np.bincount(self.cell.grain[own], w[own], count) for w in weights)
        return {
            "number": self._grain_numbers[voxels > 0],
            "work_j": work[voxels > 0],
            "rise_k": rise[voxels > 0] / voxels[voxels > 0],
        }

    @property
    def _crystals(self) -> np.ndarray:
        return np.array([phase.lattice is not None for phase in self.study.phase])[self.cell.phase]

    @property
    def _grain_numbers(self) -> np.ndarray:
        numbers = self.cell.grain_numbers
        return np.arange(len(self.cell.orientations)) if numbers is None else numbers  # type: ignore[arg-type]

    def _crystal_fields(self) -> dict[str, np.ndarray]:
        from tqc_jax.images.orientations import to_euler

        own, frames = self._crystals, self.parameters.kinematics.frame
        geometry = jax.tree.map(
            lambda a: np.moveaxis(a, -1, 1), jax.device_get(self.point.geometry)
        )
        elastic = self._means(np.moveaxis(np.asarray(frames(geometry)), 1, -1))
        left, _, right = np.linalg.svd(elastic[own])
        angles = np.zeros((*own.shape, 3))
        angles[own] = to_euler(left @ right)
        return {
            "grain": np.where(own, self._grain_numbers[self.cell.grain], -1),
            "euler_angles_deg": angles,
        }

    def _means(self, at_points: Array | np.ndarray) -> np.ndarray:
        return self._voxels(np.asarray(at_points).mean(1))

    def _voxels(self, field: Array | np.ndarray) -> np.ndarray:
        xp = namespace(field)
        values = self.parameters.grid.unblocked(xp.asarray(field, float))
        return xp.moveaxis(values, (-3, -2, -1), (0, 1, 2))

    def _displacement_mm(self) -> np.ndarray:
        nodal = np.moveaxis(np.asarray(self.point.displacement), 0, -1)
        periodic = np.pad(nodal, [(0, 1)] * 3 + [(0, 0)], mode="wrap")
        unit_mm = math.prod(self.cell.voxel_size_mm) ** (1 / 3)
        return nodes_mm(self.cell) @ np.asarray(self.point.mean.gradient).T + periodic * unit_mm


def check_drawable(name: str, grains: bool, law_fields: tuple[str, ...]) -> None:
    known = _DRAWABLE + ("grains",) * grains + law_fields
    if name not in known:
        raise InputError(f"there is no field {name} to draw; choose from {', '.join(known)}")


def hot_spot(rises: Any) -> Any:
    """The mean of the hottest share of some voxels' rises. The last of those counts in part."""
    count = HOT_SPOT_SHARE * rises.size
    whole = math.ceil(count)
    if is_traced(rises):
        hottest = jax.lax.top_k(rises, whole)[0][::-1]
    else:
        hottest = np.partition(rises, -whole)[-whole:]
    return (hottest.sum() - (whole - count) * hottest[0]) / count


def nodes_mm(cell: Cell) -> np.ndarray:
    indices = np.indices([n + 1 for n in cell.phase.shape])
    return np.moveaxis(indices, 0, -1) * np.array(cell.voxel_size_mm)


@jax.jit
def _stresses(parameters: Parameters, point: Point) -> tuple[Array, Array, Array]:
    """Cauchy's stress, von Mises's, and the mean stress over that."""

    def invariants(each: OverPoints, corners: None, own: tuple, kinematics: Kinematics) -> tuple:
        stress = kinematics.cauchy(*own)
        components = jax.vmap(vector)(stress)
        mises, mean = von_mises(components.T).mean(), components[:, 5].mean() / ROOT_3
        return None, (stress.mean(0), mises, jnp.where(mises > 1e-12, mean / mises, 0)), None

    own = point.state.stress, point.geometry
    return parameters.grid.voxelwise(invariants, None, own, parameters.kinematics)[1]


@functools.partial(jax.jit, static_argnums=0)
def _law_fields(names: tuple[str, ...], parameters: Parameters, point: Point) -> dict[str, Array]:
    """The voxel fields that the laws name. One is zero where the voxel's law does not have it."""

    def means(each: OverPoints, corners: None, own: tuple, laws: Mixture) -> tuple:
        phase, state = own
        found = each(lambda at_point: laws.fields(phase, at_point), state)
        none = jnp.zeros_like(state.plastic_strain)
        return None, {n: jnp.where(phase >= 0, found.get(n, none).mean(), 0) for n in names}, None

    own = parameters.phase, point.state
    return parameters.grid.voxelwise(means, None, own, parameters.laws)[1]
