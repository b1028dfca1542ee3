"""Linear elasticity, isotropic or not, and the tangent that isotropic laws share."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from fem.laws.protocol import Dense, Response, State

_DEVIATORIC = np.arange(6) < 5


class FlowTangent(NamedTuple):
    """One modulus along a deviator, one across it, and one for the dilatation."""

    direction: Array  # (5,), of any length
    along: Array
    across: Array
    bulk: Array

    @classmethod
    def of(cls, direction: Array, *moduli: Array) -> "FlowTangent":
        """In float32 it is stored in half the bits. That costs no iterations, since rounding leaves
        it positive definite and its soft direction soft."""
        stored = jnp.bfloat16 if direction.dtype == jnp.float32 else direction.dtype
        return cls._make(jnp.asarray(part, stored) for part in (direction, *moduli))

    def __call__(self, strain: Array) -> Array:
        n, along, across, bulk = (part.astype(strain.dtype) for part in self)
        share = jnp.sum(n * strain[:5]) / (jnp.sum(n * n) + jnp.finfo(strain.dtype).tiny)
        deviator = across * strain[:5] + ((along - across) * share) * n
        return jnp.append(deviator, bulk * strain[5])


class Isotropic(NamedTuple):
    """Hooke's law."""

    youngs_modulus: Array
    poisson_ratio: Array

    @property
    def shear_modulus(self) -> Array:
        return self.youngs_modulus / (2 * (1 + self.poisson_ratio))

    @property
    def bulk_modulus(self) -> Array:
        return self.youngs_modulus / (3 * (1 - 2 * self.poisson_ratio))

    @property
    def moduli(self) -> Array:
        """(6,): 2μ five times, and 3κ."""
        return jnp.where(_DEVIATORIC, 2 * self.shear_modulus, 3 * self.bulk_modulus)

    def initial(self) -> tuple:
        return ()

    def stiffness(self) -> Array:
        return jnp.where(np.eye(6, dtype=bool), self.moduli, 0)

    def update(self, state: State, strain: Array, time: Array, temperature: Array) -> Response:
        moduli, none = self.moduli, jnp.zeros_like(strain)
        tangent = FlowTangent.of(none[:5], moduli[0], moduli[0], moduli[5])
        state = state._replace(stress=state.stress + moduli * strain)
        return Response(state, none, none[0], tangent=tangent)


class Anisotropic(NamedTuple):
    """Hooke's law with any moduli (6, 6)."""

    moduli: Array

    def initial(self) -> tuple:
        return ()

    def stiffness(self) -> Array:
        return self.moduli

    def update(self, state: State, strain: Array, time: Array, temperature: Array) -> Response:
        tangent, none = Dense.of(self.moduli), jnp.zeros_like(strain)
        state = state._replace(stress=state.stress + tangent(strain))
        return Response(state, none, none[0], tangent=tangent)
