"""Von Mises plasticity at a point. Along one deviator it is a bar of modulus 3μ."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from scipy.integrate import quad, solve_ivp
from scipy.optimize import brentq

from fem.laws import Isotropic, State
from fem.laws.curves import Logarithmic, Melting, Perzyna, PowerLaw, Table, Voce
from fem.laws.j2 import J2
from fem.laws.protocol import linearised
from fem.problem import cast

STEEL = Isotropic(2e5, 0.3)
MODULUS = 3 * STEEL.shear_modulus
STEPS = 400
RAMP = np.arange(1, STEPS + 1) / STEPS
PLATEAU = np.array([(300, 0), (300, 0.004), (380, 0.005), (450, 0.007), (460, 0.012)])
MANY_ROWS = np.array([(100 + 50 * np.sqrt(i), 0.0003 * i) for i in range(40)])
# Short tables are scanned, and long ones bisected.
HARDENINGS = {
    "short table": (Table.of(PLATEAU, 5), lambda p: np.interp(p, *PLATEAU.T[::-1])),
    "long table": (Table.of(MANY_ROWS, 40), lambda p: np.interp(p, *MANY_ROWS.T[::-1])),
    "voce": (Voce(300.0, 100.0, 80.0), lambda p: 400 - 100 * np.exp(-80 * p)),
    "softening voce": (Voce(300.0, -100.0, 80.0), lambda p: 200 + 100 * np.exp(-80 * p)),
    "swift": (PowerLaw(0.0, 700.0, 0.004, 0.2), lambda p: 700 * (0.004 + p) ** 0.2),
    "johnson-cook": (PowerLaw(792.0, 510.0, 0.0, 0.26), lambda p: 792 + 510 * p**0.26),
    "hollomon": (PowerLaw(0.0, 700.0, 0.0, 0.1), lambda p: 700 * p**0.1),
}
PERFECT = Voce(200.0, 0.0, 1.0)
CHABOCHE = J2(STEEL, PERFECT, np.array([[20000.0, 200.0], [2000.0, 10.0]]))
VISCOUS = J2(STEEL, PERFECT, rate=Perzyna(1000.0, 2.0))
HOT = J2(
    STEEL,
    HARDENINGS["johnson-cook"][0],
    rate=Logarithmic(0.014, 1.0),
    softening=Melting(1.03, 1793.0, 293.15),
)


class Curves(NamedTuple):
    stress: np.ndarray
    plastic_strain: np.ndarray  # with its sign
    work: np.ndarray
    stored: np.ndarray


def drive(law, targets, by_stress=False, time=1.0, temperature=293.15, dtype=np.float64):
    """The curves along some equivalent strains or stresses."""
    values = cast((law, targets, np.broadcast_to(time, STEPS), temperature), dtype)
    stress, *steps = map(np.asarray, _drive(*values, by_stress))
    return Curves(stress, *np.cumsum(steps, 1, float))


@jax.jit
def _drive(law, targets, times, temperature, by_stress):
    unit, root = jnp.eye(6, dtype=targets.dtype)[0], 1.5**0.5

    def step(state, given):
        target, change, time = given

        def improve(_, last):
            response = law.update(state, root * last[0] * unit, time, temperature)
            miss = target - root * response.state.stress[0]
            return last[0] + miss / (1.5 * response.tangent(unit)[0]), response

        guess = jnp.where(by_stress, change / MODULUS, change)
        blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(improve, 0, (guess,))[1])
        new = lax.fori_loop(0, jnp.where(by_stress, 40, 1), improve, (guess, blank))[1]
        return new.state, (root * new.state.stress[0], new.flow[0] / root, new.work, new.stored)

    start = State(0 * unit, 0 * unit[0], law.initial().astype(unit.dtype))
    return lax.scan(step, start, (targets, jnp.diff(targets, prepend=0), times))[1]


def cycles(low, high):
    """Twenty cycles, each of ten steps up and ten down."""
    return np.tile([*np.linspace(low, high, 11)[1:], *np.linspace(high, low, 11)[1:]], 20)


@pytest.mark.parametrize("name", HARDENINGS)
def test_a_hardening_law_follows_its_curve_and_its_area(name):
    hardening, curve = HARDENINGS[name]
    strains = 0.05 * RAMP**3  # from steps of 1e-9 to steps across several rows
    found = drive(J2(STEEL, hardening, stored_share=0.4), strains)
    for i in (0, 20, 120, 160, 200, 250, 399):
        ε = strains[i]
        p = 0.0
        if MODULUS * ε > curve(0):
            p = brentq(lambda p, ε=ε: curve(p) - MODULUS * (ε - p), 0, ε, xtol=1e-18)
        kinks = [x for x in (*PLATEAU[:, 1], *MANY_ROWS[:, 1]) if 0 < x < p]
        area = quad(curve, 0, p, points=kinks or None, limit=500)[0]
        assert found.stress[i] == pytest.approx(MODULUS * (ε - p), rel=1e-9)
        assert found.work[i] == pytest.approx(area, rel=1e-7, abs=1e-12)
        assert found.stored[i] == pytest.approx(0.4 * (area - curve(0) * p), rel=1e-7, abs=1e-12)


@pytest.mark.parametrize("name", ["johnson-cook", "hollomon"])
def test_an_infinite_initial_slope_does_no_harm_in_float32(name):
    law = J2(STEEL, HARDENINGS[name][0])
    strains = 792 / MODULUS * (name == "johnson-cook") + 0.5 * RAMP**4
    rough, exact = drive(law, strains, dtype=np.float32), drive(law, strains)
    np.testing.assert_allclose(rough.stress, exact.stress, rtol=1e-5)
    np.testing.assert_allclose(rough.work, exact.work, atol=1e-5 * exact.work[-1])


def test_backstresses_saturate_and_store_their_energy():
    found, (C, γ) = drive(CHABOCHE, 0.05 * RAMP), CHABOCHE.backstress.T
    p = found.plastic_strain
    X, flowing = C / γ * (1 - np.exp(-γ * p[:, None])), p > 0
    np.testing.assert_allclose(found.stress[flowing], 200 + X[flowing].sum(1))
    np.testing.assert_allclose(found.stored, (X**2 / (2 * C)).sum(1))
    np.testing.assert_allclose(found.work, 200 * p + ((C * p[:, None] - X) / γ).sum(1))


def test_a_stabilised_loop_has_the_amplitude_of_tanh():
    found, (C, γ) = drive(CHABOCHE, cycles(-0.03, 0.03)), CHABOCHE.backstress.T
    amplitude = np.ptp(found.plastic_strain[-20:]) / 2
    expected = 200 + np.sum(C / γ * np.tanh(γ * amplitude))
    assert found.stress[-11] == pytest.approx(expected, rel=1e-8)
    assert found.stress[-1] == pytest.approx(-expected, rel=1e-8)
    assert found.stored[-1] == pytest.approx(found.stored[-21], rel=1e-7)


@pytest.mark.parametrize(("low", "high"), [(-220.0, 280.0), (-280.0, 220.0), (-250.0, 250.0)])
def test_ratcheting_advances_by_its_closed_form(low, high):
    """δεp = 1/γ·ln((X∞² − Xmin²)/(X∞² − Xmax²)): Lemaitre & Chaboche, section 5.4.4."""
    law = CHABOCHE._replace(backstress=np.array([[20000.0, 200.0], [0.0, 0.0]]))
    found = drive(law, cycles(low, high), by_stress=True)
    expected = np.log((100**2 - (low + 200) ** 2) / (100**2 - (high - 200) ** 2)) / 200
    np.testing.assert_allclose(np.diff(found.plastic_strain[19::20]), expected, atol=1e-10)


def test_a_linear_backstress_yields_again_twice_the_yield_stress_lower():
    law = CHABOCHE._replace(backstress=np.array([[8000.0, 0.0], [0.0, 0.0]]))
    found = drive(law, 0.02 - 0.02 * abs(2 * RAMP - 1))
    flowing = np.diff(found.plastic_strain, prepend=0)
    flowing = np.sign(flowing) * (abs(flowing) > 1e-12)
    assert set(flowing) == {-1, 0, 1}
    excess = found.stress - 8000 * found.plastic_strain
    np.testing.assert_allclose(excess[flowing != 0], 200 * flowing[flowing != 0])


@pytest.mark.parametrize(
    ("exponent", "overstress"),
    [
        (1.0, lambda t: 300 * np.exp(-MODULUS / 1e3 * t)),
        (2.0, lambda t: 1 / (1 / 300 + MODULUS / 1e6 * t)),
    ],
)
def test_relaxation_follows_its_closed_form(exponent, overstress):
    law, times = VISCOUS._replace(rate=Perzyna(1000.0, exponent)), np.full(STEPS, 5e-5)
    times[0] = 1e-15
    found = drive(law, np.full(STEPS, 500 / MODULUS), time=times)
    np.testing.assert_allclose(found.stress, 200 + overstress(times.cumsum()), atol=0.7)


def test_creep_is_steady_without_hardening_and_stops_with_it():
    found = drive(VISCOUS, np.full(STEPS, 230.0), by_stress=True, time=0.1)
    np.testing.assert_allclose(np.diff(found.plastic_strain), 0.1 * (30 / 1000) ** 2)
    np.testing.assert_allclose(found.work, 230 * found.plastic_strain)

    law = VISCOUS._replace(hardening=Voce(200.0, 100.0, 80.0), rate=Perzyna(1000.0, 1.0))
    found = drive(law, np.full(STEPS, 230.0), by_stress=True, time=0.1)
    assert found.plastic_strain[-1] == pytest.approx(-np.log(0.7) / 80)


@pytest.mark.parametrize(("rate", "temperature"), [(1e-3, 200), (1e3, 293.15), (5e3, 900)])
def test_johnson_and_cooks_factors_multiply(rate, temperature):
    found = drive(HOT, 0.4 * RAMP, time=1e-3 / rate, temperature=float(temperature))
    p, speed = found.plastic_strain[-1], np.diff(found.plastic_strain)[-1] * rate / 1e-3
    softening = 1 - max((temperature - 293.15) / (1793 - 293.15), 0) ** 1.03
    expected = (792 + 510 * p**0.26) * (1 + 0.014 * np.log(max(speed, 1))) * softening
    assert found.stress[-1] == pytest.approx(expected, rel=1e-9)


def test_a_molten_point_carries_no_stress():
    found = drive(HOT, 0.4 * RAMP, time=1e-6, temperature=1900.0)
    np.testing.assert_allclose([found.stress, found.work], 0, atol=1e-9)


def test_a_backstress_turns_with_the_load():
    """A circle in the plane of two deviators, against the law's differential equations."""
    (C, γ), μ, count = (20000.0, 200.0), STEEL.shear_modulus, 4000
    law = J2(STEEL, PERFECT, np.array([[C, γ]]))

    def velocity(t):
        return 0.02 * np.array([np.cos(3 * t), np.sin(3 * t)])

    def rates(t, y):
        n = (y[:2] - y[2:]) / np.linalg.norm(y[:2] - y[2:])
        recall = γ * (2 / 3) ** 0.5 * y[2:]
        flow = 2 * μ * n @ velocity(t) / (2 * μ + 2 / 3 * C - n @ recall)
        return [*2 * μ * (velocity(t) - flow * n), *flow * (2 / 3 * C * n - recall)]

    def step(state, strain):
        return law.update(state, jnp.pad(strain, (0, 4)), 1.0, 293.15).state, None

    start = np.pad([200 * (2 / 3) ** 0.5], (0, 5))
    steps = velocity((np.arange(count) + 0.5) / count).T / count
    end = lax.scan(step, State(start, np.zeros(()), law.initial()), steps)[0]
    exact = solve_ivp(rates, (0, 1), start[:4], rtol=1e-9).y[:, -1]
    np.testing.assert_allclose([*end.stress[:2], *end.internal[0, :2]], exact, atol=0.1)


