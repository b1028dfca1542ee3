"""From a study's keys to the solver's arrays. Numbers may be JAX's tracers, for derivatives."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fem import kernels, kinematics
from fem.grid import Grid
from fem.heat import Thermal, ThermalPhase
from fem.law_check import runs_in_kernels
from fem.laws import Law
from fem.laws.mixture import stack
from fem.load import Leg, LoadPath
from fem.problem import Parameters
from tqc_jax.images import Cell
from tqc_jax.laws import Description, curves
from tqc_jax.simulation import resources
from tqc_jax.study import Study
from tqc_jax.study.load import FINITE_BY_DEFAULT_PAST

Keys = Mapping[str, Any]

# Where the shape or the temperature feeds back, longer steps of strain are divided.
LONGEST_STEP = 0.02


def to_grid(cell: Cell, study: Study) -> Grid:
    """The cell's grid. It uses the kernels if they are enabled and compute the laws rightly."""
    resources.check_process()
    time_s = max((leg.duration_s or 0.0) / leg.increments for leg in study.load.legs)
    fused = kernels.enabled() and all(
        runs_in_kernels(law, time_s, study.heat.initial_temperature_k, study.precision)
        for law in laws(study)
    )
    return Grid.of(cell.phase.shape, cell.voxel_size_mm, fused)


def to_load(study: Study) -> LoadPath:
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
    return stepped(LoadPath.of(legs, LONGEST_STEP if coupled else math.inf, graded), study)


def stepped(load: LoadPath, study: Study) -> LoadPath:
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
        laws(study, data),
        study.solver.equilibrium_tolerance,
        min(filter(None, (p.description.strength_mpa for p in study.phase)), default=math.inf),
        data["heat"]["initial_temperature_k"],
        _thermal(study, data, tqc, math.prod(cell.voxel_size_mm) ** (1 / 3)) if coupled else None,
    )
    if cell.grain is None or cell.orientations is None:
        return parameters, None
    crystals = np.array([phase.lattice is not None for phase in study.phase])[cell.phase]
    frames = np.append(cell.orientations, np.eye(3)[None], 0).astype(study.precision)
    grains = grid.blocked(np.where(crystals, cell.grain, -1), -1)
    return parameters, np.moveaxis(frames[grains], 1, -1)


def laws(study: Study, data: Keys | None = None) -> list[Law | None]:
    """The solver's law of each phase, with the numbers in `data`. None is a void."""
    phases, finite = (data or study.to_data())["phase"], study.kinematics == "finite"
    pairs = zip(study.phase, phases, strict=True)
    return [phase.description.arrays(keys, phases, finite) for phase, keys in pairs]


def _thermal(study: Study, data: Keys, tqc: Any, edge_mm: float) -> Thermal:
    rows = curves.most_rows(data["phase"], "tqc") + 1

    def medium(phase: Keys, law: Description) -> ThermalPhase:
        def number(key: str) -> Any:
            return 0.0 if phase[key] is None else phase[key]

        stores = phase["stored_share"] is not None
        β = 1.0 if stores else tqc if phase["tqc"] is None else phase["tqc"]
        # From W/(m·K) to MPa·edge²/(s·K).
        conductivity = number("conductivity_w_m_k") / edge_mm**2 if study.conducts else None
        return ThermalPhase(
            capacity=1e-6 * number("density_kg_m3") * number("specific_heat_j_kg_k"),
            fraction=curves.to_table(β if isinstance(β, tuple | list) else [(β, 0.0)], rows),
            stores=float(stores or law.stores_energy),
            expansion=number("thermal_expansion_per_k"),
            conductivity=conductivity,
        )

    loss_time_s = data["heat"]["loss_time_s"]
    media = stack(list(map(medium, data["phase"], (p.description for p in study.phase))))
    return Thermal(media, 0.0 if loss_time_s is None else 1 / loss_time_s)
