"""From the solver's records to a `Solution` in physical units."""

import dataclasses
from collections.abc import Iterator

import jax
import numpy as np

from fem.tensors import MANDEL, axes
from tqc_jax.images import Cell
from tqc_jax.simulation import elastic, heat
from tqc_jax.simulation.course import Course
from tqc_jax.simulation.fields import Snapshot, hot_spot
from tqc_jax.simulation.localisation import RESOLVED_VOXELS
from tqc_jax.simulation.solution import Solution
from tqc_jax.study import Study
from tqc_jax.study.phase import Phase

# A specimen in grips loses much of its heat within seconds. Less heat than this matters little.
LONG_TEST_S, _MUCH_HEAT_K = 1.0, 1.0


def solution(
    course: Course, last: Snapshot, engine: str, fields: bool, notes: tuple[str, ...] = ()
) -> Solution:
    """The result of a solve that ended at the snapshot `last`, with `notes` on how it began."""
    study, cell, records, band = course.study, course.cell, course.records, course.localisation.band
    count = len(records)
    rows = jax.tree.map(lambda *rows: np.array(rows, float), *records)
    mean, work, made, warmth, progress = rows.mean, rows.work, rows.heat, rows.warmth, rows.progress
    strain, stress = (np.tensordot(own, MANDEL, 1) for own in (mean.strain, mean.stress))
    component, prescribed = (slice(None), *axes(study.load.component)), study.load.path[:count]
    joules = heat.joules_per_mpa(cell.voxel_size_mm)
    volume_m3 = heat.phase_volume_m3(study, cell.phase, cell.voxel_size_mm)
    work_j, capacity_j_k = work * joules, volume_m3 @ heat.heat_capacity_j_m3_k(study)
    if made is None:
        heat_j = warmth_j = (heat.taylor_quinney(study, last.tqc)[:count] * work_j).sum(1)
    else:
        heat_j, warmth_j = made * joules, warmth * joules
    rises, time_s = last.temperature_rise_k()[last.solid], study.load.time_s
    conductivity = volume_m3 @ [phase.conductivity_w_m_k or 0 for phase in study.phase]
    result = Solution(
        study=study.name,
        engine=engine,
        tqc=last.tqc,
        component=study.load.component,
        kinematics=study.kinematics,
        strain=strain[component] if study.load.step else prescribed,
        stress_mpa=stress[component],
        plastic_work_j=work_j.sum(1),
        temperature_rise_k=warmth_j / capacity_j_k,
        stored_energy_j=work_j.sum(1) - heat_j,
        strain_tensor=strain,
        stress_tensor_mpa=stress,
        deformation_gradient=np.eye(3) + mean.gradient if study.kinematics == "finite" else None,
        time_s=None if time_s is None else time_s[:count],
        phases=tuple(phase.name for phase in study.phase),
        phase_work_j=work_j,
        hottest_voxel_rise_k=float(rises.max()),
        hot_spot_rise_k=hot_spot(rises),
        diffusion_length_mm=float(1e3 * np.sqrt(conductivity * time_s[count - 1] / capacity_j_k))
        if time_s is not None and conductivity
        else None,
        loss_time_s=study.heat.loss_time_s,
        size_mm=tuple(np.multiply(cell.phase.shape, cell.voxel_size_mm).tolist()),
        share_past_table=last.share_past_table(),
        localisation_strain=band and float(strain[component][band.onset]),
        band_width_voxels=band and band.width_voxels,
        heat_source=_heat_source(study, cell, last.tqc),
        newton_steps=int(progress.evaluations[-1]),
        cg_iterations=int(progress.cg_iterations[-1]),
        fields=last.fields() if fields else None,
        lattices=tuple(phase.lattice for phase in study.phase),
        law_fields=study.law_fields,
        files=(*cell.files, *study.files),
        **last.by_grain(),  # type: ignore[arg-type]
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


def with_energies(
    result: Solution, cell: Cell, energies: np.ndarray, stiffness: np.ndarray
) -> Solution:
    """What unloading returns is the mean stress's energy in the cell's own stiffness. An
    experimenter counts the rest of the elastic energy, which stays locked, as plastic work."""
    joules = heat.joules_per_mpa(cell.voxel_size_mm)
    stress = np.tensordot(result.stress_tensor_mpa, MANDEL, ((1, 2), (1, 2)))
    if result.deformation_gradient is not None:
        stress *= np.linalg.det(result.deformation_gradient)[:, None]
    returned = np.einsum("ni,ij,nj->n", stress, elastic.compliance(stiffness), stress) / 2
    locked_j = np.maximum(energies - returned * cell.phase.size, 0) * joules
    heat_j, work_j = (
        result.plastic_work_j - result.stored_energy_j,
        result.plastic_work_j + locked_j,
    )
    steps = [np.diff(values, prepend=0) for values in (heat_j, work_j, result.plastic_work_j)]
    with np.errstate(divide="ignore", invalid="ignore"):
        integral = np.where(result.plastic_work_j > 0, heat_j / work_j, np.nan)
        differential = np.where(steps[2] > 0, steps[0] / steps[1], np.nan)
    return dataclasses.replace(
        result,
        elastic_energy_j=energies * joules,
        locked_energy_j=locked_j,
        integral_tqc=integral,
        differential_tqc=differential,
    )
