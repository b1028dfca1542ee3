"""The fused loops, held equal to the plain JAX path."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import tqc_jax
from fem import kernels, step
from fem.grid import Grid
from fem.load import Increment
from fem.problem import Vector, cast, unloaded
from tqc_jax.images import to_cell
from tqc_jax.simulation import model


@pytest.fixture
def refusals(monkeypatch):
    """For each kernel that is traced, None or the error that sends it to the plain path."""
    found, call = [], kernels.call

    def watched(*arguments):
        found.append(None)
        try:
            return call(*arguments)
        except Exception as error:
            found[-1] = error
            raise

    monkeypatch.setattr(kernels, "call", watched)
    return found


def medley(each, corners, own, shared):
    """Loops of unlike length in each lane, branches, look-ups and elementary functions."""
    (x, index), table = own, shared
    halvings = lax.while_loop(lambda s: s[0] > 0.1, lambda s: (s[0] / 2, s[1] + 1), (x, 0 * x))[1]
    branch = lax.cond(index > 1, jnp.log1p, jnp.expm1, x)
    functions = jnp.stack([jnp.exp(-9 * x), jnp.log(x + 1e-9), jnp.sqrt(x), halvings, branch])
    return each(lambda plane: plane * x, corners), (functions, table[index]), x * corners.sum()


@pytest.mark.parametrize(
    ("shape", "dtype"), [((1, 1, 1), "float32"), ((3, 1, 70), "float64"), ((41, 33, 31), "float32")]
)
def test_a_kernel_equals_the_plain_path(refusals, shape, dtype):
    grid, random = Grid(shape), np.random.default_rng(0)
    own = grid.blocked(3 * random.random(shape)), grid.blocked(random.integers(4, size=shape))
    arguments = cast((random.random((2, *shape)), own, random.random((4, 3))), dtype)
    with jax.enable_x64(dtype == "float64"):
        fused, plain = (
            jax.jit(Grid(shape, fused=fused).voxelwise, static_argnums=0)(medley, *arguments)
            for fused in (True, False)
        )
    assert refusals == [None]
    for ours, theirs in zip(*map(jax.tree.leaves, (fused, plain)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=100 * np.finfo(dtype).eps)


def test_what_kernels_lack_runs_as_plain_jax(refusals):
    grid, A = Grid((2, 2, 2), fused=True), np.random.default_rng(0).random((3, 3, 2, 2, 2))
    found = grid.voxelwise(
        lambda each, _, a, shared: (None, jnp.linalg.eigvalsh(a + a.T), None),
        None,
        jnp.asarray(grid.blocked(A)),
        None,
    )[1]
    assert refusals != [None]
    np.testing.assert_allclose(grid.unblocked(found).sum(0), 2 * np.trace(A), rtol=1e-5)


@jax.jit
def voxel_work(parameters, point, increment, x):
    """All that an increment asks of the voxels, at some displacement."""
    equations = step.pose(parameters, point, increment)[0]
    now = equations.evaluate(x)
    change = equations.system(now.linearisation, None).apply(x)
    end = step.conclude(parameters, point, increment, step.Equilibrium(x, now.stress, None))[0]
    return end, (now.residual, now.stress, now.work, end.state, end.geometry, end.heat), change


@pytest.mark.parametrize("name", ["paper", "dual-phase", "copper"])
def test_a_packaged_study_runs_in_kernels_that_equal_the_plain_path(refusals, image, name):
    study, random = tqc_jax.load_study(name), np.random.default_rng(0)
    if name == "copper":
        rows = [[0, 0, 0, 0], [1, 40, 25, 70]]
        study = study.replace(microstructure={"orientations": rows, "grains": None})
    parameters, frames = model.to_parameters(study, to_cell(image(), study), 0.7)
    increment = Increment._make(part[-1] for part in model.to_load(study).increments)
    steps = [Vector(3e-3 * random.normal(size=(3, 5, 4, 3)), np.zeros(6)) for _ in range(2)]

    def results(fused):
        # Nothing has traced this grid yet, so it shows all of its kernels.
        grid = Grid((5, 4, 3), (0.8, 1.0, 1.25), fused)
        own, *given = cast((parameters._replace(grid=grid), frames, increment), np.float32)
        point = unloaded(own, given[0])
        for x in cast(steps, np.float32):
            point, *found = voxel_work(own, point, given[1], x)
        return map(jax.tree.leaves, found)

    # Tangents are stored in 16 bits.
    for *both, tolerance in zip(results(True), results(False), (1e-4, 1e-2), strict=True):
        for ours, theirs in zip(*both, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=tolerance * np.abs(theirs).max(initial=0))
    assert set(refusals) == {None}
