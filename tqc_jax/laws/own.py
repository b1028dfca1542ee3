"""Descriptions of users' laws, made from their classes."""

import inspect
import math
import typing
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import create_model

from tqc_jax.errors import InputError
from tqc_jax.keys.section import AnyCase, Number, Section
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

if TYPE_CHECKING:
    from fem.laws import Law, State
    from tqc_jax.abaqus.problem import DeckProblem

Lattice = Annotated[Literal["fcc", "bcc", "hcp"], AnyCase]
_ARRAY = tuple[Number, ...] | tuple[tuple[Number, ...], ...]
# A solve keeps each number of a Gauss point's state or tangent in so many bytes a voxel.
_BYTES_PER_NUMBER, _TANGENT_NUMBERS = Memory(80, 180), 21
# An exclusive bound keeps a calibration at this share of the range, or of 1, from it.
_MARGIN = 1e-9


class Given(Description):
    """A law that Python code has put into a phase as an object. No file can hold it."""

    def law(self, keys: PhaseData) -> "Law":
        return keys["law"]

    def arrays(self, keys: PhaseData, others: Iterable[PhaseData], finite: bool) -> "Law":
        import jax
        from jax.typing import ArrayLike

        law, name = self.law(keys), self.phase.name
        if isinstance(law, type):
            raise InputError(f"the law of {name} must be {law.__name__}(...), not the class itself")
        for method in ("initial", "stiffness", "update"):
            if not callable(getattr(law, method, None)):
                raise InputError(f"the law of {name} has no method {method}")
        if not all(isinstance(leaf, ArrayLike) for leaf in jax.tree.leaves(law)):
            raise InputError(f"the law of {name} must be a NamedTuple or another pytree of numbers")
        return law

    def is_parameter(self, path: KeyPath) -> bool:
        return path[0] != "law"

    @property
    def lattice(self) -> str | None:
        return getattr(self.phase.law, "lattice", None)

    @property
    def timed_key(self) -> str | None:
        return "law" if getattr(self._own, "needs_time", False) else None

    @property
    def has_yield_surface(self) -> bool:
        return hasattr(self._own, "utilisation")

    @property
    def field_names(self) -> tuple[str, ...]:
        import jax

        if not hasattr(self._own, "fields"):
            return ()
        return tuple(jax.eval_shape(lambda law: law.fields(_virgin(law)), self._own))

    @property
    def memory(self) -> Memory:
        import jax

        internal = jax.eval_shape(lambda law: law.initial(), self._own)
        numbers = _TANGENT_NUMBERS + sum(leaf.size for leaf in jax.tree.leaves(internal))
        return Memory._make(numbers * each for each in _BYTES_PER_NUMBER)

    def abaqus_card(self, keys: PhaseData, problem: "DeckProblem", program: str) -> Iterable[str]:
        law: Any = self.law(keys)
        if program != "abaqus" or not hasattr(law, "abaqus_card"):
            raise InputError(f"a deck cannot hold {self.phase.name}.law, which is Python code")
        return law.abaqus_card().splitlines()

    @property
    def _own(self) -> Any:
        return self.arrays(dict(self.phase), (), False)


class _Tabled(Description):
    """What a table of `law` tells by itself, so that a stored study says the same without the law.

    The keys `lattice` and `yield_mpa` mean the same in every law.
    """

    @property
    def lattice(self) -> str | None:
        return self.phase.law.get("lattice")

    @property
    def strength_mpa(self) -> float | None:
        strength = self.phase.law.get("yield_mpa")
        return strength if isinstance(strength, float) else None

    @property
    def flow_rows(self) -> tuple[tuple[float, float], ...]:
        return ((self.strength_mpa, 0.0),) if self.strength_mpa else ()


class Absent(_Tabled):
    """A law that a stored study names, and that is not registered here."""

    takes = ELASTIC_KEYS

    def arrays(self, keys: PhaseData, others: Iterable[PhaseData], finite: bool) -> "Law":
        raise InputError(
            f"solving {self.phase.name} needs its law {self.phase.law['name']}: "
            "give its file as --laws FILE.py, or import it"
        )


class Named(_Tabled, Given):
    """A registered class, whose fields are filled from the phase's keys."""

    cls: ClassVar[type]
    elastic_fields: ClassVar[tuple[str, ...]]  # those of the type `Isotropic`

    def law(self, keys: PhaseData) -> "Law":
        given = {key: value for key, value in keys["law"].items() if key not in ("name", "lattice")}
        numbers = {k: to_array(v) if isinstance(v, tuple | list) else v for k, v in given.items()}
        return self.cls(**numbers, **{name: isotropic(keys) for name in self.elastic_fields})

    def is_parameter(self, path: KeyPath) -> bool:
        return True

    def range_of(self, path: KeyPath, free: Collection[KeyPath]) -> Range:
        """The bounds that the field is annotated with. Without any, a number keeps its sign."""
        if path[0] != "law" or self.table_keys is None:
            return plain_range(path)
        rules = self.table_keys.model_fields[str(path[1])].metadata
        bounds = {
            k: getattr(r, k) for r in rules for k in ("gt", "ge", "lt", "le") if hasattr(r, k)
        }
        if not bounds:
            negative = np.array(self.phase.law[path[1]]).item(*map(int, path[2:])) < 0
            bounds = {"le" if negative else "ge": 0}
        low = max(bounds.get("ge", -math.inf), bounds.get("gt", -math.inf) + _MARGIN)
        high = min(bounds.get("le", math.inf), bounds.get("lt", math.inf) - _MARGIN)
        return Range(low, high, plain_range(path).size)


def described(cls: type) -> type[Description]:
    """The description of a law's class: each field of it is a key, with its default and bounds."""
    from fem.laws import Isotropic

    hints = typing.get_type_hints(cls, include_extras=True)
    keys: dict[str, Any] = {}
    for name, field in inspect.signature(cls).parameters.items():
        if name in ("name", "lattice"):
            raise ValueError(
                f"{cls.__name__} cannot have a field `{name}`: the study uses that key"
            )
        if (hint := hints.get(name, float)) is not Isotropic:
            kind, *rules = typing.get_args(hint) if hasattr(hint, "__metadata__") else [hint]
            checked = Number if kind in (float, int) else _ARRAY
            default = ... if field.default is field.empty else field.default
            keys[name] = Annotated[checked, *rules] if rules else checked, default
    keys["lattice"] = Lattice | None, getattr(cls, "lattice", None)
    elastic = tuple(name for name, hint in hints.items() if hint is Isotropic)
    attributes = {
        "cls": cls,
        "elastic_fields": elastic,
        "needs": ELASTIC_KEYS if elastic else (),
        "table_keys": create_model(cls.__name__, __base__=Section, **keys),
    }
    return type(cls.__name__, (Named,), attributes)


def _virgin(law: "Law") -> "State":
    import jax.numpy as jnp

    from fem.laws import State

    return State(jnp.zeros(6), jnp.zeros(()), law.initial())
