import json
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pytest

import tqc_jax
from fem.laws import Isotropic, Response, State
from fem.tensors import von_mises
from tqc_jax import InputError, load_study, properties

PAPER = load_study("paper").replace(
    soft={"conductivity_w_m_k": 10.0}, hard={"conductivity_w_m_k": 100.0}
)
POROUS = PAPER.replace(phase=[PAPER.phase[0], {"name": "pore", "void": True}])
LAYERS = np.broadcast_to([1, 0, 0], (5, 4, 3))


def test_a_laminate_has_the_means_of_its_layers():
    found, (μ, k) = properties(LAYERS, PAPER), np.array([[5e5, 5e4, 5e4], [100, 10, 10]])
    μ = μ / 2.66
    in_series = [1 / np.mean(1 / own) for own in (μ * 2 * 0.67 / 0.34, μ, k)]
    np.testing.assert_allclose(
        np.diag(found.stiffness_mpa)[2:], [in_series[0], μ.mean(), *[in_series[1]] * 2], rtol=1e-5
    )
    np.testing.assert_allclose(found.conductivity_w_m_k, np.diag([40, 40, in_series[2]]), atol=1e-4)


@pytest.mark.parametrize("plane", ["xx,yy", "ZZ, xy"])
def test_a_uniform_cell_yields_as_von_mises(image, plane):
    surface = properties(0 * image, PAPER, yield_surface=plane).yield_surface
    for (a, b), strength in ((surface.initial_mpa.T, 40), (surface.offset_mpa.T, 55)):
        mises = np.sqrt(a * a + (b * b - a * b if plane == "xx,yy" else 3 * b * b))
        np.testing.assert_allclose(mises, strength, rtol=2e-3)


def test_a_law_that_yields_at_once_has_an_offset_surface(image):
    study = load_study("dual-phase").replace({"ferrite.hardening.a_mpa": 0.0})
    surface = properties(0 * image, study, yield_surface="xx,yy").yield_surface
    np.testing.assert_allclose(surface.initial_mpa, 0)
    rate_factor = 1 + 0.03 * np.log(950)
    assert surface.offset_mpa[0, 0] == pytest.approx(520 * 0.002**0.35 * rate_factor, rel=0.005)


def test_the_offset_surface_meets_a_tensile_test(image):
    found = properties(image, PAPER, yield_surface=("xx", "yy"))
    pulled = tqc_jax.solve(image, PAPER.replace(load={"increments": 100}))
    offset = pulled.strain - pulled.stress_mpa * np.linalg.inv(found.stiffness_mpa)[0, 0]
    surface = found.yield_surface
    expected = np.interp(0.002, offset, pulled.stress_mpa)
    np.testing.assert_allclose(surface.offset_mpa[0], [expected, 0], rtol=2e-3)
    first = np.flatnonzero(pulled.plastic_work_j)[0]
    assert pulled.stress_mpa[first - 1] < surface.initial_mpa[0, 0] < pulled.stress_mpa[first]


def test_nothing_crosses_a_layer_of_pores():
    found = properties(LAYERS, POROUS, yield_surface="xx,zz")
    np.testing.assert_allclose(found.stiffness_mpa[[2, 4, 5]], 0, atol=0.5)
    np.testing.assert_allclose(found.conductivity_w_m_k, np.diag([20, 20, 0]) / 3, atol=1e-4)
    np.testing.assert_allclose(
        found.yield_surface.initial_mpa[:2], [[80 / 3, 0], [0, 0]], rtol=1e-3
    )


@pytest.mark.parametrize("plane", ["xx", "xx,xx", "xx,ab", "xx,yy,zz", 3])
def test_a_plane_is_two_components(image, plane):
    with pytest.raises(InputError, match="two of"):
        properties(image, PAPER, yield_surface=plane)


def test_the_command_prints_and_draws(tqc, image, tmp_path):
    np.save(tmp_path / "a.npy", 0 * image)
    for more in ([], ["--yield-surface", "xx,xy"]):
        result = tqc(
            "properties", tmp_path / "a.npy", "--json", "--plot", tmp_path / "a.svg", *more
        )
        printed = json.loads(result.stdout)
        assert printed["stiffness_mpa"][3][3] == pytest.approx(5e4 / 2.66, rel=1e-5)
        assert ("first yield" in (tmp_path / "a.svg").read_text()) == bool(more)
    assert printed["yield_surface"]["initial_mpa"][0] == pytest.approx([40, 0], rel=1e-5)
    assert "stiffness in MPa" in tqc("properties", tmp_path / "a.npy").stdout


class DruckerPrager(NamedTuple):
    """Yields where q + friction·tr σ = strength, and flows at constant volume."""

    elasticity: Isotropic
    strength: float
    friction: float

    def initial(self):
        return ()

    def stiffness(self):
        return self.elasticity.stiffness()

    def utilisation(self, stress, temperature):
        return (von_mises(stress) + self.friction * 3**0.5 * stress[5]) / self.strength

    def update(self, state, strain, time, temperature):
        moduli = self.elasticity.moduli
        trial = state.stress + moduli * strain
        excess = jnp.maximum(self.utilisation(trial, temperature) - 1, 0) * self.strength
        p = excess / (1.5 * moduli[0])
        flow = jnp.append(1.5 * p * trial[:5] / von_mises(trial), 0)
        stress = trial - moduli * flow
        return Response(State(stress, state.plastic_strain + p), flow, work=stress @ flow)


def test_a_law_that_feels_pressure_is_stronger_in_compression():
    law = DruckerPrager(Isotropic(2e5, 0.3), 300.0, 0.1)
    study = PAPER.replace(phase=[PAPER.phase[0]], heat={"tqc_slope": 0}).replace(soft={"law": law})
    surface = properties(np.zeros((1, 1, 1), int), study, yield_surface="xx,yy").yield_surface
    for points in (surface.initial_mpa, surface.offset_mpa):
        np.testing.assert_allclose(points[[0, 24], 0], [300 / 1.1, -300 / 0.9], rtol=2e-3)
