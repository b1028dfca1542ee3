"""The loop over a periodic grid: gather each voxel's corners, run its jaxpr, and scatter.

Voxels are taken in blocks of `LANES`, in the order of the flattened grid. Those of a block that
touch the same far faces have their corners at the same distances, so they move as one vector.
"""

import contextlib
import mmap
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax.core import ShapedArray
from jax.extend.core import ClosedJaxpr

from fem.kernels import elementary, jaxprs
from fem.kernels.arrays import in_memory, objects
from fem.kernels.kinds import BOOL, FLOAT64, INT32, LANES, NumberType, Unsupported, kind_of
from fem.kernels.lanes import SIGNATURE, Code, Value, Variable

HUGE_FROM_VOXELS = 30_000


class Counts(NamedTuple):
    """How many of a jaxpr's arguments or results belong to the corners, and then to the voxel.

    The remaining arguments are shared by all voxels, and the remaining results are summed.
    """

    nodal: int
    local: int


class _Grid(NamedTuple):
    """Registers with the numbers of voxels in a row, a plane and the grid."""

    row: str
    plane: str
    voxels: str


def sweep(closed: ClosedJaxpr, inputs: Counts, outputs: Counts) -> str:
    """LLVM text for `@sweep(buffers, sizes, chunk)`, which does one chunk of the blocks.

    `buffers` points at those of the arguments and then the results. `sizes` holds the voxels in a
    row, a plane and the grid, and the number of chunks.
    """
    code = Code()
    arguments, results = closed.in_avals, closed.out_avals
    buffers = [code.entry_of("ptr", "%buffers", i) for i in range(len(arguments) + len(results))]
    sizes = [code.entry_of("i32", "%sizes", i) for i in range(3)]
    grid = _Grid(*(code.pure(f"sext i32 {size} to i64") for size in sizes))
    blocks = code.pure(f"udiv i64 {code.pure(f'add i64 {grid.voxels}, {LANES - 1}')}, {LANES}")
    start, stop = code.chunk_of(blocks)
    nodal_in, local_in, shared = _parts(buffers[: len(arguments)], arguments, inputs)
    nodal_out, local_out, summed = _parts(buffers[len(arguments) :], results, outputs)
    for _, aval in [*nodal_out, *summed]:
        if aval.dtype.name not in ("float32", "float64", "int32"):
            raise Unsupported(f"they lack sums of {aval.dtype.name} over voxels")

    totals: dict[Value, Variable] = {}  # by the register that is summed
    faces = _Faces(code, sizes, start)
    with code.counting(start, stop) as block:
        first, touched = code.pure(f"mul i64 {block}, {LANES}"), faces.next()
        values = [_gather(code, grid, first, touched, *each) for each in nodal_in]
        values += [in_memory(_block(code, block, *each), each[1].shape) for each in local_in]
        values += [in_memory(buffer, aval.shape, True) for buffer, aval in shared]
        found = iter(jaxprs.run(code, closed, values))
        for buffer, aval in nodal_out:
            _scatter(code, grid, first, touched, buffer, aval, next(found))
        for buffer, aval in local_out:
            place = Variable(_block(code, block, buffer, aval), kind_of(aval.dtype))
            for i, value in enumerate(next(found).flat):
                code.write(place, value, i)
        terms = [
            [_accumulate(code, totals, value, kind_of(aval.dtype)) for value in next(found).flat]
            for _, aval in summed
        ]
    for own, each in zip(terms, summed, strict=True):
        _write_sums(code, own, *each)
    return code.function(SIGNATURE) + prepare(
        results[: outputs.nodal], results[outputs.nodal : sum(outputs)]
    )


def prepare(nodal: Sequence[Any], local: Sequence[Any]) -> str:
    """`@prepare(results, sizes)`, which sets the nodal results to zero.

    XLA allocates large results anew for each call. Like NumPy, this asks Linux for huge pages
    there, as faulting small ones in takes longer than the sweep.
    """
    code = Code()
    voxels = code.pure(f"sext i32 {code.entry_of('i32', '%sizes', 2)} to i64")
    for i, aval in enumerate([*nodal, *local]):
        per_voxel = aval.size // (8 if i < len(nodal) else 1) * aval.dtype.itemsize
        size, buffer = (
            code.pure(f"mul i64 {voxels}, {per_voxel}"),
            code.entry_of("ptr", "%results", i),
        )
        if hasattr(mmap, "MADV_HUGEPAGE"):
            with code.branch(code.pure(f"icmp sgt i64 {voxels}, {HUGE_FROM_VOXELS}")):
                page = code.pure(f"call ptr @llvm.ptrmask(ptr {buffer}, i64 {-mmap.PAGESIZE})")
                code.effect(f"call i32 @madvise(ptr {page}, i64 {size}, i32 {mmap.MADV_HUGEPAGE})")
        if i < len(nodal):
            size = code.pure(f"add i64 {size}, {2 * LANES * aval.dtype.itemsize}")
            code.lines.append(f"call void @llvm.memset(ptr {buffer}, i8 0, i64 {size}, i1 false)")
    return code.function("@prepare(ptr %results, ptr %sizes)")


def _parts(buffers: Sequence[str], avals: Sequence[Any], counts: Counts) -> list[list]:
    pairs, middle = list(zip(buffers, avals, strict=True)), counts.nodal + counts.local
    return [pairs[: counts.nodal], pairs[counts.nodal : middle], pairs[middle:]]


def _block(code: Code, block: str, buffer: str, aval: ShapedArray) -> str:
    start = code.place(buffer, kind_of(aval.dtype), code.pure(f"mul i64 {block}, {aval.size}"))
    code.ahead[start] = aval.size * LANES * aval.dtype.itemsize
    return start


