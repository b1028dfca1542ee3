"""Running a jaxpr on arrays of lanes: its equations in turn, with its calls, branches and loops."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.core import Atom
from jax.extend import source_info_util
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal, Var

from fem.kernels import elementary, indexing, reductions
from fem.kernels.arrays import (
    REARRANGEMENTS,
    Arrays,
    each,
    in_memory,
    kinds_of,
    known,
    objects,
    stride_of,
    type_of,
)
from fem.kernels.kinds import INT32, NumberType, Unsupported, kind_of
from fem.kernels.lanes import Code, Stored, Value, is_known


@np.errstate(all="ignore")  # Known numbers may overflow, as they would in XLA.
def run(code: Code, closed: ClosedJaxpr, arguments: Arrays) -> list[np.ndarray]:
    """Issue the instructions of a closed jaxpr, and return its results."""
    jaxpr = closed.jaxpr
    constants = map(known, closed.consts, (type_of(variable).dtype for variable in jaxpr.constvars))
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

    def read(atom: Atom) -> np.ndarray:
        return known(atom.val, type_of(atom).dtype) if isinstance(atom, Literal) else values[atom]

    for equation in jaxpr.eqns:
        try:
            results = _apply(code, equation, [read(atom) for atom in equation.invars])
        except Unsupported as error:
            error.place = error.place or source_info_util.summarize(equation.source_info)
            raise
        results = results if equation.primitive.multiple_results else [results]
        for variable, result in zip(equation.outvars, results, strict=True):
            values[variable] = objects(result, type_of(variable).shape)
    return [read(atom) for atom in jaxpr.outvars]


def _apply(code: Code, equation: JaxprEqn, operands: Arrays) -> Any:
    name, params = equation.primitive.name, equation.params
    if not equation.primitive.multiple_results and not type_of(equation.outvars[0]).size:
        return []
    if name in REARRANGEMENTS:
        return REARRANGEMENTS[name](params, *operands)
    if name in CALLS:
        return run(code, CALLS[name](equation), operands)
    if name in COMPOUND:
        return COMPOUND[name](code, equation, *operands)
    if name not in elementary.NAMES:
        raise Unsupported(f"they lack the operation {name}")
    kinds, (result,) = kinds_of(equation.invars), kinds_of(equation.outvars)
    return each(elementary.operation(code, name, kinds, result, params), *operands)


def _expanded(equation: JaxprEqn) -> ClosedJaxpr:
    """JAX's own definition of a higher primitive, such as `searchsorted`, in basic ones."""
    expand = functools.partial(equation.primitive.to_lojax, **equation.params)
    return jax.make_jaxpr(expand)(*map(type_of, equation.invars))


def _platform_index(code: Code, equation: JaxprEqn) -> int:
    """The branch of `lax.platform_dependent` that a CPU takes. None stands for any platform."""
    branches = enumerate(equation.params["platforms"])
    return next(i for i, platforms in branches if platforms is None or "cpu" in platforms)


class _Variables:
    """Arrays of values that a branch or a loop changes."""

    def __init__(self, code: Code, like: Sequence[Var]) -> None:
        self.code, self.avals = code, list(map(type_of, like))
        self.each = [[code.variable(kind_of(a.dtype)) for _ in range(a.size)] for a in self.avals]

    def write(self, arrays: Arrays, masked: bool = False) -> None:
        code = self.code
        for variables, array in zip(self.each, arrays, strict=True):
            for variable, value in zip(variables, array.flat, strict=True):
                if masked:
                    value = code.select(variable.kind, code.active, value, code.read(variable))
                code.write(variable, value)

    def read(self) -> list[np.ndarray]:
        pairs = zip(self.each, self.avals, strict=True)
        return [objects([self.code.read(v) for v in own], aval.shape) for own, aval in pairs]


def _cond(code: Code, equation: JaxprEqn, index: np.ndarray, *operands: np.ndarray) -> Arrays:
    """A branch runs if any lane takes it."""
    if is_known(index.item()):
        return run(code, equation.params["branches"][index.item()], operands)
    results = _Variables(code, equation.outvars)
    results.write([np.zeros(aval.shape, object) for aval in results.avals])
    for number, branch in enumerate(equation.params["branches"]):
        with code.when(code.compare("eq", INT32, index.item(), number)):
            results.write(run(code, branch, operands), masked=True)
    return results.read()


