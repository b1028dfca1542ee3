"""The loop over the lines of a field: run a jaxpr on each, and store its result transposed.

`LANES` neighbouring lines move as one vector.
"""

from collections.abc import Sequence

import numpy as np
from jax.extend.core import ClosedJaxpr

from fem.kernels import jaxprs
from fem.kernels.arrays import in_memory, objects
from fem.kernels.kinds import LANES, NumberType, kind_of
from fem.kernels.lanes import SIGNATURE, Code, Stored
from fem.kernels.sweep import prepare


def lines(closed: ClosedJaxpr) -> str:
    """LLVM text for `@sweep(buffers, sizes, chunk)`, which does one chunk of the lines.

    The buffers are a field (component, length, line), a number for each component, and the result
    (component, line, length). `sizes` holds the numbers of lines, of their blocks, and of all
    components' blocks.
    """
    code, (aval,) = Code(), closed.out_avals
    kind, length = kind_of(aval.dtype), aval.size
    field, numbers, result = (code.entry_of("ptr", "%buffers", i) for i in range(3))
    count, blocks, total = (
        code.pure(f"sext i32 {code.entry_of('i32', '%sizes', i)} to i64") for i in range(3)
    )

    def at(buffer: str, index: str, stride: int | str) -> str:
        offset = code.pure(f"mul i64 {index}, {stride}")
        return code.pure(f"getelementptr {kind}, ptr {buffer}, i64 {offset}")

    with code.counting(*code.chunk_of(total)) as block:
        component = code.pure(f"udiv i64 {block}, {blocks}")
        first = code.pure(f"mul i64 {code.pure(f'urem i64 {block}, {blocks}')}, {LANES}")
        # The last block overlaps the one before it.
        last = code.pure(f"sub i64 {count}, {LANES}")
        first = code.pure(f"call i64 @llvm.umin(i64 {first}, i64 {last})")
        size = code.pure(f"mul i64 {count}, {length}")
        source = at(at(field, component, size), first, 1)
        line = [Stored(at(source, count, i), 0, False) for i in range(length)]
        number = in_memory(at(numbers, component, 1), (), True)
        (found,) = jaxprs.run(code, closed, [objects(line), number])
        target = at(at(result, component, size), first, length)
        for start in range(0, length, LANES):
            tile = found[start : start + LANES]
            for lane, row in enumerate(_transposed(code, kind, tile)):
                place = at(target, "1", lane * length + start)
                code.lines.append(f"store <{len(tile)} x {kind}> {row}, ptr {place}, align 1")
    return code.function(SIGNATURE) + prepare([], [])


def _transposed(code: Code, kind: NumberType, values: np.ndarray) -> list[str]:
    """For each lane, a vector of its values, by perfect shuffles."""

    def shuffle(a: str, b: str, places: Sequence[int]) -> str:
        mask = f"<{len(places)} x i32> <{', '.join(f'i32 {place}' for place in places)}>"
        return code.pure(f"shufflevector {kind.vector} {a}, {kind.vector} {b}, {mask}")

    rows = [code.operand(value, kind) for value in values] + ["poison"] * (LANES - len(values))
    half = LANES // 2
    zips = [[start + i // 2 + i % 2 * LANES for i in range(LANES)] for start in (0, half)]
    for _ in range(half.bit_length()):
        rows = [shuffle(rows[i], rows[i + half], places) for i in range(half) for places in zips]
    return [shuffle(row, "poison", range(len(values))) for row in rows]
