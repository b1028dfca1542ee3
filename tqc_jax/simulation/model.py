"""From a study's keys to the solver's arrays. Numbers may be JAX's tracers, for derivatives."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from fem import kinematics
from fem.grid import Grid
from fem.heat import Medium, Thermal
from fem.kernels import calling
from fem.law_check import runs_in_kernels
from fem.laws import Isotropic, Law, curves, lattices
from fem.laws.crystal import Crystal
from fem.laws.elasticity import Anisotropic
from fem.laws.j2 import J2
from fem.laws.mixture import stack
from fem.load import Leg, Load
from fem.problem import Parameters
from tqc_jax.errors import InputError
from tqc_jax.images import Cell
from tqc_jax.simulation import resources
from tqc_jax.study import Study
from tqc_jax.study.load import FINITE_BY_DEFAULT_PAST
from tqc_jax.study.ranges import strength_mpa

Keys = Mapping[str, Any]

# Where the shape or the temperature feeds back, longer steps of strain are divided.
LONGEST_STEP = 0.02
_RATES = {
    "johnson-cook": lambda keys: curves.Logarithmic(keys["c"], keys["reference_per_s"]),
    "perzyna": lambda keys: curves.Perzyna(keys["viscous_mpa"], keys["exponent"]),
}
_HARDENINGS = {
    "voce": lambda keys: curves.Voce(keys["yield_mpa"], keys["q_mpa"], keys["b"]),
    "swift": lambda keys: curves.PowerLaw(0.0, keys["k_mpa"], keys["p0"], keys["n"]),
    "johnson-cook": lambda keys: curves.PowerLaw(keys["a_mpa"], keys["b_mpa"], 0.0, keys["n"]),
}
_SOFTENINGS = {
    "johnson-cook": lambda keys: curves.Melting(keys["m"], keys["melting_k"], keys["reference_k"])
}


def to_grid(cell: Cell, study: Study) -> Grid:
    """The cell's grid. It uses the kernels if they are enabled and compute the laws rightly."""
    resources.check_process()
    time_s = max((leg.duration_s or 0.0) / leg.increments for leg in study.load.legs)
    fused = calling.enabled() and all(
        runs_in_kernels(law, time_s, study.heat.initial_temperature_k, study.precision)
        for law in laws(study.to_data()["phase"], study.kinematics == "finite")
    )
    return Grid.of(cell.phase.shape, cell.voxel_size_mm, fused)


def to_load(study: Study) -> Load:
    legs = []
    for step, increments, duration_s in study.load.legs:
        if step.deformation_gradient is None:
            leg = Leg.mixed(step.strain.given, step.stress_mpa.given, increments)
        else:
            leg = Leg.deforming(step.deformation_gradient.given, increments)
        growth = study.heat.growth(step.strains.get(study.load.component, 0))
        legs.append(leg._replace(duration=duration_s or 0.0, growth=float(growth)))
    coupled = study.kinematics == "finite" or study.heat_keys
    graded = study.solver.steps == "fixed"
    return stepped(Load.of(legs, LONGEST_STEP if coupled else math.inf, graded), study)


def stepped(load: Load, study: Study) -> Load:
    """A load under the study's step control, if it has that."""
    if study.solver.steps == "fixed":
        return load
    loss_rate = 1 / (study.heat.loss_time_s or math.inf)
    timed = study.is_viscous or study.conducts or loss_rate > 0
    tolerances = study.solver.step_tolerance, study.solver.equilibrium_tolerance
    return load.controlled(*tolerances, study.is_viscous, timed, loss_rate)


def to_parameters(
    study: Study, cell: Cell, tqc: Any, data: Keys | None = None, thermal: bool | None = None
) -> tuple[Parameters, np.ndarray | None]:
    """The cell's parameters, and its field of crystal frames if it has one.

    `data` is `study.to_data()` with other numbers in it. Temperatures are part of the solve if
    `thermal`; by default only where they do not follow from the work.
    """
    data = data or study.to_data()
    grid = to_grid(cell, study)
    shears = [
        abs(end)
        for leg in study.load.legs
        for ij, end in leg.step.strains.items()
        if ij[0] != ij[1]
    ]
    finite = study.kinematics == "finite"
    skewed = max(shears, default=0) > FINITE_BY_DEFAULT_PAST
    coupled = bool(study.heat_keys) if thermal is None else thermal
    parameters = Parameters.of(
        grid,
        kinematics.choose(study.element, finite, skewed),
        cell.phase,
        laws(data["phase"], finite),
        study.solver.equilibrium_tolerance,
        min(filter(None, map(strength_mpa, study.phase)), default=math.inf),
        data["heat"]["initial_temperature_k"],
        _thermal(study, data, tqc, math.prod(cell.voxel_size_mm) ** (1 / 3)) if coupled else None,
    )
    if cell.grain is None or cell.orientations is None:
        return parameters, None
    crystals = np.array([phase.crystal is not None for phase in study.phase])[cell.phase]
    frames = np.append(cell.orientations, np.eye(3)[None], 0).astype(study.precision)
    grains = grid.blocked(np.where(crystals, cell.grain, -1), -1)
    return parameters, np.moveaxis(frames[grains], 1, -1)


