"""The scalar curves that laws are made of: hardening, rate sensitivity and thermal softening."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

# Up to this many rows, comparing with each in vector registers beats looking one up.
_SCANNED_ROWS = 16


def power(x: Array, exponent: Array) -> Array:
    """xⁿ for x > 0, and otherwise 0 with finite derivatives."""
    return jnp.where(x > 0, jnp.exp(exponent * jnp.log(jnp.where(x > 0, x, 1))), 0)


def mean_decay(x: Array) -> Array:
    """(1 − e⁻ˣ)/x, the mean of a decay from 1 to e⁻ˣ."""
    large = jnp.maximum(x, 1)
    return jnp.where(x > 1, -jnp.expm1(-large) / large, 1 - x * mean_growth(x))


def mean_growth(x: Array) -> Array:
    """(x − 1 + e⁻ˣ)/x², which is ½ at 0."""
    small = x < (0.1 if x.dtype == jnp.float32 else 0.003)
    safe = jnp.where(small, 1, x)
    series = 1 / 2 - x * (1 / 6 - x * (1 / 24 - x * (1 / 120 - x / 720)))
    return jnp.where(small, series, (safe + jnp.expm1(-safe)) / safe**2)


class Hardening(Protocol):
    def __call__(self, p: Array) -> Array:
        """The yield stress."""

    def integral(self, p: Array) -> Array:
        """An antiderivative of it."""


class Table(NamedTuple):
    """A curve that is linear between its points, and constant past the last."""

    rows: Array  # (segment, 4): argument, value, slope and integral, at each segment's start

    @classmethod
    def of(cls, points: Any, count: int) -> "Table":
        """From [value, argument] points that start at 0, with rows for at least `count`.

        A power of two suits the bisection, and lets similar studies share compiled code.
        """
        xp, spare = points.__array_namespace__(), (1 << (count - 1).bit_length()) - len(points)
        further = points[-1] + np.outer(np.arange(1, spare + 2), [0, 1])
        y, x = xp.concatenate([points, further]).T
        areas = xp.diff(x) * (y[1:] + y[:-1]) / 2
        columns = [x[:-1], y[:-1], xp.diff(y) / xp.diff(x), xp.cumsum(areas) - areas]
        return cls(xp.stack(columns, 1))

    def __call__(self, x: Array) -> Array:
        start, value, slope, _ = self.segment(lambda at, _: at <= x)
        return value + slope * (x - start)

    def integral(self, x: Array) -> Array:
        start, value, slope, area = self.segment(lambda at, _: at <= x)
        return area + (value + slope * (x - start) / 2) * (x - start)

    def segment(self, reached: Callable[[Array, Array], Array]) -> Array:
        """The last row whose argument and value are `reached`, or else the first."""
        if len(self.rows) <= _SCANNED_ROWS:
            found = self.rows[0]
            for row in self.rows[1:]:
                found = jnp.where(reached(row[0], row[1]), row, found)
            return found

        def row_at(index: Array) -> Array:
            return lax.dynamic_index_in_dim(
                self.rows, index, 0, False, allow_negative_indices=False
            )

        index = jnp.int32(0)
        for bit in reversed(range(len(self.rows).bit_length() - 1)):
            further = index + (1 << bit)
            index = jnp.where(reached(*row_at(further)[:2]), further, index)
        return row_at(index)


class Voce(NamedTuple):
    """σ0 + Q·(1 − exp(−b·p))."""

    initial: Array
    gain: Array
    rate: Array

    def __call__(self, p: Array) -> Array:
        return self.initial - self.gain * jnp.expm1(-self.rate * p)

    def integral(self, p: Array) -> Array:
        return p * (self.initial + self.gain * self.rate * p * mean_growth(self.rate * p))


class PowerLaw(NamedTuple):
    """A + B·(p0 + p)ⁿ: Swift's law if A = 0, and Johnson and Cook's if p0 = 0."""

    initial: Array | float
    strength: Array
    prestrain: Array | float
    exponent: Array

    def __call__(self, p: Array) -> Array:
        return self.initial + self.strength * power(self.prestrain + p, self.exponent)

    def integral(self, p: Array) -> Array:
        x, n = self.prestrain + p, self.exponent
        return self.initial * p + self.strength / (n + 1) * x * power(x, n)


class Rate(Protocol):
    def __call__(self, rate: Array) -> tuple[Any, Any]:
        """The factor on the flow stress at a plastic strain rate in 1/s, and what is then added."""


class Logarithmic(NamedTuple):
    """Johnson and Cook's factor 1 + c·ln max(ṗ/ṗ0, 1)."""

    sensitivity: Array
    reference: Array

    def __call__(self, rate: Array) -> tuple[Any, Any]:
        return 1 + self.sensitivity * jnp.log(jnp.maximum(rate / self.reference, 1)), 0


class Perzyna(NamedTuple):
    """The overstress K·ṗ^(1/n)."""

    viscosity: Array
    exponent: Array

    def __call__(self, rate: Array) -> tuple[Any, Any]:
        return 1, self.viscosity * power(rate, 1 / self.exponent)


class Melting(NamedTuple):
    """Johnson and Cook's factor 1 − T*ᵐ, with T* from 0 at the reference to 1 at melting."""

    exponent: Array
    melting: Array
    reference: Array

    def __call__(self, temperature: Array) -> Array:
        homologous = (temperature - self.reference) / (self.melting - self.reference)
        return jnp.maximum(1 - power(homologous, self.exponent), 0)
