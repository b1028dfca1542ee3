"""The optimiser's unknowns: scaled to about 1, with bounds that admit only physical values."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from tqc_jax.laws.description import Range, plain_range
from tqc_jax.simulation.parameters import Number, Path
from tqc_jax.study import Study


class Unknowns(NamedTuple):
    """The linear map from the unknowns z to the parameters, values = matrix·z, with z's start and
    bounds.

    A table's stresses are represented by their rises from row to row, and Voce's Q by the saturated
    stress. Simple bounds then keep a table rising and a stress positive.
    """

    matrix: np.ndarray
    start: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, study: Study, numbers: Sequence[Number]) -> "Unknowns":
        places = {number.path: i for i, number in enumerate(numbers)}
        matrix, box = np.zeros((len(numbers), len(numbers))), np.zeros((len(numbers), 2))
        ranges = {number.path: _range(study, number, places) for number in numbers}
        # A number's base comes before it: a table's rows in order, and others that have none.
        for path in sorted(places, key=lambda p: (bool(ranges[p].base), [f"{k:>9}" for k in p])):
            i, own = places[path], ranges[path]
            if own.base:
                matrix[i] = own.factor * matrix[places[(*path[:2], *own.base)]]
            matrix[i, i] = size = abs(numbers[i].value) or own.size
            box[i] = own.low / size, own.high / size
        start = np.linalg.solve(matrix, [number.value for number in numbers])
        low, high = box.T
        high = np.maximum(high, low + 1e-12)
        return cls(matrix, start.clip(low, high), low, high)


def _range(study: Study, number: Number, free: Collection[Path]) -> Range:
    """β has the study's limit, and a phase's other numbers have those of its law."""
    path = number.path
    if "tqc" in path and not number.is_argument:
        return Range(high=study.heat.max_tqc / float(study.heat.growth(2 * study.load.peak_strain)))
    if path[0] != "phase":
        return plain_range(path)
    own = [other[2:] for other in free if other[:2] == path[:2]]
    return study.phase[int(path[1])].description.range_of(path[2:], own)
