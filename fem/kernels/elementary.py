"""JAX's elementwise operations on lanes, with XLA's results where LLVM leaves them undefined."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jax import lax

from fem.kernels import functions
from fem.kernels.functions import maximum, minimum
from fem.kernels.kinds import BFLOAT16, BOOL, FLOAT32, INT32, NumberType, Unsupported, bits_of
from fem.kernels.lanes import Code, Value, is_known

# It takes the code, the operands' kind, and one value of each operand.
Operation = Callable[..., Value]


def convert(code: Code, source: NumberType, target: NumberType, x: Value) -> Value:
    if source is target:
        return x
    if target is BOOL and source is not BFLOAT16:
        return code.compare("ne", source, x, 0)
    if is_known(x) and (target.real or not (source.real or source is BFLOAT16)):
        return target.rounded(x)
    if BFLOAT16 in (source, target):
        return _convert_bfloat16(code, source, target, x)
    if source is BOOL:
        return code.select(target, x, 1, 0)
    if source.real and not target.real:
        return _truncate(code, source, target, x)
    if source.real:
        instruction = "fpext" if target.bits > source.bits else "fptrunc"
    elif target.real:
        instruction = "sitofp" if source.signed else "uitofp"
    elif target.bits > source.bits:
        instruction = "sext" if source.signed else "zext"
    else:
        instruction = "trunc" if target.bits < source.bits else "bitcast"
    return code.cast(instruction, x, source, target)


def _truncate(code: Code, source: NumberType, target: NumberType, x: Value) -> Value:
    """The whole part of a real number, within the target's range. That of NaN is 0."""
    if is_known(x) and math.isfinite(x):
        return min(max(int(x), target.lowest), target.highest)
    whole = code.cast("fptosi" if target.signed else "fptoui", x, source, target)
    for relation, end in (("le", target.lowest), ("ge", target.highest)):
        whole = code.select(target, code.compare(relation, source, x, end), end, whole)
    return code.select(target, code.compare("ne", source, x, x), 0, whole)


def _convert_bfloat16(code: Code, source: NumberType, target: NumberType, x: Value) -> Value:
    """It is the upper half of a float32. A tie is rounded away from zero, which is cheapest."""
    if source is BFLOAT16:
        raw = code.binary("shl", INT32, code.cast("zext", x, BFLOAT16, INT32), 16)
        return convert(code, FLOAT32, target, code.cast("bitcast", raw, INT32, FLOAT32))
    raw = code.cast("bitcast", convert(code, source, FLOAT32, x), FLOAT32, INT32)
    rounded = code.binary("lshr", INT32, code.add(INT32, raw, 0x8000), 16)
    return code.cast("trunc", rounded, INT32, BFLOAT16)


def _divide(code: Code, kind: NumberType, a: Value, b: Value) -> Value:
    if kind.real:
        return code.div(kind, a, b)
    if is_known(a) and is_known(b) and b:
        return kind.rounded(abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1))
    # The processor would kill the process on a division by 0, or of the lowest number by −1.
    by_zero = code.compare("eq", kind, b, 0)
    negates = kind.signed and code.compare("eq", kind, b, -1)
    safe = code.select(kind, code.logical("or", BOOL, by_zero, negates), 1, b)
    quotient = code.binary("sdiv" if kind.signed else "udiv", kind, a, safe)
    quotient = code.select(kind, negates, code.sub(kind, 0, a), quotient)
    return code.select(kind, by_zero, kind.rounded(-1), quotient)


def _remainder(code: Code, kind: NumberType, a: Value, b: Value) -> Value:
    if kind.real:
        return code.library_call("fmod", kind, a, b)
    return code.sub(kind, a, code.mul(kind, _divide(code, kind, a, b), b))


def _shift(instruction: str, code: Code, kind: NumberType, x: Value, count: Value) -> Value:
    """A count that is negative or too large shifts all bits out."""
    within = code.binary("icmp ult", kind, count, kind.bits)
    rest = code.binary("ashr", kind, x, kind.bits - 1) if instruction == "ashr" else 0
    return code.select(kind, within, code.binary(instruction, kind, x, count), rest)


def _select(
    code: Code, chooser: NumberType, kind: NumberType, which: Value, *cases: Value
) -> Value:
    if chooser is BOOL:
        return code.select(kind, which, cases[-1], cases[0])
    chosen = cases[0]
    for number, case in enumerate(cases[1:], 1):
        chosen = code.select(kind, code.compare("ge", chooser, which, number), case, chosen)
    return chosen


def _sign(code: Code, kind: NumberType, x: Value) -> Value:
    negative = code.select(kind, code.compare("lt", kind, x, 0), -1, x)
    return code.select(kind, code.compare("gt", kind, x, 0), 1, negative)


def _absolute(code: Code, kind: NumberType, x: Value) -> Value:
    return code.call("fabs", kind, x) if kind.real else code.mul(kind, _sign(code, kind, x), x)


