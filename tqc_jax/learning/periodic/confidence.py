"""How wrong a prediction may be, and when an image is too unfamiliar to predict.

Both come from estimates for samples that the regression had not seen, by cross-conformal
prediction (Vovk 2015).
"""

import math
from typing import NamedTuple

import numpy as np

from tqc_jax.learning.periodic.features import ratio
from tqc_jax.learning.periodic.regression import Estimate

COVERAGE = 0.95
NOVELTY_MARGIN = 1.5
_NOVELTY_QUANTILE = 0.998  # not the largest, which would grow with the dataset
_ROUND_OFF = 1e-6  # the least bound, as a share of the rise


class Confidence(NamedTuple):
    factor: np.ndarray  # (increment,): the bound over the spread
    novelty_limit: np.ndarray  # ()

    def bound_k(self, estimate: Estimate) -> np.ndarray:
        """Half of the interval (cell, increment) that holds the computed rise at `COVERAGE`."""
        return self.factor * estimate.spread_k + _ROUND_OFF * np.abs(estimate.rise_k)


def calibrate(unseen: Estimate, computed_k: np.ndarray) -> Confidence:
    """Set the error bound and the limit of novelty, from held-out estimates and the solver's rises
    (sample, increment) for the same samples.
    """
    from scipy import stats  # Slow to import, and only training needs it.

    excess = np.abs(unseen.rise_k - computed_k) - _ROUND_OFF * np.abs(unseen.rise_k)
    # A cell of one phase is exact, and says nothing about the others.
    mixed = unseen.spread_k.any(1)
    scores = ratio(excess.clip(0), unseen.spread_k)[mixed if mixed.any() else slice(None)]
    count, tail = len(scores), (1 + COVERAGE) / 2
    rank = math.ceil((count + 1) * COVERAGE)
    # Under 19 samples have no such rank, so their largest score is widened by Student's t.
    widening = 1 if rank <= count else stats.t.ppf(tail, count) / stats.norm.ppf(tail)
    factor = widening * np.sort(scores, 0)[min(rank, count) - 1]
    limit = NOVELTY_MARGIN * np.quantile(unseen.novelty, _NOVELTY_QUANTILE)
    return Confidence(factor, np.array(limit))
