"""Small-strain J2 plasticity with piecewise-linear isotropic hardening.

The update is the radial return of Simo & Hughes, Computational Inelasticity, section 3.3. It
starts from the last stress, not from the total strain, so float32 loses no digits as strain grows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fem.element import Field, join, split

# Stands for infinity in tables: arithmetic on it stays finite in float32.
_NEVER = 1e30
# The tangent hardens at least this much, as a share of 3μ, so that it stays positive definite.
_LEAST_HARDENING = 1e-5
# Up to this many table entries, comparing with each in vector registers beats looking one up.
_SCANNED_SEGMENTS = 32


class Material(NamedTuple):
    """One phase. A modulus of 0 is a void, and no `hardening` rows (σy, p) means elastic."""

    youngs_modulus: float
    poisson_ratio: float
    hardening: Sequence[tuple[float, float]] = ()

    @property
    def shear_modulus(self) -> float:
        return self.youngs_modulus / (2 * (1 + self.poisson_ratio))

    @property
    def bulk_modulus(self) -> float:
        return self.youngs_modulus / (3 * (1 - 2 * self.poisson_ratio))


class Tables(NamedTuple):
    """The phases' moduli (phase,), and the segments of their hardening curves (phase, segment)."""

    shear_modulus: jax.Array
    bulk_modulus: jax.Array
    plastic_strain: jax.Array  # at the segment's start, as are the stress and the work
    yield_stress: jax.Array
    work: jax.Array
    slope: jax.Array


class State(NamedTuple):
    stress: jax.Array  # (row, voxel)
    plastic_strain: jax.Array  # (point, voxel): the equivalent plastic strain p


class Tangent(NamedTuple):
    """dσ = secant·de − softening·s (s:de) + bulk·dv, for deviators s, e and dilatation v."""

    stress: jax.Array  # (row, voxel)
    secant: jax.Array  # (point, voxel)
    softening: jax.Array  # (point, voxel)
    bulk: jax.Array  # (voxel,)


def tabulate(materials: Sequence[Material]) -> Tables:
    """Tables for the materials. The yield stress is constant past a curve's last row."""
    longest = max(len(material.hardening) for material in materials)
    # A power of two suits the bisection, and lets similar studies share compiled code.
    segments = 1 << max(longest - 1, 0).bit_length()
    strain, stress = np.full((2, len(materials), segments), _NEVER)
    work, slope = np.zeros((2, len(materials), segments))
    strain[:, 0] = 0
    for phase, material in enumerate(materials):
        if rows := len(material.hardening):
            σ, p = np.transpose(material.hardening)
            stress[phase, :rows], strain[phase, :rows] = σ, p
            work[phase, 1:rows] = np.cumsum(np.diff(p) * (σ[1:] + σ[:-1]) / 2)
            slope[phase, : rows - 1] = np.diff(σ) / np.diff(p)
    moduli = np.transpose([(m.shear_modulus, m.bulk_modulus) for m in materials])
    return Tables._make([*moduli, strain, stress, work, slope])


def without_yield(tables: Tables) -> Tables:
    """The same phases, all elastic."""
    return tables._replace(yield_stress=tables.yield_stress * 0 + _NEVER)


