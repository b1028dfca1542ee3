"""Crystal plasticity: power-law slip, on systems whose strengths ξ a law of hardening gives.

    γ̇ₐ = γ̇₀·|τₐ/ξₐ|ⁿ·sign τₐ

All is in the crystal's frame. The stress S that is resolved on the systems is the second
Piola–Kirchhoff one, linear in Green's elastic strain, which is ε + ε² to second order in the
logarithmic ε. Slip is integrated by backward Euler.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array, lax

from fem.laws.curves import power
from fem.laws.lattices import Systems
from fem.laws.protocol import Dense, Response, State
from fem.tensors import matrix, positive_inverse, product, vector

# Slip and hardening are solved in turn. The strain step all but fixes the slip, so twice is enough.
_SWEEPS = 2
_MAX_ITERATIONS = 200


class SlipHardening(Protocol):
    """A pytree of parameters that says how slip raises the systems' strengths, each (system,)."""

    def initial(self, systems: Systems) -> Array:
        """The strengths of the virgin crystal, in MPa."""

    def hardened(self, systems: Systems, strength: Array, slip: Array) -> Array:
        """The strengths after a step in which each system slips by |Δγ|."""


class Saturating(NamedTuple):
    """Self and latent hardening up to ξ∞, integrated exactly over each step's slip.

    ξ̇ₐ = h₀·|1 − ξₐ/ξ∞|ᵃ·sign(1 − ξₐ/ξ∞)·Σ qₐᵦ·|γ̇ᵦ|
    """

    initial_strength: Array  # (family,)
    saturation: Array  # (family,)
    modulus: Array  # h₀
    exponent: Array
    coplanar: Array  # q for two systems on one plane
    latent: Array  # and for any others

    def initial(self, systems: Systems) -> Array:
        return _by_system(systems, self.initial_strength)

    def hardened(self, systems: Systems, strength: Array, slip: Array) -> Array:
        """With y = 1 − ξ/ξ∞, the law is dy = −|y|ᵃ·sign y·dΓ for Γ = h₀/ξ∞·Σ q·|γ|."""
        same_plane = product(systems.coplanar, slip)
        saturation = _by_system(systems, self.saturation)
        weighted = (
            slip + self.coplanar * (same_plane - slip) + self.latent * (slip.sum() - same_plane)
        )
        y, a = 1 - strength / saturation, jnp.maximum(self.exponent - 1, 1e-6)
        decay = jnp.log1p(a * self.modulus / saturation * weighted * power(jnp.abs(y), a)) / a
        return strength - saturation * y * jnp.expm1(-decay)


def _by_system(systems: Systems, by_family: Array) -> Array:
    return jnp.stack([by_family[family] for family in systems.family])


class Internal(NamedTuple):
    elastic_strain: Array  # (6,)
    strength: Array  # (system,): ξ, before softening
    slip: Array  # Σ|γ|


class _Newton(NamedTuple):
    stress: Array  # (5,)
    slip: Array  # (system,)
    tangent: Array  # (5, 5): from the trial elastic strain to the stress, at fixed strengths
    running: Array
    steps: Array


