"""What a dataset holds for each kind of study, and how it is read."""

import json
import shutil

import numpy as np
import pytest
import xarray
import zarr

import tqc_jax
from tqc_jax import InputError, open_dataset, verify
from tqc_jax.dataset import samples as samples_module
from tqc_jax.images.generation import generate_cell, generate_image
from tqc_jax.study.vary import draw

MODULUS = "soft.youngs_modulus_mpa"


@pytest.fixture(scope="module")
def study(tiny_dataset):
    return open_dataset(tiny_dataset).study


@pytest.fixture(scope="module")
def varied(make, study, tmp_path_factory):
    ranges = {MODULUS: [1.5e5, 2.5e5], "heat.tqc": [0.4, 0.5]}
    folder = tmp_path_factory.mktemp("varied")
    return make(folder, study.replace(vary=ranges), count=5, fields=["stress", "temperature"])


def test_a_sample_is_solved_with_its_own_parameters(varied, study):
    samples = varied.samples()
    modulus, tqc = samples.parameters[3]
    assert len(np.unique(samples.parameters)) == 10
    assert (1.5e5 < modulus < 2.5e5) and (0.4 < tqc == samples.tqc[3] < 0.5)
    own = study.replace({MODULUS: modulus, "heat.tqc": tqc})
    assert samples.study_of(3) == own
    alone = tqc_jax.solve(samples.cell(3), own, "jax", fields=True)
    np.testing.assert_array_equal(samples.temperature_rise_k[3], alone.temperature_rise_k)
    assert samples.fields.keys() >= {"plastic_work_j", "temperature_rise_k", "stress_mpa"}
    for name, stored in samples.fields.items():
        np.testing.assert_allclose(stored[3], alone.fields[name], rtol=1e-6)
    assert not verify(varied, 2, "jax", seed=0).failed


def test_an_extension_goes_on_with_the_design_in_the_stored_order(make, varied, tmp_path):
    study, fields = varied.study, varied.recipe.fields
    make(tmp_path, study, count=2, fields=fields)
    reordered = study.replace(vary=dict(reversed(study.vary.items())))
    make(tmp_path, reordered, count=5, fields=fields)
    xarray.testing.assert_equal(xarray.open_zarr(tmp_path), xarray.open_zarr(varied.path))
    with pytest.raises(InputError, match=r"study\.vary\.heat\.tqc = \[0\.4, 0\.5\], not None"):
        make(tmp_path, study.replace(vary={MODULUS: study.vary[MODULUS]}), fields=fields)


def test_lazy_samples_are_the_same_samples(varied, monkeypatch):
    monkeypatch.setattr(samples_module, "_PART_BYTES", 1)
    whole, lazy = varied.samples().load(), varied.samples(lazy=True)
    assert lazy.fingerprint() == whole.fingerprint()
    assert [part.ids.tolist() for part in lazy.parts()] == [[0], [1], [2], [3], [4]]
    assert (lazy.phase.shape, lazy.phase.dtype) == (whole.phase.shape, np.uint8)
    mask = np.arange(5) % 2 == 0
    for index in (2, -1, slice(1, 3), np.array([4, 0, 4]), mask, (1, 2), (slice(2), ..., 0)):
        np.testing.assert_array_equal(lazy.phase[index], whole.phase[index])
    for ours, theirs in zip(lazy.split(), whole.split(), strict=True):
        assert not isinstance(ours.phase, np.ndarray)
        np.testing.assert_array_equal(*(s.fields["plastic_work_j"] for s in (ours, theirs)))


@pytest.mark.parametrize(
    ("array", "change"),
    [
        ("voxel_plastic_work_j", lambda work: work[::-1]),
        ("voxel_temperature_rise_k", lambda rise: 1.02 * rise),
        ("voxel_stress_mpa", lambda stress: stress[..., ::-1, ::-1]),
        ("strain_tensor", lambda strain: strain * np.diag([1, 1.001, 1])),
        ("phase_work_j", lambda work: work + 2e-4 * work.max() * np.array([1, -1])),
        ("parameters", lambda values: values * [1.001, 1]),
    ],
)
def test_verify_sees_wrong_parts_of_a_right_whole(varied, tmp_path, array, change):
    made = shutil.copytree(varied.path, tmp_path / "copy")
    stored = zarr.open_array(made / array)
    stored[0] = change(stored[0])
    failed = {check.array for check in verify(made, engine="jax").solved if not check.passed}
    assert array in failed or (array == "parameters" and "stress_mpa" in failed)


def test_running_past_a_hardening_table_is_stored_and_told(tqc, scheduler, study_file, tmp_path):
    phase = "youngs_modulus_mpa = 2e5\npoisson_ratio = 0.3\ndensity_kg_m3 = 7800\n"
    phase += "specific_heat_j_kg_k = 460\nhardening = "
    study_file.write_text(
        f"[microstructure]\nshape = [8, 6, 5]\n[[phase]]\n{phase}[[200, 0], [210, 0.001]]\n"
        f"[[phase]]\n{phase}[[900, 0], [990, 0.5]]\n"
    )
    out, options = tmp_path / "out", ["--study", study_file, "--count", 2, "--scheduler", scheduler]
    told = "2 of 2 samples ran past the end of a hardening table"
    assert told in tqc("dataset", "--fields", out, *options).stderr
    assert told in tqc("inspect", out).stdout
    made = open_dataset(out)
    np.testing.assert_allclose(
        made.share_past_table, (made.samples().phase == 0).mean((1, 2, 3)), atol=0.03
    )
    assert json.loads(tqc("inspect", out, "--json").stdout)["fields"] == ["work"]
    assert "kept = ['work'], not" in tqc("dataset", out, "--fields", "Stress", *options).stderr


