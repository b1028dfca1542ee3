"""Study files: finding them, reading them, and saying what is wrong in them."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from tqc_jax.abaqus.card import read_card
from tqc_jax.errors import InputError
from tqc_jax.files.inputs import recording
from tqc_jax.files.outputs import STUDY, Output, check_outputs, writing
from tqc_jax.files.text import beside, naming, read_lines
from tqc_jax.keys.messages import explain
from tqc_jax.keys.section import Rows, Section
from tqc_jax.materials.hardening import checked_table, read_hardening
from tqc_jax.study import orientations
from tqc_jax.study.load import Load
from tqc_jax.study.schema import Study

PACKAGED = Path(__file__).parent / "packaged"
PACKAGED_NAMES = tuple(sorted({path.stem for path in PACKAGED.glob("*.toml")} - {"template"}))

_CARD_KEYS = ("material_file", "material_name")
_TABLE = TypeAdapter(Rows)
_NameOrNumber = Annotated[str, Field(coerce_numbers_to_str=True)] | None


class _TableFile(Section):
    """A hardening table's file, with the options of `read_hardening`."""

    file: str
    stress_column: _NameOrNumber = None
    strain_column: _NameOrNumber = None
    sheet: _NameOrNumber = None
    stress_unit: str | None = None
    strain_unit: str | None = None


def load_study(study: str | Path | Study = "paper") -> Study:
    """Read a TOML study file, or the packaged study of that name, such as `paper`."""
    if isinstance(study, Study):
        return study
    if not isinstance(study, str | Path):
        raise InputError(
            f"a study is a name, a path or a Study, not a {type(study).__name__}; "
            "the image comes before the study"
        )
    path = PACKAGED / f"{study}.toml" if study in PACKAGED_NAMES else Path(study)
    if not path.is_file():
        raise InputError(
            f"no study file {path}; the packaged studies are {', '.join(PACKAGED_NAMES)}"
        )
    with naming(path):
        with recording() as files:
            data = _read(path)
        return Study.of({"name": path.stem, **data}, tuple(files))


def write_template(path: str | Path, like: str | None = None) -> None:
    """Write a commented study to edit, or a copy of a packaged one. No file is ever replaced."""
    if like not in (None, *PACKAGED_NAMES):
        raise InputError(f"no packaged study {like}; there are {', '.join(PACKAGED_NAMES)}")
    check_outputs(Output(path, STUDY))
    if Path(path).exists():
        raise InputError(f"{path} exists already; choose another name")
    with writing(path) as scratch:
        scratch.write_bytes((PACKAGED / f"{like or 'template'}.toml").read_bytes())


def _read(path: Path) -> dict[str, Any]:
    """The keys of a study file, with what its phases take from other files."""
    try:
        data = tomllib.loads("\n".join(read_lines(path)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"this is not valid TOML: {error}") from None
    if not isinstance(data.get("phase", []), list):
        raise InputError("start each phase with [[phase]], in double brackets")
    for number, phase in enumerate(data.get("phase", [])):
        if isinstance(phase, dict):
            phase.setdefault("name", f"phase{number}")
            with naming(f"phase[{number + 1}]"):
                _take_card(phase, path, _has_time(data.get("load", {})))
                _take_table(phase, path)
    orientations.resolve(data.get("microstructure"), path)
    return data


def _has_time(load: Any) -> bool:
    try:
        return Load.model_validate(load).has_time
    except ValidationError:  # explained when the whole study is validated
        return False


def _take_card(phase: dict[str, Any], path: Path, has_time: bool) -> None:
    """Replace a phase's reference to an Abaqus card by the values in it. Its own keys win."""
    file, name = (phase.pop(key, None) for key in _CARD_KEYS)
    if file is not None or name is not None:
        if not isinstance(file, str) or not isinstance(name, str | None):
            raise InputError("material_file must be a path, and material_name a name in that file")
        unused = ["thermal_expansion_per_k"] * (not has_time) + ["tqc"] * ("stored_share" in phase)
        # Without time a conductivity may stay: no solve uses it, but effective properties do.
        optional = [*phase, *unused] + ["conductivity_w_m_k"] * (not has_time)
        card = read_card(beside(path, file), name, str(phase["name"]), optional)
        phase.update({key: card[key] for key in card if key not in unused} | phase)


def _take_table(phase: dict[str, Any], path: Path) -> None:
    """Replace a phase's reference to a hardening table by its rows."""
    modulus = phase.get("youngs_modulus_mpa")
    modulus = modulus if isinstance(modulus, int | float) and modulus > 0 else None
    table = phase.get("hardening")
    if isinstance(table, str):
        table = {"file": table}
    if isinstance(table, dict) and "law" not in table and table.keys() & _TableFile.model_fields:
        try:
            options = _TableFile.model_validate(table).model_dump()
        except ValidationError as error:
            raise InputError(f"hardening: {explain(error, _TableFile)}") from None
        file = options.pop("file")
        if file.lower().endswith(".inp"):
            raise InputError(f'an Abaqus card is given as material_file = "{file}"')
        phase["hardening"] = read_hardening(beside(path, file), modulus, **options)
    elif _is_table(table):
        with naming("hardening"):
            checked_table(np.array(table, float), modulus)


def _is_table(value: Any) -> bool:
    """Whether a value is rows of two numbers. Validation explains anything else."""
    try:
        return bool(_TABLE.validate_python(value))
    except ValidationError:
        return False
