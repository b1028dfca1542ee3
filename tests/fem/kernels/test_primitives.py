"""The kernels' primitives, in every type, against `lax`. A type's cases share a kernel."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jax.extend.core import jaxprs_in_params

from fem.kernels import arrays, elementary, jaxprs
from fem.kernels.kinds import KINDS

VOXELS = 2048
# Primitives by the kinds of NumPy type that they take: bool, signed, unsigned and float.
UNARY = {
    "f": "exp expm1 exp2 log log1p sqrt rsqrt cbrt tanh sinh cosh logistic floor ceil is_finite "
    "sin cos tan asin acos atan asinh acosh atanh erf erfc",
    "if": "abs",
    "iuf": "neg sign square",
    "biu": "bitwise_not",
}
BINARY = {
    "f": "pow atan2",
    "iuf": "add sub mul div rem",
    "biuf": "max min eq ne lt le gt ge",
    "biu": "bitwise_and bitwise_or bitwise_xor",
    "iu": "shift_left shift_right_logical shift_right_arithmetic",
}
# These come and go with JAX's releases. The cases hold whichever of them this one has.
SOME_RELEASES = {"log2", "one_minus_square", "polynomial", "empty", "lt_to", "le_to", "tile"}
SOME_RELEASES |= {"call_hi_primitive", "eval_jaxpr", "closed_call"}


def special(dtype):
    """The values at which operations change their form."""
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        small = np.array([0, 1, -1, 2, -3, 31, 32, 63, 64]).astype(dtype)
        return np.append(small, np.array([limits.min, limits.max, limits.max - 1], dtype))
    limits = jnp.finfo(dtype)
    tiny, huge, overflow = float(limits.tiny), float(limits.max), np.log(float(limits.max))
    sizes = [0, 0.5, 1, 2, 2.5, 3, 2**31, 2**32, 2**63, 2**65, float(limits.eps), 4 * tiny]
    sizes += [huge / 8, overflow - 0.2, overflow + 0.3, overflow + 1, np.inf]
    return np.array([np.nan, *sizes, *(-float(size) for size in sizes)]).astype(dtype)


def drawn(dtype, random, *shape):
    """Small numbers, with which sums and products are exact and ties are frequent."""
    return random.integers(*{"b": (0, 2), "u": (0, 7)}.get(dtype.kind, (-3, 4)), shape).astype(
        dtype
    )


def operands(dtype):
    """Each voxel's own arrays, and a table that all share."""
    random = np.random.default_rng(0)
    if dtype.kind in "biu":
        pair = random.integers(-(2**63), 2**63, (VOXELS, 2)) >> random.integers(
            64, size=(VOXELS, 2)
        )
    else:
        pair = random.normal(size=(VOXELS, 2)) * 10 ** random.uniform(-4, 2.5, (VOXELS, 2))
    pair, edges = (pair % 2 if dtype.kind == "b" else pair).astype(dtype), special(dtype)
    pair[: len(edges) ** 2] = list(itertools.product(edges, edges))
    row = drawn(dtype, random, VOXELS, 4)
    odd = np.where(random.random(row.shape) < 0.3, random.choice(edges, row.shape), row)
    index = random.integers(-2, 8, (VOXELS, 2))
    index[::50] += 2**32  # which must not be cut to 32 bits
    own = pair[:, 0], pair[:, 1], row, odd.astype(dtype), drawn(dtype, random, VOXELS, 2, 3), index
    return own, drawn(dtype, random, 6, 2)


def elementwise(a, b, index):
    dtype, found = a.dtype, {}
    for table, given in ((UNARY, [a]), (BINARY, [a, b])):
        for kinds, names in table.items():
            found |= {n: getattr(lax, n)(*given) for n in names.split() if dtype.kind in kinds}
    found |= {f"to {name}": a.astype(name) for name in KINDS}
    found["select"] = lax.select(index[0] > 2, a, b)
    found["select_n"] = lax.select_n(index[0] % 3, a, b, special(dtype)[1])
    if dtype.kind in "iuf":
        found["clamp"] = lax.clamp(b, a, dtype.type(2))
        found["bitcast"] = lax.bitcast_convert_type(a, f"int{8 * dtype.itemsize}")
        found["integer_pow"] = jnp.stack([lax.integer_pow(a, n) for n in (0, 1, 3)])
    if dtype.kind == "f":
        found["reciprocal"] = lax.integer_pow(a, -2)
        found["round"] = jnp.stack([lax.round(a, method) for method in lax.RoundingMethod])
        found["log2"] = jnp.log2(a)
        found["pow of a whole exponent"] = lax.pow(a, index[0] % 7 - 3)
        found["pow of known exponents"] = jnp.stack([a**n for n in (-1.0, 3.0, 0.5, np.inf)])
        found["slope of asin"] = jax.grad(lambda x: lax.asin(x) + x)(jnp.clip(a, -0.9, 0.9))
    return found


