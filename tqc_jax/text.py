"""Text files that people and spreadsheets have saved."""

import json
from pathlib import Path

from tqc_jax.errors import InputError


def read_lines(path: Path) -> list[str]:
    """The lines of a Unicode file. Another encoding garbles only letters outside ASCII."""
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    data = path.read_bytes()
    text = data.decode(json.detect_encoding(data), errors="replace")
    if "\0" in text:
        raise InputError(f"{path} is not a text file; save it as CSV or plain text")
    return text.splitlines()
