"""Time the six CNNs' training step against stock Flax layers, and their prediction of 348 RVEs."""

import resource
import sys
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import optax
from jax import Array

import tqc_jax
from tqc_jax.learning.cnn.network import ConvNet
from tqc_jax.learning.cnn.specs import SPECS
from tqc_jax.learning.cnn.surrogate import OPTIMIZERS
from tqc_jax.learning.networks import loop
from tqc_jax.learning.networks.parallel import AXIS, batched, batches, on_devices

BATCH, OUTPUTS, RVES = 32, 12, 348
EPOCH_STEPS = 10


def warm_seconds(function: Callable[[], Any], repeats: int) -> float:
    function()
    return min(timeit.repeat(function, number=1, repeat=repeats))


def training(network: ConvNet, variables: Any, images: np.ndarray) -> tuple[loop.Task, Any]:
    """A task whose targets are the images' means, and its first state."""

    def loss(params: Any, x: Array, weight: Array, key: Array) -> tuple[Array, Array]:
        y, _ = network.apply(
            variables | {"params": params}, x, True, weight, rngs={"dropout": key}, mutable=True
        )
        mse = ((y - x.mean((1, 2, 3))[:, None]) ** 2).mean(1)
        return mse, mse

    params, optimizer = variables["params"], OPTIMIZERS[network.spec.optimizer](2.5e-4)
    task = loop.Task(params, optimizer, images, loss, lambda params: loop.Validation(params, 0, 0))
    return task, on_devices({"params": params, "optimizer": jax.jit(optimizer.init)(params)})


def fast_step_seconds(task: loop.Task, state: Any) -> float:
    """The mean step of an epoch of the real training loop."""
    run_epoch = loop.epoch_function(task, BATCH)

    def epoch() -> None:
        nonlocal state
        state, _ = run_epoch(state, np.random.default_rng(0))

    return warm_seconds(epoch, 2) / (len(task.data) // BATCH)


def stock_step_seconds(task: loop.Task, state: Any) -> float:
    """One step on its own: inside the loop's scan, the stock layers run slower on a CPU."""

    @partial(jax.pmap, axis_name=AXIS, in_axes=(None, 0, 0), out_axes=None)
    def step(state: Any, x: Array, weight: Array) -> Any:
        def loss(params: Any) -> Array:
            return weight @ task.loss(params, x, weight, jax.random.key(0))[0] / BATCH

        gradient = jax.lax.psum(jax.grad(loss)(state["params"]), AXIS)
        updates, optimizer = task.optimizer.update(gradient, state["optimizer"])
        return optax.apply_updates(state["params"], updates), optimizer

    (rows,), (weight,) = batches(np.arange(BATCH), BATCH)
    return warm_seconds(lambda: jax.block_until_ready(step(state, task.data[rows], weight)), 1)


def prediction_seconds(network: ConvNet, variables: Any, images: np.ndarray) -> float:
    predict, shared = batched(partial(network.apply, train=False)), on_devices(variables)
    return warm_seconds(lambda: predict(shared, images, BATCH), 2)


def peak_memory_gb() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def main() -> None:
    tqc_jax.cache_compiled_code()
    study = tqc_jax.load_study("paper")
    images = np.stack(
        [np.asarray(tqc_jax.generate(study, 0, i)) for i in range(RVES)]
    ) * np.float32(0.75)
    results = {}
    for name, spec in SPECS.items():
        network = ConvNet(spec, OUTPUTS, axis_name=AXIS, fast=True)
        variables = jax.jit(partial(network.init, train=False))(jax.random.key(0), images[:1])
        step = fast_step_seconds(*training(network, variables, images[: EPOCH_STEPS * BATCH]))
        results[name] = network, variables, step, prediction_seconds(network, variables, images)
    fast_memory_gb = peak_memory_gb()  # before the stock layers add to it

    print(f"| Model | Stock step, ms | Fast step, ms | Ratio | {RVES} predictions, s |")
    print("|---|---:|---:|---:|---:|")
    for name, (network, variables, step, prediction) in results.items():
        stock = stock_step_seconds(*training(network.clone(fast=False), variables, images))
        cells = f"{stock * 1e3:.0f} | {step * 1e3:.0f} | {stock / step:.1f}× | {prediction:.2f}"
        print(f"| {name.upper()} | {cells} |", flush=True)
    print(
        f"\nStudy {study.name}, batch {BATCH}, {jax.local_device_count()} {jax.default_backend()} "
        f"device(s). Peak memory of the six fast networks in one process: {fast_memory_gb:.2f} GB."
    )


if __name__ == "__main__":
    main()