def with_known_operands(a):
    """Operands that are known when the kernel is built take other paths through it."""
    dtype, found = a.dtype, {}
    if dtype.kind == "V":
        return {"known": jnp.asarray(special(dtype))}
    edges = special(dtype)
    few = edges[[0, 3, -1]] if dtype.kind == "f" else edges[:3]  # NaN, 1 and −∞; or 0, 1 and −1
    operations = "add sub mul div rem max min lt ne bitwise_and bitwise_or"
    for name in operations.split():
        if any(name in names.split() and dtype.kind in kinds for kinds, names in BINARY.items()):
            function = getattr(lax, name)
            if (name, dtype.kind) != ("rem", "f"):
                found[f"known {name}"] = function(edges[:12], edges[::-1][:12])
            if name in ("div", "max", "min", "bitwise_and", "bitwise_or"):
                found[f"half-known {name}"] = jnp.append(function(a, few), function(few, a))
    held = lax.stop_gradient(edges)  # JAX would convert a NumPy array while it traces.
    return found | {f"known to {name}": held.astype(name) for name in KINDS}


def rearrangements(row, matrix):
    return [
        matrix.T.reshape(2, 3),
        lax.reshape(matrix, (6,), (1, 0)),
        jnp.flip(matrix, 1)[:, ::2].squeeze(),
        jnp.tile(row[1], 2),
        jnp.stack(jnp.unstack(row)[::-1]),
        *lax.optimization_barrier(jnp.split(row, [1]))[::-1],
        lax.pad(matrix, row[0], [(0, -1, 0), (-1, 2, 1)]),
        lax.stop_gradient(checkpoint_name(jnp.copy(row[2]), "any")),
        lax.select(np.zeros(1, bool), jnp.empty(1, row.dtype), row[:1]),
    ]


def reductions(row, odd, matrix, index):
    """Those that only choose among the entries get special values too."""
    found = {
        "extremes": [odd.max(), odd.min(), matrix.max(0), lax.reduce_min(odd[:0], [0])],
        "places of extremes": [odd.argmax(), odd.argmin(), matrix.argmax(1)],
        "sort": [jnp.sort(odd), jnp.sort(matrix, 0)],
        "order": [jnp.argsort(odd), jnp.searchsorted(jnp.sort(odd), row[0], "right")],
        "place in order": [jnp.searchsorted(np.sort(special(odd.dtype)), odd[0])],
        "dot": [matrix @ row[:3], jnp.einsum("ij,ij->i", matrix, matrix), row[:0] @ row[:0]],
        "dot with a mask": [(index > 2) @ matrix],
    }
    if row.dtype.kind != "b":
        found["sums"] = [lax.reduce_sum(matrix, [0]), lax.reduce_prod(matrix, [0, 1])]
        found["running sums"] = [lax.cumsum(matrix, 1), lax.cumprod(row)]
        found["running extremes"] = [lax.cummax(odd, reverse=True), lax.cummin(odd)]
    if row.dtype.kind != "f":
        ways = (lax.reduce_and, lax.reduce_or, lax.reduce_xor)
        found["bits"] = [way(x, [0]) for way in ways for x in (odd, odd[:0])]
    return found


