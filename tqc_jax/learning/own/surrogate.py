"""A user's Flax module as a surrogate: its targets, its training and its storage."""

import functools
import logging
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array

from tqc_jax.dataset.samples import Samples
from tqc_jax.errors import InputError
from tqc_jax.images import Cell
from tqc_jax.learning.answers import tables, voxels
from tqc_jax.learning.answers.curves import Curves
from tqc_jax.learning.inputs.batch import Batch, over, parts
from tqc_jax.learning.metrics import learned_points
from tqc_jax.learning.networks.parallel import batched, take
from tqc_jax.learning.own import identity
from tqc_jax.learning.own.adapter import check_module
from tqc_jax.learning.own.graph import from_graph, to_graph
from tqc_jax.learning.own.network import Inputs, Network
from tqc_jax.learning.run import Arrays, Run
from tqc_jax.learning.settings import Settings
from tqc_jax.learning.surrogate import Surrogate
from tqc_jax.messages import by

TABLE_WEIGHT = 0.1  # of the other curves' error in the loss, beside that of ΔT
_SCALED_SAMPLES = 16  # enough for the fields' mean and spread

_log = logging.getLogger(__name__)


class Own(Surrogate):
    """Without a `module`, it predicts through the stored graph, on the trained grid."""

    defaults: ClassVar = {"epochs": 100, "learning_rate": 1e-3, "batch_size": 32, "seed": 0}
    extendable = True
    module: ClassVar[Any] = None

    @classmethod
    def of(cls, module: Any) -> type["Own"]:
        check_module(module)
        return type(cls.__name__, (cls,), {"module": module})

    @classmethod
    def check_training(cls, model: str, train: Samples, settings: Settings) -> dict[str, Any]:
        inputs = Inputs.of(Batch.of(train[:2]))
        shape = inputs.channels(len(train.study.phase)).shape
        try:
            network = Network.of(train.study, cls.module, inputs, settings.seed)
            params = network.start(inputs, settings.seed)
            signature = identity.signature(network.module, shape[1:])
        except Exception as error:  # whatever the user's code raises
            raise InputError(
                f"{model} must turn an array (batch, x, y, z, channel), here {by(shape)}, into "
                f"one array with a row for each sample: {error}"
            ) from error
        if "fields" in params["readout"]:
            voxels.check_fields(f"{model}, whose output has the grid's shape,", train)
        return {"module": signature}

    @classmethod
    def continues(cls, old: dict[str, Any], new: dict[str, Any]) -> bool:
        return "module" in old and identity.agree(old["module"], new["module"])

    @classmethod
    def fit(cls, run: Run, train: Samples, validation: Samples) -> Arrays:
        from tqc_jax.learning.networks import loop  # Prediction is spared the import of Orbax.

        settings, first = run.settings, Inputs.of(Batch.of(train[:1]))
        network = Network.of(run.study, cls.module, first, settings.seed)
        params = network.start(first, settings.seed)
        scales = _scales(train, "fields" in params["readout"])
        data, held_out = (_reader(part, scales) for part in (train, validation))
        variance = train.temperature_rise_k[:, learned_points(run.study)].var(0).mean() + 1e-20

        def errors(outputs: Any, targets: Any, gain_k: Array) -> tuple[Array, Array]:
            error = jax.tree.map(jnp.subtract, outputs, targets)
            rise_k = (gain_k * error["table"].reshape(gain_k.shape)).sum(2)
            mse = jnp.mean(rise_k[:, learned_points(run.study)] ** 2, 1)
            loss = mse / variance + TABLE_WEIGHT * jnp.mean(error["table"] ** 2, 1)
            if "fields" in error:
                loss = TABLE_WEIGHT * loss + jnp.mean(error["fields"] ** 2, (1, 2, 3, 4))
            return loss, mse

        def loss(params: Any, batch: Any, _: Array, key: Array, statistics: Any) -> tuple[Any, ...]:
            outputs, statistics = network(params, statistics, batch[0], key)
            return *errors(outputs, *batch[1:]), statistics

        judge = batched(
            lambda given, batch: errors(network(given[0], given[1], batch[0])[0], *batch[1:])
        )

        def validate(params: Any, statistics: Any = None) -> loop.Validation:
            given = params, statistics or {}
            rows = (np.searchsorted(validation.ids, part.ids) for part in parts(validation))
            found = [judge(given, held_out(own), settings.batch_size) for own in rows]
            score, mse = np.concatenate(found, 1).mean(1).tolist()
            return loop.Validation({"params": params, "statistics": given[1]}, mse, score)

        task = loop.Task(
            params,
            optax.adam(settings.learning_rate),
            loop.Stream(len(train), data),
            loss,
            validate,
            statistics=network.module.statistics,
        )
        best = flatten_dict(loop.optimise(task, run), sep="/")
        graph = to_graph(functools.partial(_forward, network), best, tuple(first))
        if not graph.size:
            _log.warning(f"Warning: this run will load only with module={run.model}(...).")
        return best | flatten_dict({"scales": scales}, sep="/") | {"graph": graph}

    @property
    def has_fields(self) -> bool:
        return "params/readout/fields" in self.weights

    def check_image(self, cell: Cell, tqc: float | None) -> None:
        super().check_image(cell, tqc)
        if self.module is None and cell.phase.shape != (shape := self.study.microstructure.shape):
            raise InputError(
                f"{self.model} is stored for grids of {by(shape)} voxels, not "
                f"{by(cell.phase.shape)}; for others, use load_surrogate(run, module=...)"
            )

    def bare(self, batch: Batch) -> Curves:
        inputs, scales = Inputs.of(batch), unflatten_dict(self.weights, sep="/")["scales"]
        rows = [self._function(tuple(take(inputs, [row]))) for row in range(len(batch))]
        found = {
            name: own["mean"] + own["spread"] * np.concatenate([row[name] for row in rows])
            for name, own in scales.items()
        }
        table = found["table"].reshape(len(batch), self.study.load.count, -1)
        table = tables.physical(self.study, table, batch.fractions)
        fields = voxels.with_fields(batch, table, found["fields"]) if self.has_fields else {}
        return self.curves(batch, **tables.arrays(batch, table), **fields)

    @functools.cached_property
    def _function(self) -> Callable[[Any], Any]:
        """From the `Inputs` of one image to the standardised outputs."""
        weights = {k: v for k, v in self.weights.items() if k.startswith(("params", "statistics"))}
        weights = jax.device_put(weights)
        if self.module is None:
            return functools.partial(jax.jit(from_graph(self.weights["graph"])), weights)

        @jax.jit
        def forward(weights: Arrays, inputs: Any) -> Any:
            network = Network.of(self.study, self.module, Inputs(*inputs), 0)
            stored = unflatten_dict(weights, sep="/")["params"].get("module", {})
            if jax.tree.map(jnp.shape, stored) != jax.tree.map(jnp.shape, network.module.params):
                raise InputError(
                    f"on a grid of {by(inputs[0].shape[1:])} voxels, the given module's parameters "
                    f"are not those of the trained {self.model}"
                )
            return _forward(network, weights, inputs)

        return functools.partial(forward, weights)


