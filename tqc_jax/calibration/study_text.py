"""A study's file with some new values, and otherwise as its author wrote it."""

import os
from collections.abc import MutableMapping, MutableSequence, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from tqc_jax.errors import InputError
from tqc_jax.files.text import beside, read_lines
from tqc_jax.study import Study
from tqc_jax.study.file import load_study


def rewritten(
    old: Study, new: Study, changed: Sequence[Sequence[str | int]], target: Path, heading: str
) -> str:
    """The text of `new` for a file at `target`. It differs from `old` at the changed paths."""
    data = new.model_dump(mode="json", exclude_none=True)
    data["heat"]["tqc"] = new.heat.tqc[0] if len(set(new.heat.tqc)) == 1 else list(new.heat.tqc)
    if source := _source(old):
        document = tomlkit.parse("\n".join(read_lines(source)) + "\n")
        for path in changed:
            _copy(data, document, path)
        _redirect(document, source, target)
    else:
        del data["name"], data["load"]["strain" if new.load.step else "step"]
        document = tomlkit.item(data)
    comments = ("".join(c for c in line if c.isprintable()) for line in heading.splitlines())
    return "".join(f"# {line}\n" for line in comments) + "\n" + tomlkit.dumps(document)


def _source(study: Study) -> Path | None:
    """The file that still says what the study does."""
    try:
        return study.files[0] if study.files and load_study(study.files[0]) == study else None
    except InputError:
        return None


def _copy(data: Any, document: Any, path: Sequence[str | int]) -> None:
    """Copy one number, or all of a key that the file leaves to a card, a table or a default."""
    key, *rest = path
    held = document[key] if isinstance(key, int) else document.get(key)
    if rest and isinstance(held, MutableSequence if isinstance(rest[0], int) else MutableMapping):
        _copy(data[key], held, rest)
    elif key == "heat":
        document[key] = {rest[0]: data[key][rest[0]]}
    elif isinstance(data[key], dict):
        document[key] = table = tomlkit.inline_table()
        table.update(data[key])
    else:
        document[key] = data[key]


def _redirect(document: Any, source: Path, target: Path) -> None:
    """Keep the files that a study names within its reach from another folder."""
    folder = target.absolute().parent.resolve()
    if folder == source.parent.resolve():
        return
    places = [(document.get("microstructure", {}), "orientations")]
    for phase in document["phase"]:
        places += [(phase, "material_file"), (phase, "hardening"), (phase.get("hardening"), "file")]
    for table, key in places:
        reference = table.get(key) if isinstance(table, MutableMapping) else None
        if isinstance(reference, str) and not Path(reference).expanduser().is_absolute():
            table[key] = Path(
                os.path.relpath(beside(source, reference).resolve(), folder)
            ).as_posix()
