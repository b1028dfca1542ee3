"""The manual's Gurson law, from its one file to a dataset and a calibration."""

import importlib.metadata
import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import tqc_jax
from tqc_jax import InputError
from tqc_jax.images.generation import generate_cell
from tqc_jax.laws import registry
from tqc_jax.materials.record import Test as Measured

PAGE = (Path(__file__).parents[3] / "docs" / "laws.md").read_text("utf-8")
VOXEL = np.zeros((1, 1, 1), np.uint8)


def block(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.S)[1]


def forget():
    registry._descriptions.pop("gurson", None)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gurson")
    (folder / "gurson.py").write_text(block("python"), "utf-8")
    (folder / "porous.toml").write_text(block("toml"), "utf-8")
    return folder


@pytest.fixture(scope="module")
def gurson(folder):
    registry.load_file(folder / "gurson.py")
    return registry.named("gurson").cls


@pytest.fixture
def study(folder, gurson):
    tqc_jax.law("gurson")(gurson)
    return tqc_jax.load_study(folder / "porous.toml")


def test_the_pages_commands_run_and_the_last_two_need_no_law(tqc, folder, monkeypatch):
    monkeypatch.chdir(folder)
    for line in block("sh").splitlines():
        forget()
        result = tqc(*shlex.split(line)[1:])
        assert result.exit_code == 0, result.stderr
    assert (folder / "porosity.png").stat().st_size
    samples = tqc_jax.open_dataset("data").samples()
    porosity, metal = samples.fields["porosity"][:], samples.phase == 0
    grown = (porosity * metal).sum((1, 2, 3)) / metal.sum((1, 2, 3)) / samples.parameters[:, 0]
    assert ((grown > 1.005) & (grown < 1.1)).all()
    assert not porosity[~metal].any()
    assert "needs its law gurson" in tqc("verify", "data").stderr
    assert "--laws FILE.py" in tqc("solve", "rve.npy", "--study", "porous.toml").stderr
    assert tqc("verify", "data", "--count", 1, "--laws", "gurson.py").exit_code == 0


def test_under_hydrostatic_tension_it_follows_scipy(study):
    """On the yield surface σₘ = ⅔·σy·ln(1/q₁f), and all work hardens the matrix."""
    load = {"step": [{"strain": dict.fromkeys(["xx", "yy", "zz"], 0.015)}], "increments": 4}
    uniform = study.replace(phase=[study.phase[0]], load=load, vary={})
    found = tqc_jax.solve(VOXEL, uniform.replace(solver={"precision": "float64"}), fields=True)

    def state(volume, p):
        f = 1 - 0.95 * np.exp(-volume)
        return f, 2 / 3 * (300 + 2000 * p) * np.log(1 / (1.5 * f))

    def hardens(volume, p):
        f, pressure = state(volume, p)
        return pressure / ((1 - f) * (300 + 2000 * p))

    volumes = np.linspace(0, 0.045, 500)
    p = solve_ivp(hardens, (0, 0.045), [0], t_eval=volumes, rtol=1e-9).y[0]
    f, pressure = state(volumes, p)
    total = (volumes + pressure / (2e5 / 1.2)) / 3
    np.testing.assert_allclose(found.stress_mpa, np.interp(found.strain, total, pressure), 0.005)
    assert found.fields["porosity"].item() == pytest.approx(np.interp(0.015, total, f), rel=0.005)


def test_its_keys_are_calibrated_within_their_bounds(study):
    truth = study.replace(phase=[study.phase[0]], vary={}, solver={"precision": "float64"})
    exact = tqc_jax.solve(VOXEL, truth)
    test = Measured(Path("t.csv"), exact.strain, exact.stress_mpa, None, None, True, False, ())
    start = truth.replace({"metal.law.initial_porosity": 0.2, "metal.law.hardening_mpa": 0.0})
    fit = tqc_jax.calibrate(test, start, "metal.law.initial_porosity,metal.law.hardening_mpa")
    assert list(fit.parameters.values()) == pytest.approx([0.05, 2000], rel=0.02)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"law": {"initial_porosity": 0.5}}, "initial_porosity should be less than 0.3"),
        ({"law": {"yeild_mpa": 1.0}}, "the nearest known one is yield_mpa"),
        ({"law": {"name": "gurson", "yield_mpa": 1.0}}, "hardening_mpa is missing"),
        ({"law": {"name": "gursen"}}, "no law is named gursen.*there are .*gurson"),
        ({"hardening": [[300, 0]]}, "`law` takes the place of hardening"),
        ({"poisson_ratio": None}, "missing poisson_ratio"),
    ],
)
def test_a_wrong_key_is_named(study, change, cause):
    with pytest.raises(InputError, match=cause):
        study.replace(metal=change, vary={})


def test_a_deck_holds_it_only_if_it_has_a_card(study, gurson, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"a deck cannot hold metal\.law"):
        tqc_jax.export(tqc_jax.generate(study), tmp_path / "a.inp", study)
    monkeypatch.setattr(gurson, "abaqus_card", lambda law: f"*POROUS METAL\n{law.q1}", False)
    tqc_jax.export(tqc_jax.generate(study), tmp_path / "a.inp", study)
    assert "*POROUS METAL\n1.5\n*DENSITY" in (tmp_path / "a.inp").read_text()


def test_an_installed_package_can_offer_it(folder, gurson, monkeypatch):
    entry = SimpleNamespace(load=lambda: gurson)
    monkeypatch.setattr(importlib.metadata, "entry_points", lambda **_: [entry])
    forget()
    assert tqc_jax.load_study(folder / "porous.toml").phase[0].law["q1"] == 1.5


def test_with_a_lattice_it_has_grains(study):
    oriented = study.replace({"metal.law.lattice": "fcc", "microstructure.grains": 4})
    stored = oriented.to_stored()
    forget()
    assert tqc_jax.Study.from_stored(stored).has_grains
    assert len(generate_cell(oriented).orientations) == 4
