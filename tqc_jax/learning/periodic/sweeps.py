"""The regression's features: moments of a cell's strain fields after a few iterations of an FFT
solver.

An iteration, called a sweep here, is one of Eyre & Milton's scheme, with the real flow curves under
a proportional load that may reverse once. Its unknown is z = ε + C₀⁻¹σ: the strain of a voxel in
series with a reference medium C₀. The law splits z into its two parts, and the Green operator of C₀
brings them towards compatibility and equilibrium.

That is stable at any contrast, and takes no step size from the cell. So the moments are averages of
local quantities, and do not change under shifts, tilings and the load's symmetries.
"""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from fem.tensors import BASIS
from tqc_jax.learning.periodic.flow import Flow, plastic_strain
from tqc_jax.learning.periodic.modes import WIDE_VECTORS, Modes, product
from tqc_jax.learning.periodic.scheme import AXES, Scheme

LEVELS = (0.5, 1.0)  # the strain of each stage of sweeps, as a share of the peak
WAY_BACK = (0.2, 0.4, 1.0)  # where the load then reverses, three more stages lie so far along
INVARIANTS = 6 * len(LEVELS)
PAIRS = np.triu_indices(1 + INVARIANTS)
# Without it, repeated sweeps would oscillate around pores for ever.
RELAXATION = 0.9

# The rows of a field on `Modes`. The full element adds the hourglass modes of the dilatation.
_DEVIATOR, _HOURGLASS, _DILATATION = slice(0, 5), slice(5, 17), 17
_CHUNK_VOXELS, _CHUNK_CELLS = 2**21, 128


class ReferenceMedium(NamedTuple):
    """The reference medium, and the invariants that it gives a cell of each phase alone."""

    shear_modulus: np.ndarray  # (level,)
    bulk_over_shear: Any  # ()
    pure: np.ndarray  # (phase, invariant)


class _Plan(NamedTuple):
    """What decides the compiled code."""

    axis: tuple[float, ...]  # (5,): the direction of the load's deviator
    dilates: bool
    repeated: bool
    reverses: bool


class _Stage(NamedTuple):
    """One load at which the cell is solved. Strains are in units of `scale`."""

    shear_modulus: Any  # of the reference medium
    scale: Any
    strain: Any = 1.0  # the mean
    flowed: Any = 0.0  # (row, voxel): the plastic strain εp of the stages before
    plastic_strain: Any = 0.0  # (voxel,): their equivalent one


class _Invariants(NamedTuple):
    """What a stage leaves in each voxel."""

    along: Array  # the deviatoric strain along the load
    across: Array
    hourglass: Array
    dilatation: Array
    p: Array  # the stage's plastic strain
    θ: Array  # for the secant stiffness


class _Setting(NamedTuple):
    """What all cells share."""

    flow: Flow
    medium: ReferenceMedium
    strains: np.ndarray  # (level,)
    repeats: np.ndarray  # ()
    back: np.ndarray  # ()
    uniform: np.ndarray  # (6,): the medium's own strain under the load, in BASIS
    relief: np.ndarray  # (6, 6): what the mean of τ adds to that


