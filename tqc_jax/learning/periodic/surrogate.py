"""The model `periodic` as a surrogate: its training, its storage and its trust in an image."""

import dataclasses
import functools
from typing import Any, ClassVar, NamedTuple

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from tqc_jax.dataset.samples import Samples
from tqc_jax.learning.answers import tables
from tqc_jax.learning.answers.curves import Curves
from tqc_jax.learning.inputs.batch import Batch, joined, over
from tqc_jax.learning.metrics import errors, learned_points
from tqc_jax.learning.networks.parallel import take
from tqc_jax.learning.periodic import windows
from tqc_jax.learning.periodic.confidence import Confidence, calibrate
from tqc_jax.learning.periodic.features import Cells, Describer
from tqc_jax.learning.periodic.flow import Flow
from tqc_jax.learning.periodic.regression import Estimate, estimate, fit_regression
from tqc_jax.learning.periodic.ridge import Ridge
from tqc_jax.learning.periodic.scheme import Scheme, scheme_of
from tqc_jax.learning.periodic.sweeps import ReferenceMedium, Sweeper
from tqc_jax.learning.run import Arrays, Run
from tqc_jax.learning.surrogate import Surrogate
from tqc_jax.study import Study

GOOD_ENOUGH = 1e-3  # a largest relative error that needs no more sweeps
WORTHWHILE = 0.9  # More sweeps must bring the RMSE down to this share.
FOLDS = 20


class _Fit(NamedTuple):
    describer: Describer
    cells: Cells
    ridge: Ridge
    validation: Estimate
    errors: dict[str, float]


class Answer(NamedTuple):
    curves: Curves
    table: np.ndarray  # (image, increment, column)
    familiar: np.ndarray  # (image,): as a whole
    exact: np.ndarray  # (image,): of one phase


class Periodic(Surrogate):
    """Work and stress at every increment, for any grid and phases, with an error bound."""

    repeats: ClassVar[tuple[int, ...]] = (1, 3, 9, 27)  # sweeps at each level, to choose among

    @classmethod
    def fit(cls, run: Run, train: Samples, validation: Samples) -> Arrays:
        study, table = run.study, tables.table_of(train)
        best = _fit_with_enough_sweeps(cls.repeats, train, table, validation)
        # Samples that share voxels stay in one fold, unless they are all one group.
        fold = np.unique(train.group, return_inverse=True)[1] % FOLDS
        fold = fold if fold.any() else np.arange(len(train)) % FOLDS
        unseen, computed_k = [best.validation], [validation.temperature_rise_k]
        for left_out in fold == np.unique(fold)[:, None]:
            ridge = fit_regression(study, take(best.cells, ~left_out), table[~left_out])
            unseen.append(estimate(study, ridge, take(best.cells, left_out)))
            computed_k.append(train.temperature_rise_k[left_out])
        confidence = calibrate(joined(unseen), np.concatenate(computed_k))
        parts = describer_parts(best.describer) | {"ridge": best.ridge, "confidence": confidence}
        if len(study.phase) > 1:
            some = train[: windows.reference_count(study.microstructure.shape)]
            parts["windows"] = windows.fit_windows(
                best.describer, Batch.of(some[::2]), Batch.of(some[1::2])
            )
        return flatten(parts)

    def bare(self, batch: Batch) -> Curves:
        return self.answer(batch).curves

    def assess(self, batch: Batch) -> tuple[Curves, np.ndarray]:
        curves, _, familiar, exact = self.answer(batch)
        shape, trained = batch.phase.shape[1:], self.study.microstructure.shape
        rows = np.flatnonzero(familiar & ~exact)
        if len(rows) and len(self.study.phase) > 1 and windows.dilutes(shape, trained):
            familiar[rows] = self._is_locally_familiar(batch[rows])
        return curves, familiar | exact

    def answer(self, batch: Batch, moments: Any = None) -> Answer:
        cells = self.describer.describe(batch, moments)
        found = self._estimate(Ridge(**self.parts["ridge"]), cells)
        confidence = Confidence(**self.parts["confidence"])
        arrays = tables.arrays(batch, found.table) | {"error_bound_k": confidence.bound_k(found)}
        usual = found.novelty <= confidence.novelty_limit
        familiar = usual & ~self.outside_training(cells.fractions)
        return Answer(self.curves(batch, **arrays), found.table, familiar, cells.heterogeneity == 0)

    def _estimate(self, ridge: Ridge, cells: Cells) -> Estimate:
        return estimate(self.study, ridge, cells)

    def _is_locally_familiar(self, batch: Batch) -> np.ndarray:
        if self._windows is None:
            return np.zeros(len(batch), bool)
        return self._windows.distances(self.describer, batch) <= self._windows.limit

    @functools.cached_property
    def _windows(self) -> windows.Windows | None:
        return windows.Windows(**self.parts["windows"])

    @functools.cached_property
    def parts(self) -> dict[str, Any]:
        """The weights, nested."""
        return unflatten_dict(self.weights, sep="/")

    @functools.cached_property
    def describer(self) -> Describer:
        return describer_of(self.study, self.parts)


def describer_parts(describer: Describer) -> dict[str, Any]:
    """What `describer_of` needs."""
    parts: dict[str, Any] = {"scheme": describer.scheme, "fractions": describer.fractions}
    if sweeper := describer.stored_sweeper:
        parts |= {"flow": sweeper.flow, "medium": sweeper.medium}
    return parts | ({} if describer.stored_pure is None else {"pure": describer.stored_pure})


def describer_of(study: Study, parts: dict[str, Any]) -> Describer:
    describer = Describer(study, Scheme(**parts["scheme"]), parts["fractions"])
    if "medium" not in parts:
        return describer
    flow, medium = Flow(**parts["flow"]), ReferenceMedium(**parts["medium"])
    sweeper = Sweeper(describer.scheme, study.element, flow, medium)
    return dataclasses.replace(describer, stored_sweeper=sweeper, stored_pure=parts.get("pure"))


def flatten(parts: dict[str, Any]) -> Arrays:
    """Arrays and named tuples of them, under paths such as `ridge/centre`."""
    nested = {k: v._asdict() if hasattr(v, "_asdict") else v for k, v in parts.items()}
    return flatten_dict(nested, sep="/")


def _fit_with_enough_sweeps(
    choices: tuple[int, ...], train: Samples, table: np.ndarray, validation: Samples
) -> _Fit:
    study, points = train.study, np.s_[:, learned_points(train.study)]
    # Each phase counts a little, so that there is a medium even for samples of nothing but pores.
    fractions = over(train, lambda batch: batch.fractions).mean(0) + 1e-9
    plain = Describer(study, scheme_of(train), fractions)

    def fit(repeats: int) -> _Fit:
        describer = plain.repeating(repeats)
        cells = over(train, describer.describe)
        ridge = fit_regression(study, cells, table)
        found = estimate(study, ridge, over(validation, describer.describe))
        measures = errors(found.rise_k[points], validation.temperature_rise_k[points])
        return _Fit(describer, cells, ridge, found, measures)

    best = fit(choices[0])
    for repeats in choices[1:] if len(study.phase) > 1 else ():
        if best.errors["max_relative_error"] <= GOOD_ENOUGH:
            break
        if (other := fit(repeats)).errors["rmse_k"] < WORTHWHILE * best.errors["rmse_k"]:
            best = other
    return best
