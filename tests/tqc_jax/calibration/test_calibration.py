import json
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import brentq

import tqc_jax
from tqc_jax import InputError
from tqc_jax.calibration.coarse import thinned
from tqc_jax.calibration.history import MeasuredPath
from tqc_jax.calibration.study_text import rewritten
from tqc_jax.calibration.unknowns import Unknowns
from tqc_jax.images import Cell
from tqc_jax.materials.record import Test as Measured
from tqc_jax.simulation.parameters import select

STUDY = """# From the mill's sheet
[[phase]]
name = "steel"
youngs_modulus_mpa = 180000  # a guess
poisson_ratio = 0.3
hardening = { law = "voce", yield_mpa = 250, q_mpa = 60, b = 20 }
backstress = [[10000, 100]]
density_kg_m3 = 8000
specific_heat_j_kg_k = 500
"""
TRUTH = {
    "steel.youngs_modulus_mpa": 2e5,
    "steel.hardening.yield_mpa": 300,
    "steel.hardening.q_mpa": 100,
    "steel.hardening.b": 30,
    "steel.backstress.0.0": 2e4,
    "steel.backstress.0.1": 200,
    "heat.tqc": 0.8,
}


def ramps(*turns, points=15):
    ends = [0, *turns]
    return np.interp(np.arange(1, len(turns) * points + 1) / points, range(len(ends)), ends)


def bar(strains):
    """The true stress and rise, integrated in one dimension."""
    E, σ0, Q, b, C, γ, β = TRUTH.values()
    σ = α = p = work = 0
    rows = []
    for step in np.diff(
        np.interp(np.arange(20 * len(strains) + 1) / 20, range(len(strains) + 1), [0, *strains])
    ):
        trial, sign = σ + E * step, np.sign(σ + E * step - α)

        def back(dp, α=α, sign=sign):
            return sign * C / γ + (α - sign * C / γ) * np.exp(-γ * dp)

        def excess(dp, trial=trial, sign=sign, p=p):
            return sign * (trial - back(dp)) - E * dp - σ0 + Q * np.expm1(-b * (p + dp))

        dp = brentq(excess, 0, 1) if excess(0) > 0 else 0
        last, σ, α, p = σ, trial - sign * E * dp, back(dp), p + dp
        work += sign * (last + σ) / 2 * dp
        rows.append((σ, β * work / 4))
    return np.transpose(rows[19::20])


def measured(strain, stress, time=None, rise=None, engineering=False):
    return Measured(Path("test.csv"), strain, stress, time, rise, True, engineering, ())


def noisy(strain, exact, seed):
    rng = np.random.default_rng(seed)
    return measured(strain, rng.normal(exact[0], 2), None, rng.normal(exact[1], 0.01))


@pytest.fixture
def study(tmp_path):
    (tmp_path / "steel.toml").write_text(STUDY)
    return tmp_path / "steel.toml"


def test_exports_become_a_study_with_its_comments(tqc, study, tmp_path):
    files = [tmp_path / "cyclic.csv", tmp_path / "tension.csv"]
    for seed, (file, strain) in enumerate(
        zip(files, [ramps(0.01, -0.01, 0.02), ramps(0.04, points=40)], strict=True)
    ):
        test = noisy(strain, bar(strain), seed)
        rows = np.c_[100 * strain, test.stress_mpa, 21 + test.temperature_k]
        header = "True strain (%);True stress (MPa);Temperature (°C)"
        np.savetxt(file, rows, "%.6f", ";", header=header, comments="", encoding="utf-8")
    out, plot = tmp_path / "fitted.toml", tmp_path / "fit.png"
    free = ",".join([*TRUTH, "steel.poisson_ratio"])
    arguments = ["calibrate", *files, "--study", study, "--free", free, "--out", out]
    result = json.loads(tqc(*arguments, "--plot", plot, "--json").stdout)

    for name, value in TRUTH.items():
        assert abs(result["parameters"][name] - value) < 4 * result["standard_errors"][name] < value
    assert result["stress_rmse_mpa"] == pytest.approx(2, rel=0.25)
    assert result["temperature_rmse_k"] == pytest.approx(0.01, rel=0.25)
    assert result["undetermined"] == {
        "steel.poisson_ratio": "it has no effect on what was measured"
    }
    assert result["parameters"]["steel.poisson_ratio"] == pytest.approx(0.3, rel=1e-3)
    assert result["standard_errors"]["steel.poisson_ratio"] is None
    assert {n.name: n.value for n in select(tqc_jax.load_study(out), free)} == result["parameters"]
    assert "# From the mill's sheet" in out.read_text()
    assert "# a guess" in out.read_text()
    assert plot.stat().st_size
    assert "exists already" in tqc(*arguments).stderr
    assert "is an input" in tqc(*arguments[:-1], study, "--force").stderr


