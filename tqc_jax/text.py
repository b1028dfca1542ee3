"""Users' files: reading their text, and naming them in messages."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from tqc_jax.errors import InputError


def read_lines(path: Path) -> list[str]:
    """The lines of a Unicode file. Another encoding garbles only letters outside ASCII."""
    if not path.is_file():
        raise InputError("no such file")
    data = path.read_bytes()
    text = data.decode(json.detect_encoding(data), errors="replace")
    if "\0" in text:
        raise InputError("this is not a text file; save it as plain text, or a table as CSV")
    return text.splitlines()


@contextlib.contextmanager
def naming(place: str | Path) -> Iterator[None]:
    """Put the name of a file, or of a place in it, before any message about its content."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def beside(file: Path, reference: str) -> Path:
    """The path that one file gives for another, also as Windows writes it."""
    return file.parent / Path(reference.replace("\\", "/")).expanduser()
