"""The paper's findings, each tested as a number."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from tqc_jax.analysis.comparison import Comparison, Entry, baseline
from tqc_jax.analysis.descriptors import varies
from tqc_jax.dataset.samples import Split
from tqc_jax.learning.answers import tables
from tqc_jax.learning.cnn.specs import SPECS
from tqc_jax.learning.inputs.batch import Batch, is_coupled, over
from tqc_jax.simulation import heat

WEAK_SHARE = 0.1
SIGNIFICANCE = 0.05
WEAK_CORRELATION = 0.3  # "No correlation" needs the data to rule out a larger one.
FEWEST_SAMPLES = 10  # for a correlation
FEWEST_FOR_VERDICT = 30
_RESAMPLES = 400

_CAUSES = ("fraction", "tqc", "arrangement")
_ADAM, _SGD = ({name for name in SPECS if SPECS[name].optimizer == by} for by in ("adam", "sgd"))
# A claim, its measure, the models that it calls better, and those that it calls worse.
_RANKINGS = (
    (
        "CNN1 is the most accurate CNN",
        "its RMSE over that of the best other CNN here",
        {"cnn1"},
        SPECS.keys() - {"cnn1"},
    ),
    (
        "Adam with PReLU beats SGD with ReLU",
        "the worst RMSE with Adam over the best with SGD",
        _ADAM,
        _SGD,
    ),
    (
        "Dropout costs accuracy",
        "CNN1's RMSE over that of CNN2, which has dropout",
        {"cnn1"},
        {"cnn2"},
    ),
    (
        "With SGD, the deeper CNN3 beats CNN5 and CNN6",
        "its RMSE over that of the better of them",
        {"cnn3"},
        {"cnn5", "cnn6"},
    ),
)


class Finding(NamedTuple):
    claim: str
    measure: str
    value: float  # NaN where these data cannot say
    holds: bool | None  # None if the samples are too few to decide

    @property
    def verdict(self) -> str:
        if np.isnan(self.value):
            return "not testable"
        return "undecided" if self.holds is None else "holds" if self.holds else "fails"


def _variance_parts(split: Split) -> np.ndarray:
    """The last ΔT as three nearly independent parts, (part, sample).

    They are the `fraction` baseline at the middle β1 and the study's own parameters; the change
    from that β1 to the sample's; and the baseline's error, which only the arrangement can explain.
    """
    study, polynomial = split.train.study, baseline("fraction", split)
    middle, varied = heat.initial_tqc(study), np.array([k == "heat.tqc" for k in study.vary], bool)

    def fitted_k(batch: Batch) -> np.ndarray:
        return polynomial.bare(batch).temperature_rise_k[:, -1]

    def of_batch(batch: Batch) -> tuple[np.ndarray, ...]:
        values = np.where(varied, middle, batch.parameters)
        at_middle = dataclasses.replace(batch, tqc=np.full(len(batch), middle), parameters=values)
        plain = dataclasses.replace(at_middle, parameters=0 * values + study.varied_values)
        return *map(fitted_k, (plain, at_middle, batch)), tables.gain_k(at_middle)[:, -1]

    parts = []
    for samples in split:
        plain, at_middle, fitted, gain_k = over(samples, of_batch)
        own = samples.temperature_rise_k[:, -1]
        exact = (gain_k * tables.table_of(samples)[:, -1]).sum(1)
        change = fitted - at_middle if is_coupled(study) else own - exact
        parts.append([plain, change, own - change - at_middle])
    return np.hstack(parts)


def _shares(parts: np.ndarray) -> np.ndarray:
    return parts.var(1) / parts.var(1).sum() if varies(parts.sum(0)) else np.full(3, np.nan)


def _decided(resampled: np.ndarray, count: int) -> bool | None:
    """Whether a claim holds in nearly all resamplings of the samples, or in nearly none."""
    share = resampled.mean()
    unclear = SIGNIFICANCE / 2 < share < 1 - SIGNIFICANCE / 2
    return None if unclear or count < FEWEST_FOR_VERDICT else bool(share > 0.5)


def _reach(r: float, count: int) -> float:
    """The upper end of the confidence interval of Pearson's r, by Fisher's transformation."""
    width = stats.norm.isf(SIGNIFICANCE / 2) / np.sqrt(max(count - 3, 1))
    return float(np.tanh(np.arctanh(np.clip(r, -0.999, 0.999)) + width))


def correlation(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """Pearson's r and its p-value over the pairs without NaN; NaN if they are few or constant."""
    known = np.isfinite(first) & np.isfinite(second)
    if known.sum() < FEWEST_SAMPLES or not (varies(first[known]) and varies(second[known])):
        return np.nan, np.nan
    result = stats.pearsonr(first[known], second[known])
    return float(result.statistic), float(result.pvalue)


