"""Writing a phase as a material, in mm, t, s and K."""

from collections.abc import Callable, Iterator

import numpy as np

from tqc_jax.abaqus.plastic import NEVER_REACHED_K, Keys
from tqc_jax.abaqus.problem import DeckProblem, law_of
from tqc_jax.abaqus.syntax import row, wrapped
from tqc_jax.abaqus.units import MM_T_S
from tqc_jax.polylines import thinned

# A void has this share of the least stiffness, density and conductivity of a solid. With no
# elements there, the periodic equations would hold loose nodes, and a particle in a pore float.
_VOID_SHARE = 1e-9
# A law becomes a table of at most as many rows as CalculiX keeps, with this error between them.
_MAX_ROWS, _TABLE_ERROR = 200, 1e-4
_STRAINS = np.r_[0, np.geomspace(1e-8, 10, 4000)]
_PROOF_STRAIN = 0.002
# Abaqus interpolates between curves at given rates: these, as multiples of one per increment.
_RATES = np.geomspace(1e-12, 1, 121)
_MOLTEN = 1e-6  # Abaqus takes no yield stress of zero


def von_mises_cards(phase: Keys, problem: DeckProblem, program: str) -> Iterator[str]:
    """The elastic and plastic cards of a void, an elastic phase or a von Mises one."""
    if phase["void"]:
        phase = _void(phase, problem)
    elastic = ["*ELASTIC", row(phase["youngs_modulus_mpa"], phase["poisson_ratio"])]
    if not phase["hardening"]:
        yield from elastic
    elif problem.is_portable or program == "calculix":
        yield from _orthotropic(phase) if phase["backstress"] else elastic
        yield from _calculix_plastic(phase)
    else:
        yield from _abaqus_plastic(phase, problem)
        yield "** CalculiX would misread this deck. It stops at an *ELASTIC after the *PLASTIC."
        yield from elastic


def thermal_cards(phase: Keys, is_plastic: bool, problem: DeckProblem) -> Iterator[str]:
    """The cards under `*MATERIAL` that are the same for every law."""
    if phase["void"]:
        phase = _void(phase, problem)
    if phase["density_kg_m3"]:
        yield from ["*DENSITY", row(phase["density_kg_m3"] / MM_T_S.kg_m3)]
        yield from ["*SPECIFIC HEAT", row(phase["specific_heat_j_kg_k"] / MM_T_S.j_kg_k)]
    if phase["conductivity_w_m_k"]:
        yield from ["*CONDUCTIVITY", row(phase["conductivity_w_m_k"] / MM_T_S.w_m_k)]
    if phase["thermal_expansion_per_k"]:
        yield f"*EXPANSION, ZERO={row(problem.heat['initial_temperature_k'])}"
        yield row(phase["thermal_expansion_per_k"])
    tqc = phase["tqc"]
    if tqc is None and problem.thermal_keys:
        tqc = float(np.mean(problem.heat["tqc"]))
    if is_plastic and isinstance(tqc, float):
        yield from ["*INELASTIC HEAT FRACTION", row(tqc)]


def _void(phase: Keys, problem: DeckProblem) -> Keys:
    def least(key: str) -> float:
        return min((solid[key] for solid in problem.phases.values() if solid[key]), default=0)

    slight = ["youngs_modulus_mpa"]
    slight += ["density_kg_m3", "conductivity_w_m_k"] if problem.thermal_keys else []
    rest = {"poisson_ratio": 0, "specific_heat_j_kg_k": least("specific_heat_j_kg_k")}
    return phase | {key: _VOID_SHARE * least(key) for key in slight} | rest


def _orthotropic(phase: Keys) -> list[str]:
    """At small strain CalculiX 2.23 has the backstress's sign wrong under isotropic moduli."""
    e, nu = phase["youngs_modulus_mpa"], phase["poisson_ratio"]
    mu = e / (2 * (1 + nu))
    lame = 2 * mu * nu / (1 - 2 * nu)
    normal = lame + 2 * mu
    moduli = [normal, lame, normal, lame, lame, normal, mu, mu, mu]
    return ["*ELASTIC, TYPE=ORTHO", *wrapped(moduli, 8)]


def _calculix_plastic(phase: Keys) -> Iterator[str]:
    """Without a backstress and a rate, these cards mean the same to Abaqus."""
    table = _hardening(phase["hardening"])
    if phase["backstress"]:
        slope, far = sum(c for c, _ in phase["backstress"]), _STRAINS[-1]
        yield "*PLASTIC, HARDENING=COMBINED"
        yield from [row(table[0, 0], 0), row(table[0, 0] + slope * far, far), "*CYCLIC HARDENING"]
    else:
        yield "*PLASTIC"
    yield from wrapped(table, 2)
    if rate := phase["rate"]:  # CalculiX applies Norton's law to the overstress
        yield "*CREEP, LAW=NORTON"
        yield row(rate["viscous_mpa"] ** -rate["exponent"], rate["exponent"], 0)


