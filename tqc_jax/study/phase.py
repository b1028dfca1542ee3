"""The study's `[[phase]]`: one material, with its law and its thermal data."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    StrictBool,
    StrictInt,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from tqc_jax.keys.messages import explain
from tqc_jax.keys.section import Number, Positive, Section
from tqc_jax.laws import Description, PackagedKeys, describe, registry
from tqc_jax.laws.curves import Coefficient

_HEAT_CAPACITY = ("density_kg_m3", "specific_heat_j_kg_k")


class _Identity(Section):
    name: str
    labels: Annotated[tuple[StrictInt, ...], Field(min_length=1)] | None = None
    void: StrictBool = False


class Phase(PackagedKeys, _Identity):
    """One material. A void has no properties; a phase with only moduli is elastic."""

    # A table with the name and the keys of a user's law; or, from Python, the law itself.
    law: Any = Field(None, exclude_if=lambda value: not isinstance(value, dict))
    density_kg_m3: Positive | None = None
    specific_heat_j_kg_k: Positive | None = None
    conductivity_w_m_k: Positive | None = None
    thermal_expansion_per_k: Number | None = None
    tqc: Coefficient | None = None

    @property
    def description(self) -> Description:
        """What there is to know of the phase's law."""
        return describe(self)

    @property
    def is_plastic(self) -> bool:
        return self.description.is_plastic

    @property
    def lattice(self) -> str | None:
        """Its lattice, if the phase has grains with orientations."""
        return self.description.lattice

    def _given(self, *keys: str) -> list[str]:
        return [key for key in keys if getattr(self, key) is not None]

    @field_validator("law")
    @classmethod
    def _is_a_known_law(cls, value: Any, info: ValidationInfo) -> Any:
        """A table gets its law's defaults. That of a stored study stays as it is."""
        if not isinstance(value, Mapping):
            if value is None or hasattr(value, "update"):
                return value
            value = {}
        if not isinstance(name := value.get("name"), str):
            raise ValueError(
                "needs a table with a name; a named curve such as voce goes under `hardening`"
            )
        if info.context and info.context["stored"]:
            return {key: _frozen(part) for key, part in value.items()}
        if not (description := registry.named(name)):
            known = f"; there are {', '.join(registry.names())}" * bool(registry.names())
            raise ValueError(f"no law is named {name}: give its file as --laws FILE.py{known}")
        keys = description.table_keys or Section
        try:
            checked = keys.model_validate({k: v for k, v in value.items() if k != "name"})
        except ValidationError as error:
            raise ValueError(explain(error, keys)) from None
        return {"name": name} | checked.model_dump(exclude_none=True)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.void:
            material = [key for key in Phase.model_fields if key not in _Identity.model_fields]
            if given := self._given(*material):
                raise ValueError(f"a void has no material, so remove {', '.join(given)}")
            return self
        own = self.description
        unused = self._given(*keys_unused_by(type(own)))
        if unused and own.key:
            raise ValueError(f"`{own.key}` takes the place of {', '.join(unused)}")
        if missing := [key for key in (*own.needs, *_HEAT_CAPACITY) if getattr(self, key) is None]:
            raise ValueError(f"missing {', '.join(missing)}")
        if not own.is_plastic and (idle := unused + self._given(*own.takes)):
            raise ValueError(f"{idle[0]} acts on plastic flow, but the phase has no hardening")
        if len(self._given("tqc", "stored_share")) == 2:
            raise ValueError("give tqc or stored_share, not both")
        return self


def keys_unused_by(law: type[Description]) -> list[str]:
    """The keys of the packaged laws that mean nothing to one law."""
    return [
        key for key in PackagedKeys.model_fields if key not in (law.key, *law.needs, *law.takes)
    ]


def _frozen(value: Any) -> Any:
    """JSON's lists as the tuples that validation gives."""
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value
