import jax
import numpy as np
import pytest

from fem.grid import Grid


@pytest.fixture(scope="session")
def both_ways():
    """The results of `function(own, shared)` in one kernel, and under `vmap`; and its jaxpr.

    The arrays of `own` have a row for each voxel, as do the results.
    """

    def run(function, own, shared=None):
        grid = Grid((len(jax.tree.leaves(own)[0]), 1, 1), fused=True)
        blocked = jax.tree.map(lambda a: grid.blocked(np.moveaxis(a, 0, -1)[..., None, None]), own)
        function = jax.jit(function)  # traced once

        def kernel(own, shared):
            # Unlike `voxelwise`, this has no plain path to fall back on.
            return grid._fused(
                lambda _, __, *both: (None, function(*both), None), None, own, shared
            )

        # XLA compiles these many small results several times faster if it does not optimise them.
        quick = {"xla_backend_optimization_level": 0}
        with jax.enable_x64():
            ours = jax.device_get(jax.jit(kernel)(blocked, shared)[1])
            plain = jax.jit(jax.vmap(function, (0, None)), compiler_options=quick)
            theirs = jax.device_get(plain(own, shared))
            jaxpr = function.trace(jax.tree.map(lambda a: a[0], own), shared).jaxpr
        ours = jax.tree.map(lambda a: np.moveaxis(grid.unblocked(a)[..., 0, 0], -1, 0), ours)
        return ours, theirs, jaxpr

    return run
