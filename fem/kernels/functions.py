"""The exponential, the logarithm and their kin, on all lanes at once.

LLVM would call C's library for one lane after another. Infinities and NaN follow that library.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from fem.kernels.kinds import BOOL, FLOAT32, FLOAT64, NumberType, bits_of
from fem.kernels.lanes import Code, Value, is_known


class _Format(NamedTuple):
    mantissa_bits: int
    bias: int
    exp_terms: int  # as many as reach the last digit
    log_terms: int


_FORMATS = {FLOAT32: _Format(23, 127, 7, 5), FLOAT64: _Format(52, 1023, 13, 11)}
# ln 2, of which the first part has so few digits that its multiples are exact.
_LN2 = (0.693359375, -2.121944400546905827679e-4)


def polynomial(code: Code, kind: NumberType, x: Value, *coefficients: Value) -> Value:
    """c₀ + c₁·x + c₂·x² + …, by Horner's rule."""
    total = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = code.add(kind, code.mul(kind, total, x), coefficient)
    return total


def extreme(relation: str, code: Code, kind: NumberType, a: Value, b: Value) -> Value:
    """The larger (gt) or the smaller (lt) of two values, or NaN if either is."""
    # One instruction does this, and passes a NaN in the first place on. So known bounds go second.
    a, b = (b, a) if is_known(a) else (a, b)
    chosen = code.select(kind, code.compare(relation, kind, b, a), b, a)
    return code.select(kind, code.compare("ne", kind, b, b), b, chosen) if kind.real else chosen


def maximum(code: Code, kind: NumberType, a: Value, b: Value) -> Value:
    return extreme("gt", code, kind, a, b)


def minimum(code: Code, kind: NumberType, a: Value, b: Value) -> Value:
    return extreme("lt", code, kind, a, b)


def exponential(code: Code, kind: NumberType, x: Value, less: int = 0) -> Value:
    """eˣ − less, as 2ⁿ·(eʳ − 1) + 2ⁿ − less for x = n·ln 2 + r."""
    (bits, bias, terms, _), integer = _FORMATS[kind], bits_of(kind)
    # Added to this, x/ln 2 is rounded to n, and 2ⁿ's exponent stands in the mantissa's last bits.
    offset = 1.5 * 2**bits + bias
    # At the lower end, 2ⁿ has the bits of zero. At the upper, n stops and r grows on to overflow.
    x = maximum(code, kind, x, -bias * math.log(2))
    biased = code.add(kind, code.mul(kind, x, 1 / math.log(2)), offset)
    biased = minimum(code, kind, biased, offset + bias)
    n = code.sub(kind, biased, offset)
    for part in _LN2:
        x = code.add(kind, x, code.mul(kind, n, -part))
    series = polynomial(code, kind, x, 0, *(1 / math.factorial(k + 1) for k in range(terms)))
    exponent = code.binary("shl", integer, code.cast("bitcast", biased, kind, integer), bits)
    scale = code.cast("bitcast", exponent, integer, kind)
    return code.add(kind, code.mul(kind, scale, series), code.sub(kind, scale, less))


def logarithm(code: Code, kind: NumberType, x: Value) -> Value:
    """n·ln 2 + 2·atanh((m − 1)/(m + 1)) for x = 2ⁿ·m, with m between √½ and √2."""
    (bits, bias, _, terms), integer = _FORMATS[kind], bits_of(kind)
    raw = code.cast("bitcast", x, kind, integer)
    root_half = int((bias - 2 + math.sqrt(2)) * 2**bits)
    n = code.binary("ashr", integer, code.sub(integer, raw, root_half), bits)
    m = code.sub(integer, raw, code.binary("shl", integer, n, bits))
    m = code.cast("bitcast", m, integer, kind)
    z = code.div(kind, code.sub(kind, m, 1), code.add(kind, m, 1))
    series = polynomial(code, kind, code.mul(kind, z, z), *(2 / (2 * k + 1) for k in range(terms)))
    whole = code.mul(kind, code.cast("sitofp", n, integer, kind), math.log(2))
    value = code.add(kind, code.mul(kind, z, series), whole)
    value = code.select(kind, code.compare("lt", kind, x, math.inf), value, x)
    edge = code.select(kind, code.compare("eq", kind, x, 0), -math.inf, math.nan)
    return code.select(kind, code.compare("gt", kind, x, 0), value, edge)


