"""The check that kernels compute a user's law as plain JAX does.

The tests hold the packaged laws to that. Any other takes a short random walk from its virgin state,
once in a process, and each step is computed both ways in each precision that the solve may use.
"""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import PyTreeDef

from fem import kernels
from fem.grid import Grid, OverPoints
from fem.laws.mixture import form_of
from fem.laws.protocol import Law, Response, State, Tangent, linearised

Tree = TypeVar("Tree")
_POINTS, _STEPS = 256, 6
_GRID = Grid((_POINTS, 1, 1))
# The sizes of a step of strain; and the shares of the solve's time step and temperature.
_STRAINS, _TIMES, _TEMPERATURES = (1e-6, 2e-2), (1e-3, 1), (0.8, 2)
# The difference allowed, as shares of a quantity's size at that point and at any point. A law's own
# iterations may end a step apart, and in float32 its tangent may be kept in 16 bits.
_TOLERANCES = {"float64": (1e-6, 1e-10), "float32": (2e-2, 1e-4)}
# At a kink, round-off decides. So the difference may also be a multiple of plain JAX's own scatter:
# against float64, and when its arguments are nudged so many times by about so many last digits.
_SCATTER, _NUDGES, _NUDGE = 10, 12, 4
_verdicts: dict[tuple, bool] = {}


class _Step(NamedTuple):
    """The arguments of `Law.update` as voxel fields, and a change of strain for its tangent."""

    state: State
    strain: Array
    time: Array
    temperature: Array
    change: Array


def runs_in_kernels(law: Law | None, time_s: float, temperature_k: float, precision: str) -> bool:
    """Whether kernels may be used for a law. If not, that is said, with what differed.

    The walk stays near a solve's time step and temperature, and within its precision, since a law's
    loops need not end elsewhere. The verdict holds for all laws that differ from this one only in
    their numbers.
    """
    classes = _classes(jax.tree.structure(law))
    if law is None or all(kind.__module__.startswith("fem.laws.") for kind in classes):
        return True
    form = form_of(law), precision
    if form not in _verdicts:
        with jax.core.eval_context():  # The solve may be under way to being traced.
            difference = next(_differences(law, time_s, temperature_k, precision), None)
        if difference:
            kernels.say(f"they give the law {type(law).__name__} other values", difference)
        _verdicts[form] = difference is None
    return _verdicts[form]


def _classes(structure: PyTreeDef) -> Iterator[type]:
    """The classes in a pytree, but for Python's own containers."""
    if (node := structure.node_data()) and node[0].__module__ != "builtins":
        yield node[0]
    for child in structure.children():
        yield from _classes(child)


def _differences(law: Law, time_s: float, temperature_k: float, precision: str) -> Iterator[str]:
    """Along the walk, each quantity that a kernel gives otherwise than plain JAX, in words."""
    random = np.random.default_rng(0)

    def field(values: np.ndarray) -> Array:
        each = np.broadcast_to(values, (*values.shape[:-1], _POINTS))
        return _GRID.blocked(each[..., None, None])

    def drawn(least: float, most: float) -> np.ndarray:
        return np.exp(random.uniform(np.log(least), np.log(most), _POINTS))

    with jax.enable_x64():
        internal = jax.tree.map(lambda leaf: jnp.asarray(leaf, float), law).initial()
    virgin = _cast(State(jnp.zeros(6), jnp.zeros(()), internal), "float64")
    state = jax.tree.map(lambda leaf: field(leaf[..., None]), virgin)
    for number in range(_STEPS):
        strain = drawn(*_STRAINS) * random.normal(size=(6, _POINTS))
        strain[5] /= 10  # Plastic flow keeps the volume.
        if number == 0:
            strain[:, :8] = 0  # Where a cell is still at rest, the solver asks for the tangent.
        conditions = time_s * drawn(*_TIMES), temperature_k * drawn(*_TEMPERATURES)
        step = _Step(state, *map(field, (strain, *conditions, random.normal(size=(6, _POINTS)))))
        for own in dict.fromkeys(["float64", precision]):
            yield from _compare(law, step, own, random)
        state = _respond(law, step, "float64", fused=False).state


def _compare(law: Law, step: _Step, precision: str, random: np.random.Generator) -> Iterator[str]:
    """The quantities of one step that differ by more than round-off explains, in words."""

    def nudged(field: np.ndarray) -> np.ndarray:
        return field * (
            1 + _NUDGE * float(np.finfo(precision).eps) * random.normal(size=field.shape)
        )

    ours, plain = (_respond(law, step, precision, fused) for fused in (True, False))
    others = [_respond(law, jax.tree.map(nudged, step), precision, False) for _ in range(_NUDGES)]
    others.append(_respond(law, step, "float64", fused=False))
    leaves = map(jax.tree.leaves, (plain, *others))
    for (path, found), *rest in zip(jax.tree.leaves_with_path(ours), *leaves, strict=True):
        if wrong := _difference(precision, *_cast((found, *rest), "float64")):
            name = jax.tree_util.keystr(path, simple=True, separator=".")
            yield f"in {precision}, its {name} is {wrong}"


def _difference(precision: str, found: np.ndarray, plain: np.ndarray, *others: np.ndarray) -> str:
    """The first entry of a voxel field that is not the plain one, in words; or nothing.

    The `others` are plain results too, which round-off alone sets apart.
    """

    def largest(field: np.ndarray) -> np.ndarray:
        """At each point, the size of its largest finite entry."""
        sizes = np.where(np.isfinite(field), np.abs(field), 0)
        return sizes.max(tuple(range(1, field.ndim - 1)), initial=0, keepdims=True)

    local, overall = _TOLERANCES[precision]
    with np.errstate(invalid="ignore", over="ignore"):
        size, scatter = largest(plain), np.max([largest(own - plain) for own in others], 0)
        allowed = local * size + overall * size.max() + _SCATTER * scatter
        agree = (np.abs(found - plain) <= allowed) | ~(np.isfinite(found) | np.isfinite(plain))
    return "" if agree.all() else f"{found[~agree][0]:.7g} and not {plain[~agree][0]:.7g}"


def _respond(law: Law, step: _Step, precision: str, fused: bool) -> Response:
    """The response at all points. In place of its tangent stands that of the step's `change`."""
    with jax.enable_x64(precision == "float64"):
        grid = dataclasses.replace(_GRID, fused=fused)
        return jax.device_get(_respond_on(grid, *_cast((law, step), precision)))


@jax.jit
def _respond_on(grid: Grid, law: Law, step: _Step) -> Response:
    """As in a solve, the update and the tangent are two kernels, and either may be plain JAX."""

    def update(
        each: OverPoints, corners: None, own: _Step, law: Law
    ) -> tuple[None, Response, None]:
        response = linearised(law, own.state, own.strain, own.time, own.temperature)
        return None, jax.tree.map(jnp.asarray, response), None

    def act(each: OverPoints, corners: None, own: tuple[Tangent, Array], _: None) -> tuple:
        return None, own[0](own[1]), None

    response = grid.voxelwise(update, None, step, law)[1]
    return response._replace(
        tangent=grid.voxelwise(act, None, (response.tangent, step.change), None)[1]
    )


def _cast(tree: Tree, precision: str) -> Tree:
    return jax.tree.map(lambda leaf: np.asarray(leaf, precision), tree)
