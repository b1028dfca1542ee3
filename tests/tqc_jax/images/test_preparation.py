from collections import Counter

import numpy as np
import pytest

from tqc_jax import InputError
from tqc_jax.images import Image
from tqc_jax.images.preparation import prepare, unmirrored


@pytest.mark.parametrize("crop", ["1:4, :, 2:", [(1, 4), (0, 6), (2, 7)]])
def test_crop(labels, crop):
    assert np.array_equal(prepare(Image(labels), crop, None, False).labels, labels[1:4, :, 2:])


@pytest.mark.parametrize("crop", ["0:6,:,:", "3:3,:,:", "0:2,0:2", "a:b,:,:", "-1:2,:,:", "4"])
def test_a_bad_crop_is_refused(labels, crop):
    with pytest.raises(InputError, match="crop"):
        prepare(Image(labels), crop, None, False)


@pytest.mark.parametrize("factor", [1, 2, 3])
def test_binning_is_a_majority_vote(factor):
    fine = np.random.default_rng(1).integers(0, 4, (7, 9, 6))
    image = prepare(Image(fine, (1.0, 2.0, 3.0)), None, factor, False)
    assert image.voxel_size_mm == (factor, 2 * factor, 3 * factor)
    assert image.labels.shape == (7 // factor, 9 // factor, 6 // factor)
    for index, label in np.ndenumerate(image.labels):
        block = fine[tuple(slice(i * factor, (i + 1) * factor) for i in index)]
        assert label == Counter(block.ravel()).most_common(1)[0][0]


def test_mirroring_makes_opposite_faces_match(labels):
    whole = prepare(Image(labels), None, None, True).labels
    assert whole.shape == (10, 12, 14)
    assert all(np.array_equal(whole, np.flip(whole, axis)) for axis in range(3))
    assert np.array_equal(unmirrored(whole), labels)


def test_a_slice_stays_one_voxel_thick(labels):
    assert prepare(Image(labels[:, :, :1]), "0:4,0:6", 2, True).labels.shape == (4, 6, 1)
