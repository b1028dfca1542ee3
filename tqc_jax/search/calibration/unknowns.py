"""The optimiser's unknowns: of order 1, and in a box that holds only physical values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tqc_jax.simulation.parameters import Number
from tqc_jax.study import Study

# By key. Every other number is positive.
_RANGES = {
    "poisson_ratio": (-0.999, 0.499),
    "n": (0, 2),
    "stored_share": (0, 1),
    "hardening_exponent": (1, np.inf),
    "rate_exponent": (1, 200),
    "thermal_expansion_per_k": (-1e-3, 1e-3),
    **dict.fromkeys(["q_mpa", "c12", "c13"], (-np.inf, np.inf)),
}
# The size of a number that starts at zero, by its key or else by its unit. Otherwise it is 1.
_SIZES = {"p0": 0.01, "c": 0.01, "backstress": 10.0, "c12": 1e4, "c13": 1e4}
_UNIT_SIZES = {"_mpa": 100.0, "_per_k": 1e-5}


class Unknowns(NamedTuple):
    """values = matrix·z. In place of a table's stresses z has their rises from row to row, and in
    place of Voce's Q the saturated stress."""

    matrix: np.ndarray
    start: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, study: Study, numbers: Sequence[Number]) -> "Unknowns":
        count, places = len(numbers), {number.path: i for i, number in enumerate(numbers)}
        matrix, box = np.zeros((count, count)), np.zeros((count, 2))
        for path, i in sorted(places.items(), key=lambda item: [f"{key:>9}" for key in item[0]]):
            key = [own for own in path if isinstance(own, str)][-1]
            by_unit = next((v for unit, v in _UNIT_SIZES.items() if key.endswith(unit)), 1.0)
            size = abs(numbers[i].value) or _SIZES.get(key, by_unit)
            box[i] = _RANGES.get(key, (0, np.inf))
            if key == "tqc" and not numbers[i].is_argument:
                box[i, 1] = study.heat.max_tqc / study.heat.growth(2 * study.load.peak_strain)
            elif key == "hardening" and path[4:] == (0,):
                phase, row = int(path[1]), int(path[3])
                table = study.phase[phase].table or ()
                before, after = (places.get((*path[:3], row + n, 0)) for n in (-1, 1))
                if before is not None:
                    matrix[i] = matrix[before]
                else:
                    box[i, 0] = table[row - 1][0] if row else 0
                    box[i, 1] = (
                        table[row + 1][0] if after is None and row + 1 < len(table) else np.inf
                    )
            elif key == "q_mpa" and (first := places.get((*path[:3], "yield_mpa"))) is not None:
                matrix[i, first], box[i, 0] = -numbers[first].value, 0
            elif key in ("q_mpa", "yield_mpa"):
                law = dict(study.phase[int(path[1])].hardening or ())
                if key == "q_mpa" or (*path[:3], "q_mpa") not in places:
                    box[i, 0] = max(box[i, 0], -law["yield_mpa" if key == "q_mpa" else "q_mpa"])
            matrix[i, i] = size
            box[i] /= size
        start = np.linalg.solve(matrix, [number.value for number in numbers])
        low, high = box.T
        high = np.maximum(high, low + 1e-12)
        return cls(matrix, start.clip(low, high), low, high)
