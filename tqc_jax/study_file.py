"""Study files: finding them, reading them, and saying what is wrong in them."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tqc_jax.errors import InputError
from tqc_jax.study import Heat, Load, Microstructure, Phase, Section, Solver, Study

PACKAGED = Path(__file__).parent / "studies"
PACKAGED_NAMES = ("paper", "late-yield")

_SECTIONS: dict[str, type[Section]] = {
    "microstructure": Microstructure,
    "load": Load,
    "heat": Heat,
    "solver": Solver,
    "phase": Phase,
}


def load_study(study: str | Path | Study = "paper") -> Study:
    """Read a TOML study file, or the packaged study `paper` or `late-yield`."""
    if isinstance(study, Study):
        return study
    path = PACKAGED / f"{study}.toml" if study in PACKAGED_NAMES else Path(study)
    if not path.is_file():
        raise InputError(
            f"no study file {path}; the packaged studies are {' and '.join(PACKAGED_NAMES)}"
        )
    try:
        data = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}") from None
    if not isinstance(data.get("phase", []), list):
        raise InputError(f"{path}: start each phase with [[phase]], in double brackets")
    for number, phase in enumerate(data.get("phase", [])):
        if isinstance(phase, dict):
            phase.setdefault("name", f"phase{number}")
    try:
        return Study.model_validate({"name": path.stem, **data})
    except ValidationError as error:
        # A misspelt key also leaves the right one missing; the misspelling is the cause.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise InputError(f"{path}: {_explain(first)}") from None


def write_template(path: str | Path) -> None:
    """Write a commented study to edit. An existing file is never replaced."""
    try:
        with Path(path).open("xb") as file:
            file.write((PACKAGED / "template.toml").read_bytes())
    except FileExistsError:
        raise InputError(f"{path} exists already; choose another name") from None


def _explain(problem: Mapping[str, Any]) -> str:
    location = problem["loc"]
    where = "".join(f"[{at + 1}]" if isinstance(at, int) else f".{at}" for at in location)[1:]
    if problem["type"] == "extra_forbidden":
        return f"unknown key {where}; the nearest known one is {_nearest(location)}"
    if problem["type"] == "missing":
        return f"{where} is missing"
    if problem["type"] == "value_error":
        cause = str(problem["ctx"]["error"])
        return f"{where}: {cause}" if where else cause
    cause = problem["msg"].removeprefix("Input ").replace("tuple", "list")
    return f"{where} {cause}, not {problem['input']!r:.60}"


def _nearest(location: tuple[Any, ...]) -> str:
    key = location[-1].lower()
    own = list(_SECTIONS[location[0]].model_fields if len(location) > 1 else _SECTIONS)
    if key not in own:
        for name, section in _SECTIONS.items():
            if key in section.model_fields:
                return f"{key} under [{name}]"
    return difflib.get_close_matches(key, own, n=1, cutoff=0)[0]
