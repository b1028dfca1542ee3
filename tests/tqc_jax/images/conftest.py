import numpy as np
import pytest

import tqc_jax


@pytest.fixture
def labels():
    """Labels 1 and 2 on a grid with no symmetry, so that a wrong axis order shows."""
    return np.random.default_rng(0).integers(1, 3, (5, 6, 7)).astype(np.int32)


@pytest.fixture
def study():
    return tqc_jax.load_study("paper")


@pytest.fixture
def labelled(study):
    """The paper's study with the given labels for its two phases."""
    return lambda *labels: study.replace(
        phase=[p.model_dump() | {"labels": own} for p, own in zip(study.phase, labels, strict=True)]
    )


@pytest.fixture
def porous(study):
    return study.replace(phase=[study.phase[0].model_dump(), {"name": "pores", "void": True}])