def radial_return(
    tables: Tables, phase: jax.Array, q: jax.Array, p: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Δp, and where it is positive σy and H = dσy/dp at p + Δp, for trial von Mises stresses q.

    Δp solves q − 3μΔp = σy(p + Δp). As 3μp + σy(p) rises with p, comparing it with q + 3μp gives
    the segment on which the return ends, however many it crosses.
    """
    μ = _at(tables.shear_modulus, phase)
    knots = 3 * tables.shear_modulus[:, None] * tables.plastic_strain + tables.yield_stress
    intercept = tables.yield_stress - tables.slope * tables.plastic_strain
    σ0, H = _on_segment(knots, phase, q + 3 * μ * p, intercept, tables.slope)
    excess = q - σ0 - H * p
    Δp = jnp.where(excess > 0, excess / (3 * μ + H), 0)
    return Δp, σ0 + H * (p + Δp), H


def return_map(
    tables: Tables, phase: jax.Array, state: State, deviatoric: jax.Array, volumetric: jax.Array
) -> tuple[State, Tangent, jax.Array]:
    """The state after a strain increment, the consistent tangent there, and the mean of σy·Δp."""
    μ, bulk = _at(tables.shear_modulus, phase), 3 * _at(tables.bulk_modulus, phase)
    deviator, pressure = split(state.stress)
    trial = deviator + 2 * μ * deviatoric
    q = von_mises(trial)
    Δp, σy, H = radial_return(tables, phase, q, state.plastic_strain)
    θ = jnp.where(Δp > 0, σy / q, 1)
    stress = join(θ * trial, pressure + bulk * volumetric)

    along_flow = jnp.maximum(H / (3 * μ + H), _LEAST_HARDENING)
    softening = jnp.where(Δp > 0, 3 * μ * (θ - along_flow) / σy**2, 0)
    tangent = Tangent(stress, 2 * μ * θ, softening, bulk)
    return State(stress, state.plastic_strain + Δp), tangent, jnp.mean(σy * Δp)


def tangent_action(tangent: Tangent, deviatoric: jax.Array, volumetric: jax.Array) -> jax.Array:
    """The change of stress (row, voxel) for a small change of strain."""
    s, _ = split(tangent.stress)
    # The barrier keeps XLA from contracting again for each of the five components.
    along = jax.lax.optimization_barrier(tangent.softening * _contract(s, deviatoric))
    return join(tangent.secant * deviatoric - along * s, tangent.bulk * volumetric)


def plastic_work(tables: Tables, phase: jax.Array, plastic_strain: jax.Array) -> jax.Array:
    """∫σy dp per volume at each point, exact over the table."""
    start, σ, work, H = _on_segment(tables.plastic_strain, phase, plastic_strain, *tables[2:])
    past = plastic_strain - start
    return work + (σ + H * past / 2) * past


def von_mises(deviator: Field) -> Field:
    """√(3/2 s:s) of deviators (5, ...)."""
    return deviator.__array_namespace__().sqrt(1.5 * _contract(deviator, deviator))


def _contract(a: Field, b: Field) -> Field:
    # Written out, the sum fuses with its neighbours; a reduction would not.
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3] + a[4] * b[4]


def _at(table: jax.Array, index: jax.Array) -> jax.Array:
    return table.ravel().at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _on_segment(
    knots: jax.Array, phase: jax.Array, value: jax.Array, *columns: jax.Array
) -> list[jax.Array]:
    """Each column's entry for the last of the phase's ascending knots that `value` has reached."""
    search = _scan if knots.size <= _SCANNED_SEGMENTS else _bisect
    return search(knots, phase, value, *columns)


def _scan(
    knots: jax.Array, phase: jax.Array, value: jax.Array, *columns: jax.Array
) -> list[jax.Array]:
    entries = [jnp.zeros_like(value)] * len(columns)
    for i, k in np.ndindex(knots.shape):
        reached = (phase == i) & (value >= knots[i, k]) if k else phase == i
        entries = [jnp.where(reached, c[i, k], e) for c, e in zip(columns, entries, strict=True)]
    return entries


def _bisect(
    knots: jax.Array, phase: jax.Array, value: jax.Array, *columns: jax.Array
) -> list[jax.Array]:
    segments = knots.shape[1]
    index = jnp.broadcast_to(phase.astype(jnp.int32) * segments, value.shape)
    for bit in reversed(range(segments.bit_length() - 1)):
        further = index + (1 << bit)
        index = jnp.where(value >= _at(knots, further), further, index)
    return [_at(column, index) for column in columns]
