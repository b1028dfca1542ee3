"""The interface of small and finite strain, for one voxel and for the cell's mean load."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array

from fem.grid import OverPoints
from fem.laws.protocol import Response, State
from fem.load import Increment


class Material(NamedTuple):
    """A voxel's law in one increment."""

    update: Callable[[State, Array], Response]  # from a point's state and step of strain
    shear_modulus: Callable[[], Array]


class Mean(NamedTuple):
    """The cell's mean state. Vectors are in `tensors.MANDEL`."""

    strain: Array  # (6,); logarithmic at finite strain
    stress: Array  # (6,), Cauchy's
    gradient: Array  # (3, 3): F − I


class Control(Protocol):
    """The mean load of one step. Its unknown m (6,) is the step of the mean strain, of which some
    components are prescribed.
    """

    @property
    def prescribed(self) -> Array:
        """(6,): the part of m that is known."""

    def step(self, m: Array) -> Array:
        """(3, 3): the step of the mean displacement gradient."""

    def surplus(self, m: Array, stress: Array) -> Array:
        """The part of a mean first Piola stress (3, 3) by which it misses the prescribed one."""

    def geometric(self, m: Array, directions: Array) -> Array:
        """(6, 6): the stiffness that the prescribed stress adds as it follows the deformation."""

    def end(self, m: Array, stress: Array) -> Mean:
        """The mean state at the end of the increment."""


class Kinematics(Protocol):
    """A theory of deformation with an element. A voxel's arrays have its Gauss points as their
    first axis.
    """

    @property
    def element(self) -> str:
        """ "bbar" if a voxel's points share one dilatation, "full" if each has its own, or
        "reduced".
        """

    @property
    def finite(self) -> bool: ...

    @property
    def skewed(self) -> bool:
        """Whether the cell's edges may turn far from the axes."""

    def initial(self, frame: Array | None) -> Any:
        """The geometric state of an undeformed Gauss point, given the rotation g (3, 3) from the
        sample's frame to the material's.
        """

    def respond(
        self, each: OverPoints, material: Material, state: State, geometry: Any, step: Array
    ) -> tuple[Array, Response, Any, Any]:
        """Run the law for a step of the displacement gradient (8, 3, 3).

        Return the first Piola stress (8, 3, 3), the law's response, the new geometric state, and
        the consistent tangent in the form that `act` takes.
        """

    def act(self, each: OverPoints, linearisation: Any, change: Array) -> Array:
        """Apply the tangent: the change of the first Piola stress for a small one of the
        gradient."""

    def hourglass_work(self, before: Any, after: Any, step: Array) -> Array:
        """The work per volume that a step of the gradient does on anything but the material."""

    def cauchy(self, stress: Array, geometry: Any) -> Array:
        """The true stress (8, 3, 3) in the sample's frame, from the law's."""

    def frame(self, geometry: Any) -> Array:
        """The rotation (8, 3, 3) from the sample's frame to the material's, but for elastic
        stretch.
        """

    def metric(self, geometry: Any) -> Array | None:
        """The voxel's mean of J·F⁻¹·F⁻ᵀ, which takes a conductivity to the undeformed cell."""

    def control(self, mean: Mean, increment: Increment) -> Control: ...


def ramp(now: Array, end: Array, share: Array) -> Array:
    """The value after a share of the way. The end, once reached, is exact."""
    return jnp.where(share == 1, end, now + share * (end - now))


def shared_dilatation(components: Array, element: str) -> Array:
    """Strains or stresses (8, 6), whose volumetric part B-bar replaces by the voxel's mean."""
    if element != "bbar":
        return components
    mean = jnp.broadcast_to(components[:, 5].mean(), (len(components), 1))
    return jnp.concatenate([components[:, :5], mean], 1)
