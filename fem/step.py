"""One step along the load path: guess its solution, find equilibrium, and update the state."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fem import heat, newton, voxel
from fem.convergence import Goal, Progress, Status
from fem.engines import Engine
from fem.equilibrium import Equations, free_compliance
from fem.kernels import after_huge_pages
from fem.kinematics import Control, Mean
from fem.kinematics.protocol import ramp
from fem.krylov import plus, times
from fem.load import Increment
from fem.problem import Parameters, Peaks, Point, Trend, Vector
from fem.tensors import BASIS, MANDEL, identity, product, vector

# The guess repeats at most this share of the last change of the solution's rate.
_MOST_PERSISTENCE = 0.8
# The trends of the displacement and the temperature are carried over so many of the last step.
_FURTHEST_FORECAST = 10
# The residual is measured against the peak stress, but within these multiples of the weakest yield
# stress. The upper keeps a weak phase accurate beside a strong one. The lower lets a cell converge
# that pores have cut in two, and that carries no stress at all.
_SCALE = (1e-3, 10)
# Temperatures act on stress and work only through slight slopes, so they may be this much rougher.
_THERMAL_SLACK = 3
_SCRATCH = 1.25  # The search needs about so many times the memory of a point.
_HYDROSTATIC = np.outer(*[np.einsum("mij,ij->m", MANDEL, BASIS[5])] * 2)


class Record(NamedTuple):
    """The cell's mean response after a step. Energies are sums over the voxels, in MPa."""

    mean: Mean
    work: Array  # (phase,): plastic work, of this increment
    heat: Array | None  # plastic heat so far
    warmth: Array | None  # Σ ρc·ΔT
    hot_spot: Array | None  # the same sum if all voxels were about as warm as the warmest
    lost: Array  # the work of this increment that went into hourglass control
    least_stress: Array  # a mean stress below this is round-off
    stiffness: Array  # about the least elastic modulus 2μ of the cell
    progress: Progress

    @property
    def numbers(self) -> "Record":
        """The record without its progress: what can be extrapolated and differentiated."""
        return self._replace(progress=None)  # type: ignore[arg-type]

    @classmethod
    def blank(cls, parameters: Parameters, dtype: Any) -> "Record":
        """That of the unloaded cell."""
        zero, count = np.zeros((), dtype), np.int32(0)
        mean = Mean._make(np.zeros(shape, dtype) for shape in (6, 6, (3, 3)))
        work, heat = np.zeros(len(parameters.laws.group), dtype), parameters.thermal and zero
        progress = Progress._make([count + Status.CONVERGED.value, zero, count, count, count])
        return cls._make([mean, work, heat, heat, heat, zero, zero, zero, progress])


class Equilibrium(NamedTuple):
    """A step's solution, before the state is updated with it."""

    x: Vector
    stress: Array  # (3, 3): the mean first Piola stress
    progress: Progress


def step(
    parameters: Parameters, point: Point, increment: Increment, engine: Engine | None = None
) -> tuple[Point, Record]:
    """The next point on the path. It is an equilibrium only if the record's status says so.

    An `engine` other than the grid has the last word on that.
    """
    if engine is None:
        return conclude(parameters, point, increment, solve(parameters, point, increment))
    search = newton.confirm(engine, *_search_apart(parameters, point, increment))
    return conclude(
        parameters, point, increment, Equilibrium(search.x, search.now.stress, search.progress)
    )


@jax.jit
def solve(parameters: Parameters, point: Point, increment: Increment) -> Equilibrium:
    """Find the step's equilibrium by Newton's method, without changing the state."""
    search = _search(parameters, point, increment)[2]
    return Equilibrium(search.x, search.now.stress, search.progress)


