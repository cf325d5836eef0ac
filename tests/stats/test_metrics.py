import numpy as np
import pytest
from scipy.stats import binomtest, pearsonr
from sklearn import metrics as sk

from tests.support.predictions import cohort, predictions, run
from trimodal.errors import UserError
from trimodal.stats import bootstrap
from trimodal.stats.bootstrap import wilson
from trimodal.stats.metrics import within_fold_auc
from trimodal.stats.scoring import metric_table, seed_table


def plain_auc(positive, scores, folds):
    mixed = [folds == fold for fold in set(folds) if len(set(positive[folds == fold])) == 2]
    pairs = [positive[rows].sum() * (~positive[rows]).sum() for rows in mixed]
    return np.average([sk.roc_auc_score(positive[rows], scores[rows]) for rows in mixed], weights=pairs)


def plain_metrics(rows, kind):
    y, called = rows["label"].to_numpy(), rows["prediction"].to_numpy()
    if kind == "score":
        ccc = 2 * np.cov(y, called, ddof=0)[0, 1] / (y.var() + called.var() + (y.mean() - called.mean()) ** 2)
        errors = {"mae": sk.mean_absolute_error(y, called), "rmse": sk.root_mean_squared_error(y, called)}
        by_fold = rows.groupby("fold")
        spread = by_fold["prediction"].transform("std", ddof=0)
        standardised = (called - by_fold["prediction"].transform("mean")) / spread
        within = pearsonr(y - by_fold["label"].transform("mean"), standardised)[0] if spread.min() > 1e-9 else np.nan
        return errors | {"ccc": ccc, "pearson": within, "r2": sk.r2_score(y, called)}
    found = {
        "macro_f1": sk.f1_score(y, called, average="macro"),
        "accuracy": sk.accuracy_score(y, called),
        "balanced_accuracy": sk.balanced_accuracy_score(y, called),
    }
    if kind == "ordered":
        each = [rows[f"probability_{c}"].to_numpy() for c in range(3)]
        return found | {
            "auc": np.mean([plain_auc(y == c, each[c], rows["fold"].to_numpy()) for c in range(3)]),
            "brier": np.mean(sum((each[c] - (y == c)) ** 2 for c in range(3))),
            "mae": sk.mean_absolute_error(y, called),
            "quadratic_kappa": sk.cohen_kappa_score(y, called, weights="quadratic"),
        }
    precision, recall, f1, _ = sk.precision_recall_fscore_support(y, called)
    return found | {
        "auc": plain_auc(y == 1, rows["probability"].to_numpy(), rows["fold"].to_numpy()),
        "brier": sk.brier_score_loss(y, rows["probability"]),
        "sensitivity": recall[1],
        "specificity": recall[0],
        "precision": precision[1],
        "f1_positive": f1[1],
        "f1_negative": f1[0],
    }


@pytest.mark.parametrize("kind", ["binary", "ordered", "score"])
def test_every_metric_is_scikit_learns(kind):
    labels, features = cohort(face=2, speech=2)
    features["face"][::7] = np.nan
    rng = np.random.default_rng(1)
    targets = {"binary": labels, "ordered": labels * (1 + np.arange(60) % 2)}
    given = {"scores": 5 * labels + rng.normal(size=60)} if kind == "score" else {"labels": targets[kind]}
    result = run(features, columns={"age": 40 + 9 * labels + 9 * rng.normal(size=60)}, **given)
    table = result.predictions[~result.predictions["abstained"]]
    pairs = [(result.primary, "missing:speech"), ("face", "observed"), ("shortcut:demographics", "observed")]
    for system, condition in [*pairs, *[("baseline:mean", "observed")] * (kind == "score")]:
        rows, ours = (t[(t["system"] == system) & (t["condition"] == condition)] for t in (table, result.metrics))
        repeats = [plain_metrics(repeat, kind) for _, repeat in rows.groupby("repeat")]
        expected = {name: np.mean([repeat[name] for repeat in repeats]) for name in repeats[0]}
        assert dict(zip(ours["metric"], ours["value"], strict=True)) == pytest.approx(expected, abs=1e-10, nan_ok=True)
        assert (ours["n"] == rows["participant"].nunique()).all()
        assert ours.dropna(subset="value").eval("low <= value <= high").all()
        errors = [np.abs(fold["label"] - fold["prediction"]).mean() for _, fold in rows.groupby(["repeat", "fold"])]
        row = ours.set_index("metric").loc["accuracy" if kind == "binary" else "mae"]
        assert row["fold_mean"] == pytest.approx(1 - np.mean(errors) if kind == "binary" else np.mean(errors))
        assert row["fold_sd"] == pytest.approx(np.std(errors, ddof=1))


