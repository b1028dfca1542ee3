import numpy as np
import pytest

from tqc_jax import InputError, generate
from tqc_jax.images import to_cell
from tqc_jax.images.generation import generate_cell
from tqc_jax.images.particles import check_packing


def test_a_study_may_be_given_by_name(study):
    assert np.array_equal(generate("paper", 1, 2), generate_cell(study, 1, 2).phase)


@pytest.mark.parametrize(
    "arguments", [(3,), ("gone",), ("paper", -1), ("paper", 0, 1.5), ("paper", "paper")]
)
def test_mistaken_arguments_are_refused(arguments):
    with pytest.raises(InputError):
        generate(*arguments)


@pytest.mark.parametrize("grains", [1, 20, 480])
def test_a_polycrystal_has_its_number_of_grains(crystals, grains):
    study = crystals(shape=[10, 8, 6], voxel_size_mm=[1, 2, 5], grains=grains)
    check_packing(study)
    cell, again = generate_cell(study, 1, 2), to_cell(generate(study, 1, 2), study)
    assert len(np.unique(cell.grain)) == len(cell.orientations) == grains
    assert np.array_equal(cell.grain, again.grain)
    assert np.array_equal(cell.orientations, again.orientations)
    assert not np.allclose(cell.orientations, generate_cell(study, 1, 3).orientations)


def test_grains_continue_across_the_faces_and_are_equiaxed_in_space(crystals):
    study = crystals(shape=[32, 32, 16], voxel_size_mm=[1, 1, 2], grains=100)
    grain = generate_cell(study).grain
    boundaries = [np.moveaxis(grain != np.roll(grain, 1, axis), axis, 0) for axis in range(3)]
    for own in boundaries:
        assert own[0].mean() == pytest.approx(own.mean(), rel=0.3)
    assert boundaries[2].mean() / 2 == pytest.approx(boundaries[0].mean(), rel=0.15)


def test_a_random_texture_is_uniform(crystals):
    g = generate_cell(crystals(shape=16, grains=4000, texture="Random")).orientations
    assert np.abs(g.mean(0)).max() < 0.04
    assert np.allclose((g**2).mean(0), 1 / 3, atol=0.02)


@pytest.mark.parametrize("spread", [0, 8])
def test_a_fibre_lies_along_its_axis(crystals, spread):
    texture = {"fibre": [1, 1, 1], "axis": "y", "spread_deg": spread}
    g = generate_cell(crystals(shape=16, grains=4000, texture=texture)).orientations
    tilt = np.degrees(np.arccos((g[:, :, 1].sum(1) / 3**0.5).clip(max=1)))
    assert np.sqrt(np.mean(tilt**2) / 2) == pytest.approx(spread, rel=0.03, abs=1e-4)
    assert np.abs(g[:, :, 0].mean(0)).max() < 0.04


@pytest.mark.parametrize(
    ("names", "grains", "count"),
    [(["a", "pores"], 5, 5), (["a", "b"], 5, 8), (["soft", "b"], None, 3)],
)
def test_each_crystal_particle_is_a_grain(crystals, study, names, grains, count):
    keys = {"shape": 12, "fraction": 0.1, "particles": 3}
    cell = generate_cell(crystals(*names, grains=grains, **keys))
    assert np.array_equal(cell.phase, generate(study.replace(microstructure=keys)))
    assert len(cell.orientations) == count


@pytest.mark.parametrize(
    ("names", "keys", "cause"),
    [
        (["copper"], {}, "microstructure.grains"),
        (["copper"], {"grains": 9, "shape": 2}, "do not fit"),
        (["copper"], {"grains": 9, "fraction": 0.1}, "two phases"),
        (["copper"], {"grains": 9, "texture": "rolled"}, "random"),
        (["copper"], {"grains": 9, "orientations": [[0, 1, 2, 3]]}, "given image"),
        (["soft", "pores"], {"grains": 9}, "no phase has"),
        (["soft", "copper"], {"grains": 9}, "soft is no crystal"),
    ],
)
def test_keys_that_cannot_be_met_are_refused(crystals, names, keys, cause):
    with pytest.raises(InputError, match=cause):
        generate(crystals(*names, **keys))
