"""The study's `[load]`: turning points of one strain, or steps under any mix of control."""

import math
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from tqc_jax.keys.section import AnyCase, Count, Number, Positive, Section

MAX_INCREMENTS = 100_000
# At 20 %, engineering and logarithmic strain differ by a tenth: small-strain theory has ended.
MAX_SMALL_STRAIN = 0.2
MAX_FINITE_STRAIN = 2.0
FINITE_BY_DEFAULT_PAST = 0.05


class Symmetric(Section):
    """Some components of a symmetric tensor."""

    xx: Number | None = None
    yy: Number | None = None
    zz: Number | None = None
    xy: Number | None = None
    xz: Number | None = None
    yz: Number | None = None

    @property
    def given(self) -> dict[str, float]:
        return self.model_dump(exclude_none=True)


class Gradient(Symmetric):
    """Some components of a deformation gradient: ij is ∂xᵢ/∂Xⱼ."""

    xx: Positive | None = None
    yy: Positive | None = None
    zz: Positive | None = None
    yx: Number | None = None
    zx: Number | None = None
    zy: Number | None = None


class Step(Section):
    """End values, reached linearly. A component in neither table goes to zero stress."""

    strain: Symmetric = Symmetric()
    stress_mpa: Symmetric = Symmetric()
    deformation_gradient: Gradient | None = None
    duration_s: Positive | None = None
    increments: Count | None = None

    @property
    def strains(self) -> dict[str, float]:
        """The prescribed strains. A stretch counts as its logarithm, and a simple shear as γ/2."""
        if self.deformation_gradient is None:
            return self.strain.given
        given = self.deformation_gradient.given
        shears = {ij: (given.get(ij, 0) + given.get(ij[::-1], 0)) / 2 for ij in ("xy", "xz", "yz")}
        return shears | {ij: math.log(given[ij]) for ij in ("xx", "yy", "zz") if ij in given}

    @model_validator(mode="after")
    def _controls_each_component_once(self) -> Self:
        if both := self.strain.given.keys() & self.stress_mpa.given.keys():
            raise ValueError(f"{min(both)} has both a strain and a stress; a step controls one")
        if self.deformation_gradient is not None and (self.strain.given or self.stress_mpa.given):
            raise ValueError("give deformation_gradient, or strain and stress_mpa, but not both")
        return self


class TimedStep(NamedTuple):
    """A step as it is run."""

    step: Step
    increments: int
    duration_s: float | None


def _loaded_component(keys: dict[str, Any]) -> Any:
    """xx if the steps load it; or else their largest strain, or else their largest stress."""
    steps = keys.get("step", ())
    strains = [pair for step in steps for pair in step.strains.items() if pair[1]]
    stresses = [pair for step in steps for pair in step.stress_mpa.given.items() if pair[1]]
    if not (strains or stresses) or "xx" in dict(strains + stresses):
        return "xx"
    return max(strains or stresses, key=lambda pair: abs(pair[1]))[0]