class _Faces:
    """Which far faces each voxel touches, from its place in its row, its plane and the grid."""

    def __init__(self, code: Code, sizes: Sequence[str], start: str) -> None:
        self.code, self.sizes = code, [code.splat(size, INT32) for size in sizes]
        first = code.mul(INT32, code.splat(code.pure(f"trunc i64 {start} to i32"), INT32), LANES)
        number = code.add(INT32, first, f"<{', '.join(f'i32 {i}' for i in range(LANES))}>")
        self.places = [code.variable(INT32) for _ in sizes]
        for place, size in zip(self.places[:2], self.sizes, strict=False):
            code.write(place, code.binary("urem", INT32, number, size))
        code.write(self.places[2], number)
        self.steps = [code.binary("urem", INT32, LANES, size) for size in self.sizes[:2]]

    def next(self) -> Value:
        """For the next block, bits for the faces of z, y and x; 8 past the last voxel."""
        code, touched = self.code, 0
        now = [code.read(place) for place in self.places]
        for bit, (at, size, part) in enumerate(
            zip(now, self.sizes, [1, *self.sizes], strict=False)
        ):
            far = code.compare("ge", INT32, at, code.sub(INT32, size, part))
            touched = code.add(INT32, touched, code.select(INT32, far, 1 << bit, 0))
        for place, at, size, step in zip(self.places, now, self.sizes, self.steps, strict=False):
            further = code.add(INT32, at, step)
            code.write(place, code.call("umin", INT32, further, code.sub(INT32, further, size)))
        code.write(self.places[2], code.add(INT32, now[2], LANES))
        return code.select(INT32, code.compare("lt", INT32, now[2], self.sizes[2]), touched, 8)


@contextlib.contextmanager
def _corners(
    code: Code, grid: _Grid, first: str, touched: Value, start: str, aval: ShapedArray
) -> Iterator[list[str]]:
    """A loop over the sets of faces, with the addresses (2, 2, 2, component) of those lanes."""
    with code.counting(0, 8) as faces:
        those = code.splat(code.pure(f"trunc i64 {faces} to i32"), INT32)
        with code.when(code.compare("eq", INT32, touched, those)):
            offsets = [code.pure(f"mul i64 {grid.voxels}, {i}") for i in range(aval.size // 8)]
            offsets = [code.pure(f"add i64 {first}, {offset}") for offset in offsets]
            for bit, (step, size) in enumerate(zip(("1", *grid), grid, strict=False)):
                far = code.pure(f"trunc i64 {code.pure(f'lshr i64 {faces}, {bit}')} to i1")
                back = code.pure(f"select i1 {far}, i64 {size}, i64 0")
                step = code.pure(f"sub i64 {step}, {back}")
                offsets += [code.pure(f"add i64 {offset}, {step}") for offset in offsets]
            kind = kind_of(aval.dtype)
            yield [code.pure(f"getelementptr {kind}, ptr {start}, i64 {at}") for at in offsets]


def _gather(
    code: Code, grid: _Grid, first: str, touched: Value, buffer: str, aval: ShapedArray
) -> Any:
    kind = kind_of(aval.dtype)
    values = [code.variable(kind) for _ in range(aval.size)]
    for value in values:
        code.write(value, 0)
    with _corners(code, grid, first, touched, buffer, aval) as addresses:
        for value, address in zip(values, addresses, strict=True):
            rest = f"{code.typed(code.active, BOOL)}, {code.typed(code.read(value), kind)}"
            load = f"call {kind.vector} @llvm.masked.load(ptr {address}, i32 1, {rest})"
            code.write(value, code.effect(load))
    return objects([code.read(value) for value in values], aval.shape)


def _scatter(
    code: Code,
    grid: _Grid,
    first: str,
    touched: Value,
    buffer: str,
    aval: ShapedArray,
    array: np.ndarray,
) -> None:
    """Masked stores are slow on some processors. So the other lanes add zero, and the buffer has a
    spare vector at each end."""
    kind = kind_of(aval.dtype)
    values = [code.operand(value, kind) for value in array.flat]
    with _corners(code, grid, first, touched, code.place(buffer, kind, 1), aval) as addresses:
        # A load that overlaps a recent store must wait for it, so neighbours in z go far apart.
        for i in np.arange(aval.size).reshape(4, 2, -1).swapaxes(0, 1).flat:
            place = Variable(addresses[i], kind)
            share = code.select(kind, code.active, values[i], 0)
            code.write(place, code.add(kind, code.read(place), share))


def _accumulate(
    code: Code, totals: dict[Value, Variable], value: Value, kind: NumberType
) -> Variable:
    """Sums are in float64, where many equal terms do not round alike."""
    wide = elementary.convert(code, kind, FLOAT64, code.operand(value, kind))
    if wide not in totals:
        totals[wide] = total = code.variable(FLOAT64)
        code.entry.append(f"store {FLOAT64.vector} zeroinitializer, ptr {total.pointer}")
        code.write(total, code.add(FLOAT64, code.read(total), wide))
    return totals[wide]


def _write_sums(code: Code, totals: Sequence[Variable], buffer: str, aval: ShapedArray) -> None:
    kind = kind_of(aval.dtype)
    row = code.pure(f"mul i64 %chunk, {aval.size}")
    for i, total in enumerate(totals):
        lanes = code.typed(code.read(total), FLOAT64)
        value = code.pure(f"call reassoc double @llvm.vector.reduce.fadd(double 0.0, {lanes})")
        if kind is not FLOAT64:
            value = code.pure(f"{'fptrunc' if kind.real else 'fptosi'} double {value} to {kind}")
        index = code.pure(f"add i64 {row}, {i}")
        address = code.pure(f"getelementptr {kind}, ptr {buffer}, i64 {index}")
        code.lines.append(f"store {kind} {value}, ptr {address}")