def _while(code: Code, equation: JaxprEqn, *operands: np.ndarray) -> Arrays:
    """All lanes go round until the last is done, but a finished one keeps its values."""
    params = equation.params
    first, second = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
    carry = _Variables(code, equation.outvars)
    carry.write(operands[second:])
    with code.loop() as again:
        now = carry.read()
        (running,) = run(code, params["cond_jaxpr"], [*operands[:first], *now])
        with code.when(running.item()):
            carry.write(run(code, params["body_jaxpr"], [*operands[first:second], *now]), True)
            code.lines.append(again)
    return carry.read()


def _scan(code: Code, equation: JaxprEqn, *operands: np.ndarray) -> Arrays:
    """A loop whose body is issued once. Its operands are constants, the carry, and rows."""
    body, length = equation.params["jaxpr"], equation.params["length"]
    fixed = sum(x.ndim == type_of(v).ndim for x, v in zip(operands, body.jaxpr.invars, strict=True))
    pairs = zip(equation.outvars, body.jaxpr.outvars, strict=True)
    carried = sum(type_of(outer).ndim == type_of(inner).ndim for outer, inner in pairs)
    avals = list(map(type_of, equation.outvars[carried:]))
    if not length:
        return [*operands[fixed - carried : fixed], *(objects([], aval.shape) for aval in avals)]
    carry = _Variables(code, equation.outvars[:carried])
    carry.write(operands[fixed - carried : fixed])
    kinds = kinds_of(equation.invars)[fixed:]
    rows = [_rows(code, x, kind) for x, kind in zip(operands[fixed:], kinds, strict=True)]
    results = [code.variable(kind_of(aval.dtype), aval.size) for aval in avals]
    with code.counting(0, length) as step:
        if equation.params["reverse"]:
            step = code.pure(f"sub i64 {length - 1}, {step}")
        now = [*operands[: fixed - carried], *carry.read(), *(row(step) for row in rows)]
        values = run(code, body, now)
        carry.write(values[:carried])
        for variable, array in zip(results, values[carried:], strict=True):
            start = code.place(*variable, code.pure(f"mul i64 {step}, {array.size}"))
            for i, value in enumerate(array.flat):
                code.write(variable._replace(pointer=start), value, i)
    stacked = [in_memory(v.pointer, aval.shape) for v, aval in zip(results, avals, strict=True)]
    return [*carry.read(), *stacked]


def _rows(code: Code, x: np.ndarray, kind: NumberType) -> Callable[[str], np.ndarray]:
    """A function from a loop's counter to that row of an array."""
    rows = [x[i, ...] for i in range(len(x))]
    if all(a is b for row in rows for a, b in zip(row.flat, rows[0].flat, strict=True)):
        return lambda step: rows[0]
    stride = stride_of(rows, uniform=False)
    if not stride:
        copy = code.variable(kind, x.size)
        for i, value in enumerate(x.flat):
            code.write(copy, value, i)
        return _rows(code, in_memory(copy.pointer, x.shape), kind)

    def row(step: str) -> Value:
        start = code.place(x.flat[0].pointer, kind, code.pure(f"mul i64 {step}, {stride}"))
        if x.flat[0].pointer in code.ahead:
            code.ahead[start] = code.ahead[x.flat[0].pointer]
        return each(lambda value: Stored(start, value.offset, False), rows[0])

    return row


# By the name of JAX's primitive: the jaxpr that an equation stands for.
CALLS: dict[str, Callable[[JaxprEqn], ClosedJaxpr]] = {
    "jit": lambda equation: equation.params["jaxpr"],
    "remat2": lambda equation: ClosedJaxpr(equation.params["jaxpr"], ()),
    "call_hi_primitive": _expanded,
    **dict.fromkeys(
        ["closed_call", "eval_jaxpr", "custom_jvp_call", "custom_vjp_call"],
        lambda equation: equation.params["call_jaxpr"],
    ),
}
# Each of these takes the code, the equation and the operands.
COMPOUND: dict[str, Callable] = {
    "cond": _cond,
    "while": _while,
    "scan": _scan,
    "platform_index": _platform_index,
    **indexing.OPERATIONS,
    **reductions.OPERATIONS,
}
