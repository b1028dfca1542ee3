"""Some of a study's numbers as a vector, and the solver's arrays as a function of it."""

import copy
import difflib
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fem.load import LoadPath
from fem.problem import Parameters, cast
from tqc_jax.errors import InputError
from tqc_jax.images import Cell
from tqc_jax.messages import listed
from tqc_jax.simulation import model
from tqc_jax.study import Study, names

Path = tuple[str | int, ...]


class Number(NamedTuple):
    name: str
    path: Path  # in the study's data
    value: float

    @property
    def address(self) -> str:
        """A name that holds whatever the phases are called."""
        return ".".join(map(str, self.path))

    @property
    def in_table(self) -> bool:
        return len(self.path) == 5 and self.path[2] in ("hardening", "softening", "tqc")

    @property
    def is_argument(self) -> bool:
        """Whether it is a table's plastic strain or temperature."""
        return self.in_table and self.path[4] == 1


def select(study: Study, wanted: str | Sequence[str] | None = None) -> list[Number]:
    """The numbers at or below some names, once each; by default, those of all phases and the heat.

    `heat.tqc` is one number, the middle of the study's range.
    """
    data = _data(study)
    phases = [phase.name for phase in study.phase]
    # Where phases share a name, only their places tell them apart.
    owners = [
        n if phases.count(n) == 1 and n not in names.SECTIONS else f"phase.{i}"
        for i, n in enumerate(phases)
    ]
    known = [
        Number(name, path, value)
        for owner, keys in zip([*owners, "heat"], [*data["phase"], data["heat"]], strict=True)
        for name, value in names.numbers(keys, owner)
        if _is_parameter(path := tuple(names.locate(data, name)), study)
    ]
    if wanted is None:
        return known
    found: list[Number] = []
    for name in wanted.split(",") if isinstance(wanted, str) else wanted:
        if not isinstance(name, str):
            raise InputError(f"a parameter's name is text, such as heat.tqc, not {name!r}")
        if name := name.strip():
            path = tuple(names.locate(data, name))
            below = [number for number in known if number.path[: len(path)] == path]
            found += below or _refuse(name, known)
    if not found:
        raise InputError("name at least one parameter, such as heat.tqc")
    return list(dict.fromkeys(found))


def _data(study: Study) -> dict[str, Any]:
    data = study.to_data()
    data["heat"]["tqc"] = float(np.mean(study.heat.tqc))
    return data


def _is_parameter(path: Path, study: Study) -> bool:
    """Not so a limit, the zero at which a table starts, nor what a law holds fixed."""
    if path[0] != "phase":
        return path[-1] != "max_tqc"
    phase = study.phase[int(path[1])]
    starts_table = path[2:] in (("hardening", 0, 1), ("tqc", 0, 1), ("softening", 0, 1))
    if starts_table and getattr(phase, str(path[2]))[0][1] == 0:
        return False
    return phase.description.is_parameter(path[2:])


def _refuse(name: str, known: list[Number]) -> Any:
    every = [number.name for number in known]
    near = difflib.get_close_matches(name, every, 4, 0.5) or every
    raise InputError(
        f"{name} is no number of a phase or of the heat that the study gives; it needs a value "
        f"there to start from. There are {listed(near)}"
    )


def replaced(study: Study, numbers: Sequence[Number], values: Any) -> Study:
    """The study with other values, validated."""
    pairs = zip(numbers, np.asarray(values, float).tolist(), strict=True)
    return study.replace({number.address: value for number, value in pairs})


class Problem:
    """A cell under a study, in which some numbers are left open."""

    def __init__(
        self, cell: Cell, study: Study, numbers: Sequence[Number], thermal: bool = True
    ) -> None:
        self.cell, self.study, self.numbers, self.thermal = cell, study, numbers, thermal
        self.values = np.array([number.value for number in numbers])
        self._data = _data(study)
        self.frames = self._parameters(self._data)[1]
        # With a slope of 1, the factor on the heat is 1 + |ε|.
        sloped = study.model_copy(update={"heat": study.heat.model_copy(update={"tqc_slope": 1.0})})
        self._load = model.to_load(sloped)

    def arrays(self, values: Array) -> tuple[Parameters, LoadPath]:
        """The solver's arguments, in the precision of the values. JAX must be tracing those."""
        data = copy.deepcopy(self._data)
        for number, value in zip(self.numbers, values, strict=True):
            names.assign(data, number.address, value)
        increments = cast(self._load.increments, values.dtype)
        growth = 1 + data["heat"]["tqc_slope"] * (increments.growth - 1)
        parameters = jax.tree.map(jnp.asarray, cast(self._parameters(data)[0], values.dtype))
        return parameters, self._load._replace(increments=increments._replace(growth=growth))

    def _parameters(self, data: dict[str, Any]) -> tuple[Parameters, np.ndarray | None]:
        return model.to_parameters(
            self.study, self.cell, data["heat"]["tqc"], data, self.thermal or None
        )


def heat_capacity(parameters: Parameters) -> Array:
    """Σ ρc over the voxels, by which a record's `warmth` gives the mean rise."""
    assert parameters.thermal
    return jnp.sum(
        jnp.where(parameters.phase >= 0, parameters.thermal.media.capacity[parameters.phase], 0)
    )
