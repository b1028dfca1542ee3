"""Which of a test's columns are its stress and strain, and whether they are true values."""

import numpy as np

from tqc_jax.errors import InputError
from tqc_jax.materials.channels import Channel, are_unheaded, channel, pick, unclear
from tqc_jax.materials.headings import ROLES, Heading
from tqc_jax.materials.sheet import Column, Sheet
from tqc_jax.materials.units import Unit, parse_unit

_OTHER = (
    r"plast|\bpl\b|peeq|lateral|transv|\bquer|width|breite|thick|dicke|diam|radial|hoop|shear"
    r"|torsion|flex|bieg|\brate\b|speed|geschw|modul|command|\bcmd|set ?point|soll|consigne"
    r"|error|pressure|humid|feucht|poisson|\belastic"
)
_CROSSHEAD = (
    r"crosshead|travers|stroke|actuator|piston|kolben|position|machine|corsa|^extension"
    r"|\((extension|displacement)"
)
_EXTENSOMETER = r"extensom|\bext\b|strain ?\d|gauge|gage|\bdms\b|video|laser|clip|\bdic\b"


def candidates(sheet: Sheet, role: str) -> list[Column]:
    """The columns that vary and are headed as a role's quantities, without commands and rates."""
    other = _OTHER if role in ("stress", "strain") else r"command|set ?point|soll|ambient|room"
    return [
        column
        for column in sheet.columns
        if column.heading.quantity in ROLES[role]
        and not column.heading.says(other)
        and (role == "temperature" or np.nanmax(column.values) > np.nanmin(column.values))
    ]


def choose(
    sheet: Sheet, role: str, wanted: str | int | None, engineering: bool | None, sized: bool
) -> Column:
    """The stress or the strain. `sized` says that an area, or a gauge length, is known."""
    if wanted is not None:
        return pick(sheet, role, wanted)
    if len(sheet.columns) == 2 and are_unheaded(sheet.columns):
        return sorted(sheet.columns, key=lambda c: np.nanmax(abs(c.values)))[role == "stress"]
    found = candidates(sheet, role)

    def rank(column: Column) -> tuple[int, ...]:
        heading = column.heading
        raw = heading.quantity != role
        source = _source(heading) if role == "strain" else 0
        other_kind = (heading.engineering is False) == bool(engineering)
        unit = parse_unit(heading.unit) if heading.unit else Unit(role)
        unknown = not unit or unit.quantity not in ROLES[role]
        return unknown, raw and not sized, not heading.named, source, other_kind, raw != sized

    best = min(map(rank, found), default=None)
    found = [column for column in found if rank(column) == best]
    if not found or not all(_proportional(found[0], other, rescaled=True) for other in found[1:]):
        raise unclear(sheet, role)
    return found[0]


def beside(
    sheet: Sheet, role: str, wanted: str | int | None, unit: str | None, notes: list[str]
) -> Channel | None:
    """The time or the temperature. Unless it is asked for, an unclear one is only noted."""
    if wanted is not None:
        return channel(sheet, pick(sheet, role, wanted), role, unit)
    found = candidates(sheet, role)
    found = [column for column in found if column.heading.named] or found
    try:
        if (role == "temperature" and len(found) > 1) or (unit and not found):
            raise unclear(sheet, role)
        return channel(sheet, found[0], role, unit) if found else None
    except InputError as error:
        if unit:
            raise
        notes.append(f"The {role} is left out: {error}.")
        return None


def is_from_crosshead(strain: Channel) -> bool:
    return _source(strain.column.heading) >= 2


def are_engineering(
    sheet: Sheet, strain: Channel, stress: Channel, stated: bool | None, necks: bool
) -> tuple[bool, bool]:
    """For the strain and for the stress, whether it refers to the undeformed specimen.

    What is `stated` holds for the columns that do not say it themselves.
    """
    pair = (strain, stress)
    kinds = [
        c.column.heading.engineering if c.unit.quantity in ("strain", "stress") else True
        for c in pair
    ]
    if stated is not None and kinds == [not stated] * 2:
        names = " and ".join(repr(str(c.column.heading)) for c in pair)
        own, option = ("true", "engineering") if stated else ("engineering", "true")
        raise InputError(f"{names} are {own} values; leave out --{option}")
    plain = [own for own, kind in zip(pair, kinds, strict=True) if kind is None]
    if stated is None and plain:
        if not _look_engineering(sheet, plain, stress, True in kinds or necks):
            names = " and ".join(repr(str(own.column.heading)) for own in plain)
            of = f" of {names}" if plain[0].column.heading.name else ""
            raise InputError(
                f"the headings do not say whether the values{of} are true or engineering; "
                "give --true or --engineering"
            )
        stated = True
    strain_kind, stress_kind = (bool(stated) if kind is None else kind for kind in kinds)
    return strain_kind, stress_kind


def _look_engineering(sheet: Sheet, plain: list[Channel], stress: Channel, hinted: bool) -> bool:
    """Whether the file shows that its plain columns are engineering values."""
    headings = [column.heading for column in sheet.columns]
    true = {heading.quantity for heading in headings if heading.engineering is False}
    # A true column beside its plain namesake was derived from the plain ones.
    twinned = any(h.quantity in true and h.engineering is None for h in headings)
    if twinned or all(map(_is_a_machines, plain)):
        return True
    forces = [column for column in sheet.columns if column.heading.quantity == "force"]
    return not true and (
        hinted
        or any(map(_is_a_machines, plain))
        or any(_proportional(stress.column, force) for force in forces)
    )


def _is_a_machines(own: Channel) -> bool:
    """Whether a column has a name that testing machines give to engineering values."""
    heading = own.column.heading
    return heading.named in ("force", "travel") or heading.says("tensile|compressive|elongation")


def _source(heading: Heading) -> int:
    """Where a strain was measured, from the specimen itself (0) to the crosshead (3)."""
    if heading.says(_EXTENSOMETER):
        return 0
    return 3 if heading.says(_CROSSHEAD) else 1 if heading.named == "strain" else 2


def _proportional(a: Column, b: Column, rescaled: bool = False) -> bool:
    """Whether two columns are one reading; if `rescaled`, one reading in two units."""
    both = np.isfinite(a.values + b.values)
    x, y = a.values[both], b.values[both]
    if not x.any() or (rescaled and a.heading.unit == b.heading.unit and (x != y).any()):
        return False
    return bool(np.abs(y - x * (x @ y) / (x @ x)).max() <= 1e-3 * np.abs(y).max())
