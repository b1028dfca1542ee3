"""Simulating one measured test: the model's curves at its readings, and their derivatives."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fem import kinematics
from fem.load import LoadPath, Taken
from fem.path import Walk
from fem.step import Record
from fem.tangents import TangentWalk, moving
from fem.tensors import COMPONENTS
from tqc_jax.calibration.history import MeasuredPath
from tqc_jax.errors import InputError
from tqc_jax.files.text import naming
from tqc_jax.images import Cell
from tqc_jax.materials.record import Test
from tqc_jax.simulation.adequacy import Watch
from tqc_jax.simulation.limits import Limits
from tqc_jax.simulation.parameters import Number, Problem, heat_capacity
from tqc_jax.simulation.summary import LONG_TEST_S
from tqc_jax.study import Study

# A test that starts further than this from the study's temperature is solved at its own.
_SAME_TEMPERATURE_K = 5
# The model is interpolated between its increments, so each branch needs so many.
_LEAST_INCREMENTS = 40
_FINER = 5


class Readings(NamedTuple):
    """The readings of one quantity in one test, beside the model's."""

    kind: str  # "stress" or "temperature"
    points: np.ndarray  # of the history
    measured: np.ndarray
    model: np.ndarray
    slopes: np.ndarray  # (point, parameter)
    floating: bool = False  # whether the model was shifted to the readings' mean


