"""One sentence for what validation found wrong in a study."""

import difflib
from collections.abc import Iterator, Sequence
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

# Keys that only a study file has. They are resolved before validation.
_FILE_KEYS = {"phase": ("material_file", "material_name")}
# pydantic puts the form of a value that has several into the error's location.
_FORMS = ("rows", "number", "voce", "swift", "johnson-cook", "perzyna")


def explain(error: ValidationError, root: type[BaseModel]) -> str:
    # A misspelt key also leaves the right one missing; the misspelling is the cause.
    problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    path, unknown = problem["loc"], problem["type"] == "extra_forbidden"
    inner = path[:-1] if unknown else path
    location = [at for at in inner if at not in _FORMS] + list(path[len(inner) :])
    where = "".join(f"[{at + 1}]" if isinstance(at, int) else f".{at}" for at in location)[1:]
    if unknown:
        return f"unknown key {where}; the nearest known one is {_nearest(path, root)}"
    if problem["type"] == "missing":
        return "a study needs a [[phase]]" if where == "phase" else f"{where} is missing"
    if problem["type"] == "value_error":
        cause = str(problem["ctx"]["error"])
        return f"{where}: {cause}" if where else cause
    cause = problem["msg"].removeprefix("Input ").replace("tuple", "list")
    return f"{where} {cause}, not {problem['input']!r:.60}"


def _nearest(location: Sequence[Any], root: type[BaseModel]) -> str:
    *parents, key = (at for at in location if isinstance(at, str))
    models = [root]
    for parent in parents:
        if parent in _FORMS:
            models = [m for m in models if parent in get_args(m.model_fields["law"].annotation)]
            continue
        fields = [model.model_fields[parent] for model in models if parent in model.model_fields]
        models = [model for field in fields for model in _models(field.annotation)]
    own = [name for model in models for name in model.model_fields]
    own += _FILE_KEYS.get(parents[-1] if parents else "", ())
    if key.lower() not in own and len(parents) < 2:
        for name, field in root.model_fields.items():
            if any(key.lower() in model.model_fields for model in _models(field.annotation)):
                return f"{key.lower()} under [{name}]"
    return difflib.get_close_matches(key.lower(), own, n=1, cutoff=0)[0] if own else "none"


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models(argument)
