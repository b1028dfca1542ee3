from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tqc_jax.learning.cnn.network import BatchNorm, ConvNet, glorot
from tqc_jax.learning.cnn.specs import SPECS, Spec

KEY = jax.random.key(0)
# Compiling takes far longer than running these small networks.
jit = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


@pytest.fixture
def float64():
    """Batch norm over a few samples amplifies round-off, which must not hide a small mistake."""
    with jax.enable_x64():
        yield


def shapes(network, grid=(26, 26, 26)):
    return jax.eval_shape(partial(network.init, train=False), KEY, jnp.zeros((1, *grid)))


def random_variables(network, grid):
    """Biases away from zero, and slopes and batch-norm scales of both signs."""
    rng = np.random.default_rng(0)

    def draw(path, leaf):
        if path[-1].key == "kernel":
            return rng.normal(0, np.prod(leaf.shape[:-1]) ** -0.5, leaf.shape)
        size = rng.uniform(0.2, 0.9, leaf.shape)
        return size if path[-1].key == "var" else size * rng.choice([-1, 1], leaf.shape)

    return jax.tree.map_with_path(draw, shapes(network, grid))


def binary_images(count, grid):
    rng = np.random.default_rng(1)
    images = np.zeros((count, *grid))
    for image in images:
        corner = rng.integers(grid)
        image[tuple(slice(start, start + 3) for start in corner)] = rng.uniform(0.7, 0.8)
    return images


def train_once(network, variables, x, weight):
    """The outputs, the batch statistics, and the gradients of the weighted squared outputs."""

    def loss(params):
        y, state = network.apply(
            {**variables, "params": params},
            x,
            True,
            weight,
            rngs={"dropout": KEY},
            mutable="batch_stats",
        )
        return weight @ (y**2).sum(1), (y, state)

    gradients, (y, state) = jax.grad(loss, has_aux=True)(variables["params"])
    return y, state, gradients


def assert_close(actual, expected):
    for a, b in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-7, atol=1e-9)


def test_cnn1_has_the_shapes_and_parameter_count_worked_out_by_hand():
    params = shapes(ConvNet(SPECS["cnn1"], 12))["params"]
    assert params["conv0"]["kernel"].shape == (8, 8, 8, 1, 16)
    assert params["conv1"]["kernel"].shape == (5, 5, 5, 16, 16)
    assert params["dense0"]["kernel"].shape == (7 * 7 * 7 * 16, 512)  # 26 → 13 → 7
    kernels = 8192 + 32_000 + 2_809_856 + 131_072 + 32_768 + 8192 + 1280 + 240
    channels = 16 + 16 + 512 + 256 + 128 + 64 + 20  # each has a bias, slope, scale and offset
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == kernels + 4 * channels + 12


@pytest.mark.parametrize(
    ("name", "kernels", "widths", "slopes", "norms"),
    [
        ("cnn1", [8, 5], [5488, 512, 256, 128, 64, 20], 7, 7),
        ("cnn2", [5, 3], [5488, 1024, 512, 256, 128, 64, 20], 8, 8),
        ("cnn3", [5, 3], [5488, 1024, 512, 256, 128, 64, 20], 0, 8),
        ("cnn4", [8, 5], [5488, 512, 256, 128], 5, 4),
        ("cnn5", [5, 3], [5488, 256, 128], 0, 4),
        ("cnn6", [5], [35152, 128], 0, 2),
    ],
)
def test_layers_follow_table_1(name, kernels, widths, slopes, norms):
    variables = shapes(ConvNet(SPECS[name], 12, fast=True))
    assert variables == shapes(ConvNet(SPECS[name], 12, fast=False))
    params = variables["params"]
    layers = [layer for key, layer in sorted(params.items()) if "_" not in key]
    assert [layer["kernel"].shape[0] for layer in layers] == kernels + widths
    assert sum(key.endswith("slope") for key in params) == slopes
    assert sum(key.endswith("norm") for key in params) == norms


@pytest.mark.parametrize(
    ("name", "grid"), [("cnn1", (12, 9, 11)), ("cnn2", (7, 1, 10)), ("cnn5", (5, 8, 1))]
)
def test_fast_network_equals_stock(name, grid, float64):
    fast, stock = (ConvNet(SPECS[name], 3, filters=4, fast=fast) for fast in (True, False))
    variables, x = random_variables(stock, grid), binary_images(7, grid)

    def run(network):
        return network.apply(variables, x, False), train_once(network, variables, x, jnp.ones(7))

    assert_close(*(jit(partial(run, network))() for network in (fast, stock)))


def test_a_padded_batch_split_over_devices_trains_as_on_one(float64):
    spec, grid = Spec((3,), (2,), (16, 8), "prelu", "adam", dropout=(0.5,)), (4, 5, 3)
    whole, split = ConvNet(spec, 3, filters=2), ConvNet(spec, 3, filters=2, axis_name="device")
    variables, x = random_variables(whole, grid), binary_images(9, grid)
    y, state, gradients = jit(partial(train_once, whole))(variables, x[:5], jnp.ones(5))

    weight = np.float64([[1, 1, 1], [1, 1, 0], [0, 0, 0]])
    on_devices = jax.vmap(partial(train_once, split, variables), axis_name="device")
    ys, states, parts = jit(on_devices)(x.reshape(3, 3, *grid), weight)
    assert_close(ys.reshape(9, 3)[:5], y)
    assert_close(jax.tree.map(lambda leaf: leaf[-1], states), state)
    assert_close(jax.tree.map(lambda leaf: leaf.sum(0), parts), gradients)


def test_batch_norm_standardises_and_tracks_its_statistics():
    x = np.random.default_rng(0).normal(3, 2, (10, 4)).astype("f")
    norm, inputs = BatchNorm(4, None), (x, np.stack([x, x * x], 1), np.ones(10))
    y, state = norm.apply(norm.init(KEY, *inputs, False), *inputs, True, mutable="batch_stats")
    np.testing.assert_allclose(y, (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-3), atol=1e-5)
    np.testing.assert_allclose(state["batch_stats"]["mean"], 0.01 * x.mean(0), rtol=1e-5)
    np.testing.assert_allclose(state["batch_stats"]["var"], 0.99 + 0.01 * x.var(0), rtol=1e-5)


def test_glorot_fills_its_interval():
    kernel = jit(glorot, static_argnums=1)(KEY, (5, 5, 5, 8, 16))
    limit = (6 / (125 * 8 + 125 * 16)) ** 0.5
    np.testing.assert_allclose([kernel.min(), kernel.max()], [-limit, limit], rtol=1e-3)
