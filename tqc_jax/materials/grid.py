"""The rows and cells of a text file or a workbook."""

import csv
import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from tqc_jax.errors import InputError
from tqc_jax.files.inputs import note
from tqc_jax.files.text import read_lines
from tqc_jax.materials.cells import NUMBER
from tqc_jax.materials.headings import BRACKETS, Heading
from tqc_jax.materials.units import parse_unit

MAX_BYTES = 100_000_000
_MAX_LINE = 20_000
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SEPARATORS = "\t;| ,"  # on a tie the comma loses, since it may be a decimal mark
_WORD = re.compile(rf'"[^"]*"|{BRACKETS}|\S+(?: +{BRACKETS})?')


class CellTable(NamedTuple):
    name: str  # a worksheet's; empty for text
    rows: list[list[str]]
    separator: str | None = None


def read_grids(path: Path) -> list[CellTable]:
    """A text file's one grid, or one for each sheet of a workbook."""
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise InputError(f"the file has over {MAX_BYTES // 10**6} MB; export fewer points")
    if path.suffix.lower() in _WORKBOOKS and path.is_file():
        return _worksheets(path)
    lines = [_commented(_plain(line)) for line in read_lines(path)]
    if max(map(len, lines), default=0) > _MAX_LINE:
        raise InputError(f"a line has over {_MAX_LINE} characters; give one point a row")
    separator = max(_SEPARATORS, key=lambda separator: _fit(lines, separator))
    rows = [_split(line, separator) for line in lines]
    if separator == " ":
        widths = Counter(len(row) for row in rows if numeric(row)).most_common(1)
        rows = [
            _headings(line, row, widths[0][0]) if widths and row and not numeric(row[:1]) else row
            for line, row in zip(lines, rows, strict=True)
        ]
    return [CellTable("", rows, separator)]


def numeric(row: list[str]) -> tuple[int, ...]:
    """The places of a row's numbers."""
    return tuple([index for index, cell in enumerate(row) if NUMBER.fullmatch(cell)])


def _worksheets(path: Path) -> list[CellTable]:
    import python_calamine

    note(path)
    try:
        with path.open("rb") as file, python_calamine.load_workbook(file) as book:
            sheets = [
                book.get_sheet_by_name(sheet.name, load_merged_cells=False)
                for sheet in book.sheets_metadata
                if sheet.typ == python_calamine.SheetTypeEnum.WorkSheet
            ]
    except python_calamine.CalamineError as error:
        raise InputError(
            f"this is no readable workbook ({error}); if it is text, name it .txt"
        ) from None
    grids = []
    for sheet in sheets:
        rows = sheet.to_python(skip_empty_area=False)
        grids.append(CellTable(sheet.name, [[_text(cell) for cell in row] for row in rows]))
    return grids


def _text(cell: object) -> str:
    return f"{cell:.15g}" if isinstance(cell, float) else _plain(str(cell)).strip()


def _plain(text: str) -> str:
    """Text with plain blanks, minus signs, ² and µ."""
    return unicodedata.normalize("NFKC", text).replace("−", "-")


def _commented(line: str) -> str:
    """MATLAB starts a comment with the sign that is also a unit."""
    is_comment = re.match(r"% *\w", line) and any(Heading(word).named for word in line.split())
    return f"#{line[1:]}" if is_comment else line


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [cell.strip('"') for cell in _WORD.findall(re.sub(r"^# +", "#", line.strip()))]
    cells = next(csv.reader([line], delimiter=separator)) if '"' in line else line.split(separator)
    return [cell.strip().strip('"').lstrip("'").strip() for cell in cells]


def _fit(lines: list[str], separator: str) -> tuple[int, int]:
    """How well a separator suits: rows with numbers in the same places, and little else."""
    sample = (_split(line, separator) for line in lines[:300] + lines[300:][-300:])
    rows = [(row, at) for row in sample if len(at := numeric(row)) > 1]
    alike = max(Counter(at for _, at in rows).values(), default=0)
    return alike, -sum(sum(map(bool, row)) - len(at) for row, at in rows)


def _headings(line: str, words: list[str], width: int) -> list[str]:
    """A line of text above columns that blanks separate. Headings hold blanks themselves."""
    if len(words) == width or len(numeric(words)) > 1:
        return words
    spaced = re.split(r" {2,}", line.strip())
    if len(spaced) == width:
        return spaced
    # Each heading ends with its quantity, or with the unit after it.
    groups = [words[0]]
    for word in words[1:]:
        ended = Heading(groups[-1]).named or re.search(BRACKETS, groups[-1])
        if ended and (Heading(word).named or not (word == "/" or parse_unit(word))):
            groups.append(word)
        else:
            groups[-1] += f" {word}"
    return groups if len(groups) == width else [line.strip()]
