"""The line search of Newton's method, on the slope of the step's potential energy."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from fem.problem import Vector

# A step has overshot if the potential now rises by this share of the slope at which it fell.
_OVERSHOOT = 0.5
# It is then cut to a share in this range.
_RETREAT = (0.1, 0.9)
# On a yield plateau or at the limit load the tangent is nearly singular, and its step far too long.
_LONGEST_MEAN_STEP = 0.02


class Line(NamedTuple):
    direction: Vector
    length: Array  # of the step taken along it
    slope: Array  # of the potential, at its start

    @classmethod
    def along(cls, direction: Vector, residual: Vector) -> "Line":
        """A full step along a direction, unless that changes the mean strain by too much."""
        length = _LONGEST_MEAN_STEP / jnp.maximum(jnp.abs(direction.mean).max(), _LONGEST_MEAN_STEP)
        return cls(direction, length, residual.dot(direction))

    def retreat(self, residual: Vector) -> tuple[Array, "Line"]:
        """Return whether the step overshot the potential's minimum, given the residual at its end;
        and the shorter step that the secant rule gives.
        """
        slope = residual.dot(self.direction)
        share = jnp.nan_to_num(self.slope / (self.slope - slope), nan=0.5)
        overshot = ~(slope <= _OVERSHOOT * jnp.abs(self.slope))
        return overshot, self._replace(length=self.length * jnp.clip(share, *_RETREAT))

    def unless(self, condition: Array, other: "Line") -> "Line":
        """This line, or the other one where a traced condition holds."""
        return jax.tree.map(lambda own, theirs: jnp.where(condition, theirs, own), self, other)
