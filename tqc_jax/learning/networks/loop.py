"""The training loop of every network: optax steps under pmap, validation and checkpoints."""

import functools
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jax import Array, lax

from fem.errors import ConvergenceError
from tqc_jax.learning.networks import checkpoints
from tqc_jax.learning.networks.parallel import AXIS, batches, on_devices, take
from tqc_jax.learning.run import Run
from tqc_jax.progress import progress_bar

CHECKPOINT_SHARE = 0.025  # of the training time, at most
RESIDENT_BYTES = 2**27  # Training data up to this size stays on the devices; more is read in parts.


class Stream(NamedTuple):
    """Training data that need not fit in memory."""

    samples: int
    read: Callable[[np.ndarray], Any]  # from rows to a tree of arrays, each (row, ...)


class Validation(NamedTuple):
    variables: Any  # all that prediction needs, such as parameters and batch statistics
    mse_k2: float
    score: float  # the epoch with the lowest is the best


class Task(NamedTuple):
    """What a network gives to the loop.

    `loss(params, batch, weight, key)` runs on each device's share of a batch, under the axis name
    `parallel.AXIS`. It gives two values for each sample: the loss, and the mean squared error in
    K². `weight` is 0 for padding and otherwise 1; the random key is the same on every device.

    A network with running `statistics` gets them after the key, and returns them as a third value;
    `validate` gets them after the parameters.
    """

    params: Any
    optimizer: optax.GradientTransformation
    data: Any  # a tree of arrays, each (training sample, ...); or a `Stream`
    loss: Callable[..., tuple[Any, ...]]
    validate: Callable[..., Validation]  # of the parameters, after each epoch
    diverged_mse_k2: float = np.inf  # a training error that only a diverged network has
    statistics: Any = None


def optimise(task: Task, run: Run) -> Any:
    """Train, or continue from the run's checkpoint; return the best epoch's variables.

    An epoch's order and random keys depend only on the seed and its number, so a continued run
    takes the same steps as an unbroken one.
    """
    with checkpoints.manager(run.path / "checkpoints") as manager:
        return _optimise(task, run, manager)


def _optimise(task: Task, run: Run, manager: Any) -> Any:
    settings = run.settings
    state = {"params": task.params, "optimizer": jax.jit(task.optimizer.init)(task.params)}
    if task.statistics is not None:
        state["statistics"] = task.statistics
    best, best_score, history = None, np.inf, []
    if done := manager.latest_step() or 0:
        like = _checkpoint(state, _validate(task, state).variables, 0, [(0.0,) * 4] * done)
        saved = checkpoints.restore(manager, done, like)
        state, best, best_score = saved["latest"], saved["best"], float(saved["best_score"])
        history = saved["history"].tolist()
    run.write_history(history)

    state, run_epoch = on_devices(state), epoch_function(task, settings.batch_size)
    next_save = 0.0
    epochs = range(done + 1, settings.epochs + 1)
    title = f"{run.model} on {jax.local_device_count()} × {jax.default_backend()}"
    with progress_bar(epochs, desc=title, total=settings.epochs, initial=done, unit="epoch") as bar:
        for epoch in bar:
            start = time.perf_counter()
            state, train_mse = run_epoch(state, np.random.default_rng([settings.seed, epoch]))
            variables, mse, score = _validate(task, state)
            if not (train_mse < task.diverged_mse_k2 and np.isfinite(score)):
                raise ConvergenceError(
                    f"the training diverged in epoch {epoch}, with a training MSE of "
                    f"{train_mse:.3g} K² and a validation MSE of {mse:.3g} K²; try a "
                    f"--learning-rate below {settings.learning_rate:g}, in a new folder"
                )
            if score < best_score:
                # A copy: the next step overwrites the parameters in place.
                best, best_score = jax.tree.map(np.array, variables), score
            now = time.perf_counter()
            history.append((epoch, now - start, train_mse, mse))
            if now >= next_save or epoch == settings.epochs:
                checkpoints.save(manager, epoch, _checkpoint(state, best, best_score, history))
                next_save = now + (time.perf_counter() - now) / CHECKPOINT_SHARE
            run.append_history(history[-1])
            bar.set_postfix_str(f"train {train_mse:.2e}, validation {mse:.2e} K²", refresh=False)
    return best


def _validate(task: Task, state: dict[str, Any]) -> Validation:
    return task.validate(state["params"], *_statistics(state))


def _statistics(state: dict[str, Any]) -> list[Any]:
    return [state["statistics"]] if "statistics" in state else []


def _checkpoint(latest: Any, best: Any, best_score: float, history: list) -> dict[str, Any]:
    arrays = {"best_score": np.array(best_score, float), "history": np.array(history)}
    return {"latest": latest, "best": best, **arrays}


def epoch_function(task: Task, batch_size: int) -> Callable[..., tuple[Any, float]]:
    """A function from the state and a generator to the next epoch's state and its training MSE."""
    stream = task.data
    if not isinstance(stream, Stream):
        stream = Stream(len(jax.tree.leaves(stream)[0]), functools.partial(take, stream))
    count = stream.samples
    row_bytes = sum(array.nbytes for array in jax.tree.leaves(stream.read(np.arange(1))))
    fits = count * row_bytes <= RESIDENT_BYTES
    resident = on_devices(stream.read(np.arange(count))) if fits else None

    def step(state: Any, data: Any, rows: Array, weight: Array, seed: Array) -> tuple[Any, Array]:
        size = lax.psum(weight.sum(), AXIS)

        def share_of_loss(params: Any) -> tuple[Array, Any]:
            given = take(data, rows), weight, jax.random.key(seed), *_statistics(state)
            loss, mse, *statistics = task.loss(params, *given)
            return (weight * loss).sum() / size, ((weight * mse).sum(), statistics)

        gradient, (mse, statistics) = jax.grad(share_of_loss, has_aux=True)(state["params"])
        gradient, mse = lax.psum((gradient, mse), AXIS)
        updates, optimizer = task.optimizer.update(gradient, state["optimizer"], state["params"])
        new = {"params": optax.apply_updates(state["params"], updates), "optimizer": optimizer}
        if statistics:
            new["statistics"] = lax.pmean(statistics[0], AXIS)
        return new, mse

    # One call an epoch: a call costs as much as a step, in launches on a GPU and in page faults
    # of its scratch memory on a CPU.
    @functools.partial(
        jax.pmap, axis_name=AXIS, in_axes=(None, None, 1, 1, None), out_axes=None, donate_argnums=0
    )
    def steps(state: Any, data: Any, rows: Array, weight: Array, seeds: Array) -> tuple[Any, Array]:
        return lax.scan(lambda state, plan: step(state, data, *plan), state, (rows, weight, seeds))

    def run_epoch(state: Any, rng: np.random.Generator) -> tuple[Any, float]:
        rows, weight = batches(rng.permutation(count), batch_size)
        seeds = rng.integers(2**32, size=len(rows), dtype="u4")
        if fits:
            state, mse = steps(state, resident, rows, weight, seeds)
            return state, np.asarray(mse, float).sum() / count
        total, size = 0.0, max(RESIDENT_BYTES // 4 // (rows[0].size * row_bytes), 1)
        for part in np.array_split(np.arange(len(rows)), math.ceil(len(rows) / size)):
            within = np.arange(rows[part].size).reshape(rows[part].shape)
            data = stream.read(rows[part].ravel())
            state, mse = steps(state, data, within, weight[part], seeds[part])
            total += np.asarray(mse, float).sum()
        return state, total / count

    return run_epoch
