import itertools

import numpy as np
import pytest

import tqc_jax
from tqc_jax.images import Cell
from tqc_jax.learning.baselines import Fraction, MeanBaseline, TwoPoint
from tqc_jax.learning.inputs.batch import Batch
from tqc_jax.learning.metrics import errors

PAPER = tqc_jax.load_study("paper")


def fitted(kind, dataset):
    train, validation, test = dataset.samples().split()
    return kind.trained(kind.__name__, train, validation), test


def test_each_baseline_gains_from_what_it_sees(made_up):
    def rmse(kind):
        surrogate, test = fitted(
            kind, made_up(100, microstructure={"shape": (4, 3, 3), "voxel_size_mm": 1.0})
        )
        return errors(surrogate.evaluate(test), test.temperature_rise_k[:, 8:])["rmse_k"]

    assert rmse(MeanBaseline) > 5 * rmse(Fraction) > 50 * rmse(TwoPoint)


def test_the_mean_is_the_training_mean(made_up):
    train = made_up().samples().split().train
    curves = fitted(MeanBaseline, made_up())[0].predict(train.phase[3])
    np.testing.assert_allclose(curves.plastic_work_j[0], train.plastic_work_j.mean(0))
    np.testing.assert_allclose(curves.stress_mpa[0], train.stress_mpa.mean(0))


@pytest.mark.parametrize("kind", [MeanBaseline, Fraction, TwoPoint])
def test_tqc_is_exact_and_periodic_shifts_change_nothing(made_up, kind):
    surrogate, test = fitted(kind, made_up())
    images = [test.phase[1], np.roll(test.phase[1], (1, 2, 3), (0, 1, 2))]
    rises = surrogate.predict(images, tqc=[0.8, 0.2]).temperature_rise_k
    np.testing.assert_allclose(rises[0], 4 * rises[1], rtol=1e-5)


def test_two_point_statistics_are_counts_of_pairs():
    grid = np.random.default_rng(0).integers(0, 2, (4, 3, 2), np.uint8)
    shifts = itertools.product(*map(range, grid.shape))
    pairs = [(grid * np.roll(grid, shift, (0, 1, 2))).mean() for shift in shifts]
    np.testing.assert_allclose(
        TwoPoint.features(Batch.of_cells(PAPER, [Cell(grid, (1, 1, 1))], 0.7))[0], pairs, atol=1e-6
    )


@pytest.mark.parametrize("kind", [Fraction, TwoPoint])
def test_three_unlike_phases(made_up, kind):
    third = PAPER.phase[1].model_copy(update={"name": "third", "tqc": 0.3, "density_kg_m3": 9e3})
    surrogate, test = fitted(kind, made_up(300, phase=[*PAPER.phase, third]))
    np.testing.assert_allclose(surrogate.evaluate(test), test.temperature_rise_k[:, 8:], rtol=0.06)


def test_a_tiled_image_heats_alike_and_works_eight_times_as_much(made_up):
    surrogate, test = fitted(Fraction, made_up())
    curves = surrogate.predict([test.phase[1], np.tile(test.phase[1], (2, 2, 2))])
    np.testing.assert_allclose(*curves.temperature_rise_k)
    np.testing.assert_allclose(8 * curves.plastic_work_j[0], curves.plastic_work_j[1])


@pytest.mark.parametrize("kind", [MeanBaseline, Fraction, TwoPoint])
def test_the_smallest_dataset_and_one_without_variety(made_up, kind):
    train, validation, test = made_up(4).samples().split()
    for own in (train, train[np.array([0, 0])]):
        assert np.isfinite(kind.trained("any", own, validation).evaluate(test)).all()
