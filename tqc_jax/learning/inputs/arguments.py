"""The arguments of `predict`, as one image and one value of each parameter per row."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tqc_jax.errors import InputError
from tqc_jax.learning.run import Arrays
from tqc_jax.messages import by
from tqc_jax.simulation import heat
from tqc_jax.study import Study, vary


def listed(images: Any, trained_shape: tuple[int, ...]) -> list[Any]:
    """One image, a stack or a list, as a list. Nested lists of numbers count as their array."""
    # An exact type: a Cell is a tuple too.
    if type(images) in (list, tuple) and len(images) and _depth(images[0]) in (0, 1, 2):
        images = [images]
    elif getattr(images, "ndim", 0) >= 4:
        images = _stack(np.asarray(images), trained_shape)
    elif type(images) not in (list, tuple):
        images = [images]
    if not len(images):
        raise InputError("there are no images to predict")
    return list(images)


def _depth(value: Any) -> int | None:
    """How deep numbers lie in nested lists; None if these hold anything else."""
    if type(value) in (list, tuple) and value:
        inner = _depth(value[0])
        return None if inner is None else inner + 1
    return 0 if isinstance(value, int | float | np.number | np.bool_) else None


def _stack(array: np.ndarray, trained_shape: tuple[int, ...]) -> np.ndarray:
    """(image, x, y, z). A last axis of 1 is a channel, unless the model was trained on slices."""
    if array.shape[-1] != 1 or array.shape[1:] == trained_shape:
        return array
    if array.ndim == 5:
        return array[..., 0]
    if array.shape[:3] == trained_shape:
        return array[None, ..., 0]
    if trained_shape[2] == 1 and array.shape[2] > 1:
        return array
    raise InputError(
        f"an array of {by(array.shape)} may be one image with a channel axis, or {len(array)} "
        "slices; give array[..., 0] for the first, or list(array) for the second"
    )


def conditions(study: Study, count: int, tqc: Any, parameters: Any) -> tuple[np.ndarray, Arrays]:
    """β1, and the parameters by name, each (image,). Those of `study.vary` come first."""
    if not isinstance(parameters, Mapping | None):
        raise InputError("parameters maps names to numbers: {'soft.poisson_ratio': 0.3}")
    given = {str(k): _per_image(k, value, count) for k, value in (parameters or {}).items()}
    for name in given.keys() - study.vary.keys():
        vary.own_value(study.to_data(), name)
    if "heat.tqc" in given:
        if tqc is not None:
            raise InputError("give β1 as tqc or as the parameter heat.tqc, not as both")
        tqc = given.pop("heat.tqc")
    values = heat.initial_tqc(study, None if tqc is None else _per_image("tqc", tqc, count))
    values = np.full(count, values)
    own = {k: np.full(count, v) for k, v in zip(study.vary, study.varied_values, strict=True)}
    return values, own | given | ({"heat.tqc": values} if "heat.tqc" in own else {})


def _per_image(name: str, value: Any, count: int) -> np.ndarray:
    try:
        values = np.asarray(value, float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number, or one for each image: not {value!r}") from None
    if values.shape not in [(), (1,), (count,)]:
        raise InputError(f"{name} has {values.size} values for {count} images")
    return np.full(count, values)
