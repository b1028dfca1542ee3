"""Periodic conduction: transient between voxels, and steady for the cell's conductivity.

The transient scheme is one of finite volumes, implicit in time. Unlike nodal temperatures, it
leaves each voxel its own heat as the conductivity vanishes, never overshoots, and lets nothing pass
a pore one voxel thick. In a deformed cell, links along the faces' diagonals carry the skew of the
metric.
"""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from fem import green
from fem.grid import Field, Grid, OverPoints
from fem.krylov import Residual, System, conjugate_gradients

_UNIT = np.eye(3, dtype=int)
_PLANES = list(itertools.combinations(range(3), 2))
# The two voxels of each link, as corners of a cube of eight: along the axes, then the diagonals.
_ENDS = [(0 * e, e) for e in _UNIT]
_ENDS += [(0 * _UNIT[i], _UNIT[i] + _UNIT[j]) for i, j in _PLANES]
_ENDS += [(_UNIT[i], _UNIT[j]) for i, j in _PLANES]


class Links(NamedTuple):
    conductance: Array  # (block, link, lane)
    mean: Array  # (link,)


def links(grid: Grid, conductivity: Array, metric: Array | None) -> Links:
    """The conductances between neighbouring voxels, from voxel fields of conductivity and of
    `Kinematics.metric`.
    """

    def connect(each: OverPoints, corners: tuple, local: None, shared: None) -> tuple:
        k, M = corners
        M = jnp.broadcast_to(jnp.asarray(_UNIT, k.dtype), (2, 2, 2, 3, 3)) if M is None else M
        M = M * jnp.asarray(1 / np.outer(grid.edges, grid.edges), k.dtype)
        # M = Σ w·e⊗e over the links' directions e.
        weights = [2 * M[..., i, i] - jnp.abs(M[..., i, :]).sum(-1) for i in range(3)]
        if metric is not None:
            weights += [sign * M[..., i, j] for sign in (1, -1) for i, j in _PLANES]
        found = []
        for n, (w, (a, b)) in enumerate(zip(weights, _ENDS, strict=False)):
            total = k[*a] + k[*b]
            link = k[*a] * k[*b] / jnp.where(total > 0, total, 1) * jnp.maximum(w[*a] + w[*b], 0)
            if n >= 3:
                # A diagonal passes between two voxels, the ends of the other one.
                c, d = _ENDS[3 + n % 6]
                link = jnp.where(k[*c] + k[*d] > 0, link, 0)
            found.append(link)
        return None, jnp.stack(found), jnp.stack(found)

    nodal = jax.tree.map(grid.unblocked, (conductivity, metric))
    _, conductance, total = grid.voxelwise(connect, nodal, None, None)
    return Links(conductance, total / grid.voxels)


def diffuse(
    grid: Grid, links: Links, capacity: Array, start: Array, guess: Array, tolerance: Array
) -> Array:
    """Take an implicit step of conduction: solve c·(T − start) + K·T = 0 for the voxel field T.

    The links' conductances have been multiplied by the step's duration. Heat is conserved exactly.
    """
    c, start, guess = map(grid.unblocked, (capacity, start, guess))
    T = _conducted(grid, links, c, start, guess, tolerance)
    T += jnp.sum(c * (start - T)) / jnp.sum(c)
    return grid.blocked(jnp.where(c > 0, T, 0))


@jax.custom_jvp
def _conducted(
    grid: Grid, links: Links, c: Array, start: Array, guess: Array, tolerance: Array
) -> Array:
    system = _transient(grid, links, c)
    residual = Residual.of(system, system.apply(guess) - c * start)
    # The right side is at least the heat of an error of the tolerance, which sets where to stop.
    enough = jnp.minimum(tolerance**2 * jnp.mean(c * start**2), residual.energy / 100)
    return guess + conjugate_gradients(system, residual, enough)[0]


@_conducted.defjvp
def _conducted_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """The implicit-function rule. A derivative has no scale, so its goal is relative."""
    (grid, links, c, start, _, tolerance), T = primals, _conducted(*primals)
    system = _transient(grid, links, c)

    def missing(links: Links, c: Array, start: Array) -> Array:
        return c * start - _transient(grid, links, c).apply(T)

    def solve(apply: Any, heat: Array) -> Array:
        unit = jnp.abs(heat).max()
        residual = Residual.of(system, -heat / jnp.where(unit > 0, unit, 1))
        return unit * conjugate_gradients(system, residual, tolerance**2 * residual.energy)[0]

    heat = jax.jvp(missing, (links, c, start), tangents[1:4])[1]
    return T, lax.custom_linear_solve(system.apply, heat, solve, symmetric=True)


def _transient(grid: Grid, links: Links, c: Array) -> System:
    """T ↦ c·T + K·T, on nodal fields."""

    def exchange(each: OverPoints, T: Array, conductance: Array, shared: None) -> tuple:
        outflow = jnp.zeros_like(T)
        for g, (a, b) in zip(conductance, _ENDS, strict=False):
            signs = np.zeros((2, 2, 2))
            signs[*a], signs[*b] = 1, -1
            outflow += jnp.asarray(signs, T.dtype) * (g * (T[*a] - T[*b]))
        return outflow, None, None

    def apply(T: Array) -> Array:
        return c * T + grid.voxelwise(exchange, T, links.conductance, None)[0]

    symbol = c.mean()
    for axis, length in enumerate(grid.shape):
        spans = jnp.asarray([a[axis] != b[axis] for a, b in _ENDS[: len(links.mean)]], c.dtype)
        wave = jnp.asarray(2 - 2 * np.cos(2 * np.pi * np.arange(length) / length), c.dtype)
        symbol = symbol[..., None] + jnp.sum(spans * links.mean) * wave
    return System(apply, green.scalar(grid, symbol), _mean_product)


@jax.jit
def effective(grid: Grid, conductivity: Array, tolerance: Array) -> Array:
    """The cell's conductivity (3, 3), from trilinear temperatures under unit mean gradients."""

    def respond(T: Array, mean: Array) -> tuple[Array, Array]:
        return grid.forces(_flux, Field(T, mean, conductivity > 0), conductivity, None)[:2]

    dtype, k = conductivity.dtype, conductivity.sum() / grid.voxels
    inverse = green.scalar(
        grid, k * sum(green.gradient_symbol(grid, i, i, dtype) for i in range(3))
    )
    system = System(lambda T: respond(T, jnp.zeros(3, dtype))[0], inverse, _mean_product)

    def column(mean: Array) -> Array:
        residual = Residual.of(system, respond(jnp.zeros(grid.shape, dtype), mean)[0])
        return respond(conjugate_gradients(system, residual, tolerance**2 * k)[0], mean)[1]

    found = lax.map(column, jnp.eye(3, dtype=dtype))
    return (found + found.T) / 2


def _flux(each: OverPoints, gradient: Array, conductivity: Array, shared: None) -> tuple:
    return conductivity * gradient, None, None


def _mean_product(a: Array, b: Array) -> Array:
    return jnp.mean(a * b)
