"""The laws by which phases deform. Each is described once, in one file.

A `Description` tells the rest of the product all that it needs to know of a law. The packaged ones
are registered by the same decorator, `law`, as a user's.
"""

from tqc_jax.laws import crystal, von_mises
from tqc_jax.laws.description import Description
from tqc_jax.laws.registry import describe, law

__all__ = ["Description", "PackagedKeys", "describe", "law"]


class PackagedKeys(crystal.CrystalTable, von_mises.IsotropicKeys):
    """The keys that the packaged laws add to a phase."""
