"""Voids, isotropic elasticity, and von Mises plasticity. See `fem.laws.j2` for the equations."""

import math
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Annotated, ClassVar

from pydantic import Field

from tqc_jax.keys.section import NonNegative, Number, Positive, Section
from tqc_jax.laws import curves
from tqc_jax.laws.description import (
    ELASTIC_KEYS,
    Description,
    KeyPath,
    Memory,
    PhaseData,
    Range,
    isotropic,
    plain_range,
    to_array,
)
from tqc_jax.laws.registry import law

if TYPE_CHECKING:
    from fem.laws import Law
    from tqc_jax.abaqus.problem import DeckProblem

MAX_BACKSTRESSES = 16
_BACKSTRESS_MEMORY = Memory(400, 900)
_SIZES = {"p0": 0.01, "c": 0.01, "backstress": 10.0}  # of numbers that start at zero


class IsotropicKeys(Section):
    youngs_modulus_mpa: Positive | None = None
    poisson_ratio: Annotated[Number, Field(gt=-1, lt=0.5)] | None = None
    hardening: curves.Hardening | None = None
    backstress: (
        Annotated[tuple[tuple[Positive, NonNegative], ...], Field(max_length=MAX_BACKSTRESSES)]
        | None
    ) = None
    rate: curves.Rate | None = None
    softening: curves.Softening | None = None
    stored_share: Annotated[Number, Field(ge=0, le=1)] | None = None


@law("elastic")
class Elastic(Description):
    key: ClassVar[str | None] = None
    needs: ClassVar[tuple[str, ...]] = ELASTIC_KEYS
    is_symmetric, stores_energy = True, False

    def arrays(self, keys: PhaseData, others: Iterable[PhaseData], finite: bool) -> "Law | None":
        return isotropic(keys)

    @property
    def is_plastic(self) -> bool:
        return False

    @property
    def is_viscous(self) -> bool:
        return self.timed_key is not None

    @property
    def flow_rows(self) -> tuple[tuple[float, float], ...] | None:
        return ()

    def abaqus_card(self, keys: PhaseData, problem: "DeckProblem", program: str) -> Iterable[str]:
        from tqc_jax.abaqus.material import von_mises_cards

        return von_mises_cards(dict(keys), problem, program)


@law("von-mises")
class VonMises(Elastic):
    key, takes = "hardening", ("backstress", "rate", "softening", "stored_share")

    def arrays(self, keys: PhaseData, others: Iterable[PhaseData], finite: bool) -> "Law":
        from fem.laws.j2 import J2

        own = list(keys["backstress"] or ())
        padding = [(0.0, 0.0)] * (curves.most_rows(others, "backstress") - len(own))
        return J2(
            isotropic(keys),
            curves.to_curve(keys, "hardening", others),
            to_array(own + padding).reshape(-1, 2),
            curves.to_curve(keys, "rate", others),
            curves.to_curve(keys, "softening", others),
            0.0 if keys["stored_share"] is None else keys["stored_share"],
            float(finite),
        )

    def check(self, temperature_k: float) -> None:
        curves.check_solid(self.phase, temperature_k)

    @property
    def is_plastic(self) -> bool:
        return True

    @property
    def timed_key(self) -> str | None:
        return "rate" if self.phase.rate else None

    @property
    def strength_mpa(self) -> float:
        return self._table[0][0] if self._table else self.phase.hardening.strength_mpa

    @property
    def flow_rows(self) -> tuple[tuple[float, float], ...] | None:
        return None if self.phase.backstress or self.phase.rate else self._table

    @property
    def last_tabulated_strain(self) -> float:
        return self._table[-1][1] if self._table else math.inf

    @property
    def memory(self) -> Memory:
        return Memory._make(len(self.phase.backstress or ()) * own for own in _BACKSTRESS_MEMORY)

    def range_of(self, path: KeyPath, free: Collection[KeyPath]) -> Range:
        """A table never falls, and Voce's saturated stress stays positive."""
        key = [part for part in path if isinstance(part, str)][-1]
        plain, hardening = plain_range(path), self.phase.hardening
        if key == "hardening" and path[2] == 0:
            row = int(path[1])
            before, after = ((key, row + n, 0) for n in (-1, 1))
            if before in free:
                return plain._replace(base=before)
            held = after not in free and row + 1 < len(hardening)
            low, high = hardening[row - 1][0] if row else 0, hardening[row + held][0]
            return plain._replace(low=low, high=high if held else math.inf)
        if key == "q_mpa":
            if (first := ("hardening", "yield_mpa")) in free:
                return plain._replace(base=first, factor=-1)
            return plain._replace(low=-hardening.yield_mpa)
        if key == "yield_mpa" and ("hardening", "q_mpa") not in free:
            return plain._replace(low=max(-hardening.q_mpa, 0))
        return plain._replace(
            high=2 if key == "n" else plain.high, size=_SIZES.get(key, plain.size)
        )

    @property
    def _table(self) -> tuple[tuple[float, float], ...] | None:
        return self.phase.hardening if isinstance(self.phase.hardening, tuple) else None


@law("void")
class Void(Elastic):
    """A pore. It has no stiffness, no heat capacity and no conductivity."""

    key, needs = "void", ()

    def arrays(self, keys: PhaseData, others: Iterable[PhaseData], finite: bool) -> None:
        return None
