import pickle

import h5py
import numpy as np
import pytest

from tqc_jax import InputError, generate, image_set, read_image
from tqc_jax.images import to_cell
from tqc_jax.images.writer import write_image

ANGLES = np.array([[0, 0, 0], [302.25, 85.5, 10.125], [77.5, 77.25, 56.75], [110.75, 107.5, 101.5]])
PHASE = np.array([0, 1, 2, 1])
FEATURES = np.random.default_rng(0).integers(1, 4, (6, 4, 2))
MAP = FEATURES[:, :, :1]


def oriented(image, study):
    """Each voxel's g."""
    cell = to_cell(image, study)
    return cell.orientations[cell.grain]


def dream3d(path, arrays):
    with h5py.File(path, "w") as file:
        grid = file.create_group("DataStructure/Volume")
        grid.attrs.update(_DIMENSIONS=FEATURES.shape, _SPACING=[1, 1, 1])
        arrays = {"Cells/Phases": PHASE[FEATURES], "Cells/FeatureIds": FEATURES} | arrays
        for name, values in arrays.items():
            grid[name] = (
                values.reshape(*FEATURES.shape, -1).swapaxes(0, 2) if "Cells" in name else values
            )
    return path


def quaternions(angles):
    """DREAM.3D's (x, y, z, w): Eq. (A.5) of Rowenhorst et al. 2015, with P = 1."""
    first, middle, last = np.radians(angles).T / 2
    s, c, σ, δ = np.sin(middle), np.cos(middle), first + last, first - last
    return np.transpose([-s * np.cos(δ), -s * np.sin(δ), -c * np.sin(σ), c * np.cos(σ)])


def ang(path, phase=PHASE, names=("b", "a"), failed=None):
    lines = [f"# Phase {n}\n# MaterialName  \t{name}" for n, name in enumerate(names, start=1)]
    lines += ["# GRID: SqrGrid", "# XSTEP: 0.5", "# YSTEP: 0.25", "# NCOLS_ODD: 6", "# NROWS: 4"]
    for (y, x), n in np.ndenumerate(MAP[:, :, 0].T):
        bad = (x, y) == failed
        angles = " ".join(f"{a:.6f}" for a in ([4 * np.pi] * 3 if bad else np.radians(ANGLES[n])))
        lines.append(f"  {angles} {x / 2} {y / 4} 812.0 {-1 if bad else 0.8} {phase[n]} 1 0.6")
    path.write_bytes("\r\n".join(lines).encode())
    return path


def ctf(path, laue_group=11, mark="."):
    lines = [
        "Channel Text File",
        "XCells\t6",
        "YCells\t4",
        "XStep\t0.5",
        "YStep\t0.25",
        "Phases\t2",
    ]
    lines += [f"2.9;2.9;2.9\t90;90;90\t{name}\t{laue_group}\t229" for name in "ba"]
    lines.append("Phase\tX\tY\tBands\tError\tEuler1\tEuler2\tEuler3\tMAD\tBC\tBS")
    for (y, x), n in np.ndenumerate(MAP[:, :, 0].T):
        lines.append("\t".join(map(str, [PHASE[n], x / 2, y / 4, 8, 0, *ANGLES[n], 0.4, 99, 99])))
    path.write_text("\n".join(lines).replace(".", mark))
    return path


@pytest.mark.parametrize(
    "arrays",
    [
        {"Cells/EulerAngles": np.radians(ANGLES)[FEATURES]},
        {"Cells/Quats": quaternions(ANGLES)[FEATURES]},
        {"Grain Data/EulerAngles": np.radians(ANGLES)},
        {"Grain Data/AvgQuats": quaternions(ANGLES)},
    ],
)
def test_dream3d_by_voxel_or_by_feature(tmp_path, crystals, bunge, arrays):
    image = pickle.loads(pickle.dumps(read_image(dream3d(tmp_path / "a.dream3d", arrays))))
    cell = to_cell(image, crystals("a", "b"))
    assert np.array_equal(cell.phase, PHASE[FEATURES] - 1)
    assert np.array_equal(cell.grain_numbers[cell.grain], FEATURES)
    assert np.allclose(cell.orientations, bunge(ANGLES[1:]))


def test_features_as_labels_take_their_mean_orientations(tmp_path, crystals, bunge):
    own = ANGLES[FEATURES] + np.random.default_rng(0).normal(size=(*FEATURES.shape, 3))
    arrays = {"Cells/EulerAngles": np.radians(own), "Grains/AvgEulerAngles": np.radians(ANGLES)}
    path = dream3d(tmp_path / "a.dream3d", arrays)
    assert np.allclose(oriented(path, crystals("a", "b")), bunge(own))
    features = read_image(path, "FeatureIds")
    assert np.allclose(oriented(features, crystals()), bunge(ANGLES[FEATURES]))
    with pytest.raises(InputError, match="for each voxel"):
        to_cell(path, crystals("a", "b", orientations=[[1, 0, 0, 0], [2, 0, 0, 0]]))