def log1p(code: Code, kind: NumberType, x: Value) -> Value:
    """ln(1 + x), with a correction for the digits of x that the sum loses."""
    whole = code.add(kind, x, 1)
    lost = code.div(kind, code.sub(kind, x, code.sub(kind, whole, 1)), whole)
    # At −1 and at infinity the correction is NaN, and any number may take its place.
    lost = code.select(kind, code.compare("gt", kind, lost, -1), lost, -1)
    return code.add(kind, logarithm(code, kind, whole), lost)


def power(code: Code, kind: NumberType, x: Value, y: Value) -> Value:
    """xʸ. A negative x has a power only if y is whole."""
    if is_known(y) and math.isfinite(y) and y == int(y):
        return integer_power(code, kind, x, int(y))

    def is_whole(value: Value) -> Value:
        return code.compare("eq", kind, code.call("floor", kind, value), value)

    size, whole = code.call("fabs", kind, x), is_whole(y)
    found = exponential(code, kind, code.mul(kind, y, logarithm(code, kind, size)))
    trivial = code.compare("eq", kind, y, 0), code.compare("eq", kind, size, 1)
    found = code.select(kind, code.logical("or", BOOL, *trivial), 1, found)
    odd = code.logical("xor", BOOL, whole, is_whole(code.mul(kind, y, 0.5)))
    signed = code.select(kind, odd, code.call("copysign", kind, found, x), found)
    negative = code.compare("lt", kind, x, 0), code.compare("gt", kind, x, -math.inf)
    of_fraction = code.select(kind, code.logical("and", BOOL, *negative), math.nan, found)
    return code.select(kind, whole, signed, of_fraction)


def integer_power(code: Code, kind: NumberType, x: Value, y: int) -> Value:
    if y <= 0:
        return code.div(kind, 1, integer_power(code, kind, x, -y)) if y else 1
    half = integer_power(code, kind, x, y // 2)
    return code.mul(kind, code.mul(kind, half, half), x if y % 2 else 1)


def cube_root(code: Code, kind: NumberType, x: Value) -> Value:
    """exp(ln|x|/3), which one step of Newton's method makes good to the last digit."""
    size = code.call("fabs", kind, x)
    root = exponential(code, kind, code.div(kind, logarithm(code, kind, size), 3))
    miss = code.sub(kind, code.div(kind, size, code.mul(kind, root, root)), root)
    better = code.add(kind, root, code.div(kind, miss, 3))
    # Zero and infinity, where the step is NaN, are their own roots.
    better = code.select(kind, code.compare("eq", kind, better, better), better, size)
    return code.call("copysign", kind, better, x)


def tanh(code: Code, kind: NumberType, x: Value) -> Value:
    """(1 − e⁻²ˣ)/(1 + e⁻²ˣ), for |x| so that nothing overflows."""
    decay = exponential(code, kind, code.mul(kind, code.call("fabs", kind, x), -2), less=1)
    return code.call("copysign", kind, code.div(kind, decay, code.add(kind, decay, 2)), x)


def sinh(code: Code, kind: NumberType, x: Value) -> Value:
    """2·sinh(x/2)·cosh(x/2)."""
    growth, up, down = _of_half(code, kind, x)
    of_half = code.mul(kind, code.add(kind, growth, code.mul(kind, growth, down)), 0.5)
    return code.call("copysign", kind, code.mul(kind, of_half, code.add(kind, up, down)), x)


def cosh(code: Code, kind: NumberType, x: Value) -> Value:
    _, *both = _of_half(code, kind, x)
    return code.add(kind, *(code.mul(kind, code.mul(kind, e, 0.5), e) for e in both))


def _of_half(code: Code, kind: NumberType, x: Value) -> Sequence[Value]:
    """eʰ − 1, eʰ and e⁻ʰ for h = |x|/2. They stay finite, since e^|x| overflows before cosh x."""
    half = code.mul(kind, code.call("fabs", kind, x), 0.5)
    growth = exponential(code, kind, minimum(code, kind, half, 0.6 * _FORMATS[kind].bias), less=1)
    up = code.add(kind, growth, 1)
    return growth, up, code.div(kind, 1, up)


def logistic(code: Code, kind: NumberType, x: Value) -> Value:
    return code.div(kind, 1, code.add(kind, exponential(code, kind, code.sub(kind, 0, x)), 1))