def laws(phases: list[Keys], finite: bool) -> list[Law | None]:
    """Each phase's law, padded so that phases of one kind run as one. None is a void."""
    rows = {key: _longest(phases, key) for key in ("hardening", "softening", "backstress")}

    def curve(phase: Keys, key: str, forms: Keys) -> Any:
        value = phase[key]
        if isinstance(value, Mapping):
            return forms[value["law"]](value)
        return value and _table(value, rows[key] + (key == "softening"))

    def law(phase: Keys) -> Law | None:
        if phase["void"]:
            return None
        if phase["law"] is not None:
            return _own(phase["law"], phase["name"])
        share = 0.0 if phase["stored_share"] is None else phase["stored_share"]
        softening = curve(phase, "softening", _SOFTENINGS)
        if phase["crystal"]:
            return _crystal(phase["crystal"], finite, softening, share)
        elasticity = Isotropic(phase["youngs_modulus_mpa"], phase["poisson_ratio"])
        if not phase["hardening"]:
            return elasticity
        own = list(phase["backstress"] or ())
        backstress = _array(own + [(0.0, 0.0)] * (rows["backstress"] - len(own))).reshape(-1, 2)
        hardening, rate = curve(phase, "hardening", _HARDENINGS), curve(phase, "rate", _RATES)
        return J2(elasticity, hardening, backstress, rate, softening, share, float(finite))

    return [law(phase) for phase in phases]


def _own(law: Any, name: str) -> Law:
    """A user's law, checked."""
    if isinstance(law, type):
        raise InputError(f"the law of {name} must be {law.__name__}(...), not the class itself")
    for method in ("initial", "stiffness", "update"):
        if not callable(getattr(law, method, None)):
            raise InputError(f"the law of {name} has no method {method}")
    if not all(isinstance(leaf, ArrayLike) for leaf in jax.tree.leaves(law)):
        raise InputError(f"the law of {name} must be a NamedTuple or another pytree of numbers")
    return law


def _crystal(keys: Keys, finite: bool, softening: Any, share: Any) -> Law:
    moduli = lattices.moduli(**keys["stiffness_mpa"])
    if keys["initial_mpa"] is None:
        return Anisotropic(moduli)
    families = tuple(i for i, ξ in enumerate(keys["initial_mpa"]) if _is_traced(ξ) or ξ > 0)
    strengths = (
        _array([keys[key][i] for i in families]) for key in ("initial_mpa", "saturation_mpa")
    )
    names = (
        "hardening_mpa",
        "hardening_exponent",
        "coplanar",
        "latent",
        "reference_per_s",
        "rate_exponent",
    )
    return Crystal._make(
        [
            lattices.Systems(keys["lattice"], families, keys["c_over_a"]),
            moduli,
            moduli.__array_namespace__().linalg.inv(moduli[:5, :5]),
            *strengths,
            *(keys[name] for name in names),
            float(finite),
            softening,
            share,
        ]
    )


def _thermal(study: Study, data: Keys, tqc: Any, edge_mm: float) -> Thermal:
    rows = _longest(data["phase"], "tqc") + 1

    def medium(phase: Keys) -> Medium:
        def number(key: str) -> Any:
            return 0.0 if phase[key] is None else phase[key]

        stores = phase["stored_share"] is not None
        β = 1.0 if stores else tqc if phase["tqc"] is None else phase["tqc"]
        # From W/(m·K) to MPa·edge²/(s·K).
        conductivity = number("conductivity_w_m_k") / edge_mm**2 if study.conducts else None
        return Medium(
            capacity=1e-6 * number("density_kg_m3") * number("specific_heat_j_kg_k"),
            fraction=_table(β if isinstance(β, tuple | list) else [(β, 0.0)], rows),
            stores=float(stores or phase["law"] is not None),
            expansion=number("thermal_expansion_per_k"),
            conductivity=conductivity,
        )

    loss_time_s = data["heat"]["loss_time_s"]
    media = stack([medium(phase) for phase in data["phase"]])
    return Thermal(media, 0.0 if loss_time_s is None else 1 / loss_time_s)


def _table(points: Any, count: int) -> curves.Table:
    """A curve that starts after 0 is constant before that."""
    value, start = points[0]
    before = [(value, 0.0)] if _is_traced(start) or start > 0 else []
    return curves.Table.of(_array([*before, *points]), count)


def _longest(phases: list[Keys], key: str) -> int:
    return max((len(p[key]) for p in phases if isinstance(p[key], tuple | list)), default=0)


def _is_traced(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer)


def _array(values: list) -> Any:
    traced = any(map(_is_traced, jax.tree.leaves(values)))
    return jnp.array(values, float) if traced else np.array(values, float)
