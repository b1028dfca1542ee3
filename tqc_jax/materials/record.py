"""A uniaxial test as it was measured, in true stress and logarithmic strain."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tqc_jax.errors import InputError
from tqc_jax.materials import curve
from tqc_jax.materials.channels import Channel
from tqc_jax.materials.column_choice import are_engineering, is_from_crosshead
from tqc_jax.materials.sheet import Sheet

_MIN_POINTS = 4
_SIZES = {"stress": "--area in mm²", "strain": "--gauge-length in mm"}
_COMPRESSION = r"compress|compr\b|stauch|druck(versuch|pr|spann|kraft)|upset"
_TENSION = r"tensile|\btension|\bzug|traction"
_RISE = r"δ|delta|\bd ?t\b|rise|increase|change|diff|erh.hung|nderung|anstieg"


class Test(NamedTuple):
    """Each array is (point,), in the order of measurement. Compression is negative."""

    path: Path
    strain: np.ndarray  # total and logarithmic
    stress_mpa: np.ndarray  # true
    time_s: np.ndarray | None  # never falls
    temperature_k: np.ndarray | None  # NaN where there was no reading
    temperature_is_rise: bool  # or else it is absolute
    engineering: bool  # whether it was converted from engineering values
    assumptions: tuple[str, ...]  # sentences for the user


class Specimen(NamedTuple):
    """One specimen's readings by role, with a force per area and a travel per gauge length."""

    sheet: Sheet
    channels: dict[str, Channel]
    values: dict[str, np.ndarray]
    lines: np.ndarray
    notes: list[str]

    def part(self, rows: slice | np.ndarray) -> "Specimen":
        values = {role: own[rows] for role, own in self.values.items()}
        return self._replace(values=values, lines=self.lines[rows], notes=list(self.notes))


def records(
    sheet: Sheet, channels: dict[str, Channel], sizes: dict[str, float | None]
) -> list[Specimen]:
    """The specimens in a table, without the rows in which the strain or stress has no reading."""
    pair = [channels[role].column for role in sizes]
    if pair[0] is pair[1]:
        raise InputError("the strain and the stress cannot be the same column")
    read = np.isfinite(pair[0].values + pair[1].values)
    mistyped = np.zeros_like(read)
    for row in np.flatnonzero(~read):
        cells = [c.cells[row] for c in pair if not np.isfinite(c.values[row])]
        mistyped[row] = all(re.match(r"[-+]?[.,]?\d(?!\.#)", cell) for cell in cells)
    sheet.check_filled(*pair, rows=mistyped)
    if read.sum() < _MIN_POINTS:
        raise InputError(f"a curve needs at least {_MIN_POINTS} points, not {read.sum()}")

    values = {role: own.values for role, own in channels.items()}
    notes = [_described(sheet, role, own, sizes.get(role)) for role, own in channels.items()]
    if (halves := np.flatnonzero(np.isfinite(pair[0].values) ^ np.isfinite(pair[1].values))).size:
        notes.append(
            f"Rows without a strain or a stress are left out: {halves.size}, "
            f"from line {sheet.lines[halves[0]]}."
        )
    for role, size in sizes.items():
        if channels[role].unit.quantity != role and size:
            values[role] = values[role] / size
    whole = Specimen(sheet, channels, values, np.array(sheet.lines), notes).part(read)
    parts = curve.runs(whole.values["strain"], whole.values["stress"], whole.values.get("time"))
    found = [whole.part(part) for part in parts]
    if parts[-1].stop < len(whole.lines):
        found[-1].notes.append(
            f"The strain leaps after line {found[-1].lines[-1]}; the rest is left out."
        )
    return found