def indexing(row, matrix, index, table):
    """Indices run past both ends, into arrays in registers, in memory, and of known numbers."""
    constant, (i, j) = jnp.asarray(operands(row.dtype)[1]), index
    found = {
        "dynamic_slice": [
            lax.dynamic_slice(x, (i, j), (2, 1), allow_negative_indices=False)
            for x in (matrix, table, constant)
        ],
        "dynamic_update_slice": [lax.dynamic_update_slice(matrix, row[None, :2], (i, j))],
        "gather": [
            table.at[index].get(mode="fill"),
            matrix.at[:, index].get(mode="clip"),
            row.at[np.array([3, 9])].get(mode="fill", fill_value=1),
            jnp.take_along_axis(matrix, index[:, None], 1),
            jnp.diagonal(matrix),
        ],
        "scatter": [
            row.at[3].set(row[0]),
            matrix.at[:, i].set(row[:2]),
            row.at[j].set(row[0], mode="clip"),
            jax.vmap(lambda line, k: line.at[k].set(row[3]))(matrix, index),
        ],
    }
    ways = {"V": "", "b": "min max"}.get(row.dtype.kind, "add subtract multiply min max")
    found["scatter"] += [getattr(row.at[index], way)(row[:2]) for way in ways.split()]
    return found


def control_flow(row, index):
    count = index[0] % 5

    @jax.custom_vjp
    def reversed_(x):
        return x[::-1]

    reversed_.defvjp(lambda x: (x[::-1], None), lambda _, cotangent: (cotangent[::-1],))
    shifted = jax.custom_jvp(functools.partial(jnp.roll, shift=1))
    shifted.defjvps(lambda tangent, *_: jnp.roll(tangent, 1))
    return [
        lax.switch(index[1], [shifted, reversed_, jax.checkpoint(lambda x: x[:1].repeat(4))], row),
        lax.while_loop(lambda s: s[1] < count, lambda s: (shifted(s[0]), s[1] + 1), (row, 0))[0],
        *lax.scan(lambda last, x: (x, last), row[1], row, reverse=True),
        *lax.scan(lambda last, x: (x, last), row[1], row[:0]),
        lax.platform_dependent(
            row, tpu=lambda x: x[:1], default=lambda x: x[1:2], cpu=lambda x: x[2:3]
        ),
    ]


def cases(own, table):
    a, b, row, odd, matrix, index = own
    groups = indexing(row, matrix, index, table)
    groups |= {"rearrangements": rearrangements(row, matrix), "control": control_flow(row, index)}
    if a.dtype.kind != "V":  # bfloat16 is only stored
        groups |= reductions(row, odd, matrix, index)
    found = {name: jnp.concatenate([x.ravel() for x in group]) for name, group in groups.items()}
    return found | elementwise(a, b, index) | with_known_operands(a)


@pytest.fixture(scope="module")
def results(both_ways):
    return functools.cache(lambda name: both_ways(cases, *operands(KINDS[name].dtype)))


def allowed_ulps(name, expected):
    """Round-off. eˣ and xʸ magnify that of x and y by the logarithm of the result, in XLA too."""
    if name in ("exp", "expm1", "exp2", "sinh", "cosh", "erfc", "logistic") or name.startswith(
        "pow"
    ):
        return 4 + 2 * np.nan_to_num(np.abs(np.log(np.abs(expected))), posinf=0)
    # A tie may be rounded either way in bfloat16.
    return 1 if expected.dtype == jnp.bfloat16 else 4


@pytest.mark.parametrize("dtype", KINDS)
def test_each_primitive_gives_what_lax_gives(results, dtype):
    (ours, theirs, _), (a, b, *_) = results(dtype), operands(KINDS[dtype].dtype)[0]
    wrong = []
    for name, expected in theirs.items():
        found = ours[name]
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape), name
        same = found == expected
        if jnp.issubdtype(expected.dtype, jnp.floating):
            limits = jnp.finfo(expected.dtype)
            with np.errstate(all="ignore"):
                rtol = allowed_ulps(name, expected) * float(limits.eps)
                both = found.astype(float), expected.astype(float)
                same = np.isclose(*both, rtol, float(limits.tiny), equal_nan=True)
        for i, *_ in np.argwhere(~same)[:3]:
            wrong.append(f"{name} at {a[i]}, {b[i]}: {found[i]}, not {expected[i]}")
    assert not wrong, "\n".join(wrong)


def test_no_primitive_is_left_out(results):
    def primitives(jaxpr):
        for equation in jaxpr.eqns:
            yield equation.primitive.name
            for inner in jaxprs_in_params(equation.params):
                yield from primitives(inner)

    tested = {name for dtype in KINDS for name in primitives(results(dtype)[2].jaxpr)}
    supported = {*elementary.NAMES, *arrays.REARRANGEMENTS, *jaxprs.CALLS, *jaxprs.COMPOUND}
    assert supported - tested <= SOME_RELEASES
