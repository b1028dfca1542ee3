"""A Linen or NNX module as a pure function of named arrays."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
from jax import Array

from tqc_jax.errors import InputError

Named = dict[str, Any]
# The arguments by which modules usually ask whether they are in training, and their value then.
_FLAGS = {
    "train": True,
    "training": True,
    "is_training": True,
    "deterministic": False,
    "use_running_average": False,
}


class Adapted(NamedTuple):
    params: Named
    statistics: Named  # the other variables, such as a batch norm's
    # (params, statistics, x, key) → (output, statistics). The key is None unless in training.
    apply: Callable[[Named, Named, Array, Array | None], tuple[Any, Named]]


def check_module(module: Any) -> None:
    if isinstance(module, type) and _is_flax(module):
        raise InputError(f"give an instance of the module, such as {module.__name__}()")
    if not _is_flax(type(module)):
        raise InputError(f"a model is a name or a Flax module, not a {type(module).__name__}")


def _is_flax(kind: type) -> bool:
    # By name, since importing NNX is slow.
    return any(base.__name__ == "Module" and "flax." in base.__module__ for base in kind.__mro__)


def adapt(module: Any, x: Any, seed: int) -> Adapted:
    """A Linen module is initialised for inputs like x. An NNX module starts from its own values."""
    return _linen(module, x, seed) if isinstance(module, nn.Module) else _nnx(module)


def _linen(module: Any, x: Any, seed: int) -> Adapted:
    @jax.jit
    def initialise(key: Array, x: Array) -> Any:
        return module.init(key, x, **_flags(module, False))

    variables = dict(initialise(jax.random.key(seed), x))
    params, params_tree = _named(variables.pop("params", {}))
    statistics, statistics_tree = _named(variables)

    def apply(params: Named, statistics: Named, x: Array, key: Array | None) -> tuple[Any, Named]:
        given = {"params": params_tree(params), **statistics_tree(statistics)}
        if key is None:
            return module.apply(given, x, **_flags(module, False)), statistics
        options = {"rngs": {"params": key}, "mutable": list(variables), **_flags(module, True)}
        output, changed = module.apply(given, x, **options)
        return output, _named(changed)[0]

    return Adapted(params, statistics, apply)


def _nnx(module: Any) -> Adapted:
    from flax import nnx

    parts: Any = nnx.split(module, nnx.Param, nnx.BatchStat, ...)
    graph, own_params, own_statistics, rest = parts
    (params, params_tree), (statistics, statistics_tree) = map(_named, (own_params, own_statistics))

    def apply(params: Named, statistics: Named, x: Array, key: Array | None) -> tuple[Any, Named]:
        copy = nnx.merge(graph, params_tree(params), statistics_tree(statistics), rest, copy=True)
        if key is None:
            copy.eval()
        else:
            copy.train()
            streams = jax.tree.leaves(copy, lambda node: isinstance(node, nnx.Variable))
            for number, stream in enumerate(s for s in streams if isinstance(s, nnx.RngKey)):
                stream[...] = jax.random.fold_in(key, number)
        output = copy(x, **_flags(module, key is not None))
        return output, _named(nnx.state(copy, nnx.BatchStat))[0]

    return Adapted(params, statistics, apply)


def _flags(module: Any, training: bool) -> dict[str, bool]:
    taken = inspect.signature(module.__call__).parameters
    return {name: training == value for name, value in _FLAGS.items() if name in taken}


def _named(tree: Any) -> tuple[Named, Callable[[Named], Any]]:
    """A tree's arrays by their paths, and the function that makes such a tree again."""
    leaves, structure = jax.tree.flatten_with_path(tree)
    named = {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}
    names = list(named)
    return named, lambda arrays: jax.tree.unflatten(structure, [arrays[name] for name in names])