class Sweeper(NamedTuple):
    """The sweeps for one set of materials. Grids are phase indices (cell, x, y, z)."""

    scheme: Scheme
    element: str
    flow: Flow
    medium: ReferenceMedium

    @classmethod
    def of(cls, scheme: Scheme, element: str, flow: Flow, fractions: np.ndarray) -> "Sweeper":
        """Set up the sweeps. The reference medium has the geometric mean of the solids' secant
        moduli, weighted by their volume `fractions`.
        """
        solid = np.flatnonzero(flow.shear_modulus)
        μ, strain = flow.shear_modulus[solid], scheme.strain * np.array(LEVELS)[:, None]
        p = np.asarray(jax.jit(plastic_strain)(flow, solid, strain))
        moduli = np.vstack([μ * (1 - p / strain), flow.bulk_modulus[solid]])
        *shear, bulk = np.exp(np.average(np.log(moduli), 1, fractions[solid]))
        zeros = np.zeros((len(fractions), INVARIANTS))
        medium = ReferenceMedium(np.array(shear), np.array(bulk / np.mean(shear)), zeros)
        voxels = np.arange(len(fractions)).reshape(-1, 1, 1, 1)
        pure = np.hstack(list(cls(scheme, element, flow, medium).invariants(voxels, (1, 1, 1))))
        return cls(scheme, element, flow, medium._replace(pure=pure.T))

    def invariants(self, phase: np.ndarray, voxel_size_mm: Sequence[float]) -> Iterator[Array]:
        """Yield each cell's local invariants (invariant, voxel), less those that each voxel would
        have in a cell of its phase alone.
        """
        given = self._prepare(phase, voxel_size_mm)
        return (_invariants(*given, cell.astype(np.uint8).ravel()) for cell in phase)

    def moments(self, phase: np.ndarray, voxel_size_mm: Sequence[float]) -> np.ndarray:
        """Return the moments (cell, phase, pair) of each cell's invariants: see `products`."""
        given, cells = self._prepare(phase, voxel_size_mm), phase.reshape(len(phase), -1)
        # Chunks have one size, so that one compilation serves any number of cells.
        size = int(np.clip(_CHUNK_VOXELS // cells.shape[1], 1, _CHUNK_CELLS))
        results = []
        for part in np.split(cells, range(size, len(cells), size)):
            padded = np.zeros((size, cells.shape[1]), np.uint8)
            padded[: len(part)] = part
            results.append(_pool(*given, padded, len(part)))
        return np.concatenate(jax.device_get(results))[: len(cells)]

    def _prepare(
        self, phase: np.ndarray, voxel_size_mm: Sequence[float]
    ) -> tuple[Modes, _Plan, _Setting]:
        grid = Modes.of(phase.shape[1:], tuple(voxel_size_mm), self.element)
        (strain, target, repeats, back), κ = self.scheme, float(self.medium.bulk_over_shear)
        # The mean strain ε̄ meets the targets, and the mean stress C₀(τ̄ + ε̄) has no other parts.
        driven, target = BASIS[:, *AXES].T[np.isfinite(target)], target[np.isfinite(target)]
        compliant = driven / [2, 2, 2, 2, 2, 3 * κ]
        response = np.linalg.solve(compliant @ driven.T, compliant).T
        *deviator, dilatation = (target @ driven).round(12)
        axis = np.divide(deviator, np.linalg.norm(deviator) or 1)
        setting = _Setting(
            self.flow,
            self.medium,
            strain * np.array(LEVELS),
            repeats,
            back,
            response @ target,
            response @ driven - np.eye(6),
        )
        plan = _Plan(tuple(axis.tolist()), bool(dilatation), bool(repeats > 1), bool(back < 1))
        return grid, plan, jax.device_put(jax.tree.map(np.float32, setting))


def _centred(grid: Modes, green: Callable, plan: _Plan, setting: _Setting, phase: Array) -> Array:
    return (
        jnp.stack(_sweep(grid, green, plan, setting, phase))
        - jnp.asarray(setting.medium.pure)[phase].T
    )


@functools.partial(jax.jit, static_argnums=1, compiler_options=WIDE_VECTORS)
def _invariants(grid: Modes, plan: _Plan, setting: _Setting, phase: Array) -> Array:
    return _centred(grid, grid.green(setting.medium.bulk_over_shear), plan, setting, phase)


@functools.partial(jax.jit, static_argnums=1, compiler_options=WIDE_VECTORS)
def _pool(grid: Modes, plan: _Plan, setting: _Setting, cells: Array, count: Array) -> Array:
    phases, green = len(setting.medium.pure), grid.green(setting.medium.bulk_over_shear)

    def add_cell(row: Array, found: Array) -> Array:
        invariants = _centred(grid, green, plan, setting, cells[row])
        return found.at[row].set(products(invariants, cells[row], phases))

    return lax.fori_loop(0, count, add_cell, jnp.zeros((len(cells), phases, len(PAIRS[0])), "f4"))


def products(invariants: Array, phase: Array, phases: int) -> Array:
    """The mean of χ·b·bᵀ, (phase, pair): χ is a phase's indicator, and b = (1, invariants).

    The first pair is the phase's fraction. One phase alone has no other moments.
    """
    fields = jnp.pad(invariants, [(1, 0), (0, 0)], constant_values=1)

    def of_phase(own: Array) -> Array:
        b = jnp.where(phase == own, fields, 0)
        return product(b, b.T)[PAIRS] / len(phase)

    return lax.map(of_phase, jnp.arange(phases))


def _sweep(
    grid: Modes, green: Callable, plan: _Plan, setting: _Setting, phase: Array
) -> list[Array]:
    """Solve one cell approximately at each level of load. Return the `INVARIANTS` fields, each
    (voxel,), for a peak strain scaled to 1.
    """
    flow, medium, strains, repeats, back, uniform, relief = setting
    rows, averaged = np.arange(len(grid.gradient)), np.r_[_DEVIATOR, _DILATATION]
    volumetric, count = rows >= _DILATATION, repeats.astype(int)
    stiffness = jnp.where(volumetric, 3 * medium.bulk_over_shear, 2)  # C₀ over its shear modulus

    def spread(mean: Any) -> Array:
        return jnp.zeros((len(rows), 1), "float32").at[averaged, 0].set(mean)

    def respond(stage: _Stage, z: Array) -> tuple[Array, Array, Array]:
        """Split z by the law. Return the stage's equivalent plastic strain; the share θ in the
        deviators' C₀⁻¹σ = θ·(z − εp); and the polarisation τ = C₀⁻¹σ − ε.
        """
        μ0, trial = stage.shear_modulus, z - stage.flowed
        size = stage.scale * _norm(trial[:_DILATATION])
        p, θ = _series_law(flow, phase, μ0, size, stage.scale * stage.plastic_strain)
        bulk = flow.bulk_modulus / (flow.bulk_modulus + medium.bulk_over_shear * μ0)
        share = jnp.where(volumetric[:, None], bulk[phase], θ)
        return p / stage.scale, θ, (2 * share - 1) * trial - stage.flowed

    def compatible(stage: _Stage, τ: Array) -> Array:
        """The compatible strain that a polarisation causes in the reference medium, under the
        stage's load.
        """
        force = grid.residual(stiffness[:, None] * τ)
        mean = stage.strain * uniform + product(relief, τ.mean(1)[averaged])
        return spread(mean) - grid.strain(green(force))

    def relaxed(stage: _Stage, z: Array, τ: Array) -> tuple[Array, Array]:
        """The strain after the stage's sweeps, and τ before the last."""

        def relax(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            z, τ = state
            z += RELAXATION * (τ + 2 * compatible(stage, τ) - z)
            return z, respond(stage, z)[2]

        τ = lax.fori_loop(1, count, relax, (z, τ))[1] if plan.repeated else τ
        return compatible(stage, τ), τ

    def invariants(ε: Array, p: Array, θ: Array) -> _Invariants:
        along = sum((w * ε[row] for row, w in enumerate(plan.axis) if w), jnp.zeros_like(p))
        across = _norm(ε[row] - weight * along for row, weight in enumerate(plan.axis))
        # A reflection that reverses a shear keeps every invariant but the dilatation's sign.
        dilatation = ε[_DILATATION] if plan.dilates else jnp.abs(ε[_DILATATION])
        return _Invariants(along, across, _norm(ε[_HOURGLASS]), dilatation, p, θ)

    stages = [_Stage(medium.shear_modulus[i], strains[i]) for i in range(len(LEVELS))]
    z = jnp.broadcast_to(2 * spread(uniform), (len(rows), grid.voxels))
    τ, found = respond(stages[0], z)[2], []
    for stage, following in zip(stages, [*stages[1:], stages[-1]], strict=True):
        ε, τ = relaxed(stage, z, τ)
        z = τ + 2 * ε
        p, θ, τ = respond(following, z)
        found.append(invariants(ε, p, θ))
    if not plan.reverses:
        return [invariant for level in found for invariant in level]

    def go_back(state: tuple, strain: Array) -> tuple[tuple, _Invariants]:
        last, z, p = state
        trial = jnp.where(volumetric[:, None], 0, z - last.flowed)
        flowed = last.flowed + trial * jnp.where(p > 0, p * math.sqrt(1.5) / _norm(trial), 0)
        stage = _Stage(stages[0].shear_modulus, last.scale, strain, flowed, last.plastic_strain + p)
        z += 2 * spread((strain - last.strain) * uniform)
        ε, τ = relaxed(stage, z, respond(stage, z)[2])
        p, θ, _ = respond(stage, τ + 2 * ε)
        return (stage, τ + 2 * ε, p), invariants(ε, p, θ)

    peak = stages[-1]._replace(strain=jnp.ones_like(back), flowed=0 * z, plastic_strain=0 * p)
    ways = 1 + (back - 1) * jnp.array(WAY_BACK, back.dtype)
    later = lax.scan(go_back, (peak, z, p), ways)[1]
    half, full = found
    # As many as without a reversal. The field model's neighbours see the seventh to the eleventh.
    return [
        *(half.along, half.across, half.p, half.θ, full.θ, later.p[0]),
        *(full.along, full.across, full.p, later.p[2], later.along[2], later.p[1]),
    ]


def _series_law(flow: Flow, phase: Array, μ0: Array, z: Array, before: Any) -> tuple[Array, Array]:
    """Solve a J2 solid in series with the reference medium, for a total deviatoric strain of norm
    z.

    Return the further plastic strain after that `before`, and the medium's share of z. The pair is
    itself a J2 solid, with a lower shear modulus.
    """
    series = flow._replace(shear_modulus=flow.shear_modulus * μ0 / (flow.shear_modulus + μ0))
    μ, equivalent = series.shear_modulus[phase], z / math.sqrt(1.5)
    p = jnp.maximum(plastic_strain(series, phase, equivalent + before) - before, 0)
    # The barrier keeps XLA from evaluating the law again for each row.
    return lax.optimization_barrier((p, μ / μ0 * jnp.where(p > 0, 1 - p / equivalent, 1)))


def _norm(rows: Iterable[Array]) -> Array:
    # Written out, the sum fuses with its neighbours; a reduction would not.
    return jnp.sqrt(sum(row * row for row in rows))
