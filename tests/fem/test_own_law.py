"""The manual's page on laws."""

import dataclasses
import re
from pathlib import Path

import numpy as np
import pytest

from fem.law_check import runs_in_kernels
from tqc_jax import InputError, solve

PAGE = Path(__file__).parents[2] / "docs" / "laws.md"


@pytest.fixture(scope="module")
def page():
    names = {}
    exec(re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.S)[1], names)
    return names


def test_both_engines_solve_with_it(page, assert_same):
    assert [result.engine for result in page["results"]] == ["jax", "dolfinx"]
    assert_same(*page["results"])


def test_it_runs_in_kernels(page, said):
    """The page's law is given a new class, so that it is checked and compiled here."""
    law = page["study"].phase[0].law
    again = type("Again", (type(law),), {})(*law)
    assert runs_in_kernels(again, 1.0, 293.15, "float64")
    assert not said()


def test_it_flows_and_heats_as_its_closed_form(page):
    study = page["study"]
    study = study.replace(soft={"law": study.phase[0].law._replace(activation_k=0)})
    result = solve(
        0 * page["image"], study.replace(load={"increments": 3}, solver={"steps": "controlled"})
    )
    steady = 3 * 3000 / 2.7 * 2.0 * 0.001
    expected = steady * -np.expm1(-3000 * result.strain / steady)
    np.testing.assert_allclose(result.stress_mpa, expected, atol=0.005 * expected.max())
    heat_j = 2500 * 500 * np.prod(result.size_mm) * 1e-9 * result.temperature_rise_k[-1]
    assert heat_j == pytest.approx(result.plastic_work_j[-1], rel=1e-4)


def test_what_is_no_law_is_refused(page):
    law, study = page["study"].phase[0].law, page["study"]
    methods = {name: getattr(type(law), name) for name in ("initial", "stiffness", "update")}
    plain = dataclasses.make_dataclass("Plain", [], namespace=methods)
    for wrong, cause in [
        (type(law), "not the class"),
        (plain(), "NamedTuple"),
        (law._replace(activation_k="high"), "numbers"),
        (type("Half", (), {"update": None})(), "no method initial"),
    ]:
        with pytest.raises(InputError, match=cause):
            solve(page["image"], study.replace(soft={"law": wrong}))
    with pytest.raises(InputError, match="takes the place of poisson_ratio"):
        study.replace(soft={"poisson_ratio": 0.3, "law": law})
