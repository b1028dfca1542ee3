"""The model `field`: `periodic`, and a network that turns each voxel's invariants into its fields.

The network sees a voxel's invariants after the sweeps, and sums of its neighbours' along and across
the load. So, like the sweeps, it respects shifts, tilings and the load's symmetries on any grid.
"""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict
from jax import Array

from tqc_jax.dataset.samples import Samples
from tqc_jax.errors import InputError
from tqc_jax.learning.answers import tables, voxels
from tqc_jax.learning.inputs.batch import Batch, is_coupled, joined, parts
from tqc_jax.learning.periodic.features import Describer
from tqc_jax.learning.periodic.modes import WIDE_VECTORS
from tqc_jax.learning.periodic.surrogate import Answer, Periodic
from tqc_jax.learning.periodic.sweeps import products
from tqc_jax.learning.run import Arrays, Run
from tqc_jax.learning.settings import Settings

WIDTH = 32
TRAINING_VOXELS, VALIDATION_VOXELS = 400_000, 100_000  # drawn evenly from all the samples
_SHARED = slice(6, 11)  # the invariants that neighbours see: the last level's, but for θ


class Voxelwise(nn.Module):
    """(…, input) → (…, field): a linear map, and two layers on what that leaves."""

    fields: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        dense = functools.partial(nn.Dense, precision="highest")
        hidden = nn.silu(dense(WIDTH, name="first")(x))
        hidden = nn.silu(dense(WIDTH, name="second")(hidden))
        rest = dense(self.fields, kernel_init=nn.initializers.zeros, name="output")(hidden)
        return dense(self.fields, name="linear")(x) + rest


class _Voxels(NamedTuple):
    inputs: Any  # (voxel, input)
    target: Any  # (voxel, field): the work per volume, and the rise above the cell's
    gain_k: Any  # like that: what a unit of it adds to the voxel's ΔT


class FieldSurrogate(Periodic):
    """The curves of `periodic`, and the final work and temperature rise of every voxel."""

    defaults: ClassVar = {"epochs": 30, "learning_rate": 5e-3, "batch_size": 512, "seed": 0}
    repeats = (4, 12, 36)

    @classmethod
    def check_training(cls, model: str, train: Samples, settings: Settings) -> dict[str, Any]:
        if crystals := [phase.name for phase in train.study.phase if phase.lattice]:
            raise InputError(
                f"`field` sees no orientations, and {crystals[0]} is a crystal; `periodic` gives "
                "such a study's curves, and a Flax module of your own can learn its fields"
            )
        voxels.check_fields("`field`", train)
        return {}

    @classmethod
    def fit(cls, run: Run, train: Samples, validation: Samples) -> Arrays:
        weights = super().fit(run, train, validation)
        describer = Periodic(run.model, run.study, run.settings, weights).describer
        random = np.random.default_rng(run.settings.seed)
        fitted = _draw(describer, train, TRAINING_VOXELS, random)
        held_out = _draw(describer, validation, VALIDATION_VOXELS, random)
        return weights | flatten_dict({"network": _train(run, fitted, held_out)}, sep="/")

    @property
    def has_fields(self) -> bool:
        return True

    def answer(self, batch: Batch, moments: Any = None) -> Answer:
        found: list[Any] = [None] * len(batch)
        for row, given in _swept(self.describer, batch):
            found[row] = _predict(self._network, *given)
        moments, raw = map(np.stack, zip(*jax.device_get(found), strict=True))
        answer = super().answer(batch, moments)
        fields = voxels.with_fields(batch, answer.table, raw)
        return answer._replace(curves=dataclasses.replace(answer.curves, **fields))

    @functools.cached_property
    def _network(self) -> Any:
        return jax.device_put(self.parts["network"])


def _swept(describer: Describer, batch: Batch) -> Iterator[tuple[int, tuple[Any, ...]]]:
    """Each image's row, and the arguments of `_inputs`."""
    loaded = describer.scheme.tensor.any(0).astype(np.float32)
    cell = np.hstack([batch.fractions[:, 1:], batch.conditions]).astype(np.float32)
    for rows, sweeper in describer.sweepers(batch):
        grids = sweeper.invariants(batch.phase[rows], batch.voxel_size_mm)
        for row, invariants in zip(rows, grids, strict=True):
            yield row, (len(batch.study.phase), invariants, batch.phase[row], loaded, cell[row])


