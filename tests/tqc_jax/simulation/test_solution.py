import json
import subprocess
import sys

import numpy as np
import pytest

import tqc_jax
from tqc_jax import InputError, load_study, solve
from tqc_jax.images import to_cell
from tqc_jax.simulation.fields import hot_spot
from tqc_jax.simulation.solver import solve_many

IMAGE = (np.random.default_rng(0).random((5, 4, 3)) < 0.3).astype(np.uint8)
PAPER = load_study("paper")
SOFT, HARD = (phase.model_dump() for phase in PAPER.phase)


@pytest.mark.parametrize("engine", ["dolfinx", "jax"])
def test_a_pure_soft_rve_matches_the_closed_form(engine):
    result = solve(0 * IMAGE, "paper", engine, tqc=0.75)
    assert result.stress_mpa[-1] == pytest.approx(67.530, abs=5e-4)
    assert result.plastic_work_j[-1] * 26**3 / 60 == pytest.approx(4.2083, abs=5e-5)
    assert result.temperature_rise_k[-1] == pytest.approx(0.15911, abs=5e-6)
    assert result.hottest_voxel_rise_k == pytest.approx(0.15911, abs=5e-6)


def test_the_voxel_size_scales_the_work_alone():
    plain, small = (
        solve(IMAGE, PAPER.replace(microstructure={"voxel_size_mm": h}), "jax") for h in (1.0, 1e-3)
    )
    np.testing.assert_allclose(small.plastic_work_j, 1e-9 * plain.plastic_work_j)
    np.testing.assert_allclose(small.temperature_rise_k, plain.temperature_rise_k)


def test_255_equal_phases_act_as_two():
    many = PAPER.replace(phase=[(SOFT, HARD)[i % 2] for i in range(255)])
    labels = 2 * np.random.default_rng(1).integers(127, size=IMAGE.shape) + IMAGE
    labels[IMAGE == 0] += 2
    expected = solve(IMAGE, PAPER, "jax").plastic_work_j
    np.testing.assert_allclose(
        solve(labels, many, "jax").plastic_work_j, expected, atol=1e-5 * expected[-1]
    )


def test_unlike_phases_heat_by_their_own_tqc_and_capacity():
    hard = HARD | {"tqc": 0.5, "density_kg_m3": 7800.0}
    result = solve(IMAGE, PAPER.replace(phase=[SOFT, hard]), "jax", tqc=0.7)
    capacity = 500e-9 * np.where(IMAGE, 7800, 2500).sum()
    expected = (1 + 18.86 * result.strain) * (result.phase_work_j @ [0.7, 0.5]) / capacity
    np.testing.assert_allclose(result.temperature_rise_k, expected)


def test_pores_take_no_heat():
    result = solve(
        IMAGE, PAPER.replace(phase=[SOFT, {"name": "pore", "void": True}]), "jax", 0.8, True
    )
    capacity = 2500 * 500e-9 * (IMAGE == 0).sum()
    assert result.temperature_rise_k[-1] == pytest.approx(
        0.8 * (1 + 18.86 * 0.0057) * result.plastic_work_j[-1] / capacity
    )
    assert not result.fields["temperature_rise_k"][IMAGE == 1].any()


def test_the_share_past_the_table():
    assert solve(IMAGE, PAPER, "jax").share_past_table == 0
    far = PAPER.replace(load={"strain": [0.15], "kinematics": "small"}, heat={"tqc_slope": 0.0})
    assert solve(0 * IMAGE, far, "jax").share_past_table == 1


def test_fields_of_a_uniform_bar():
    study = PAPER.replace(microstructure={"voxel_size_mm": 2.0})
    result = solve(0 * IMAGE, study, "jax", fields=True)
    σ, fields = result.stress_mpa[-1], result.fields
    p = 0.0057 - σ / 5e4
    lateral = -0.33 * σ / 5e4 - p / 2
    np.testing.assert_allclose(fields["von_mises_mpa"], σ, rtol=1e-5)
    np.testing.assert_allclose(fields["equivalent_plastic_strain"], p, rtol=1e-5)
    np.testing.assert_allclose(
        fields["displacement_mm"][-1, -1, -1], [0.057, 8 * lateral, 6 * lateral], rtol=1e-4
    )


def test_the_displacement_of_a_laminate_lies_in_its_soft_layers():
    laminate = np.zeros_like(IMAGE)
    laminate[:2] = 1
    study = PAPER.replace(microstructure={"voxel_size_mm": 2.0}, load={"component": "xy"})
    result = solve(laminate, study, "jax", fields=True)
    u = result.fields["displacement_mm"]
    shear = (u[1, 0, 0, 1] - u[0, 0, 0, 1] + u[0, 1, 0, 0] - u[0, 0, 0, 0]) / 2 / 2
    assert shear == pytest.approx(result.stress_mpa[-1] * 1.33 / 5e5, rel=1e-3)


