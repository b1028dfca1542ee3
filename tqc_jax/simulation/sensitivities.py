"""Which parameters the final temperature rise depends on, and how much."""

import dataclasses
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import jax
import numpy as np

from fem.errors import ConvergenceError
from tqc_jax.images import Cell, ImageLike, to_cell
from tqc_jax.simulation import heat
from tqc_jax.simulation.gradients import Model
from tqc_jax.simulation.parameters import select
from tqc_jax.study import Study
from tqc_jax.study.file import load_study

# Smaller elasticities are the solver's round-off.
_NO_EFFECT = 1e-5


@dataclasses.dataclass(frozen=True)
class Sensitivity:
    temperature_rise_k: float
    # ∂ln ΔT/∂ln θ, the largest first. A table counts once, with all its values scaled together.
    elasticities: dict[str, float]
    derivatives: dict[str, float]  # ∂ΔT/∂θ of each number, in K per its unit

    def __str__(self) -> str:
        if not self.temperature_rise_k:
            return "sensitivity: the temperature does not change"
        felt = {name: own for name, own in self.elasticities.items() if abs(own) >= _NO_EFFECT}
        width = max(map(len, self.elasticities))
        lines = ["sensitivity: 1 % more of a parameter changes the final temperature rise by"]
        for name, own in felt.items():
            lines.append(
                f"  {name:{width}}{own:+10.4f} %{own * self.temperature_rise_k / 100:+12.3g} K"
            )
        if idle := [name for name in self.elasticities if name not in felt]:
            lines.append(f"  zero or without effect: {', '.join(idle)}")
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def sensitivity(
    image: ImageLike | Cell, study: Study | str | Path = "paper", tqc: float | None = None
) -> Sensitivity:
    """Rank the numbers of the phases and the heat by their effect on the final temperature rise."""
    study = load_study(study)
    cell, β1 = to_cell(image, study), float(heat.initial_tqc(study, tqc))
    study = study.replace(heat={"tqc": β1}, vary={})
    numbers = select(study)
    model = Model(cell, study, numbers)
    model.check_memory()
    for wide in sorted({study.precision == "float64", True}):
        with jax.enable_x64(wide):
            found = jax.jit(jax.value_and_grad(lambda x: model(x).temperature_rise_k[-1]))(
                model.values
            )
        rise, slopes = float(found[0]), np.asarray(found[1], float)
        if math.isfinite(rise + slopes.sum()):
            break
    else:
        raise ConvergenceError(
            "the path has no gradient, as an increment failed; `solve` tells why"
        )
    shares = defaultdict[str, float](float)
    for number, slope in zip(numbers, slopes.tolist(), strict=True):
        if not number.is_argument:
            name = number.name.rsplit(".", 2)[0] if number.in_table else number.name
            shares[name] += slope * number.value / (rise or math.inf)
    ranked = dict(sorted(shares.items(), key=lambda item: -abs(item[1])))
    return Sensitivity(rise, ranked, dict(zip(model.names, slopes.tolist(), strict=True)))
