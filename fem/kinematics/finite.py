"""Finite strain: F = Fe·Fp, with the small-strain law acting on ½ ln(Feᵀ·Fe).

This is the scheme of Weber & Anand (1990) and Eterovic & Bathe (1990). The law gets the step of
that strain at frozen Fp, and its plastic step then moves Fp by the exponential map. The F-bar
element gives each point the voxel's change of volume.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fem import tensors
from fem.grid import OverPoints
from fem.kinematics.protocol import Material, Mean, ramp
from fem.kinematics.small import SmallControl
from fem.laws.protocol import Response, State, Tangent
from fem.load import Increment
from fem.tensors import (
    MANDEL,
    ROOT_3,
    cofactor,
    determinant,
    identity,
    inverse,
    matrix,
    product,
    trace,
    vector,
)


class Geometry(NamedTuple):
    """The state of deformation of a Gauss point."""

    elastic: (
        Array  # Fe, scaled to a determinant of 1. It takes the material's frame to the sample's
    )
    inverse: Array  # F⁻¹


class _Linearisation(NamedTuple):
    """The velocity gradient in the material's frame is left·δF·right, and δP = leftᵀ·X·rightᵀ."""

    tangent: Tangent
    left: Array  # Fe⁻¹
    right: Array  # F⁻¹·Fe
    deviator: Array  # (5,), of the stress
    pressure: Array  # its hydrostatic part, as the point carries it
    weight: Array  # the point's volume over the voxel's mean


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Finite:
    element: str = "bbar"
    skewed: bool = False
    finite: bool = True

    def initial(self, frame: Array | None) -> Geometry:
        return Geometry(jnp.eye(3) if frame is None else frame.T, jnp.eye(3))

    def respond(
        self, each: OverPoints, material: Material, state: State, geometry: Geometry, step: Array
    ) -> tuple[Array, Response, Geometry, _Linearisation]:
        def relative(geometry: Geometry, step: Array) -> tuple[Array, Array, Array]:
            L, volume = product(step, geometry.inverse), 1 / determinant(geometry.inverse)
            growth = trace(L) + trace(cofactor(L)) + determinant(L)
            # An inverted point has no stress.
            return L, volume, jnp.where(growth > -1, volume * growth, jnp.nan)

        def deform(state: State, geometry: Geometry, L: Array, dilatation: Array) -> tuple:
            Fe, one = geometry.elastic, identity(L)
            LFe = product(L, Fe)
            # Differences are formed before they are rounded, so float32 keeps its digits.
            before, mixed = product(Fe.T, Fe) - one, product(Fe.T, LFe)
            after = before + (mixed + mixed.T + product(LFe.T, LFe))
            strain = vector(tensors.half_log(after) - tensors.half_log(before))
            response = material.update(state, jnp.append(strain[:5], dilatation))
            plastic = matrix(response.flow) + (0 if response.spin is None else response.spin)
            Fe = product(Fe + LFe, tensors.small_exponential(-plastic))
            Fe = Fe * jnp.exp(jnp.log(determinant(Fe)) / -3)
            return response, Geometry(Fe, product(geometry.inverse, inverse(one + L)))

        def carry(stress: Array, geometry: Geometry, pressure: Array) -> tuple[Array, Array, Array]:
            left, right = inverse(geometry.elastic), product(geometry.inverse, geometry.elastic)
            return product(_kirchhoff(stress, geometry, pressure), geometry.inverse.T), left, right

        L, volume, gain = each(relative, geometry, step)
        dilatation = jnp.log1p(self._shared(gain) / self._shared(volume)) / ROOT_3
        response, geometry = each(deform, state, geometry, L, dilatation)
        stress, weight = response.state.stress, self._weight(volume + gain)
        pressure = weight * self._shared(stress[:, 5]) / ROOT_3
        piola, left, right = each(carry, stress, geometry, pressure)
        linear = _Linearisation(response.tangent, left, right, stress[:, :5], pressure, weight)
        return piola, response, geometry, linear

    def act(self, each: OverPoints, linearisation: _Linearisation, change: Array) -> Array:
        """Apply the tangent of the Jaumann rate, which misses the true one by the order of the
        elastic strain.
        """

        def pull(own: _Linearisation, change: Array) -> tuple[Array, Array]:
            L = product(product(own.left, change), own.right)
            return L, trace(L)

        def stiffen(own: _Linearisation, L: Array, dilatation: Array) -> Array:
            return own.tangent(jnp.append(vector(L)[:5], dilatation / ROOT_3))

        def push(own: _Linearisation, L: Array, stress: Array, pressure: Array) -> Array:
            s, spin = matrix(own.deviator), (L - L.T) / 2
            X = matrix(stress[:5]) + product(spin, s) - product(s, L - spin) - own.pressure * L.T
            return product(product(own.left.T, X + pressure * identity(L)), own.right.T)

        weight = linearisation.weight
        L, own_dilatation = each(pull, linearisation, change)
        dilatation = self._shared(weight * own_dilatation)
        stress = each(stiffen, linearisation, L, dilatation)
        pressure = weight * self._shared(stress[:, 5]) / ROOT_3
        pressure += linearisation.pressure * (own_dilatation - dilatation)
        return each(push, linearisation, L, stress, pressure)

    def hourglass_work(self, before: Geometry, after: Geometry, step: Array) -> Array:
        return jnp.zeros((), step.dtype)

    def cauchy(self, stress: Array, geometry: Geometry) -> Array:
        volume = self._shared(1 / jax.vmap(determinant)(geometry.inverse))
        kirchhoff = jax.vmap(_kirchhoff)(stress, geometry, self._shared(stress[:, 5]) / ROOT_3)
        return kirchhoff / volume[:, None, None]

    def frame(self, geometry: Geometry) -> Array:
        return geometry.elastic.mT

    def metric(self, geometry: Geometry) -> Array:
        mean = geometry.inverse.mean(0)
        return product(mean, mean.T) / determinant(mean)

    def control(self, mean: Mean, increment: Increment) -> "FiniteControl":
        return FiniteControl(SmallControl(mean, increment))

    def _shared(self, values: Array) -> Array:
        return jnp.broadcast_to(values.mean(), values.shape) if self.element == "bbar" else values

    def _weight(self, volume: Array) -> Array:
        return volume / volume.mean() if self.element == "bbar" else jnp.ones_like(volume)