@jax.jit
def _derivatives(law, first, second, change):
    """The law's own tangent, its derivative, and a central difference."""
    conditions = jnp.asarray(1e-3), jnp.asarray(400.0)
    state = law.update(State(jnp.zeros(6), jnp.zeros(()), law.initial()), first, *conditions).state

    def stress(strain):
        return law.update(state, strain, *conditions).state.stress

    own = linearised(law, state, second, *conditions).tangent(change)
    ends, slopes = jax.vmap(lambda h: jax.jvp(stress, (second + h * change,), (change,)))(
        jnp.array([-1e-8, 0, 1e-8])
    )
    return own, slopes[1], (ends[2] - ends[0]) / 2e-8


@pytest.mark.parametrize(
    ("law", "exact"),
    [
        (J2(STEEL, HARDENINGS["short table"][0]), True),
        (CHABOCHE._replace(backstress=np.array([[8000.0, 0.0], [500.0, 0.0]])), True),
        (CHABOCHE, False),  # The true tangent is unsymmetric.
        (HOT, False),  # The share of a step that lies past yield moves with the strain.
    ],
)
def test_tangents_equal_finite_differences(law, exact):
    random = np.random.default_rng(0)
    for size in (1e-4, 1e-3, 3e-3, 1e-2):
        first, second, change = random.normal(size=(3, 6))
        own, derivative, difference = _derivatives(law, size * first, size * second, change)
        scale = np.abs(difference).max()
        np.testing.assert_allclose(derivative, difference, atol=1e-6 * scale)
        np.testing.assert_allclose(own, difference, atol=(1e-5 if exact else 0.02) * scale)


def test_a_hot_metal_stores_no_more_than_its_share_of_the_work():
    copper = J2(STEEL, PowerLaw(90.0, 292.0, 0.0, 0.31), softening=Melting(1.09, 1356.0, 293.15))
    found = drive(copper._replace(stored_share=0.5), 0.3 * RAMP, temperature=1100.0)
    softened = 1 - ((1100 - 293.15) / (1356 - 293.15)) ** 1.09

    def storing(p):
        return 0.5 * min(292 * p**0.31, softened * (90 + 292 * p**0.31))

    assert found.stored[-1] == pytest.approx(quad(storing, 0, found.plastic_strain[-1])[0], 1e-3)
    assert (np.diff(found.work - found.stored) > 0).all()
