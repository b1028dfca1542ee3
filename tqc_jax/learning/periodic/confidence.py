"""How wrong a prediction may be, and when an image is too unfamiliar to predict.

Both rest on the heterogeneity h and the Mahalanobis distance d from the training data. Errors grow
about as h^1.25·d. Samples that steered nothing give the factor, by split conformal prediction.
"""

from typing import NamedTuple

import numpy as np

from tqc_jax.learning.periodic.regression import Cells, ratio
from tqc_jax.study import Study

COVERAGE = 0.95
ASSURANCE = 0.9  # the chance that the calibration samples give at least that coverage
NOVELTY_MARGIN = 1.5  # over the most novel sample that was not fitted
_ROUND_OFF = 1e-6  # the least bound, as a share of the rise


class Estimate(NamedTuple):
    """The regression's answer for some cells."""

    cells: Cells
    tqc: np.ndarray  # (cell,)
    table: np.ndarray  # (cell, increment, column)
    distance: np.ndarray  # (cell,)
    rise_k: np.ndarray  # (cell, increment)

    @property
    def novelty(self) -> np.ndarray:
        """√h·d. Alone, d would be ruled by cells of a few voxels, whose errors are tiny."""
        return np.sqrt(self.cells.heterogeneity) * self.distance

    def spread_k(self, study: Study) -> np.ndarray:
        """h^1.25·d as a work in MPa, turned into a rise (cell, increment)."""
        spread = self.cells.heterogeneity**1.25 * np.hypot(1, self.distance)
        return self.cells.rise_k(study, (spread[:, None] * self.cells.fractions)[:, None], self.tqc)


class Confidence(NamedTuple):
    factor: np.ndarray  # (increment,): the bound over the spread
    novelty_limit: np.ndarray  # ()

    def bound_k(self, study: Study, estimate: Estimate) -> np.ndarray:
        """Half of the interval (cell, increment) that holds the computed rise at `COVERAGE`."""
        return self.factor * estimate.spread_k(study) + _ROUND_OFF * estimate.rise_k


def calibrate(
    study: Study, estimate: Estimate, computed_k: np.ndarray, validation: Estimate
) -> Confidence:
    """From samples that were used neither to fit nor to choose, and their computed rises."""
    from scipy import stats  # Slow to import, and only training needs it.

    excess = np.abs(estimate.rise_k - computed_k) - _ROUND_OFF * estimate.rise_k
    scores = ratio(excess.clip(0), estimate.spread_k(study))
    count, tail = len(scores), (1 + COVERAGE) / 2
    rank = int(stats.binom.ppf(ASSURANCE, count, COVERAGE)) + 1
    # Under 45 samples have no such rank, so their largest score is widened by Student's t.
    widening = 1 if rank <= count else stats.t.ppf(tail, count) / stats.norm.ppf(tail)
    factor = widening * np.sort(scores, 0)[min(rank, count) - 1]
    limit = NOVELTY_MARGIN * max(estimate.novelty.max(), validation.novelty.max())
    return Confidence(factor, np.array(limit))
