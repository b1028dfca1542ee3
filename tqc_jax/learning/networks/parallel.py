"""Batches spread over all local devices, so that no result depends on how many there are."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

AXIS = "device"


def batches(rows: np.ndarray, batch_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Deal rows out, like cards, into the fewest batches of at most `batch_size`.

    Returns the rows and their weights, both (batch, device, slot). The batches differ in size by
    one at most, since a small last one would have wild statistics. Padding has weight 0.
    """
    count, devices = -(-len(rows) // batch_size), jax.local_device_count()
    slots = -(-len(rows) // (count * devices))
    dealt = np.arange(devices * slots * count).reshape(-1, count).T.reshape(count, devices, slots)
    return rows[dealt % len(rows)], (dealt < len(rows)).astype(np.float32)


def on_devices(tree: Any) -> Any:
    """A copy of some arrays that stays on every device."""
    copy = jax.pmap(lambda _, same: same, AXIS, in_axes=(0, None), out_axes=None)
    return copy(np.arange(jax.local_device_count()), tree)


def batched(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any, int], Any]:
    """Compile `function(shared, batch)`, which treats each sample of a batch on its own.

    The result takes `(shared, data, batch_size)`, where `data` is a tree of NumPy arrays with any
    number of samples along the first axis, and gives a tree of the same kind.
    """

    @functools.partial(jax.pmap, axis_name=AXIS, in_axes=(None, 1), out_axes=1)
    def mapped(shared: Any, stacked: Any) -> Any:
        return jax.lax.map(functools.partial(function, shared), stacked)

    def apply(shared: Any, data: Any, batch_size: int) -> Any:
        rows, weight = batches(np.arange(len(jax.tree.leaves(data)[0])), batch_size)
        results = jax.device_get(mapped(shared, take(data, rows)))
        return take(take(results, weight > 0), np.argsort(rows[weight > 0]))

    return apply


def take(data: Any, rows: Any) -> Any:
    """Some rows of every array of a tree."""
    return jax.tree.map(lambda array: array[rows], data)
