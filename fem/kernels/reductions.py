"""Operations that combine the entries along an axis: sums, products, extremes and sorting."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
from jax.extend.core import JaxprEqn

from fem.kernels.arrays import Arrays, each, fold, kinds_of, objects
from fem.kernels.elementary import combining, convert
from fem.kernels.kinds import BOOL, NumberType, Unsupported
from fem.kernels.lanes import Code, Value

# Sorting takes a swap for each pair of entries.
_LONGEST_SORTED = 24


def _reduce(name: str, code: Code, equation: JaxprEqn, x: np.ndarray) -> np.ndarray:
    (kind,) = kinds_of(equation.outvars)
    neutral = {"mul": 1, "and": -1, "max": kind.lowest, "min": kind.highest}.get(name, 0)
    return fold(combining(code, name, kind), x, equation.params["axes"], kind.rounded(neutral))


def _accumulate(name: str, code: Code, equation: JaxprEqn, x: np.ndarray) -> np.ndarray:
    axis, order = equation.params["axis"], -1 if equation.params["reverse"] else 1
    combine = functools.partial(each, combining(code, name, *kinds_of(equation.outvars)))
    rows = np.moveaxis(x, axis, 0)[::order, None]
    return np.moveaxis(np.concatenate(list(itertools.accumulate(rows, combine)))[::order], 0, axis)


def _dot(code: Code, equation: JaxprEqn, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    (summed_a, summed_b), (batch_a, batch_b) = equation.params["dimension_numbers"]
    kind_a, kind_b, kind = kinds_of([*equation.invars, *equation.outvars])

    def arranged(
        x: np.ndarray, own: NumberType, batch: Sequence[int], summed: Sequence[int]
    ) -> np.ndarray:
        """(batch, summed, the other axes), in the result's type."""
        rest = [axis for axis in range(x.ndim) if axis not in (*batch, *summed)]
        sizes = [math.prod(x.shape[axis] for axis in axes) for axes in (batch, summed, rest)]
        x = x.transpose([*batch, *summed, *rest]).reshape(sizes)
        return x if own is kind else each(functools.partial(convert, code, own, kind), x)

    left, right = arranged(a, kind_a, batch_a, summed_a), arranged(b, kind_b, batch_b, summed_b)
    terms = each(combining(code, "mul", kind), left[..., None], right[:, :, None])
    return fold(combining(code, "add", kind), terms, [1], 0)


def _beats(code: Code, kind: NumberType, relation: str, a: Value, b: Value, nan: Value) -> Value:
    """Whether a stands in a relation to b. If just one is NaN, whether that one is `nan`."""
    other = b if nan is a else a
    unequal, equal = combining(code, "ne", kind), combining(code, "eq", kind)
    alone = kind.real and code.logical("and", BOOL, unequal(nan, nan), equal(other, other))
    return code.logical("or", BOOL, code.compare(relation, kind, a, b), alone)


def _place_of_extreme(relation: str, code: Code, equation: JaxprEqn, x: np.ndarray) -> np.ndarray:
    """The index of the first entry that is the largest (gt) or the smallest (lt), or is NaN."""
    (axis,), (kind, index_kind) = (
        equation.params["axes"],
        kinds_of(equation.invars + equation.outvars),
    )

    def place(line: np.ndarray) -> Value:
        best, found = line[0], 0
        for index, value in enumerate(line[1:], 1):
            better = _beats(code, kind, relation, value, best, nan=value)
            best = code.select(kind, better, value, best)
            found = code.select(index_kind, better, index, found)
        return found

    return objects([place(line) for line in np.moveaxis(x, axis, -1).reshape(-1, x.shape[axis])])


def _sort(code: Code, equation: JaxprEqn, *arrays: np.ndarray) -> Arrays:
    """Insertion sort by the first array, which is stable. NaN comes last."""
    axis, kinds = equation.params["dimension"], kinds_of(equation.invars)
    length = arrays[0].shape[axis]
    if equation.params["num_keys"] > 1 or length > _LONGEST_SORTED:
        raise Unsupported(f"they sort only up to {_LONGEST_SORTED} entries, and by one key")
    results = [array.copy() for array in arrays]
    for others in np.ndindex(*np.delete(arrays[0].shape, axis)):
        lines = [np.moveaxis(result, axis, -1)[others] for result in results]
        for i in (i for last in range(length) for i in reversed(range(last))):
            first, second = lines[0][i : i + 2]
            swap = _beats(code, kinds[0], "gt", first, second, nan=first)
            for kind, line in zip(kinds, lines, strict=True):
                a, b = line[i : i + 2]
                line[i], line[i + 1] = code.select(kind, swap, b, a), code.select(kind, swap, a, b)
    return results


_COMBINED_BY = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}
# By the name of JAX's primitive. Each takes the code, the equation and the operands.
OPERATIONS: dict[str, Callable] = {
    "dot_general": _dot,
    "sort": _sort,
    "argmax": functools.partial(_place_of_extreme, "gt"),
    "argmin": functools.partial(_place_of_extreme, "lt"),
    **{f"reduce_{name}": functools.partial(_reduce, name) for name in ("and", "or", "xor")},
    **{f"reduce_{name}": functools.partial(_reduce, by) for name, by in _COMBINED_BY.items()},
    **{f"cum{name}": functools.partial(_accumulate, by) for name, by in _COMBINED_BY.items()},
}
