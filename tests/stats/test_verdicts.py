import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trimodal
from tests.support.predictions import QUICK, cohort, increment, run
from trimodal.corpora.corpus import Item
from trimodal.errors import UserError
from trimodal.records import Source


@pytest.fixture(scope="module")
def study():
    labels, features = cohort(100, face=2.5, speech=2, text=0)
    features["face"][:10] = np.nan
    rng = np.random.default_rng(1)
    columns = {"age": 40 + 12 * labels + 8 * rng.normal(size=100), "GAD-7": 3 * labels + 3 * rng.normal(size=100)}
    return run(features, labels, {"evidence.questionnaire": "gad-7"}, columns=columns), features, labels


def test_verdicts(study):
    table = study[0].increments
    rest = table[table["baseline"] == "rest"].set_index("modality")
    assert rest["verdict"].to_dict() == {"face": "adds", "speech": "adds", "text": "no evidence"}
    assert rest["p_holm"].tolist()[:2] == pytest.approx([0.03, 0.03])
    assert table["p_value"].equals(table[["p_shuffle", "p_residual"]].max(axis=1))
    face = table[table["modality"] == "face"]
    assert face["baseline"].tolist() == [
        "rest",
        "unadjusted",
        "speech",
        "text",
        "speech+text",
        "demographics",
        "questionnaire",
    ]
    assert (face["n"] == 90).all()
    assert face["gain"].tolist() == pytest.approx((face["value"] - face["reference_value"]).tolist())
    assert any(
        "no evidence that text" in one and "trained on this many people" in one for one in study[0].info["findings"]
    )


def test_shapley_values_sum_to_the_whole_gain(study):
    shapley = study[0].tables["shapley"].set_index("modality")
    assert shapley["value"].sum() == pytest.approx(increment(study[0], "face")["value"] - 0.5)
    assert shapley["share"].sum() == pytest.approx(1)
    assert shapley["value"].idxmin() == "text"


def test_shortcuts_are_flagged_and_feed_nothing(study):
    result, features, labels = study
    flagged = result.tables["shortcuts"].set_index("system")["flagged"]
    assert flagged.to_dict() == {"shortcut:demographics": True, "shortcut:missingness": False}
    assert any("shortcut:demographics" in sentence for sentence in result.info["findings"])
    bare = run(features, labels, {"evidence.permutations": 0})
    ours, theirs = (one.predictions[one.predictions["system"] == one.primary] for one in (result, bare))
    pd.testing.assert_frame_equal(ours, theirs, check_dtype=False)
    assert set(bare.increments["verdict"]) == {"not tested"}


def test_absence_is_a_shortcut_and_not_a_gain():
    labels, features = cohort(100, face=0, speech=1)
    features["face"][(labels == 1) & (np.arange(100) < 70)] = np.nan
    result = run(features, labels)
    assert result.tables["shortcuts"]["flagged"].tolist() == [True]
    assert increment(result, "face")["verdict"] == "no evidence"


@pytest.mark.parametrize(("crossed", "verdict"), [(0, "confounded"), (3, "confounded"), (25, "no evidence")])
def test_a_face_that_shows_only_the_site(crossed, verdict):
    labels, features = cohort(100, face=0, speech=0)
    ward = np.where(np.arange(100) < crossed, 1 - labels, labels)
    features["face"] += 2 * ward[:, None]
    result = run(features, labels, columns={"site": np.where(ward, "ward", "home")})
    assert increment(result, "face")["gain"] > 0.1
    assert increment(result, "face")["verdict"] == verdict


def test_a_score_and_a_single_modality():
    labels, features = cohort(face=3)
    result = run(features, scores=8 * labels + np.arange(60) % 3, columns={"age": np.arange(60) + 20})
    row = increment(result, "face")
    mean = result.metrics.query("system == 'baseline:mean' and metric == 'rmse'")["value"].item()
    assert (row["verdict"], row["reference"], row["reference_value"]) == ("adds", "chance", pytest.approx(mean))
    assert row["gain"] == pytest.approx(mean - row["value"])
    assert increment(result, "face", "demographics")["low"] > 0


