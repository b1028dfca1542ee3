"""The keys of scalar curves (hardening, rate, softening and β), and the solver's form of them."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Discriminator, Field, Tag, model_validator

from tqc_jax.keys.section import AnyCase, NonNegative, Number, Positive, Rows, Section
from tqc_jax.laws.description import PhaseData, to_array
from tqc_jax.materials.table import Table, check_hardening

# A curve that may start at zero stress has its strength at this plastic strain.
_PROOF_STRAIN = 0.002


class VoceKeys(Section):
    """σ0 + Q·(1 − exp(−b·p))."""

    law: Annotated[Literal["voce"], AnyCase]
    yield_mpa: Positive
    q_mpa: Number
    b: Positive

    @property
    def strength_mpa(self) -> float:
        return self.yield_mpa

    @model_validator(mode="after")
    def _stays_positive(self) -> Self:
        if self.yield_mpa + self.q_mpa <= 0:
            raise ValueError("yield_mpa + q_mpa, the saturated stress, must be positive")
        return self


class SwiftKeys(Section):
    """K·(p0 + p)ⁿ."""

    law: Annotated[Literal["swift"], AnyCase]
    k_mpa: Positive
    p0: NonNegative
    n: Annotated[Positive, Field(le=2)]

    @property
    def strength_mpa(self) -> float:
        return self.k_mpa * (self.p0 or _PROOF_STRAIN) ** self.n


class JohnsonCookKeys(Section):
    """A + B·pⁿ."""

    law: Annotated[Literal["johnson-cook"], AnyCase]
    a_mpa: NonNegative
    b_mpa: NonNegative
    n: Annotated[Positive, Field(le=2)]

    @property
    def strength_mpa(self) -> float:
        return self.a_mpa or self.b_mpa * _PROOF_STRAIN**self.n

    @model_validator(mode="after")
    def _has_strength(self) -> Self:
        if self.a_mpa + self.b_mpa == 0:
            raise ValueError("a_mpa or b_mpa must be positive")
        return self


class JohnsonCookRateKeys(Section):
    """× (1 + c·ln max(ṗ/ṗ0, 1))."""

    law: Annotated[Literal["johnson-cook"], AnyCase]
    c: NonNegative
    reference_per_s: Positive = 1.0


class PerzynaKeys(Section):
    """+ K·(ṗ·1 s)^(1/n)."""

    law: Annotated[Literal["perzyna"], AnyCase]
    viscous_mpa: Positive
    exponent: Positive


class JohnsonCookSofteningKeys(Section):
    """× (1 − T*ᵐ), where T* runs from 0 at the reference to 1 at the melting point."""

    law: Annotated[Literal["johnson-cook"], AnyCase]
    m: Positive
    melting_k: Positive
    reference_k: Positive = 293.15

    @model_validator(mode="after")
    def _melts_above_the_reference(self) -> Self:
        if self.melting_k <= self.reference_k:
            raise ValueError("melting_k must be above reference_k; both are in kelvin")
        return self


def _form(value: Any) -> str:
    """Which of a key's forms a value has: the name of its law, "rows" or "number"."""
    if isinstance(value, dict | Section):
        return str(dict(value).get("law")).lower()
    return "number" if isinstance(value, int | float | str) else "rows"


def _one_of(forms: str) -> Discriminator:
    return Discriminator(_form, custom_error_type="form", custom_error_message=f"must be {forms}")


def _curve(value: str, argument: str) -> AfterValidator:
    """Rows of [value, argument], linear between them and constant beyond."""

    def check(rows: Table) -> Table:
        if not rows or min(map(min, rows)) < 0 or any(b[1] <= a[1] for a, b in pairwise(rows)):
            raise ValueError(
                f"needs rows of [{value}, {argument}], neither negative, and the {argument} rising"
            )
        return rows

    return AfterValidator(check)


Hardening = Annotated[
    Annotated[Rows, AfterValidator(check_hardening), Tag("rows")]
    | Annotated[VoceKeys, Tag("voce")]
    | Annotated[SwiftKeys, Tag("swift")]
    | Annotated[JohnsonCookKeys, Tag("johnson-cook")],
    _one_of('rows of [stress, plastic strain], or have law = "voce", "swift" or "johnson-cook"'),
]
Rate = Annotated[
    Annotated[JohnsonCookRateKeys, Tag("johnson-cook")] | Annotated[PerzynaKeys, Tag("perzyna")],
    _one_of('a table with law = "johnson-cook" or "perzyna"'),
]
Softening = Annotated[
    Annotated[Rows, _curve("factor", "temperature in K"), Tag("rows")]
    | Annotated[JohnsonCookSofteningKeys, Tag("johnson-cook")],
    _one_of('rows of [factor, temperature in K], or have law = "johnson-cook"'),
]
Coefficient = Annotated[
    Annotated[NonNegative, Tag("number")]
    | Annotated[Rows, _curve("β", "plastic strain"), Tag("rows")],
    _one_of("a number, or rows of [β, plastic strain]"),
]


def to_curve(keys: PhaseData, key: str, others: Iterable[PhaseData]) -> Any:
    """The solver's curve for a phase's `hardening`, `rate` or `softening`; None if it has none."""
    from fem.laws import curves

    if not isinstance(own := keys[key], Mapping):
        return own and to_table(own, most_rows(others, key) + (key == "softening"))
    return {
        ("hardening", "voce"): lambda: curves.Voce(own["yield_mpa"], own["q_mpa"], own["b"]),
        ("hardening", "swift"): lambda: curves.PowerLaw(0.0, own["k_mpa"], own["p0"], own["n"]),
        ("hardening", "johnson-cook"): lambda: curves.PowerLaw(
            own["a_mpa"], own["b_mpa"], 0.0, own["n"]
        ),
        ("rate", "johnson-cook"): lambda: curves.Logarithmic(own["c"], own["reference_per_s"]),
        ("rate", "perzyna"): lambda: curves.Perzyna(own["viscous_mpa"], own["exponent"]),
        ("softening", "johnson-cook"): lambda: curves.Melting(
            own["m"], own["melting_k"], own["reference_k"]
        ),
    }[key, own["law"]]()


def to_table(rows: Any, count: int) -> Any:
    """The solver's table, with room for `count` rows. It is constant before its first one."""
    from fem.control_flow import is_traced
    from fem.laws import curves

    value, start = rows[0]
    before = [(value, 0.0)] if is_traced(start) or start > 0 else []
    return curves.Table.of(to_array([*before, *rows]), count)


def most_rows(phases: Iterable[PhaseData], key: str) -> int:
    """The length of the longest table that any phase has under a key."""
    return max((len(p[key]) for p in phases if isinstance(p[key], tuple | list)), default=0)


def check_solid(phase: Any, temperature_k: float) -> None:
    """Raise `ValueError` if a phase's softening leaves it no strength at this temperature."""
    if temperature_k >= getattr(phase.softening, "melting_k", float("inf")):
        raise ValueError(
            f"{phase.name} is molten at heat.initial_temperature_k = {temperature_k:g}"
        )
