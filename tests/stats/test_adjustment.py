"""The two questions about a modality, and the scores that allow for covariates."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score

import trimodal
from tests.support.predictions import cohort, increment, predictions, run
from tests.support.simulated_faces import ufnet
from trimodal.errors import UserError
from trimodal.report.verdicts import headline, sentences
from trimodal.stats.balancing import propensities
from trimodal.stats.covariates import as_covariate, visit_order
from trimodal.stats.scoring import score_predictions
from trimodal.stats.settings import EvidenceSettings

UNTESTED = {"evidence.permutations": 0}


def test_a_face_that_shows_only_age_improves_the_score_but_adds_nothing(tmp_path):
    labels, features = cohort(160, face=0, speech=0.5)
    age = np.random.default_rng(1).normal(size=160) + 1.5 * labels
    features["face"] += 3 * age[:, None]
    result = run(features, labels, out=tmp_path, columns={"Age (years)": 40 + 10 * age})
    row, plain = increment(result, "face"), increment(result, "face", "unadjusted")
    assert result.increments.iloc[0][["modality", "baseline"]].tolist() == ["face", "rest"]
    assert (row["verdict"], row["effect"], plain["verdict"]) == ("no evidence", "improves", "adds")
    assert row["adjusted_low"] < 0 < row["low"]
    assert "beyond speech and age" in result.info["answers"]["face"][0]
    assert ">Yes<" not in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_named_column_is_adjusted_for_and_a_missing_value_drops_nobody():
    labels, features = cohort(120, face=0, speech=0)
    dose = np.random.default_rng(1).normal(size=120) + 1.5 * labels
    features["face"] += 3 * dose[:, None]
    given = {"columns": {"Dose": dose, "age": np.where(np.arange(120) % 3, np.arange(120) % 50, np.nan)}}
    assert increment(run(features, labels, **given), "face")["verdict"] == "adds"
    row = increment(run(features, labels, {"evidence.adjust": "dose"}, **given), "face")
    assert (row["verdict"], row["n"]) == ("no evidence", 120)
    with pytest.raises(UserError, match="Did you mean 'Dose'"):
        run(features, labels, {"evidence.adjust": "Dos"}, **given)


def test_a_covariate_that_fixes_the_label_is_named_beside_the_unadjusted_result():
    labels, features = cohort(80, face=3, speech=0)
    result = run(features, labels, columns={"age": 20 + 40 * labels + np.arange(80) % 15, "sex": np.arange(80) % 2})
    assert increment(result, "face")[["verdict", "reason"]].tolist() == ["confounded", "age"]
    assert (
        "follows age" in result.info["answers"]["face"][0]
        and "Without adjustment, it adds" in result.info["answers"]["face"][0]
    )
    assert result.tables["adjusted"].empty


@pytest.mark.parametrize(
    ("names", "order"),
    [
        (["V1", "V3", "v2", "V10"], [1, 3, 2, 10]),
        (["2021-05-01", "2020-01-09", "2019-02-02", "2022-02-02T10:00"], [2, 1, 1, 2]),
        (["301", "417", "388", "350", "9"], [1, 2, 2, 1, 1]),
        (["rest", "task", "rest", "task"], None),
        (["sad1", "calm1", "sad2", "calm2"], None),
    ],
)
def test_visit_order_comes_only_from_numbers_and_dates(names, order):
    found = visit_order(pd.DataFrame({"participant": list("aabbc"[: len(names)]), "session": names}))
    assert found is None if order is None else found.tolist() == order


def test_sessions_that_trimodal_numbered_have_no_order():
    labels, features = np.arange(80) % 2, cohort(80, speech=0)[1]
    features["speech"] += 2 * labels[:, None]
    people = np.arange(80) // 2
    assert increment(run(features, labels, participants=people), "speech")["verdict"] == "adds"
    numbered = run(features, labels, participants=people, sessions=labels + 1)
    assert increment(numbered, "speech")[["verdict", "reason"]].tolist() == ["confounded", "visit order"]


@pytest.mark.parametrize(("same_feature", "verdict"), [(True, "adds"), (False, "no evidence")])
def test_with_sites_as_folds_the_verdict_is_about_transfer(same_feature, verdict):
    labels, features = cohort(180, face=0, speech=1)
    site = np.arange(180) // 60
    features["face"][np.arange(180), 0 if same_feature else site] += 2.5 * labels
    corpus = trimodal.Corpus.from_arrays(features, labels, columns={"site": site})
    result = trimodal.run(corpus, "handcrafted", split=trimodal.split_corpus(corpus, leave_out="site"))
    assert increment(result, "face")["verdict"] == verdict
    assert "from one site to another" in result.info["answers"]["face"][0]


def test_too_few_people_are_not_tested_and_told_why():
    labels, features = cohort(60, face=3, speech=1)
    features["face"][7:] = np.nan
    row = increment(run(features, labels), "face")
    assert row["verdict"] == "not tested" and "too few people" in row["reason"]


@pytest.mark.parametrize("verdict", ["adds", "no evidence", "confounded", "not tested"])
@pytest.mark.parametrize(
    ("low", "effect", "words"),
    [(0.003, "improves", "did better"), (-0.003, "not shown", "-0.003"), (-0.3, "harms", "did worse")],
)
def test_yes_needs_both_and_the_words_follow_the_numbers(verdict, low, effect, words):
    row = {
        "modality": "face",
        "metric": "auc",
        "system": "face+speech:weighted",
        "n": 38,
        "p_holm": 0.02,
        "reason": "site",
        "value": 0.8,
    }
    row |= {
        "verdict": verdict,
        "effect": effect,
        "low": low,
        "gain": low + 0.1,
        "high": low + 0.2,
        "reference_value": 0.7,
        "adjusted_gain": np.nan,
    }
    assert (headline(row) == "Yes") == ((verdict, effect) == ("adds", "improves"))
    assert words in sentences(row, None, "face+speech:weighted", [], "")[1]


@pytest.mark.parametrize(
    "rule", ["weighted", "bayesian", "voting", "soft_voting", "stacking", "concatenation", "gated", "side_by_side"]
)
def test_no_rule_learns_from_who_has_a_face(rule):
    labels, features = cohort(300, face=0, speech=0)
    lacking = np.random.default_rng(2).random(300) < np.where(labels, 0.7, 0.1)
    features["face"][lacking] = np.nan
    settings = UNTESTED | {"primary": rule, f"fusion.{rule}.subsets": "full", "split.repeats": 1, "split.folds": 3}
    result = run(features, labels, settings)
    auc = result.metrics.query("condition == 'observed' and metric == 'auc'").set_index("system")["value"]
    assert auc["shortcut:missingness"] > 0.75 and auc[result.primary] < 0.62


def test_a_score_is_not_learnt_from_who_has_a_face_and_the_saved_model_agrees(tmp_path):
    labels, features = cohort(200, face=0, speech=0)
    features["face"][(labels == 1) & (np.arange(200) % 4 > 0)] = np.nan
    scores = 10 * labels + np.arange(200) % 3
    run(features, settings=UNTESTED, scores=scores, out=tmp_path)
    estimates = (
        trimodal.predict(tmp_path, trimodal.Corpus.from_arrays(features)).groupby("channels")["prediction"].mean()
    )
    assert np.abs(estimates - scores.mean()).max() < 0.5


def test_the_adjusted_auc_is_the_overlap_weighted_one():
    rng = np.random.default_rng(0)
    site = rng.integers(3, size=400)
    labels = (rng.random(400) < np.array([0.2, 0.5, 0.8])[site]).astype(int)
    systems = {"a": 1 / (1 + np.exp(-labels - site + rng.normal(size=400))), "site": site / 3 + 0.1}
    table = predictions(labels, **systems)
    covariates = table[["participant", "session"]].head(400).assign(site=site)
    adjusted = (
        score_predictions(table, "binary", ("0", "1"), "a", EvidenceSettings(), covariates=covariates)
        .tables["adjusted"]
        .set_index(["system", "metric"])
    )
    dummies = pd.get_dummies(site) * 100.0
    weights = np.abs(labels - LogisticRegression().fit(dummies, labels).predict_proba(dummies)[:, 1])
    assert adjusted.loc[("a", "auc"), "value"] == pytest.approx(
        roc_auc_score(labels, systems["a"], sample_weight=weights), abs=2e-3
    )
    assert adjusted.loc[("site", "auc"), "value"] == pytest.approx(0.5, abs=2e-3)


def test_evaluate_adjusts_a_score_by_partial_correlation(tmp_path):
    rng = np.random.default_rng(0)
    ward, own = rng.integers(2, size=200), rng.normal(size=200)
    table = pd.DataFrame(
        {
            "participant": range(200),
            "ward": ward,
            "label": 8 * ward + own,
            "prediction": 8 * ward + own + 2 * rng.normal(size=200),
        }
    )
    table.to_csv(tmp_path / "speech.csv", index=False)
    result = trimodal.evaluate(tmp_path / "speech.csv", overrides={"evidence.adjust": "ward"})
    both = table[["label", "prediction"]]
    expected = (both - LinearRegression().fit(table[["ward"]], both).predict(table[["ward"]])).corr().iloc[0, 1]
    assert result.tables["adjusted"].set_index("metric").loc["pearson", "value"] == pytest.approx(expected)
    assert expected < 0.6 < result.metrics.set_index("metric").loc["pearson", "value"]


@pytest.mark.parametrize(("shuffled", "verdict"), [(False, "adds"), (True, "no evidence")])
def test_the_real_face_of_ufnet_adds_beyond_the_site(shared, shuffled, verdict):
    overrides = {"evidence.permutations": 99, "evidence.bootstrap": 200, "split.repeats": 1}
    assert (
        increment(trimodal.run(ufnet(shared / "data", shuffled), "handcrafted", overrides=overrides), "face")["verdict"]
        == verdict
    )


def test_a_nearly_empty_column_is_not_taken_for_the_folds():
    labels, features = cohort(face=2, speech=2)
    assert run(features, labels, columns={"notes": ["redo"] + [None] * 59}).info["evidence"]["transfer"] == ""


def test_covariates_are_read_as_people_write_them():
    ages = pd.Series([*range(20, 30), "90+", None], name="age", dtype=object)
    assert as_covariate(ages).dropna().tolist() == [*range(20, 30), 90]
    assert as_covariate(pd.Series(["F", "f ", "M", None], name="sex")).dropna().tolist() == ["F", "F", "M"]
    assert as_covariate(pd.Series([1.0, 1e300, np.inf], name="dose")).count() == 1
    with pytest.raises(UserError, match="also 'old'"):
        as_covariate(ages.replace("90+", "old"))


def test_a_category_that_is_coded_as_numbers_is_adjusted_for():
    labels, features = cohort(150, face=0, speech=0)
    rng = np.random.default_rng(0)
    clinic = 2 * rng.integers(6, size=150) + np.where(rng.random(150) < 0.85, labels, 1 - labels)
    features["face"] += 2 * (clinic % 2)[:, None]
    row = increment(run(features, labels, {"evidence.adjust": "clinic"}, columns={"clinic": clinic}), "face")
    assert row["verdict"] == "no evidence" and row["adjusted_gain"] < 0.1 < row["low"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"evidence.adjust": "label"}, "the target itself"),
        ({"evidence.margin": 5}, "such as 0.05"),
        ({"analyses.targets": ["ward"]}, "column 'ward'.*order is unclear.*a run of its own"),
        ({"analyses.targets": ["rare"]}, "column 'rare'.*too few people"),
    ],
)
def test_mistaken_settings_are_named(settings, message):
    labels, features = cohort(face=1)
    with pytest.raises(UserError, match=message):
        run(features, labels, settings, columns={"ward": list("abc") * 20, "rare": [1, 2, 3] + [None] * 57})


@pytest.mark.parametrize("width", [2, 4])
@pytest.mark.parametrize("noise", [3.0, 0.0], ids=["overlapping", "separated"])
def test_propensities_are_those_of_scikit_learn(width, noise):
    rng = np.random.default_rng(0)
    design = 10 * rng.standard_normal((60, 5))
    classes = (design[:, :width] + 10 * noise * rng.standard_normal((60, width))).argmax(axis=1)
    expected = LogisticRegression(tol=1e-12, max_iter=10_000).fit(design, classes).predict_proba(design)
    np.testing.assert_allclose(propensities(design, classes), expected, atol=1e-4)
