"""The files that `microstructure.orientations` names: a table, or DAMASK's material.yaml."""

import math
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tqc_jax.errors import InputError
from tqc_jax.files.text import beside, naming, read_lines
from tqc_jax.materials.grid import CellTable, read_grids

_COLUMNS = "label, phi1_deg, Phi_deg, phi2_deg and, with several phases, phase"
_ANGLES = ("phi1", "phi", "phi2")
_IN_DEGREES = {"deg": 1.0, "degrees": 1.0, "rad": math.degrees(1), "radians": math.degrees(1)}
_IMAGES = (".dream3d", ".ang", ".ctf", ".vti")


def resolve(section: Any, study_path: Path) -> None:
    """In a study file's `[microstructure]`, replace the path of the orientations by their rows."""
    if isinstance(section, dict) and isinstance(section.get("orientations"), str):
        section["orientations"] = read_orientations(beside(study_path, section["orientations"]))


def read_orientations(path: str | Path) -> list[list[Any]]:
    """Rows of label, φ1, Φ and φ2 in degrees and, where the file has one, phase."""
    path = Path(path)
    with naming(path):
        if path.suffix.lower() in _IMAGES:
            raise InputError(
                "an image brings its own orientations: solve it, and leave `orientations` out"
            )
        is_yaml = path.suffix.lower() in (".yaml", ".yml")
        if not (rows := _damask_rows(path) if is_yaml else list(_table_rows(path))):
            raise InputError("there are no orientations in this file")
        return rows


def _table_rows(path: Path) -> Iterator[list[Any]]:
    grid, top, headings = _header(read_grids(path))
    units = [next((u for u in _IN_DEGREES if a + u in headings), None) for a in _ANGLES]
    if "label" not in headings or None in units:
        raise InputError(f"line {top} needs the headings {_COLUMNS}; _rad may replace _deg")
    wanted = ["label", *(f"{a}{u}" for a, u in zip(_ANGLES, units, strict=True)), "phase"]
    if twice := [name for name in wanted if headings.count(name) > 1]:
        raise InputError(f"line {top} has two columns {twice[0]}")
    columns = [headings.index(name) for name in wanted if name in headings]
    factors = [_IN_DEGREES[unit] for unit in units if unit]
    for number, cells in enumerate(grid.rows[top:], start=top + 1):
        if not re.search(r"\d", "".join(cells)) or cells[0].startswith("#"):
            continue
        if any(cells[len(headings) :]):
            raise InputError(
                f"line {number} has more cells than there are headings; with decimal commas, "
                "separate the columns by semicolons or tabs"
            )
        label, *angles = (cells[at] if at < len(cells) else "" for at in columns)
        phase = [angles.pop()] if len(angles) == 4 else []
        if phase == [""]:
            raise InputError(f"line {number} has no phase")
        if phase and not any(angles):
            angles = []
        with naming(f"line {number}"):
            degrees = [_number(a) * f for a, f in zip(angles, factors, strict=False)]
            numbered = [_number(p) if re.fullmatch(r"\d+([.,]0*)?", p) else p for p in phase]
            yield [_number(label), *degrees, *numbered]


def _header(grids: list[CellTable]) -> tuple[CellTable, int, list[str]]:
    """The first grid with a row that heads the angles, its number, and its plain headings."""
    for grid in grids:
        for number, row in enumerate(grid.rows, start=1):
            spelt = (cell.lower().replace("φ", "phi").replace("°", "deg") for cell in row)
            headings = [re.sub(r"[\W_]", "", cell) for cell in spelt]
            if sum(heading.startswith("phi") for heading in headings) >= 3:
                return grid, number, headings
    raise InputError(f"there is no table with the headings {_COLUMNS}")


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        raise InputError(f"{repr(cell) if cell else 'an empty cell'} is no number") from None


def _damask_rows(path: Path) -> list[list[Any]]:
    """Material i is label i. Its O is the quaternion (w, x, y, z) that turns crystal to sample."""
    import yaml
    from scipy.spatial.transform import Rotation

    text = "\n".join(read_lines(path))
    try:
        loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
        materials = [entry["constituents"] for entry in yaml.load(text, loader)["material"]]
        if mixed := [i for i, parts in enumerate(materials) if len(parts) != 1]:
            raise InputError(f"material {mixed[0]} must have one constituent: a voxel is one grain")
        grains = [parts[0] for parts in materials]
        if any(not np.allclose(np.array(g["V_e"], float), np.eye(3)) for g in grains if "V_e" in g):
            raise InputError("an initial stretch V_e is not supported")
        phases = [str(grain["phase"]) for grain in grains]
        turns = Rotation.from_quat(np.array([g["O"] for g in grains], float), scalar_first=True)
    except InputError:
        raise
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"this is no DAMASK material file, whose materials each have a phase and O ({error})"
        ) from None
    with warnings.catch_warnings(action="ignore"):  # at Φ = 0, any split of φ1 + φ2 will do
        angles = turns.as_euler("ZXZ", degrees=True).tolist()
    return [[i, *own, phase] for i, (own, phase) in enumerate(zip(angles, phases, strict=True))]