class Experiment:
    """One test as a load on a cell, ready to be solved with any values of the free parameters."""

    def __init__(
        self, test: Test, cell: Cell, study: Study, numbers: Sequence[Number], count: int | None
    ) -> None:
        """`count` limits the increments. By default each branch gets twice the study's."""
        self.test = test
        moduli = [phase.description.modulus_mpa for phase in study.phase]
        present = [modulus for i in np.unique(cell.phase) if (modulus := moduli[i])]
        timed = _needs_time(study) and test.time_s is not None
        smooth = timed or count is None or count < len(test.strain)
        self.history = history = MeasuredPath.of(test, min(present, default=np.inf), smooth)
        timed &= history.time_s is not None
        count = count or max(2 * study.load.increments, _LEAST_INCREMENTS) * (
            len(history.turns) - 1
        )
        nodes, self.notes = history.nodes(1 + count, timed), list(history.notes)
        with naming(test.path.name):
            loaded = self._study(study, nodes, timed)
        self._places = history.places(nodes, timed)
        self._axis = COMPONENTS.index(loaded.load.component)
        self._pose(Problem(cell, loaded, numbers, history.temperature_k is not None))

    def _pose(self, problem: Problem) -> None:
        self._problem, self.study = problem, problem.study
        # An isotropic voxel that is stretched along its axes does not turn. So the small-strain
        # step on its logarithmic strain gives Kirchhoff's stress, and compiles far sooner.
        isotropic = not self.study.has_grains and all(
            p.description.is_symmetric for p in self.study.phase
        )
        self._uniform = problem.cell.phase.size == 1
        self._coaxial = self._uniform and isotropic and self.study.kinematics == "finite"
        self._arrays = jax.jit(functools.partial(self._with_changes, problem))
        self._limits = Limits(self.study, problem.cell)
        self._steps: list[Taken] | None = None

    def replan(self) -> None:
        """Let the next solve choose its steps, and any kinematics and element that are open.

        The solves after it repeat those, so that the misfit is a smooth function of the values.
        """
        self._steps = None

    def finer(self, values: np.ndarray) -> list[Readings] | None:
        """The curves in shorter steps, which show the error of the usual ones. None if those are
        fixed."""
        if self.study.solver.steps == "fixed":
            return None
        # A uniform cell has compiled only the solve with slopes.
        return self.channels(values, self._uniform, _FINER)

    def channels(self, values: np.ndarray, slopes: bool, finer: int = 1) -> list[Readings] | None:
        """Solve the test, and return its stress readings and any temperature readings beside the
        model's; None if an increment has no solution.

        `slopes` adds the derivatives by the parameters, and `finer` divides the tolerance of the
        steps.
        """
        problem, dtype = self._problem, np.dtype(self.study.precision)
        with jax.enable_x64():
            (parameters, load, capacity), changes = jax.device_get(self._arrays(values))
        if slopes:
            walk: Walk = TangentWalk(
                parameters, changes[0], problem.frames, dtype, not self._uniform
            )
            load = TangentWalk.load(load, changes[1])
        else:
            walk = Walk.single(parameters, problem.frames, dtype)
        plans = self._steps is None and finer == 1
        if control := load.control:
            load = load._replace(control=control._replace(tolerance=control.tolerance / finer))
            load = load.replaying(self._steps) if self._steps and finer == 1 else load
        watch = Watch(self.study) if plans and not self._uniform else None
        records = self._follow(walk, load, watch)
        if watch and (shortfall := watch.restart):
            self.notes.append(f"The test is {shortfall.note(self.study)}.")
            mended = shortfall.mended(self.study)
            self._pose(Problem(problem.cell, mended, problem.numbers, problem.thermal))
            return self.channels(values, slopes)
        if len(records) < self.study.load.count:
            return None
        if plans:
            self._steps = walk.taken
        stress = np.array([record.mean.stress[..., self._axis] for record in records], float)
        if self._coaxial:
            stress = _cauchy(stress, np.array([record.mean.strain for record in records]))
        found = [self._channel("stress", self.history.stress_mpa, stress)]
        if (measured := self.history.temperature_k) is not None:
            rise = np.array([record.warmth for record in records], float) / capacity
            if slopes:
                rise[:, 1:] -= rise[:, :1] * changes[2] / capacity
            # Where a reading stands for the start, its noise is in all the others.
            floating = not self.test.temperature_is_rise or measured[np.isfinite(measured)][0] == 0
            found.append(self._channel("temperature", measured, rise, bool(floating)))
        return found

    def _follow(self, walk: Walk, load: LoadPath, watch: Watch | None) -> list[Record]:
        """The records up to a failure, a limit, or the watch's call for other settings."""
        records: list[Record] = []
        for record in walk.follow(load):
            if self._limits.apply and not self._uniform and self._limits.passed(*walk.plain[:2]):
                break
            records.append(record)
            if watch:
                watch.see(*walk.plain, last=len(records) == self.study.load.count)
                if watch.restart:
                    break
        return records

    def _channel(
        self, kind: str, measured: np.ndarray, at_nodes: np.ndarray, floating: bool = False
    ) -> Readings:
        """Interpolate the model's values and slopes from the increments to the readings.

        A `floating` curve has an unknown zero, so it is shifted to the readings' mean.
        """
        points = np.flatnonzero(np.isfinite(measured))
        columns, nodes = at_nodes.reshape(len(at_nodes), -1).T, np.arange(len(at_nodes) + 1)
        found = np.array(
            [np.interp(self._places[points], nodes, np.r_[0, own]) for own in columns]
        ).T
        if floating:
            found -= found.mean(0)
            found[:, 0] += measured[points].mean()
        return Readings(kind, points, measured[points], found[:, 0], found[:, 1:], floating)

    def _with_changes(self, problem: Problem, values: Array) -> tuple:
        """The solver's arguments for some values, and their derivatives by those, on a first
        axis."""

        def arrays(values: Array) -> tuple:
            parameters, load = problem.arrays(values)
            if self._coaxial:
                parameters = parameters._replace(kinematics=kinematics.choose(self.study.element))
            capacity = heat_capacity(parameters) if parameters.thermal else None
            return (moving(parameters), load.increments.growth, capacity), (
                parameters,
                load,
                capacity,
            )

        changes, found = jax.jacfwd(arrays, has_aux=True)(values)
        return found, jax.tree.map(lambda a: jnp.moveaxis(a, -1, 0), changes)

    def _study(self, study: Study, nodes: np.ndarray, timed: bool) -> Study:
        """The study under this test's load, and at its temperature."""
        history, data, old = self.history, study.to_data(), study.load
        if len(nodes) < 2:
            raise InputError("the strain never changes")
        axis = old.component if old.component[0] == old.component[1] else "xx"
        steps: list[dict[str, Any]] = [
            {"strain": {axis: end}} for end in history.strain[nodes[1:]].tolist()
        ]
        load: dict[str, Any] = {
            "component": axis,
            "step": steps,
            "increments": 1,
            "kinematics": old.kinematics,
        }
        if timed and history.time_s is not None:
            for step, duration in zip(steps, np.diff(history.time_s[nodes]).tolist(), strict=True):
                step["duration_s"] = duration
        elif _needs_time(study) and old.strain_rate_per_s:
            load["strain_rate_per_s"] = old.strain_rate_per_s
            self.notes.append(
                f"There is no time, so the study's rate of {old.strain_rate_per_s:g}/s is taken."
            )
        elif _needs_time(study) and old.has_time:
            raise InputError(
                "the study depends on time, and this test has none; "
                "give --time-column, or the study a load.strain_rate_per_s"
            )
        if history.temperature_k is not None and not self.test.temperature_is_rise:
            first = float(history.temperature_k[np.isfinite(history.temperature_k)][0])
            if abs(first - study.heat.initial_temperature_k) > _SAME_TEMPERATURE_K:
                data["heat"]["initial_temperature_k"] = first
                self.notes.append(f"The test is solved from its own {first:.1f} K.")
        lasts_s = 0 if history.time_s is None else history.time_s[-1]
        if (
            history.temperature_k is not None
            and lasts_s > LONG_TEST_S
            and not study.heat.loss_time_s
        ):
            self.notes.append(
                f"The test lasts {lasts_s:.3g} s, and the model loses no heat. If the specimen "
                "did, β comes out too low: give heat.loss_time_s, and free it."
            )
        if study.heat.tqc_slope and len(history.turns) > 2:
            raise InputError("heat.tqc_slope must be 0 when the load reverses")
        # A study's own steps may not have a slope, but these go one way.
        found = Study.of(
            data | {"load": load, "vary": {}, "heat": data["heat"] | {"tqc_slope": 0.0}}
        )
        heat = found.heat.model_copy(update={"tqc_slope": study.heat.tqc_slope})
        return found.model_copy(update={"heat": heat})


def _cauchy(kirchhoff: np.ndarray, strain: np.ndarray) -> np.ndarray:
    """Cauchy's stress σ = τ·exp(−tr ε) from Kirchhoff's. Each array has a row per increment, with
    the value and then its slopes.
    """
    τ, dilatation = (own.reshape(len(own), -1) for own in (kirchhoff, strain[..., :3].sum(-1)))
    slopes = τ[:, 1:] - τ[:, :1] * dilatation[:, 1:]
    return np.hstack([τ[:, :1], slopes]) * np.exp(-dilatation[:, :1])


def _needs_time(study: Study) -> bool:
    timed = (p.conductivity_w_m_k or p.description.is_viscous for p in study.phase)
    return bool(study.heat.loss_time_s or any(timed))