def _forward(network: Network, weights: Arrays, inputs: Any) -> Any:
    nested = unflatten_dict(weights, sep="/")
    return network(nested["params"], nested.get("statistics", {}), Inputs(*inputs))[0]


def _scales(train: Samples, fields: bool) -> dict[str, Arrays]:
    """The mean and the spread of each target."""
    found = {"table": tables.table_of(train).reshape(len(train), -1)}
    if fields:
        grids = voxels.read_fields(train[:_SCALED_SAMPLES])
        found["fields"] = grids.reshape(-1, grids.shape[-1])
    return {k: {"mean": v.mean(0, float), "spread": v.std(0, float)} for k, v in found.items()}


def _reader(samples: Samples, scales: dict[str, Arrays]) -> Callable[[np.ndarray], Any]:
    """From rows to their inputs, standardised targets, and the gain of those in ΔT."""
    table, gain_k = tables.table_of(samples), over(samples, tables.gain_k)
    gain_k = (gain_k * scales["table"]["spread"].reshape(table.shape[1:])).astype(np.float32)

    def read(rows: np.ndarray) -> Any:
        found = {"table": table[rows].reshape(len(rows), -1)}
        if "fields" in scales:
            found["fields"] = voxels.read_fields(samples[rows])
        for name, own in scales.items():
            spread = np.where(own["spread"] > 0, own["spread"], np.inf).astype(np.float32)
            found[name] = np.subtract(found[name], own["mean"], dtype=np.float32) / spread
        return Inputs.of(Batch.of(samples[rows])), found, gain_k[rows]

    return read
