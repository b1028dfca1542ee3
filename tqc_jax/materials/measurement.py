"""Reading a uniaxial test from a user's file."""

from pathlib import Path

from tqc_jax.arguments import positive_number
from tqc_jax.errors import InputError
from tqc_jax.files.text import naming
from tqc_jax.materials.channels import channel
from tqc_jax.materials.column_choice import beside, candidates, choose
from tqc_jax.materials.record import Specimen, Test, records, true_values
from tqc_jax.materials.sheet import Sheet, major, read_sheets


def read_test(
    path: str | Path,
    *,
    engineering: bool | None = None,
    compression: bool | None = None,
    area_mm2: float | None = None,
    gauge_length_mm: float | None = None,
    strain_column: str | int | None = None,
    stress_column: str | int | None = None,
    time_column: str | int | None = None,
    temperature_column: str | int | None = None,
    strain_unit: str | None = None,
    stress_unit: str | None = None,
    time_unit: str | None = None,
    temperature_unit: str | None = None,
    sheet: str | int | None = None,
    specimen: int | None = None,
) -> Test:
    """Read a monotonic or cyclic test from a machine's export, a text table or a workbook.

    By default the headings tell the columns, their units, and whether they are true or engineering
    values. A column or sheet is given by its name, or by its number from 1. A force needs
    `area_mm2`, and a travel `gauge_length_mm`. `compression` gives the sense of the first loading,
    whatever its sign in the file.
    """
    sizes = {"strain": gauge_length_mm, "stress": area_mm2}
    for name, size in (("gauge length", gauge_length_mm), ("area", area_mm2)):
        if size is not None:
            positive_number(f"the {name}", size)
    given = {
        "strain": (strain_column, strain_unit),
        "stress": (stress_column, stress_unit),
        "time": (time_column, time_unit),
        "temperature": (temperature_column, temperature_unit),
    }

    def specimens(table: Sheet) -> list[Specimen]:
        channels = {}
        for role, (wanted, unit) in given.items():
            if role in sizes:
                column = choose(table, role, wanted, engineering, sizes[role] is not None)
                channels[role] = channel(table, column, role, unit)
            elif found := beside(table, role, wanted, unit, notes):
                channels[role] = found
        return records(table, channels, sizes)

    notes: list[str] = []
    with naming(path):
        tables = read_sheets(Path(path), sheet)
        headed = [t for t in tables if candidates(t, "strain") and candidates(t, "stress")]
        found: list[Specimen | InputError] = []
        for table in major(headed or tables):
            try:
                found += specimens(table)
            except InputError as error:  # it matters only if this is the one to read
                found.append(error)
        number = 1 if specimen is None else specimen
        if number not in range(1, len(found) + 1):
            raise InputError(f"there is no specimen {specimen}; the file has {len(found)}")
        if isinstance(record := found[number - 1], InputError):
            raise record
        if len(found) > 1:
            notes.append(f"Read specimen {number} of {len(found)}; --specimen picks another.")
        return true_values(record, Path(path).absolute(), engineering, compression, notes)
