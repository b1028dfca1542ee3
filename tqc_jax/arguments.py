"""Checks of the numbers that functions take from their callers."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from tqc_jax.errors import InputError


def whole_number(noun: str, value: Any, least: int, most: int | None = None) -> int:
    """The value as an `int` within bounds, or an `InputError` that names it by `noun`."""
    bounds = f"from {least} to {most}" if most else f"of at least {least}"
    return _checked(noun, value, Annotated[int, Field(ge=least, le=most)], f"whole number {bounds}")


def positive_number(noun: str, value: Any) -> float:
    kind = Annotated[float, Field(gt=0, allow_inf_nan=False)]
    return _checked(noun, value, kind, "positive number")


def _checked(noun: str, value: Any, kind: Any, wanted: str) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    try:
        return TypeAdapter(kind).validate_python(value, strict=True)
    except ValidationError:
        raise InputError(f"{noun} must be a {wanted}, not {value!r:.60}") from None
