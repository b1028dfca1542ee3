"""The study: phases, load, heat and solver settings, validated and immutable."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, ValidationError, ValidationInfo, model_validator

from tqc_jax.errors import InputError
from tqc_jax.files.text import naming
from tqc_jax.keys.messages import explain
from tqc_jax.keys.section import (
    AnyCase,
    Ascending,
    NonNegative,
    Number,
    Positive,
    Section,
    repeated,
)
from tqc_jax.study import names
from tqc_jax.study.load import FINITE_BY_DEFAULT_PAST, Load
from tqc_jax.study.microstructure import Microstructure
from tqc_jax.study.phase import Phase
from tqc_jax.study.ranges import check_ranges
from tqc_jax.study.vary import Vary, corners, own_value

MAX_PHASES = 255
TOLERANCE, STEP_TOLERANCE = 1e-4, 0.003
# Keys whose defaults follow from the load, or from the dataset that is being continued.
_OPEN = (("load", "component"), ("solver", "steps"))


class Heat(Section):
    tqc: Annotated[tuple[NonNegative, NonNegative], repeated(2), Ascending] = (0.9, 0.9)
    tqc_slope: NonNegative = 0.0
    max_tqc: Positive = 1.0
    initial_temperature_k: Positive = 293.15
    loss_time_s: Positive | None = None

    def growth(self, strain: ArrayLike) -> np.ndarray:
        """β / β1 = 1 + slope·|ε|."""
        return 1 + self.tqc_slope * np.nan_to_num(np.abs(strain))


class Solver(Section):
    element: Annotated[Literal["bbar", "full", "reduced"], AnyCase] | None = None
    tolerance: Annotated[Number, Field(ge=1e-13, le=1e-2)] = TOLERANCE
    precision: Annotated[Literal["float32", "float64"], AnyCase] = "float32"
    steps: Annotated[Literal["controlled", "fixed"], AnyCase] = "controlled"
    step_tolerance: Annotated[Number, Field(ge=1e-7, le=0.1)] = STEP_TOLERANCE

    @property
    def accuracy(self) -> float:
        """The error that results stay within, as a share of their peaks: 0.5 % by default."""
        in_time = self.step_tolerance * 5 / 3 if self.steps == "controlled" else 0
        return max(self.tolerance, in_time)

    @property
    def equilibrium_tolerance(self) -> float:
        """`tolerance`, tightened along with `step_tolerance`, lest its noise steer the steps."""
        finer = self.step_tolerance / STEP_TOLERANCE if self.steps == "controlled" else 1
        return min(self.tolerance, TOLERANCE * finer) if finer < 1 else self.tolerance


class Study(Section):
    """A resolved study: it refers to no other file. `name` is the file's stem."""

    name: str
    microstructure: Microstructure = Microstructure()
    load: Load = Load()
    heat: Heat = Heat()
    solver: Solver = Solver()
    phase: Annotated[tuple[Phase, ...], Field(min_length=1, max_length=MAX_PHASES)]
    vary: Vary = Field(default_factory=dict)

    _files: tuple[Path, ...] = ()
    _stored: bool = False

    @classmethod
    def of(
        cls, data: Mapping[str, Any], files: tuple[Path, ...] = (), stored: bool = False
    ) -> Self:
        """The study with these keys, read from these files; or `InputError`, naming the cause."""
        try:
            study = cls.model_validate(data, context={"stored": stored})
        except ValidationError as error:
            raise InputError(explain(error, cls)) from None
        study._files, study._stored = files, stored
        return study

    @classmethod
    def from_stored(cls, data: Mapping[str, Any]) -> Self:
        """The study of a dataset or run. What was solved opens, whatever today's ranges are."""
        load, solver = {"kinematics": "small"} | data["load"], {"steps": "fixed"} | data["solver"]
        return cls.of({**data, "load": load, "solver": solver}, stored=True)

    def to_stored(self) -> dict[str, Any]:
        """JSON types for `from_stored`. Kinematics and an element that are left open are null."""
        if own := [phase.name for phase in self.phase if not isinstance(phase.law, dict | None)]:
            raise InputError(
                f"the `law` of phase {own[0]} is Python code, which cannot be stored; "
                "register its class with @tqc_jax.law, and give the phase its name and keys"
            )
        data = self.model_dump(mode="json", exclude_none=True)
        data["load"]["kinematics"] = self.load.kinematics
        return data

    @property
    def files(self) -> tuple[Path, ...]:
        """The files that the study was read from. No output may replace them."""
        return self._files

    @property
    def kinematics(self) -> str:
        """That with which a solve starts: as given; or finite with crystals, deformation gradients
        and past 5 % strain."""
        finite = (
            abs(self.load.peak_strain) > FINITE_BY_DEFAULT_PAST
            or any(step.deformation_gradient is not None for step in self.load.step)
            or self.has_grains
        )
        return self.load.kinematics or ("finite" if finite else "small")

    @property
    def element(self) -> str:
        """That with which a solve starts: as given; or the one-point element if crystals slip, and
        otherwise B-bar."""
        reduced = any(phase.description.element == "reduced" for phase in self.phase)
        return self.solver.element or ("reduced" if reduced else "bbar")

    @property
    def has_grains(self) -> bool:
        """Whether some phase needs orientations."""
        return any(phase.lattice for phase in self.phase)

    @property
    def law_fields(self) -> tuple[str, ...]:
        """The names of the voxel fields that the phases' laws add to a solve's."""
        return tuple(dict.fromkeys(n for p in self.phase for n in p.description.field_names))

    @property
    def conducts(self) -> bool:
        """Whether heat flows between voxels: that takes conductivities and time."""
        return self.load.has_time and any(phase.conductivity_w_m_k for phase in self.phase)

    @property
    def is_viscous(self) -> bool:
        """Whether some phase's response may depend on the rate of loading."""
        return self.load.has_time and any(phase.description.is_viscous for phase in self.phase)

    @property
    def heat_keys(self) -> list[str]:
        """The keys because of which temperatures do not follow from the plastic work alone."""
        found = {
            "conductivity_w_m_k": self.conducts,
            "loss_time_s": self.heat.loss_time_s,
            "softening": any(phase.softening for phase in self.phase),
            "thermal_expansion_per_k": any(phase.thermal_expansion_per_k for phase in self.phase),
            "stored_share": any(phase.stored_share is not None for phase in self.phase),
            "tqc": any(isinstance(phase.tqc, tuple) for phase in self.phase),
            "law": any(phase.description.stores_energy for phase in self.phase),
        }
        return [key for key, present in found.items() if present]

    @property
    def precision(self) -> str:
        """The precision in which solves start: float64 if float32's round-off could add up."""
        round_off = 1e-7 * self.load.count
        return (
            "float64" if round_off >= self.solver.equilibrium_tolerance else self.solver.precision
        )

    def to_data(self) -> dict[str, Any]:
        """The keys as nested dictionaries, which `of` takes."""
        data = self.model_dump()
        phases = zip(data["phase"], self.phase, strict=True)
        return data | {"phase": [{"law": phase.law} | keys for keys, phase in phases]}

    def replace(self, named: Mapping[str, Any] | None = None, /, **sections: Any) -> Self:
        """A validated copy with some keys changed, by section, by phase or by name:

        study.replace(load={"component": "xy"}, ferrite={"poisson_ratio": 0.3})
        study.replace({"ferrite.hardening.yield_mpa": 350})
        """
        data = self.to_data()
        changes = {**(named or {}), **sections}
        data["vary"] = _plain(changes.get("vary", data["vary"]))
        unset = [(section, key) for section, key in _OPEN if not self.gives(section, key)]
        for section, key in unset:
            del data[section][key]
        for name, value in changes.items():
            if name != "vary":
                names.assign(data, name, _plain(value))
        physics_kept = {name.split(".")[0] for name in changes} <= {"microstructure", "solver"}
        return self.of(data, self.files, self._stored and physics_kept)

    def gives(self, section: str, key: str) -> bool:
        """Whether the study has a value of its own for a key, and not the default."""
        own = getattr(self, section)
        return key in own.model_fields_set and getattr(own, key) is not None

    def deciding(self, section: str, key: str, value: str) -> Self:
        """A copy with another setting of the solver, which is not validated again."""
        own = getattr(self, section).model_copy(update={key: value})
        return self.model_copy(update={section: own})

    @property
    def varied_values(self) -> np.ndarray:
        """The study's own values of the parameters in `vary`, which a single solve uses."""
        data = self.to_data()
        return np.array([own_value(data, name) for name in self.vary])

    def at(self, values: ArrayLike) -> Self:
        """The study of one sample: with these values of the parameters in `vary`, and no ranges."""
        if not self.vary:
            return self
        data: dict = self.to_data() | {"vary": {}}
        for name, value in zip(self.vary, np.asarray(values, float).tolist(), strict=True):
            names.assign(data, name, value)
        return self.of(data, self.files, self._stored)

    def check_tqc(self, tqc: float, differential: bool = True) -> None:
        """Raise `ValueError` if, with β1 = `tqc`, some phase's β would pass `heat.max_tqc`.

        The integral β is β1·(1 + slope·|ε|). Where work grows in proportion to strain, the share of
        the last increment's work that becomes heat has twice that slope.
        """
        given = [
            tqc if phase.tqc is None else phase.tqc
            for phase in self.phase
            if not phase.void and phase.stored_share is None
        ]
        largest = max((max(β)[0] if isinstance(β, tuple) else β for β in given), default=0)
        twice = differential and not self._stored
        peak = largest * self.heat.growth((1 + twice) * self.load.peak_strain)
        if peak > self.heat.max_tqc:
            kind = "differential " if twice and self.heat.tqc_slope else ""
            raise ValueError(
                f"the {kind}Taylor–Quinney coefficient would reach {peak:.4g}, past "
                f"{self.heat.max_tqc:g}; lower tqc or heat.tqc_slope, or raise heat.max_tqc"
            )

    def __eq__(self, other: object) -> bool:
        """Equal keys make equal studies, whichever files they came from."""
        return isinstance(other, Study) and self.to_data() == other.to_data()

    def __hash__(self) -> int:
        return hash((self.name, self.load, self.heat, self.solver))

    @model_validator(mode="after")
    def _is_consistent(self, info: ValidationInfo) -> Self:
        if all(phase.void for phase in self.phase):
            raise ValueError("every phase is void")
        stored = bool(info.context and info.context["stored"])
        if not stored:
            check_ranges(self.phase)
        self._check_slope()
        self.check_tqc(self.heat.tqc[1], differential=not stored)
        self._check_time()
        for phase in self.phase:
            phase.description.check(self.heat.initial_temperature_k)
        self._check_labels()
        if self.vary and not stored:
            self._check_vary()
        return self

    def _check_vary(self) -> None:
        with naming("[vary]"):
            extremes = list(corners(self.to_data()))
        for corner in extremes:
            values = zip(self.vary, corner, strict=True)
            with naming(f"[vary] reaches {', '.join(f'{name} = {x:g}' for name, x in values)}"):
                if added := set(self.at(corner).heat_keys) - set(self.heat_keys):
                    raise InputError(f"give the study itself a {min(added)} other than 0")

    def _check_slope(self) -> None:
        if not self.heat.tqc_slope:
            return
        if self.load.step or self.load.reverses:
            raise ValueError("heat.tqc_slope must be 0 when the load reverses or has steps")
        if own := {"tqc", "stored_share"} & set(self.heat_keys):
            raise ValueError(f"heat.tqc_slope must be 0 when a phase's {min(own)} makes β vary")

    def _check_time(self) -> None:
        timed = [f"{p.name}.{key}" for p in self.phase if (key := p.description.timed_key)]
        timed += ["heat.loss_time_s"] * bool(self.heat.loss_time_s)
        if timed and not self.load.has_time:
            raise ValueError(
                f"{timed[0]} needs a load with time: give load.strain_rate_per_s, "
                "or each step its duration_s"
            )
        lacking = [p.name for p in self.phase if not p.void and not p.conductivity_w_m_k]
        if self.conducts and lacking:
            raise ValueError(f"give conductivity_w_m_k for {lacking[0]} too, or for no phase")

    def _check_labels(self) -> None:
        labelled = [phase.labels for phase in self.phase if phase.labels]
        if 0 < len(labelled) < len(self.phase):
            raise ValueError("give `labels` for every phase or for none")
        labels, counts = np.unique([label for own in labelled for label in own], return_counts=True)
        if (counts > 1).any():
            raise ValueError(f"label {labels[counts > 1][0]} is given more than once")


def voxel_size(study: Study) -> tuple[float, float, float]:
    """The voxel edges in mm where no image has a say: the study's, or else 1 mm."""
    return study.microstructure.voxel_size_mm or (1.0, 1.0, 1.0)


def _plain(value: Any) -> Any:
    """A value with NumPy's arrays and numbers as Python's."""
    if isinstance(value, Mapping):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, Phase):
        return {"law": value.law} | value.model_dump()
    if type(value) in (list, tuple):
        return [_plain(part) for part in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
