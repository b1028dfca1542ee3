"""Problems with answers from other programs. Each case's folder names its source."""

import json
from pathlib import Path

import numpy as np
import pytest

import tqc_jax
from fem.tensors import axes

TESTS = Path(__file__).parents[2]
REFERENCE, PHYSICS = (
    sorted(case.name for case in (TESTS / folder).iterdir())
    for folder in ("reference-cases", "physics-cases")
)
ON_BOTH = {*REFERENCE, "crystal-single"}
TENSORS = {"strain": "strain_tensor", "stress": "stress_tensor_mpa", "F": "deformation_gradient"}


def runs(names):
    own = [(name, "jax") for name in names] + [(n, "dolfinx") for n in names if n in ON_BOTH]
    return pytest.mark.parametrize(("name", "engine"), sorted(own))


def assert_within(found, expected, tolerance, name):
    atol = tolerance * np.abs(expected).max()
    np.testing.assert_allclose(found, expected, rtol=0, atol=atol, err_msg=name)


@runs(REFERENCE)
def test_a_reference_case(reference_case, name, engine):
    image, study, expected = reference_case(name)
    result = tqc_jax.solve(image, study, engine)
    assert result.engine == engine
    for key in ("strain", "stress_mpa", "plastic_work_j"):
        assert_within(getattr(result, key), expected[key], 1e-4, key)


@runs(PHYSICS)
def test_a_physics_case(name, engine):
    """Each quantity is within the case's tolerance, as a share of its peak over all components."""
    case = TESTS / "physics-cases" / name
    about, curves = json.loads((case / "case.json").read_text()), case / "expected.csv"
    run = tqc_jax.solve if curves.exists() else tqc_jax.properties
    result = run(case / "image.npy", case / "study.toml", engine)
    pairs = {k: [(getattr(result, k), v)] for k, v in about.items() if k.endswith(("_k", "_mpa"))}
    if curves.exists():
        table = np.genfromtxt(curves, delimiter=",", names=True)
        for column in table.dtype.names:
            quantity, _, ij = column.partition("_")
            if quantity in TENSORS:
                one = quantity == "F" and ij[0] == ij[1]
                found = getattr(result, TENSORS[quantity])[:, *axes(ij)]
                pairs.setdefault(quantity, []).append((found - one, table[column] - one))
            elif column == "plastic_work":
                pairs[column] = [
                    (1e3 * result.plastic_work_j / np.prod(result.size_mm), table[column])
                ]
            elif column != "time":
                pairs[column] = [(getattr(result, column), table[column])]
            elif result.time_s is not None:
                pairs[column] = [(result.time_s, table[column])]
    assert len(pairs) > 1
    for quantity, own in pairs.items():
        assert_within(*zip(*own, strict=True), about["tolerance"], quantity)
