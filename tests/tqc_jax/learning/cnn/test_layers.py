import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tqc_jax.learning.cnn.convolution import convolve, image_convolver
from tqc_jax.learning.cnn.layers import dropout, fast_block, moments, prelu
from tqc_jax.learning.cnn.pooling import argmax_pool, max_pool

GRIDS_AND_SIZES = [((9, 6, 7), 8), ((1, 4, 5), 5), ((3, 2, 1), 3)]


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, "f")


def stock_convolution(x, kernel, bias):
    layout = ("NXYZC", "XYZIO", "NXYZC")
    return lax.conv_general_dilated(x, kernel, (1, 1, 1), "SAME", dimension_numbers=layout) + bias


def stock_pool(x, window):
    return nn.max_pool(x, (window,) * 3, (2, 2, 2), "SAME")


def assert_close(actual, expected):
    for a, b in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=2e-5 * np.abs(b).max())


@pytest.mark.parametrize(("grid", "size"), GRIDS_AND_SIZES)
def test_convolution_equals_stock(grid, size):
    x, kernel, bias = normal(2, *grid, 3), normal(size, size, size, 3, 4), normal(4)
    fast = jax.jit(convolve)(np.moveaxis(x, 0, -1), kernel, bias)
    assert_close(np.moveaxis(fast, -1, 0), jax.jit(stock_convolution)(x, kernel, bias))


@pytest.mark.parametrize(("grid", "size"), GRIDS_AND_SIZES)
def test_image_convolution_equals_stock(grid, size):
    x, kernel, bias = normal(*grid, 2), normal(size, size, size, 1, 4), normal(4)
    fast = jax.jit(lambda x, kernel: image_convolver(kernel, bias, grid)(x))(x, kernel)
    stock = jax.jit(stock_convolution)(np.moveaxis(x, -1, 0)[..., None], kernel, bias)
    assert_close(fast.transpose(4, 0, 1, 3, 2), stock)


@pytest.mark.parametrize(("grid", "window"), [((8, 7, 9), 6), ((5, 1, 6), 3), ((3, 4, 5), 2)])
def test_pool_takes_the_same_elements_as_stock_among_ties(grid, window):
    x = np.round(normal(*grid, 3)) - 5  # few values, all below a padding of zeros
    index = jax.jit(lambda x: argmax_pool(x, window, (2, 1, 0)))(x)
    np.testing.assert_array_equal(x.ravel()[index], stock_pool(x, window))
    np.testing.assert_array_equal(
        x.ravel()[index], jax.jit(lambda x: max_pool(x, window, (2, 1, 0)))(x)
    )
    times_taken = jax.jit(jax.grad(lambda x: stock_pool(x, window).sum()))(x)
    np.testing.assert_array_equal(np.bincount(index.ravel(), minlength=x.size), times_taken.ravel())


@pytest.mark.parametrize(("channels", "size", "window"), [(1, 8, 6), (2, 5, 4)])
def test_block_and_its_gradients_equal_stock_in_float32(channels, size, window):
    x = np.float32(0.75) * (normal(5, 9, 7, 8, channels) > 1)
    kernel, bias = 0.1 * normal(size, size, size, channels, 4), np.float32([0.3, -0.2, -3, 0.1])
    # A slope of 0 makes ties, where the gradient of the slope shows which element won.
    slope, scale = np.float32([0.2, -0.4, 0, 0]), np.float32([-1, 2, 1, -0.5])

    def fast(kernel, bias, slope):
        pooled, statistics = fast_block(
            x.transpose(3, 2, 1, 4, 0), kernel, bias, slope, scale, window
        )
        return scale * pooled.transpose(4, 2, 1, 0, 3), statistics

    def stock(kernel, bias, slope):
        a = prelu(stock_convolution(x, kernel, bias), slope)
        return stock_pool(scale * a, window), jax.vmap(moments)(a)

    def outputs_and_gradients(block):
        (pooled, statistics), pull_back = jax.vjp(block, kernel, bias, slope)
        return (
            pooled,
            statistics,
            pull_back((normal(*pooled.shape), 50 * normal(*statistics.shape))),
        )

    run = jax.jit(outputs_and_gradients, static_argnums=0)
    assert_close(run(fast), run(stock))
    assert_close(jax.jit(fast)(kernel, bias, slope), run(stock)[:2])


def test_dropout_keeps_the_mean_and_gives_each_sample_its_own_mask():
    y = np.asarray(dropout(jnp.ones((4, 5000)), 0.2, jax.random.key(0), None))
    assert set(y.ravel()) == {0, 1.25}
    assert y.mean() == pytest.approx(1, abs=0.02)
    assert len(np.unique(y, axis=0)) == 4
