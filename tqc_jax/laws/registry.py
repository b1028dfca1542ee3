"""The laws by name: registering one, finding a phase's, and sending a user's to other processes."""

import contextlib
import functools
import importlib.machinery
import importlib.metadata
import importlib.util
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from tqc_jax.laws import own
from tqc_jax.laws.description import Description

Class = TypeVar("Class", bound=type)
ENTRY_POINTS = "tqc_jax.laws"
_descriptions: dict[str, type[Description]] = {}
_classes: dict[str, type] = {}  # as they were decorated


def law(name: str) -> Callable[[Class], Class]:
    """A decorator that lets a phase say `law = { name = "…", … }`.

    The class is a law for the solver, whose fields become the keys: see the manual's page on laws.
    For full control it may be a `Description` instead. A second law of one name replaces the first.
    """

    def register(cls: Class) -> Class:
        if name in _descriptions and _descriptions[name].key != "law":
            raise ValueError(f"{name} is a packaged law; choose another name")
        description = cls if issubclass(cls, Description) else own.described(cls)
        description.name = name
        _descriptions[name], _classes[name] = description, cls
        return cls

    return register


def named(name: str) -> type[Description] | None:
    """The law that `law.name` may choose: a registered one, or one that a package offers."""
    if name not in _descriptions:
        for entry in importlib.metadata.entry_points(group=ENTRY_POINTS, name=name):
            law(name)(entry.load())
    found = _descriptions.get(name)
    return found if found and found.key == "law" else None


def names() -> list[str]:
    """Those that `law.name` may choose."""
    offered = importlib.metadata.entry_points(group=ENTRY_POINTS).names
    return sorted({*offered, *(name for name, d in _descriptions.items() if d.key == "law")})


def chosen_by(value: Any) -> type[Description]:
    """The description of a phase's `law`: a table of keys, or a Python object."""
    if isinstance(value, Mapping):
        return named(str(value.get("name"))) or own.Absent
    return own.Given


def describe(phase: Any) -> Description:
    """The law of a phase. Of the packaged ones whose key it has, that which needs fewest others."""
    if phase.law is not None:
        return chosen_by(phase.law)(phase)
    chosen = [
        d for d in _descriptions.values() if d.key not in (None, "law") and getattr(phase, d.key)
    ]
    return min(chosen, key=lambda d: len(d.needs), default=_descriptions["elastic"])(phase)


def load_file(path: str | Path) -> None:
    """Run a Python file, which registers its laws."""
    name = f"tqc_laws_{len(sys.modules)}"
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    sys.modules[name] = module = importlib.util.module_from_spec(
        importlib.machinery.ModuleSpec(name, loader)
    )
    loader.exec_module(module)


def packed(descriptions: Iterable[Description]) -> bytes:
    """The code of the users' laws among some, for `unpack` in a process that lacks their files."""
    import cloudpickle

    classes = {d.name: _classes[d.name] for d in descriptions if d.key == "law"}
    with contextlib.ExitStack() as stack:
        for module in {sys.modules.get(cls.__module__) for cls in classes.values()} - {None}:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return cloudpickle.dumps(classes)


@functools.lru_cache(maxsize=1)
def unpack(code: bytes) -> None:
    """Register what `packed` gave. The same code is read once, so that it is compiled once."""
    import cloudpickle

    for name, cls in cloudpickle.loads(code).items():
        law(name)(cls)
