"""A calibration's result: the values, how well they are known, and the curves behind them."""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tqc_jax.calibration import estimation, uncertainty
from tqc_jax.calibration.estimation import Fit
from tqc_jax.calibration.experiment import Experiment, Readings
from tqc_jax.calibration.study_text import rewritten
from tqc_jax.calibration.unknowns import Unknowns
from tqc_jax.errors import InputError
from tqc_jax.files.outputs import PLOT, STUDY, Output, check_outputs, writing
from tqc_jax.messages import listed
from tqc_jax.simulation.parameters import Number, replaced
from tqc_jax.study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A parameter is undetermined if its standard error passes this share of its size.
_UNDETERMINED = 0.5
_STRONG_CORRELATION = 0.95


class FittedTest(NamedTuple):
    """One test beside the fitted model. Each array is (point,); a missing reading is NaN."""

    path: Path
    strain: np.ndarray
    time_s: np.ndarray | None
    stress_mpa: np.ndarray
    fitted_stress_mpa: np.ndarray
    temperature_k: np.ndarray | None = None  # as it was read: absolute, or a rise
    fitted_temperature_k: np.ndarray | None = None

    @classmethod
    def of(cls, experiment: Experiment, channels: Sequence[Readings]) -> "FittedTest":
        history = experiment.history
        curves = np.full((len(channels), 2, len(history.strain)), np.nan)
        for pair, own in zip(curves, channels, strict=True):
            pair[:, own.points] = own.measured, own.model
        time = None if history.time_s is None else history.time_s[1:]
        return cls(experiment.test.path, history.strain[1:], time, *np.concatenate(curves)[:, 1:])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Calibration:
    parameters: dict[str, float]
    standard_errors: dict[str, float]  # infinite where the data say nothing
    correlations: np.ndarray  # (parameter, parameter)
    undetermined: dict[str, str]  # each with its reason
    at_bounds: tuple[str, ...]  # the parameters that ended at a limit of their range
    stress_rmse_mpa: float
    temperature_rmse_k: float | None
    converged: bool
    notes: tuple[str, ...]
    study: Study = dataclasses.field(repr=False)  # with the fitted values
    tests: tuple[FittedTest, ...] = dataclasses.field(repr=False)
    start: Study = dataclasses.field(repr=False)
    numbers: tuple[Number, ...] = dataclasses.field(repr=False)  # with their first values
    files: tuple[Path, ...] = dataclasses.field(repr=False)  # that were read for it

    @classmethod
    def of(
        cls,
        study: Study,
        numbers: Sequence[Number],
        unknowns: Unknowns,
        found: Fit,
        precision: float,
        experiments: Sequence[Experiment],
        notes: Sequence[str],
        files: tuple[Path, ...],
    ) -> "Calibration":
        names, values = [number.name for number in numbers], unknowns.matrix @ found.z
        fitted, values = _rounded(study, numbers, values)
        finer = [own.finer(unknowns.matrix @ found.z) for own in experiments]
        covariance = uncertainty.covariance(found, unknowns, precision, finer)
        errors, sizes = np.sqrt(np.diag(covariance)), np.diag(unknowns.matrix)
        correlations = (covariance / np.outer(errors, errors)).clip(-1, 1)
        errors = np.where(errors > 1e6 * sizes, np.inf, errors)
        # A value that is surely near zero is determined too.
        vague = errors > _UNDETERMINED * np.maximum(np.abs(values), 0.1 * sizes)
        said = [f"{own.test.path.name}: {note}" for own in experiments for note in own.notes]
        bounded = estimation.at_bounds(found, unknowns, precision, errors / sizes)
        if limited := tuple(itertools.compress(names, bounded)):
            said.append(f"At a physical limit, where an error is only a guide: {listed(limited)}.")
        if not found.converged:
            said.append(
                "The fit stopped before it had converged; calibrate again from the fitted study."
            )
        channels, misfit = iter(found.channels), estimation.rmse(found.channels)
        kinds = [1 + (own.history.temperature_k is not None) for own in experiments]
        return cls(
            parameters=dict(zip(names, values.tolist(), strict=True)),
            standard_errors=dict(zip(names, errors.tolist(), strict=True)),
            correlations=correlations,
            undetermined={
                names[i]: _reason(i, names, errors, correlations)
                for i in np.flatnonzero(vague).tolist()
            },
            at_bounds=limited,
            stress_rmse_mpa=misfit["stress"],
            temperature_rmse_k=misfit.get("temperature"),
            converged=found.converged,
            notes=(*notes, *said),
            study=fitted,
            tests=tuple(
                FittedTest.of(own, [next(channels) for _ in range(count)])
                for own, count in zip(experiments, kinds, strict=True)
            ),
            start=study,
            numbers=tuple(numbers),
            files=files,
        )

    def __str__(self) -> str:
        names = list(self.parameters)
        width = max(map(len, ["parameter", *names]))
        lines = [f"{'parameter':{width}}{'start':>13}{'fitted':>13}{'standard error':>16}"]
        for number, value in zip(self.numbers, self.parameters.values(), strict=True):
            error = self.standard_errors[number.name]
            mark = "  undetermined" * (number.name in self.undetermined)
            mark += "  at a bound" * (number.name in self.at_bounds)
            lines.append(
                f"{number.name:{width}}{number.value:13.6g}{value:13.6g}{error:16.3g}{mark}"
            )
        lines.append(f"RMS misfit: {self._misfit}")
        pairs = np.argwhere(np.triu(np.abs(self.correlations), 1) > _STRONG_CORRELATION)
        lines += [
            f"correlation {self.correlations[i, j]:+.3f}: {names[i]} and {names[j]}"
            for i, j in pairs
        ]
        lines += [
            f"The data cannot determine {name}: {why}." for name, why in self.undetermined.items()
        ]
        return "\n".join([*lines, *self.notes])

    def to_dict(self) -> dict[str, Any]:
        """All but the studies and curves, as JSON types. An infinite error is None."""
        names, errors = list(self.parameters), self.standard_errors.items()
        rows = (dict(zip(names, row, strict=True)) for row in self.correlations.tolist())
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.repr} | {
            "standard_errors": {name: own if np.isfinite(own) else None for name, own in errors},
            "correlations": dict(zip(names, rows, strict=True)),
            "at_bounds": list(self.at_bounds),
            "notes": list(self.notes),
        }

    def save(self, path: str | Path, force: bool = False) -> None:
        """Write the study's file with the fitted values. A file is replaced only with `force`."""
        check_outputs(Output(path, STUDY, force), inputs=self.files)
        tests = listed([test.path.name for test in self.tests])
        heading = f"Calibrated to {tests}: RMS misfit {self._misfit}."
        if self.undetermined:
            heading += f"\nThe data cannot determine {listed(list(self.undetermined), 100)}."
        changed = [number.path for number in self.numbers]
        text = rewritten(self.start, self.study, changed, Path(path), heading)
        with writing(path) as scratch:
            scratch.write_text(text, encoding="utf-8")

    def plot(self, path: str | Path | None = None) -> "Figure":
        """Each test's readings under the fitted curves. A path also saves the figure."""
        from matplotlib.figure import Figure

        from tqc_jax.simulation import plots

        check_outputs(Output(path, PLOT), inputs=self.files)
        columns = 1 if self.temperature_rmse_k is None else 2
        figure = Figure(figsize=(1 + 5 * columns, 1 + 3 * len(self.tests)), layout="constrained")
        for row, test in zip(
            figure.subplots(len(self.tests), columns, squeeze=False), self.tests, strict=True
        ):
            strain = 100 * test.strain, "true strain, %"
            turns = len(set(np.sign(np.diff(test.strain))) - {0}) > 1
            course = (
                (np.arange(len(test.strain)), "reading")
                if test.time_s is None
                else (test.time_s, "time, s")
            )
            panels = [
                (strain, test.stress_mpa, test.fitted_stress_mpa, "true stress, MPa"),
                (
                    course if turns or test.time_s is not None else strain,
                    test.temperature_k,
                    test.fitted_temperature_k,
                    "temperature, K",
                ),
            ]
            for axes, ((x, across), measured, fitted, up) in zip(row, panels, strict=False):
                if measured is None or fitted is None:
                    axes.set_axis_off()
                    continue
                read = np.isfinite(measured)
                axes.plot(
                    x,
                    measured,
                    ".",
                    color="tab:blue",
                    markersize=3,
                    label="measured",
                    rasterized=True,
                )
                axes.plot(x[read], fitted[read], color="tab:red", lw=1, label="fitted")
                axes.set(xlabel=across, ylabel=up)
                axes.ticklabel_format(axis="x", scilimits=(-2, 5))
            row[0].set_title(test.path.name, loc="left", parse_math=False)
        figure.legend(
            *figure.axes[0].get_legend_handles_labels(),
            loc="outside lower center",
            ncols=2,
            frameon=False,
        )
        figure.suptitle(f"RMS misfit {self._misfit}")
        return plots.saved(figure, path)

    @property
    def _misfit(self) -> str:
        heat = "" if self.temperature_rmse_k is None else f" and {self.temperature_rmse_k:.3g} K"
        return f"{self.stress_rmse_mpa:.4g} MPa{heat}"


def _rounded(
    study: Study, numbers: Sequence[Number], values: np.ndarray
) -> tuple[Study, np.ndarray]:
    """The study with the values to seven digits, unless that takes one past its limit."""
    short = np.array([float(f"{value:.7g}") for value in values])
    try:
        return replaced(study, numbers, short), short
    except InputError:
        return replaced(study, numbers, values), values


def _reason(i: int, names: Sequence[str], errors: np.ndarray, correlations: np.ndarray) -> str:
    least = _STRONG_CORRELATION if np.isfinite(errors[i]) else 0.1
    others = [
        n
        for j, n in enumerate(names)
        if j != i and abs(correlations[i, j]) > least and np.isinf(errors[j]) == np.isinf(errors[i])
    ]
    if others:
        return f"its effect can be traded against that of {listed(others)}"
    if np.isinf(errors[i]):
        return "it has no effect on what was measured"
    return "its standard error is more than half its value"