@jax.jit
def conclude(
    parameters: Parameters, point: Point, increment: Increment, outcome: Equilibrium
) -> tuple[Point, Record]:
    """Update the laws' state and the temperatures with a step's equilibrium.

    Return the new point, and the record of its means.
    """
    (equations, goal, _), x = pose(parameters, point, increment), outcome.x
    increment = _following(point, increment)
    end, (work, lost) = equations.conclude(x)
    mean = equations.control.end(x.mean, outcome.stress)
    warmed, sums = _warm(parameters, point, increment, equations.start, end)
    peaks = Peaks(
        jnp.maximum(point.peaks.stress, jnp.linalg.norm(mean.stress)),
        jnp.maximum(point.peaks.strain, jnp.linalg.norm(mean.strain)),
        point.peaks.work + work.sum() / parameters.grid.voxels,
    )
    trend, peaks = jax.lax.stop_gradient((_trend(point.trend, increment, x), peaks))
    fields = end.state, end.geometry, point.work + end.work, warmed, point.displacement + x.nodal
    solid = jnp.sum(parameters.phase >= 0, dtype=work.dtype) / parameters.grid.voxels
    stiffness = jax.lax.stop_gradient(_elastic_moduli(parameters)[:, 3, 3].min()) * solid**3
    record = Record(mean, work, *sums, lost, goal.scale[0], stiffness, outcome.progress)
    return Point(*fields, mean, trend, peaks), record


@jax.jit
def pose(
    parameters: Parameters, point: Point, increment: Increment
) -> tuple[Equations, Goal, Vector]:
    """Return a step's equations, the accuracy that they need, and a guess of their solution."""
    increment = _following(point, increment)
    control = parameters.kinematics.control(point.mean, increment)
    elastic = _elastic_moduli(parameters)
    guess = jax.lax.stop_gradient(_guess(point, increment, control, elastic.mean(0)))
    warming = None
    if point.heat and parameters.thermal:
        ahead = jnp.where(increment.continues, increment.size / point.trend.size, 0)
        rise = parameters.thermal.cooled(point.heat.rise, ahead * point.heat.change, increment.time)
        warming = rise, rise - point.heat.seen
    start = voxel.VoxelStart(parameters.phase, point.state, point.geometry, warming)
    media = parameters.thermal and parameters.thermal.media
    conditions = parameters.temperature, increment.time
    setting = voxel.Conditions(parameters.kinematics, parameters.laws, media, *conditions)
    directions = jnp.moveaxis(jax.jacfwd(control.step)(guess.mean), -1, 0)
    linear = jax.lax.stop_gradient((directions, control.geometric(guess.mean, directions)))
    equations = Equations(parameters.grid, start, setting, control, increment.free, *linear)

    elastic_step = elastic[:, 3, 3].min() * jnp.linalg.norm(control.step(guess.mean))
    least = jnp.minimum(elastic_step, parameters.strength) + jnp.finfo(elastic.dtype).tiny ** 0.5
    scale = jnp.stack([_SCALE[0] * least, _SCALE[1] * parameters.strength])
    now, end = (product(increment.free, own.stress) for own in (point.mean, increment))
    # What round-off leaves of a stress that has gone to zero does not count.
    stressed = end.any() | (jnp.linalg.norm(now) > parameters.tolerance * point.peaks.stress)
    one_driver = ~stressed & (jnp.trace(increment.driven) == 1 + 3 * increment.nominal)
    one_driver &= increment.left > 0
    stress_step = jnp.where(stressed, increment.share * jnp.linalg.norm(end - now), jnp.inf)
    # At finite strain the tangent is inexact, and a prescribed stress magnifies what that leaves.
    tolerance = parameters.tolerance / (1 + (stressed & parameters.kinematics.finite))
    goal = Goal(tolerance, point.peaks, increment.left, scale, one_driver, stress_step)
    return equations, goal, guess


def _following(point: Point, increment: Increment) -> Increment:
    """Mark a step as a fresh start if it is far longer than the last, whose trend would mislead."""
    near = increment.size <= _FURTHEST_FORECAST * point.trend.size
    return increment._replace(continues=increment.continues & near)


def _search(parameters: Parameters, point: Point, increment: Increment) -> tuple:
    """Run Newton's method. Return the equations, the goal, the finished search and the
    preconditioner, with which another engine can go on.
    """
    if parameters.grid.fused:
        scratch = _SCRATCH * sum(a.size * a.dtype.itemsize for a in jax.tree.leaves(point))
        size = after_huge_pages(increment.size, parameters.grid.voxels, int(scratch))
        increment = increment._replace(size=size)
    equations, goal, guess = pose(parameters, point, increment)
    F = identity(point.mean.gradient)
    F += point.mean.gradient * parameters.kinematics.finite
    return equations, goal, *newton.equilibrate(equations, goal, guess, F)


