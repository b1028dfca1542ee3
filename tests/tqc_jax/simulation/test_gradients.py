import json
from functools import partial
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import tqc_jax
from fem.implicit import _conjugate_residuals
from fem.krylov import System
from fem.problem import Vector
from tqc_jax import InputError
from tqc_jax.simulation.outcome import Outcome

IMAGE = (np.random.default_rng(0).random((5, 4, 3)) < 0.2).astype(np.uint8)
# Pores, an unsymmetric tangent, rate, conduction, and a change of control.
POROUS = """
microstructure.voxel_size_mm = 3
solver = { tolerance = 1e-11, precision = "float64" }
heat.loss_time_s = 5
[load]
increments = 3
kinematics = "small"
step = [
  { strain = { xx = 0.01 }, duration_s = 1 },
  { stress_mpa = { xy = 50 }, duration_s = 1 },
  { strain = { xx = -0.01 }, duration_s = 1 },
]
[[phase]]
name = "steel"
youngs_modulus_mpa = 205000
poisson_ratio = 0.3
hardening = { law = "voce", yield_mpa = 300, q_mpa = 100, b = 10 }
backstress = [[20000, 200]]
rate = { law = "perzyna", viscous_mpa = 100, exponent = 2 }
density_kg_m3 = 7850
specific_heat_j_kg_k = 460
conductivity_w_m_k = 40
thermal_expansion_per_k = 12e-6
tqc = [[0.5, 0], [0.9, 0.1]]
[[phase]]
name = "pore"
void = true
"""


def test_the_gradient_by_every_parameter_is_that_of_finite_differences(tqc, tmp_path):
    (tmp_path / "porous.toml").write_text(POROUS)
    np.save(tmp_path / "image.npy", IMAGE)
    study = tqc_jax.load_study(tmp_path / "porous.toml")
    run = tqc("solve", tmp_path / "image.npy", "--study", study.files[0], "--sensitivity", "--json")
    result = json.loads(run.stdout)
    found, model = result["sensitivity"], tqc_jax.parametrize(IMAGE, study, ["steel", "heat"])
    rise = result["temperature_rise_k"][-1]
    assert found["temperature_rise_k"] == pytest.approx(rise, rel=1e-8)
    assert tuple(found["derivatives"]) == model.names

    for step, name in zip(np.diag(1e-5 * model.values), model.names, strict=True):
        if step.any():
            ends = (model.study(model.values + sign * step) for sign in (1, -1))
            high, low = (tqc_jax.solve(IMAGE, end).temperature_rise_k[-1] for end in ends)
            change = 2 * step.sum() * found["derivatives"][name]
            assert change == pytest.approx(high - low, rel=1e-4, abs=1e-11 * rise), name
    sizes = np.abs(list(found["elasticities"].values()))
    assert (np.diff(sizes) <= 0).all()
    assert "steel.tqc" in found["elasticities"]


def test_an_adjoint_that_is_pure_round_off_stays_finite_in_a_cell_with_a_pore():
    def springs(d):
        """A ring of four nodes, and a fifth inside a pore."""
        u = d.nodal[:, :4]
        force = 2 * u - jax.numpy.roll(u, 1, 1) - jax.numpy.roll(u, -1, 1)
        return Vector(d.nodal.at[:, :4].set(force).at[:, 4].set(0), d.mean)

    noise = np.random.default_rng(0).normal(size=(3, 5, 1, 1)) * 1e-14
    noise[:, 4] = 0
    right = Vector(jax.numpy.asarray(noise), jax.numpy.zeros(6))
    system = System(springs, lambda residual: residual, Vector.dot)
    assert np.abs(_conjugate_residuals(springs, system, right, 1e-8).nodal).max() < 1e-12


