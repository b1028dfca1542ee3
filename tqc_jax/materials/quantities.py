"""Which column is the stress and which the strain, and in which units."""

import re

import numpy as np

from tqc_jax.errors import InputError
from tqc_jax.materials.sheet import Column, Sheet

_NAMES = {
    "stress": r"stress|sigma|σ|spannung|contrainte|\b(sig|sy)\b",
    "strain": r"strain(?! ?(rate|hardening))|eps|ε|peeq|dehnung|elongation|d.formation|\bep\b"
    r"|\be (true|eng|pl)",
}
# Pattern → factor to MPa or to a ratio. The first that matches counts.
_UNITS = {
    "stress": {
        r"\bgpa\b|\bkn ?/ ?mm": 1e3,
        r"\bmpa\b|\bn ?/? ?mm|\bmn ?/ ?m": 1.0,
        r"\bkpa\b|\bkn ?/ ?m": 1e-3,
        r"\bpa\b|\bn ?/ ?m": 1e-6,
        r"\bksi\b": 6.894757293168,
        r"\bpsi\b": 6.894757293168e-3,
    },
    "strain": {
        r"%|\bper ?cent\b|\bpct\b": 1e-2,
        r"‰|\bmm ?/ ?m\b|\bper ?mille?\b|millistrain": 1e-3,
        r"\b[μu](ε|e\b|m ?/ ?m\b|strain)|micro": 1e-6,
        r"\b(mm ?/ ?mm|m ?/ ?m|in ?/ ?in|ratio|\w+less)\b|[(\[] ?[-–1/]? ?[)\]]| -$": 1.0,
    },
}
_QUALIFIER = r"true|eng\w*\.?|nominal|plastic|total|axial|log\w*|\W"


def words(heading: str) -> str:
    """A heading in lower case, with blanks between its words: "trueStressMPa" has three."""
    return re.sub(r"(?<=[a-z]{2})(?=[A-Z])|_", " ", heading).lower()


def quantity_of(column: Column) -> str | None:
    """What a column's heading says that it is: "stress", "strain", or None."""
    heading = words(column.heading)
    named = [quantity for quantity, name in _NAMES.items() if re.search(name, heading)]
    if len(named) == 1:
        return named[0]
    if _factor("stress", heading) and "modul" not in heading:
        return "stress"
    return "strain" if heading.strip("()[] ") == "%" else None


def converted(sheet: Sheet, column: Column, quantity: str) -> np.ndarray:
    """Stress in MPa or strain as a ratio. Without a unit, only likely values are taken as such."""
    heading = words(column.heading)
    if re.search(r"[x×*·] ?10|10 ?\^|\b1e-?\d", heading):
        raise InputError(f"multiply out the power of ten in the heading {column.heading!r}")
    # A title may say what the heading does not: "strain in %".
    remark = re.search(rf"{quantity}(?: in |\s*(?=[(\[]))(\S+)", words(sheet.preamble))
    own = _factor(quantity, heading)
    unknown = [u for u in re.findall(r"[(\[].*?[)\]]", heading) if re.sub(_QUALIFIER, "", u)]
    if unknown and not own:
        raise InputError(f"{unknown[0]} in the heading {column.heading!r} is no {quantity} unit")
    if factor := own or (remark and _factor(quantity, remark[1])):
        return np.array([float(f"{value * factor:.15g}") for value in column.values])
    peak = np.nanmax(column.values)
    if quantity == "strain" and peak > 1:
        raise InputError(
            f"the strain reaches {peak:g}, which looks like percent; "
            "head its column 'strain (%)', or 'strain (-)' if it is a ratio"
        )
    if quantity == "stress" and not 3 <= peak <= 1e5:
        raise InputError(
            f"the stress reaches {peak:g}, which looks like {'GPa' if peak < 3 else 'Pa'}; "
            "head its column with the unit: 'stress (Pa)', 'stress (MPa)' or 'stress (GPa)'"
        )
    return column.values


def _factor(quantity: str, heading: str) -> float | None:
    return next((f for unit, f in _UNITS[quantity].items() if re.search(unit, heading)), None)
