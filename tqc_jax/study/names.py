"""Parameters' names. A name is a path: `heat.tqc`, `ferrite.backstress.0.1`."""

from collections.abc import Iterator, Mapping
from typing import Any

from tqc_jax.errors import InputError
from tqc_jax.laws import registry
from tqc_jax.study.phase import keys_unused_by

SECTIONS = ("name", "microstructure", "load", "heat", "solver", "phase")


def locate(data: dict[str, Any], name: str) -> list[str | int]:
    """The keys and indices that lead to a name in a study's data. The last key may be new."""
    first, *rest = name.split(".")
    if first == "phase" and rest:
        return locate(data, ".".join(rest)) if not rest[0].isdigit() else _path([first, *rest])
    if first in SECTIONS:
        return _path([first, *rest])
    names = [phase["name"] for phase in data["phase"]]
    # A phase's name may itself hold dots.
    found = [i for i, own in enumerate(names) if f"{name}.".startswith(f"{own}.")]
    if len(found) != 1:
        raise InputError(
            f"{name} names {'several phases' if found else 'no section or phase'}; "
            f"there are {', '.join([*SECTIONS[1:], *names])}"
        )
    return ["phase", found[0], *_path(name[len(names[found[0]]) :].split(".")[1:])]


def assign(data: dict[str, Any], name: str, value: Any) -> None:
    """Set a name in a study's data. A mapping changes only the keys that it has."""
    *parents, last = locate(data, name)
    try:
        node: Any = data
        for key in parents:
            node[key] = list(node[key]) if isinstance(node[key], tuple) else node[key]
            node = node[key]
        old = node.get(last) if isinstance(node, dict) else node[last]
    except (KeyError, IndexError, TypeError):
        raise InputError(f"the study has nothing named {name}") from None
    # Naming a law replaces the old one, with all its keys.
    is_law = parents[:-1] == ["phase"] and last == "law"
    naming = "name" if is_law else "law"
    if isinstance(value, Mapping) and old and not isinstance(value.get(naming), str):
        for key in sorted(value, key=lambda key: key != "law"):
            assign(data, f"{name}.{key}", value[key])
        return
    node[last] = value
    if is_law and value is not None:
        node.update(dict.fromkeys(keys_unused_by(registry.chosen_by(value))))
    if parents == ["load"] and last in ("strain", "step") and value:
        node["step" if last == "strain" else "strain"] = ()


def numbers(value: Any, name: str) -> Iterator[tuple[str, float]]:
    """Each real number at or below a name, with its own name."""
    if isinstance(value, float):
        yield name, value
    elif isinstance(value, dict | list | tuple):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from numbers(part, f"{name}.{key}")


def _path(parts: list[str]) -> list[str | int]:
    return [int(part) if part.isdigit() else part for part in parts]