def error_correlations(comparison: Comparison, entry: Entry) -> list[dict[str, Any]]:
    """How a model's signed error, and the size of its error, go with each descriptor.

    An RVE counts once, since the points of one curve are far from independent.
    """
    error = entry.predicted_k - comparison.computed_k
    signed, size = error.mean(1), np.sqrt((error**2).mean(1))
    columns = ("signed_r", "signed_p", "size_r", "size_p")
    rows = []
    for key, descriptor in comparison.descriptors.items():
        values = (*correlation(descriptor.values, signed), *correlation(descriptor.values, size))
        rows.append({"descriptor": key, **dict(zip(columns, values, strict=True))})
    return rows


def findings(comparison: Comparison) -> list[Finding]:
    return [*_of_heating(comparison), *_of_errors(comparison), *_of_networks(comparison)]


def _of_heating(comparison: Comparison) -> Iterator[Finding]:
    parts, descriptors = _variance_parts(comparison.split), comparison.descriptors
    shares, fraction = dict(zip(_CAUSES, _shares(parts), strict=True)), descriptors["hard_percent"]
    testable = {"fraction": varies(parts[0]), "tqc": varies(comparison.split.train.tqc)}
    testable["arrangement"] = any(testable.values())  # Alone, it has all the variance.
    count, random = parts.shape[1], np.random.default_rng(0)
    resampled = np.array([_shares(random.choice(parts, count, axis=1)) for _ in range(_RESAMPLES)])
    yield Finding(
        "The hard fraction is what ΔT depends on most",
        f"share of the last ΔT's variance due to the {fraction.label}; the largest of the three",
        shares["fraction"] if testable["fraction"] else np.nan,
        _decided(resampled.argmax(1) == 0, count),
    )
    for key, cause in (("tqc", "the TQC"), ("arrangement", "the phases' arrangement")):
        yield Finding(
            f"ΔT depends only weakly on {cause}",
            f"share of the last ΔT's variance due to {cause}; under {WEAK_SHARE:g}",
            shares[key] if testable[key] else np.nan,
            _decided(resampled[:, _CAUSES.index(key)] < WEAK_SHARE, count),
        )
    for claim, name, values, sign in (
        ("ΔT rises with the hard fraction", "the last ΔT", comparison.computed_k[:, -1], 1),
        (
            "The phases' centres of gravity are closer at higher hard fractions",
            "their distance",
            descriptors["centre_gap_mm"].values,
            -1,
        ),
    ):
        r, p = correlation(fraction.values, values)
        measure = f"r of {name} with the {fraction.label}; {'above' if sign > 0 else 'below'} 0"
        ruled_out = _reach(sign * r, np.isfinite(values).sum()) < WEAK_CORRELATION
        holds = sign * r > 0 if p < SIGNIFICANCE else False if ruled_out else None
        yield Finding(claim, f"{measure}, with p < {SIGNIFICANCE:g}", r, holds)


def _of_errors(comparison: Comparison) -> Iterator[Finding]:
    entry = comparison.entries[0]
    tested = [row for row in error_correlations(comparison, entry) if np.isfinite(row["signed_r"])]
    level = SIGNIFICANCE / max(len(tested), 1)  # Bonferroni: there is a test for each descriptor
    strongest = min(tested, key=lambda row: row["signed_p"], default=None)
    label = comparison.descriptors[strongest["descriptor"]].label if strongest else "descriptors"
    known = {key: np.isfinite(own.values).sum() for key, own in comparison.descriptors.items()}
    reach = max((_reach(abs(r["signed_r"]), known[r["descriptor"]]) for r in tested), default=1)
    found = any(row["signed_p"] <= level for row in tested)
    yield Finding(
        "The prediction error is not correlated with any descriptor",
        f"the clearest r of the signed error of {entry.name}, with the {label}; "
        f"every p above {level:.2g}, and every |r| surely under {WEAK_CORRELATION:g}",
        strongest["signed_r"] if strongest else np.nan,
        False if found else True if reach < WEAK_CORRELATION else None,
    )


def _of_networks(comparison: Comparison) -> Iterator[Finding]:
    """Of several runs of one model, the best counts."""
    best = {e.model: comparison.errors(e)["rmse_k"] for e in reversed(comparison.ranked)}
    for claim, measure, better, worse in _RANKINGS:
        low, high = ([best[model] for model in best.keys() & side] for side in (better, worse))
        if low and high:
            ratio = max(low) / min(high)
            enough = len(comparison.split.test) >= FEWEST_FOR_VERDICT
            yield Finding(claim, f"{measure}; under 1", ratio, ratio < 1 if enough else None)


def ranges(comparison: Comparison) -> list[dict[str, Any]]:
    """The extremes over the test set that the paper's text also gives."""
    described = comparison.descriptors
    quantities = [("ΔT at the learned points, K", comparison.computed_k, "0.04–0.2")] + [
        (described[key].axis, described[key].values, reported)
        for key, reported in (
            ("hard_percent", "0–15"),
            ("hard_offset_mm", "up to 15"),
            ("soft_spread_mm", "3.45–3.71"),
            ("hard_spread_mm", "0.25–5.80"),
        )
    ]
    return [
        {"quantity": name, "least": np.nanmin(values), "greatest": np.nanmax(values), "paper": text}
        for name, values, text in quantities
        if np.isfinite(values).any()
    ]
