"""The regression's inputs for a batch of cells: the sweeps' moments, texture, phase fractions and
varied parameters.
"""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tqc_jax.learning.answers import tables
from tqc_jax.learning.inputs import texture
from tqc_jax.learning.inputs.batch import Batch, is_coupled, learns_tqc
from tqc_jax.learning.periodic.pure import flow_of, has_pure_curves, pure_tables
from tqc_jax.learning.periodic.scheme import Scheme
from tqc_jax.learning.periodic.sweeps import INVARIANTS, PAIRS, Sweeper
from tqc_jax.simulation import heat, resources
from tqc_jax.study import Study

_BYTES_PER_VOXEL = 1500  # of the sweeps, at most


class Cells(NamedTuple):
    """Some cells, as the regression sees them."""

    fractions: np.ndarray  # (cell, phase)
    heterogeneity: np.ndarray  # (cell,): 1 − Σf², or 1 if the phases have no curves of their own
    features: np.ndarray  # (cell, feature)
    mixture: np.ndarray  # (cell, increment, column): Σ f · (each phase's own table)
    gain_k: np.ndarray  # like that: see `tables.gain_k`


@dataclasses.dataclass(frozen=True)
class Describer:
    """Computes the features of cells under one study.

    They need each phase's own curves. It solves for those once for each set of varied parameters,
    unless the run has stored them.
    """

    study: Study
    scheme: Scheme
    fractions: np.ndarray  # (phase,): the weights of the reference medium
    stored_sweeper: Sweeper | None = None
    stored_pure: np.ndarray | None = None
    solved: dict[Any, Any] = dataclasses.field(default_factory=dict, repr=False)

    def repeating(self, repeats: int) -> "Describer":
        """A copy with another number of sweeps. What does not depend on the sample is computed now,
        so that a run can store it.
        """
        new = dataclasses.replace(self, scheme=self.scheme._replace(repeats=np.array(repeats)))
        if self.study.vary:
            return new
        sweeper = dataclasses.replace(new, stored_sweeper=None)._sweeper(self.study, b"")
        tqc = float(heat.initial_tqc(self.study))
        pure = None if learns_tqc(self.study) else self._pure(self.study, b"", tqc)
        return dataclasses.replace(new, stored_sweeper=sweeper, stored_pure=pure)

    def sweepers(self, batch: Batch) -> Iterator[tuple[np.ndarray, Sweeper]]:
        """Yield the rows of a batch that have the same materials, each group with its `Sweeper`."""
        resources.check_memory(_BYTES_PER_VOXEL, batch.phase.shape[1:])
        for rows, study in batch.studies:
            yield rows, self._sweeper(study, batch.parameters[rows[0]].tobytes())

    def describe(self, batch: Batch, moments: Any = None) -> Cells:
        """The features of a batch. Its cells are swept, unless their `moments` are given."""
        f, z, gain_k = batch.fractions, batch.conditions, tables.gain_k(batch)
        h = 1 - np.sum(f**2, 1) if has_pure_curves(self.study) else np.ones(len(batch))
        mixture = np.empty_like(gain_k)
        for rows, study in batch.studies:
            key, tqc = batch.parameters[rows[0]].tobytes(), batch.tqc[rows]
            for own in np.unique(tqc) if is_coupled(study) else [None]:
                alike = rows if own is None else rows[tqc == own]
                mixture[alike] = np.tensordot(f[alike], self._pure(study, key, own), 1)

        if moments is None:
            moments = np.zeros((*f.shape, len(PAIRS[0])))
            for rows, sweeper in self.sweepers(batch) if f.shape[1] > 1 else ():
                moments[rows] = sweeper.moments(batch.phase[rows], batch.voxel_size_mm)
        moments = ratio(moments[..., 1:], h[:, None, None])
        features = [moments.reshape(len(batch), -1), f[:, 1:]]
        leading = [moments[..., :INVARIANTS].reshape(len(batch), -1), f[:, 1:], z]
        if batch.grain is not None:
            features.append(texture.features(batch, self.scheme.tensor))
            leading.append(features[-1])
        # The conditions change what a moment is worth.
        features += [z, *(own[:, None] * x for own, x in itertools.product(z.T, leading))]
        return Cells(f, h, np.hstack(features), mixture, gain_k)

    def _sweeper(self, study: Study, key: bytes) -> Sweeper:
        if self.stored_sweeper:
            return self.stored_sweeper
        if key not in self.solved:
            self.solved[key] = flow_of(study, float(self.scheme.strain))
        return Sweeper.of(self.scheme, study.element, self.solved[key], self.fractions)

    def _pure(self, study: Study, key: bytes, tqc: Any) -> np.ndarray:
        if self.stored_pure is not None:
            return self.stored_pure
        if (key, tqc) not in self.solved:
            self.solved[key, tqc] = pure_tables(self.study, study, tqc)
        return self.solved[key, tqc]


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """The quotient, or zero where `below` is zero."""
    return above / np.where(below > 0, below, np.inf)
