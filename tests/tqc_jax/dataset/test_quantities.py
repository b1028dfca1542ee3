"""One entry in the table of quantities makes an output of every kind."""

import jax
import numpy as np
import pytest

import tqc_jax
from tqc_jax.simulation.quantities import CURVE, QUANTITIES, Quantity


def test_one_entry_adds_an_output(make, tiny_dataset, study_file, tmp_path, monkeypatch):
    entry = Quantity("MPa", CURVE, lambda o: -o.xp.trace(o.stress_mpa, axis1=1, axis2=2) / 3)
    monkeypatch.setitem(QUANTITIES, "pressure_mpa", entry)

    dataset = make(tmp_path / "data", study_file, count=1)
    samples = dataset.samples()
    result = tqc_jax.solve(samples.cell(0), dataset.study)
    expected = pytest.approx(-result.stress_mpa / 3, rel=1e-4)
    assert result.pressure_mpa == expected
    assert result.to_dict()["pressure_mpa"] == expected
    assert result.to_xarray()["pressure_mpa"].attrs == {"units": "MPa"}
    result.write_csv(tmp_path / "a.csv")
    assert np.genfromtxt(tmp_path / "a.csv", delimiter=",", names=True)["pressure_mpa"] == expected
    assert samples.more["pressure_mpa"][0] == expected
    assert "pressure_mpa" in {
        check.array for check in tqc_jax.verify(dataset).solved if check.passed
    }
    assert "pressure_mpa" not in tqc_jax.open_dataset(tiny_dataset).samples().more

    model = tqc_jax.parametrize(samples.cell(0), dataset.study, "heat.tqc")
    assert jax.eval_shape(model, model.values).pressure_mpa.shape == (20,)