def _abaqus_plastic(phase: Keys, problem: DeckProblem) -> Iterator[str]:
    """A law by its name where Abaqus has it beside the phase's others, and otherwise tables."""
    law, softening, rate = phase["hardening"], phase["softening"], phase["rate"]
    separable = law_of(rate) != "perzyna"
    if backstress := phase["backstress"]:
        yield (
            "*PLASTIC, HARDENING=COMBINED, DATA TYPE=PARAMETERS, "
            f"NUMBER BACKSTRESSES={len(backstress)}"
        )
        yield from wrapped(np.r_[_hardening(law)[0, 0], np.ravel(backstress)], 8)
        if law_of(law) == "voce" and separable:
            yield from [
                "*CYCLIC HARDENING, PARAMETERS",
                row(law["yield_mpa"], law["q_mpa"], law["b"]),
            ]
        else:
            yield from _curves("*CYCLIC HARDENING", phase, problem)
    elif law_of(law) == "johnson-cook" and law["a_mpa"] and separable and law_of(softening or law):
        thermal = [1, 200 * NEVER_REACHED_K, 100 * NEVER_REACHED_K]
        if softening:
            thermal = [softening["m"], softening["melting_k"], softening["reference_k"]]
        yield "*PLASTIC, HARDENING=JOHNSON COOK"
        yield row(law["a_mpa"], law["b_mpa"], law["n"], *thermal)
    else:
        yield from _curves("*PLASTIC", phase, problem)
    if law_of(rate) == "johnson-cook":
        yield from ["*RATE DEPENDENT, TYPE=JOHNSON COOK", row(rate["c"], rate["reference_per_s"])]


def _curves(keyword: str, phase: Keys, problem: DeckProblem) -> Iterator[str]:
    """The flow stress by plastic strain, by temperature, and under Perzyna's law by rate."""
    rows = _hardening(phase["hardening"])
    if phase["softening"]:
        rows = np.array([(f * s, p, t) for f, t in _softening(phase["softening"]) for s, p in rows])
    if law_of(law := phase["rate"]) != "perzyna":
        yield from [keyword, *wrapped(rows, rows.shape[1])]
        return
    shortest = min((leg.duration_s or 1) / leg.increments for leg in problem.legs)
    for rate in [0, *_RATES / shortest]:
        raised = rows.copy()
        raised[:, 0] += law["viscous_mpa"] * rate ** (1 / law["exponent"])
        yield from [f"{keyword}, RATE={row(rate)}", *wrapped(raised, rows.shape[1])]


def _hardening(law: Keys | tuple) -> np.ndarray:
    """Rows of stress and plastic strain."""
    if not isinstance(law, dict):
        return np.array(law, float)
    curve: Callable[[np.ndarray], np.ndarray] = {
        "voce": lambda p: law["yield_mpa"] - law["q_mpa"] * np.expm1(-law["b"] * p),
        "swift": lambda p: law["k_mpa"] * (law["p0"] + p) ** law["n"],
        "johnson-cook": lambda p: law["a_mpa"] + law["b_mpa"] * p ** law["n"],
    }[law["law"]]
    stress = curve(_STRAINS)
    stress[0] = stress[0] or stress[1] / 2
    return _thinned(stress, _STRAINS, curve(_STRAINS.clip(_PROOF_STRAIN)))


def _softening(law: Keys | tuple) -> np.ndarray:
    """Rows of factor and temperature."""
    if isinstance(law, dict):
        share = np.linspace(0, 1, 2000) ** 2
        kelvin = law["reference_k"] + share * (law["melting_k"] - law["reference_k"])
        return _thinned((1 - share ** law["m"]).clip(_MOLTEN), kelvin, np.ones_like(share))
    return np.array(law, float).clip([_MOLTEN, 0])


def _thinned(y: np.ndarray, x: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Few rows of [y, x], whose polygon stays close to the curve in units of `scale`."""

    def misses(first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
        inner, ends = np.arange(first + 1, last), [first, last]
        return inner, np.abs(np.interp(x[inner], x[ends], y[ends]) - y[inner]) / scale[inner]

    kept = thinned(misses, [0, len(x) - 1], _MAX_ROWS, _TABLE_ERROR)
    return np.c_[y[kept], x[kept]]