def test_forward_mode_under_vmap_gives_the_bar_its_closed_form_and_nan_past_its_limit_load():
    bar = {"name": "bar", "youngs_modulus_mpa": 2e5, "poisson_ratio": 0.3}
    bar |= {
        "hardening": [[200, 0], [400, 0.01]],
        "density_kg_m3": 8000,
        "specific_heat_j_kg_k": 500,
    }
    load = {"step": [{"stress_mpa": {"xx": 300}}], "increments": 4}
    study = tqc_jax.Study.of({"name": "bar", "load": load, "phase": [bar]})
    model = tqc_jax.parametrize(np.zeros((1, 1, 1), np.uint8), study, "bar.hardening.1.0,heat.tqc")

    def rise(values):
        curves = model(values)
        return curves.temperature_rise_k[-1], curves

    slopes, curves = jax.jit(jax.vmap(jax.jacfwd(rise, has_aux=True)))(
        np.array([[400, 0.9], [280, 0.9]])
    )
    # p = 1/(σ₁ − 200), and ΔT = β·250 MPa·p/(4 MPa/K).
    assert curves.temperature_rise_k[0, -1] == pytest.approx(0.9 * 62.5 / 200, rel=1e-3)
    assert slopes[0] == pytest.approx(np.array([-0.9 * 62.5 / 200**2, 62.5 / 200]), rel=1e-3)
    round_off = 20 * 2.0**-23  # float32's, of two sums over twenty steps
    assert curves.hot_spot_rise_k[0] == pytest.approx(curves.temperature_rise_k[0, -1], round_off)
    assert curves.converged.tolist() == [True, False]
    assert curves.stress_mpa[1, :3] == pytest.approx(np.array([75, 150, 225]))
    assert np.isnan([curves.stress_mpa[1, 3], curves.hot_spot_rise_k[1], *slopes[1]]).all()


def test_a_grid_large_enough_for_every_kernel_and_for_threads_has_the_gradient_too():
    study = tqc_jax.load_study("paper").replace(
        microstructure={"shape": [36, 32, 32]}, load={"increments": 2}
    )
    model = tqc_jax.parametrize(tqc_jax.generate(study), study, "soft.youngs_modulus_mpa")
    slope = jax.jit(jax.grad(lambda x: model(x).temperature_rise_k[-1]))(model.values)
    low, high = (
        tqc_jax.solve(tqc_jax.generate(study), model.study(factor * model.values))
        for factor in (0.98, 1.02)
    )
    change = high.temperature_rise_k[-1] - low.temperature_rise_k[-1]
    assert 0.04 * model.values @ slope == pytest.approx(change, rel=5e-3)


def test_curves_can_be_traced_in_either_precision_after_the_other():
    def shear(components):
        records = SimpleNamespace(mean=SimpleNamespace(strain=components))
        return Outcome(records, None).strain[0, 0, 1]

    traced = [jax.jit(partial(shear)) for _ in range(3)]
    for function, wide in zip(traced, (False, True, False), strict=True):
        with jax.enable_x64(wide):
            found = function(np.ones((1, 6))).item()
        assert found == pytest.approx(0.5**0.5, rel=1e-15 if wide else 1e-7, abs=0)


def test_a_short_name_means_every_number_below_it_once():
    model = tqc_jax.parametrize(
        IMAGE, "dual-phase", ["ferrite.hardening", "heat.tqc", "phase.0.hardening.n"]
    )
    assert dict(zip(model.names, model.values, strict=True)) == {
        "ferrite.hardening.a_mpa": 280,
        "ferrite.hardening.b_mpa": 520,
        "ferrite.hardening.n": 0.35,
        "heat.tqc": 0.9,
    }
    with pytest.raises(InputError, match="one value for each"):
        model([1.0])


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["ferrite.hardening.b"], "ferrite.hardening.b_mpa"),
        (["ferrite.backstress"], "needs a value"),
        (["load.strain"], "no number of a phase"),
        (["pearlite"], "no section or phase"),
        ([], "at least one"),
    ],
)
def test_a_name_that_is_no_parameter_is_refused(names, cause):
    with pytest.raises(InputError, match=cause):
        tqc_jax.parametrize(IMAGE, "dual-phase", names)


def test_a_float64_study_is_not_differentiated_in_float32():
    study = tqc_jax.load_study("paper").replace(solver={"precision": "float64"})
    model = tqc_jax.parametrize(IMAGE, study, "heat.tqc")
    with pytest.raises(InputError, match="jax_enable_x64"):
        jax.grad(lambda values: model(values).stress_mpa[-1])(model.values)
