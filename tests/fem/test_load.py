import numpy as np
import pytest

from fem import load


def test_each_leg_has_equal_steps_from_zero():
    np.testing.assert_allclose(load.strain_path([0.02, -0.02], 2), [0.01, 0.02, 0, -0.02])


@pytest.mark.parametrize(
    ("points", "reverses"), [([1], False), ([-1, -2], False), ([2, 1], True), ([-1, 1], True)]
)
def test_reversal(points, reverses):
    assert load.reverses(points) == reverses
