import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score

from tests.support.predictions import predictions
from trimodal.learning.decision import DecisionSettings
from trimodal.learning.target import Target
from trimodal.report.findings import answers
from trimodal.stats.clinical import predictive_values
from trimodal.stats.confounds import partial_confounder_test
from trimodal.stats.scoring import score_predictions
from trimodal.stats.settings import EvidenceSettings

SETTINGS = EvidenceSettings(bootstrap=200, permutations=199, prevalence=0.1)
RNG = np.random.default_rng(0)
RISK = expit(RNG.normal(size=300))
LABELS = (RNG.random(300) < RISK).astype(int)
STATED = np.where(np.arange(300) < 30, np.nan, expit(2 * logit(RISK) + 0.5))
Y, P = LABELS[30:], STATED[30:]


@pytest.fixture(scope="module")
def tables():
    table = predictions(LABELS, a=STATED)
    covariates = table[["participant", "session"]].assign(
        sex=np.where(np.arange(300) % 3, "female", "male"), age=(40 + 10 * logit(RISK)).round()
    )
    return score_predictions(table, "binary", ("well", "ill"), "a", SETTINGS, covariates=covariates).tables


def test_predictive_values_of_the_textbook():
    assert predictive_values(0.8, 0.8, 0.05) == pytest.approx((0.174, 0.987), abs=5e-4)
    assert predictive_values(0.8, 0.8, 0.2) == pytest.approx((0.5, 0.941), abs=5e-4)


def test_predictive_values_at_the_cohorts_prevalence_are_its_own(tables):
    stated, own = (row for _, row in tables["predictive_values"].iterrows())
    assert (own["ppv"], own["npv"]) == pytest.approx((Y[P > 0.5].mean(), 1 - Y[P <= 0.5].mean()))
    assert stated["prevalence"] == 0.1
    assert stated["ppv_low"] < stated["ppv"] < stated["ppv_high"] < own["ppv"]


def test_calibration_is_a_logistic_regression(tables):
    found = tables["calibration"].set_index("measure")
    slope = LogisticRegression(C=1e12, tol=1e-9).fit(logit(P)[:, None], Y).coef_.item()
    assert found.loc["slope", "value"] == pytest.approx(slope, abs=1e-4)
    assert found.loc["slope", "low"] < 0.5 < found.loc["slope", "high"] < 1
    assert expit(logit(P) + found.loc["intercept", "value"]).mean() == pytest.approx(Y.mean(), abs=1e-5)


def test_reliability_bins_hold_everyone(tables):
    bins = tables["reliability"]
    assert bins["sessions"].tolist() == [27] * 10
    assert bins["observed"].tolist() == pytest.approx(Y[np.argsort(P)].reshape(10, -1).mean(axis=1))
    assert bins["predicted"].tolist() == pytest.approx(np.sort(P).reshape(10, -1).mean(axis=1))


def test_the_f1_threshold_is_the_best_of_all():
    y, p = Y[:60], P[:60]
    thresholds = DecisionSettings(threshold="f1").thresholds(
        Target("binary", y, ("0", "1")), np.column_stack([1 - p, p])
    )
    best = max(f1_score(y, p > threshold, average="macro") for threshold in p)
    assert f1_score(y, p > thresholds[1], average="macro") == pytest.approx(best)


def test_net_benefit(tables):
    row = tables["net_benefit"].set_index("threshold").loc[0.2]
    assert row["net_benefit"] == pytest.approx((Y[P >= 0.2].sum() - (1 - Y)[P >= 0.2].sum() / 4) / 270)
    assert row["treat_all"] == pytest.approx(Y.mean() - (1 - Y.mean()) / 4)


def test_the_curve_encloses_the_auc(tables):
    curve = tables["curves"]
    assert np.trapezoid(curve["sensitivity"], 1 - curve["specificity"]) == pytest.approx(roc_auc_score(Y, P), abs=2e-3)


def test_abstainers_stay_in_the_denominators(tables):
    coverage = tables["coverage"].set_index(["covariate", "group"])
    assert coverage.loc[("all", "all"), ["sessions", "answered", "coverage"]].tolist() == [300, 270, 0.9]
    assert coverage.loc[("label", "ill"), "coverage"] == pytest.approx(Y.sum() / LABELS.sum())
    assert coverage.loc[("sex", "male"), ["people", "answered"]].tolist() == [100, 90]
    assert tables["confusion"].set_index(["label", "prediction"]).loc["ill", "abstained"].item() == LABELS[:30].sum()
    assert tables["flow"]["people"].tolist() == [300, 270]
    risk = tables["risk_coverage"]
    assert risk.iloc[-1].tolist() == ["confidence", 0.9, pytest.approx(((P > 0.5) != Y).mean())]
    surest = np.argsort(-np.abs(P - 0.5))[: round(risk["coverage"][9] * 300)]
    assert risk["risk"][9] == pytest.approx(((P > 0.5) != Y)[surest].mean())


def test_subgroups(tables):
    row = tables["subgroups"].set_index(["covariate", "group", "metric"]).loc["sex", "male", "auc"]
    assert row[["value", "n", "positives"]].tolist() == pytest.approx([roc_auc_score(Y[::3], P[::3]), 90, Y[::3].sum()])


def test_a_covariate_that_drives_the_prediction_is_flagged(tables):
    assert tables["confounders"].set_index("covariate")["flagged"].to_dict() == {"sex": False, "age": True}


@pytest.mark.parametrize("classes", [True, False])
def test_a_covariate_that_only_follows_the_label_is_not(classes):
    rejected = 0
    for seed in range(200):
        rng = np.random.default_rng(seed)
        truth = np.repeat(np.arange(40) % 2 if classes else rng.normal(size=40), 2)
        estimates, age = 2 * truth + np.repeat(rng.normal(size=(2, 40)), 2, axis=1)
        people = np.repeat(np.arange(40), 2)
        rejected += partial_confounder_test(estimates, pd.Series(age), truth, people, classes, 99, rng)[1] <= 0.05
    assert rejected <= 17


@pytest.mark.filterwarnings("error")
def test_classes_without_probabilities_claim_no_more():
    scores = score_predictions(predictions(Y, a=P).assign(probability=np.nan), "binary", ("0", "1"), "a", SETTINGS)
    tables = scores.tables
    assert scores.metric == "balanced_accuracy"
    assert tables["metrics"].set_index("metric").loc[["auc", "brier"], "value"].isna().all()
    assert all(tables[name].empty for name in ("curves", "calibration", "reliability", "net_benefit", "risk_coverage"))
    assert tables["increments"]["verdict"].tolist() == ["not tested"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("labels", "stated"), [(np.nan, 0.3), (1, 0.3), (np.arange(8) % 2, np.nan)])
def test_nobody_to_score_or_one_class_is_no_error(labels, stated):
    table = predictions(np.ones(8) * labels, a=np.full(8, stated))
    tables = score_predictions(table, "binary", ("0", "1"), "a", SETTINGS).tables
    assert tables["metrics"].query("metric == 'auc'")["value"].isna().all()
    assert "nan" not in str(answers(tables, "a", "the label", [], SETTINGS.permutations))