def test_a_grid_too_large_is_refused_with_the_estimate():
    huge = tqc_jax.images.Cell(np.broadcast_to(np.uint8(0), (2000, 2000, 2000)), (1, 1, 1), {})
    with pytest.raises(InputError, match=r"2000 × 2000 × 2000 grid needs about .* GB"):
        solve(huge, PAPER, "jax")


def test_the_command_prints_and_writes_the_curves(tqc, tmp_path):
    np.save(tmp_path / "a.npy", IMAGE)
    outputs = ["--csv", tmp_path / "a.csv", "--plot", tmp_path / "a.png"]
    printed = json.loads(tqc("solve", tmp_path / "a.npy", "--json", "--tqc", 0.7, *outputs).stdout)
    assert (printed["study"], printed["engine"], printed["tqc"]) == ("paper", "jax", 0.7)
    assert printed["component"] == "xx"
    table = np.genfromtxt(tmp_path / "a.csv", delimiter=",", names=True)
    for key in ("strain", "stress_mpa", "plastic_work_j", "temperature_rise_k"):
        assert table[key].tolist() == printed[key]
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert "temperature_rise_k" in tqc("solve", tmp_path / "a.npy").stdout


def test_the_hot_spot_is_the_mean_of_the_hottest_hundredth():
    assert hot_spot(np.arange(1000.0)[::-1]) == pytest.approx(994.5)
    assert hot_spot(np.arange(250.0)) == pytest.approx((249 + 248 + 247 / 2) / 2.5)
    result = solve(IMAGE, PAPER, fields=True)
    assert result.hot_spot_rise_k == pytest.approx(result.fields["temperature_rise_k"].max())
    assert f"hot spot (hottest 1 %, adiabatic): {result.hot_spot_rise_k:.4g} K" in str(result)


def test_a_timed_solve_at_finite_strain_reaches_json_csv_and_xarray(tmp_path):
    result = solve(IMAGE, "dual-phase", fields=True)
    assert "conducted" in str(result) and "diffusion length" in str(result)
    assert json.loads(json.dumps(result.to_dict()))["time_s"][-1] == pytest.approx(3e-4)

    result.write_csv(tmp_path / "a.csv")
    table = np.genfromtxt(tmp_path / "a.csv", delimiter=",", names=True)
    np.testing.assert_array_equal(table["time_s"], result.time_s)
    np.testing.assert_array_equal(table["strain_yy"], result.strain_tensor[:, 1, 1])
    np.testing.assert_array_equal(table["stress_xx_mpa"], result.stress_mpa)
    np.testing.assert_array_equal(
        table["deformation_gradient_zx"], result.deformation_gradient[:, 2, 0]
    )

    data = result.to_xarray()
    np.testing.assert_array_equal(data.stress_tensor_mpa.sel(i="x", j="x"), result.stress_mpa)
    assert data.phase_work_j.sel(phase="martensite", increment=20) == result.phase_work_j[-1, 1]
    assert data.voxel_temperature_rise_k.dims == ("x", "y", "z")
    assert data.x[-1] == pytest.approx(4.5 * 0.00077)
    assert data.hot_spot_rise_k == result.hot_spot_rise_k
    data.to_netcdf(tmp_path / "a.nc", engine="scipy")


def test_a_batch_equals_single_solves_whatever_its_other_members():
    study = PAPER.replace(load={"strain": [0.006, 0.0]}, heat={"tqc_slope": 0.0})
    cells = [to_cell(image, study) for image in (IMAGE, 1 - IMAGE, 0 * IMAGE)]
    batch = solve_many(cells, study, "jax", [0.7, 0.8, 0.9], True, together=True)
    for found, cell, tqc in zip(batch, cells, [0.7, 0.8, 0.9], strict=True):
        single = solve(cell, study, tqc=tqc, fields=True)
        for ours, theirs in [
            (found.stress_mpa, single.stress_mpa),
            (found.temperature_rise_k, single.temperature_rise_k),
            (found.fields["plastic_work_j"], single.fields["plastic_work_j"]),
        ]:
            np.testing.assert_allclose(ours, theirs, atol=1e-5 * abs(theirs).max())
    others = solve_many([cells[0], cells[2], cells[2]], study, "jax", [0.7] * 3, False, True)
    np.testing.assert_array_equal(others[0].plastic_work_j, batch[0].plastic_work_j)


def test_a_member_that_a_batch_cannot_solve_is_solved_alone():
    study = PAPER.replace(load={"step": [{"stress_mpa": {"xx": 200}}]}, heat={"tqc_slope": 0.0})
    cells = [to_cell(image, study) for image in (0 * IMAGE, 0 * IMAGE + 1, 0 * IMAGE + 1)]
    weak, strong, _ = solve_many(cells, study, "jax", [0.7] * 3, False, together=True)
    assert isinstance(weak, tqc_jax.ConvergenceError)
    assert strong.stress_mpa[-1] == pytest.approx(200)


def test_writing_an_image_imports_no_jax():
    code = "import sys, tqc_jax; tqc_jax.generate, tqc_jax.export; print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_help_imports_nothing_heavy():
    code = "import sys, tqc_jax.cli; print({'jax', 'numpy', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
