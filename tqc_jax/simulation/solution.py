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
from tqc_jax.simulation.quantities import CURVE, QUANTITIES, TENSORS

if TYPE_CHECKING:
    import xarray
    from matplotlib.figure import Figure

_PRINTED = ("time_s", "strain", "stress_mpa", "plastic_work_j", "temperature_rise_k")
# Of a path with more increments than the first number, about the second are printed.
_LONG_PATH, _SHOWN_ROWS = 100, 40


@dataclasses.dataclass(frozen=True, kw_only=True)
class Solution:
    """A solve's result. Each of `quantities.QUANTITIES` is an attribute too.

    A quantity that the study does not have, or that the solve was not asked for, is None.
    """

    study: str
    engine: str
    tqc: float  # β1
    component: str  # to which strain and stress refer; a shear strain is γ/2
    kinematics: str
    phases: tuple[str, ...]
    loss_time_s: float | None  # of Newton cooling
    size_mm: tuple[float, ...]  # of the undeformed cell
    notes: tuple[str, ...] = ()
    newton_steps: int
    cg_iterations: int
    values: dict[str, Any] = dataclasses.field(repr=False)  # the quantities that are not None
    fields: dict[str, np.ndarray] | None = dataclasses.field(repr=False)
    heat_source: str = dataclasses.field(repr=False)  # what decides β, in words
    lattices: tuple[str | None, ...] = dataclasses.field(repr=False)  # by phase
    law_fields: tuple[str, ...] = dataclasses.field(repr=False)
    files: tuple[Path, ...] = dataclasses.field(repr=False)  # that were read for it

    def __getattr__(self, name: str) -> Any:
        if name not in QUANTITIES:
            raise AttributeError(f"a Solution has no attribute {name!r}")
        return self.values.get(name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *QUANTITIES]

    @property
    def _about(self) -> dict[str, Any]:
        """What describes the solve, beside its quantities."""
        listed = {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.repr}
        return {name: value for name, value in listed.items() if value is not None}

    def __str__(self) -> str:
        works = zip(self.phases, self.phase_work_j[-1], strict=True)
        count, rows = len(self.strain), _shown_rows(self.strain, self.stress_mpa)
        lines = [
            f"study {self.study} ({self.component}, {self.kinematics} strain), "
            f"engine {self.engine}, {self.heat_source}",
            table({name: self.values[name][rows] for name in _PRINTED if name in self.values}),
            *[f"({len(rows)} of {count} increments; --csv writes all)"] * (len(rows) < count),
            f"plastic work: {', '.join(f'{name} {work:.5g} J' for name, work in works)}",
            f"stored energy: {self.stored_energy_j[-1]:.5g} J",
        ]
        if self.locked_energy_j is not None:
            lines.append(
                f"locked energy: {self.locked_energy_j[-1]:.5g} J; integral β "
                f"{self.integral_tqc[-1]:.4f}, differential β {self.differential_tqc[-1]:.4f}"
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
        return {name: json_value(value) for name, value in (self._about | self.values).items()}

    def to_xarray(self) -> "xarray.Dataset":
        """The curves, the fields if they were kept, and the rest as attributes."""
        try:
            import xarray
        except ImportError:
            raise InputError("to_xarray needs xarray: pip install '.[xarray]'") from None

        arrays: dict[str, tuple] = {
            name: (QUANTITIES[name].axes, values, {"units": QUANTITIES[name].unit})
            for name, values in self.values.items()
            if QUANTITIES[name].axes
        }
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
        attributes = {
            k: v for k, v in (self._about | self.values).items() if k not in (*arrays, "phases")
        }
        attributes["notes"] = "\n".join(self.notes)
        return xarray.Dataset(arrays, coordinates, attributes)

    def write_csv(self, path: str | Path) -> None:
        """Write the curves and the tensors' components, a row per increment."""
        check_outputs(Output(path, TABLE), inputs=self.files)
        columns = {k: v for k, v in self.values.items() if QUANTITIES[k].axes == CURVE}
        for name, tensor in self.values.items():
            if QUANTITIES[name].axes == TENSORS:
                heading = name.replace("tensor", "{}") if "tensor" in name else name + "_{}"
                more = () if QUANTITIES[name].symmetric else ("yx", "zx", "zy")
                columns |= {heading.format(ij): tensor[:, *axes(ij)] for ij in (*COMPONENTS, *more)}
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
