"""Choosing the kinematics and the element from the solution, where the study leaves them open.

A solve starts with the cheaper ones. If its solution shows that they are not accurate enough, it
starts again with finite strain, or with the B-bar element.
"""

import sys
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fem.grid import Field, OverPoints
from fem.problem import Parameters, Point
from fem.step import Record
from fem.step_error import LEAST_WORK
from fem.tensors import MANDEL, product, trace
from tqc_jax.study import Study
from tqc_jax.study.load import FINITE_BY_DEFAULT_PAST

# Results are to be within 1 % of finite strain's, and energy is to balance within 1 %.
_MOST_SMALL_STRAIN_ERROR, _MOST_HOURGLASS_SHARE = 0.008, 0.007
# The error of small strain is the change of volume, plus at most about the sum of these multiples
# of the other measures of `_nonlinearity`. They are fitted to particles, pores and laminates.
# The second row adds to the first with the share of shear in the mean stress, since layers turn.
_WEIGHTS = np.array([[4, 0.1, 0.8], [0, 0, 2]])
# Just past yield, the first error grows by this multiple of the elastic over the plastic work.
_PAST_YIELD = 0.3
# A flow curve is flat, so under a prescribed stress those two errors grow by these multiples.
_UNDER_STRESS = np.array([6, 30])
# Small strain is checked again where the load turns at a strain this much larger than before.
_NEW_PEAK = 1.02


class Shortfall(NamedTuple):
    """Why a solution needs other settings."""

    cause: str
    section: str  # of the study, with the key and the value that would serve
    key: str
    value: str

    def is_open(self, study: Study) -> bool:
        """Whether the study leaves that key to the solver."""
        return not study.gives(self.section, self.key)

    def mended(self, study: Study) -> Study:
        return study.deciding(self.section, self.key, self.value)

    def note(self, study: Study) -> str:
        setting = f'{self.section}.{self.key} = "{self.value}"'
        if self.is_open(study):
            return f"solved with {setting}, as {self.cause}"
        return f"{self.cause}: set {setting}"


class Watch:
    """Follows one solve, and collects the shortfalls of its kinematics and its element."""

    def __init__(self, study: Study) -> None:
        self._study, self._checked_strain = study, 0.0
        self._turns = set(np.cumsum([leg.increments for leg in study.load.legs]).tolist())
        self._stressed = study.load.applies_stress or (study.load.frees_strain and study.is_viscous)
        self._found: dict[str, Shortfall] = {}

    @property
    def restart(self) -> Shortfall | None:
        """A shortfall that the solver is free to mend."""
        return next((own for own in self._found.values() if own.is_open(self._study)), None)

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(own.note(self._study) for own in self._found.values())

    def is_due(self, done: int) -> bool:
        """Whether the point after so many increments is to be seen: it is where a leg ends."""
        return done in self._turns

    def see(self, parameters: Parameters, point: Point, record: Record, last: bool) -> None:
        """Check a point, which may be the `last` one of the solve."""
        strain = float(np.linalg.norm(record.mean.strain))
        if self._study.element == "reduced":
            self._check_element(record, parameters.grid.voxels)
        if self._study.kinematics == "small" and (last or strain > self._checked_strain):
            self._checked_strain = _NEW_PEAK * strain
            self._check_kinematics(parameters, point, record)

    def _check_element(self, record: Record, voxels: int) -> None:
        work = _work_done(record, voxels)
        if record.lost > _MOST_HOURGLASS_SHARE * work:
            cause = f"the reduced element loses {100 * record.lost / work:.2g} % of the work"
            self._found["element"] = Shortfall(cause, "solver", "element", "bbar")

    def _check_kinematics(self, parameters: Parameters, point: Point, record: Record) -> None:
        with jax.enable_x64(point.work.dtype == np.float64):
            dilatation, *measures = np.asarray(_nonlinearity(parameters, point), float)
        shear, whole = (float(np.linalg.norm(record.mean.stress[first:])) for first in (3, 0))
        geometric = (1, shear / whole if whole else 0) @ _WEIGHTS @ measures
        error = dilatation + geometric
        error += dilatation * _PAST_YIELD * _elastic_over_plastic(record, parameters.grid.voxels)
        if self._stressed:
            plastic = float(record.work.sum()) / _work_done(record, parameters.grid.voxels)
            error += _UNDER_STRESS @ (dilatation * (plastic > LEAST_WORK), geometric * plastic)
        strain, cause = np.abs(record.mean.strain * MANDEL.max((1, 2))).max(), None
        known = max(FINITE_BY_DEFAULT_PAST, abs(self._study.load.peak_strain))
        load = self._study.load
        if (load.applies_stress or load.frees_strain) and strain > _NEW_PEAK * known:
            cause = f"the stress drives a strain of {strain:.2g}"
        elif error > _MOST_SMALL_STRAIN_ERROR:
            cause = "small strain may be more than 1 % off"
        if cause:
            self._found["kinematics"] = Shortfall(cause, "load", "kinematics", "finite")


def _stress_times_strain(record: Record, voxels: int) -> float:
    """The product of the cell's two means, per voxel volume."""
    return voxels * abs(float(record.mean.stress @ record.mean.strain))


def _work_done(record: Record, voxels: int) -> float:
    """A lower bound on the work done on the cell, per voxel volume."""
    elastic = _stress_times_strain(record, voxels) / 2
    return max(float(record.work.sum()), elastic, sys.float_info.min)


def _elastic_over_plastic(record: Record, voxels: int) -> float:
    """The ratio of the two parts of stress times strain; zero if too little is plastic to count."""
    whole, plastic = _stress_times_strain(record, voxels), float(record.work.sum())
    return max(whole / plastic - 1, 0) if plastic > LEAST_WORK * whole else 0


@jax.jit
def _nonlinearity(parameters: Parameters, point: Point) -> Array:
    """Four measures of what small-strain theory leaves out, each a share or an angle.

    To second order, the logarithmic strain exceeds ε by ½·HᵀH − ε², and prescribing its mean Ē adds
    ½·Ē². The first three measures are means weighted by the stress: the change of volume; the work
    of the stress on that excess, as a share of its work on ε; and the angle of rotation. The fourth
    is the size of the mean excess, as a share of the peak strain.
    """

    def terms(each: OverPoints, gradient: Array, own: tuple, shared: tuple) -> tuple:
        kinematics, of_mean = shared
        H, σ = gradient.mean(0), kinematics.cauchy(*own).mean(0)
        ε = (H + H.T) / 2
        excess = product(H.T, H) / 2 - product(ε, ε)
        stress, strain, turn = (jnp.sqrt(jnp.sum(own**2)) for own in (σ, ε, (H - ε) / 2**0.5))
        sums = [stress * jnp.abs(trace(ε)), jnp.sum(σ * (excess + of_mean)), stress * turn]
        weights = [stress, stress * strain, stress]
        return None, None, (jnp.stack(sums), jnp.stack(weights), excess)

    field = Field(point.displacement, point.mean.gradient, parameters.phase >= 0)
    of_mean = product(point.mean.gradient, point.mean.gradient) / 2
    own, shared = (point.state.stress, point.geometry), (parameters.kinematics, of_mean)
    sums, weights, excess = parameters.grid.forces(terms, field, own, shared)[3]
    sums = jnp.append(sums, jnp.linalg.norm(excess + parameters.grid.voxels * of_mean))
    weights = jnp.append(weights, point.peaks.strain * jnp.sum(parameters.phase >= 0))
    return jnp.abs(sums) / jnp.where(weights > 0, weights, 1)
