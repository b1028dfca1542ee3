"""Each shape, form of law, kinematics and precision compiles anew, so tests share these few."""

from pathlib import Path

import numpy as np
import pytest

import tqc_jax
from fem.kernels import fallback


@pytest.fixture(scope="session")
def image():
    """A seeded cell of two phases, without symmetry."""
    return lambda seed=0, share=0.3: 1 * (np.random.default_rng(seed).random((5, 4, 3)) < share)


@pytest.fixture(scope="session")
def layers():
    """A third of phase 1, in a layer across z."""
    return np.broadcast_to([1, 0, 0], (5, 4, 3))


@pytest.fixture(scope="session")
def linear():
    """Linear hardening, in as many rows as the paper's tables have."""
    return lambda stress, slope=0: [[stress + slope * p, p] for p in range(8)]


@pytest.fixture(scope="session")
def paper():
    return tqc_jax.load_study("paper").replace(
        load={"strain": [0.006], "increments": 6, "kinematics": "small"},
        heat={"tqc": 0.9, "tqc_slope": 0.0},
        solver={"tolerance": 1e-4},
    )


@pytest.fixture(scope="session")
def steel():
    return tqc_jax.load_study("dual-phase")


@pytest.fixture(scope="session")
def porous():
    """A study with pores for its second phase."""
    return lambda study: study.replace(phase=[study.phase[0], {"name": "pore", "void": True}])


@pytest.fixture(scope="session")
def case():
    """The image and the study of a folder under physics-cases. Under a shorter load, the study
    keeps the precision for which it is compiled anyway."""

    def read(name):
        folder = Path(__file__).parents[1] / "physics-cases" / name
        study = tqc_jax.load_study(folder / "study.toml")
        return np.load(folder / "image.npy"), study.replace(solver={"precision": study.precision})

    return read


@pytest.fixture(scope="session")
def assert_same():
    """Hold two results' stress and work equal, but for a factor, to a share of their peaks."""

    def check(found, expected, work=1.0, stress=1.0, tolerance=1e-4):
        for ours, theirs in [
            (found.plastic_work_j, work * expected.plastic_work_j),
            (found.stress_mpa, stress * expected.stress_mpa),
        ]:
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max())

    return check


@pytest.fixture(scope="session")
def external_work_j():
    """∫J·σ:dε over the cell by the trapezoid rule, for loads that keep their axes."""

    def integrate(result):
        F = result.deformation_gradient
        stress = result.stress_tensor_mpa * (1 if F is None else np.linalg.det(F)[:, None, None])
        curves = (np.insert(own, 0, 0, 0) for own in (stress, result.strain_tensor))
        return np.trapezoid(*curves, axis=0).sum() * np.prod(result.size_mm) / 1e3

    return integrate


@pytest.fixture
def said(caplog, monkeypatch):
    """A function that gives the warnings of this test, in which none has been given before."""
    monkeypatch.setattr(fallback, "_said", set())
    return lambda: [r.message for r in caplog.records if r.name == fallback.__name__]
