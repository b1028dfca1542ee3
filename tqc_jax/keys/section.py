"""What the study's sections are made of: checked numbers, ranges and choices."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StrictInt


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


def repeated(count: int) -> BeforeValidator:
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
Rows = tuple[tuple[Number, Number], ...]
Ascending = AfterValidator(_ascending)
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
