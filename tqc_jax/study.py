"""The study: phases, load, heat and solver settings, validated and immutable."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    model_validator,
)

from fem import load

MAX_PHASES = 255
MAX_INCREMENTS = 100_000


def _repeated(count: int) -> BeforeValidator:
    """Lets one number stand for `count` equal ones."""

    def repeat(value: Any) -> Any:
        if not isinstance(value, list | tuple):
            return (value,) * count
        if len(value) != count:
            raise ValueError(f"needs one number or a list of {count}, not {list(value)}")
        return value

    return BeforeValidator(repeat)


def _ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError(f"a range runs from low to high, unlike {list(pair)}")
    return pair


Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Fraction = Annotated[Number, Field(ge=0, lt=1)]
Count = Annotated[StrictInt, Field(ge=1)]
Table = tuple[tuple[Number, Number], ...]
Ascending = AfterValidator(_ascending)


def check_hardening(table: Table) -> Table:
    """Return a table of (true stress in MPa, plastic strain) rows, or raise `ValueError`."""
    if not table:
        raise ValueError("the table has no rows; leave `hardening` out for an elastic phase")
    stress, strain = table[0]
    if stress == 0 and strain > 0:
        raise ValueError("the columns look swapped: a row is [true stress in MPa, plastic strain]")
    if strain != 0:
        raise ValueError(f"the first row must be at zero plastic strain, not at {strain:g}")
    if stress <= 0:
        raise ValueError(f"the initial yield stress must be positive, not {stress:g}")
    for row, (before, after) in enumerate(pairwise(table), start=2):
        if after[1] <= before[1]:
            raise ValueError(
                f"plastic strain must rise from row to row, but row {row} has {after[1]:g} "
                f"after {before[1]:g}"
            )
        if after[0] < before[0]:
            raise ValueError(
                f"the stress falls from {before[0]:g} to {after[0]:g} MPa in row {row}; "
                "softening has no mesh-independent solution"
            )
    return table


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Microstructure(Section):
    """The grid, and the ranges from which `tqc_jax.generate` draws particles."""

    voxel_size_mm: Annotated[tuple[Positive, Positive, Positive], _repeated(3)] | None = None
    shape: Annotated[tuple[Count, Count, Count], _repeated(3)] = (26, 26, 26)
    fraction: Annotated[tuple[Fraction, Fraction], _repeated(2), Ascending] = (0.0, 0.15)
    particles: Annotated[tuple[Count, Count], _repeated(2), Ascending] | None = None
    diameter_voxels: Annotated[tuple[Positive, Positive], _repeated(2), Ascending] = (2.0, 13.0)


class Load(Section):
    component: Literal["xx", "yy", "zz", "xy", "xz", "yz"] = "xx"
    strain: Annotated[
        tuple[Number, ...],
        BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
        Field(min_length=1),
    ] = (0.0057,)
    increments: Count = 20

    @property
    def path(self) -> np.ndarray:
        """The driven strain after each increment."""
        return load.strain_path(self.strain, self.increments)

    @model_validator(mode="after")
    def _is_solvable(self) -> Self:
        peak = max(self.strain, key=abs)
        if abs(peak) > load.MAX_STRAIN:
            raise ValueError(
                f"a strain of {peak:g} is past {load.MAX_STRAIN:g}, where small-strain theory "
                "ends (strain is a ratio: 0.01 is 1 %)"
            )
        if any(start == end for start, end in pairwise([0.0, *self.strain])):
            raise ValueError(
                "each turning point of `strain` must differ from the one before; "
                "the path starts from zero by itself"
            )
        if len(self.strain) * self.increments > MAX_INCREMENTS:
            raise ValueError(f"the path has more than {MAX_INCREMENTS} increments")
        return self


class Heat(Section):
    tqc: Annotated[tuple[NonNegative, NonNegative], _repeated(2), Ascending] = (0.9, 0.9)
    tqc_slope: NonNegative = 0.0
    max_tqc: Positive = 1.0

    def growth(self, strain: ArrayLike) -> np.ndarray:
        """β / β1 = 1 + slope·|ε|."""
        return 1 + self.tqc_slope * np.abs(strain)


class Solver(Section):
    element: Literal["bbar", "full"] = "bbar"
    tolerance: Annotated[Number, Field(ge=1e-13, le=1e-2)] = 1e-4
    precision: Literal["float32", "float64"] = "float32"


class Phase(Section):
    """One material. A void has no properties; a phase without `hardening` is elastic."""

    name: str
    labels: Annotated[tuple[StrictInt, ...], Field(min_length=1)] | None = None
    void: StrictBool = False
    youngs_modulus_mpa: Positive | None = None
    poisson_ratio: Annotated[Number, Field(gt=-1, lt=0.5)] | None = None
    hardening: Annotated[Table, AfterValidator(check_hardening)] | None = None
    density_kg_m3: Positive | None = None
    specific_heat_j_kg_k: Positive | None = None
    tqc: NonNegative | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        needed = ["youngs_modulus_mpa", "poisson_ratio", "density_kg_m3", "specific_heat_j_kg_k"]
        if self.void:
            if given := [k for k in [*needed, "hardening", "tqc"] if getattr(self, k) is not None]:
                raise ValueError(f"a void has no material, so remove {', '.join(given)}")
        elif missing := [key for key in needed if getattr(self, key) is None]:
            raise ValueError(f"missing {', '.join(missing)}")
        return self


class Study(Section):
    """A resolved study: it refers to no other file. `name` is the file's stem."""

    name: str
    microstructure: Microstructure = Microstructure()
    load: Load = Load()
    heat: Heat = Heat()
    solver: Solver = Solver()
    phase: Annotated[tuple[Phase, ...], Field(min_length=1, max_length=MAX_PHASES)]

    @property
    def precision(self) -> str:
        """The precision in which solves start: float64 if float32's round-off could add up."""
        round_off = 1e-7 * len(self.load.strain) * self.load.increments
        return "float64" if round_off > self.solver.tolerance else self.solver.precision

    def replace(self, **sections: Any) -> "Study":
        """A validated copy with some keys changed: `study.replace(load={"component": "xy"})`."""
        data = self.model_dump()
        for key, value in sections.items():
            data[key] = {**data[key], **value} if isinstance(value, dict) else value
        return Study.model_validate(data)

    def check_tqc(self, tqc: float) -> None:
        """Raise `ValueError` if, with β1 = `tqc`, some phase's β would pass `heat.max_tqc`."""
        largest = max(tqc if p.tqc is None else p.tqc for p in self.phase if not p.void)
        peak = largest * self.heat.growth(self.load.strain).max()
        if peak > self.heat.max_tqc:
            raise ValueError(
                f"the Taylor–Quinney coefficient would reach {peak:.4g}, past "
                f"{self.heat.max_tqc:g}; lower tqc or heat.tqc_slope, or raise heat.max_tqc"
            )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if all(phase.void for phase in self.phase):
            raise ValueError("every phase is void")
        if self.heat.tqc_slope and load.reverses(self.load.strain):
            raise ValueError("heat.tqc_slope must be 0 when the load reverses")
        self.check_tqc(self.heat.tqc[1])
        labelled = [phase.labels for phase in self.phase if phase.labels]
        if 0 < len(labelled) < len(self.phase):
            raise ValueError("give `labels` for every phase or for none")
        labels, counts = np.unique([label for own in labelled for label in own], return_counts=True)
        if (counts > 1).any():
            raise ValueError(f"label {labels[counts > 1][0]} is given more than once")
        return self


def voxel_size(study: Study) -> tuple[float, float, float]:
    """The voxel edges in mm where no image has a say: the study's, or else 1 mm."""
    return study.microstructure.voxel_size_mm or (1.0, 1.0, 1.0)
