"""Times the jax engine on one core under other laws and loads, and beside CalculiX.

Needs `ccx` on the PATH: `make bench` sees to that.
"""

import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
from timing import LINEAR, PAPER, SEED, row, rve, timed, use_cores

import tqc_jax
from fem import step
from fem.load import Increment
from fem.path import Walk
from fem.problem import Parameters, Point
from tqc_jax.images import to_cell
from tqc_jax.simulation import model

DUAL = tqc_jax.load_study("dual-phase").replace(solver={"steps": "fixed"})
STEELS = ("ferrite", "martensite")
COLD = DUAL.replace({name: {"softening": None, "conductivity_w_m_k": None} for name in STEELS})
CASES = {
    "linear hardening": LINEAR,
    "the paper's tables": PAPER,
    "10 % pores": PAPER.replace(phase=[PAPER.phase[0], {"name": "pores", "void": True}]),
    "a cycle": PAPER.replace(load={"strain": [0.0057, -0.0057, 0.0057]}),
    "a cycle with a backstress": PAPER.replace(
        load={"strain": [0.0057, -0.0057, 0.0057]}, soft={"backstress": [[5000, 100]]}
    ),
    "dual-phase": DUAL,
    "its cell at 3 % small strain, without heat": COLD.replace(
        load={"strain": [-0.03], "kinematics": "small"}
    ),
}


def conduction_seconds(image: Any) -> float:
    """What conduction adds to the ends of the increments of `dual-phase`."""
    parameters, frames = model.to_parameters(DUAL, to_cell(image, DUAL), 0.9)
    extra = []

    def advance(own: Parameters, point: Point, increment: Increment) -> tuple:
        assert own.thermal
        media = own.thermal.media._replace(conductivity=None)
        adiabatic = own._replace(thermal=own.thermal._replace(media=media))
        outcome, seconds = jax.block_until_ready(step.solve(own, point, increment)), []
        for variant in [adiabatic, own] * 3:
            start = time.perf_counter()
            result = jax.block_until_ready(step.conclude(variant, point, increment, outcome))
            seconds.append(time.perf_counter() - start)
        extra.append(min(seconds[1::2]) - min(seconds[::2]))
        return result

    list(Walk(parameters, frames, np.float32, advance).follow(model.to_load(DUAL)))
    return sum(extra)


def beside_calculix(edge: int = 8) -> None:
    """CalculiX has no B-bar element, no plastic heating and another Johnson–Cook rate law."""
    study = COLD.replace(
        {name: {"rate": None} for name in STEELS},
        solver={"element": "full"},
        microstructure={"shape": edge, "particles": [2, 8]},
    )
    image = tqc_jax.generate(study, SEED)
    with tempfile.TemporaryDirectory() as folder:
        tqc_jax.export(image, Path(folder, "cell.inp"), study, program="calculix")
        start = time.perf_counter()
        log = subprocess.run(
            ["ccx", "cell"], cwd=folder, capture_output=True, text=True, check=True
        )
        peer = time.perf_counter() - start
    assert "ERROR" not in log.stdout
    own = timed(image, study)[0]
    row("dual-phase without rate and heat", "CalculiX", "jax", "Ratio", heading=True)
    row(f"{edge}³", f"{peer:.1f} s", f"{own:.3f} s", f"{peer / own:.0f}×")


if __name__ == "__main__":
    use_cores(1)
    row("Case, 26³", "Time", "Per increment", "Residuals", "CG iterations", heading=True)
    dual, times = tqc_jax.generate(DUAL, SEED), {}
    for name, study in CASES.items():
        times[name], result = timed(dual if study.name == DUAL.name else rve(PAPER), study)
        each = f"{1e3 * times[name] / study.load.count:.1f} ms"
        row(name, f"{times[name]:.3f} s", each, result.newton_steps, result.cg_iterations)
    print(f"\nConduction takes {conduction_seconds(dual) / times['dual-phase']:.1%} of dual-phase.")
    beside_calculix()