def _kirchhoff(stress: Array, geometry: Geometry, pressure: Array) -> Array:
    """τ = sym(Fe·s·Fe⁻¹) + p·I."""
    Fe = geometry.elastic
    deviator = product(product(Fe, matrix(stress[:5])), inverse(Fe))
    return (deviator + deviator.T) / 2 + pressure * identity(Fe)


class FiniteControl(NamedTuple):
    """The mean load at finite strain.

    Usually components of ln V and of Cauchy's stress are prescribed, as strain and stress are at
    small strain, and the rotation of F = V·R stays. In a `nominal` increment F itself is
    prescribed, but for some diagonal components, whose steps are the unknowns.
    """

    small: SmallControl

    @property
    def prescribed(self) -> Array:
        return jnp.where(self.small.increment.nominal, 0, self.small.prescribed)

    def step(self, m: Array) -> Array:
        (start, increment), Δ = self.small, matrix(m, MANDEL)
        ε = matrix(start.strain, MANDEL)
        # The corner of this exponential is exp(ε + Δ) − exp(ε), without that difference's
        # round-off.
        both = tensors.exponential(jnp.block([[ε + Δ, Δ], [jnp.zeros_like(ε), ε]]))
        rotation = product(inverse(both[3:, 3:]), identity(ε) + start.gradient)
        known = jnp.where(self._free, 0, self._gradient - start.gradient)
        return jnp.where(increment.nominal, known + Δ, product(both[:3, 3:], rotation))

    def surplus(self, m: Array, stress: Array) -> Array:
        (start, increment), F = self.small, self._deformation(m)
        true = product(self.small.surplus(m, _to_cauchy(stress, F)), cofactor(F))
        before = product(matrix(start.stress, MANDEL), cofactor(identity(F) + start.gradient))
        nominal = jnp.where(self._free, stress - (1 - increment.share) * before, 0)
        return jnp.where(increment.nominal, nominal, true)

    def geometric(self, m: Array, directions: Array) -> Array:
        F = self._deformation(m)
        σ = matrix(self.small.end(m, matrix(self.small.start.stress, MANDEL)).stress, MANDEL)
        turn = jax.linearize(lambda F: product(σ, cofactor(F)), F)[1]
        moduli = -product(directions, jnp.moveaxis(jax.vmap(turn)(directions), 0, -1), 2)
        return jnp.where(self.small.increment.nominal, 0, (moduli + moduli.T) / 2)

    def end(self, m: Array, stress: Array) -> Mean:
        (start, increment), step = self.small, self.step(m)
        exact = increment.nominal & ~self._free
        gradient = jnp.where(exact, self._gradient, start.gradient + step)
        cauchy = _to_cauchy(stress, identity(step) + gradient)
        nominal = vector(tensors.log_stretch(gradient), MANDEL), vector(cauchy, MANDEL)
        pairs = zip(nominal, self.small.end(m, cauchy), strict=False)
        strain, stress = (jnp.where(increment.nominal, *pair) for pair in pairs)
        return Mean(strain, stress, gradient)

    @property
    def _free(self) -> Array:
        return np.eye(3, dtype=bool) & (self.small.increment.free[:3, :3] > 0)

    @property
    def _gradient(self) -> Array:
        start, increment = self.small
        return ramp(start.gradient, increment.gradient, increment.share)

    def _deformation(self, m: Array) -> Any:
        step = self.step(m)
        return identity(step) + self.small.start.gradient + step


def _to_cauchy(piola: Array, F: Array) -> Array:
    return product(piola, F.T) / determinant(F)
