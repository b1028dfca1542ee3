"""What the product asks about a phase's law."""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from tqc_jax.errors import InputError
from tqc_jax.keys.section import Section

if TYPE_CHECKING:
    from fem.laws import Isotropic, Law
    from tqc_jax.abaqus.problem import DeckProblem

# A phase's keys as nested dictionaries. Their numbers may be JAX's tracers, for derivatives.
PhaseData = Mapping[str, Any]
# The keys and indices that lead to a number in those, such as ("hardening", "b").
KeyPath = tuple[str | int, ...]
ELASTIC_KEYS = ("youngs_modulus_mpa", "poisson_ratio")
# The size of a number that starts at zero, by its unit. Otherwise it is 1.
_UNIT_SIZES = {"_mpa": 100.0, "_per_k": 1e-5}
_RANGES = {
    "poisson_ratio": (-0.999, 0.499),
    "stored_share": (0, 1),
    "thermal_expansion_per_k": (-1e-3, 1e-3),
}


class Range(NamedTuple):
    """Where a calibration may move a number.

    The bounds hold for the number itself; or, given a `base`, for the number less `factor` times
    that other one.
    """

    low: float = 0.0
    high: float = math.inf
    size: float = 1.0  # its order of magnitude, if it starts at zero
    base: KeyPath | None = None
    factor: float = 1.0


class Memory(NamedTuple):
    """What a law adds to a solve's bytes per voxel, in float32 with eight Gauss points."""

    cpu: float = 0
    gpu: float = 0


class Description:
    """One phase's law. A subclass overrides `arrays`, and whatever else differs from the defaults.

    The defaults are the cautious ones: a law may flow, depend on time, store energy and tell
    tension from compression, and no Abaqus deck can hold it.
    """

    name: ClassVar[str]
    key: ClassVar[str | None] = "law"  # the phase's key that chooses it; None for the default law
    table_keys: ClassVar[type[Section] | None] = None  # those of `law`, but for its name
    needs: ClassVar[tuple[str, ...]] = ()  # the phase's other keys that it must have
    takes: ClassVar[tuple[str, ...]] = ()  # and those that it may have

    is_symmetric = False  # whether it answers opposite stresses alike
    stores_energy = True  # whether `Response.stored` is withheld from the heat without a key

    def __init__(self, phase: Any) -> None:
        self.phase = phase

    def arrays(self, keys: PhaseData, others: Iterable[PhaseData], finite: bool) -> "Law | None":
        """The solver's law, from the phase's `keys`; None for a void.

        Laws whose arrays have the same shapes run as one, so tables may be padded to the lengths of
        the `others`, which are all the study's phases.
        """
        raise NotImplementedError

    def check(self, temperature_k: float) -> None:
        """Raise `ValueError` if the phase cannot start at this temperature."""

    @property
    def is_plastic(self) -> bool:
        return True

    @property
    def is_viscous(self) -> bool:
        """Whether its response may depend on the rate, if the load has a time."""
        return True

    @property
    def timed_key(self) -> str | None:
        """What in the phase makes no sense without a time, for a message."""
        return None

    @property
    def lattice(self) -> str | None:
        """The lattice, if the phase has grains with orientations. Its law works in their frames."""
        return None

    @property
    def element(self) -> str:
        """The element that a solve tries first."""
        return "bbar"

    @property
    def modulus_mpa(self) -> float | None:
        """Young's modulus, or a stiffness of about that size."""
        return self.phase.youngs_modulus_mpa

    @property
    def shear_and_bulk_mpa(self) -> tuple[float, float]:
        """The isotropic part of the stiffness; zeros if it is not known."""
        E, ν = self.phase.youngs_modulus_mpa or 0, self.phase.poisson_ratio or 0
        return E / (2 * (1 + ν)), E / (3 * (1 - 2 * ν))

    @property
    def strength_mpa(self) -> float | None:
        """About the initial yield stress, if that is known."""
        return None

    @property
    def flow_rows(self) -> tuple[tuple[float, float], ...] | None:
        """Rows of stress and plastic strain that stand for its curve in tension; None if that is
        to be solved for."""
        return None

    @property
    def last_tabulated_strain(self) -> float:
        """The plastic strain past which a table holds the flow stress constant."""
        return math.inf

    @property
    def field_names(self) -> tuple[str, ...]:
        """The names of the voxel fields that the `fields` method of the solver's law gives."""
        return ()

    @property
    def memory(self) -> Memory:
        return Memory()

    @property
    def has_yield_surface(self) -> bool:
        """Whether the solver's law has the method `utilisation`, or never yields."""
        return True

    def is_parameter(self, path: KeyPath) -> bool:
        """Whether the number at a path can be fitted and differentiated."""
        return True

    def range_of(self, path: KeyPath, free: Collection[KeyPath]) -> Range:
        """The range of one of the `free` numbers of the phase."""
        return plain_range(path)

    def abaqus_card(self, keys: PhaseData, problem: "DeckProblem", program: str) -> Iterable[str]:
        """The elastic and plastic cards under `*MATERIAL`, in mm, t, s and K."""
        raise InputError(f"a deck cannot hold {self.phase.name}.{self.key}")


def plain_range(path: KeyPath) -> Range:
    """The range of a number that no law has a rule for. Most are positive."""
    key = [part for part in path if isinstance(part, str)][-1]
    size = next((size for unit, size in _UNIT_SIZES.items() if key.endswith(unit)), 1.0)
    return Range(*_RANGES.get(key, (0, math.inf)), size)


def isotropic(keys: PhaseData) -> "Isotropic":
    """Hooke's law with a phase's elastic keys."""
    from fem.laws import Isotropic

    return Isotropic(*(keys[key] for key in ELASTIC_KEYS))


def to_array(values: Any) -> Any:
    """Nested numbers as an array: JAX's if it is tracing one of them, and otherwise NumPy's."""
    import jax

    from fem.control_flow import is_traced

    traced = any(map(is_traced, jax.tree.leaves(values)))
    return jax.numpy.array(values, float) if traced else np.array(values, float)
