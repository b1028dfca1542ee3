"""From a cell's features to its table of curves.

With volume fractions f and the heterogeneity h = 1 − Σf², the table is

    Σ f · (each phase's own table)  +  h · ridge(features).

A cell of one phase has h = 0, and so is exact.
"""

from typing import NamedTuple

import numpy as np

from tqc_jax.learning.answers import tables
from tqc_jax.learning.inputs.batch import is_coupled
from tqc_jax.learning.metrics import learned_points
from tqc_jax.learning.periodic.features import Cells, ratio
from tqc_jax.learning.periodic.ridge import Ridge, fit_ridge
from tqc_jax.study import Study


class Estimate(NamedTuple):
    """The regression's answer for some cells."""

    table: np.ndarray  # (cell, increment, column)
    rise_k: np.ndarray  # (cell, increment)
    spread_k: np.ndarray  # (cell, increment): to which the error is proportional
    novelty: np.ndarray  # (cell,)


def fit_regression(study: Study, cells: Cells, table: np.ndarray) -> Ridge:
    """Fit the ridge regression to the solver's tables (cell, increment, column) of some cells."""
    target = ratio(table - cells.mixture, cells.heterogeneity[:, None, None])
    heating = cells.gain_k.any((0, 1))
    judged = target[:, learned_points(study)][..., heating].sum(2)
    # Errors grow almost as h does. Equal weights would let cells of a few voxels rule the fit.
    weight = cells.heterogeneity**1.5 + 1e-30
    return fit_ridge(cells.features, target.reshape(len(table), -1), weight, judged)


def estimate(study: Study, ridge: Ridge, cells: Cells, added: np.ndarray | float = 0) -> Estimate:
    """Predict some cells' tables. `added` is a term to add to the ridge's outputs.

    Errors grow about as h^1.25·d, where d is the Mahalanobis distance from the training data. The
    novelty is √h·d. Without that factor it would be highest for cells with a few odd voxels, whose
    errors are tiny.
    """
    (scores, distance), h = ridge.whiten(cells.features), cells.heterogeneity
    correction = (h[:, None] * (ridge.predict(scores) + added)).reshape(cells.mixture.shape)
    table = tables.physical(study, cells.mixture + correction, cells.fractions)
    # What a unit of heat, or of work shared by volume, adds to ΔT.
    gain_k = cells.gain_k[..., tables.work_columns(study)] * cells.fractions[:, None]
    gain_k = (cells.gain_k if is_coupled(study) else gain_k).sum(2)
    spread_k = (h**1.25 * np.hypot(1, distance))[:, None] * gain_k
    return Estimate(table, (cells.gain_k * table).sum(2), spread_k, np.sqrt(h) * distance)