def test_the_intervals_cover_the_truth(study):
    strain, free = (
        ramps(0.01, -0.01, points=12),
        ["steel.hardening.yield_mpa", "steel.backstress.0.0", "heat.tqc"],
    )
    exact, start = bar(strain), tqc_jax.load_study(study).replace(TRUTH)
    fits = [tqc_jax.calibrate(noisy(strain, exact, seed), start, free) for seed in range(8)]
    scores = [(fit.parameters[n] - TRUTH[n]) / fit.standard_errors[n] for fit in fits for n in free]
    assert 0.6 < np.sqrt(np.mean(np.square(scores))) < 1.6


def test_parameters_that_trade_against_each_other_are_named(study):
    strain, start = ramps(0.02), tqc_jax.load_study(study).replace(TRUTH)
    free = ["heat.tqc", "steel.density_kg_m3", "steel.hardening.yield_mpa"]
    fit = tqc_jax.calibrate(noisy(strain, bar(strain), 0), start, free)
    assert list(fit.undetermined) == free[:2]
    assert (
        "cannot determine heat.tqc: its effect can be traded against that of steel.density"
        in str(fit)
    )


def test_a_uniform_cell_at_finite_strain_is_what_solve_gives(study):
    truth = tqc_jax.load_study(study).replace(TRUTH, load={"strain": [-0.3]})
    exact = tqc_jax.solve(np.zeros((1, 1, 1), np.uint8), truth)
    test = measured(exact.strain, exact.stress_mpa, None, exact.temperature_rise_k)
    fit = tqc_jax.calibrate(test, truth.replace(heat={"tqc": 0.5}), "heat.tqc")
    assert fit.parameters["heat.tqc"] == pytest.approx(0.8, rel=2e-4)
    assert fit.stress_rmse_mpa < 0.1


def test_both_phases_of_a_cell_are_recovered():
    image = (np.random.default_rng(0).random((5, 4, 3)) < 0.4).astype(np.uint8)
    truth = tqc_jax.load_study("paper")
    free = [f"{phase.name}.youngs_modulus_mpa" for phase in truth.phase] + ["heat.tqc"]
    true = {number.name: number.value for number in select(truth, free)}
    exact = tqc_jax.solve(image, truth)
    test = measured(exact.strain, exact.stress_mpa, None, exact.temperature_rise_k)
    start = truth.replace({name: 0.8 * value for name, value in true.items()})
    assert tqc_jax.calibrate(test, start, free, image).parameters == pytest.approx(true, rel=0.01)


@pytest.mark.parametrize(
    ("name", "free", "cause"),
    [
        ("dual-phase", "ferrite.hardening,martensite.hardening", "give --image"),
        ("copper", "heat.tqc", "crystal"),
    ],
)
def test_a_uniform_cell_is_one_isotropic_phase(name, free, cause):
    with pytest.raises(InputError, match=cause):
        tqc_jax.calibrate(measured(ramps(0.01), 2e4 * ramps(0.01)), name, free)


def test_jitter_is_no_reversal_and_few_nodes_hold_the_curve():
    strain = ramps(0.01, -0.01, 0.02, points=100)
    stress, rng = bar(strain)[0], np.random.default_rng(0)
    dense = [np.interp(np.arange(2991) / 10, range(300), own) for own in (strain, stress)]
    history = MeasuredPath.of(
        measured(rng.normal(dense[0], 1e-5), rng.normal(dense[1], 1)), 2e5, True
    )
    assert history.strain[history.turns] == pytest.approx([0, 0.01, -0.01, 0.02], abs=1e-4)
    nodes = history.nodes(60, False)
    at_nodes = np.r_[0, dense[1]][nodes]
    between = np.interp(history.places(nodes, False), range(60), at_nodes)[1:]
    assert np.sqrt(np.mean((between - dense[1]) ** 2)) < 2


def test_a_hold_keeps_its_time_and_slack_is_taken_off():
    strain = np.r_[0, ramps(0.01, 0.01)]
    stress = np.r_[0, 400 * np.tanh(500 * strain[1:16]), 300 + 100 * np.exp(-np.arange(1, 16) / 3)]
    history = MeasuredPath.of(measured(strain + 0.002, stress, 50 + np.arange(31.0)), 2e5, True)
    assert history.strain[-1] == pytest.approx(0.01)
    assert history.time_s[-1] == pytest.approx(30, rel=1e-3)
    assert (history.nodes(12, True) > 16).sum() > 2