class Crystal(NamedTuple):
    systems: Systems
    moduli: Array  # (6, 6)
    compliance: Array  # (5, 5): the inverse of their deviatoric block
    hardening: SlipHardening
    reference_rate: Array
    rate_exponent: Array
    second_order: Array | float  # 1 at finite strain, and 0 at small strain
    softening: Callable[[Array], Array] | None = None
    stored_share: Any = 0.0  # of Σ∫(ξ − ξ₀) d|γ|, or of the work if that is less

    def initial(self) -> Internal:
        return Internal(jnp.zeros(6), self.hardening.initial(self.systems), jnp.zeros(()))

    def stiffness(self) -> Array:
        return self.moduli

    def fields(self, state: State) -> dict[str, Array]:
        return {"total_slip": state.internal.slip}

    def utilisation(self, stress: Array, temperature: Array) -> Array:
        """Schmid's law: the largest resolved stress over its system's initial strength."""
        resolved = jnp.abs(product(self.systems.resolving, stress[:5]))
        return jnp.max(resolved / self.initial().strength) / self._softened(temperature)

    def update(self, state: State, strain: Array, time: Array, temperature: Array) -> Response:
        old, softened = state.internal, self._softened(temperature)
        trial, P = old.elastic_strain + strain, self.systems.resolving
        # No system will slip by much more than this.
        most = jnp.linalg.norm(strain[:5]) + 0.01 * jnp.linalg.norm(trial[:5])

        def sweep(_: Array, carry: tuple) -> tuple:
            found, elastic, strength, _ = carry
            target = product(self.moduli[:5], trial + self._square(elastic))
            found = self._slip(found.stress, target, softened * strength, time, most)
            flow = product(self.compliance, target - found.stress)
            hardened = self.hardening.hardened(self.systems, old.strength, jnp.abs(found.slip))
            return found, trial - jnp.append(flow, 0), hardened, strength

        guess = self._piola(old.elastic_strain)[:5]
        start = _Newton(guess, 0 * old.strength, self.compliance, jnp.bool_(True), jnp.int32(0))
        carry = start, old.elastic_strain, old.strength, old.strength
        found, elastic, strength, used = lax.fori_loop(0, _SWEEPS, sweep, carry)

        flow, slip, S = trial - elastic, jnp.abs(found.slip), self._piola(elastic)
        mandel = S + 2 * self.second_order * vector(product(matrix(elastic), matrix(S)))
        size = jnp.linalg.norm(flow + jnp.finfo(flow.dtype).tiny ** 0.5)
        internal = Internal(elastic, strength, old.slip + slip.sum())
        stress = jnp.where(found.running, jnp.nan, mandel)
        new = State(stress, state.plastic_strain + (2 / 3) ** 0.5 * size, internal)

        # The work and the hardening modulus take the overstress τ/ξ as constant over the step.
        effort, mean = found.slip * product(P, found.stress) / used, (old.strength + strength) / 2
        work, hardened = jnp.sum(effort * mean), jnp.sum((mean - self.initial().strength) * slip)
        # When it is hot, or creeps far below its strength, a crystal does less work than that.
        stored = self.stored_share * jnp.minimum(hardened, jnp.maximum(work, 0))
        stiffening = jnp.maximum(jnp.sum(effort * (strength - old.strength)), 0) / size / size
        tangent = self._tangent(found.tangent, flow[:5] / size, stiffening)
        spin = product(found.slip, self.systems.schmid - self.systems.schmid.mT) / 2
        return Response(new, flow, work, stored, spin, tangent)

    def _slip(
        self, guess: Array, target: Array, strength: Array, time: Array, most: Array
    ) -> _Newton:
        """Solve for the deviatoric stress S and the slips, at fixed strengths.

        This is Newton's method on C⁻¹·(S − target) + Σ Δγₐ·Pₐ = 0, the gradient of a convex
        potential. An overshoot would overflow the power law. So no step takes a system's resolved
        stress both past that of the `most` slip, and up by more than 1/n.
        """
        P, n, eps = self.systems.resolving, self.rate_exponent, jnp.finfo(guess.dtype).eps
        unit, weakness = self.reference_rate * time, 1 / strength
        ceiling = power(most / unit, 1 / n)

        def equation(S: Array) -> tuple[Array, Array, Array, Array]:
            ratio = product(P, S) * weakness
            fluidity = unit * jnp.where(n > 1, power(jnp.abs(ratio), n - 1), 1)
            residual = product(self.compliance, S - target) + product(fluidity * ratio, P)
            return residual, ratio, fluidity * ratio, n * fluidity * weakness

        def iterate(now: _Newton) -> _Newton:
            residual, ratio, slip, slopes = equation(now.stress)
            tangent = positive_inverse(
                self.compliance + product(slopes, P[:, :, None] * P[:, None])
            )
            step = -product(tangent, residual)
            resolved = product(P, step)
            change = resolved * weakness
            room = jnp.maximum(ceiling, jnp.abs(ratio) * (1 + 1 / n)) - jnp.sign(change) * ratio
            excess = jnp.max(jnp.abs(change) / (room + eps))
            running = n * jnp.max(change**2) > 4 * eps
            stress = now.stress + step / jnp.maximum(excess, 1)
            return lax.stop_gradient(
                _Newton(stress, slip + slopes * resolved, tangent, running, now.steps + 1)
            )

        def unfinished(now: _Newton) -> Array:
            return now.running & (now.steps < _MAX_ITERATIONS)

        highest = jnp.max(jnp.abs(product(P, guess)) * weakness)
        guess = guess * jnp.where(highest > ceiling, ceiling / highest, 1)
        start = _Newton(guess, 0 * strength, self.compliance, jnp.bool_(True), jnp.int32(0))
        end = lax.stop_gradient(lax.while_loop(unfinished, iterate, lax.stop_gradient(start)))
        # The implicit-function rule. These terms are zero, and have the solution's derivatives.
        residual, _, slip, slopes = equation(end.stress)
        shift = -product(end.tangent, residual - lax.stop_gradient(residual))
        slip = (slip - lax.stop_gradient(slip)) + lax.stop_gradient(slopes) * product(P, shift)
        return end._replace(stress=end.stress + shift, slip=end.slip + slip)

    def _tangent(self, deviatoric: Array, direction: Array, stiffening: Array) -> Dense:
        coupling = product(self.compliance, self.moduli[:5, 5])
        D = deviatoric + stiffening * product(direction, direction, 0)
        column = product(D, coupling)
        corner = self.moduli[5, 5] + jnp.sum(coupling * (column - self.moduli[:5, 5]))
        return Dense.of(jnp.vstack([jnp.column_stack([D, column]), jnp.append(column, corner)]))

    def _piola(self, elastic: Array) -> Array:
        return product(self.moduli, elastic + self._square(elastic))

    def _square(self, elastic: Array) -> Array:
        return self.second_order * vector(product(matrix(elastic), matrix(elastic)))

    def _softened(self, temperature: Array) -> Array | int:
        return self.softening(temperature) if self.softening else 1
