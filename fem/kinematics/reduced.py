"""The one-point element: either kinematics at the voxel's centre, with hourglass control.

Eight points make a coarse polycrystal too stiff, as each must find five slip systems of its own.
Here the gradient's deviations from its mean meet a small share of the stiffness that a von Mises
solid has across its direction of flow: they load a spring, which relaxes as the centre's stress
does.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from fem.grid import POINTS, OverPoints
from fem.kinematics.protocol import Control, Kinematics, Material, Mean
from fem.laws.protocol import Response, State
from fem.load import Increment
from fem.tensors import von_mises

# Of the shear modulus. At a fifth of this, a polycrystal's stress is 0.1 % lower.
HOURGLASS_SHARE = 0.01


class ReducedGeometry(NamedTuple):
    centre: Any
    hourglass: Array  # (1, 8, 3, 3): the stress of the deviations


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Reduced:
    """Its states and geometries have one point."""

    centre: Kinematics
    element: str = "reduced"

    @property
    def skewed(self) -> bool:
        return self.centre.skewed

    @property
    def finite(self) -> bool:
        return self.centre.finite

    def initial(self, frame: Array | None) -> ReducedGeometry:
        return ReducedGeometry(self.centre.initial(frame), jnp.zeros((POINTS, 3, 3)))

    def respond(
        self,
        each: OverPoints,
        material: Material,
        state: State,
        geometry: ReducedGeometry,
        step: Array,
    ) -> tuple[Array, Response, ReducedGeometry, Any]:
        mean = step.mean(0, keepdims=True)
        stress, response, centre, linear = self.centre.respond(
            each, material, state, geometry.centre, mean
        )
        modulus, kept = material.shear_modulus(), von_mises(response.state.stress[0])
        relaxed = kept / (
            kept + 2 * modulus * (von_mises(response.flow[0]) - von_mises(0 * response.flow[0]))
        )
        stiffness = HOURGLASS_SHARE * modulus * relaxed
        hourglass = relaxed * geometry.hourglass + stiffness * (step - mean)
        return (
            stress + hourglass[0],
            response,
            ReducedGeometry(centre, hourglass),
            (linear, stiffness[None]),
        )

    def act(self, each: OverPoints, linearisation: Any, change: Array) -> Array:
        (linear, stiffness), mean = linearisation, change.mean(0, keepdims=True)
        return self.centre.act(each, linear, mean) + stiffness * (change - mean)

    def hourglass_work(self, before: ReducedGeometry, after: ReducedGeometry, step: Array) -> Array:
        stress = (before.hourglass[0] + after.hourglass[0]) / 2
        return jnp.sum(stress * (step - step.mean(0, keepdims=True))) / POINTS

    def cauchy(self, stress: Array, geometry: ReducedGeometry) -> Array:
        return self.centre.cauchy(stress, geometry.centre)

    def frame(self, geometry: ReducedGeometry) -> Array:
        return self.centre.frame(geometry.centre)

    def metric(self, geometry: ReducedGeometry) -> Array | None:
        return self.centre.metric(geometry.centre)

    def control(self, mean: Mean, increment: Increment) -> Control:
        return self.centre.control(mean, increment)