def test_necking_and_fracture_are_left_out_but_not_unloading():
    strain = ramps(0.3, points=100)
    nominal = 500 - 1e4 * (strain - 0.15) ** 2
    nominal[-2:] = 5
    necked = MeasuredPath.of(
        measured(strain, nominal * np.exp(strain), engineering=True), np.inf, True
    )
    assert necked.strain[-1] == pytest.approx(0.155, abs=0.01)
    strain = ramps(0.01, 0.008)
    assert (
        len(MeasuredPath.of(measured(strain, bar(strain)[0], engineering=True), 2e5, True).strain)
        == 31
    )


def test_the_whole_box_of_unknowns_is_physical(study):
    tabled = tqc_jax.load_study(study).replace(
        steel={"hardening": [[200, 0], [200, 0.1], [300, 0.2]]}
    )
    for start in (tqc_jax.load_study(study), tabled):
        numbers = [
            n
            for n in select(start, "steel.hardening,steel.poisson_ratio,heat.tqc")
            if not n.is_argument
        ]
        box = Unknowns.of(start, numbers)
        assert box.matrix @ box.start == pytest.approx([n.value for n in numbers])
        for z in np.random.default_rng(0).uniform(
            box.low, np.minimum(box.high, 5), (20, len(numbers))
        ):
            start.replace({n.name: value for n, value in zip(numbers, box.matrix @ z, strict=True)})


def test_a_thinned_cell_keeps_its_fractions():
    phase = (np.random.default_rng(0).random((90, 80, 1)) < 0.3).astype(np.uint8)
    small = thinned(Cell(phase, (1, 1, 1)))
    assert small.phase.shape == (19, 19, 1)
    assert small.phase.mean() == pytest.approx(phase.mean(), abs=0.005)


@pytest.mark.parametrize("changed", ["steel.hardening.1.0", "heat.tqc", "steel.youngs_modulus_mpa"])
def test_a_study_that_names_files_is_rewritten_for_another_folder(study, tmp_path, changed):
    (tmp_path / "table.csv").write_text("true_stress_mpa,plastic_strain\n200,0\n300,0.1\n")
    study.write_text(
        STUDY.replace('{ law = "voce", yield_mpa = 250, q_mpa = 60, b = 20 }', '"table.csv"')
    )
    (tmp_path / "elsewhere").mkdir()
    target, old = tmp_path / "elsewhere" / "steel.toml", tqc_jax.load_study(study)
    (number,) = select(old, changed)
    for start in (old, old.replace(load={"increments": 7})):
        new = start.replace({changed: 1.1 * number.value})
        target.write_text(rewritten(start, new, [number.path], target, "two\nlines"))
        assert tqc_jax.load_study(target) == new


def test_a_value_that_ends_at_a_bound_is_flagged(study):
    strain, start = ramps(0.02), tqc_jax.load_study(study).replace(TRUTH)
    free = ["steel.hardening.yield_mpa", "steel.backstress.0.0", "heat.tqc"]
    fit = tqc_jax.calibrate(noisy(strain, bar(strain) * [[1], [1.5]], 0), start, free)
    assert fit.at_bounds == ("heat.tqc",)
    assert "at a bound" in str(fit)


def test_a_value_that_starts_at_zero_has_the_size_of_its_own_key():
    start = tqc_jax.load_study("dual-phase").replace({"heat.tqc": 0.0, "ferrite.rate.c": 0.0})
    box = Unknowns.of(start, select(start, "heat.tqc,ferrite.rate.c"))
    assert np.diag(box.matrix).tolist() == [1, 0.01]


def test_a_viscous_cell_gives_back_its_own_coefficient(study):
    truth = tqc_jax.load_study(study).replace(
        TRUTH,
        load={"strain": [0.01, -0.01], "increments": 10, "strain_rate_per_s": 1},
        steel={"rate": {"law": "perzyna", "viscous_mpa": 500, "exponent": 2}},
    )
    exact = tqc_jax.solve(
        np.zeros((1, 1, 1), np.uint8), truth.replace(solver={"step_tolerance": 1e-4})
    )
    test = measured(exact.strain, exact.stress_mpa, exact.time_s, exact.temperature_rise_k)
    fit = tqc_jax.calibrate(test, truth.replace(heat={"tqc": 0.5}), "heat.tqc")
    assert abs(fit.parameters["heat.tqc"] - 0.8) < 2 * fit.standard_errors["heat.tqc"] < 0.008
