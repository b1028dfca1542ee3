"""What a deck is written from, and what each program can make of it."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from tqc_jax.abaqus.plastic import MAX_BACKSTRESSES, Keys
from tqc_jax.errors import InputError

PROGRAMS = {"abaqus": "Abaqus", "calculix": "CalculiX"}
NORMALS, SHEARS = ("xx", "yy", "zz"), ("xy", "xz", "yz")


class DeckStep(NamedTuple):
    """A step's end values by component. What it does not name goes to zero stress."""

    strain: dict[str, float]
    stress_mpa: dict[str, float]
    deformation_gradient: dict[str, float] | None
    increments: int
    duration_s: float | None

    def drives(self, component: str) -> bool:
        """Whether the component's deformation is prescribed."""
        if self.deformation_gradient is None:
            return component in self.strain
        return component in SHEARS or component in self.deformation_gradient


class PhaseLaw(Protocol):
    """What a deck asks of a phase's law."""

    @property
    def is_plastic(self) -> bool: ...

    def abaqus_card(self, keys: Keys, problem: "DeckProblem", program: str) -> Iterable[str]:
        """Its cards under `*MATERIAL`, or `InputError`."""


class DeckProblem(NamedTuple):
    name: str
    phase: np.ndarray  # (x, y, z): keys of `phases`
    voxel_size_mm: tuple[float, float, float]
    phases: dict[int, Keys]  # those in the cell, with a study's keys; absent ones are None
    laws: dict[int, PhaseLaw]  # of those phases
    legs: list[DeckStep]
    component: str | None  # the one strain that is driven; None if the load has steps
    finite: bool
    heat: dict[str, Any]  # a study's keys
    conducts: bool

    def having(self, key: str, law: str | None = None) -> list[str]:
        """The names, such as `ferrite.rate`, of a key in the phases that set it, or to one law."""
        return [
            f"{phase['name']}.{key}"
            for phase in self.phases.values()
            if phase[key] and law in (None, law_of(phase[key]))
        ]

    @property
    def thermal_keys(self) -> list[str]:
        """The keys for which the deck must compute temperatures."""
        conductivities = self.having("conductivity_w_m_k") if self.conducts else []
        return self.having("softening") + self.having("thermal_expansion_per_k") + conductivities

    @property
    def is_portable(self) -> bool:
        """Whether one deck means the same to both programs."""
        return not (self.having("backstress") or self.having("rate") or any(_past_calculix(self)))


def law_of(value: Any) -> str | None:
    return value.get("law") if isinstance(value, dict) else None


def check(problem: DeckProblem, program: str) -> None:
    """Refuse, by name, the first thing that the program cannot be told."""
    if program not in PROGRAMS:
        raise InputError(f"the program is {' or '.join(PROGRAMS)}, not {program!r}")
    for index, law in problem.laws.items():
        law.abaqus_card(problem.phases[index], problem, program)
    for cause in _past_both(problem):
        raise InputError(f"a deck cannot hold {cause}")
    for cause in _past_abaqus(problem) if program == "abaqus" else _past_calculix(problem):
        raise InputError(f"a deck for {PROGRAMS[program]} cannot hold {cause}")


def remarks(problem: DeckProblem, program: str) -> Iterator[str]:
    """Where the deck is not quite the study."""
    if not problem.is_portable:
        other = "calculix" if program == "abaqus" else "abaqus"
        limits = _past_calculix if other == "calculix" else _past_abaqus
        way = (
            "" if any(limits(problem)) else f" --program {other} writes one for {PROGRAMS[other]}."
        )
        yield f"This deck is for {PROGRAMS[program]} only.{way}"
    if not problem.thermal_keys and (keys := _own_heating(problem)):
        names = sorted({key.rpartition(".")[2] for key in keys})
        yield f"The deck has no temperatures, so it leaves out {', '.join(names)}."
    if problem.having("thermal_expansion_per_k"):
        yield "Abaqus expands with the temperature, but has no thermoelastic heating or cooling."
    pairs = list(pairwise(problem.legs))
    taken = [ij for before, leg in pairs for ij in leg.strain if ij not in before.strain]
    if taken and problem.finite:
        yield f"Where {taken[0]} was free, the next step ramps its stretch, not the logarithm."
    if (freed := _freed(problem)) and (problem.is_portable or program == "calculix"):
        yield f"Where a step frees the strain {freed[0][0]}, CalculiX unloads in one increment."


def _past_both(problem: DeckProblem) -> Iterator[str]:
    if not problem.finite:
        return
    if len({leg.deformation_gradient is None for leg in problem.legs}) > 1:
        yield "steps of deformation_gradient beside steps of strain"
    for leg in problem.legs:
        if any(leg.stress_mpa.values()):
            yield "stress_mpa at finite strain: its loads are forces, not Cauchy stresses"
        if any(leg.strain.get(ij) for ij in SHEARS) and len(leg.strain) < 6:
            yield (
                "a logarithmic shear strain at finite strain, unless all six strains are given; "
                "give the step as a deformation_gradient"
            )


def _past_abaqus(problem: DeckProblem) -> Iterator[str]:
    for phase in problem.phases.values():
        if len(phase["backstress"] or ()) > MAX_BACKSTRESSES:
            yield f"more than {MAX_BACKSTRESSES} rows in {phase['name']}.backstress"
        if phase["backstress"] and law_of(phase["rate"]) == "johnson-cook":
            yield f"{phase['name']}.backstress beside a Johnson–Cook rate"
    if thermal := problem.thermal_keys:
        for key in problem.having("backstress") + _own_heating(problem):
            yield (
                f"{key} beside {thermal[0]}: it heats by a constant share of the work, with "
                "isotropic hardening and no loss"
            )


def _past_calculix(problem: DeckProblem) -> Iterator[str]:
    for key in problem.thermal_keys:
        yield f"{key}: it does not turn plastic work into heat"
    for key in problem.having("rate", "johnson-cook"):
        yield f"{key}: its Johnson–Cook law is not the standard one"
    for phase in problem.phases.values():
        if phase["backstress"] and (problem.finite or any(row[1] for row in phase["backstress"])):
            yield f"{phase['name']}.backstress with γ > 0 or at finite strain"
    for ij, stress in _freed(problem):
        if stress or problem.having("rate"):
            yield f"a step that frees the strain {ij}: it drops the stress to zero at once"


def _freed(problem: DeckProblem) -> list[tuple[str, float]]:
    """Each component that a step puts under stress control, and its stress at that step's end."""
    return [
        (ij, leg.stress_mpa.get(ij, 0))
        for before, leg in pairwise(problem.legs)
        for ij in NORMALS + SHEARS
        if before.drives(ij) and not leg.drives(ij)
    ]


def _own_heating(problem: DeckProblem) -> list[str]:
    """The keys by which heat is other than a constant share of the plastic work."""
    phases = problem.phases.values()
    return [
        *(f"{phase['name']}.tqc" for phase in phases if isinstance(phase["tqc"], tuple)),
        *(f"{phase['name']}.stored_share" for phase in phases if phase["stored_share"] is not None),
        *(f"heat.{key}" for key in ("tqc_slope", "loss_time_s") if problem.heat[key]),
    ]
