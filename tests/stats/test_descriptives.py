"""Intervals that count people, and the tables that reviewers ask for."""

import numpy as np
import pandas as pd
import pytest

import trimodal
from tests.support.predictions import cohort, predictions, run
from trimodal.significance import holm
from trimodal.stats.scoring import metric_table, score_predictions
from trimodal.stats.settings import EvidenceSettings

UNTESTED = {"evidence.permutations": 0}


def test_copies_of_a_session_narrow_no_interval():
    labels = np.arange(24) % 3 == 0
    once = predictions(labels * 1, a=0.1 + 0.8 * labels)
    copied = pd.concat(once.assign(session=str(number)) for number in range(10))
    np.testing.assert_allclose(*(metric_table(one, "binary")[["low", "high"]] for one in (once, copied)))


def test_two_positives_widen_the_interval_and_withhold_that_of_a_gain():
    labels = (np.arange(60) < 2) * 1
    table = predictions(
        labels, **{"face+speech:weighted": 0.1 + 0.8 * labels, "face": 0.1 + 0.8 * labels, "speech": np.full(60, 0.5)}
    )
    tables = score_predictions(table, "binary", ("0", "1"), "face+speech:weighted", EvidenceSettings()).tables
    assert tables["metrics"].query("metric == 'auc'")["low"].iloc[0] < 0.5
    gain = tables["increments"].iloc[0]
    assert gain["gain"] == 0.5 and np.isnan(gain["low"]) and gain["effect"] == "not shown"


def test_pearson_ignores_each_folds_own_level():
    rng, folds = np.random.default_rng(0), np.arange(100) % 5
    truth = rng.normal(size=100) + folds
    estimate = truth - 2 * folds
    table = predictions(truth, folds, a=estimate).assign(prediction=estimate)
    assert (
        np.corrcoef(truth, estimate)[0, 1] < 0
        and metric_table(table, "score").set_index("metric").loc["pearson", "value"] > 0.97
    )


def test_table_1_equals_a_group_by(tmp_path):
    labels, features = cohort(80, face=2)
    people = pd.DataFrame(
        {"label": labels, "age": 20.0 + np.arange(80) % 41, "sex": np.where(np.arange(80) % 3, "f", "m")}
    )
    site = np.where(np.arange(80) < 2, "tiny clinic", "big")
    result = run(
        features, labels, UNTESTED, out=tmp_path, columns={"age": people["age"], "sex": people["sex"], "site": site}
    )
    table = trimodal.Result.load(tmp_path).tables["participants"].set_index(["label", "covariate", "group"])
    patients = people[labels == 1]
    assert table.loc["class 1", "age", "known"].tolist() == pytest.approx(
        [32, patients["age"].mean(), patients["age"].std()]
    )
    assert table.loc["class 1", "sex", "m"]["people"] == (patients["sex"] == "m").sum()
    assert "tiny clinic" not in set(result.tables["participants"]["group"])


def test_a_gap_between_subgroups_reaches_the_first_screen(tmp_path):
    labels, features = cohort(160, face=0)
    women = np.arange(160) % 2 == 0
    features["face"][:, 0] += 4 * (labels - 0.4) * women
    result = run(features, labels, UNTESTED, out=tmp_path, columns={"sex": np.where(women, "women", "men")})
    (gap,) = result.tables["subgroup_gaps"].itertuples()
    assert (gap.group, gap.other, gap.flagged) == ("men", "women", True) and gap.low < gap.gap < gap.high < 0
    first_screen = (tmp_path / "report.html").read_text(encoding="utf-8").partition("</header>")[0]
    assert "does not work equally" in first_screen and (tmp_path / "figures" / "subgroup_gaps.svg").exists()


def test_equivalence_needs_the_whole_interval_inside_the_margin():
    labels, features = cohort(200, face=0, speech=3)
    result = run(features, labels, UNTESTED | {"evidence.margin": 0.05})
    assert "within the stated margin of 0.05" in result.info["answers"]["face"][1]
    table = result.tables["equivalence"].query("baseline == 'rest'")
    assert table.set_index("modality")["equivalent"].to_dict() == {"face": True, "speech": False}


def test_no_skill_baselines_are_the_textbook_ones():
    labels, features = cohort(100, face=2)
    result = run(features, labels, UNTESTED)
    table = result.tables["no_skill"].set_index("metric")
    assert set(table.index) == set(result.metrics["metric"])
    expected = {
        "accuracy": (0.6, 0.52),
        "auc": (0.5, 0.5),
        "brier": (0.24, 0.24),
        "macro_f1": (0.375, 0.5),
        "sensitivity": (0, 0.4),
    }
    np.testing.assert_allclose(table.loc[list(expected), ["constant", "random"]], list(expected.values()))


def test_a_system_that_knows_people_but_not_their_change_is_shown_as_such():
    rng, people = np.random.default_rng(0), np.arange(160) // 4
    trait = rng.normal(size=40)[people]
    features = {"speech": trait[:, None] + 0.3 * rng.normal(size=(160, 8))}
    result = run(features, settings=UNTESTED, participants=people, scores=10 + 5 * trait + 2 * rng.normal(size=160))
    ccc = result.tables["agreement"].query("metric == 'ccc'").set_index("level")
    assert ccc.loc["between", "value"] > 0.9 and ccc.loc["within", "low"] < 0 < ccc.loc["within", "high"]
    assert any("within people" in sentence for sentence in result.info["answers"]["performance"])


def test_the_learning_curve_ends_at_the_runs_own_score(tmp_path):
    labels, features = cohort(100, face=1.5, speech=1.5)
    result = run(features, labels, UNTESTED | {"analyses.learning_curve": True}, out=tmp_path)
    own = result.tables["learning_curve"].query("system == @result.primary")
    auc = result.metrics.query("system == @result.primary and condition == 'observed' and metric == 'auc'")[
        "value"
    ].item()
    assert own["training_people"].tolist() == [20, 40, 60, 80] and own["value"].iloc[0] < own["value"].iloc[
        -1
    ] == pytest.approx(auc)
    assert (tmp_path / "figures" / "learning_curve.svg").exists()


def test_further_targets_are_adjusted_together(tmp_path):
    labels, features = cohort(100, face=0, speech=2)
    rng = np.random.default_rng(1)
    columns = {
        "sleep": np.digitize(features["face"][:, 0], [-1, 0, 1]),
        "appetite": rng.integers(4, size=100),
        "tearful": rng.integers(2, size=100),
    }
    table = run(
        features,
        labels,
        {"analyses.targets": list(columns), "evidence.permutations": 299},
        out=tmp_path,
        columns=columns,
    ).tables["targets"]
    assert table["p_holm"].tolist() == pytest.approx(holm(table["p_value"].to_numpy()))
    assert table.query("verdict == 'adds'")[["target", "modality"]].to_numpy().tolist() == [["sleep", "face"]]
    assert table.set_index("target")["metric"].to_dict() == {"sleep": "rmse", "appetite": "rmse", "tearful": "auc"}


def test_with_one_modality_beating_chance_has_one_p_value():
    labels, features = cohort(60, text=1)
    result = run(features, labels)
    assert result.tables["label_permutation"]["p_value"].item() == result.increments["p_holm"].item()
    assert sum("p = " in sentence for part in result.info["answers"].values() for sentence in part) == 1
