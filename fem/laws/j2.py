"""Von Mises plasticity, with isotropic and kinematic hardening, rate and temperature.

    √(3/2)·|s − Σα| = rate(softening(T)·hardening(p), ṗ),    dα = ⅔·C·dεp − γ·α·dp

The update is the radial return of Simo & Hughes, Computational Inelasticity, section 3.3. It starts
from the last stress, not from the total strain, so float32 loses no digits as strain grows. The
backstresses and the work are integrated exactly for a step that keeps its direction.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from fem.laws.curves import Hardening, Rate, Table, mean_decay, mean_growth
from fem.laws.elasticity import FlowTangent, Isotropic
from fem.laws.protocol import Response, State
from fem.laws.roots import rising_root
from fem.tensors import ROOT_3, von_mises

# The tangent's moduli are at least this share of the elastic one, so that it is positive definite.
_LEAST_STIFFNESS = 1e-5


class J2(NamedTuple):
    elasticity: Isotropic
    hardening: Hardening
    backstress: Any = np.zeros((0, 2))  # rows of C and γ
    rate: Rate | None = None
    softening: Callable[[Array], Array] | None = None
    stored_share: Any = 0.0  # of ∫(hardening(p) − hardening(0)) dp, or of the work if that is less
    finite: Any = 0.0  # 1 if the stress is Kirchhoff's, since the flow stress is Cauchy's

    def initial(self) -> Array:
        """The backstresses' deviators."""
        return jnp.zeros((len(self.backstress), 5))

    def stiffness(self) -> Array:
        return self.elasticity.stiffness()

    def utilisation(self, stress: Array, temperature: Array) -> Array:
        """A stress over the one of its direction at which the virgin material yields."""
        return von_mises(stress) / (self._softened(temperature) * self.hardening(0 * stress[0]))

    def update(self, state: State, strain: Array, time: Array, temperature: Array) -> Response:
        moduli, (C, γ) = self.elasticity.moduli, self.backstress.T
        trial, p, α = state.stress + moduli * strain, state.plastic_strain, state.internal
        volume = 1 + self.finite * ROOT_3 * trial[5] / moduli[5]
        softened, stiffness = volume * self._softened(temperature), 1.5 * moduli[0]
        if self.rate:
            time = time * self._flowing(state, trial, softened)

        def relative(Δp: Array) -> Array:
            return trial[:5] - jnp.sum(jnp.exp(-γ * Δp)[:, None] * α, 0)

        def overstress(Δp: Array) -> Array:
            factor, viscous = self._rate(Δp, time)
            flow_stress = factor * softened * self.hardening(p + Δp) + viscous
            relief = (stiffness + jnp.sum(C * mean_decay(γ * Δp))) * Δp
            return von_mises(relative(Δp)) - relief - flow_stress

        q = von_mises(trial)
        if isinstance(self.hardening, Table) and not (self.rate or len(C)):
            Δp, slope = _return_to_table(self.hardening, softened, stiffness, q, p)
        else:
            excess, bound = overstress(jnp.zeros_like(p)), q + jnp.sum(von_mises(α.T))
            limits = excess / stiffness, bound / stiffness, 4 * jnp.finfo(q.dtype).eps * bound
            Δp, slope = rising_root(lambda Δp: excess - overstress(Δp), excess, *limits)

        ξ = relative(Δp)
        reach = 1 / von_mises(ξ)
        flow = jnp.append(1.5 * Δp * reach * ξ, 0)
        gain = (2 / 3 * C * mean_decay(γ * Δp))[:, None] * flow[:5]
        new = State(trial - moduli * flow, p + Δp, jnp.exp(-γ * Δp)[:, None] * α + gain)

        along = jnp.where(Δp > 0, 1 - stiffness / slope, 1)
        across = 1 - stiffness * Δp * reach
        shear = moduli[0] * jnp.maximum(jnp.stack([along, across]), _LEAST_STIFFNESS)
        tangent = FlowTangent.of(reach * ξ, *shear, moduli[5])
        return Response(
            new, flow, *self._energies(state, new, flow, Δp, time, softened), None, tangent
        )

    def _energies(
        self, old: State, new: State, flow: Array, Δp: Array, time: Array, softened: Array
    ) -> tuple[Array, Array]:
        """Return the step's plastic work ∫σ:dεp, and the part of it that is stored: by isotropic
        hardening, and as the backstresses' energy Σ 3α:α/(4C).
        """
        (C, γ), (factor, viscous) = self.backstress.T, self._rate(Δp, time)
        area = self.hardening.integral(new.plastic_strain)
        area = jnp.where(Δp > 0, area - self.hardening.integral(old.plastic_strain), 0)
        kinematic = jnp.sum(old.internal * flow[:5], 1) * mean_decay(γ * Δp)
        kinematic += C * Δp**2 * mean_growth(γ * Δp)
        squares = jnp.sum((new.internal - old.internal) * (new.internal + old.internal), 1)
        hardened = area - self.hardening(jnp.zeros_like(Δp)) * Δp
        isotropic = factor * softened * area + viscous * Δp
        # A hot metal can do less work than its hardening at room temperature stands for.
        stored = self.stored_share * jnp.minimum(hardened, isotropic)
        stored += jnp.sum(0.75 * squares / jnp.where(C > 0, C, 1))
        return isotropic + jnp.sum(kinematic), stored

    def _flowing(self, old: State, trial: Array, softened: Array) -> Array:
        """The share of a step that comes after yield. The plastic strain rate is taken over that
        share.
        """
        limit, centre = softened * self.hardening(old.plastic_strain), old.internal.sum(0)
        before, after = (von_mises(stress[:5] - centre) - limit for stress in (old.stress, trial))
        crosses = (before < 0) & (after > 0)
        return jnp.where(crosses, after / jnp.where(crosses, after - before, 1), 1)

    def _rate(self, Δp: Array, time: Array) -> tuple[Any, Any]:
        return self.rate(Δp / time) if self.rate else (1, 0)

    def _softened(self, temperature: Array) -> Array | int:
        return self.softening(temperature) if self.softening else 1


def _return_to_table(
    table: Table, softened: Array, stiffness: Array, q: Array, p: Array
) -> tuple[Array, Array]:
    """The Δp that solves q − 3μ·Δp = σy(p + Δp), and 3μ + H there.

    As 3μ·p + σy(p) rises with p, comparing it with q + 3μ·p gives the segment on which the return
    ends, however many it crosses.
    """
    level = q + stiffness * p
    start, σ, H, _ = table.segment(lambda at, σ: stiffness * at + softened * σ <= level)
    slope = stiffness + softened * H
    excess = q - softened * (σ + H * (p - start))
    return jnp.where(excess > 0, excess / slope, 0), slope
