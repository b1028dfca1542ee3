"""The names of the models, where each is defined, and the options of a training."""

import importlib
from typing import TYPE_CHECKING, NamedTuple

from tqc_jax.errors import InputError

if TYPE_CHECKING:
    from tqc_jax.learning.surrogate import Surrogate

# Imported on first use: a baseline needs no JAX, and `tqc --help` needs nothing.
_CLASSES = {
    **{f"cnn{number}": "cnn.surrogate:ConvSurrogate" for number in range(1, 7)},
    "mean": "baselines:Mean",
    "fraction": "baselines:Fraction",
    "two-point": "baselines:TwoPoint",
    "periodic": "periodic:Periodic",
}
MODELS = tuple(_CLASSES)
BASELINES = ("mean", "fraction", "two-point")


class Settings(NamedTuple):
    """The options of a training, resolved. Zero stands for one that the model does not have."""

    epochs: int = 0
    learning_rate: float = 0.0
    batch_size: int = 0
    seed: int = 0
    filters: int = 0


def model_class(model: str) -> type["Surrogate"]:
    if model not in _CLASSES:
        raise InputError(f"there is no model {model}; the models are {', '.join(MODELS)}")
    module, name = _CLASSES[model].split(":")
    return getattr(importlib.import_module(f"{__package__}.{module}"), name)
