"""The paper's CNNs as surrogates: their encoding, their start and their batch statistics."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array
from scipy.special import logit

from tqc_jax.dataset.samples import Samples
from tqc_jax.errors import InputError
from tqc_jax.images import Cell
from tqc_jax.learning.answers.curves import Curves
from tqc_jax.learning.cnn.network import MOMENTUM, ConvNet
from tqc_jax.learning.cnn.specs import PROTOCOL, SPECS
from tqc_jax.learning.inputs import texture
from tqc_jax.learning.inputs.batch import Batch, is_coupled, over
from tqc_jax.learning.metrics import learned_points, representatives
from tqc_jax.learning.networks.parallel import AXIS, batched, batches, on_devices, take
from tqc_jax.learning.run import Arrays, Run
from tqc_jax.learning.settings import Settings
from tqc_jax.learning.surrogate import Surrogate
from tqc_jax.simulation.resources import free_bytes

OPTIMIZERS = {"adam": functools.partial(optax.adam, eps=1e-7), "sgd": optax.sgd}
STATISTICS_SAMPLES = 256


class ConvSurrogate(Surrogate):
    """CNN1–CNN6: from 0 for the first phase and β1 for the second, to ΔT at the learned points."""

    defaults: ClassVar = PROTOCOL._asdict()
    extendable = True
    any_shape = False

    @classmethod
    def check_training(cls, model: str, train: Samples, settings: Settings) -> dict[str, Any]:
        if len(train.study.phase) not in ((2,) if train.grain is None else (1, 2)):
            raise InputError(
                "the CNNs' input is 0 for the first phase and β1 for the second, so it cannot "
                f"express a study of {len(train.study.phase)} phases; the model `periodic` can"
            )
        if not train.tqc.any():
            raise InputError(
                "with β1 = 0 the CNNs' input cannot tell the phases apart; the model `periodic` can"
            )
        if settings.batch_size < 2:
            raise InputError("batch normalisation needs a --batch-size of at least 2")
        _check_memory(ConvNet(SPECS[model], 1, settings.filters), train, settings.batch_size)
        return {}

    @classmethod
    def fit(cls, run: Run, train: Samples, validation: Samples) -> Arrays:
        from tqc_jax.learning.networks import loop  # Prediction is spared the import of Orbax.

        points, settings = learned_points(run.study), run.settings
        rises_k = train.temperature_rise_k[:, points]
        # The sigmoid cannot give the cooling of a solid that is stretched.
        offset_k = 2 * min(rises_k.min(), 0.0)
        rises_k = rises_k - offset_k
        scale_k = target_scale_k(rises_k)
        targets = (rises_k / scale_k).astype(np.float32)
        network = ConvNet(SPECS[run.model], targets.shape[1], settings.filters, AXIS)
        params, unused_statistics = _start(network, _read(train[:1]), targets, settings.seed)
        statistics = _statistics_function(network, unused_statistics, train, targets, settings)
        forward = _forward_function(network)

        def loss(params: Any, batch: Any, weight: Array, key: Array) -> tuple[Array, Array]:
            variables = {"params": params, "batch_stats": unused_statistics}
            given = batch[0].arguments(True, weight)
            outputs, _ = network.apply(variables, *given, rngs={"dropout": key}, mutable=True)
            mse = ((outputs - batch[1]) ** 2).mean(1)
            return mse, mse * scale_k**2

        def validate(params: Any) -> loop.Validation:
            variables = {"params": params, "batch_stats": statistics(params)}
            outputs = over(
                validation, lambda b: forward(variables, _inputs(b), settings.batch_size)
            )
            predicted_k = offset_k + scale_k * outputs
            mse = float(np.mean((predicted_k - validation.temperature_rise_k[:, points]) ** 2))
            return loop.Validation(variables, mse, mse)

        optimizer = OPTIMIZERS[network.spec.optimizer](settings.learning_rate)
        # The sigmoid keeps a diverged loss finite: at best it is then that of predicting zero.
        diverged = rises_k.var(0).mean() + 0.9 * np.mean(rises_k.mean(0) ** 2)
        data = loop.Stream(len(train), lambda rows: (_read(train[rows]), targets[rows]))
        best = loop.optimise(loop.Task(params, optimizer, data, loss, validate, diverged), run)
        scaling = {"scale_k": np.array(scale_k), "offset_k": np.array(offset_k)}
        return flatten_dict(best, sep="/") | scaling

    def check_image(self, cell: Cell, tqc: float | None) -> None:
        super().check_image(cell, tqc)
        if tqc is None or is_coupled(self.study) or "heat.tqc" in self.study.vary:
            return
        low, high = self.study.heat.tqc
        first, second = self.study.phase[0], self.study.phase[-1]
        if low < high and not (first.lattice or cell.phase.any()):
            raise InputError(
                f"{self.model} reads β1 from the voxels of phase {second.name}, and this image is "
                f"all {first.name}; the model `periodic` and `tqc solve` take any β1 on any image"
            )
        if not low <= tqc <= high and (first.tqc is not None or second.tqc is not None):
            raise InputError(
                f"{self.model} was trained for β1 from {low:g} to {high:g}, not {tqc:g}; "
                "the model `periodic` and `tqc solve` take any β1"
            )

    def bare(self, batch: Batch) -> Curves:
        # The network knows only its study's range of β1. Beyond it, ΔT ∝ β1 carries the answer on.
        low, high = self.study.vary.get("heat.tqc", self.study.heat.tqc)
        known = np.clip(batch.tqc, low, high)
        ratio = np.divide(batch.tqc, known, out=np.ones(len(batch)), where=known > 0)
        inputs = _inputs(dataclasses.replace(batch, tqc=known))
        rise_k = self._forward(inputs, self.settings.batch_size) * self.weights["scale_k"]
        return self.curves(batch, (rise_k + self.weights.get("offset_k", 0)) * ratio[:, None])

    @functools.cached_property
    def _forward(self) -> Callable[[Any, int], np.ndarray]:
        variables = unflatten_dict(self.weights, sep="/")
        variables = {name: variables[name] for name in ("params", "batch_stats")}
        outputs = len(variables["params"]["output"]["bias"])
        network = ConvNet(SPECS[self.model], outputs, self.settings.filters, AXIS)
        return functools.partial(_forward_function(network), on_devices(variables))


def target_scale_k(rises_k: np.ndarray) -> float:
    """The power of ten that brings the largest rise between 0.05 and 0.5: 1 K for the paper."""
    return float(10 ** np.ceil(np.log10(2 * float(rises_k.max()))))


def _check_memory(network: ConvNet, train: Samples, batch_size: int) -> None:
    """Refuse by a low estimate: six copies of the parameters, and one of a batch's first maps."""
    grid = jax.ShapeDtypeStruct((1, *train.phase.shape[1:]), jnp.float32)
    variables = jax.eval_shape(lambda x: network.init(jax.random.key(0), x, False), grid)
    parameters = sum(leaf.size for leaf in jax.tree.leaves(variables))
    needed = 4 * (6 * parameters + min(batch_size, len(train)) * grid.size * network.filters)
    if needed > (memory := free_bytes()):
        raise InputError(
            f"on this grid the network has {parameters:,} parameters and needs over "
            f"{needed / 1e9:.0f} GB, but {memory / 1e9:.0f} GB are free; lower --filters or "
            "--batch-size, or use the model `periodic`"
        )


