"""The tables in a file: columns of numbers among titles, results, headers and footers."""

import re
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tqc_jax.errors import InputError
from tqc_jax.materials.cells import decimal_marks, parse_cells
from tqc_jax.materials.grid import CellTable, numeric, read_grids
from tqc_jax.materials.headings import BRACKETS, Heading
from tqc_jax.materials.units import parse_unit

_COMMENT = re.compile(r"\*\*|//|#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's #DIV/0!
_SUMMARY = re.compile(r" *(total|sum|mean|average|max|min)\b", re.IGNORECASE)
_TEXT = re.compile(r"(?!(nan?|n/a|inf(inity)?)$)[^\W\d]", re.IGNORECASE)
_MINOR = 0.2  # of the longest table's rows: a shorter one holds results or settings

Row = list[str]
Header = tuple[Heading, ...]


class Column(NamedTuple):
    heading: Heading
    values: np.ndarray  # NaN for a cell that is no number
    cells: list[str]


class Sheet(NamedTuple):
    name: str  # of its worksheet; empty for text
    columns: list[Column]  # those that hold numbers
    lines: list[int]  # each row's line in the file
    preamble: list[str]  # the lines of text above the rows, without the header

    def check_filled(self, *columns: Column, rows: np.ndarray | None = None) -> None:
        """Refuse a cell that is no number, in all rows or in those of a mask."""
        for column in columns:
            if (bad := np.flatnonzero(~np.isfinite(column.values) & (rows is None or rows))).size:
                found = repr(column.cells[bad[0]]) if column.cells[bad[0]] else "an empty cell"
                raise InputError(f"line {self.lines[bad[0]]} has {found} in place of a number")


def read_sheets(path: Path, worksheet: str | int | None = None) -> list[Sheet]:
    """The tables of a file, or of one worksheet, which is given by name or by number from 1.

    Blocks under the same header are one table. Specimens side by side are one each.
    """
    grids = read_grids(path)
    if worksheet is not None:
        names = [grid.name.lower() for grid in grids]
        wanted = str(worksheet).lower()
        found = names if wanted in names else [str(n + 1) for n in range(len(grids))]
        if wanted not in found:
            there = ", ".join(grid.name for grid in grids) or "none"
            raise InputError(f"there is no sheet {worksheet}; the file has {there}")
        grids = [grids[found.index(wanted)]]
    sheets = [sheet for grid in grids for sheet in _tables(grid)]
    if not sheets:
        raise InputError("there are no rows with two numbers, a stress and a strain")
    return sheets


def major(sheets: list[Sheet]) -> list[Sheet]:
    """The tables without the short ones, in which machines list their results."""
    longest = max(len(sheet.lines) for sheet in sheets)
    return [sheet for sheet in sheets if len(sheet.lines) >= _MINOR * longest]


def _tables(grid: CellTable) -> list[Sheet]:
    rows = grid.rows
    places = {
        n: at
        for n, row in enumerate(rows)
        if (at := numeric(row)) and not _COMMENT.match(row[0]) and not _SUMMARY.match(" ".join(row))
    }
    layouts = Counter(at for at in places.values() if len(at) > 1)
    if not layouts:
        return []
    usual = layouts.most_common(1)[0][0]
    places = {
        n: at
        for n, at in places.items()
        if at == usual or not _is_label(rows[n], at, usual, places.get(n - 1) == usual)
    }

    # A header opens a block, which runs from its first number to its last.
    opens: dict[int, tuple[Header, range]] = {0: ((), range(0))}
    for before, after in pairwise([-1, *(n for n, at in places.items() if len(at) > 1)]):
        if after > before + 1 and (found := _header(rows, range(before + 1, after), places[after])):
            opens[found[1].stop] = found
    blocks: dict[Header, list[int]] = {}
    preambles: dict[Header, list[str]] = {}
    for start, end in pairwise([*opens, len(rows)]):
        header, own = opens[start]
        if filled := [n for n in range(start, end) if n in places]:
            span = range(filled[0], filled[-1] + 1)
            body = [n for n in span if any(rows[n]) and not _COMMENT.match(rows[n][0])]
            blocks.setdefault(header, []).extend(body)
            if header not in preambles:
                above = (n for n in range(span.start) if n not in own and n not in places)
                preambles[header] = [" ".join(rows[n]).strip() for n in above if any(rows[n])]

    longest = max(map(len, blocks.values()))
    sheets = []
    for header, body in blocks.items():
        if len(body) < min(longest, max(2, _MINOR * longest)):
            continue
        width = len(header) or usual[-1] + 1
        wide = [n for n in body if places.get(n, (0,))[-1] >= width]
        if grid.separator in (",", " ") and wide:
            raise InputError(
                f"line {wide[0] + 1} has more numbers than there are columns; with decimal commas "
                "or thousands separators, separate the columns by semicolons or tabs"
            )
        used = sorted({i for at in {places.get(n, ()) for n in body} for i in at})
        columns = _columns([rows[n] for n in body], header, used)
        lines = [n + 1 for n in body]
        sheets += [Sheet(grid.name, own, lines, preambles[header]) for own in _specimens(columns)]
    return sheets


def _is_label(row: Row, at: tuple[int, ...], usual: tuple[int, ...], follows: bool) -> bool:
    """Whether a row is like "Batch, 3". A row with a bad cell belongs to the table instead."""
    first = next(cell for cell in row if cell)
    if follows and first[-1].isdigit():  # "ca. 400, 0.1" at the table's end
        return False
    return bool(_TEXT.match(first)) and not set(usual) <= set(at)


def _header(rows: list[Row], gap: range, at: tuple[int, ...]) -> tuple[Header, range] | None:
    """The headings in the lines above some numbers, and their own lines.

    A row of units marks the header, since notes on each channel may stand between it and the data.
    """
    cells = {n: [_cell(rows[n], i).strip("# ") for i in at] for n in gap[-100:] if any(rows[n])}
    text = [n for n, own in cells.items() if any(own) and 2 * len(numeric(own)) < len(own) + 1]
    full = [n for n in text if sum(map(bool, cells[n])) > 1 and not _are_settings(cells[n])]
    named = [n for n in full if not numeric(cells[n]) and any(Heading(c).named for c in cells[n])]
    names: int | None
    if named and named[-1] == text[-1]:
        names, units = named[-1], next((n for n in text[-2:-1] if _are_units(cells[n])), None)
    elif (units := next((n for n in reversed(text) if _are_units(cells[n])), None)) is not None:
        names = max((n for n in full if n < units), default=None)
    elif named:
        # What stands between the names and the numbers is their units, known or not.
        between = full[-2:] == [named[-1], text[-1]] and not numeric(cells[text[-1]])
        names, units = named[-1], (text[-1] if between else None)
    elif full and gap.start == 0 and not numeric(cells[full[-1]]):
        names, units = full[-1], None
    else:
        return None
    own = [n for n in (names, units) if n is not None]
    name_row, unit_row = ([] if n is None else rows[n] for n in (names, units))
    kinds = _kinds(rows[min(own) - 1] if min(own) > gap.start else [])
    header = tuple(
        Heading(
            f"{kinds[min(i, len(kinds) - 1)]} {_cell(name_row, i).strip('# ')}".strip(),
            _cell(unit_row, i).strip("# "),
        )
        for i in range(max(len(name_row), len(unit_row)))
    )
    return header, range(min(own), max(own) + 1)


def _are_units(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    if any(Heading(cell).named and not parse_unit(cell) for cell in filled):
        return False
    if all(Heading(cell).named or not cell.strip("-") for cell in filled):
        return False
    known = sum(bool(re.fullmatch(BRACKETS, cell) or parse_unit(cell)) for cell in filled)
    return 2 * known > len(filled) or (2 * known == len(filled) and min(map(len, filled)) > 1)


def _are_settings(cells: list[str]) -> bool:
    """Whether cells are like "Sensor: load cell", with the same key in each."""
    keys = [re.split("[:=]", cell)[0] for cell in cells if re.search("[:=]", cell)]
    return len(keys) > 1 and len(set(keys)) == 1 and len(keys[0]) > 0


def _kinds(row: Row) -> list[str]:
    """Of a row like "Engineering, , True, " above the names, the word that covers each column."""
    filled = [cell for cell in row if cell]
    if len(filled) < 2 or any(" " in c or Heading(c).engineering is None for c in filled):
        return [""]
    return [next((cell for cell in row[i::-1] if cell), "") for i in range(len(row))]


def _columns(body: list[Row], header: Header, used: list[int]) -> list[Column]:
    cells = [[_cell(row, i) for row in body] for i in used]
    columns = []
    for i, own, mark in zip(used, cells, decimal_marks(cells), strict=True):
        values, unit = parse_cells(own, mark)
        heading = header[i] if i < len(header) else Heading()
        columns.append(Column(heading._replace(unit_cell=unit or heading.unit_cell), values, own))
    return columns


def _specimens(columns: list[Column]) -> list[list[Column]]:
    """The groups of columns whose headings repeat."""
    headings = [column.heading for column in columns]
    for width in range(2, len(columns) // 2 + 1):
        if len(set(headings)) > 1 and headings == headings[:width] * (len(columns) // width):
            return [columns[at : at + width] for at in range(0, len(columns), width)]
    return [columns]


def _cell(row: Row, index: int) -> str:
    return row[index] if index < len(row) else ""
