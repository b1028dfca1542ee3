"""A finished solve in physical units, from which every reported quantity is computed.

Its arrays are NumPy's after a solve, and JAX's tracers under a derivative.
"""

import dataclasses
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from fem.control_flow import namespace
from fem.step import Record
from fem.tensors import MANDEL, axes
from tqc_jax.simulation import elastic, heat
from tqc_jax.simulation.fields import Snapshot
from tqc_jax.simulation.localisation import Band
from tqc_jax.study import Study


class Elasticity(NamedTuple):
    """What the cell's own β needs beside the solve."""

    energy: np.ndarray  # (increment,): the elastic energy per voxel volume, in MPa
    stiffness: np.ndarray  # (6, 6): the cell's, in Mandel components


@dataclasses.dataclass
class Outcome:
    """Curves have a first axis of increments."""

    records: Record  # stacked
    last: Snapshot
    band: Band | None = None
    elasticity: Elasticity | None = None

    @property
    def study(self) -> Study:
        return self.last.study

    @property
    def xp(self) -> ModuleType:
        return namespace(self.records.work)

    @property
    def count(self) -> int:
        return len(self.records.work)

    @property
    def joules(self) -> float:
        """The energy of one voxel at 1 MPa."""
        return heat.joules_per_mpa(self.last.cell.voxel_size_mm)

    @cached_property
    def strain(self) -> Any:
        return _tensors(self.records.mean.strain)

    @cached_property
    def stress_mpa(self) -> Any:
        return _tensors(self.records.mean.stress)

    def component(self, tensors: Any) -> Any:
        return tensors[:, *axes(self.study.load.component)]

    @property
    def shown_strain(self) -> Any:
        """The strain `load.component`. Between turning points it is exactly the prescribed one."""
        solved = self.component(self.strain)
        return solved if self.study.load.step else self.study.load.path[: self.count] + 0 * solved

    @property
    def time_s(self) -> np.ndarray | None:
        return None if (all_s := self.study.load.time_s) is None else all_s[: self.count]

    @cached_property
    def work_j(self) -> Any:
        """(increment, phase)."""
        return self.records.work * self.joules

    @cached_property
    def heat_j(self) -> Any:
        """The plastic work that has become heat."""
        if self.records.heat is not None:
            return self.records.heat * self.joules
        return (heat.taylor_quinney(self.study, self.last.tqc)[: self.count] * self.work_j).sum(1)

    @cached_property
    def volume_m3(self) -> np.ndarray:
        """(phase,)."""
        return heat.phase_volume_m3(self.study, self.last.cell.phase, self.last.cell.voxel_size_mm)

    @cached_property
    def capacity_j_k(self) -> Any:
        if not (thermal := self.last.parameters.thermal):
            return self.volume_m3 @ heat.heat_capacity_j_m3_k(self.study)
        return 1e6 * (self.xp.asarray(thermal.media.capacity, float) * self.volume_m3).sum()

    @property
    def temperature_rise_k(self) -> Any:
        warmth = self.records.warmth
        return (self.heat_j if warmth is None else warmth * self.joules) / self.capacity_j_k

    @cached_property
    def voxel_rises_k(self) -> Any:
        """(solid voxel,), at the end."""
        return self.last.temperature_rise_k()[self.last.solid]

    @cached_property
    def by_grain(self) -> dict[str, np.ndarray]:
        return self.last.by_grain()

    @property
    def diffusion_length_mm(self) -> float | None:
        conducting = self.volume_m3 @ [phase.conductivity_w_m_k or 0 for phase in self.study.phase]
        if self.time_s is None or not conducting:
            return None
        return 1e3 * np.sqrt(conducting * self.time_s[-1] / self.capacity_j_k)

    @cached_property
    def locked_j(self) -> np.ndarray | None:
        """The elastic energy less what unloading would return: that of the mean stress in the
        cell's own stiffness."""
        if self.elasticity is None:
            return None
        stress = np.asarray(self.records.mean.stress)
        if self.study.kinematics == "finite":
            stress = stress * np.linalg.det(np.eye(3) + self.records.mean.gradient)[:, None]
        compliance = elastic.compliance(self.elasticity.stiffness)
        returned = np.einsum("ni,ij,nj->n", stress, compliance, stress) / 2
        return (self.elasticity.energy - returned * self.last.cell.phase.size).clip(0) * self.joules

    def own_tqc(self, differential: bool) -> np.ndarray | None:
        """Heat over plastic work, in which an experimenter counts the locked energy too."""
        if self.locked_j is None:
            return None
        curves = np.array([self.heat_j, self.work_j.sum(1), self.locked_j])
        heat_j, work_j, locked_j = np.diff(curves, prepend=0) if differential else curves
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(work_j > 0, heat_j / (work_j + locked_j), np.nan)


def _tensors(components: Any) -> Any:
    """(increment, 3, 3), from Mandel components (increment, 6)."""
    # JAX would keep the precision in which it first met the constant, so it gets a copy.
    return (components[..., None, None] * MANDEL.astype(components.dtype)).sum(1)