@functools.partial(jax.jit, static_argnums=0)
def _inputs(phases: int, invariants: Array, phase: Array, loaded: Array, cell: Array) -> Array:
    """(voxel, input), from the invariants (invariant, voxel) and numbers of the whole `cell`."""
    inside = jax.nn.one_hot(phase, phases, dtype=jnp.float32, axis=0)
    shared = jnp.concatenate([invariants[_SHARED].reshape(-1, *phase.shape), inside[1:]])
    pairs = [jnp.roll(shared, 1, axis) + jnp.roll(shared, -1, axis) for axis in (1, 2, 3)]
    around = [sum(w[a] * pairs[a] for a in range(3)) for w in (loaded, 1 - loaded)]
    local = jnp.concatenate([invariants, jnp.concatenate(around).reshape(-1, phase.size)])
    inside = inside.reshape(phases, -1)
    whole = jnp.broadcast_to(cell[:, None], (len(cell), phase.size))
    # Each phase has weights of its own.
    return jnp.concatenate([*(own * local for own in inside), inside[1:], whole]).T


@functools.partial(jax.jit, static_argnums=1, compiler_options=WIDE_VECTORS)
def _predict(params: Any, phases: int, invariants: Array, phase: Array, *more: Array) -> Any:
    """The cell's moments, and its fields (x, y, z, field)."""
    network = Voxelwise(len(params["linear"]["bias"]))
    raw: Any = network.apply({"params": params}, _inputs(phases, invariants, phase, *more))
    return products(invariants, phase.ravel(), phases), raw.reshape(*phase.shape, -1)


def _draw(describer: Describer, samples: Samples, count: int, random: Any) -> _Voxels:
    """About `count` of the samples' solid voxels."""
    solid, found = ~np.array([phase.void for phase in samples.study.phase]), []
    for part in parts(samples):
        batch, fields = Batch.of(part), voxels.read_fields(part)
        gain_k = tables.gain_k(batch)[:, -1, tables.work_columns(batch.study)]
        for row, given in _swept(describer, batch):
            phase = batch.phase[row].ravel()
            chosen = random.permutation(np.flatnonzero(solid[phase]))[: count // len(samples) + 1]
            target = fields[row].reshape(len(phase), -1)[chosen]
            gains = np.ones_like(target)
            gains[:, 0] = gain_k[row, phase[chosen]]
            if is_coupled(batch.study):
                target[:, 1] -= part.temperature_rise_k[row, -1]
            found.append(_Voxels(np.asarray(_inputs(*given))[chosen], target, gains))
    return joined(found)


def _train(run: Run, fitted: _Voxels, held_out: _Voxels) -> Any:
    """The parameters of the best epoch. The network trains on whitened inputs, and on what a least
    squares fit leaves of the targets; both are then folded into its layers."""
    import optax  # Prediction is spared the import of Optax and Orbax.

    from tqc_jax.learning.networks import loop

    settings, centre = run.settings, fitted.inputs.mean(0, float)
    variance, axes = np.linalg.eigh(np.cov(fitted.inputs.T))
    whitening = axes / np.sqrt(variance.clip(0) + 1e-6)
    x, new_x = (((own.inputs - centre) @ whitening).astype("f4") for own in (fitted, held_out))
    mean = fitted.target.mean(0, float)
    slopes = x.T @ (fitted.target - mean) / len(x)
    scale = (fitted.target - mean - x @ slopes).std(0) + 1e-20

    def prepared(x: Any, own: _Voxels) -> _Voxels:
        left = (own.target - mean - x @ slopes) / scale
        return _Voxels(x, np.float32(left), np.float32(own.gain_k * scale))

    network, unseen = Voxelwise(len(mean)), prepared(new_x, held_out)

    @jax.jit
    def loss(params: Any, batch: _Voxels, *_: Array) -> tuple[Array, Array]:
        error = network.apply({"params": params}, batch.inputs) - batch.target
        return jnp.mean(error**2, 1), jnp.sum(batch.gain_k * error, 1) ** 2

    def validate(params: Any) -> loop.Validation:
        score, mse = np.mean(loss(params, unseen), 1).tolist()
        return loop.Validation(params, mse, score)

    start = jax.jit(network.init)(jax.random.key(settings.seed), x[:1])["params"]
    start["linear"]["kernel"] *= 0
    steps = settings.epochs * -(-len(x) // settings.batch_size)
    optimizer = optax.adam(optax.cosine_decay_schedule(settings.learning_rate, steps))
    best = loop.optimise(loop.Task(start, optimizer, prepared(x, fitted), loss, validate), run)

    best["output"] = {name: values * scale for name, values in best["output"].items()}
    linear = best["linear"]
    linear.update(kernel=linear["kernel"] * scale + slopes, bias=linear["bias"] * scale + mean)
    for layer in (best["first"], linear):
        kernel = whitening @ layer["kernel"]
        layer.update(kernel=kernel, bias=layer["bias"] - centre @ kernel)
    return jax.tree.map(np.float32, best)