def true_values(
    record: Specimen,
    path: Path,
    engineering: bool | None,
    compression: bool | None,
    notes: list[str],
) -> Test:
    """A record with its real signs, in ε = ln(1 + e) and σ = s·(1 + e)."""
    notes = list(dict.fromkeys(notes + record.notes))
    if len(record.lines) < _MIN_POINTS:
        raise InputError(f"the strain leaps after line {record.lines[-1]}, at its start")
    if end := curve.stall(record.values["strain"], record.values["stress"]):
        notes.append(
            f"From line {record.lines[end]} the strain stands still while the load rises, as when "
            "an extensometer is removed or at its limit; the rest is left out."
        )
        record = record.part(slice(max(end, _MIN_POINTS)))
    strain, stress = record.values["strain"], record.values["stress"]
    if not (np.ptp(strain) and np.ptp(stress)):
        raise InputError("the strain or the stress never changes")
    strains, stresses = record.channels["strain"], record.channels["stress"]
    if strains.unit.quantity == "travel" and abs(strain[0]) > 0.005 * np.ptp(strain):
        notes.append("The travel is counted from its first reading.")
        strain = strain - strain[0]
    strain, stress = _signed(record, strain, stress, compression, notes)

    kinds = are_engineering(
        record.sheet, strains, stresses, engineering, curve.necks(strain, stress)
    )
    if kinds[0] and strain.min() <= -1:
        raise InputError(
            f"an engineering strain of {strain.min():g} leaves no specimen; check its unit"
        )
    strain = np.log1p(strain) if kinds[0] else strain
    stress = stress * np.exp(strain) if kinds[1] else stress
    words = ["engineering" if kind else "true" for kind in kinds]
    notes.append(
        f"Read as {words[0]} strain and {words[1]} stress{', and converted' * any(kinds)}."
    )
    time, (temperature, rise) = _time(record, notes), _temperature(record, notes)
    return Test(path, strain, stress, time, temperature, rise, any(kinds), tuple(notes))


def _described(sheet: Sheet, role: str, channel: Channel, size: float | None) -> str:
    """Which column was taken, and how. A force or travel needs its size, and a size needs one."""
    number = next(n for n, column in enumerate(sheet.columns, 1) if column is channel.column)
    heading, quantity = str(channel.column.heading), channel.unit.quantity
    name = f"column {number}" + f" ({heading})" * bool(heading)
    option = _SIZES.get(role, "")
    if quantity != role and size is None:
        raise InputError(f"{name} is a {quantity}, not a {role}; give {option}")
    if size and channel.assumed:
        raise InputError(f"{name} has no unit; with {option.split()[0]}, give --{role}-unit")
    parts = [f"The {role} is {name}" + f" of sheet {sheet.name}" * bool(sheet.name)]
    if channel.assumed:
        parts.append(f", which names no unit: {channel.assumed} is assumed")
    if size:
        used = quantity != role
        parts.append(f" over {size:g} {option.split()[-1]}" if used else f", without {option}")
    if role == "strain" and is_from_crosshead(channel):
        parts.append("; if that is the crosshead's, it includes the machine's compliance")
    return "".join(parts) + "."


def _signed(
    record: Specimen,
    strain: np.ndarray,
    stress: np.ndarray,
    compression: bool | None,
    notes: list[str],
) -> tuple[np.ndarray, np.ndarray]:
    """Strain and stress with compression negative. Machines often record it as positive."""
    headings = " ".join(record.channels[role].column.heading.name for role in ("strain", "stress"))
    titles = "" if curve.reverses(stress) else " ".join([record.sheet.name, *record.sheet.preamble])
    for text in (headings.lower(), titles.lower()):
        if compression is None and re.search(_COMPRESSION, text):
            compression = None if re.search(_TENSION, text) else True
        if re.search(_TENSION, text):
            break
    if np.trapezoid(stress, strain) < 0:  # a specimen takes up work, so one sign is inverted
        if compression is None:
            raise InputError(
                "the strain and the stress have opposite signs; give --compression or --tension"
            )
        strain = -strain
    sign = curve.first_sign(stress)
    if compression is None and sign > 0 and not curve.reverses(stress):
        notes.append("Positive values are taken as tension; --compression says otherwise.")
    elif (sign < 0 if compression is None else compression) and not curve.reverses(stress):
        notes.append("The test is in compression.")
    if compression is not None and compression == (sign > 0):
        return -strain, -stress
    return strain, stress


def _time(record: Specimen, notes: list[str]) -> np.ndarray | None:
    """The time in s, with its gaps filled in."""
    time = record.values.get("time")
    if time is None or not (known := np.isfinite(time)).any():
        return None
    time = np.interp(record.lines, record.lines[known], time[known])
    if (falls := np.diff(time) < 0).any():
        line = record.lines[falls.argmax() + 1]
        notes.append(f"The time falls at line {line}, so it is left out.")
        return None
    return time


def _temperature(record: Specimen, notes: list[str]) -> tuple[np.ndarray | None, bool]:
    """The temperature in K, and whether it is a rise."""
    values = record.values.get("temperature")
    if values is None or not np.isfinite(values).any():
        return None, False
    channel, first = record.channels["temperature"], values[np.isfinite(values)][0]
    if channel.column.heading.says(_RISE) or first < 2:  # colder than any test in helium
        notes.append("The temperature is taken as a rise.")
        return values - channel.unit.offset, True
    if channel.assumed:  # K or °C: only differences are certain
        notes.append("The temperature is taken as its rise from the first reading.")
        return values - first, True
    return values, False
