"""The result of a solve, in physical units, and what can be done with it."""

import csv
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fem.tensors import COMPONENTS, axes
from tqc_jax.errors import InputError
from tqc_jax.files.outputs import PLOT, TABLE, Output, check_outputs, writing
from tqc_jax.messages import by, table

if TYPE_CHECKING:
    import xarray
    from matplotlib.figure import Figure

CURVES = ("strain", "stress_mpa", "plastic_work_j", "temperature_rise_k")
_FURTHER_CURVES = (
    "time_s",
    "stored_energy_j",
    "elastic_energy_j",
    "locked_energy_j",
    "integral_tqc",
    "differential_tqc",
)
_TENSORS = {
    "strain_tensor": "strain_{}",
    "stress_tensor_mpa": "stress_{}_mpa",
    "deformation_gradient": "deformation_gradient_{}",
}
_UNLISTED = ("fields", "files", "lattices", "law_fields", "heat_source")
# Of a path with more increments than the first number, about the second are printed.
_LONG_PATH, _SHOWN_ROWS = 100, 40


@dataclasses.dataclass(frozen=True, kw_only=True)
class Solution:
    """Curves with one value per increment, and a summary of the last increment.

    What a study does not have, or the solve was not asked for, is None.
    """

    study: str
    engine: str
    tqc: float  # β1
    component: str  # to which strain and stress refer; a shear strain is γ/2
    kinematics: str
    strain: np.ndarray
    stress_mpa: np.ndarray
    plastic_work_j: np.ndarray
    temperature_rise_k: np.ndarray  # the mean, weighted by heat capacity
    stored_energy_j: np.ndarray  # the plastic work that did not become heat
    strain_tensor: np.ndarray  # (increment, 3, 3), logarithmic at finite strain
    stress_tensor_mpa: np.ndarray  # (increment, 3, 3), Cauchy's
    deformation_gradient: np.ndarray | None = None
    time_s: np.ndarray | None = None
    elastic_energy_j: np.ndarray | None = None
    locked_energy_j: np.ndarray | None = None  # the part of it that unloading would leave
    integral_tqc: np.ndarray | None = None  # heat over the work on the cell's plastic strain
    differential_tqc: np.ndarray | None = None
    phases: tuple[str, ...]
    phase_work_j: np.ndarray  # (increment, phase)
    hottest_voxel_rise_k: float
    hot_spot_rise_k: float  # the mean of the hottest 1 % of the solid
    diffusion_length_mm: float | None = None  # None without conduction
    loss_time_s: float | None = None  # of Newton cooling
    size_mm: tuple[float, ...]  # of the undeformed cell
    share_past_table: float  # of the volume, whose plastic strain passed its table's last row
    localisation_strain: float | None = None  # the `strain` from which flow gathers in a band
    band_width_voxels: float | None = None
    grains: np.ndarray | None = None  # their numbers
    grain_work_j: np.ndarray | None = None
    grain_temperature_rise_k: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    newton_steps: int
    cg_iterations: int
    fields: dict[str, np.ndarray] | None = dataclasses.field(default=None, repr=False)
    heat_source: str = dataclasses.field(default="", repr=False)  # what decides β, in words
    lattices: tuple[str | None, ...] = dataclasses.field(default=(), repr=False)  # by phase
    law_fields: tuple[str, ...] = dataclasses.field(default=(), repr=False)
    files: tuple[Path, ...] = dataclasses.field(default=(), repr=False)  # that were read for it

    def __str__(self) -> str:
        works = zip(self.phases, self.phase_work_j[-1], strict=True)
        shown = ("time_s", *CURVES) if self.time_s is not None else CURVES
        count, rows = len(self.strain), _shown_rows(self.strain, self.stress_mpa)
        lines = [
            f"study {self.study} ({self.component}, {self.kinematics} strain), "
            f"engine {self.engine}, {self.heat_source}",
            table({name: getattr(self, name)[rows] for name in shown}),
            *[f"({len(rows)} of {count} increments; --csv writes all)"] * (len(rows) < count),
            f"plastic work: {', '.join(f'{name} {work:.5g} J' for name, work in works)}",
            f"stored energy: {self.stored_energy_j[-1]:.5g} J",
        ]
        if self.locked_energy_j is not None:
            lines.append(
                "locked energy: {:.5g} J; integral β {:.4f}, differential β {:.4f}".format(
                    *(getattr(self, name)[-1] for name in _FURTHER_CURVES[-3:])
                )
            )
        cooled = "adiabatic" if self.loss_time_s is None else "cooled"
        kind = cooled if self.diffusion_length_mm is None else "conducted"
        lines.append(f"hot spot (hottest 1 %, {kind}): {self.hot_spot_rise_k:.4g} K")
        if self.diffusion_length_mm is not None:
            lines.append(
                f"diffusion length: {self.diffusion_length_mm:.3g} mm, "
                f"in a cell of {by(self.size_mm)} mm"
            )
        lines.append(f"volume past its hardening table: {100 * self.share_past_table:.3g} %")
        return "\n".join([*lines, *self.notes])

    def to_dict(self) -> dict[str, Any]:
        """Everything but the fields, as JSON types. An undefined number is None."""
        items = vars(self).items()
        return {k: json_value(v) for k, v in items if k not in _UNLISTED and v is not None}

    def to_xarray(self) -> "xarray.Dataset":
        """The curves, the fields if they were kept, and the rest as attributes."""
        try:
            import xarray
        except ImportError:
            raise InputError("to_xarray needs xarray: pip install '.[xarray]'") from None

        def dimensions(name: str, values: np.ndarray) -> tuple[str, ...]:
            if name.startswith("grain"):
                return ("grain",)
            return [("increment",), ("increment", "phase"), ("increment", "i", "j")][
                values.ndim - 1
            ]

        own = {k: v for k, v in vars(self).items() if k not in _UNLISTED and v is not None}
        arrays = {k: (dimensions(k, v), v) for k, v in own.items() if isinstance(v, np.ndarray)}
        coordinates = {"increment": np.arange(1, len(self.strain) + 1), "phase": list(self.phases)}
        coordinates |= {"i": list("xyz"), "j": list("xyz")}
        if self.fields:
            for axis, size, count in zip(
                "xyz", self.size_mm, self.fields["phase"].shape, strict=True
            ):
                coordinates[axis] = (np.arange(count) + 0.5) * size / count
        for name, values in (self.fields or {}).items():
            prefix, grid = (
                ("node", ("node_x", "node_y", "node_z"))
                if name == "displacement_mm"
                else ("voxel", "xyz")
            )
            rest = ("angle",) if name == "euler_angles_deg" else ("i", "j")
            arrays[f"{prefix}_{name}"] = ((*grid, *rest)[: values.ndim], values)
        attributes = {k: v for k, v in own.items() if k not in (*arrays, "phases")}
        attributes["notes"] = "\n".join(self.notes)
        return xarray.Dataset(arrays, coordinates, attributes)

    def write_csv(self, path: str | Path) -> None:
        """Write the curves and the tensors' components, a row per increment."""
        check_outputs(Output(path, TABLE), inputs=self.files)
        columns = {name: getattr(self, name) for name in (*CURVES, *_FURTHER_CURVES)}
        for name, heading in _TENSORS.items():
            if (tensor := getattr(self, name)) is not None:
                more = ("yx", "zx", "zy") if name == "deformation_gradient" else ()
                columns |= {heading.format(ij): tensor[:, *axes(ij)] for ij in (*COMPONENTS, *more)}
        columns = {name: values for name, values in columns.items() if values is not None}
        with writing(path) as scratch, scratch.open("w", newline="") as file:
            rows = csv.writer(file, "excel-tab" if scratch.suffix.lower() == ".tsv" else "excel")
            rows.writerows([columns, *np.transpose([*columns.values()]).tolist()])

    def plot(self, path: str | Path | None = None) -> "Figure":
        """Stress against strain, and the temperature rise. A path also saves the figure."""
        from tqc_jax.simulation import plots

        check_outputs(Output(path, PLOT), inputs=self.files)
        return plots.saved(plots.curves(self), path)

    def plot_field(
        self, name: str = "temperature_rise_k", path: str | Path | None = None
    ) -> "Figure":
        """One of the `fields` on the cell's faces, or a component such as "stress_mpa.xy".

        "grains" shows them in inverse-pole-figure colours beside the temperature rise.
        """
        from tqc_jax.simulation import plots

        check_outputs(Output(path, PLOT), inputs=self.files)
        return plots.saved(plots.field(self, name), path)


def _shown_rows(*curves: np.ndarray) -> np.ndarray:
    """All increments; or of a long path, evenly spaced ones and those of the curves' extremes."""
    count = len(curves[0])
    if count <= _LONG_PATH:
        return np.arange(count)
    even = np.linspace(0, count - 1, _SHOWN_ROWS).round().astype(int)
    return np.union1d(even, [pick(curve) for curve in curves for pick in (np.argmin, np.argmax)])


def json_value(value: Any) -> Any:
    """An array as lists, with None for NaN. Anything else stays."""
    if not isinstance(value, np.ndarray):
        return value
    return np.where(np.isnan(value), None, value).tolist()  # type: ignore[call-overload]
