"""Invariants and closed forms of whole cells, under every kind of control."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq

from fem.tensors import COMPONENTS
from tqc_jax import solve

seeds = st.integers(0, 2**16)


@given(seeds, st.tuples(*[st.integers(0, 4)] * 3))
def test_a_periodic_shift_changes_nothing(paper, image, assert_same, seed, shift):
    assert_same(solve(np.roll(image(seed), shift, (0, 1, 2)), paper), solve(image(seed), paper))


@pytest.mark.parametrize("component", ["xx", "yz"])
def test_the_loads_symmetries_change_nothing(reference_case, equivalents, assert_same, component):
    cell, study, _ = reference_case("load-reversal")
    study = study.replace(load={"component": component, "increments": 2})
    plain = solve(cell, study)
    for turned in equivalents(cell, component):
        assert_same(solve(turned, study), plain)


def test_tiling_multiplies_the_work(reference_case, image, assert_same):
    study, cell = reference_case("load-reversal")[1], image()[:2, :2, :2]
    assert_same(*(solve(np.tile(cell, (n, n, n)), study) for n in (6, 5)), work=1.2**3)


@pytest.mark.parametrize("factor", [1e-6, 1e-3, 10])
def test_scaling_all_stresses_scales_the_result(paper, image, assert_same, factor):
    scaled = {
        phase.name: {
            "youngs_modulus_mpa": factor * phase.youngs_modulus_mpa,
            "hardening": np.multiply(phase.hardening, [factor, 1]),
        }
        for phase in paper.phase
    }
    assert_same(solve(image(), paper.replace(scaled)), solve(image(), paper), factor, factor)


@given(seeds, st.sampled_from(COMPONENTS))
def test_compression_mirrors_tension(paper, image, assert_same, seed, component):
    study = paper.replace(load={"component": component})
    compressed = solve(image(seed), study.replace(load={"strain": [-0.006]}))
    assert_same(compressed, solve(image(seed), study), stress=-1)


def test_a_sheared_laminate_matches_its_closed_form(paper, layers):
    """The layers carry one shear stress τ, and ε = τ/2μ + √3·p/2 in each."""
    result = solve(layers, paper.replace(load={"component": "xz", "strain": [0.05]}))
    compliances = np.array([1.33 / phase.youngs_modulus_mpa for phase in paper.phase])

    def plastic(τ):
        return np.array([np.interp(3**0.5 * τ, *np.transpose(p.hardening)) for p in paper.phase])

    def strain(τ):
        return (τ * compliances + 3**0.5 / 2 * plastic(τ)) @ [2 / 3, 1 / 3]

    stress = [brentq(lambda τ, ε=ε: strain(τ) - ε, 0, 83) for ε in result.strain]
    np.testing.assert_allclose(result.stress_mpa, stress, atol=1e-4 * stress[-1])
    paths = np.linspace(0, plastic(stress[-1]), 10_001).T
    areas = [
        np.trapezoid(np.interp(path, *np.transpose(phase.hardening)[::-1]), path)
        for phase, path in zip(paper.phase, paths, strict=True)
    ]
    np.testing.assert_allclose(
        result.phase_work_j[-1],
        np.multiply(areas, [0.04, 0.02]),
        atol=1e-4 * result.plastic_work_j[-1],
    )


def test_external_work_becomes_elastic_plus_plastic_as_steps_shrink(paper, image, external_work_j):
    steps = [{"strain": {"xx": 0.006}}, {"strain": {"xy": 0.004}, "stress_mpa": {"zz": -40}}]
    gaps = []
    for increments in (4, 16, 256):
        study = paper.replace(load={"step": steps, "increments": increments})
        result = solve(image(), study, energy=True)
        internal = result.elastic_energy_j[-1] + result.plastic_work_j[-1]
        gaps.append(abs(external_work_j(result) / internal - 1))
    assert gaps[0] > gaps[1] > gaps[2]
    assert gaps[2] < 1e-3


def test_a_cell_cut_in_two_carries_no_stress(paper, porous, layers):
    result = solve(layers, porous(paper).replace(load={"component": "zz"}))
    assert np.abs(result.stress_mpa).max() < 1e-4
    assert not result.plastic_work_j.any()


def test_stress_control_retraces_strain_control(paper, image, assert_same):
    pulled = solve(image(), paper.replace(load={"strain": [0.006, -0.003]}))
    steps = [{"stress_mpa": {"xx": σ}, "increments": 1} for σ in pulled.stress_mpa]
    loaded = solve(image(), paper.replace(load={"step": steps}))
    assert_same(loaded, pulled, tolerance=1e-3)
    np.testing.assert_allclose(loaded.strain_tensor, pulled.strain_tensor, atol=1e-3 * 0.006)


@pytest.mark.parametrize(
    "stresses", [{"xx": 70, "yy": 70}, {"xx": 50, "yy": -20, "zz": 5, "xz": 25}, {"yz": -40}]
)
def test_a_proportional_stress_gives_henckys_strain(paper, image, stresses):
    result = solve(0 * image(), paper.replace(load={"step": [{"stress_mpa": stresses}]}))
    σ = np.array([[stresses.get(i + j, stresses.get(j + i, 0)) for j in "xyz"] for i in "xyz"])
    s = σ - np.trace(σ) / 3 * np.eye(3)
    q = np.sqrt(1.5 * np.sum(s * s))
    p = np.interp(q, *np.transpose(paper.phase[0].hardening))
    expected = (1.33 * σ - 0.33 * np.trace(σ) * np.eye(3)) / 5e4 + 1.5 * p * s / q
    np.testing.assert_allclose(result.stress_tensor_mpa[-1], σ, atol=1e-4)
    np.testing.assert_allclose(result.strain_tensor[-1], expected, atol=1e-4 * abs(expected).max())


def test_a_hold_changes_nothing_and_unloading_is_elastic(paper, image):
    steps = [{}, *[{"strain": {"xx": 0.004, "yy": 0.004}}] * 2, {}, {}]
    result = solve(0 * image(), paper.replace(load={"step": steps, "increments": 2}))
    σ, ε = result.stress_mpa, result.strain
    assert not result.stress_tensor_mpa[:2].any()
    np.testing.assert_allclose(σ[3:], σ[3] * np.array([1, 1, 1, 0.5, 0, 0, 0]), atol=1e-4 * σ[3])
    np.testing.assert_allclose(result.plastic_work_j[3:], result.plastic_work_j[3], rtol=1e-4)
    np.testing.assert_allclose(ε[7:], 0.004 - 0.67 * σ[3] / 5e4, rtol=1e-4)


def test_a_cell_ratchets_as_a_point_does(case):
    cell, study = case("kinematic")
    steps = [{"stress_mpa": {"xx": 280}}, {"stress_mpa": {"xx": -220}}]
    study = study.replace(
        load={"step": steps, "cycles": 4, "increments": 5},
        phase0={"hardening": [[200, 0], [200, 1]], "backstress": [[20000, 200]]},
    )
    expected = np.log((100**2 - 20**2) / (100**2 - 80**2)) / 200
    np.testing.assert_allclose(np.diff(solve(0 * cell, study).strain[9::10]), expected, rtol=1e-3)


def test_a_cell_creeps_under_a_held_stress(case):
    cell, study = case("rate")
    steps = [{"stress_mpa": {"xx": 230}, "duration_s": time} for time in (1e-3, 10)]
    study = study.replace(
        load={"step": steps, "increments": 5}, phase0={"hardening": [[200, 0], [200, 1]]}
    )
    result = solve(0 * cell, study)
    rates = np.diff(result.strain[4:]) / np.diff(result.time_s[4:])
    np.testing.assert_allclose(rates, (30 / 1000) ** 2, rtol=1e-3)


def test_phases_mix_their_laws_with_pores(paper, linear):
    """Layers along a shear share their strain, so each adds what it does alone."""
    soft = paper.phase[0].model_dump()
    laws = [
        {"hardening": linear(50, 2000)},
        {"hardening": {"law": "swift", "k_mpa": 300, "p0": 0, "n": 0.2}},
        {"hardening": None},
    ]
    phases = [*(soft | law for law in laws), {"name": "pore", "void": True}]
    study = paper.replace(phase=phases, load={"component": "xy"})
    result = solve(np.broadcast_to([0, 3, 1, 2], (2, 2, 4)), study)
    modulus, strain = 1.5 * 5e4 / 1.33, 0.006 * 2 / 3**0.5
    flows = [
        brentq(lambda p, curve=curve: curve(p) - modulus * (strain - p), 0, 1)
        for curve in (lambda p: 50 + 2000 * p, lambda p: 300 * p**0.2)
    ]
    areas = [50 * flows[0] + 1000 * flows[0] ** 2, 300 / 1.2 * flows[1] ** 1.2, 0, 0]
    expected = modulus * (3 * strain - sum(flows)) / 4 / 3**0.5
    assert result.stress_mpa[-1] == pytest.approx(expected, rel=1e-4)
    np.testing.assert_allclose(result.phase_work_j[-1], 4e-3 * np.array(areas), rtol=1e-4)
