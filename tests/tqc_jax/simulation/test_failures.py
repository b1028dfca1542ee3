"""A solve that cannot go on says why, and keeps the increments that it has."""

import json

import meshio
import numpy as np
import pytest

from fem import step
from fem.convergence import Status
from fem.path import Walk
from tqc_jax import ConvergenceError, load_study, solve
from tqc_jax.images import to_cell
from tqc_jax.simulation import model

PAPER = load_study("paper").replace(heat={"tqc_slope": 0.0}, load={"increments": 6})
STEEL = load_study("dual-phase")
POROUS = STEEL.replace(phase=[STEEL.phase[0], {"name": "pore", "void": True}])


def failure(*arguments, **options):
    with pytest.raises(ConvergenceError) as caught:
        solve(*arguments, **options)
    return str(caught.value), caught.value.partial


@pytest.fixture
def stall(monkeypatch):
    """Make the steps that meet a condition report a stall."""
    honest = step.step

    def install(condition):
        def stalling(parameters, point, increment, **options):
            new, record = honest(parameters, point, increment, **options)
            if condition(point.mean.strain[0], record.mean.strain[0]):
                record = record._replace(progress=record.progress._replace(status=Status.STALLED))
            return new, record

        monkeypatch.setattr(step, "step", stalling)

    return install


def test_a_stress_past_the_limit_load_keeps_what_was_solved(image, tmp_path):
    study = PAPER.replace(load={"step": [{"stress_mpa": {"xx": 180}}]})
    message, partial = failure(0 * image, study, fields=tmp_path / "a.vtu", energy=True)
    assert "increment 5 of 6" in message and "limit load" in message
    assert float(message.split("stress xx = ")[1].split()[0]) == pytest.approx(145, abs=0.5)
    np.testing.assert_allclose(partial.stress_mpa, [30, 60, 90, 120], rtol=1e-5)
    work = meshio.read(tmp_path / "a.vtu").cell_data["plastic_work_j"][0]
    assert work.sum() == pytest.approx(partial.plastic_work_j[-1])


@pytest.mark.parametrize(("increments", "rows"), [(6, 4), (1, 0)])
def test_the_command_prints_and_writes_what_was_solved(tqc, image, tmp_path, increments, rows):
    np.save(tmp_path / "a.npy", 0 * image)
    keys = PAPER.phase[0].model_dump(exclude_none=True)
    phase = "[[phase]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    load = f"[[load.step]]\nstress_mpa.xx = 180\nincrements = {increments}\n"
    (tmp_path / "a.toml").write_text(load + 2 * phase)
    files = tmp_path / "a.npy", "--study", tmp_path / "a.toml", "--csv", tmp_path / "a.csv"
    result = tqc("solve", *files, "--json")
    assert result.exit_code == 1
    assert "limit load" in result.stderr.splitlines()[-1]
    assert (tmp_path / "a.csv").exists() == bool(rows)
    assert len(json.loads(result.stdout or '{"strain": []}')["strain"]) == rows


def test_a_runaway_band_ends_the_solve(image):
    weak = {"softening": {"melting_k": 320.0}, "conductivity_w_m_k": 1e-3}
    message, partial = failure(image, STEEL.replace(ferrite=weak), fields=True)
    assert "shear band" in message
    assert 20 < partial.fields["temperature_rise_k"][image == 0].max() < 320 - 293.15


def test_an_inverted_element_ends_the_solve(image):
    weak = {"hardening": {"a_mpa": 20.0, "b_mpa": 1.0}}
    study = STEEL.replace(ferrite=weak, load={"strain": [-2.0]}, heat={"tqc": 0.0})
    message, partial = failure(image, study)
    assert "inside out" in message
    assert np.isfinite(partial.stress_mpa).all()


def test_pores_that_have_closed_end_the_solve(image):
    pressed = [{"strain": dict.fromkeys(["xx", "yy", "zz"], -0.2)}]
    message, partial = failure(image, POROUS.replace(load={"step": pressed}, heat={"tqc": 0.0}))
    assert "a pore has closed" in message
    volume = np.linalg.det(partial.deformation_gradient[-1])
    assert volume == pytest.approx((image == 0).mean(), abs=0.025)


def test_one_pore_is_seen_to_close_while_others_stay_open():
    cell = np.zeros((5, 4, 3), np.uint8)
    cell[0, :2, :2] = cell[2, 0, 0] = cell[2, 2, 1] = cell[3, 3, 2] = 1
    pressed = [{"strain": {"xx": -0.2, "yy": 0, "zz": 0}}]
    message, partial = failure(cell, POROUS.replace(load={"step": pressed}, heat={"tqc": 0.0}))
    assert "a pore has closed" in message
    assert 53 / 60 + 0.005 < np.linalg.det(partial.deformation_gradient[-1]) < 56 / 60


def test_after_cutback_results_stand_at_the_requested_strains(image, stall):
    fine = solve(image, PAPER.replace(load={"increments": 24}))
    stall(lambda start, end: end - start > 0.0003)
    cut = solve(image, PAPER)
    np.testing.assert_allclose(cut.strain_tensor, fine.strain_tensor[3::4], atol=1e-7)
    np.testing.assert_allclose(
        cut.plastic_work_j, fine.plastic_work_j[3::4], atol=2e-5 * fine.plastic_work_j[-1]
    )


def test_a_failure_names_the_increment_and_the_cause(image, stall):
    stall(lambda start, end: end > 0.0025)
    message, partial = failure(image, PAPER)
    assert "increment 3 of 6: the residual stopped falling" in message
    assert len(partial.strain) == 2


def test_float32_goes_on_in_float64_where_it_stalls(image):
    study = PAPER.replace(solver={"tolerance": 1e-10})
    walk = Walk.single(*model.to_parameters(study, to_cell(image, study), 0.9), np.float32)
    stresses = [record.mean.stress[0] for record in walk.follow(model.to_load(study))]
    assert walk.point.work.dtype == np.float64
    np.testing.assert_allclose(stresses, solve(image, study).stress_mpa, rtol=1e-9)


def test_overflow_is_an_error_and_not_a_nan(image):
    huge = PAPER.phase[0].model_copy(update={"youngs_modulus_mpa": 1e300})
    with np.errstate(over="ignore"):
        message, partial = failure(image, PAPER.model_copy(update={"phase": (huge, huge)}))
    assert "increment 1 of 6" in message and partial is None


def test_a_strain_that_runs_away_while_its_stress_is_released_is_an_error(image):
    """The stress starts above what the cell can bear at a slow rate, and takes a day to fall."""
    steps = [{"strain": {"xy": 0.15}, "duration_s": 1e-6}, {"duration_s": 86400}]
    message, partial = failure(image, STEEL.replace(load={"step": steps}))
    assert "limit load" in message
    assert len(partial.strain) == 20