def _search_apart(parameters: Parameters, point: Point, increment: Increment) -> tuple:
    small, *rest = _search_without_state(parameters, point, increment)
    return small._replace(
        start=small.start._replace(state=point.state, geometry=point.geometry)
    ), *rest


@jax.jit
def _search_without_state(parameters: Parameters, point: Point, increment: Increment) -> tuple:
    """`_search`, compiled. It leaves the point's state out of its results, which would copy it."""
    equations, *rest = _search(parameters, point, increment)
    return equations._replace(start=equations.start._replace(state=None, geometry=None)), *rest


def _elastic_moduli(parameters: Parameters) -> Array:
    """(phase, 6, 6): the isotropic part of each phase's stiffness, in `MANDEL`."""

    def isotropic(stiffness: Array) -> Array:
        moduli = jnp.diag(stiffness)
        hydrostatic = jnp.asarray(_HYDROSTATIC, moduli.dtype)
        return moduli[5] * hydrostatic + moduli[:5].mean() * (identity(moduli) - hydrostatic)

    return jax.vmap(isotropic)(parameters.laws.stiffnesses())


def _guess(point: Point, increment: Increment, control: Control, elastic: Array) -> Vector:
    """Extrapolate the last steps' solutions. Where the load turns, take the response of a uniform,
    elastic cell instead.
    """
    known = vector(control.step(control.prescribed), MANDEL)
    wanted = increment.share * (increment.stress - point.mean.stress) - product(elastic, known)
    uniform = product(free_compliance(elastic, increment.free), wanted)
    trend = point.trend
    ahead = times(
        increment.size * increment.continues, plus(trend.rate, trend.persistence, trend.change)
    )
    free = product(increment.free, jnp.where(increment.continues, ahead.mean, uniform))
    return Vector(ahead.nodal, control.prescribed + free)


def _trend(last: Trend, increment: Increment, x: Vector) -> Trend:
    """Update the rate of the solution along the path, and its change, for the next step's guess."""
    rate = times(1 / increment.size, x)
    change = times(increment.continues, plus(rate, -1, last.rate))
    repeated = change.dot(last.change) / (
        last.change.dot(last.change) + jnp.finfo(x.mean.dtype).tiny
    )
    return Trend(rate, change, jnp.clip(repeated, 0, _MOST_PERSISTENCE), increment.size)


def _warm(
    parameters: Parameters,
    point: Point,
    increment: Increment,
    start: voxel.VoxelStart,
    end: voxel.VoxelEnd,
) -> tuple[heat.Temperatures | None, tuple[Array | None, Array | None, Array | None]]:
    """Advance the temperatures by a step's plastic and thermoelastic heat, conduction and cooling.

    Also return the record's `heat`, `warmth` and `hot_spot`. All are None if temperatures are no
    part of the solve.
    """
    old, thermal = point.heat, parameters.thermal
    if not (old and thermal and start.warming and end.sources):
        return None, (None, None, None)
    (plastic, compression), seen = end.sources, start.warming[0]
    capacity = jnp.where(parameters.phase >= 0, thermal.media.capacity[parameters.phase], 0)
    thermoelastic = capacity * (parameters.temperature + old.rise) * jnp.expm1(compression)
    growth = ramp(old.growth, increment.growth, increment.share)
    source = growth * plastic + (growth - old.growth) * old.made + thermoelastic
    conditions = end.metric, increment.time, _THERMAL_SLACK * parameters.tolerance
    rise = heat.spread(
        parameters.grid, thermal, parameters.phase, old.rise, source, seen, *conditions
    )
    change = thermal.gain(old.rise, rise, increment.time)
    new = heat.Temperatures(rise, seen, change, old.made + plastic, growth)
    warmth = jnp.sum(capacity * rise)
    hot_spot = warmth if thermal.media.conductivity is None else heat.hot_spot(rise, capacity)
    return new, (growth * new.made.sum(), warmth, hot_spot)
