"""Every kind of model, the report and the design, on loads and laws beyond the paper's."""

import csv
import json

import numpy as np
import pytest

import tqc_jax
from tqc_jax.errors import InputError
from tqc_jax.images import Cell
from tqc_jax.images.orientations import from_euler
from tqc_jax.learning.answers import tables
from tqc_jax.learning.inputs import texture
from tqc_jax.learning.inputs.batch import Batch, over
from tqc_jax.learning.periodic.pure import flow_curve

GRID = {"shape": [5, 4, 3], "particles": [1, 3], "diameter_voxels": [1, 3], "fraction": [0.05, 0.3]}
STEPS = [
    {"stress_mpa": {"xx": 55}, "increments": 2},
    {"strain": {"xy": 0.004}, "stress_mpa": {"xx": 20}, "increments": 3},
]
STUDIES = {
    "steps": lambda: tqc_jax.load_study("paper").replace(
        heat={"tqc_slope": 0.0},
        load={"step": STEPS, "cycles": 2, "kinematics": "small"},
        microstructure=GRID,
    ),
    "dual-phase": lambda: tqc_jax.load_study("dual-phase").replace(
        load={"strain": [-0.1], "increments": 5}, heat={"tqc": [0.8, 0.9]}, microstructure=GRID
    ),
    "copper": lambda: tqc_jax.load_study("copper").replace(
        load={"strain": [-0.02], "increments": 5}, microstructure={"shape": 3, "grains": 8}
    ),
}


@pytest.fixture(scope="module", params=STUDIES)
def dataset(request, tmp_path_factory):
    study, folder = STUDIES[request.param](), tmp_path_factory.mktemp("data")
    return tqc_jax.make_dataset(folder, study, count=40, fields="temperature", workers=1)


@pytest.fixture(scope="module")
def run(dataset, tmp_path_factory):
    return tqc_jax.train("periodic", dataset, tmp_path_factory.mktemp("run"))


def test_the_tables_hold_the_solvers_temperatures(dataset):
    samples = dataset.samples()
    rise_k = (over(samples, tables.gain_k) * tables.table_of(samples)).sum(2)
    np.testing.assert_allclose(rise_k, samples.temperature_rise_k, rtol=1e-5, atol=1e-9)


def test_the_report_has_the_baselines_and_a_temperature_field(run, tmp_path, monkeypatch):
    monkeypatch.setattr("tqc_jax.analysis.page.png", lambda figure: b"")
    tqc_jax.report(run, tmp_path)
    with (tmp_path / "metrics.csv").open(encoding="utf-8") as table:
        errors_k = [float(row["rmse_k"]) for row in csv.DictReader(table)]
    assert len(errors_k) == 4 and min(errors_k) > 0
    assert (tmp_path / "temperature.png").exists()


def test_periodic_beats_the_mean_on_every_curve(run, dataset):
    samples = dataset.samples()
    fitted = np.isin(samples.ids, run.ids["train"])
    curves = tqc_jax.load_surrogate(run).bare(Batch.of(samples[~fitted]))
    for name in {"strain", "stress_mpa", "temperature_rise_k"} & curves.per_image().keys():
        exact = getattr(samples, name)
        own, mean = (
            guess - exact[~fitted] for guess in (getattr(curves, name), exact[fitted].mean(0))
        )
        # A prescribed stress is exact in both.
        assert np.linalg.norm(own) < np.linalg.norm(mean) + 1e-9
    assert (curves.strain.ndim == 2) == bool(dataset.study.load.step)
    json.dumps(curves.records(), allow_nan=False)


@pytest.mark.parametrize("dataset", ["copper"], indirect=True)
def test_a_cnn_trains(dataset, tmp_path):
    run = tqc_jax.train("cnn6", dataset, tmp_path, epochs=1, filters=1)
    assert run.metrics["test"]["rmse_k"] < 0.3 * dataset.samples().temperature_rise_k.max()


def test_the_design_is_the_solvers_and_beats_random_cells(run, tmp_path):
    crystals = run.study.name == "copper"
    design = tqc_jax.design(None if crystals else 0.15, model=run, rounds=10, out=tmp_path)
    (image,) = tmp_path.glob("design.[nv]*")
    solved_k = tqc_jax.solve(image, run.study, "jax").temperature_rise_k[-1]
    assert design.temperature_rise_k == pytest.approx(solved_k, rel=1e-4)
    assert design.temperature_rise_k > design.random_k.mean()


@pytest.mark.parametrize("dataset", ["dual-phase"], indirect=True)
def test_with_coupled_heat_the_solver_takes_another_tqc_and_field_conducts(dataset, tmp_path):
    surrogate = tqc_jax.load_surrogate(tqc_jax.train("field", dataset, tmp_path, epochs=30))
    cell = dataset.samples().split().train.cell(0)
    curves = surrogate.predict([cell, cell], tqc=[0.82, 0.5])
    assert curves.method.tolist() == ["field", "jax solver"]
    larger = cell._replace(voxel_size_mm=(1.0, 1.0, 1.0))
    assert surrogate.predict(larger).method.tolist() == ["jax solver"]
    for row, tqc in enumerate(curves.tqc):
        exact = tqc_jax.solve(cell, dataset.study, "jax", tqc, True).fields["temperature_rise_k"]
        np.testing.assert_allclose(curves.fields["temperature_rise_k"][row], exact, rtol=0.02)


@pytest.mark.parametrize("dataset", ["copper"], indirect=True)
def test_field_refuses_crystals_by_name(dataset, tmp_path):
    with pytest.raises(InputError, match="copper is a crystal"):
        tqc_jax.train("field", dataset, tmp_path)


def test_a_laws_flow_curve_is_measured():
    voce = {"law": "voce", "yield_mpa": 40, "q_mpa": 30, "b": 100}
    stress, p = flow_curve(tqc_jax.load_study("paper").replace(soft={"hardening": voce}), 0, 0.01).T
    np.testing.assert_allclose(stress[1:], 40 + 30 * (1 - np.exp(-100 * p[1:])), rtol=1e-3)


@pytest.mark.parametrize(("lattice", "turn"), [("fcc", (90, 90, 0)), ("hcp", (60, 180, 0))])
def test_a_crystals_symmetries_change_no_invariant(lattice, turn):
    g, load = from_euler([(10, 37, 81)]), np.array([[1, 0.3, 0], [0.3, 0, -0.5], [0, -0.5, 0.2]])
    first, same, other = (
        texture.invariants(own @ g, lattice, load)
        for own in (np.eye(3), from_euler([turn]), from_euler([(25, 0, 0)]))
    )
    np.testing.assert_allclose(same, first, atol=1e-12)
    assert np.abs(other - first).max() > 0.01


def test_the_alignment_is_one_along_a_cubes_edge_and_none_along_its_diagonal():
    g = from_euler([(0, 0, 0), (90, 35.264, 45)])
    cell = Cell(
        np.zeros((2, 1, 1), "u1"), (1, 1, 1), grain=np.arange(2).reshape(2, 1, 1), orientations=g
    )
    batch = Batch.of_cells(tqc_jax.load_study("copper"), [cell], 0.9)
    np.testing.assert_allclose(texture.alignment(batch).ravel(), [1, 0], atol=1e-4)
