"""Each model's class, and loading a trained one."""

from pathlib import Path
from typing import Any

import numpy as np

from tqc_jax.errors import InputError
from tqc_jax.learning import baselines
from tqc_jax.learning.run import Run, is_run, open_run
from tqc_jax.learning.settings import CNNS, MODELS
from tqc_jax.learning.surrogate import Surrogate

_PACKAGE = Path(__file__).parents[1] / "models"
PACKAGED = {"periodic": _PACKAGE / "paper", "field": _PACKAGE / "field"}


def model_class(model: Any) -> type[Surrogate]:
    """That of a model's name, or of a Flax module. Each imports only the libraries it needs."""
    if not isinstance(model, str | Path):
        from tqc_jax.learning.own.surrogate import Own

        return Own.of(model)
    if model in CNNS:
        from tqc_jax.learning.cnn.surrogate import ConvSurrogate

        return ConvSurrogate
    if model == "periodic":
        from tqc_jax.learning.periodic.surrogate import Periodic

        return Periodic
    if model == "field":
        from tqc_jax.learning.field import FieldSurrogate

        return FieldSurrogate
    if model not in baselines.CLASSES:
        raise InputError(f"there is no model {model}; the models are {', '.join(MODELS)}")
    return baselines.CLASSES[str(model)]


def load_surrogate(run: str | Path | Run | None = None, module: Any = None) -> Surrogate:
    """The model of a run folder, or a packaged model of the paper's study: "periodic" or "field".

    A run of your own Flax module takes grids other than the trained one if you give that `module`.
    """
    run = PACKAGED["periodic"] if run is None else run
    if isinstance(run, str) and run in PACKAGED and not is_run(run):
        run = PACKAGED[run]
    run = open_run(run)
    if "module" in run.record:
        from tqc_jax.learning.own.surrogate import Own

        kind: type[Surrogate] = Own if module is None else Own.of(module)
    elif module is not None:
        raise InputError(f"{run.path} is a run of the model {run.model}, which takes no module")
    elif run.model == "periodic" and run.record["format"] == 1:
        from tqc_jax.learning.periodic.format1 import FirstPeriodic

        kind = FirstPeriodic
    else:
        kind = model_class(run.model)
    weights, fractions = run.read_arrays("weights.npz"), np.array(run.record["fraction_range"])
    return kind(run.model, run.study, run.settings, weights, fractions)
