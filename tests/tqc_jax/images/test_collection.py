import functools
import itertools
import re

import numpy as np
import pytest

from tqc_jax import InputError, image_set, read_image
from tqc_jax.images import Image


def scan(seed, shape=(16, 12, 8)):
    return 255 * np.random.default_rng(seed).integers(0, 2, shape)


def window(source):
    return tuple(slice(int(a), int(b)) for a, b in re.findall(r"(\d+):(\d+)", source))


def test_folders_and_lists_give_the_same_samples_in_natural_order(tmp_path, study):
    for number in (1, 2, 10):
        np.save(tmp_path / f"rve{number}.npy", scan(number))
    (tmp_path / "list.txt").write_text('# mine\r\nrve1.npy\r\n\r\n"rve2.npy"\r\nrve10.npy ')
    paths = [tmp_path / f"rve{number}.npy" for number in (1, 2, 10)]
    for given in (tmp_path, str(tmp_path / "list.txt"), paths):
        images = image_set(given, study)
        assert images.sources == list(map(str, paths))
        assert np.array_equal(list(images), [scan(number) // 255 for number in (1, 2, 10)])
    assert images.study.microstructure.shape == (16, 12, 8)
    assert images.study.microstructure.voxel_size_mm == (1, 1, 1)


def test_one_label_map_serves_an_image_that_lacks_a_phase(study, labels):
    images = image_set([np.ones_like(labels), labels], study)
    assert [phase.labels for phase in images.study.phase] == [(1,), (2,)]
    assert images[0].max() == 0


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (Image(scan(1, (4, 4, 4)), source="b.tif"), "mixed shapes: b.tif"),
        (Image(scan(1), (2.0, 2.0, 2.0), source="b.tif"), "mixed spacings: b.tif"),
        (Image(scan(1) // 255, source="b.tif"), "b.tif has 3 labels"),
        (Image(scan(1), names={0: "B"}, source="b.inp"), "label 0 is B in b.inp"),
    ],
)
def test_an_image_that_differs_is_refused_by_name(study, other, cause):
    with pytest.raises(InputError, match=cause):
        image_set([Image(scan(0), names={0: "A"}), other, scan(2)], study)


@pytest.mark.parametrize(("size", "stride"), [(4, None), (4, 2), (4, 3), (6, 1), ((8, 4, 4), 2)])
def test_overlapping_subvolumes_share_a_group(study, size, stride):
    images = image_set(scan(0), study, subvolume=size, stride=stride)
    owner = np.full(scan(0).shape, -1)
    for phase, source, group in zip(images, images.sources, images.groups, strict=True):
        assert np.array_equal(phase, scan(0)[window(source)] // 255)
        assert np.isin(owner[window(source)], [-1, group]).all()
        owner[window(source)] = group
    groups = len(set(images.groups))
    assert 4 <= groups < len(images) if stride else groups == len(images) == 24


@pytest.mark.parametrize("stride", [None, 2])
def test_appending_keeps_earlier_samples_and_copies_share_a_group(study, stride):
    scans = [scan(0), scan(1), scan(0), np.roll(scan(1), 4, 0)]
    few, more = (image_set(s, study, subvolume=4, stride=stride) for s in (scans[:2], scans))
    assert more.sources[: len(few)] == few.sources
    assert np.array_equal(more.groups[: len(few)], few.groups)
    by_voxels = sorted(zip((phase.tobytes() for phase in more), more.groups, strict=True))
    copies = [(a[1], b[1]) for a, b in itertools.pairwise(by_voxels) if a[0] == b[0]]
    assert copies
    assert all(a == b for a, b in copies)


def test_subvolumes_are_mirrored_one_by_one(tmp_path, study):
    np.save(tmp_path / "a.npy", scan(0))
    mirror = functools.partial(read_image, mirror=True)
    images = image_set(tmp_path, study, read=mirror, subvolume=4)
    assert len(images) == 24
    assert np.array_equal(images[23], np.pad(scan(0)[12:, 8:, 4:] // 255, (0, 4), "symmetric"))


def test_subvolumes_of_void_are_left_out(porous):
    labels = scan(0)
    labels[:4] = 255
    assert len(image_set(labels, porous, subvolume=4)) == 18


@pytest.mark.parametrize("options", [{"subvolume": 9}, {"subvolume": 0}, {"stride": 2}])
def test_a_bad_cut_is_refused(study, options):
    with pytest.raises(InputError):
        image_set(scan(0), study, **options)
