"""Baselines: the training mean, a polynomial in the phase fractions, and two-point statistics.

Each is a ridge regression from a polynomial in some features, and in the parameters that vary, to a
cell's table of curves.
"""

import abc
import math
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np
import scipy.fft

from tqc_jax.dataset.samples import Samples
from tqc_jax.learning.answers import tables
from tqc_jax.learning.answers.curves import Curves
from tqc_jax.learning.inputs import texture
from tqc_jax.learning.inputs.batch import Batch, over
from tqc_jax.learning.metrics import errors, learned_points
from tqc_jax.learning.run import Arrays, Run
from tqc_jax.learning.settings import Settings
from tqc_jax.learning.surrogate import Surrogate
from tqc_jax.study import Study

PENALTIES = (1e-5, 1e-3, 0.1, 10.0, 1000.0)
MAX_TERMS = 300
MAX_REACH_VOXELS = 12
MAX_STATISTICS = 32_000


class Baseline(Surrogate):
    degrees: ClassVar[Sequence[int]]
    components: ClassVar[Sequence[int]] = ()  # of a PCA of the features, if there is one

    @staticmethod
    @abc.abstractmethod
    def features(batch: Batch) -> np.ndarray:
        """(image, feature)."""

    @classmethod
    def fit(cls, run: Run, train: Samples, validation: Samples) -> Arrays:
        return cls.trained(run.model, train, validation).weights

    @classmethod
    def trained(cls, model: str, train: Samples, validation: Samples) -> "Baseline":
        """The fit whose size, degree and penalty give the least error on the validation set."""
        from sklearn.linear_model import Ridge  # Slow to import, and prediction needs only NumPy.
        from sklearn.preprocessing import PolynomialFeatures

        study, points = train.study, np.s_[:, learned_points(train.study)]
        features, conditions = over(train, lambda batch: (cls.features(batch), batch.conditions))
        centre, projection = _whitening(features, max(cls.components, default=0))
        scores = np.hstack([conditions, (features - centre) @ projection])
        held_out = over(validation, lambda batch: cls._scores(batch, centre, projection))
        gain_k = over(validation, tables.gain_k)
        targets = (tables.table_of(train) * _units(study)).reshape(len(train), -1)

        def candidates(size: int, degree: int) -> Iterator[Baseline]:
            powers = PolynomialFeatures(degree).fit(scores[:, :size]).powers_
            terms = _terms(scores, powers)
            for penalty in PENALTIES:
                ridge = Ridge(penalty).fit(terms, targets)
                weights = {
                    "centre": centre,
                    "projection": projection[:, : size - conditions.shape[1]],
                    "powers": powers,
                    "penalty": np.array(penalty),
                    "coefficients": ridge.coef_.T,
                    "intercept": ridge.intercept_,
                }
                yield cls(model, study, Settings(), weights)

        def validation_mse(fitted: Baseline) -> float:
            predicted_k = (gain_k * fitted._table(held_out)).sum(2)
            return errors(predicted_k[points], validation.temperature_rise_k[points])["mse_k2"]

        most = scores.shape[1]
        sizes = {min(conditions.shape[1] + size, most) for size in cls.components or [most]}
        fits = (
            fitted
            for size in sorted(sizes)
            for degree in cls.degrees
            if degree <= 1 or math.comb(size + degree, degree) <= min(MAX_TERMS, len(train))
            for fitted in candidates(size, degree)
        )
        return min(fits, key=validation_mse)

    def bare(self, batch: Batch) -> Curves:
        scores = self._scores(batch, self.weights["centre"], self.weights["projection"])
        return self.curves(batch, **tables.arrays(batch, self._table(scores)))

    @classmethod
    def _scores(cls, batch: Batch, centre: np.ndarray, projection: np.ndarray) -> np.ndarray:
        return np.hstack([batch.conditions, (cls.features(batch) - centre) @ projection])

    def _table(self, scores: np.ndarray) -> np.ndarray:
        terms = _terms(scores, self.weights["powers"])
        targets = terms @ self.weights["coefficients"] + self.weights["intercept"]
        return targets.reshape(len(scores), self.study.load.count, -1) / _units(self.study)


class Fraction(Baseline):
    """A polynomial in the volume fractions of all phases but the first."""

    degrees: ClassVar[Sequence[int]] = range(1, 6)
    any_proportions = True

    @staticmethod
    def features(batch: Batch) -> np.ndarray:
        return batch.fractions[:, _minor_phases(batch.study)]


class MeanBaseline(Fraction):
    """The training mean: a polynomial of degree 0."""

    degrees = (0,)


class TwoPoint(Baseline):
    """A polynomial in the principal components of the phases' two-point statistics."""

    degrees = (1, 2, 3)
    components = (1, 2, 3, 5, 7, 10, 15, 20, 40)
    any_shape = False

    @staticmethod
    def features(batch: Batch) -> np.ndarray:
        """Each phase's periodic autocorrelation P(x and x + r are both in it), for short r.

        With crystals, also that of their alignment with the load.
        """
        shape, phases = batch.phase.shape[1:], _minor_phases(batch.study)
        reach = min(MAX_REACH_VOXELS, int((MAX_STATISTICS / len(phases)) ** (1 / 3) - 1) // 2)
        offsets = np.ix_(*(np.unique(np.arange(-reach, reach + 1) % size) for size in shape))

        def autocorrelation(inside: np.ndarray) -> np.ndarray:
            power = np.abs(scipy.fft.rfftn(inside.astype(np.float32))) ** 2
            return scipy.fft.irfftn(power, shape)[offsets].ravel() / inside.size

        rows = [np.hstack([autocorrelation(grid == p) for p in phases]) for grid in batch.phase]
        if batch.grain is None:
            return np.array(rows)
        return np.hstack([rows, [autocorrelation(grid) for grid in texture.alignment(batch)]])


CLASSES: dict[str, type[Baseline]] = {
    "mean": MeanBaseline,
    "fraction": Fraction,
    "two-point": TwoPoint,
}


def _units(study: Study) -> np.ndarray:
    """The stored coefficients give the work in J/m³."""
    units = np.ones(tables.column_count(study))
    units[tables.work_columns(study)] = 1e6
    return units


def _minor_phases(study: Study) -> Sequence[int]:
    """All phases but the first, which fills what they leave, unless it is the only one."""
    return range(1, len(study.phase)) or [0]


def _whitening(features: np.ndarray, components: int) -> tuple[np.ndarray, np.ndarray]:
    """A centre and a projection that give the features, or their leading components, variance 1."""
    from sklearn.decomposition import PCA

    centre = features.mean(0)
    if components and np.ptp(features, axis=0).any():
        count = min(components, len(features) - 1, features.shape[1])
        pca = PCA(count, svd_solver="randomized", iterated_power=2, random_state=0)
        axes = pca.fit(features).components_.T
    else:
        axes = np.eye(features.shape[1], 1 if components else None)
    spread = ((features - centre) @ axes).std(0)
    # What varies by round-off alone is dropped, not magnified.
    return centre, axes / np.where(spread > 1e-6, spread, np.inf)


def _terms(scores: np.ndarray, powers: np.ndarray) -> np.ndarray:
    """The monomials (image, term) with exponents (term, feature) of the leading scores."""
    terms = np.ones((len(scores), len(powers)))
    for term, feature in zip(*np.nonzero(powers), strict=True):
        terms[:, term] *= scores[:, feature] ** powers[term, feature]
    return terms
