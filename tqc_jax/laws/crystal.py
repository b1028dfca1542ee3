"""`[phase.crystal]`: anisotropic elasticity, and power-law slip. See `fem.laws.crystal`."""

import math
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from tqc_jax.errors import InputError
from tqc_jax.keys.section import NonNegative, Number, Positive, Section
from tqc_jax.laws import curves
from tqc_jax.laws.description import (
    Description,
    KeyPath,
    Memory,
    PhaseData,
    Range,
    plain_range,
    to_array,
)
from tqc_jax.laws.own import Lattice
from tqc_jax.laws.registry import law

if TYPE_CHECKING:
    from fem.laws import Law
    from fem.laws.crystal import SlipHardening
    from tqc_jax.abaqus.problem import DeckProblem

_FAMILY_MEMORY = Memory(3000, 8000)
_RANGES = {
    "hardening_exponent": Range(1),
    "rate_exponent": Range(1, 200),
    **dict.fromkeys(["c12", "c13"], Range(-math.inf, size=1e4)),
}
# The slip families of each lattice, in the order of the lists of strengths.
FAMILIES = {
    "fcc": ("{111}<110>",),
    "bcc": ("{110}<111>", "{112}<111>"),
    "hcp": ("basal", "prismatic", "pyramidal <a>", "pyramidal <c+a>", "second pyramidal <c+a>"),
}
_SLIP_KEYS = (
    "initial_mpa",
    "saturation_mpa",
    "hardening_mpa",
    "hardening_exponent",
    "reference_per_s",
    "rate_exponent",
)
PerFamily = Annotated[
    tuple[NonNegative, ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
    Field(min_length=1),
]


class Stiffness(Section):
    """Voigt moduli in the crystal's frame. Only a hexagonal lattice has c13 and c33."""

    c11: Positive
    c12: Number
    c44: Positive
    c13: Number | None = None
    c33: Positive | None = None

    @model_validator(mode="after")
    def _is_stable(self) -> Self:
        c13, c33 = self.c12 if self.c13 is None else self.c13, self.c33 or self.c11
        if abs(self.c12) >= self.c11 or (self.c11 + self.c12) * c33 <= 2 * c13**2:
            raise ValueError("these moduli are not positive definite")
        return self


class CrystalKeys(Section):
    """Without the slip keys, a crystal is elastic."""

    lattice: Lattice
    stiffness_mpa: Stiffness
    c_over_a: Annotated[Number, Field(gt=1, lt=2.5)] | None = None
    initial_mpa: PerFamily | None = None  # 0 turns a family off
    saturation_mpa: PerFamily | None = None
    hardening_mpa: NonNegative | None = None
    hardening_exponent: Annotated[Number, Field(ge=1)] | None = None
    latent: NonNegative = 1.4
    coplanar: NonNegative = 1.0
    reference_per_s: Positive | None = None
    rate_exponent: Annotated[Number, Field(ge=1, le=200)] | None = None

    @property
    def slips(self) -> bool:
        return self.initial_mpa is not None

    @model_validator(mode="after")
    def _fits_its_lattice(self) -> Self:
        hexagonal, moduli = self.lattice == "hcp", self.stiffness_mpa
        if [moduli.c13, moduli.c33].count(None) != (0 if hexagonal else 2):
            raise ValueError("stiffness_mpa has c13 and c33 for an hcp lattice, and for no other")
        if self.c_over_a and not hexagonal:
            raise ValueError("only an hcp lattice has c_over_a")
        missing = [key for key in _SLIP_KEYS if getattr(self, key) is None]
        if 0 < len(missing) < len(_SLIP_KEYS):
            raise ValueError(f"slip also needs {', '.join(missing)}")
        if self.initial_mpa and self.saturation_mpa:
            self._check_strengths(self.initial_mpa, self.saturation_mpa)
        return self

    def _check_strengths(self, initial: tuple[float, ...], saturation: tuple[float, ...]) -> None:
        families = FAMILIES[self.lattice]
        if not len(initial) == len(saturation) <= len(families):
            raise ValueError(
                "initial_mpa and saturation_mpa each need one entry per slip family; "
                f"{self.lattice} has {', '.join(families)}"
            )
        if not any(initial) or any(a and not b for a, b in zip(initial, saturation, strict=True)):
            raise ValueError("a family that slips needs a positive initial and saturation stress")
        if self.lattice == "hcp" and not self.c_over_a:
            raise ValueError("slip in an hcp lattice needs c_over_a")


class CrystalTable(Section):
    crystal: CrystalKeys | None = None


@law("crystal")
class CrystalPlasticity(Description):
    key, takes = "crystal", ("softening", "stored_share")
    is_symmetric, stores_energy = True, False

    def arrays(self, keys: PhaseData, others: Iterable[PhaseData], finite: bool) -> "Law":
        from fem.control_flow import is_traced
        from fem.laws import crystal, elasticity, lattices

        own = keys["crystal"]
        moduli = lattices.moduli(**own["stiffness_mpa"])
        if not self.is_plastic:
            return elasticity.Anisotropic(moduli)
        families = tuple(i for i, ξ in enumerate(own["initial_mpa"]) if is_traced(ξ) or ξ > 0)
        return crystal.Crystal(
            lattices.Systems(own["lattice"], families, own["c_over_a"]),
            moduli,
            moduli.__array_namespace__().linalg.inv(moduli[:5, :5]),
            self.hardening(own, families),
            own["reference_per_s"],
            own["rate_exponent"],
            float(finite),
            curves.to_curve(keys, "softening", others),
            0.0 if keys["stored_share"] is None else keys["stored_share"],
        )

    def hardening(self, keys: PhaseData, families: tuple[int, ...]) -> "SlipHardening":
        """How the slip systems of some families harden, from the keys of `[phase.crystal]`."""
        from fem.laws.crystal import Saturating

        initial, saturation = (
            to_array([keys[key][i] for i in families]) for key in ("initial_mpa", "saturation_mpa")
        )
        names = "hardening_mpa", "hardening_exponent", "coplanar", "latent"
        return Saturating(initial, saturation, *(keys[name] for name in names))

    def check(self, temperature_k: float) -> None:
        curves.check_solid(self.phase, temperature_k)

    @property
    def is_plastic(self) -> bool:
        return self.phase.crystal.slips

    @property
    def is_viscous(self) -> bool:
        return self.is_plastic

    @property
    def timed_key(self) -> str | None:
        return "crystal's slip" if self.is_plastic else None

    @property
    def lattice(self) -> str:
        return self.phase.crystal.lattice

    @property
    def element(self) -> str:
        return "reduced" if self.is_plastic else "bbar"

    @property
    def modulus_mpa(self) -> float:
        return self.phase.crystal.stiffness_mpa.c11

    @property
    def shear_and_bulk_mpa(self) -> tuple[float, float]:
        """Voigt's averages."""
        c = self.phase.crystal.stiffness_mpa
        normal, coupling = 2 * c.c11 + (c.c33 or c.c11), c.c12 + 2 * (c.c13 or c.c12)
        shear = 2 * c.c44 + ((c.c11 - c.c12) / 2 if c.c33 else c.c44)
        return (normal - coupling + 3 * shear) / 15, (normal + 2 * coupling) / 9

    @property
    def strength_mpa(self) -> float | None:
        return max(self.phase.crystal.initial_mpa or [0]) or None

    @property
    def flow_rows(self) -> tuple[tuple[float, float], ...] | None:
        return None if self.is_plastic else ()

    @property
    def field_names(self) -> tuple[str, ...]:
        return ("total_slip",)

    @property
    def memory(self) -> Memory:
        families = len(self.phase.crystal.initial_mpa or [0])
        return Memory._make(families * own for own in _FAMILY_MEMORY)

    def is_parameter(self, path: KeyPath) -> bool:
        """The slip systems are compiled in, so neither c/a nor a family that is off can vary."""
        if path[:2] in (("crystal", "initial_mpa"), ("crystal", "saturation_mpa")):
            return self.phase.crystal.initial_mpa[path[2]] > 0
        return path[-1] != "c_over_a"

    def range_of(self, path: KeyPath, free: Collection[KeyPath]) -> Range:
        return _RANGES.get(str(path[-1]), plain_range(path))

    def abaqus_card(self, keys: PhaseData, problem: "DeckProblem", program: str) -> Iterable[str]:
        raise InputError(
            f"a deck cannot hold {self.phase.name}.crystal: "
            "export the image as .vti for a crystal plasticity program"
        )
