"""Branches and loops that Python runs on plain numbers, and that JAX traces otherwise.

With them the stepping along a load path is written once. A solve runs it on the host, where it can
call dolfinx and change its precision. Batches and derivatives trace it.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Tree = TypeVar("Tree")


def is_traced(value: object) -> bool:
    return isinstance(value, jax.core.Tracer)


def namespace(*arrays: object) -> ModuleType:
    """`jax.numpy` if JAX is tracing one of the arrays, and otherwise NumPy."""
    return jnp if any(map(is_traced, arrays)) else np


def when(condition: Any, yes: Callable[[], Tree], no: Callable[[], Tree]) -> Tree:
    """The result of one of two functions, of which only that one runs."""
    if is_traced(condition):
        return lax.cond(condition, yes, no)
    return yes() if condition else no()


def either(condition: Any, yes: Tree, no: Tree) -> Tree:
    """One of two pytrees of the same structure."""
    if is_traced(condition):
        return jax.tree.map(lambda a, b: jnp.where(condition, a, b), yes, no)
    return yes if condition else no


def repeat(
    going: Callable[[Tree], Any], body: Callable[[Tree], Tree], carry: Tree, most: int | None = None
) -> Tree:
    """Apply `body` while `going` holds. Reverse-mode derivatives need the `most` repetitions."""
    if not is_traced(going(carry)):
        while going(carry):
            carry = body(carry)
        return carry
    if most is None:
        return lax.while_loop(going, body, carry)
    return lax.scan(
        lambda now, _: (lax.cond(going(now), body, lambda same: same, now), None), carry, None, most
    )[0]