def test_labels_that_vary_within_people_alike():
    labels, features = cohort(100, speech=2.5, text=0)
    result = run(features, labels, participants=np.arange(100) // 5)
    assert result.increments["verdict"].tolist() == ["adds", "no evidence"]


def test_a_primary_without_subsets_still_gets_its_increments():
    labels, features = cohort(face=2, speech=2, text=0)
    only_full = {f"fusion.{rule}.subsets": "full" for rule in ("weighted", "bayesian", "voting", "soft_voting")}
    result = run(features, labels, only_full | {"primary": "bayesian"})
    assert increment(result, "text")[["system", "reference"]].tolist() == [
        "face+speech+text:weighted",
        "face+speech:weighted",
    ]
    assert len(result.tables["shapley"]) == 3


def test_a_modality_may_share_a_baselines_name():
    labels, features = cohort(face=0, demographics=3)
    result = run(features, labels, columns={"age": np.arange(60)})
    assert increment(result, "face")["reference"] == "demographics"
    assert increment(result, "demographics")["verdict"] == "adds"


def test_a_target_sensitivity_is_sought_inside_the_folds():
    labels, features = cohort(200, face=1.2)
    result = run(features, labels, {"decision.threshold": "sensitivity", "evidence.permutations": 0})
    assert result.predictions["threshold"].nunique() == 10
    sensitivity = result.metrics.query("system == 'face' and metric == 'sensitivity'")["value"].item()
    assert sensitivity == pytest.approx(0.9, abs=0.04)


def test_the_kept_back_partition_influences_nothing():
    labels, features = cohort(90, face=2, speech=2)
    ids = tuple(f"{row:03}" for row in range(90))
    split = trimodal.Split("fixed", partitions={"train": ids[:40], "dev": ids[40:70], "test": ids[70:]})
    columns = {"age": np.arange(90.0), "site": np.array(list("abc") * 30)}
    first = run(features, labels, split=split, columns=columns)
    labels[70:], features["face"][70:], columns["age"][70:], columns["site"][70:] = 1 - labels[70:], 9, -5, "z"
    second = run(features, labels, split=split, columns=columns)
    for name in first.tables.keys() - {"costs"}:
        pd.testing.assert_frame_equal(first.tables[name], second.tables[name])
    assert first.tables["flow"]["people"].tolist() == [90, 70, 70, 30, 30]


def test_a_face_that_fails_on_the_held_out_people_does_not_add():
    labels, features = cohort(200, face=3, speech=1)
    features["face"][150:] = cohort(50, seed=1, face=0)[1]["face"]
    ids = tuple(f"{row:03}" for row in range(200))
    split = trimodal.Split("fixed", partitions={"train": ids[:150], "dev": ids[150:]})
    assert increment(run(features, labels, split=split), "face")["verdict"] == "no evidence"


@pytest.mark.parametrize(
    ("settings", "mislabelled"), [({}, 0), ({}, 1), ({"target.column": "phq", "target.cutoff": 10}, 0)]
)
def test_the_questionnaire_that_defines_the_label_is_refused(settings, mislabelled):
    labels, features = cohort(face=1)
    scores = 10 * labels + np.arange(60) % 10
    labels[:mislabelled] ^= 1
    with pytest.raises(UserError, match="defines the label"):
        run(features, labels, settings | {"evidence.questionnaire": "phq"}, columns={"phq": scores})


def test_the_interviewers_words_are_a_shortcut():
    rng, items = np.random.default_rng(0), []
    for person in range(30):
        asked = "have you been to therapy" if person % 2 else "where do you like to travel"
        said = " ".join(rng.choice(["yes", "no", "maybe", "often", "well"], 12))
        sources = {slot: Source("text", inline=words) for slot, words in (("text", said), ("text.interviewer", asked))}
        items.append(Item(f"{person:02}", sources, columns={"label": person % 2}))
    result = trimodal.run(trimodal.Corpus(items), "handcrafted", overrides=QUICK, workers=1)
    row = result.tables["shortcuts"].set_index("system").loc["shortcut:interviewer"]
    assert (row["value"], row["flagged"]) == (1, True)
    assert row["primary_value"] < 0.8


def test_ravdess(shared):
    result = trimodal.run(shared / "data" / "ravdess", "handcrafted", overrides={"evidence.permutations": 199})
    assert result.increments.set_index("modality")["verdict"].to_dict() == {"speech": "adds", "text": "no evidence"}
    assert result.tables["shortcuts"].set_index("system").loc["shortcut:duration", "flagged"]


def test_the_example_script(tmp_path):
    script = Path(__file__).parents[2] / "recipes" / "facial_increment.py"
    done = subprocess.run([sys.executable, script, tmp_path], capture_output=True, text=True, check=True)
    assert "speech+text" in done.stdout
    assert (tmp_path / "run" / "report.html").exists()