def test_a_dataset_keeps_its_own_kinematics(make, study, tmp_path):
    large = study.replace(load={"strain": 0.06, "kinematics": None}, heat={"tqc_slope": 0})
    make(tmp_path, large.replace(load={"kinematics": "small"}), count=1)
    assert large.kinematics == "finite"
    idle = large.replace(soft={"conductivity_w_m_k": 50.0})
    assert make(tmp_path, idle, count=2).study.kinematics == "small"
    with pytest.raises(InputError, match="kinematics = 'small', not 'finite'"):
        make(tmp_path, large.replace(load={"kinematics": "finite"}), count=3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fields": "strain"}, "no field 'strain'"),
        ({"count": 2.5}, "whole number"),
        ({"seed": "one"}, "whole number"),
        ({"images": [np.zeros((2, 2, 2))]}, "image_set"),
    ],
)
def test_a_mistake_in_python_is_an_input_error(make, tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        make(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_generate_writes_a_samples_own_deck_and_replaces_no_input(tqc, study_file, tmp_path):
    deck, card = tmp_path / "rve.inp", tmp_path / "card.inp"
    card.write_text(
        "*MATERIAL, NAME=A\n*ELASTIC\n2e5, 0.3\n*DENSITY\n7.8e-9\n*SPECIFIC HEAT\n4.6e8\n"
    )
    more = f'\n[[phase]]\nmaterial_file = "card.inp"\n[vary]\n"{MODULUS}" = [1.5e5, 2.5e5]\n'
    study_file.write_text(study_file.read_text() + more)
    assert "is an input" in tqc("generate", card, "--study", study_file, "--force").stderr
    assert tqc("generate", deck, "--study", study_file, "--index", 3).exit_code == 0
    assert "exists already" in tqc("generate", deck, "--study", study_file).stderr
    written = deck.read_text().split("*ELASTIC")[1].splitlines()[1].split(",")[0]
    assert float(written) == pytest.approx(draw({MODULUS: (1.5e5, 2.5e5)}, 0, 3)[0])


@pytest.fixture(scope="module")
def cycled(make, study, tmp_path_factory):
    steps = [{"stress_mpa": {"xx": stress}, "increments": 5} for stress in (110, -110)]
    study = study.replace(load={"step": steps, "cycles": 2}, heat={"tqc_slope": 0})
    return make(tmp_path_factory.mktemp("cycled"), study, count=3)


def test_under_stress_control_each_sample_has_its_own_strain(cycled):
    samples = cycled.samples()
    assert xarray.open_zarr(cycled.path).strain.sizes == {"sample": 3, "increment": 20}
    np.testing.assert_allclose(samples.stress_mpa[:, 4::5], 3 * [2 * [110, -110]], rtol=1e-4)
    np.testing.assert_array_equal(samples.strain, samples.more["strain_tensor"][:, :, 0, 0])
    hard = samples.phase.mean((1, 2, 3))
    assert samples.strain[hard.argmax(), 4] < samples.strain[hard.argmin(), 4]
    assert samples.plastic_work_j[:, -1].all()


def test_cycles_under_stress_control_verify(cycled):
    assert not verify(cycled).failed


def test_polycrystals_with_conducted_heat_are_stored_whole(make, tmp_path):
    """Finite strain, a varied rate, and more grains in an extension than before it."""
    study = tqc_jax.load_study("copper").replace(
        microstructure={"shape": [4, 4, 4], "grains": [2, 30]},
        load={"strain": -0.02, "increments": 4},
        vary={"load.strain_rate_per_s": [10, 1000]},
    )
    cells = [generate_cell(study, 2, i) for i in range(4)]
    counts = [len(cell.orientations) for cell in cells]
    assert counts[0] < max(counts)
    make(tmp_path, study, count=1, seed=2, fields=True)
    made = make(tmp_path, study, count=4, seed=2, fields=True)
    samples = made.samples(lazy=True)
    assert xarray.open_zarr(tmp_path).sizes["grain_id"] == max(counts)
    for row, cell in enumerate(cells):
        np.testing.assert_array_equal(samples.cell(row).grain, cell.grain)
        np.testing.assert_array_equal(samples.cell(row).orientations, cell.orientations)
    np.testing.assert_allclose(samples.more["time_s"][:, -1], 0.02 / samples.parameters[:, 0])
    np.testing.assert_allclose(
        samples.fields["temperature_rise_k"][:].mean((1, 2, 3)),
        samples.temperature_rise_k[:, -1],
        rtol=1e-4,
    )
    assert not verify(made, count=2, seed=0).failed

    images = [generate_image(study, 2, i) for i in range(2)]
    given = make(tmp_path.with_suffix(".given"), images=tqc_jax.image_set(images, study), seed=2)
    np.testing.assert_allclose(given.read("stress_mpa"), samples.stress_mpa[:2], rtol=1e-4)
    turned = [images[0], images[1]._replace(grains=images[0].grains)]
    with pytest.raises(InputError, match="differs from sample 1"):
        make(given.path, images=tqc_jax.image_set(turned, study), seed=2)