def test_a_table_applies_to_the_features_and_not_to_the_phases(tmp_path, crystals, bunge):
    study = crystals("a", "b", orientations=[[n, *ANGLES[n]] for n in (1, 2, 3)])
    path = dream3d(tmp_path / "a.dream3d", {})
    assert np.allclose(oriented(path, study), bunge(ANGLES[FEATURES]))
    with pytest.raises(InputError, match="has no orientations"):
        to_cell(path, crystals("a", "b"))


def test_angles_in_degrees_are_refused_only_for_crystals(tmp_path, crystals, study):
    path = dream3d(tmp_path / "a.dream3d", {"Cells/EulerAngles": ANGLES[FEATURES]})
    assert to_cell(path, study).grain is None
    with pytest.raises(InputError, match=r"a\.dream3d: .*EulerAngles must be in radians"):
        to_cell(path, crystals("a", "b"))


@pytest.mark.parametrize(
    ("name", "write", "turn"),
    [
        ("a.ang", ang, 0),
        ("a.ctf", ctf, 0),
        ("comma.ctf", lambda path: ctf(path, mark=","), 0),
        ("hexagonal.ctf", lambda path: ctf(path, laue_group=9), 30),
    ],
)
def test_ebsd_maps(tmp_path, crystals, bunge, name, write, turn):
    cell = to_cell(write(tmp_path / name), crystals("a", "b"))
    assert np.array_equal(cell.phase, 2 - PHASE[MAP])
    assert cell.voxel_size_mm[:2] == (0.0005, 0.00025)
    assert np.allclose(cell.orientations[cell.grain], bunge(ANGLES[MAP] + [0, 0, turn]), atol=1e-5)


def test_a_point_that_was_not_indexed_needs_a_phase(tmp_path, crystals):
    path = ang(tmp_path / "a.ang", 0 * PHASE, ["copper"], failed=(0, 0))
    with pytest.raises(InputError, match="not indexed"):
        to_cell(path, crystals("copper", "pores"))
    grain = to_cell(path, crystals(labels=[[0, 1]])).grain
    assert grain[0, 0] in (grain[0, 1], grain[1, 0])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text.replace("SqrGrid", "HexGrid"), "hexagonal"),
        (lambda text: text.replace(" 0.5 0.25 ", " 0.75 0.25 "), "not on a square grid"),
        (lambda text: "\n".join(text.splitlines()[:-6]), "truncated"),
    ],
)
def test_a_map_that_is_no_whole_square_grid_is_refused(tmp_path, spoil, cause):
    path = ang(tmp_path / "a.ang")
    path.write_text(spoil(path.read_text()))
    with pytest.raises(InputError, match=cause):
        read_image(path)


@pytest.fixture
def polycrystal(tmp_path, crystals):
    study = crystals("a", "b", shape=[8, 6, 4], grains=9, fraction=0.2)
    write_image(tmp_path / "a.vti", generate(study), study)
    return tmp_path / "a.vti", study, to_cell(generate(study), study)


def test_a_generated_polycrystal_comes_back_from_its_file(polycrystal):
    path, study, cell = polycrystal
    back = to_cell(path, study)
    assert np.array_equal(back.phase, cell.phase)
    assert np.array_equal(back.grain, cell.grain)
    assert np.array_equal(back.orientations, cell.orientations)
    with pytest.raises(InputError, match=r"write a \.vti"):
        write_image(path.with_suffix(".npy"), generate(study), study)


def test_grains_follow_their_voxels(polycrystal):
    path, study, cell = polycrystal
    part = cell.orientations[cell.grain][1:5, :, 1:].repeat(2, 0).repeat(2, 1).repeat(2, 2)
    expected = np.pad(part, [(0, 8), (0, 12), (0, 6), (0, 0), (0, 0)], "symmetric")
    image = read_image(path, crop="1:5,:,1:", refine=2, mirror=True)
    assert np.array_equal(oriented(image, study), expected)


def test_a_binned_voxel_takes_the_commonest_grain_of_its_phase(polycrystal):
    path, study, cell = polycrystal
    binned = to_cell(read_image(path, bin=2), study)
    for index, phase in np.ndenumerate(binned.phase):
        block = tuple(slice(2 * i, 2 * i + 2) for i in index)
        votes = np.bincount(cell.grain_numbers[cell.grain[block][cell.phase[block] == phase]])
        assert votes[binned.grain_numbers[binned.grain[index]]] == votes.max()


def test_subvolumes_keep_their_grains(polycrystal):
    path, study, cell = polycrystal
    last = image_set(path, study, subvolume=(4, 3, 4)).cell(3)
    assert np.array_equal(last.orientations[last.grain], cell.orientations[cell.grain][4:, 3:])


def test_images_that_differ_only_in_their_grains_are_no_copies(crystals):
    study = crystals(orientations=[[n, *ANGLES[n]] for n in (1, 2, 3)])
    images = image_set([FEATURES, FEATURES[::-1], FEATURES], study)
    assert images.groups.tolist() == [0, 1, 0]


def test_exported_features_are_still_grains(tmp_path, crystals, bunge):
    path = dream3d(tmp_path / "a.dream3d", {"Grains/EulerAngles": np.radians(ANGLES)})
    write_image(tmp_path / "a.vti", read_image(path, "FeatureIds"), crystals())
    assert np.allclose(oriented(tmp_path / "a.vti", crystals()), bunge(ANGLES[FEATURES]))
