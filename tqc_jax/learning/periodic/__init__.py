"""The model `periodic`: Green-operator sweeps, pooled over the cell, under a small Flax head."""

from tqc_jax.learning.periodic.surrogate import Periodic

__all__ = ["Periodic"]
