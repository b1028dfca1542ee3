"""Seeded random programs, run in a kernel and as plain JAX.

A program draws operations, branches and loops, and applies them to whatever it has made so far. Its
real numbers are multiples of 1/64 within ±32, so no comparison hangs on round-off, and both ways
must agree exactly. `TQC_TEST_PROGRAMS=1000` in the environment tries that many.
"""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

PROGRAMS, PER_KERNEL = int(os.environ.get("TQC_TEST_PROGRAMS", 6)), 6
STEPS, INNER_STEPS = 12, 3
REAL, WHOLE, MASK = "float64", "int32", "bool"
KNOWN = {REAL: [-1.5, 0, 0, 1, 0.25, 3], WHOLE: [-2, -1, 0, 1, 2, 5], MASK: [False, True]}


def rounded(x):
    """The offset keeps simple fractions, such as a quotient may be, away from the steps."""
    return jnp.floor(jnp.clip(x, -32, 32) * 64 + 1 / np.pi) / 64


# The types of an operation's operands, each an array of three; None stands for any one type.
OPERATIONS = [
    *(((REAL, REAL), f) for f in (jnp.add, jnp.subtract, jnp.multiply, jnp.cross, jnp.hypot)),
    *(((REAL,), f) for f in (jnp.exp, jnp.tanh, jnp.cbrt, jnp.ceil, jnp.sign, jnp.cumsum)),
    *(((WHOLE, WHOLE), f) for f in (jnp.add, jnp.multiply, lax.div, lax.rem, jnp.bitwise_xor)),
    *(((MASK, MASK), f) for f in (jnp.logical_and, jnp.logical_or)),
    *(((None, None), f) for f in (jnp.maximum, jnp.minimum, jnp.less, jnp.equal, jnp.dot)),
    *(((None,), f) for f in (jnp.max, jnp.min, jnp.argmax, jnp.any, jnp.sort, jnp.flip)),
    *(((None,), lambda x, to=to: x.astype(to)) for to in KNOWN),
    ((REAL, REAL), lambda x, y: x / (y**2 + 0.5)),
    ((REAL, REAL), lambda x, y: jnp.log1p(jnp.abs(x)) * y),
    ((REAL, REAL), lambda x, y: jnp.outer(x, y).T @ x),
    ((REAL, REAL), lambda x, y: jax.jvp(lambda x: jnp.sinh(x / 8) * x[::-1], (x,), (y,))[1]),
    ((REAL, REAL), lambda x, y: jnp.interp(x[0], np.array([-2.0, 0.5, 3.0]), y)),
    ((REAL, WHOLE), lambda x, n: jnp.where(x == 0, 1, x) ** (n % 5 - 2).astype(REAL)),
    ((MASK, REAL), jnp.dot),
    ((MASK, None, None), jnp.where),
    ((MASK, MASK, None, None), lambda p, q, x, y: jnp.select([p, q], [x, y], x[0])),
    ((None, None, None), jnp.clip),
    ((None, WHOLE), lambda x, i: x.at[i].get(mode="clip")),
    ((None, WHOLE), lambda x, i: jnp.roll(x, i[0])),
    ((None, None, WHOLE), lambda x, y, i: x.at[i[1]].set(y[0])),
    ((None, None), lambda x, y: x.at[1:].max(y[:2])),
    ((REAL, REAL, WHOLE), lambda x, y, i: x.at[i].add(y)),
]


def program(seed, values, steps, depth=0):
    """The values, followed by those that so many random steps make from them."""
    random, values = np.random.default_rng(seed), list(values)

    def pick(dtype):
        """Known numbers, a shared or an own argument, or a recent value, so that chains grow."""
        known, candidates = random.choice(KNOWN[dtype], 3), [v for v in values if v.dtype == dtype]
        recent = candidates[-min(random.geometric(0.5), len(candidates) - 1)]
        choices = [jnp.asarray(known, dtype), *candidates[:2], recent]
        return choices[random.choice(4, p=[0.1, 0.1, 0.3, 0.5])]

    def inner(dtype):
        """A random function from the values so far, and some more, to one of a type."""
        own_seed, before = random.integers(2**32), tuple(values)
        return lambda *more: program(own_seed, before + more, INNER_STEPS, depth + 1)[-1].astype(
            dtype
        )

    def control(dtype):
        body, other, start, index = inner(dtype), inner(dtype), pick(dtype), pick(WHOLE)[0]
        match random.integers(4):
            case 0:
                return lax.cond(pick(MASK)[0], body, other, start)
            case 1:
                return lax.switch(index, [body, other, jnp.flip], start)
            case 2:
                return lax.fori_loop(0, index % 4, lambda _, x: body(x), start)
        rows = jnp.stack([pick(REAL), pick(REAL), pick(REAL)])
        last, seen = lax.scan(
            lambda x, row: (body(row, x), x[1]), start, rows, reverse=seed % 2 > 0
        )
        return jnp.where(pick(MASK), last, seen)

    for _ in range(steps):
        dtype = random.choice(list(KNOWN), p=[0.6, 0.2, 0.2])
        if depth < 2 and random.random() < 0.12:
            found = control(dtype)
        else:
            types, operation = OPERATIONS[random.integers(len(OPERATIONS))]
            found = operation(*(pick(own or dtype) for own in types))
        if found.dtype != MASK:
            found = rounded(found) if found.dtype.kind == "f" else found.astype(WHOLE) % 19 - 9
        values.append(jnp.broadcast_to(found, 3))
    return values


@pytest.mark.parametrize("first", range(0, PROGRAMS, PER_KERNEL))
def test_random_programs_give_the_same_both_ways(both_ways, first):
    random, seeds = np.random.default_rng(first), range(first, first + PER_KERNEL)
    real, whole = random.integers(-256, 256, (200, 3)) / 64, random.integers(-4, 5, (2, 200, 3))
    own = real, whole[0].astype(WHOLE), whole[1] > 0
    shared = tuple(array[-1] for array in own)

    def programs(own, shared):
        made = {seed: program(seed, shared + own, STEPS)[-STEPS:] for seed in seeds}
        return {seed: jnp.stack(values, dtype=REAL) for seed, values in made.items()}

    ours, theirs, _ = both_ways(programs, own, shared)
    for seed in seeds:
        np.testing.assert_array_equal(ours[seed], theirs[seed], f"program {seed}")
    # Programs that had collapsed into constants would agree too.
    assert np.mean([theirs[seed].std(0) > 0 for seed in seeds]) > 0.25
