"""The study's `[microstructure]`."""

import math
from collections import Counter
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from tqc_jax.keys.section import (
    AnyCase,
    Ascending,
    Count,
    Fraction,
    Number,
    Positive,
    Section,
    repeated,
)

Direction = Annotated[Literal["x", "y", "z", "-x", "-y", "-z"], AnyCase]


def _orientation_rows(rows: Any) -> tuple[tuple[Any, ...], ...]:
    """Rows of label, φ1, Φ, φ2 and perhaps phase; or, for what is no crystal, label and phase."""
    if isinstance(rows, str):
        raise ValueError("only a study file can name a file here; in Python, give the rows")
    if not isinstance(rows, list | tuple) or not rows:
        raise ValueError("needs a path, or rows of [label, phi1_deg, Phi_deg, phi2_deg]")
    checked = tuple(map(_orientation_row, rows))
    label, times = Counter(row[0] for row in checked).most_common(1)[0]
    if times > 1:
        raise ValueError(f"label {label} has {times} rows")
    if len({len(row) == 4 for row in checked}) > 1:
        raise ValueError("give a phase in every row or in none")
    return checked


def _orientation_row(row: Any) -> tuple[Any, ...]:
    if isinstance(row, list | tuple) and len(row) in (2, 4, 5):
        label, *angles = row[:1] if len(row) == 2 else row[:4]
        phase = row[1 + len(angles) :]
        if all(isinstance(n, int | float) and math.isfinite(n) for n in (label, *angles)) and all(
            isinstance(n, str) or _is_whole(n) for n in (label, *phase)
        ):
            named = (n if isinstance(n, str) else int(n) for n in phase)
            return (int(label), *map(float, angles), *named)
    raise ValueError(
        f"a row is [label, phi1_deg, Phi_deg, phi2_deg] and perhaps a phase, not {row!r:.60}"
    )


def _is_whole(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) < 2**63 and value % 1 == 0


class Fibre(Section):
    """A texture in which one direction of each crystal lies near one axis of the sample."""

    fibre: tuple[Number, Number, Number]  # in the crystal's Cartesian frame
    axis: Annotated[Literal["x", "y", "z"], AnyCase] = "z"
    spread_deg: Annotated[Number, Field(ge=0, le=45)] = 5.0

    @model_validator(mode="after")
    def _has_a_direction(self) -> Self:
        if not any(self.fibre):
            raise ValueError("fibre is a direction, such as [1, 1, 1]")
        return self


def _texture(value: Any) -> Any:
    if isinstance(value, str) and value.lower() != "random":
        raise ValueError('needs "random" or a table such as { fibre = [1, 1, 1], axis = "z" }')
    return None if isinstance(value, str) else value


class Microstructure(Section):
    """The grid, the ranges from which `tqc_jax.generate` draws, and the grains of an image."""

    voxel_size_mm: Annotated[tuple[Positive, Positive, Positive], repeated(3)] | None = None
    shape: Annotated[tuple[Count, Count, Count], repeated(3)] = (26, 26, 26)
    fraction: Annotated[tuple[Fraction, Fraction], repeated(2), Ascending] = (0.0, 0.15)
    particles: Annotated[tuple[Count, Count], repeated(2), Ascending] | None = None
    diameter_voxels: Annotated[tuple[Positive, Positive], repeated(2), Ascending] = (2.0, 13.0)
    grains: Annotated[tuple[Count, Count], repeated(2), Ascending] | None = None
    texture: Annotated[Fibre | None, BeforeValidator(_texture)] = None  # None is random
    orientations: (
        Annotated[tuple[tuple[Any, ...], ...], BeforeValidator(_orientation_rows)] | None
    ) = None
    euler_axes: tuple[Direction, Direction, Direction] | None = None

    @property
    def euler_frame(self) -> np.ndarray:
        """Rows: the axes to which given Euler angles refer, in the image's x, y and z."""
        axes = self.euler_axes or ("x", "y", "z")
        return np.array([np.eye(3)["xyz".index(a[-1])] * (-1 if "-" in a else 1) for a in axes])

    @model_validator(mode="after")
    def _is_right_handed(self) -> Self:
        if np.linalg.det(self.euler_frame) < 0.5:
            raise ValueError('euler_axes must be right-handed, such as ["-y", "-x", "-z"]')
        return self
