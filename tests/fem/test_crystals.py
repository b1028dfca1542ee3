"""Single crystals and aggregates, at finite strain."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import tqc_jax
from fem.laws.lattices import Systems
from tqc_jax import solve
from tqc_jax.images import Cell
from tqc_jax.images.orientations import from_euler

FCC = Systems("fcc", (0,)).schmid
# Next to no hardening or dependence on the rate: slip starts and stays at 40 MPa.
IDEAL = {"initial_mpa": [40.0], "hardening_mpa": 0.0, "rate_exponent": 200.0}


def oriented(grains, orientations, phase=None):
    phase = 0 * grains if phase is None else phase
    return Cell(phase.astype(np.uint8), (0.01,) * 3, grain=grains, orientations=orientations)


def single(g):
    return oriented(np.zeros((2, 2, 2), int), g[None])


def schmid_factor(g):
    return np.abs(g[:, 0] @ FCC @ g[:, 0]).max()


def pulled(study, strain, increments=20, **crystal):
    load = {"strain": [strain], "increments": increments, "strain_rate_per_s": 1e-3}
    return study.replace(load=load, metal={"crystal": crystal})


@pytest.mark.parametrize("seed", range(4))
def test_a_single_crystal_obeys_schmids_law(case, seed):
    g = Rotation.random(None, seed).as_matrix()
    result = solve(single(g), pulled(case("crystal-single")[1], 0.003, **IDEAL))
    m = schmid_factor(g)
    assert result.stress_mpa[-1] == pytest.approx(40 / m * (1 / m) ** (1 / 200), rel=0.005)


def test_an_equivalent_orientation_gives_the_same_result(case, assert_same):
    g, study = Rotation.random(None, 0).as_matrix(), pulled(case("crystal-single")[1], 0.1)
    plain = solve(single(g), study)
    for symmetry in Rotation.create_group("O").as_matrix()[1::5]:
        assert_same(solve(single(symmetry @ g), study), plain)


def test_single_slip_turns_the_slip_direction_towards_the_load(case):
    """Schmid and Boas: sin λ falls as 1/stretch, for the fibre that first lay along the load."""
    g = Rotation.align_vectors([[1, 2, 3]], [[1, 0, 0]])[0].as_matrix()
    result = solve(single(g), pulled(case("crystal-single")[1], 0.05, **IDEAL), fields=True)
    system = FCC[np.abs(g[:, 0] @ FCC @ g[:, 0]).argmax()]
    direction = np.linalg.svd(system)[0][:, 0]
    fibre = (
        from_euler(result.fields["euler_angles_deg"][0, 0, 0])
        @ result.deformation_gradient[-1, :, 0]
    )
    before, after = (np.linalg.norm(np.cross(v, direction)) for v in (g[:, 0], fibre))
    assert after == pytest.approx(before, rel=1e-3)
    slip = result.plastic_work_j[-1] * 1e3 / np.prod(result.size_mm) / 40
    np.testing.assert_allclose(result.fields["total_slip"], slip, rtol=0.01)


def test_a_random_aggregate_lies_between_sachs_and_taylor(case):
    grains, study = case("crystal-grains")
    grains = np.arange(grains.size).reshape(grains.shape)
    orientations = Rotation.random(grains.size, 0).as_matrix()
    result = solve(oriented(grains, orientations), pulled(study, 0.01, **IDEAL))
    sachs = np.mean([1 / schmid_factor(g) for g in orientations])
    assert sachs == pytest.approx(2.238, abs=0.04)
    assert 1.05 * sachs < result.stress_mpa[-1] / 40 < 0.95 * 3.067


def test_an_exponent_of_100_bears_30_percent_by_default(case, external_work_j):
    grains, study = case("crystal-grains")
    study = pulled(study, -0.3, rate_exponent=100.0)
    found, fine = solve(grains, study), solve(grains, study.replace(load={"increments": 100}))
    np.testing.assert_allclose(found.stress_mpa, fine.stress_mpa[4::5], rtol=0.01)
    assert fine.plastic_work_j[-1] == pytest.approx(external_work_j(fine), rel=0.015)


def test_the_one_point_element_is_near_a_refined_mesh(case):
    """A coarse cell, tiled, beside the same cell refined. Both have one shape, and compile once."""
    grains, study = case("crystal-16")
    grains = grains[::2, ::2, ::2]
    coarse = solve(np.tile(grains, (2, 2, 2)), study)
    fine = solve(grains.repeat(2, 0).repeat(2, 1).repeat(2, 2), study)
    np.testing.assert_allclose(coarse.stress_mpa, fine.stress_mpa, rtol=0.02)


def test_lattices_mix_with_von_mises_and_pores(external_work_j):
    copper, steel = (tqc_jax.load_study(name) for name in ("copper", "dual-phase"))
    strengths = {"initial_mpa": [90, 100], "saturation_mpa": [200, 220]}
    hexagonal = {
        "lattice": "hcp",
        "c_over_a": 1.587,
        "stiffness_mpa": {"c11": 162400, "c12": 92000, "c44": 46700, "c13": 69000, "c33": 180700},
        "initial_mpa": [120, 90, 0, 250],
        "saturation_mpa": [300, 250, 0, 500],
    }
    keys = copper.phase[0].model_dump() | {"stored_share": 0.5}
    phases = [
        keys | {"name": "bcc", "crystal": keys["crystal"] | strengths | {"lattice": "bcc"}},
        keys | {"name": "hcp", "crystal": keys["crystal"] | hexagonal},
        steel.phase[0],
        {"name": "pore", "void": True},
    ]
    steps = [{"strain": {"xx": end}, "increments": 40} for end in (-0.005, -0.1)]
    study = copper.replace(phase=phases, load={"step": steps}, microstructure={"grains": None})
    phase = np.random.default_rng(0).choice(4, (5, 4, 3), p=[0.4, 0.3, 0.2, 0.1])
    cell = oriented(np.arange(60).reshape(5, 4, 3), Rotation.random(60, 0).as_matrix(), phase)
    result = solve(cell, study, fields=True, energy=True)
    assert (result.phase_work_j[-1, :3] > 0).all() and result.phase_work_j[-1, 3] == 0
    internal = result.plastic_work_j[-1] + result.elastic_energy_j[-1]
    assert internal == pytest.approx(external_work_j(result), rel=0.01)
    assert 'solved with solver.element = "bbar"' in result.notes[0]
    assert result.grain_work_j.sum() == pytest.approx(result.phase_work_j[-1, :2].sum(), rel=1e-5)
    np.testing.assert_array_equal(result.fields["total_slip"] > 0, phase < 2)
    np.testing.assert_array_equal(result.fields["grain"] >= 0, phase < 2)
    assert 0.1 * result.phase_work_j[-1, 2] < result.stored_energy_j[-1]
