"""From the solver's records to a `Solution` in physical units."""

import dataclasses
from collections.abc import Iterator

import jax
import numpy as np

from tqc_jax.images import Cell
from tqc_jax.simulation import quantities
from tqc_jax.simulation.course import Course
from tqc_jax.simulation.fields import Snapshot
from tqc_jax.simulation.localisation import RESOLVED_VOXELS
from tqc_jax.simulation.outcome import Elasticity, Outcome
from tqc_jax.simulation.solution import Solution
from tqc_jax.study import Study
from tqc_jax.study.phase import Phase

# A specimen in grips loses much of its heat within seconds. Less heat than this matters little.
LONG_TEST_S, _MUCH_HEAT_K = 1.0, 1.0


def solution(
    course: Course,
    last: Snapshot,
    engine: str,
    fields: bool,
    notes: tuple[str, ...] = (),
    elasticity: Elasticity | None = None,
) -> Solution:
    """The result of a solve that ended at the snapshot `last`, with `notes` on how it began."""
    study, cell = course.study, course.cell
    records = jax.tree.map(lambda *rows: np.array(rows, float), *course.records)
    values = quantities.evaluate(Outcome(records, last, course.localisation.band, elasticity))
    result = Solution(
        study=study.name,
        engine=engine,
        tqc=last.tqc,
        component=study.load.component,
        kinematics=study.kinematics,
        phases=tuple(phase.name for phase in study.phase),
        loss_time_s=study.heat.loss_time_s,
        size_mm=tuple(np.multiply(cell.phase.shape, cell.voxel_size_mm).tolist()),
        newton_steps=int(records.progress.evaluations[-1]),
        cg_iterations=int(records.progress.cg_iterations[-1]),
        values={k: v if np.ndim(v) else float(v) for k, v in values.items() if v is not None},
        fields=last.fields() if fields else None,
        heat_source=_heat_source(study, cell, last.tqc),
        lattices=tuple(phase.lattice for phase in study.phase),
        law_fields=study.law_fields,
        files=(*cell.files, *study.files),
    )
    return dataclasses.replace(result, notes=(*notes, *course.watch.notes, *_notes(study, result)))


def _heat_source(study: Study, cell: Cell, tqc: float) -> str:
    """What decides the share of plastic work that becomes heat, for each phase that has any."""

    def source(phase: Phase) -> str:
        if phase.stored_share is not None:
            return f"β from stored_share = {phase.stored_share:g}"
        if isinstance(phase.tqc, tuple):
            return "β from a table"
        given = f"β1 = {tqc:g}" if phase.tqc is None else f"β = {phase.tqc:g}"
        return given + " of what the law does not store" * phase.description.stores_energy

    present = [study.phase[i] for i in np.flatnonzero(np.bincount(cell.phase.ravel()))]
    sources = {phase.name: source(phase) for phase in present if phase.is_plastic}
    if len(set(sources.values())) > 1:
        return ", ".join(f"{text} in {name}" for name, text in sources.items())
    return next(iter(sources.values()), "no plastic heat")


def _notes(study: Study, result: Solution) -> Iterator[str]:
    if any(phase.conductivity_w_m_k for phase in study.phase) and not study.conducts:
        yield "the load has no time, so the solve is adiabatic despite the conductivity"
    loaded = [ij for step in study.load.step for ij in (*step.strains, *step.stress_mpa.given)]
    if loaded and (shown := result.component) not in loaded:
        yield f"no step loads {shown}: set load.component to see another strain and stress"
    time_s, rise_k = (
        0 if result.time_s is None else result.time_s[-1],
        result.temperature_rise_k[-1],
    )
    if result.loss_time_s is None and time_s > LONG_TEST_S and rise_k > _MUCH_HEAT_K:
        yield (
            f"the cell heats by {rise_k:.3g} K because no heat can leave it, but in {time_s:.3g} s "
            "a specimen would lose much of that: set heat.loss_time_s"
        )
    if width := result.band_width_voxels:
        mesh = ", so from there on the mesh decides the result" * (width < RESOLVED_VOXELS)
        yield (
            f"strain localises from {result.component} = {result.localisation_strain:.3g} on, "
            f"in a band {width:.2g} voxels wide{mesh}"
        )
