import subprocess
import sys

import numpy as np
import pytest
import tifffile

from tqc_jax import InputError, image_set, read_image
from tqc_jax.images import Image, to_cell
from tqc_jax.images.preparation import prepare


@pytest.mark.parametrize(
    ("low", "high"), [(0, 1), (1, 2), (0, 255), (False, True), (1.0, 2.0), (-1, 70000)]
)
def test_labels_go_to_phases_in_ascending_order(labels, study, low, high):
    cell = to_cell(np.where(labels == 1, low, high), study)
    assert cell.phase.dtype == np.uint8
    assert np.array_equal(cell.phase, labels - 1)
    assert cell.label_map == {low: 0, high: 1}


def test_only_an_array_may_lack_a_phase(study):
    ones = np.ones((2, 3, 4), np.uint8)
    assert to_cell(ones, study).phase.min() == 1
    with pytest.raises(InputError, match=r"1 label .* `labels"):
        to_cell(Image(ones), study)


@pytest.mark.parametrize("offset", [0, 1000])
def test_grains_share_phases(labelled, offset):
    grains = offset + np.arange(24).reshape(2, 3, 4) % 4
    study = labelled([offset + 3, offset], [offset + 1, offset + 2, 99])
    assert np.array_equal(to_cell(grains, study).phase, np.isin(grains - offset, [1, 2]))
    with pytest.raises(InputError, match=f"label {offset + 4} .* has no phase"):
        to_cell(grains + 1, study)


def test_labels_named_after_phases_go_to_them(labels, study):
    assert to_cell(Image(labels, names={1: "HARD", 2: "SOFT"}), study).label_map == {1: 1, 2: 0}


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.arange(27).reshape(3, 3, 3) % 3, "label 2 has no phase"),
        (np.full((2, 2, 2), 7), "label 7 has no phase"),
        (np.random.default_rng(0).integers(0, 255, (9, 9, 9)), "greyscale"),
        (np.full((2, 2, 2), 0.5), "segment"),
        (np.full((2, 2, 2), np.nan), "NaN"),
        (np.zeros(8), "2 or 3 axes"),
        (np.zeros((0, 2, 2)), "2 or 3 axes"),
        (np.full((2, 2), "a"), "whole numbers"),
    ],
)
def test_unusable_labels_are_refused(study, image, cause):
    with pytest.raises(InputError, match=cause):
        to_cell(image, study)


def test_a_cell_of_void_is_refused(porous):
    with pytest.raises(InputError, match="nothing but void"):
        to_cell(np.ones((2, 2, 2), int), porous)


def test_a_slice_is_one_voxel_thick(labels, study):
    assert to_cell(labels[:, :, 0], study).phase.shape == (5, 6, 1)


def test_voxel_size_is_the_studys_then_the_files_then_1_mm(labels, study):
    scan = Image(labels, (1.0, 2.0, 3.0))
    scaled = study.replace(microstructure={"voxel_size_mm": [0.1, 0.2, 0.3]})
    assert to_cell(labels, study).voxel_size_mm == (1, 1, 1)
    assert to_cell(scan, study).voxel_size_mm == (1, 2, 3)
    assert to_cell(scan, scaled).voxel_size_mm == (0.1, 0.2, 0.3)
    with pytest.raises(InputError, match="proportions"):
        to_cell(scan, study.replace(microstructure={"voxel_size_mm": 1.0}))


def test_a_crop_that_loses_a_label_keeps_the_meaning_of_the_other(tmp_path, study):
    np.save(tmp_path / "a.npy", np.repeat([1, 2], 32).reshape(4, 4, 4))
    assert to_cell(read_image(tmp_path / "a.npy", crop="0:2,:,:"), study).phase.max() == 0


def test_binning_keeps_the_volume(tmp_path, labels, study):
    np.save(tmp_path / "a.npy", labels.repeat(2, 0).repeat(2, 1).repeat(2, 2))
    fine = study.replace(microstructure={"voxel_size_mm": 0.25})
    cell = to_cell(read_image(tmp_path / "a.npy", bin=2), fine)
    assert cell.voxel_size_mm == (0.5, 0.5, 0.5)
    assert np.array_equal(cell.phase, labels - 1)


def test_a_npy_file_needs_no_heavy_library(tmp_path, labels):
    np.save(tmp_path / "a.npy", labels)
    heavy = {
        "PIL",
        "h5py",
        "nibabel",
        "pint",
        "jax",
        "matplotlib",
        "scipy",
        "tifffile",
        "vtkmodules",
    }
    code = "import sys, tqc_jax as t; t.load_study(); t.read_image('a.npy'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert not heavy & set(loaded.split())


@pytest.mark.parametrize("crop", ["0:2,:,:", "1:3,:,:"])
def test_a_crop_does_not_hide_that_a_file_has_too_many_labels(tmp_path, study, labelled, crop):
    values = np.repeat(np.uint8([0, 1, 2]), 30).reshape(3, 5, 6)
    tifffile.imwrite(tmp_path / "a.tif", values.T)
    image = read_image(tmp_path / "a.tif", crop=crop)
    for read in (to_cell, image_set):
        with pytest.raises(InputError, match=r"3 labels .* before cropping"):
            read(image, study)
    assert to_cell(image, labelled([0], [1, 2])).label_map[1] == 1


@pytest.mark.parametrize("stated", [None, 0.3])
def test_refining_keeps_the_geometry_and_is_undone_by_binning(labels, study, stated):
    study = study.replace(microstructure={"voxel_size_mm": stated})
    fine = prepare(Image(labels), None, None, False, refine=3)
    cell = to_cell(fine, study)
    assert np.array_equal(cell.phase, np.kron(labels - 1, np.ones((3, 3, 3))))
    assert cell.voxel_size_mm == pytest.approx([(stated or 1) / 3] * 3)
    assert np.array_equal(prepare(fine, None, 3, False).labels, labels)