class _Inputs(NamedTuple):
    grid: Any  # the phases, which stay bytes until a batch is encoded; plus crystals' alignment
    tqc: Any
    conditions: Any

    def arguments(self, train: bool, weight: Array | None = None) -> tuple[Any, ...]:
        """Those of `ConvNet`."""
        x = jnp.asarray(self.grid, jnp.float32) * self.tqc[:, None, None, None]
        return x, train, weight, self.conditions if self.conditions.size else None


def _inputs(batch: Batch) -> _Inputs:
    grid = batch.phase if batch.grain is None else batch.phase + texture.alignment(batch)
    return _Inputs(grid, batch.tqc.astype(np.float32), batch.conditions.astype(np.float32))


def _read(samples: Samples) -> _Inputs:
    return _inputs(Batch.of(samples))


@functools.lru_cache(maxsize=8)
def _forward_function(network: ConvNet) -> Callable[[Any, Any, int], np.ndarray]:
    return batched(lambda variables, batch: network.apply(variables, *batch.arguments(False)))


def _start(network: ConvNet, inputs: Any, targets: np.ndarray, seed: int) -> tuple[Any, Any]:
    """The first parameters and statistics, with outputs of about the targets' mean and spread.

    From Keras's start, outputs scatter widely around 0.5, and a small dataset's 300 epochs end
    before they have come down to the targets.
    """
    initialise = jax.jit(lambda key, batch: network.init(key, *batch.arguments(False)))
    variables = jax.device_get(initialise(jax.random.key(seed), inputs))
    mean = np.maximum(targets.mean(0), 1e-3 * targets.max())
    spread = np.minimum(targets.std(0) / (mean * (1 - mean)), 0.3)
    output = variables["params"]["output"]
    output.update(bias=logit(mean), kernel=output["kernel"] * spread / 2)
    return variables["params"], variables["batch_stats"]


def _statistics_function(
    network: ConvNet, like: Any, train: Samples, targets: np.ndarray, settings: Settings
) -> Callable[[Any], Any]:
    """A function from the parameters to batch statistics measured with those parameters.

    Running averages would trail the parameters by a hundred steps. The samples are spread evenly
    over the ranks of the training targets, so that few stand for all, and dropout is off, as it
    is in prediction.
    """
    rows, weights = batches(
        representatives(targets[:, -1], STATISTICS_SAMPLES), settings.batch_size
    )
    network = network.clone(spec=dataclasses.replace(network.spec, dropout=()))

    @functools.partial(jax.pmap, axis_name=AXIS, in_axes=(None, 1, 1), out_axes=None)
    def statistics(params: Any, stacked: Any, weights: Array) -> Any:
        def of_batch(batch: Any) -> Any:
            # From zero, one update leaves (1 − momentum) times the batch's statistics.
            variables = {"params": params, "batch_stats": jax.tree.map(jnp.zeros_like, like)}
            given = batch[0].arguments(True, batch[1])
            return network.apply(variables, *given, mutable=True)[1]["batch_stats"]

        updated = jax.lax.map(of_batch, (stacked, weights))
        return jax.tree.map(lambda values: values.mean(0) / (1 - MOMENTUM), updated)

    inputs = take(_read(train[rows.ravel()]), np.arange(rows.size).reshape(rows.shape))
    return lambda params: statistics(params, inputs, weights)