@pytest.mark.parametrize(("sessions", "decimals"), [(40, 1), (600, 1), (600, 9)])
def test_weighted_auc_is_that_of_the_repeated_rows(sessions, decimals):
    rng = np.random.default_rng(0)
    positive, folds = rng.random(sessions) < 0.4, np.arange(sessions) % 2
    scores, counts = (rng.normal(size=sessions) + positive).round(decimals), rng.integers(0, 3, sessions)
    scores[::9] = np.nan
    rows = np.repeat(np.arange(sessions), counts * ~np.isnan(scores))
    ours = within_fold_auc(positive, scores[None], folds, counts[:, None].astype(float))
    assert ours.item() == pytest.approx(plain_auc(positive[rows], scores[rows], folds[rows]))


def test_people_are_resampled_and_not_sessions():
    rng = np.random.default_rng(0)
    once = predictions(np.arange(50) % 2, a=rng.random(50))
    tenfold = once.loc[once.index.repeat(10)].assign(session=np.tile(np.arange(10), 50).astype(str))
    one, ten = (metric_table(table, "binary").set_index("metric").loc["brier"] for table in (once, tenfold))
    assert (ten["low"], ten["high"], ten["n"], ten["sessions"]) == pytest.approx((one["low"], one["high"], 50, 500))
    error = ((once["probability"] - once["label"]) ** 2).std() / np.sqrt(50)
    assert one["high"] - one["low"] == pytest.approx(2 * 1.96 * error, rel=0.1)


def test_draws_in_batches_give_the_same_figures(monkeypatch):
    whole = bootstrap.PredictionArrays.of(predictions(np.arange(30) % 2, a=np.linspace(0, 1, 30)), "binary", 100)
    expected = whole.metrics()["auc"]
    monkeypatch.setattr(bootstrap, "_CELLS_AT_ONCE", 30 * 7)
    assert np.allclose(whole.metrics()["auc"].draws, expected.draws)


def test_a_perfect_score_keeps_an_interval():
    labels = np.arange(20) % 2
    row = metric_table(predictions(labels, a=labels * 0.8 + 0.1), "binary").set_index("metric").loc["sensitivity"]
    assert (row["value"], row["low"]) == pytest.approx((1, binomtest(10, 10).proportion_ci(method="wilson").low))
    assert wilson(np.array(0.3), np.array(40)) == pytest.approx(binomtest(12, 40).proportion_ci(method="wilson"))


def test_a_session_listed_twice_is_refused():
    table = predictions(np.arange(6) % 2, a=np.linspace(0, 1, 6))
    with pytest.raises(UserError, match="twice"):
        metric_table(table.loc[[0, *table.index]], "binary")


def test_the_spread_over_seeds():
    labels = np.array([0, 0, 1, 1])
    table = predictions(labels, first=np.array([0.1, 0.2, 0.8, 0.9]), second=np.array([0.1, 0.7, 0.4, 0.9]))
    row = seed_table(table.assign(seed=table["system"], system="a"), "binary").set_index("metric").loc["accuracy"]
    assert row[["mean", "sd", "lowest", "highest", "seeds"]].tolist() == pytest.approx([0.75, 0.125**0.5, 0.5, 1, 2])
