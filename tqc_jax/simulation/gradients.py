"""A solve as a pure function of some of its study's numbers."""

import collections
import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from fem import adjoint
from fem.problem import Point, cast
from tqc_jax.errors import InputError
from tqc_jax.images import Cell, ImageLike, to_cell
from tqc_jax.messages import listed
from tqc_jax.simulation import engines, model, quantities, resources
from tqc_jax.simulation.fields import Snapshot
from tqc_jax.simulation.limits import Limit, Limits
from tqc_jax.simulation.outcome import Outcome
from tqc_jax.simulation.parameters import Number, Problem, replaced, select
from tqc_jax.simulation.solver import pilot
from tqc_jax.study import Study
from tqc_jax.study.file import load_study


@functools.cache
def _curves_type(names: tuple[str, ...]) -> type:
    """A named tuple of the quantities that have derivatives, and `converged`."""
    return collections.namedtuple("Curves", [*names, "converged"])


class Model:
    """`model(values)` gives the traceable quantities of a `Solution`, and `converged`.

    It works under `jit`, `grad`, `jacfwd` and `vmap` alike.
    """

    def __init__(self, cell: Cell, study: Study, numbers: Sequence[Number]) -> None:
        """A solve at the study's own values decides the kinematics, the element, and how many
        steps the path has room for."""
        self._given, (solved, attempts) = study, pilot(cell, study)
        self._problem, self._solve = Problem(cell, solved, numbers), jax.jit(self._curves)
        self._attempts = adjoint.most_attempts(model.to_load(solved), attempts)
        self.names = tuple(number.name for number in numbers)
        self.values = self._problem.values.copy()

    def check_memory(self) -> None:
        """Raise `InputError` if a reverse-mode gradient will not fit."""
        study, shape = self._problem.study, self._problem.cell.phase.shape
        points = adjoint.points_kept(model.to_load(study), self._attempts)
        # A point is about a quarter of what a solve holds.
        resources.check_memory(engines.bytes_per_voxel(study, "jax") * (2 + points / 4), shape)

    def __call__(self, values: ArrayLike | Sequence[ArrayLike]) -> Any:
        enabled = jax.config.jax_enable_x64  # type: ignore[attr-defined]
        wide = enabled or self._problem.study.precision == "float64"
        traced = any(isinstance(own, jax.core.Tracer) for own in jax.tree.leaves(values))
        if wide and traced and not enabled:
            raise InputError(
                "this study is solved in float64, so JAX must be too: "
                'call jax.config.update("jax_enable_x64", True) first'
            )
        with jax.enable_x64(wide):
            vector = jnp.asarray(values, float)
            if vector.shape != (len(self.names),):
                raise InputError(
                    f"the model takes one value for each of {listed(self.names)}, "
                    f"not an array of shape {vector.shape}"
                )
            return self._solve(vector)

    def study(self, values: ArrayLike) -> Study:
        """The study with these values, for `solve`; or `InputError` if no material has them."""
        return replaced(self._given, self._problem.numbers, values)

    def __repr__(self) -> str:
        pairs = zip(self.names, self.values, strict=True)
        return f"Model({', '.join(f'{name}={value:g}' for name, value in pairs)})"

    def _curves(self, values: Array) -> Any:
        problem, study = self._problem, self._problem.study
        parameters, load = problem.arrays(values)
        frames, limits = cast(problem.frames, values.dtype), Limits(study, problem.cell)

        def is_answer(point: Point) -> Any:
            return limits.passed(jax.lax.stop_gradient(parameters), point) == Limit.NONE.value

        records, end = adjoint.follow(parameters, frames, load, self._attempts, is_answer)
        last = Snapshot(study, problem.cell, math.nan, study.load.count - 1, parameters, end)
        found = quantities.evaluate(Outcome(records, last), traced=True)
        converged = jnp.isfinite(records.mean.stress).all()
        # The curves are NaN from a failed increment on, and so must be what is of the last one.
        for name, value in found.items():
            if value is not None and "increment" not in quantities.QUANTITIES[name].axes:
                found[name] = value * jnp.where(converged, 1, jnp.nan)
        return _curves_type(tuple(found))(**found, converged=converged)


def parametrize(
    image: ImageLike | Cell, study: Study | str | Path, names: str | Sequence[str]
) -> Model:
    """The solve of an image as a function of some numbers of the study's phases or heat.

    A name is a path, such as `ferrite.hardening.yield_mpa`; a shorter one means every number below
    it. `model.names` lists those, and `model.values` has the study's values.
    """
    study = load_study(study)
    numbers = select(study, names)
    return Model(to_cell(image, study), study, numbers)
