"""The physical ranges of material data. Values past them are in some other unit."""

import math
from collections.abc import Sequence

from tqc_jax.study.phase import Phase

# A particle may be nearly rigid, but no cell is stiffer throughout than diamond.
_DIAMOND_MPA = 1.3e6
_RIGID_MPA = 1e10
_SOUND_M_S = 5e4  # diamond's is 1.8e4
_YIELD_STRAIN = (1e-7, 0.5)
_RANGES = {
    "density_kg_m3": (0.1, 3e4, "kg/m³"),
    "specific_heat_j_kg_k": (2, 2e4, "J/(kg·K)"),
    "conductivity_w_m_k": (1e-6, 1e7, "W/(m·K)"),
    "thermal_expansion_per_k": (-1e-3, 1e-3, "1/K, such as 12e-6"),
}


def check_ranges(phases: Sequence[Phase]) -> None:
    """Raise `ValueError` for a value that no material has."""
    solids = [phase for phase in phases if not phase.void]
    for phase in solids:
        for key, (low, high, unit) in _RANGES.items():
            if (value := getattr(phase, key)) is not None and not low <= value <= high:
                raise ValueError(
                    f"{phase.name}.{key} = {value:g} is outside {low:g} to {high:g}; "
                    f"the unit is {unit}"
                )
    moduli = [(phase, modulus) for phase in solids if (modulus := phase.description.modulus_mpa)]
    rigid = all(modulus > _DIAMOND_MPA for _, modulus in moduli)
    for phase, modulus in moduli:
        if rigid or modulus > _RIGID_MPA:
            raise ValueError(
                f"{phase.name} has a modulus of {modulus:g}, stiffer than diamond; "
                "moduli and stresses are in MPa, not Pa"
            )
        density = phase.density_kg_m3 or math.inf
        if modulus <= _DIAMOND_MPA and 1e6 * modulus / density > _SOUND_M_S**2:
            raise ValueError(
                f"no solid as stiff as {phase.name} has a density of {density:g}; the unit is kg/m³"
            )
        strength = phase.description.strength_mpa
        if strength and not _YIELD_STRAIN[0] <= strength / modulus <= _YIELD_STRAIN[1]:
            raise ValueError(
                f"{phase.name} has a yield stress of {strength:g} and a modulus of {modulus:g}; "
                "both are in MPa"
            )
