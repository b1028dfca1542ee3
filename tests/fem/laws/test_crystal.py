"""Lattices, and crystal plasticity at a point, in the crystal's frame and at small strain."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

from fem.laws import State
from fem.laws.crystal import Crystal, Saturating
from fem.laws.curves import Table
from fem.laws.lattices import Systems, moduli
from fem.tensors import BASIS

COPPER = moduli(168400, 121400, 75400)
TITANIUM = moduli(162400, 92000, 46700, 69000, 180700)
LATTICES = {
    "fcc": (Systems("fcc", (0,)), COPPER, "O"),
    "bcc": (Systems("bcc", (0, 1)), COPPER, "O"),
    "hcp": (Systems("hcp", (0, 1, 2, 3, 4), 1.587), TITANIUM, "D6"),
}
lattices = pytest.mark.parametrize("lattice", LATTICES)
STEPS = 200


def crystal(lattice, hardening=350.0, coplanar=1.0, **changes):
    systems, C, _ = LATTICES[lattice]
    strength = 40.0 + 10 * np.arange(len(systems.families))
    saturating = Saturating(strength, 4 * strength, hardening, 2.25, coplanar, 1.4)
    law = Crystal(systems, C, np.linalg.inv(C[:5, :5]), saturating, 1e-3, 20.0, 0.0)
    return law._replace(**changes)


def components(tensor):
    return np.einsum("cij,ij->c", BASIS, tensor)


def turning(R):
    """A rotation of tensors, on their components."""
    return np.einsum("aij,ik,jl,bkl->ab", BASIS, R, R, BASIS)


@jax.jit
def strained(law, strain, time):
    """The responses on a straight path."""

    def step(state, _):
        response = law.update(state, strain / STEPS, time / STEPS, 293.15)
        return response.state, response

    start = State(jnp.zeros(6), jnp.zeros(()), law.initial())
    return lax.scan(step, start, length=STEPS)[1]


@pytest.mark.parametrize(
    ("lattice", "counts", "planes"),
    [("fcc", [12], [4]), ("bcc", [12, 12], [6, 12]), ("hcp", [3, 3, 6, 12, 6], [1, 3, 6, 6, 6])],
)
def test_the_numbers_of_slip_systems_and_planes(lattice, counts, planes):
    systems = LATTICES[lattice][0]
    assert np.bincount(systems.family).tolist() == counts
    np.testing.assert_allclose(np.trace(systems.schmid, axis1=1, axis2=2), 0, atol=1e-14)
    np.testing.assert_allclose(np.linalg.norm(systems.schmid, axis=(1, 2)), 1)
    for family, count in enumerate(planes):
        alone = Systems(lattice, (family,), systems.c_over_a)
        assert np.sum(1 / alone.coplanar.sum(1)) == pytest.approx(count)


@pytest.mark.parametrize(
    ("lattice", "family", "axis", "factor"),
    [
        ("fcc", 0, (1, 0, 0), 0.4082),
        ("fcc", 0, (1, 1, 1), 0.2722),
        ("fcc", 0, (1, 2, 3), 0.4666),
        ("bcc", 0, (1, 0, 0), 0.4082),
        ("bcc", 1, (1, 0, 0), 0.4714),
        ("bcc", 1, (1, 1, 1), 0.3143),
        ("hcp", 0, (1, 0, 1), 0.5),
        ("hcp", 0, (0, 1, 1), 0.4330),
        ("hcp", 1, (1, 0, 0), 0.4330),
        ("hcp", 2, (0, 0, 1), 0),
        ("hcp", 3, (0, 0, 1), 0.4053),
        ("hcp", 4, (0, 0, 1), 0.4510),
    ],
)
def test_schmid_factors_are_the_textbooks(lattice, family, axis, factor):
    systems = Systems(lattice, (family,), LATTICES[lattice][0].c_over_a)
    stress = components(np.outer(axis, axis) / np.dot(axis, axis))
    assert np.abs(systems.resolving @ stress[:5]).max() == pytest.approx(factor, abs=1e-4)


def test_the_moduli_are_voigts():
    C = np.einsum("ab,aij,bkl->ijkl", TITANIUM, BASIS, BASIS)
    found = C[0, 0, 0, 0], C[0, 0, 1, 1], C[0, 2, 0, 2], C[1, 1, 2, 2], C[2, 2, 2, 2], C[0, 1, 0, 1]
    np.testing.assert_allclose(found, [162400, 92000, 46700, 69000, 180700, 35200])


@lattices
def test_a_lattices_symmetries_turn_the_response_with_the_strain(lattice):
    law, strain = crystal(lattice), 0.01 * np.random.default_rng(0).normal(size=6)
    plain = strained(law, strain, 10.0)
    for R in Rotation.create_group(LATTICES[lattice][2]).as_matrix():
        turned = strained(law, turning(R) @ strain, 10.0)
        np.testing.assert_allclose(
            turned.state.stress, plain.state.stress @ turning(R).T, atol=1e-6
        )
        np.testing.assert_allclose(turned.work, plain.work, atol=1e-10)
        np.testing.assert_allclose(turned.spin, R @ plain.spin @ R.T, atol=1e-10)


@lattices
def test_slip_and_hardening_follow_their_differential_equations(lattice):
    law = crystal(lattice, coplanar=0.8, stored_share=0.5)
    strain = 0.01 * np.random.default_rng(1).normal(size=6)
    P, family = np.pad(law.systems.resolving, [(0, 0), (0, 1)]), law.systems.family
    q = np.where(law.systems.coplanar, 0.8, 1.4) + 0.2 * np.eye(len(P))
    start, saturation = (own[family] for own in law.hardening[:2])

    def rates(_, y):
        τ, ξ = P @ y[:6], y[8:]
        slip = 1e-3 * np.sign(τ) * np.minimum(abs(τ / ξ), 3) ** 20
        hardening = 350 * abs(1 - ξ / saturation) ** 2.25 * (q @ abs(slip))
        energies = τ @ slip, 0.5 * (ξ - start) @ abs(slip)
        return [*law.moduli @ (strain / 10 - slip @ P), *energies, *hardening]

    exact = solve_ivp(rates, (0, 10), [*np.zeros(8), *start], "LSODA", rtol=1e-7, atol=1e-9).y[
        :, -1
    ]
    found = strained(law, strain, 10.0)
    np.testing.assert_allclose(found.state.stress[-1], exact[:6], atol=0.2)
    np.testing.assert_allclose(found.state.internal.strength[-1], exact[8:], rtol=1e-3)
    np.testing.assert_allclose([found.work.sum(), found.stored.sum()], exact[6:8], rtol=5e-3)


@pytest.mark.parametrize(("exponent", "rate"), [(1.0, 1e-3), (20.0, 1.0), (200.0, 1e3)])
def test_the_cube_axis_flows_at_root_six_times_the_strength(exponent, rate):
    """Eight systems share the strain rate, each with a Schmid factor of 1/√6."""
    law = crystal("fcc", hardening=0.0, rate_exponent=exponent)
    end = strained(law, components(np.diag([0.1, -0.05, -0.05])), 0.1 / rate).state
    expected = 6**0.5 * 40 * (6**0.5 * rate / 8 / 1e-3) ** (1 / exponent)
    assert 1.5**0.5 * end.stress[-1, 0] == pytest.approx(expected, rel=1e-6)


def test_a_random_aggregate_has_taylors_factor():
    law = crystal("fcc", hardening=0.0, rate_exponent=200.0)
    stretch, factors = components(np.diag([0.05, -0.025, -0.025])), []
    for R in Rotation.random(300, 0).as_matrix():
        found = strained(law, turning(R) @ stretch, 50.0)
        factors.append(np.diff(found.state.internal.slip)[-1] / (0.05 / STEPS))
    assert np.mean(factors) == pytest.approx(3.067, abs=0.06)


def test_the_crystals_tangent_is_near_finite_differences():
    """By design it is symmetric, and hardens along the flow alone."""
    law, random = crystal("fcc"), np.random.default_rng(2)
    strain, change = 0.01 * random.normal(size=6), random.normal(size=6)
    state = jax.tree.map(lambda a: a[-1], strained(law, strain, 10.0).state)
    update = jax.jit(lambda h: law.update(state, strain / 20 + h * change, 0.5, 293.15))
    difference = (update(1e-8).state.stress - update(-1e-8).state.stress) / 2e-8
    own = update(0.0).tangent(change)
    np.testing.assert_allclose(own[:5], difference[:5], atol=0.05 * np.abs(difference[:5]).max())
    assert own[5] == pytest.approx(difference[5])


@pytest.mark.parametrize(("softened", "time"), [(0.2, 10.0), (1.0, 1e5)])
def test_a_hot_or_creeping_crystal_stores_no_more_than_its_work(softened, time):
    softening = Table.of(np.array([[softened, 0.0]]), 1)
    law = crystal("fcc", stored_share=1.0, hardening=3500.0, rate_exponent=5.0, softening=softening)
    found = strained(law, 0.1 * np.random.default_rng(1).normal(size=6), time)
    assert (found.stored <= found.work).all()
    assert found.stored.sum() > 0.3 * found.work.sum()
