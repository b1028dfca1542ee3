"""A user's law runs in kernels only if they compute it as plain JAX does."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tqc_jax
from fem import law_check
from fem.kernels import elementary
from fem.laws import Isotropic, Response, State
from fem.laws.protocol import Dense
from fem.tensors import von_mises
from tqc_jax.images import to_cell
from tqc_jax.simulation import model


class Creep(NamedTuple):
    """It flows where the stress is high or the point is hot, by what laws commonly call."""

    elasticity: Isotropic
    exponent: float

    def initial(self):
        return ()

    def stiffness(self):
        return self.elasticity.stiffness()

    def update(self, state, strain, time, temperature):
        trial = state.stress + self.elasticity.moduli * strain
        x = jnp.tanh(von_mises(trial) / 50)
        flows = jnp.stack([x > 0.2, temperature > 500]).max()
        heat = jnp.interp(temperature, jnp.array([200.0, 400, 600]), jnp.array([0.5, 1, 2]))
        rate = jnp.select([x < 0.5], [jnp.sinh(x)], jnp.cosh(x)) + (-x) ** self.exponent
        share = flows * time / (time + jnp.cbrt(1 + 1 / (heat * (1 + rate))))
        flow = (share * trial / self.elasticity.moduli).at[5].set(0)
        stress = trial - self.elasticity.moduli * flow
        return Response(State(stress, state.plastic_strain + share), flow, stress @ flow)


def with_work(work):
    """An elastic law that reports a function of the strain as its work. It compiles quickly."""

    class Probe(Creep):
        def update(self, state, strain, time, temperature):
            return Response(state, 0 * strain, work(strain), tangent=Dense.of(self.stiffness()))

    return Probe(ELASTIC, 2.0)


ELASTIC = Isotropic(3000.0, 0.35)


def uses_kernels(paper, law):
    study = paper.replace(soft={"law": law}, load={"strain_rate_per_s": 1e-3})
    return model.to_grid(to_cell(np.zeros((1, 1, 1), int), study), study).fused


def test_common_operations_pass_the_check_in_kernels(paper, said):
    assert uses_kernels(paper, Creep(ELASTIC, 2.0))
    assert not said()


def test_a_law_that_kernels_get_wrong_runs_as_plain_jax(paper, monkeypatch, said):
    """Here the larger of two truth values is made their conjunction."""
    monkeypatch.setitem(elementary._OF_TRUTH_VALUES, "max", "and")
    law = with_work(lambda strain: 1.0 * (strain > 0.03).max())
    assert not uses_kernels(paper, law)
    assert not uses_kernels(paper, law._replace(exponent=4.0))
    (warning,) = said()
    assert "the law Probe other values (in float64, its work is 0 and not 1)" in warning


def test_an_operation_that_kernels_lack_is_named_with_its_line(said):
    law = with_work(lambda strain: jnp.linalg.eigvalsh(jnp.diag(strain))[0])
    law_check.runs_in_kernels(law, 1.0, 293.0, "float64")
    (warning,) = said()
    assert "lack the operation eigh" in warning
    assert "test_law_check.py" in warning


@pytest.mark.parametrize("name", ["paper", "dual-phase", "copper"])
def test_packaged_laws_are_spared_the_check(monkeypatch, name):
    monkeypatch.setattr(law_check, "_differences", lambda *_: pytest.fail("it was checked"))
    laws = model.laws(tqc_jax.load_study(name))
    assert all(law_check.runs_in_kernels(law, 1.0, 293.0, "float32") for law in laws)


def test_what_round_off_decides_is_no_difference_also_while_a_solve_is_traced():
    law = with_work(lambda strain: jnp.sin(1e25 * jnp.tanh(strain[0])))

    def solve(x):
        return x * law_check.runs_in_kernels(law, 1.0, 293.0, "float64")

    assert jax.jit(solve)(3.0) == 3
