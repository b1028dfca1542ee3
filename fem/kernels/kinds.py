"""The types of number that kernels compute with, as NumPy and as LLVM know them."""

import struct

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

LANES = 16


class Unsupported(Exception):
    """No kernel can do this. The message is a clause that says why."""

    place = ""  # the line of the user's code that asked for it


class NumberType:
    """A type of number. As text, it is LLVM's name for it, which does not tell the sign."""

    def __init__(self, dtype: DTypeLike, name: str) -> None:
        self.dtype, self.name, self.vector = np.dtype(dtype), name, f"<{LANES} x {name}>"
        self.real, self.signed = self.dtype.kind == "f", self.dtype.kind == "i"
        self.bits = 1 if self.dtype == bool else 8 * self.dtype.itemsize
        self.lowest: float = -np.inf if self.real else -(2 ** (self.bits - 1)) * self.signed
        self.highest: float = np.inf if self.real else 2 ** (self.bits - self.signed) - 1

    def __str__(self) -> str:
        return self.name

    def rounded(self, number: float) -> float:
        """A number as this type holds it: a real one is rounded, and a whole one wraps around."""
        if self.real or self is BFLOAT16:
            return float(self.dtype.type(number))
        return (int(number) - self.lowest) % 2**self.bits + self.lowest

    def literal(self, number: float) -> str:
        """A number in LLVM's text, after its type."""
        if self.real:
            return f"{self.name} 0x{struct.pack('>d', self.rounded(number)).hex()}"
        if self is BFLOAT16:
            return f"{self.name} {np.array(number, self.dtype).view(np.int16)}"
        return f"{self.name} {self.rounded(number)}"


BOOL, FLOAT32, FLOAT64 = (
    NumberType(bool, "i1"),
    NumberType(np.float32, "float"),
    NumberType(np.float64, "double"),
)
BFLOAT16 = NumberType(jnp.bfloat16, "i16")  # It is only stored, so its bits will do.
BYTE = NumberType(np.uint8, "i8")  # a truth value in memory
INT32, INT64, UINT32 = (
    NumberType(np.int32, "i32"),
    NumberType(np.int64, "i64"),
    NumberType(np.uint32, "i32"),
)
KINDS = {own.dtype.name: own for own in (BOOL, FLOAT32, FLOAT64, BFLOAT16, INT32, INT64, UINT32)}


def kind_of(dtype: np.dtype) -> NumberType:
    if dtype.name not in KINDS:
        raise Unsupported(f"they lack the type {dtype.name}")
    return KINDS[dtype.name]


def bits_of(kind: NumberType) -> NumberType:
    """The signed whole numbers that are as wide as a type."""
    return KINDS[f"int{kind.bits}"]
