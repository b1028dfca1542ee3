"""Writing the load. It acts on extra nodes, whose displacements are the mean deformation."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from tqc_jax.abaqus.problem import NORMALS, SHEARS, DeckProblem, DeckStep
from tqc_jax.abaqus.syntax import row, wrapped

# The mean displacement gradient is Hᵢⱼ = Sᵢⱼ + Wᵢⱼ. The nodes MEAN_NORMAL and MEAN_SHEAR hold the
# symmetric S. MEAN_SPIN holds the skew W, whose Wxy is called yx here.
SPINS = ("yx", "zx", "zy")
_NODES = {"MEAN_NORMAL": NORMALS, "MEAN_SHEAR": SHEARS, "MEAN_SPIN": SPINS}
_REST = DeckStep(dict.fromkeys(NORMALS + SHEARS, 0.0), {}, None, 1, None)

Freedoms = dict[str, tuple[int, int]]  # component → node, direction


def mean_nodes(problem: DeckProblem) -> list[str]:
    return list(_NODES)[: 2 if problem.legs[0].deformation_gradient is None else 3]


def freedoms(problem: DeckProblem, first_node: int) -> Freedoms:
    return {
        component: (node, direction)
        for node, name in enumerate(mean_nodes(problem), start=first_node)
        for direction, component in enumerate(_NODES[name], start=1)
    }


def volume_mm3(problem: DeckProblem, component: str) -> float:
    """The force on a mean strain per unit of its stress. A tensor shear does work twice."""
    volume = problem.phase.size * float(np.prod(problem.voxel_size_mm))
    return 2 * volume if component in SHEARS else volume


def steps(problem: DeckProblem, means: Freedoms, program: str) -> Iterator[str]:
    """A step for each leg. Without a duration, a unit of time is one increment of the study."""
    driven = [means[problem.component]] if problem.component else means.values()
    yield from ["*NSET, NSET=DRIVEN", row(*sorted({node for node, _ in driven}))]
    loaded = sorted({component for leg in problem.legs for component in leg.stress_mpa})
    paths = [_path(*pair, problem.finite) for pair in pairwise([_REST, *problem.legs])]
    for number, (leg, path) in enumerate(zip(problem.legs, paths, strict=True), start=1):
        for component, values in path.items():
            if len(values) > 1:
                times = np.linspace(0, leg.duration_s or leg.increments, len(values))
                yield f"*AMPLITUDE, NAME={component.upper()}_{number}"
                yield from wrapped(np.c_[times, values], 8)
    for number, (leg, path) in enumerate(zip(problem.legs, paths, strict=True), start=1):
        yield from _procedure(problem, leg, program)
        yield from [
            "** One node is held against rigid translation.",
            "*BOUNDARY, OP=NEW",
            "1, 1, 3",
        ]
        for component, values in path.items():
            node, direction = means[component]
            curved = len(values) > 1
            yield "*BOUNDARY, OP=NEW" + f", AMPLITUDE={component.upper()}_{number}" * curved
            yield row(node, direction, direction, 1 if curved else values[0])
        if loaded:  # each step names them all, since CalculiX may drop a removed force at once
            yield "*CLOAD"
        for component in loaded:
            force = leg.stress_mpa.get(component, 0) * volume_mm3(problem, component)
            yield row(*means[component], force)
        if number == 1:
            yield from _settings(problem)
        yield "*END STEP"


def _path(before: DeckStep, leg: DeckStep, finite: bool) -> dict[str, np.ndarray]:
    """The displacements that a leg prescribes: only the last where they are a ramp, and otherwise
    those at its start and after each increment."""
    if (given := leg.deformation_gradient) is not None:
        ends = {ii: given[ii] - 1 for ii in NORMALS if ii in given}
        for ij, ji in zip(SHEARS, SPINS, strict=True):
            upper, lower = given.get(ij, 0), given.get(ji, 0)
            ends |= {ij: (upper + lower) / 2, ji: (upper - lower) / 2}
        return {component: np.array([end]) for component, end in ends.items()}
    if not finite:
        return {component: np.array([end]) for component, end in leg.strain.items()}
    # The stretch is the exponential of the strain, which grows linearly from a known start.
    known = leg.strain.keys() & before.strain.keys()
    start = {component: before.strain[component] for component in known}
    strains = np.linspace(_tensor(start), _tensor(leg.strain), leg.increments + 1)
    values, vectors = np.linalg.eigh(strains)
    stretch = np.einsum("tik,tk,tjk->tij", vectors, np.expm1(values), vectors)
    return {ij: stretch[0 if ij in known else -1 :, *axes(ij)] for ij in leg.strain}


def axes(component: str) -> tuple[int, int]:
    return "xyz".index(component[0]), "xyz".index(component[1])


def _tensor(components: dict[str, float]) -> np.ndarray:
    tensor = np.zeros((3, 3))
    for component, value in components.items():
        i, j = axes(component)
        tensor[i, j] = tensor[j, i] = value
    return tensor


def _procedure(problem: DeckProblem, leg: DeckStep, program: str) -> Iterator[str]:
    """Increments are the study's, and are cut only if they do not converge."""
    yield f"*STEP, INC={10 * leg.increments + 100}, AMPLITUDE=RAMP" + ", NLGEOM" * problem.finite
    if problem.conducts:
        yield "*COUPLED TEMPERATURE-DISPLACEMENT, DELTMX=1000"
    elif problem.thermal_keys:
        yield "*STATIC, ADIABATIC"
    else:
        yield "*VISCO, CETOL=1" if program == "calculix" and problem.having("rate") else "*STATIC"
    period = leg.duration_s or leg.increments
    increment = period / leg.increments
    yield row(increment, period, 1e-5 * increment, increment)


def _settings(problem: DeckProblem) -> Iterator[str]:
    """Controls and output requests, which later steps inherit."""
    yield "** Tight tolerances, and enough iterations to meet them without cutting back."
    yield from ["*CONTROLS, PARAMETERS=FIELD", "1e-06, 0.001, , , 1e-06"]
    # Under stress control Newton's method may run away, so growing residuals must cut back early.
    patience = 30 if problem.component else 4
    yield from ["*CONTROLS, PARAMETERS=TIME INCREMENTATION", row(patience, 40, 60, 60, 60)]
    loaded = any(leg.stress_mpa for leg in problem.legs)
    yield from ["*NODE PRINT, NSET=DRIVEN", "U, RF, CF" if loaded else "U, RF"]
    if points := ["PEEQ"] * bool(problem.having("hardening")) + ["TEMP"] * bool(
        problem.thermal_keys
    ):
        yield from ["*EL PRINT, ELSET=VOXELS", ", ".join(points)]
    yield "** Abaqus's usual fields and energies. CalculiX skips these cards with a warning."
    yield from ["*ENERGY PRINT", "*OUTPUT, FIELD, VARIABLE=PRESELECT"]
    if problem.thermal_keys:
        yield from ["*ELEMENT OUTPUT", "TEMP"]
    yield from ["*OUTPUT, HISTORY, VARIABLE=PRESELECT", "*ENERGY OUTPUT", "ALLPD"]
