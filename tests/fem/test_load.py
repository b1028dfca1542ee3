import numpy as np
import pytest

from fem.load import Leg, LoadPath


def pulls(*ends, increments=2):
    return [Leg.mixed({"xx": end}, {}, increments) for end in ends]


def path(increments):
    """The strain xx after each increment."""
    reached = [0.0]
    for end, share in zip(increments.strain[:, 0], increments.share, strict=True):
        reached.append(reached[-1] + share * (end - reached[-1]))
    return reached[1:]


def test_each_leg_has_equal_steps_from_zero():
    np.testing.assert_allclose(
        path(LoadPath.of(pulls(0.02, -0.02)).increments), [0.01, 0.02, 0, -0.02]
    )


@pytest.mark.parametrize(("ends", "continues"), [((1, 2), True), ((2, 1), False), ((1, 1), False)])
def test_a_trend_ends_where_the_load_turns_or_holds(ends, continues):
    found = LoadPath.of(pulls(*ends)).increments
    assert found.continues.tolist() == [False, True, continues, True]
    assert found.left[0] == (3 if continues else 1)
    assert (found.size > 0).all()


def test_long_steps_are_divided_and_only_their_ends_reported():
    load = LoadPath.of([leg._replace(duration=3.0) for leg in pulls(-0.12)], 0.02)
    strains = np.array(path(load.increments))
    assert np.diff(-strains, prepend=0).max() == pytest.approx(0.02)
    np.testing.assert_allclose(strains[load.reported], [-0.06, -0.12])
    np.testing.assert_allclose(load.increments.time.cumsum(), -25 * strains)
