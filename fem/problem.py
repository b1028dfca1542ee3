"""The solver's data: a cell's constant `Parameters`, and its state at one `Point` of the load
path."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fem.grid import POINTS, Grid
from fem.heat import Temperatures, Thermal
from fem.kinematics import Kinematics, Mean
from fem.laws.mixture import Mixture
from fem.laws.protocol import Law, State

Tree = TypeVar("Tree")
VOID = -1


class Parameters(NamedTuple):
    """One cell and its materials. Stresses are in MPa."""

    grid: Grid
    kinematics: Kinematics
    phase: Any  # a voxel field of indices, or `VOID`
    laws: Mixture
    tolerance: Any  # on stress and plastic work, as a share of their peaks
    strength: Any  # the weakest phase's yield stress, or infinity
    temperature: Any  # at the start, in K
    thermal: Thermal | None = None  # without it, the temperature stays

    @classmethod
    def of(
        cls,
        grid: Grid,
        kinematics: Kinematics,
        phase: np.ndarray,
        laws: Sequence[Law | None],
        tolerance: float,
        strength: float = np.inf,
        temperature: Any = 293.15,
        thermal: Thermal | None = None,
    ) -> "Parameters":
        """From a grid of indices into the laws, of which None is a void."""
        indices = np.array([VOID if law is None else i for i, law in enumerate(laws)], np.int32)
        solid = next(law for law in laws if law is not None)
        mixture = Mixture.of([solid if law is None else law for law in laws])
        voxels = grid.blocked(indices[phase], VOID)
        return cls(grid, kinematics, voxels, mixture, tolerance, strength, temperature, thermal)


class Vector(NamedTuple):
    """A periodic displacement and a mean strain, or the nodal force and mean stress."""

    nodal: Array  # (3, x, y, z)
    mean: Array  # (6,), in `tensors.MANDEL`

    def dot(self, other: "Vector") -> Array:
        """Work per volume."""
        return 3 * jnp.mean(self.nodal * other.nodal) + jnp.sum(self.mean * other.mean)


class Trend(NamedTuple):
    """What the next step's guess is extrapolated from: the last solution per `Increment.size`, and
    the change of that rate.
    """

    rate: Vector
    change: Vector
    persistence: Array  # how much of the change before that one it repeated
    size: Array


class Peaks(NamedTuple):
    """The largest values so far, against which errors are measured."""

    stress: Array
    strain: Array
    work: Array


class Point(NamedTuple):
    """An equilibrium on the path."""

    state: State  # voxel fields (block, Gauss point, ..., lane), as is the geometry
    geometry: Any
    work: Array  # a voxel field: plastic work per volume
    heat: Temperatures | None
    displacement: Array  # its periodic part
    mean: Mean
    trend: Trend
    peaks: Peaks


@jax.jit
def unloaded(parameters: Parameters, frames: Array | None = None) -> Point:
    """The start of the path. `frames` is a voxel field of rotations to the material's frame."""
    grid, dtype = parameters.grid, parameters.tolerance.dtype
    points = 1 if parameters.kinematics.element == "reduced" else POINTS

    def virgin(phase: Array, frame: Array | None) -> tuple:
        own = parameters.laws.initial(phase, dtype), parameters.kinematics.initial(frame)
        return jax.tree.map(lambda a: jnp.broadcast_to(a.astype(dtype), (points, *a.shape)), own)

    def zeros(*shape: int) -> Array:
        return jnp.zeros(shape, dtype)

    state, geometry = jax.vmap(jax.vmap(virgin, -1, -1))(parameters.phase, frames)
    fields = zeros(*parameters.phase.shape), state, geometry
    nodal, (field, state, geometry) = grid.spread(zeros(3, *grid.shape), fields)
    rest = Vector(nodal, zeros(6))
    heat = parameters.thermal and Temperatures(field, field, field, field, 1 + zeros())
    mean, trend = Mean(zeros(6), zeros(6), zeros(3, 3)), Trend(rest, rest, zeros(), 1 + zeros())
    return Point(state, geometry, field, heat, rest.nodal, mean, trend, Peaks(*zeros(3)))


def cast(tree: Tree, dtype: Any) -> Tree:
    """A pytree with its real numbers in one precision. Arrays that JAX is tracing stay JAX's, and
    the others become NumPy's.
    """

    def leaf(value: Any) -> Any:
        array = value if isinstance(value, jax.core.Tracer) else np.asarray(value)
        return array.astype(dtype) if array.dtype.kind == "f" else array

    return jax.tree.map(leaf, tree)
