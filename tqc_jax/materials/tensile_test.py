"""From a measured curve in tension or compression to a short hardening table."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tqc_jax.errors import InputError
from tqc_jax.files.outputs import PLOT, TABLE, Output, check_outputs, writing
from tqc_jax.files.text import naming
from tqc_jax.materials import curve
from tqc_jax.materials.measurement import read_test
from tqc_jax.materials.record import Test
from tqc_jax.materials.table import Table
from tqc_jax.materials.table_fit import PROOF_STRAIN, elastic_line, fit_table, response


class Fit(NamedTuple):
    """A hardening table and the curve behind it, in magnitudes of true stress and strain."""

    hardening: Table
    youngs_modulus_mpa: float
    engineering: bool  # whether the file was converted from engineering values
    strain: np.ndarray  # (point,): total, from where the elastic line meets zero stress
    stress_mpa: np.ndarray  # (point,)
    fitted: np.ndarray  # (point,): which points lie between yield and necking
    test: Test  # as it was read, with the assumptions made

    def response(self, strain: np.ndarray) -> np.ndarray:
        """The stress of the table at a material point in monotonic tension."""
        return response(np.array(self.hardening), self.youngs_modulus_mpa, strain)

    @property
    def errors(self) -> np.ndarray:
        """The table's relative error in stress at each fitted point."""
        return self.response(self.strain[self.fitted]) / self.stress_mpa[self.fitted] - 1

    def csv(self) -> str:
        rows = (f"{stress:g},{strain:g}\n" for stress, strain in self.hardening)
        return "true_stress_mpa,plastic_strain\n" + "".join(rows)

    def save(self, path: str | Path, force: bool = False) -> None:
        """Write the table as CSV. An existing file is replaced only with `force`."""
        check_outputs(Output(path, TABLE, force), inputs=[self.test.path])
        with writing(path) as scratch:
            scratch.write_text(self.csv(), encoding="utf-8")

    def plot(self, path: str | Path) -> None:
        """Save the measured points under the table's curve: all of it, and around yield."""
        from matplotlib.figure import Figure

        check_outputs(Output(path, PLOT), inputs=[self.test.path])
        stress, plastic = np.transpose([(0, 0), *self.hardening])
        strain = plastic + stress / self.youngs_modulus_mpa
        figure = Figure(figsize=(10, 4), layout="constrained")
        whole, near = figure.subplots(1, 2, width_ratios=[3, 2])
        for axes in (whole, near):
            for points, colour, label in (
                (~self.fitted, "0.75", "elastic, unloading or past necking"),
                (self.fitted, "tab:blue", "measured"),
            ):
                x, y = 100 * self.strain[points], self.stress_mpa[points]
                axes.plot(x, y, ".", color=colour, markersize=3, label=label, rasterized=True)
            axes.plot(100 * strain, stress, "o-", color="tab:red", mfc="none", lw=1, label="table")
            axes.set(xlabel="true strain, %", ylabel="true stress, MPa")
        end = min(3 * (strain[1] + PROOF_STRAIN), strain[-1])
        near.set(xlim=(0, 100 * end), ylim=(0, 1.15 * self.response(end)), title="Around yield")
        whole.set_title(f"E = {self.youngs_modulus_mpa:.0f} MPa, {len(self.hardening)} rows")
        whole.legend(loc="lower right", frameon=False)
        with writing(path) as scratch:
            figure.savefig(scratch, dpi=130)


def fit_hardening(
    path: str | Path, *, youngs_modulus_mpa: float | None = None, **reading: Any
) -> Fit:
    """Fit a rising table to a monotonic test of total strain, from yield to necking.

    The modulus is measured unless it is given. The other options are those of `read_test`.
    """
    test = read_test(path, **reading)
    with naming(path):
        if curve.reverses(test.stress_mpa):
            raise InputError(
                "the stress changes its sign, so this is no monotonic test; "
                "`tqc calibrate` fits cyclic tests"
            )
        sign = curve.first_sign(test.stress_mpa)
        strain, stress = sign * test.strain, sign * test.stress_mpa
        modulus, slack = elastic_line(strain, stress, youngs_modulus_mpa)
        table, fitted = fit_table(strain - slack, stress, modulus, necks=sign > 0)
    return Fit(table, modulus, test.engineering, strain - slack, stress, fitted, test)
