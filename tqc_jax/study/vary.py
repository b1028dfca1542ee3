"""The study's `[vary]`: ranges of parameters, from which a dataset draws each sample's values."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BeforeValidator

from tqc_jax.errors import InputError
from tqc_jax.keys.section import Number
from tqc_jax.messages import listed
from tqc_jax.study import names

# Of one phase's parameters, with those of heat and load, so many are tried in every combination.
_MOST_COMBINED = 10


def _flat(table: Any) -> Any:
    """TOML nests a dotted name that has no quotes."""
    if not isinstance(table, Mapping):
        return table
    flat: dict[str, Any] = {}
    for name, value in table.items():
        inner = _flat(value) if isinstance(value, Mapping) else None
        flat |= {f"{name}.{key}": part for key, part in inner.items()} if inner else {name: value}
    return flat


def _is_range(ends: tuple[float, ...]) -> tuple[float, ...]:
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise ValueError(f"needs a range [low, high], not {list(ends)}")
    return ends


Vary = Annotated[
    dict[str, Annotated[tuple[Number, ...], AfterValidator(_is_range)]], BeforeValidator(_flat)
]


def own_value(data: dict[str, Any], name: str) -> float:
    """The one number that a name has in a study's data; for `heat.tqc`, its range's middle."""
    path = names.locate(data, name)
    timing = path[0] == "load" and path[-1] in ("strain_rate_per_s", "duration_s")
    if not (timing or path[0] in ("phase", "heat")) or path[-1] == "max_tqc":
        raise InputError(
            f"{name} cannot vary: only the phases' and the heat's numbers can, "
            "and the load's strain_rate_per_s and duration_s"
        )
    if path[:2] == ["heat", "tqc"]:
        if path[2:]:
            raise InputError(f"vary heat.tqc as a whole, not {name}")
        return float(np.mean(data["heat"]["tqc"]))
    value: Any = data
    reached = 0
    try:
        for key in path:
            if value[key] is None:
                break
            value, reached = value[key], reached + 1
    except (KeyError, IndexError, TypeError):
        pass
    if reached == len(path) and isinstance(value, float):
        return value
    nearest = name.rsplit(".", len(path) - reached)[0]
    there = [own for own, _ in names.numbers(value, nearest)]
    raise InputError(
        f"{name} is not one number that the study gives"
        + (f"; there are {listed(there)}" if there else "")
    )


def corners(data: dict[str, Any]) -> Iterator[list[float]]:
    """The extreme combinations of a study's ranges, after a check of their names.

    A rule ties a phase only to itself and to heat and load, so the phases go through theirs
    side by side.
    """
    paths: dict[tuple[str | int, ...], str] = {}
    for name in data["vary"]:
        own_value(data, name)
        if (first := paths.setdefault(tuple(names.locate(data, name)), name)) != name:
            raise InputError(f"{first} and {name} are the same number")
    owners = [path[1] if path[0] == "phase" else None for path in paths]
    taken, bits = Counter[Any](), []
    for owner in owners:
        bits.append((taken[owner] + (0 if owner is None else owners.count(None))) % _MOST_COMBINED)
        taken[owner] += 1
    for corner in range(2 << max(bits)) if bits else ():
        yield [
            ends[corner >> bit & 1] for ends, bit in zip(data["vary"].values(), bits, strict=True)
        ]


def draw(vary: Vary, seed: int, index: int) -> np.ndarray:
    """Sample `index`'s values: a point of a scrambled Sobol sequence, of which each beginning
    fills the ranges evenly."""
    if not vary:
        return np.empty(0)
    from scipy.stats import qmc

    sequence = qmc.Sobol(len(vary), rng=np.random.default_rng([seed, 0, 2]))
    if index:
        sequence.fast_forward(index)
    low, high = np.transpose(list(vary.values()))
    return low + (high - low) * sequence.random(1)[0]
