"""Temperature in the solve: what heats a voxel, and how it loses that heat.

    ρc·Ṫ = β·(plastic power − stored power) − α·T·tr σ̇ + div(k ∇T) − ρc·(T − T₀)/τ

Each voxel has one temperature. The mechanics of an increment sees its end value as forecast from
the last increment, and the heat follows from the result.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from fem import conduction
from fem.grid import Grid
from fem.laws.curves import Table, mean_decay
from fem.laws.protocol import Response, State
from fem.tensors import ROOT_3


class ThermalPhase(NamedTuple):
    """One phase, or a stack of them. Energy per volume is in MPa, and lengths are the grid's."""

    capacity: Array  # ρ·c
    fraction: Table  # the differential β, against plastic strain
    stores: Array | float  # 1 if what the law stores is withheld, else 0
    expansion: Array
    conductivity: Any = None

    def sources(self, old: State, response: Response) -> tuple[Array, Array]:
        """The plastic heat of a step at a point, and its thermoelastic change of ln T.

        The second is the exact integral of ρc·Ṫ = −α·T·tr σ̇, so an elastic cycle leaves no heat.
        """
        β = self.fraction((old.plastic_strain + response.state.plastic_strain) / 2)
        trace = ROOT_3 * (response.state.stress[5] - old.stress[5])
        plastic = β * (response.work - self.stores * response.stored)
        return plastic, -self.expansion * trace / jnp.where(self.capacity > 0, self.capacity, 1)


class Thermal(NamedTuple):
    """The phases' thermal data, and the rate of Newton cooling."""

    media: ThermalPhase
    loss_rate: Array | float  # 1/τ

    def cooled(self, rise: Array, gain: Array, time: Array) -> Array:
        """The rise after a step of Newton cooling, during which a steady source alone would have
        added `gain`.
        """
        decay = self.loss_rate * time
        return rise * jnp.exp(-decay) + gain * mean_decay(decay)

    def gain(self, before: Array, after: Array, time: Array) -> Array:
        """The steady source's `gain` for which `cooled` takes one rise to another."""
        decay = self.loss_rate * time
        return (after - before * jnp.exp(-decay)) / mean_decay(decay)


class Temperatures(NamedTuple):
    """The voxel fields of temperature and heat at one point of the load path."""

    rise: Array  # T − T₀
    seen: Array  # the rise that the mechanics last saw
    change: Array  # of the rise in the last increment, but for Newton cooling
    made: Array  # the plastic heat so far, before that factor
    growth: Array


def hot_spot(rise: Array, capacity: Array) -> Array:
    """The 8-norm of the voxels' rises, times their heat capacity in all. It follows the warmest of
    them, and has less noise than the one maximum. It has no derivatives."""
    rise, capacity = lax.stop_gradient((rise, capacity))
    most = jnp.abs(rise).max() + jnp.finfo(rise.dtype).tiny ** 0.5
    return (
        capacity.sum() * most * (jnp.sum(capacity * (rise / most) ** 8) / capacity.sum()) ** (1 / 8)
    )


def spread(
    grid: Grid,
    thermal: Thermal,
    phase: Array,
    rise: Array,
    source: Array,
    forecast: Array,
    metric: Array | None,
    time: Array,
    tolerance: Array,
) -> Array:
    """Return the voxels' rises in K after a step of heating, cooling and conduction.

    `source` is the step's heat per volume in MPa, and `forecast` a guess of the result. All three
    are voxel fields.
    """

    def by_voxel(values: Array) -> Array:
        return jnp.where(phase >= 0, values[phase], 0)

    capacity = by_voxel(thermal.media.capacity)
    # Cooling at one rate everywhere commutes with conduction, and is exact for a steady source.
    rise = thermal.cooled(rise, source / jnp.where(phase >= 0, capacity, 1), time)
    if thermal.media.conductivity is None:
        return rise
    links = conduction.links(grid, by_voxel(thermal.media.conductivity) * time, metric)
    return conduction.diffuse(grid, links, capacity, rise, forecast, tolerance)
