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


@pytest.mark.parametrize(
    ("component", "edges", "count"),
    [("xx", (1, 1, 1), 16), ("xz", (1, 1, 1), 16), ("xx", (2, 1, 1), 16), ("xy", (2, 1, 1), 8)],
)
def test_symmetries_are_distinct(component, edges, count):
    image = np.arange(27).reshape(3, 3, 3)
    assert len({turn(image).tobytes() for turn in load.symmetries(component, edges)}) == count
