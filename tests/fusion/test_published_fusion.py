"""The late rules against the per-person outputs that the TRI-DEP authors released."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from trimodal.fusion.base import PredictionBlock
from trimodal.fusion.late import Bayesian, Voting, Weighted, search_weights
from trimodal.learning.decision import decide
from trimodal.learning.learner import Inner
from trimodal.learning.target import Target

RERUN = ("eeg_cbramod_mumtaz_gru_attn", "speech_hubert_lstm_conv", "text_mpnet_lstm")
PAPER = ("eeg_cbramod_mumtaz_conv", "speech_hubert_bigru_conv", "text_macbert_lstm")
AVERAGING = Weighted(calibrate=False)
BAYESIAN = Bayesian(prior=0.447368, unanimity=True, calibrate=False)


class Trio:
    def __init__(self, folder, names):
        self.folder = folder
        tables = [self.read(name) for name in names]
        self.truth = tables[0]["ground_truth"].to_numpy(dtype=float)
        self.folds = list(tables[0].groupby("fold").indices.values())
        self.thresholds, ones = np.full((38, 2), 0.5), np.ones(38)
        self.blocks = [
            PredictionBlock(
                name, name.partition("_")[0], np.column_stack([1 - p, p]), ones > 0, ones, thresholds=self.thresholds
            )
            for name, p in zip(names, (table["probability"] for table in tables), strict=True)
        ]

    def read(self, name):
        return pd.read_csv(self.folder / f"{name}.csv").sort_values("subject_id")

    def fitted(self, rule):
        return rule.fit(self.blocks, Target("binary", self.truth, ("HC", "MDD")), Inner(np.arange(38), self.truth), 0)

    def labels(self, rule, weights=None):
        if weights is not None:
            rule = rule.model_copy(update={"weights": dict(zip(("eeg", "speech", "text"), weights, strict=True))})
        return decide(self.fitted(rule).predict(self.blocks), self.thresholds)

    def f1(self, labels):
        return np.array([f1_score(self.truth[rows], labels[rows], average="macro") for rows in self.folds])


@pytest.fixture
def trio(shared):
    return lambda names: Trio(shared / "data" / "tridep-predictions", names)


def mean_and_sd(scores):
    return round(scores.mean(), 4), round(scores.std(ddof=1), 4)


@pytest.mark.parametrize(
    ("rule", "weights", "file"),
    [(AVERAGING, (0.3, 0.2, 0.5), "wa_eeg_speech_text"), (BAYESIAN, (0.4, 0.05, 0.55), "bf_eeg_speech_text")],
)
def test_the_authors_labels(trio, rule, weights, file):
    rerun = trio(RERUN)
    assert rerun.labels(rule, weights).tolist() == rerun.read(file)["predicted_label"].tolist()


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (
            RERUN,
            [(0.5426, 0.1611), (0.8203, 0.0871), (0.7983, 0.2012), (0.88, 0.1681), (0.819, 0.0953), (0.7918, 0.1051)],
        ),
        (
            PAPER,
            [(0.4276, 0.1379), (0.5495, 0.1412), (0.5859, 0.0473), (0.5533, 0.185), (0.561, 0.1847), (0.6708, 0.2563)],
        ),
    ],
)
def test_fixed_rules(trio, names, expected):
    own = trio(names)
    labels = [decide(block.values, own.thresholds) for block in own.blocks]
    labels += [own.labels(Voting()), own.labels(AVERAGING, (1, 1, 1)), own.labels(AVERAGING, (0.05, 0.35, 0.6))]
    assert [mean_and_sd(own.f1(one)) for one in labels] == expected


@pytest.mark.parametrize(
    ("names", "rule", "weights", "on_test", "on_other_folds"),
    [
        (RERUN, AVERAGING, (0.3, 0.2, 0.5), (0.8546, 0.1545), 0.7568),
        (RERUN, BAYESIAN, (0.4, 0.05, 0.55), (0.8546, 0.1545), 0.7969),
        (PAPER, AVERAGING, (0.05, 0.45, 0.5), (0.6931,), 0.5341),
        (PAPER, BAYESIAN, (0.05, 0.25, 0.7), (0.7174,), 0.57),
    ],
)
def test_searched_weights(trio, names, rule, weights, on_test, on_other_folds):
    own = trio(names)
    found, scores = search_weights(rule, own.blocks, own.truth, own.folds)
    assert found == pytest.approx(weights)
    assert mean_and_sd(scores)[: len(on_test)] == on_test
    others = [search_weights(rule, own.blocks, own.truth, own.folds[:at] + own.folds[at + 1 :])[0] for at in range(5)]
    assert round(np.mean([own.f1(own.labels(rule, others[at]))[at] for at in range(5)]), 4) == on_other_folds


def test_a_training_prior_survives_saving(trio):
    own, rule = trio(RERUN), Bayesian(prior="training", weights="grid", unanimity=True, calibrate=False)
    fitted = own.fitted(rule)
    assert fitted.state()[0] == {"prior": 17 / 38}
    assert np.array_equal(rule.restore(*fitted.state()).predict(own.blocks), fitted.predict(own.blocks))


def test_unanimity_overrules_the_prior():
    ones, thresholds = np.ones(2), np.full((2, 2), 0.5)
    blocks = [
        PredictionBlock(name, name, np.column_stack([1 - np.array(p), p]), ones > 0, ones, thresholds=thresholds)
        for name, p in (("a", [0.6, 0.9]), ("b", [0.6, 0.4]))
    ]
    weights = np.full((2, 2), 0.5)
    assert decide(Bayesian(prior=0.1).combine(blocks, weights), thresholds).tolist() == [0, 0]
    assert decide(Bayesian(prior=0.1, unanimity=True).combine(blocks, weights), thresholds).tolist() == [1, 0]