def _compare_totally(relation: str, code: Code, kind: NumberType, a: Value, b: Value) -> Value:
    """IEEE 754's total order, in which NaN comes after infinity. `searchsorted` uses it."""
    if not kind.real:
        return code.compare(relation, kind, a, b)
    integer = bits_of(kind)

    def rank(x: Value) -> Value:
        raw = code.cast("bitcast", x, kind, integer)
        reversed_ = code.logical("xor", integer, raw, integer.highest)
        return code.select(integer, code.compare("lt", integer, raw, 0), reversed_, raw)

    return code.compare(relation, integer, rank(a), rank(b))


def _by_name(method: Callable[..., Value], name: str) -> Operation:
    return lambda code, kind, *operands: method(code, name, kind, *operands)


_SHIFTS = {"shift_left": "shl", "shift_right_logical": "lshr", "shift_right_arithmetic": "ashr"}
# These are rare in laws, and so are left to C's library.
_LIBRARY = "sin cos tan asin acos atan atan2 asinh acosh atanh erf erfc exp2 log2"
# By the name of JAX's primitive.
_OPERATIONS: dict[str, Operation] = {
    "add": Code.add,
    "add_any": Code.add,
    "sub": Code.sub,
    "mul": Code.mul,
    "div": _divide,
    "rem": _remainder,
    "max": maximum,
    "min": minimum,
    "abs": _absolute,
    "sign": _sign,
    "pow": functions.power,
    "exp": functions.exponential,
    "expm1": functools.partial(functions.exponential, less=1),
    "log": functions.logarithm,
    "log1p": functions.log1p,
    "cbrt": functions.cube_root,
    "tanh": functions.tanh,
    "sinh": functions.sinh,
    "cosh": functions.cosh,
    "logistic": functions.logistic,
    "polynomial": functions.polynomial,
    "neg": lambda code, kind, x: code.sub(kind, 0, x),
    "square": lambda code, kind, x: code.mul(kind, x, x),
    "one_minus_square": lambda code, kind, x: code.mul(
        kind, code.add(kind, 1, x), code.sub(kind, 1, x)
    ),
    "rsqrt": lambda code, kind, x: code.div(kind, 1, code.call("sqrt", kind, x)),
    "not": lambda code, kind, x: code.logical("xor", kind, x, kind.rounded(-1)),
    "is_finite": lambda code, kind, x: code.compare("lt", kind, _absolute(code, kind, x), math.inf),
    "clamp": lambda code, kind, low, x, high: minimum(
        code, kind, maximum(code, kind, x, low), high
    ),
    **{name: _by_name(Code.call, name) for name in ("sqrt", "floor", "ceil")},
    **{name: _by_name(Code.library_call, name) for name in _LIBRARY.split()},
    **{name: _by_name(Code.logical, name) for name in ("and", "or", "xor")},
    **{name: _by_name(Code.compare, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{f"{name}_to": functools.partial(_compare_totally, name) for name in ("lt", "le")},
    **{name: functools.partial(_shift, instruction) for name, instruction in _SHIFTS.items()},
}
NAMES = {
    *_OPERATIONS,
    *("convert_element_type", "bitcast_convert_type", "select_n", "integer_pow", "round"),
}
# Sums and products of truth values are their disjunction and their conjunction.
_OF_TRUTH_VALUES = {"add": "or", "mul": "and"}


def combining(code: Code, name: str, kind: NumberType) -> Callable[..., Value]:
    """A primitive without parameters, as a function of values of one kind."""
    name = _OF_TRUTH_VALUES.get(name, name) if kind is BOOL else name
    if kind is BFLOAT16 or name not in _OPERATIONS:
        raise Unsupported(f"they lack the operation {name} for {kind.dtype.name}")
    return functools.partial(_OPERATIONS[name], code, kind)


def operation(
    code: Code,
    name: str,
    kinds: Sequence[NumberType],
    result: NumberType,
    params: Mapping[str, Any],
) -> Callable[..., Value]:
    """An elementwise primitive, as a function of one value of each operand."""
    kind = kinds[0]
    if name == "convert_element_type":
        return functools.partial(convert, code, kind, result)
    if name == "select_n":
        return functools.partial(_select, code, kind, result)
    if name == "bitcast_convert_type" and kind.bits == result.bits:
        return lambda x: code.cast("bitcast", x, kind, result)
    if name == "integer_pow" and kind is not BFLOAT16:
        return lambda x: functions.integer_power(code, kind, x, params["y"])
    if name == "round" and kind.real:
        away = params["rounding_method"] == lax.RoundingMethod.AWAY_FROM_ZERO
        return functools.partial(code.call, "round" if away else "rint", kind)
    # An exponent may be whole, and a product may be asked for in another type than its factors'.
    common = result if name in ("pow", "mul") else kind
    combine = combining(code, name, common)
    if all(own is common for own in kinds):
        return combine
    return lambda *xs: combine(
        *map(functools.partial(convert, code), kinds, [common] * len(xs), xs)
    )