class Load(Section):
    strain: Annotated[
        tuple[Number, ...],
        BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
    ] = (0.0057,)
    step: tuple[Step, ...] = ()
    component: Annotated[Literal["xx", "yy", "zz", "xy", "xz", "yz"], AnyCase] = Field(
        default_factory=_loaded_component
    )
    increments: Count = 20
    cycles: Count = 1
    kinematics: Annotated[Literal["small", "finite"], AnyCase] | None = None
    strain_rate_per_s: Positive | None = None

    @cached_property
    def legs(self) -> tuple[TimedStep, ...]:
        """The turning points or the steps, `cycles` times over."""
        turning = [Step.model_validate({"strain": {self.component: end}}) for end in self.strain]
        legs, reached = [], dict.fromkeys(Symmetric.model_fields, 0.0)
        for step in (self.step or tuple(turning)) * self.cycles:
            ends, duration = step.strains, step.duration_s
            if duration is None and self.strain_rate_per_s:
                changes = [abs(end - reached.get(ij, math.nan)) for ij, end in ends.items()]
                duration = float(np.max(changes, initial=0)) / self.strain_rate_per_s
            legs.append(TimedStep(step, step.increments or self.increments, duration))
            reached = ends
        return tuple(legs)

    @property
    def count(self) -> int:
        """The number of increments in all."""
        steps = [step.increments or self.increments for step in self.step]
        return self.cycles * (sum(steps) + len(self.strain) * self.increments)

    @property
    def path(self) -> np.ndarray:
        """The strain `component` after each increment; NaN where only a solve can tell."""
        ends = [leg.step.strain.given.get(self.component, math.nan) for leg in self.legs]
        path = self._ramps(ends)
        path[np.cumsum([leg.increments for leg in self.legs]) - 1] = ends
        return path

    @property
    def has_time(self) -> bool:
        return self.legs[0].duration_s is not None

    @property
    def time_s(self) -> np.ndarray | None:
        """The time after each increment, if the load has one."""
        durations = [leg.duration_s or 0 for leg in self.legs]
        return self._ramps(np.cumsum(durations).tolist()) if self.has_time else None

    @property
    def peak_strain(self) -> float:
        """The largest prescribed strain, with its sign."""
        ends = [end for step in self.step for end in step.strains.values()]
        return max([0.0, *self.strain, *ends], key=abs)

    @property
    def applies_stress(self) -> bool:
        """Whether a step ends at a prescribed stress other than zero."""
        return any(any(step.stress_mpa.given.values()) for step in self.step)

    @property
    def frees_strain(self) -> bool:
        """Whether a step frees a strain. Its stress is then prescribed on its way to zero."""
        steps = self.step * min(self.cycles, 2)
        return any(a.strains.keys() - b.strains.keys() for a, b in pairwise(steps))

    @property
    def reverses(self) -> bool:
        """Whether the strain `component` is known to change direction."""
        changes = np.diff(self.path, prepend=0)
        return bool((changes < 0).any() and (changes > 0).any())

    def _ramps(self, ends: list[float]) -> np.ndarray:
        pairs = zip(pairwise([0.0, *ends]), self.legs, strict=True)
        return np.concatenate([np.linspace(*pair, leg.increments + 1)[1:] for pair, leg in pairs])

    @model_validator(mode="before")
    @classmethod
    def _steps_replace_the_default_strain(cls, data: Any) -> Any:
        return {"strain": ()} | data if isinstance(data, dict) and data.get("step") else data

    @model_validator(mode="after")
    def _is_solvable(self) -> Self:
        if bool(self.strain) == bool(self.step):
            raise ValueError("give either the turning points of `strain`, or [[load.step]]")
        if self.count > MAX_INCREMENTS:
            raise ValueError(f"the path has more than {MAX_INCREMENTS} increments")
        if any(start == end for start, end in pairwise([0.0, *self.strain * self.cycles])):
            raise ValueError(
                "each turning point of `strain` must differ from the one before, also from cycle "
                "to cycle; the path starts from zero by itself, and a hold is a [[load.step]]"
            )
        self._check_strain()
        self._check_time()
        return self

    def _check_strain(self) -> None:
        small = self.kinematics == "small"
        limit = MAX_SMALL_STRAIN if small else MAX_FINITE_STRAIN
        if abs(self.peak_strain) > limit:
            reason = "where small-strain theory ends" if small else "the limit of a fixed mesh"
            raise ValueError(
                f"a strain of {self.peak_strain:g} is past {limit:g}, {reason} "
                "(strain is a ratio: 0.01 is 1 %)"
            )
        if small and any(step.deformation_gradient is not None for step in self.step):
            raise ValueError('deformation_gradient needs kinematics = "finite"')

    def _check_time(self) -> None:
        if all(leg.duration_s is None for leg in self.legs):
            return
        for index, leg in enumerate(self.legs):
            if not (leg.duration_s or 0) > 0:
                cause = (
                    "strain_rate_per_s times only a change between two prescribed strains"
                    if self.strain_rate_per_s
                    else "other steps have one"
                )
                raise ValueError(f"step {index % len(self.step) + 1} needs a duration_s: {cause}")
