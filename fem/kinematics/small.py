"""Small strain: ε = sym ∇u, on the undeformed cell."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from fem.grid import OverPoints
from fem.kinematics.protocol import Material, Mean, ramp, shared_dilatation
from fem.laws.protocol import Response, State
from fem.load import Increment
from fem.tensors import MANDEL, matrix, product, vector


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Small:
    """A point's geometry is its material frame, or None for the sample's."""

    element: str = "bbar"
    finite: bool = False
    skewed: bool = False

    def initial(self, frame: Array | None) -> Array | None:
        return frame

    def respond(
        self, each: OverPoints, material: Material, state: State, geometry: Any, step: Array
    ) -> tuple[Array, Response, Any, Any]:
        response = each(material.update, state, self._strain(geometry, step))
        stress = self.cauchy(response.state.stress, geometry)
        return stress, response, geometry, (response.tangent, geometry)

    def act(self, each: OverPoints, linearisation: Any, change: Array) -> Array:
        tangent, frame = linearisation
        stress = jax.vmap(lambda own, strain: own(strain))(tangent, self._strain(frame, change))
        return self.cauchy(stress, frame)

    def hourglass_work(self, before: Any, after: Any, step: Array) -> Array:
        return jnp.zeros((), step.dtype)

    def cauchy(self, stress: Array, geometry: Any) -> Array:
        return _turned(
            jax.vmap(matrix)(shared_dilatation(stress, self.element)), geometry, jnp.transpose
        )

    def frame(self, geometry: Array) -> Array:
        return geometry

    def metric(self, geometry: Any) -> None:
        return None

    def control(self, mean: Mean, increment: Increment) -> "SmallControl":
        return SmallControl(mean, increment)

    def _strain(self, frame: Array | None, gradient: Array) -> Array:
        local = _turned(gradient, frame, lambda g: g)
        return shared_dilatation(jax.vmap(vector)(local), self.element)


def _turned(tensors: Array, frame: Array | None, rotation: Callable[[Array], Array]) -> Array:
    """R·A·Rᵀ at each point."""
    if frame is None:
        return tensors
    return jax.vmap(lambda a, r: product(product(r, a), r.T))(tensors, jax.vmap(rotation)(frame))


class SmallControl(NamedTuple):
    start: Mean
    increment: Increment

    @property
    def prescribed(self) -> Array:
        return product(self.increment.driven, self._strain - self.start.strain)

    @property
    def target(self) -> Array:
        """The stress, of which the free part is prescribed."""
        return ramp(self.start.stress, self.increment.stress, self.increment.share)

    def step(self, m: Array) -> Array:
        return matrix(m, MANDEL)

    def surplus(self, m: Array, stress: Array) -> Array:
        return matrix(product(self.increment.free, vector(stress, MANDEL) - self.target), MANDEL)

    def geometric(self, m: Array, directions: Array) -> Array:
        return jnp.zeros_like(self.increment.driven)

    def end(self, m: Array, stress: Array) -> Mean:
        driven, free = self.increment.driven, self.increment.free
        strain = product(driven, self._strain) + product(free, self.start.strain + m)
        stress = product(driven, vector(stress, MANDEL)) + product(free, self.target)
        return Mean(strain, stress, matrix(strain, MANDEL))

    @property
    def _strain(self) -> Array:
        return ramp(self.start.strain, self.increment.strain, self.increment.share)
