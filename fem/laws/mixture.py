"""The laws of all phases, as one law that depends on the phase."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from fem.laws.protocol import Law, Response, State, Tangent, linearised


def stack(trees: Sequence[Any]) -> Any:
    """Pytrees of one structure as one, with a first axis. Numbers stay on the host if they are."""

    def leaves(*parts: Any) -> Any:
        traced = any(isinstance(part, jax.core.Tracer) for part in parts)
        return jnp.asarray(parts, float) if traced else np.array(parts, float)

    return jax.tree.map(leaves, *trees)


def pick(tree: Any, index: Array) -> Any:
    """One of the pytrees of a `stack`."""
    return jax.tree.map(
        lambda a: lax.dynamic_index_in_dim(a, index, 0, False, allow_negative_indices=False), tree
    )


class Sum(NamedTuple):
    """Tangents of several forms, of which all but one are zero."""

    terms: tuple[Tangent, ...]

    def __call__(self, strain: Array) -> Array:
        return functools.reduce(jnp.add, [term(strain) for term in self.terms])


class Mixture(NamedTuple):
    """All phases' laws. Those that differ only in their numbers form a group, and share compiled
    code.
    """

    groups: tuple[Law, ...]  # each a `stack`
    group: Any  # (phase,)
    member: Any  # (phase,): the place in its group

    @classmethod
    def of(cls, laws: Sequence[Law]) -> "Mixture":
        forms = [form_of(law) for law in laws]
        distinct = list(dict.fromkeys(forms))
        group = np.array([distinct.index(form) for form in forms], np.int32)
        member = np.array([forms[:i].count(form) for i, form in enumerate(forms)], np.int32)
        members = (list(itertools.compress(laws, group == k)) for k in range(len(distinct)))
        return cls(tuple(map(stack, members)), group, member)

    def initial(self, phase: Array, dtype: Any) -> State:
        internal = tuple(law.initial() for law in self._laws(phase))
        virgin = State(jnp.zeros(6), jnp.zeros(()), internal)
        return jax.tree.map(lambda a: jnp.asarray(a, dtype), virgin)

    def ask(self, phase: Array, question: Callable[[Any], Array]) -> Array:
        """Apply a function to the law of one phase, whose index may be traced."""
        return pick(
            jnp.stack([question(law) for law in self._laws(phase)]), pick(self.group, phase)
        )

    def fields(self, phase: Array, state: State) -> dict[str, Array]:
        """The numbers that the laws' optional method `fields` gives for a point's state.

        Each is zero if the point's own law does not give it.
        """
        found: dict[str, Array] = {}
        for k, (law, internal) in enumerate(zip(self._laws(phase), state.internal, strict=True)):
            named = law.fields(state._replace(internal=internal)) if hasattr(law, "fields") else {}
            for name, value in named.items():
                found[name] = jnp.where(pick(self.group, phase) == k, value, found.get(name, 0))
        return found

    def stiffnesses(self) -> Array:
        """(phase, 6, 6)."""
        phases = jnp.arange(len(self.group), dtype=jnp.int32)
        return jax.vmap(lambda phase: self.ask(phase, lambda law: law.stiffness()))(phases)

    def update(self, phase: Array, state: State, *step: Array) -> Response:
        """`Law.update`, with a tangent. `State.internal` has an entry for each group."""

        def respond(law: Law, internal: Any) -> Response:
            response = linearised(law, state._replace(internal=internal), *step)
            return response._replace(stored=response.stored + jnp.zeros_like(response.work))

        responses = []
        for k, own in enumerate(zip(self._laws(phase), state.internal, strict=True)):
            run = functools.partial(respond, *own)
            responses.append(
                _where(pick(self.group, phase) == k, run) if self.groups[1:] else run()
            )

        tangents: dict[Any, list] = {}
        for response in responses:
            tangents.setdefault(form_of(response.tangent), []).append(response.tangent)
        common = [
            r._replace(state=r.state._replace(internal=None), spin=None, tangent=None)
            for r in responses
        ]
        total, spins = _total(common), [r.spin for r in responses if r.spin is not None]
        return total._replace(
            state=total.state._replace(internal=tuple(r.state.internal for r in responses)),
            spin=_total(spins) if spins else None,
            tangent=Sum(tuple(map(_total, tangents.values()))),
        )

    def _laws(self, phase: Array) -> list[Law]:
        return [pick(laws, pick(self.member, phase)) for laws in self.groups]


def form_of(tree: Any) -> tuple:
    """A pytree's structure and shapes. Two laws of one form can be stacked."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple(map(np.shape, leaves))


def _where(condition: Array, run: Callable[[], Any]) -> Any:
    """Run a function if a traced condition holds, and otherwise return zeros of its result's
    form."""
    run = jax.jit(run)  # traced once
    types = jax.eval_shape(run)
    return lax.cond(condition, run, lambda: jax.tree.map(jnp.zeros_like, types))


def _total(trees: Sequence[Any]) -> Any:
    """The sum of pytrees of which all but one are zero."""

    def either(a: Array, b: Array) -> Array:
        wide = jnp.promote_types(a.dtype, jnp.float32)
        return (a.astype(wide) + b.astype(wide)).astype(a.dtype)

    return functools.reduce(lambda a, b: jax.tree.map(either, a, b), trees)
