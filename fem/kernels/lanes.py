"""LLVM instructions on vectors that hold one number for each of 16 neighbouring voxels."""

import contextlib
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from fem.kernels.kinds import BOOL, BYTE, INT32, LANES, NumberType, Unsupported

SIGNATURE = "@sweep(ptr %buffers, ptr %sizes, i64 %chunk)"  # of the function that does one chunk
# Up to this many candidates, selecting among them beats gathering from memory.
MOST_SELECTED = 4
# A thread's stack has 8 MiB by default, and running past its end would kill the process.
_MOST_STACK_BYTES = 2**22


class Stored:
    """A value in memory, loaded when it is used: at `pointer[offset + Σ stride·index]`.

    Each term is (index, stride, count). Unless `uniform`, a whole vector stands at each place.
    """

    def __init__(self, pointer: str, offset: int, uniform: bool, terms: tuple = ()) -> None:
        self.pointer, self.offset, self.uniform, self.terms = pointer, offset, uniform, terms


# A register's name, a place in memory, or a number that is known now.
Value = Any


class Variable(NamedTuple):
    pointer: str
    kind: NumberType


def is_known(value: Value) -> bool:
    return not isinstance(value, str | Stored)


class Code:
    """The text of one function. An instruction that was already issued is not issued again."""

    def __init__(self) -> None:
        self.entry: list[str] = []
        self.lines: list[str] = []
        self.active: Value = True  # the lanes whose results count
        self.ahead: dict[str, int] = {}  # by pointer: the bytes to the same place in the next block
        self._issued: dict[str, str] = {}
        self._globals: dict[str, str] = {}  # by name: the tables and helpers that the function uses
        self._tables: dict[str, str] = {}  # their names, by their contents
        self._stack_bytes = 0

    def function(self, signature: str) -> str:
        body = "\n".join([*self.entry, *self.lines])
        definition = f"define internal void {signature} #0 {{\n{body}\nret void\n}}\n"
        return "\n".join([*self._globals.values(), definition])

    def name(self) -> str:
        return f"v{len(self.entry)}.{len(self.lines)}"

    def effect(self, instruction: str) -> str:
        """Issue an instruction whose result may differ each time."""
        name = f"%{self.name()}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def pure(self, instruction: str) -> str:
        if instruction not in self._issued:
            self._issued[instruction] = self.effect(instruction)
        return self._issued[instruction]

    def entry_of(self, kind: str, pointer: str, index: int) -> str:
        """One scalar of an array that does not change."""
        address = self.pure(f"getelementptr {kind}, ptr {pointer}, i64 {index}")
        return self.pure(f"load {kind}, ptr {address}")

    def chunk_of(self, blocks: str) -> list[str]:
        """The first of so many blocks that falls to `%chunk`, and the first of the next chunk."""
        chunks = self.pure(f"sext i32 {self.entry_of('i32', '%sizes', 3)} to i64")
        ends = [f"mul i64 {end}, {blocks}" for end in ("%chunk", self.pure("add i64 %chunk, 1"))]
        return [self.pure(f"udiv i64 {self.pure(end)}, {chunks}") for end in ends]

    def operand(self, value: Value, kind: NumberType) -> str:
        if isinstance(value, Stored):
            return self._load(value, kind)
        if isinstance(value, str):
            return value
        return f"splat ({kind.literal(value)})"

    def typed(self, value: Value, kind: NumberType) -> str:
        return f"{kind.vector} {self.operand(value, kind)}"

    def binary(self, instruction: str, kind: NumberType, a: Value, b: Value) -> str:
        return self.pure(f"{instruction} {self.typed(a, kind)}, {self.operand(b, kind)}")

    def call(self, intrinsic: str, kind: NumberType, *arguments: Value) -> str:
        listed = ", ".join(self.typed(argument, kind) for argument in arguments)
        return self.pure(f"call {kind.vector} @llvm.{intrinsic}({listed})")

    def library_call(self, function: str, kind: NumberType, *arguments: Value) -> str:
        """A function of C's mathematical library, called for one lane after another."""
        symbol = "@" + function + "f" * (kind.bits == 32)
        if symbol not in self._globals:
            self._globals[symbol] = _lane_by_lane(symbol, kind, len(arguments))
        listed = ", ".join(self.typed(argument, kind) for argument in arguments)
        return self.pure(f"call {kind.vector} {symbol}.lanes({listed})")

    def table(self, kind: NumberType, numbers: Sequence[float]) -> str:
        """A pointer to known numbers, so that each lane can look one up."""
        kind = _in_memory(kind)
        contents = f"[{len(numbers)} x {kind}] [{', '.join(map(kind.literal, numbers))}]"
        name = self._tables.setdefault(contents, f"@table.{len(self._tables)}")
        self._globals[name] = f"{name} = private constant {contents}"
        return name

    def cast(self, instruction: str, value: Value, source: NumberType, target: NumberType) -> str:
        return self.pure(f"{instruction} {self.typed(value, source)} to {target.vector}")

    def splat(self, scalar: str, kind: NumberType) -> str:
        first = self.pure(f"insertelement {kind.vector} poison, {kind} {scalar}, i32 0")
        rest = f"{kind.vector} poison, {INT32.vector} zeroinitializer"
        return self.pure(f"shufflevector {kind.vector} {first}, {rest}")

    # Known zeros and ones drop out, so that a product with a sparse matrix costs its entries. So
    # 0·x, 0/x and x − x are 0 even where x is not finite, and where JAX gives NaN.

    def add(self, kind: NumberType, a: Value, b: Value) -> Value:
        if is_known(a) and is_known(b):
            return kind.rounded(a + b)
        if _is(a, 0) or _is(b, 0):
            return b if _is(a, 0) else a
        return self._arithmetic(
            "add", kind, *sorted([self.operand(a, kind), self.operand(b, kind)])
        )

    def sub(self, kind: NumberType, a: Value, b: Value) -> Value:
        if is_known(a) and is_known(b):
            return kind.rounded(a - b)
        if a is b or _is(b, 0):
            return 0 if a is b else a
        return self._arithmetic("sub", kind, a, b)

    def mul(self, kind: NumberType, a: Value, b: Value) -> Value:
        if is_known(a) and is_known(b):
            return kind.rounded(a * b)
        if _is(a, 0) or _is(b, 0):
            return 0
        if _is(a, 1) or _is(b, 1):
            return b if _is(a, 1) else a
        return self._arithmetic(
            "mul", kind, *sorted([self.operand(a, kind), self.operand(b, kind)])
        )

    def div(self, kind: NumberType, a: Value, b: Value) -> Value:
        """The quotient of real numbers."""
        if is_known(b) and 0 < abs(b) < math.inf:
            return kind.rounded(a / b) if is_known(a) else self.mul(kind, a, 1 / b)
        if is_known(a) and is_known(b):
            return kind.rounded(a * (1 / b if b else math.copysign(math.inf, b)))
        return 0 if _is(a, 0) else self._arithmetic("div", kind, a, b)

    def compare(self, relation: str, kind: NumberType, a: Value, b: Value) -> Value:
        """One of eq, ne, lt, le, gt and ge. Only ne holds for NaN."""
        if is_known(a) and is_known(b):
            return getattr(operator, relation)(a, b)
        if kind.real:
            return self.binary(f"fcmp {'u' if relation == 'ne' else 'o'}{relation}", kind, a, b)
        sign = "" if relation in ("eq", "ne") else "s" if kind.signed else "u"
        return self.binary(f"icmp {sign}{relation}", kind, a, b)

    def logical(self, instruction: str, kind: NumberType, a: Value, b: Value) -> Value:
        """One of and, or and xor, bit by bit."""
        a, b = (b, a) if is_known(a) else (a, b)
        if is_known(a):
            return getattr(operator, f"__{instruction}__")(int(a), int(b))
        if kind is BOOL and is_known(b) and instruction != "xor":
            return a if bool(b) == (instruction == "and") else b
        return self.binary(instruction, kind, a, b)

    def select(self, kind: NumberType, condition: Value, yes: Value, no: Value) -> Value:
        if is_known(condition):
            return yes if condition else no
        if yes is no or (is_known(yes) and _is(no, yes)):
            return yes
        choices = f"{self.typed(yes, kind)}, {self.typed(no, kind)}"
        return self.pure(f"select {self.typed(condition, BOOL)}, {choices}")

    def variable(self, kind: NumberType, count: int = 1) -> Variable:
        """Room on the stack for some vectors. LLVM keeps a single one in a register."""
        self._stack_bytes += (count > 1) * count * LANES * kind.dtype.itemsize
        if self._stack_bytes > _MOST_STACK_BYTES:
            raise Unsupported("a loop keeps more values than a thread's stack holds")
        name = f"%{self.name()}"
        self.entry.append(f"{name} = alloca [{count} x {_in_memory(kind).vector}], align 64")
        return Variable(name, kind)

    def place(self, pointer: str, kind: NumberType, index: int | str) -> str:
        """The address of one of the vectors that start at a pointer."""
        return self.pure(f"getelementptr {_in_memory(kind).vector}, ptr {pointer}, i64 {index}")

    def write(self, variable: Variable, value: Value, index: int | str = 0) -> None:
        pointer, kind = variable
        value = self.cast("zext", value, BOOL, BYTE) if kind is BOOL else value
        stored = self.typed(value, _in_memory(kind))
        self._prefetch(pointer, kind, index)
        self.lines.append(f"store {stored}, ptr {self.place(pointer, kind, index)}, align 1")

    def read(self, variable: Variable, index: int | str = 0) -> str:
        pointer, kind = variable
        address = self.place(pointer, kind, index)
        value = self.effect(f"load {_in_memory(kind).vector}, ptr {address}, align 1")
        return self.cast("trunc", value, BYTE, BOOL) if kind is BOOL else value

    @contextlib.contextmanager
    def when(self, mask: Value) -> Iterator[None]:
        """A block that runs only if some active lane meets the mask, and is then active there."""
        outer, self.active = self.active, self.binary("and", BOOL, self.active, mask)
        bits = self.pure(f"bitcast {self.typed(self.active, BOOL)} to i{LANES}")
        with self.branch(self.pure(f"icmp ne i{LANES} {bits}, 0")):
            yield
        self.active = outer

    @contextlib.contextmanager
    def loop(self) -> Iterator[str]:
        """The start of a loop, and the instruction that goes back there."""
        label = f"loop.{self.name()}"
        self.lines += [f"br label %{label}", f"{label}:"]
        yield f"br label %{label}\nunreached.{label}:"

    @contextlib.contextmanager
    def counting(self, start: int | str, stop: int | str) -> Iterator[str]:
        """A loop over a range, and its i64 counter."""
        counter = f"%{self.name()}"
        self.entry.append(f"{counter} = alloca i64")
        self.lines.append(f"store i64 {start}, ptr {counter}")
        with self.loop() as again:
            index = self.effect(f"load i64, ptr {counter}")
            with self.branch(self.pure(f"icmp slt i64 {index}, {stop}")):
                yield index
                following = self.pure(f"add i64 {index}, 1")
                self.lines += [f"store i64 {following}, ptr {counter}", again]

    @contextlib.contextmanager
    def branch(self, condition: str) -> Iterator[None]:
        label, issued = self.name(), dict(self._issued)
        self.lines += [f"br i1 {condition}, label %in.{label}, label %out.{label}", f"in.{label}:"]
        yield
        self.lines += [f"br label %out.{label}", f"out.{label}:"]
        self._issued = issued

    def _prefetch(self, pointer: str, kind: NumberType, index: int | str) -> None:
        """A block's data come in bursts between long computations, which the processor's own
        prefetcher does not bridge."""
        if pointer in self.ahead:
            address = self.place(pointer, kind, index)
            step = f"getelementptr i8, ptr {address}, i64 {self.ahead[pointer]}"
            if step not in self._issued:
                self.lines.append(
                    f"call void @llvm.prefetch(ptr {self.pure(step)}, i32 0, i32 3, i32 1)"
                )

    def _arithmetic(self, name: str, kind: NumberType, a: Value, b: Value) -> str:
        return self.binary(f"f{name} contract nsz arcp" if kind.real else name, kind, a, b)

    def _load(self, value: Stored, kind: NumberType) -> str:
        if kind is BOOL:
            return self.cast("trunc", self._load(value, BYTE), BYTE, BOOL)
        pointer, offset, terms = value.pointer, value.offset, value.terms
        if not value.uniform:
            self._prefetch(pointer, kind, offset)
            return self.pure(
                f"load {kind.vector}, ptr {self.place(pointer, kind, offset)}, align 1"
            )
        address = self.pure(f"getelementptr {kind}, ptr {pointer}, i64 {offset}")
        if not terms:
            return self.splat(self.pure(f"load {kind}, ptr {address}, !invariant.load !{{}}"), kind)
        if math.prod(count for *_, count in terms) <= MOST_SELECTED:
            (index, stride, count), chosen = terms[0], None
            for i in range(count):
                option = self._load(Stored(pointer, offset + i * stride, True, terms[1:]), kind)
                chosen = self.select(
                    kind, i == 0 or self.compare("eq", INT32, index, i), option, chosen
                )
            return self.operand(chosen, kind)
        total: Value = 0
        for index, stride, _ in terms:
            total = self.add(INT32, total, self.mul(INT32, index, stride))
        places = self.pure(f"getelementptr {kind}, ptr {address}, {self.typed(total, INT32)}")
        arguments = (
            f"<{LANES} x ptr> {places}, i32 1, {self.typed(True, BOOL)}, {kind.vector} poison"
        )
        return self.pure(f"call {kind.vector} @llvm.masked.gather({arguments})")


def _lane_by_lane(symbol: str, kind: NumberType, arguments: int) -> str:
    """The text that declares a function of numbers, and defines `symbol.lanes` for vectors."""
    code, result = Code(), "poison"
    vectors = [f"{kind.vector} %x{i}" for i in range(arguments)]
    for lane in range(LANES):
        given = [code.pure(f"extractelement {vector}, i32 {lane}") for vector in vectors]
        found = code.pure(f"call {kind} {symbol}({', '.join(f'{kind} {x}' for x in given)})")
        result = code.pure(f"insertelement {kind.vector} {result}, {kind} {found}, i32 {lane}")
    # With these attributes, LLVM drops a call whose result is not used.
    heading = f"{kind.vector} {symbol}.lanes({', '.join(vectors)}) memory(none) willreturn #0"
    body = "\n".join([*code.lines, f"ret {kind.vector} {result}"])
    declaration = f"declare {kind} {symbol}({', '.join([kind.name] * arguments)})"
    return f"{declaration}\ndefine internal {heading} {{\n{body}\n}}"


def _is(value: Value, number: float) -> bool:
    return is_known(value) and value == number


def _in_memory(kind: NumberType) -> NumberType:
    return BYTE if kind is BOOL else kind
