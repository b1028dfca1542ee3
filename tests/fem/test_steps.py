"""Step control: whatever the increments, results are within 0.5 % of the converged ones."""

import os
from itertools import pairwise

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import tqc_jax
from tqc_jax.images import to_cell
from tqc_jax.simulation.solver import solve_many

PROMISE = 0.005
PATHS = int(os.environ.get("TQC_TEST_PATHS", 12))
VOXEL = np.zeros((1, 1, 1), np.uint8)
BALL = (np.linalg.norm(np.indices((5, 4, 3)).T - [2, 1.5, 1], axis=-1) < 1.6).T.astype(np.uint8)
STEEL = {
    "name": "steel",
    "youngs_modulus_mpa": 2e5,
    "poisson_ratio": 0.3,
    "density_kg_m3": 8000,
    "specific_heat_j_kg_k": 500,
}
CAPACITY_MPA_K, START_K, TQC = 4.0, 293.15, 0.9


def spread(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def random_phase(rng, rate="perzyna"):
    """All phases have the same keys, so they share one compiled solver."""
    strength, recovery = spread(rng, 100, 600), spread(rng, 10, 500)
    rates = {
        "perzyna": {"viscous_mpa": spread(rng, 10, 3000), "exponent": spread(rng, 1, 8)},
        "johnson-cook": {"c": spread(rng, 0.005, 0.1), "reference_per_s": spread(rng, 1e-5, 1)},
    }
    voce = {
        "yield_mpa": strength,
        "q_mpa": spread(rng, 0.3, 2) * strength,
        "b": spread(rng, 20, 200),
    }
    return STEEL | {
        "hardening": {"law": "voce"} | voce,
        "backstress": [[spread(rng, 0.1, 1) * strength * recovery, recovery]],
        "rate": {"law": rate} | rates[rate],
        "softening": {"law": "johnson-cook", "m": 1.0, "melting_k": 1500, "reference_k": 200},
        "thermal_expansion_per_k": spread(rng, 1e-6, 2e-5),
    }


def random_steps(rng, strength, components=("xx",)):
    """Ramps and holds of strain or stress, each of which lasts from 1 µs to a day."""
    steps, last = [], None
    for _ in range(rng.integers(2, 6)):
        kind, ij = (
            rng.choice(["strain", "stress", "hold"], p=[0.5, 0.2, 0.3]),
            rng.choice(components),
        )
        shear = 3**0.5 if ij[0] != ij[1] else 1
        if kind == "stress":
            last = {"stress_mpa": {ij: rng.uniform(-1.1, 1.1) * strength / shear}}
        elif kind == "strain" or last is None:
            last = {"strain": {ij: rng.choice([-1, 1]) * spread(rng, 0.001, 0.04)}}
        increments = int(rng.choice([1, 2, 5, 20]))
        steps.append(last | {"duration_s": spread(rng, 1e-6, 86400), "increments": increments})
    return steps


def study_of(phases, steps, loss_time_s=None, **more):
    load, heat = {"step": steps, "kinematics": "small"}, {"loss_time_s": loss_time_s}
    return tqc_jax.Study.of({"name": "t", "phase": phases, "load": load, "heat": heat} | more)


def integrated_bar(phase, steps, loss_time_s):
    """A Perzyna bar's strain, stress, work per volume and rise, by SciPy; None if it runs away."""
    E, α, voce = phase["youngs_modulus_mpa"], phase["thermal_expansion_per_k"], phase["hardening"]
    (C, γ), K, n = phase["backstress"][0], phase["rate"]["viscous_mpa"], phase["rate"]["exponent"]

    def rates(_, state, strain_rate, stress_rate):
        _, σ, _, rise, p, X = state
        strength = voce["yield_mpa"] - voce["q_mpa"] * np.expm1(-voce["b"] * p)
        flow = (max(abs(σ - X) - strength * (1500 - START_K - rise) / 1300, 0) / K) ** n
        plastic, cooling = flow * np.sign(σ - X), α * (START_K + rise) / CAPACITY_MPA_K
        heating = TQC * σ * plastic / CAPACITY_MPA_K - rise / loss_time_s
        if stress_rate is None:
            stress_rate = (strain_rate - plastic - α * heating) / (1 / E - α * cooling)
        heating -= cooling * stress_rate
        strain_rate = stress_rate / E + plastic + α * heating
        return strain_rate, stress_rate, σ * plastic, heating, flow, C * plastic - γ * X * flow

    def runs_away(_, state, *control):
        return abs(state[0]) - 0.1

    rows, runs_away.terminal = [np.zeros(6)], True
    for step in steps:
        state, duration = rows[-1], step["duration_s"]
        if "strain" in step:
            control = (step["strain"]["xx"] - state[0]) / duration, None
        else:
            control = None, (step["stress_mpa"]["xx"] - state[1]) / duration
        times = np.linspace(0, duration, step["increments"] + 1)[1:]
        tolerances = {"rtol": 1e-7, "atol": [1e-10, 1e-6, 1e-9, 1e-9, 1e-10, 1e-6]}
        with np.errstate(all="ignore"):
            found = solve_ivp(
                rates,
                (0, duration),
                state,
                "BDF",
                times,
                False,
                runs_away,
                args=control,
                **tolerances,
            )
        if found.status:
            return None
        rows += list(found.y.T)
    return np.transpose(rows[1:])[:4]


def errors(found, right):
    """The largest difference in strain, stress, work per volume and rise, as shares of the peaks.

    As the manual says, the least peaks that count are 1/5000 of stress times strain, and 1 mK.
    """
    peaks = [np.abs(own).max() for own in right]
    peaks[2:] = max(peaks[2], peaks[0] * peaks[1] / 5000), max(peaks[3], 1e-3)
    return [np.abs(a - b).max() / peak for a, b, peak in zip(found, right, peaks, strict=True)]


def curves(result, every=1):
    work = 1e3 * result.plastic_work_j / np.prod(result.size_mm)
    own = result.strain_tensor, result.stress_tensor_mpa, work, result.temperature_rise_k
    return [curve[every - 1 :: every] for curve in own]


def voxel_errors(seed):
    rng = np.random.default_rng(seed)
    phase, loss_time_s = random_phase(rng), spread(rng, 1e-3, 1e6)
    right = None
    while right is None:
        steps = random_steps(rng, phase["hardening"]["yield_mpa"])
        right = integrated_bar(phase, steps, loss_time_s)
    found = tqc_jax.solve(VOXEL, study_of([phase], steps, loss_time_s))
    return errors([found.strain, found.stress_mpa, *curves(found)[2:]], right), found


def recut_errors(image, study, parts=7):
    """Against the same path in more increments, with a tolerance that is 20 times tighter."""
    steps = [
        leg.step.model_dump() | {"increments": parts * leg.increments} for leg in study.load.legs
    ]
    finer = study.replace(load={"step": steps, "cycles": 1}, solver={"step_tolerance": 1.5e-4})
    found, right = tqc_jax.solve(image, study), tqc_jax.solve(image, finer)
    return errors(curves(found), curves(right, parts)), found


def cell_errors(seed, rate="johnson-cook"):
    rng = np.random.default_rng(seed)
    phases = [random_phase(rng, rate) | {"conductivity_w_m_k": spread(rng, 5, 400)} for _ in "ab"]
    strength = min(phase["hardening"]["yield_mpa"] for phase in phases)
    steps, size = random_steps(rng, strength, ("xx", "xy", "zz")), spread(rng, 1e-3, 1)
    # A stress that starts far above yield, and falls slowly, would run the strain away.
    for before, step in pairwise(steps):
        if before.get("strain", {}).keys() - step.get("strain", {}).keys():
            step["duration_s"] = min(step["duration_s"], before["duration_s"] / 10)
    study = study_of(phases, steps, spread(rng, 1e-3, 1e6), microstructure={"voxel_size_mm": size})
    return recut_errors(BALL, study)


# In the last two, viscous flow sets in after an elastic step was checked, and heat leaves quickly.
@pytest.mark.parametrize("seed", [*range(PATHS), 1048, 1163])
def test_a_voxel_follows_scipy_on_a_random_path(seed):
    assert max(voxel_errors(seed)[0]) < PROMISE


@pytest.mark.parametrize("seed", range(PATHS // 3))
def test_a_cell_does_not_depend_on_how_its_path_is_cut(seed):
    assert max(cell_errors(seed)[0]) < PROMISE


def ramp(strain, duration_s, increments=20):
    return {"strain": strain, "duration_s": duration_s, "increments": increments}


def test_a_brief_hold_before_a_long_one_changes_nothing(steel, image):
    def held(*durations_s):
        steps = [ramp({"xx": -0.1}, duration_s) for duration_s in (1e-4, *durations_s)]
        study = steel.replace(load={"step": steps}, microstructure={"voxel_size_mm": 0.1})
        return tqc_jax.solve(image(), study)

    twice, once = held(1e-3, 100), held(100)
    assert twice.stress_mpa[-1] == pytest.approx(once.stress_mpa[-1], rel=PROMISE)
    assert twice.temperature_rise_k[-1] == pytest.approx(once.temperature_rise_k[-1], rel=PROMISE)


def test_nothing_happens_in_a_rest_after_unloading(paper, image):
    steps = [ramp({"xx": 0.02}, 1e-4), {"duration_s": 1e-4}, {"duration_s": 100}]
    study = paper.replace(load={"step": steps}, solver={"steps": "controlled"})
    result = tqc_jax.solve(0 * image(), study)
    np.testing.assert_allclose(result.strain[-7:], result.strain[-7], rtol=1e-5)
    np.testing.assert_allclose(result.plastic_work_j[-7:], result.plastic_work_j[19], rtol=1e-6)


def test_elastic_cycles_leave_the_mean_temperature():
    phase = random_phase(np.random.default_rng(0)) | {"thermal_expansion_per_k": 12e-6}
    phase["hardening"] |= {"yield_mpa": 1000}
    cycle = [{"stress_mpa": {"xx": σ}, "duration_s": 1 / 60, "increments": 5} for σ in (300, -300)]
    rise = tqc_jax.solve(VOXEL, study_of([phase], 40 * cycle, 5)).temperature_rise_k
    exact = integrated_bar(phase, 40 * cycle, 5)[3]
    assert abs(rise[-10:].mean() - exact[-10:].mean()) < 1e-4


def test_the_yield_of_a_johnson_cook_phase_and_a_turn_into_shear_are_resolved(steel, image):
    steps = [ramp({"xx": 0.01}, 1e-5, 5), ramp({"xx": 0.01, "xy": 0.01}, 1e-5, 5)]
    study = steel.replace(load={"step": steps, "kinematics": "finite"})
    fine = [step | {"increments": 1000} for step in steps]
    fixed = {"steps": "fixed", "tolerance": 1e-3}
    right = tqc_jax.solve(image(), study.replace(load={"step": fine}, solver=fixed))
    assert max(errors(curves(tqc_jax.solve(image(), study)), curves(right, 200))) < PROMISE


def test_cells_of_a_batch_take_their_own_steps(paper, image):
    study = paper.replace(load={"strain": [0.006, -0.003], "increments": 2})
    study = study.replace(solver={"steps": "controlled"})
    cells = [to_cell(image(seed, share), study) for seed, share in enumerate((0.1, 0.6))]
    for cell, found in zip(
        cells, solve_many(cells, study, "jax", [0.9] * 2, False, True), strict=True
    ):
        fine = study.replace(load={"increments": 100}, solver={"steps": "fixed"})
        assert max(errors(curves(found), curves(tqc_jax.solve(cell, fine), 50))) < PROMISE
