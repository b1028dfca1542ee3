import numpy as np
import pytest

import tqc_jax
from tqc_jax.analysis import paper
from tqc_jax.analysis.comparison import Comparison, Entry
from tqc_jax.analysis.findings import _shares, _variance_parts, findings
from tqc_jax.dataset.samples import Samples
from tqc_jax.learning.cnn.specs import PROTOCOL
from tqc_jax.learning.settings import Settings
from tqc_jax.simulation import heat

PAPER = tqc_jax.load_study("paper")


@pytest.fixture(scope="module")
def split():
    """Fraction, TQC and noise move ΔT by 2, 1 and 1 parts, so their variances are 4:1:1."""
    rng, count, part = np.random.default_rng(0), 3000, 0.1 / 12**0.5 / 0.75
    phase = (rng.random((count, 4, 4, 4)) < rng.random((count, 1, 1, 1))).astype(np.uint8)
    fraction, tqc = phase.mean((1, 2, 3)), rng.uniform(0.7, 0.8, count)
    gain = 1 + part * (2 * (fraction - 0.5) / fraction.std() + rng.normal(size=count))
    work = gain[:, None, None] * PAPER.load.path[:, None] * [1.0, 0.0]
    rise = heat.temperature_rise_k(PAPER, work, heat.phase_volume_m3(PAPER, phase, (1, 1, 1)), tqc)
    ids = np.arange(count)
    study = PAPER.replace(microstructure={"shape": 4})
    return Samples(study, ids, ids, phase, tqc, work, work.sum(2), work.sum(2), rise).split()


def test_variance_shares_are_those_put_in(split):
    expected = [4 / 6, 1 / 6, 1 / 6]
    assert _shares(_variance_parts(split)) == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize(("bias", "verdict"), [(0, "holds"), (1, "fails")])
def test_verdicts_fall_either_way(split, bias, verdict):
    noise = np.random.default_rng(0).normal(0, 0.05, len(split.test))
    predicted = split.test.temperature_rise_k[:, 8:] + (noise + bias * split.test.tqc)[:, None]
    entry = Entry("a", "cnn1", Settings(), 2100, 1.0, 1.0, np.empty((0, 4)), predicted)
    verdicts = {f.claim: f.verdict for f in findings(Comparison(split, [entry]))}
    assert verdicts["The prediction error is not correlated with any descriptor"] == verdict
    assert verdicts["ΔT rises with the hard fraction"] == "holds"
    assert verdicts["ΔT depends only weakly on the TQC"] == "fails"


@pytest.mark.parametrize("count", [12, 40])
def test_few_samples_never_show_that_there_is_no_correlation(split, count):
    few = split._replace(test=split.test[:count])
    noise = np.random.default_rng(0).normal(0, 0.05, (count, 1))
    predicted = few.test.temperature_rise_k[:, 8:] + noise
    entry = Entry("a", "cnn1", Settings(), 2100, 1.0, 1.0, np.empty((0, 4)), predicted)
    verdicts = {f.claim: f.verdict for f in findings(Comparison(few, [entry]))}
    assert verdicts["The prediction error is not correlated with any descriptor"] == "undecided"


def test_a_handful_of_samples_decides_nothing(split):
    few = type(split)(split.train[:14], split.validation[:4], split.test[:2])
    entries = [
        Entry(model, model, Settings(), 14, 1.0, 1.0, np.empty((0, 4)), np.full((2, 12), rise_k))
        for model, rise_k in (("cnn1", 0.1), ("cnn2", 0.2))
    ]
    assert {f.verdict for f in findings(Comparison(few, entries))} == {"undecided", "not testable"}


def test_the_networks_are_ranked_as_the_paper_ranks_them(split):
    def verdicts(**offsets_k):
        computed_k = split.test.temperature_rise_k[:, 8:]
        entries = [
            Entry(model, model, Settings(), 2100, 1.0, 1.0, np.empty((0, 4)), computed_k + offset)
            for model, offset in offsets_k.items()
        ]
        return [finding.verdict for finding in findings(Comparison(split, entries))[-4:]]

    papers = {model: row["rmse_k"] for model, row in paper.RESULTS.items()}
    assert verdicts(**papers) == ["holds"] * 4
    assert verdicts(**{model: 1 / rmse for model, rmse in papers.items()}) == ["fails"] * 4


def test_only_the_papers_protocol_is_comparable():
    stored = PAPER.replace(name="mine", microstructure={"voxel_size_mm": 1.0})
    protocol = PROTOCOL._replace(seed=5)
    assert paper.departures(stored, protocol, 2431) == []
    assert paper.departures(stored, protocol._replace(epochs=3), 90) == [
        "epochs 3, not 300",
        "training samples 90, not 2431",
    ]
    assert paper.departures(tqc_jax.load_study("late-yield"), protocol, 2431) == ["another study"]
