"""Matrix-free, preconditioned conjugate gradients, on any pytree of arrays."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

MAX_ITERATIONS = 1000


class System(NamedTuple):
    """A symmetric operator, an approximation of its inverse, and the inner product."""

    apply: Callable[[Any], Any]
    precondition: Callable[[Any], Any]
    dot: Callable[[Any, Any], Array]


class Residual(NamedTuple):
    """A residual r, the preconditioned one z, and r·z, which is its squared energy norm."""

    value: Any
    preconditioned: Any
    energy: Array  # their product

    @classmethod
    def of(cls, system: System, value: Any) -> "Residual":
        preconditioned = system.precondition(value)
        return cls(value, preconditioned, jnp.abs(system.dot(value, preconditioned)))


def plus(a: Any, factor: Any, b: Any) -> Any:
    """a + factor·b."""
    return jax.tree.map(lambda a, b: a + factor * b, a, b)


def times(factor: Any, a: Any) -> Any:
    return jax.tree.map(lambda a: factor * a, a)


def conjugate_gradients(system: System, residual: Residual, enough: Array) -> tuple[Any, Array]:
    """Solve K·x = −residual until the squared energy norm of what is left is at most `enough`.

    Return x and the number of iterations.
    """
    Carry = tuple[Any, Any, Any, Array, Array]

    def unfinished(carry: Carry) -> Array:
        return (carry[3] > enough) & (carry[4] < MAX_ITERATIONS)

    def iterate(carry: Carry) -> Carry:
        x, r, d, rz, count = carry
        Kd = system.apply(d)
        curvature = system.dot(d, Kd)
        # Stop at a direction without stiffness. If it is the first, it is still a way down.
        α = jnp.where(curvature > 0, rz / curvature, count == 0)
        r, z, rz_next = Residual.of(system, plus(r, -α, Kd))
        rz_next = jnp.where(curvature > 0, rz_next, 0)
        return plus(x, -α, d), r, plus(z, rz_next / rz, d), rz_next, count + 1

    start = (jax.tree.map(jnp.zeros_like, residual.value), *residual, jnp.int32(0))
    x, *_, count = lax.while_loop(unfinished, iterate, start)
    return x, count
