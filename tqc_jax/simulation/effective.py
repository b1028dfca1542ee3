"""A cell's effective properties: its stiffness, its conductivity and its yield surfaces."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from fem import conduction
from fem.grid import Grid
from fem.tensors import COMPONENTS, MANDEL
from tqc_jax.errors import InputError
from tqc_jax.files.outputs import PLOT, Output, check_outputs
from tqc_jax.images import Cell, ImageLike, to_cell
from tqc_jax.messages import table
from tqc_jax.simulation import elastic, engines, model, resources, yield_surfaces
from tqc_jax.simulation.solution import json_value
from tqc_jax.simulation.yield_surfaces import YieldSurface
from tqc_jax.study import Study
from tqc_jax.study.file import load_study

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclasses.dataclass(frozen=True)
class Properties:
    """At small strain and the initial temperature."""

    study: str
    engine: str
    stiffness_mpa: np.ndarray  # (6, 6), Voigt: xx yy zz xy xz yz, with engineering shears
    conductivity_w_m_k: np.ndarray | None  # (3, 3), if the phases have one
    yield_surface: YieldSurface | None
    files: tuple[Path, ...] = dataclasses.field(default=(), repr=False)

    def __str__(self) -> str:
        parts = [
            f"study {self.study}, engine {self.engine}",
            "stiffness in MPa, for engineering shears:",
            table(dict(zip(COMPONENTS, self.stiffness_mpa, strict=True)), 13),
        ]
        if self.conductivity_w_m_k is not None:
            rows = dict(zip("xyz", self.conductivity_w_m_k, strict=True))
            parts += ["conductivity in W/(m·K):", table(rows, 13)]
        if surface := self.yield_surface:
            curves = {"initial": surface.initial_mpa, "0.2 %": surface.offset_mpa}
            columns = {
                f"{name} {ij}": stresses[:, i]
                for name, stresses in curves.items()
                for i, ij in enumerate(surface.components)
            }
            parts += ["yield surfaces in MPa:", table(columns, 13)]
        return "\n".join(parts)

    def to_dict(self) -> dict[str, Any]:
        """As JSON types. A stress that is never reached is None."""
        found = {k: json_value(v) for k, v in vars(self).items() if k != "files"}
        if self.yield_surface:
            found["yield_surface"] = {
                k: json_value(v) for k, v in self.yield_surface._asdict().items()
            }
        return found

    def plot(self, path: str | Path | None = None) -> "Figure":
        """The yield surfaces, or else Young's modulus by direction. A path also saves it."""
        from tqc_jax.simulation import plots

        check_outputs(Output(path, PLOT), inputs=self.files)
        return plots.saved(plots.properties(self), path)


def properties(
    image: ImageLike | Cell,
    study: Study | str | Path = "paper",
    engine: str | None = None,
    yield_surface: str | Sequence[str] | None = None,
) -> Properties:
    """The effective properties of an image. `yield_surface` names two stresses, such as "xx,yy"."""
    study, engine = load_study(study), engines.choose(engine)
    plane = None if yield_surface is None else yield_surfaces.plane_of(yield_surface, study)
    cell = to_cell(image, study)
    conductivities = _conductivities(study)
    per_voxel = engines.bytes_per_voxel(study, engine) + yield_surfaces.BYTES_PER_VOXEL * bool(
        plane
    )
    resources.check_memory(per_voxel, cell.phase.shape, engine=engine)
    small = study.replace(
        load={
            "kinematics": "small",
            "strain": [1e-3],
            "cycles": 1,
            "strain_rate_per_s": _rate(study),
        }
    )
    parameters, frames = model.to_parameters(small, cell, 0.0, thermal=False)
    dtype = np.dtype(small.precision)
    with engines.running(engine, parameters.grid) as using:
        responses = [
            (stress, plane and np.asarray(point.state.stress))
            for stress, point in elastic.unit_responses(parameters, frames, dtype, using)
        ]
        stiffness = elastic.symmetric([stress for stress, _ in responses])
        setting = yield_surfaces.YieldProblem(parameters, frames, dtype, using, _rate(study), small)
        fields = [own for _, own in responses]
        surface = yield_surfaces.surfaces(setting, plane, stiffness, fields) if plane else None
    voigt = MANDEL.max((1, 2))
    conductivity = conductivities and _conductivity(parameters.grid, cell, conductivities, study)
    files = (*cell.files, *study.files)
    return Properties(
        study.name, engine, stiffness * np.outer(voigt, voigt), conductivity, surface, files
    )


def _rate(study: Study) -> float | None:
    """The strain rate at which laws that depend on it yield: that of the load's first step."""
    step, _, duration_s = study.load.legs[0]
    if duration_s is None:
        return None
    return (
        max(map(abs, step.strains.values()), default=0) / duration_s
        or yield_surfaces.OFFSET / duration_s
    )


def _conductivities(study: Study) -> Any:
    solids = [phase for phase in study.phase if not phase.void]
    lacking = [phase.name for phase in solids if not phase.conductivity_w_m_k]
    if 0 < len(lacking) < len(solids):
        raise InputError(f"give conductivity_w_m_k for {lacking[0]} too, or for no phase")
    return None if lacking else [phase.conductivity_w_m_k or 0.0 for phase in study.phase]


def _conductivity(grid: Grid, cell: Cell, conductivities: list[float], study: Study) -> np.ndarray:
    # The mean flux is as accurate as an energy: its error is the square of the residual's.
    tolerance = math.sqrt(study.solver.tolerance) / 100
    with jax.enable_x64(True):
        field = grid.blocked(np.array(conductivities)[cell.phase])
        return np.asarray(conduction.effective(grid, field, tolerance))
