"""Nothing that feeds a prediction may depend on the test people."""

import numpy as np
import pandas as pd
import pytest

import trimodal
from tests.support.cohorts import QUICK, gaussian, quick_run, value, write_manifest
from trimodal.splits.split import Fold, Split

CHANNELS = {"face": 1.8, "speech": 1.8, "text": 0}


def fixed_split(ids):
    people = sorted(set(ids))
    tests = [tuple(people[start::4]) for start in range(4)]
    folds = [Fold(tuple(p for p in people if p not in test), (), test, 1, n + 1) for n, test in enumerate(tests)]
    return Split("fixed", tuple(folds))


def first_fold(result, without=None):
    table = result.predictions
    table = table[table["system"] != "shortcut:missingness"]  # which exists only if somebody lacks a channel
    return table[(table["fold"] == 1) & (table["participant"] != without)].drop(columns="label")


@pytest.mark.parametrize("threshold", ["prevalence", "f1", "sensitivity"])
def test_a_folds_labels_do_not_reach_its_predictions(threshold):
    features, labels, ids = gaussian(separations=CHANNELS, sessions=2)
    split, settings = fixed_split(ids), {"decision.threshold": threshold}
    flipped = np.where(np.isin(ids, split.folds[0].test), 1 - labels, labels)
    before, after = (quick_run(features, y, ids, settings, split=split) for y in (labels, flipped))
    pd.testing.assert_frame_equal(first_fold(before), first_fold(after), check_exact=True)
    assert not before.predictions["probability"].equals(after.predictions["probability"])


@pytest.mark.parametrize("kind", ["ordered", "score"])
def test_nor_do_its_scores_or_ordered_classes(kind):
    features, _, ids = gaussian(separations=CHANNELS)
    truth = np.argsort(np.argsort(features["speech"][:, 0])) // (13 if kind == "ordered" else 1)
    split = fixed_split(ids)
    changed = np.where(np.isin(ids, split.folds[0].test), truth.max(), truth)
    before, after = (quick_run(features, y, ids, split=split) for y in (truth, changed))
    assert before.info["target"]["kind"] == kind
    pd.testing.assert_frame_equal(first_fold(before), first_fold(after), check_exact=True)


@pytest.mark.parametrize("change", [1000.0, np.nan])
def test_another_test_persons_features_change_nothing(change):
    features, labels, ids = gaussian(separations=CHANNELS)
    split = fixed_split(ids)
    other = split.folds[0].test[0]
    changed = {**features, "face": np.where((ids == other)[:, None], features["face"] * change, features["face"])}
    before, after = (quick_run(x, labels, ids, split=split) for x in (features, changed))
    pd.testing.assert_frame_equal(first_fold(before, other), first_fold(after, other), rtol=1e-12, check_dtype=False)


def test_another_test_persons_words_change_nothing(tmp_path):
    rng = np.random.default_rng(0)
    ids, words = [f"p{n:02}" for n in range(24)], ["sad", "tired", "fine", "good", "work", "sleep", "home", "walk"]
    table = pd.DataFrame({"participant": ids, "label": rng.permutation(24) % 2})
    table["transcript"] = [" ".join(rng.choice(words, 12)) for _ in ids]
    results = []
    for said in ("fine", "sad sad sad and entirely new words"):
        table.loc[0, "transcript"] = said
        table.to_csv(tmp_path / "manifest.csv", index=False)
        results.append(trimodal.run(tmp_path, "handcrafted", split=fixed_split(ids), overrides=QUICK))
    pd.testing.assert_frame_equal(*(first_fold(result, "p00") for result in results), rtol=1e-12)


def test_features_that_identify_the_person_score_at_chance():
    aucs = []
    for seed in range(25):
        features, labels, ids = gaussian(separations={"speech": 0}, seed=seed, sessions=4)
        identity = np.repeat(np.random.default_rng([seed, 1]).normal(size=(38, 30)), 4, axis=0)
        aucs.append(value(quick_run({"speech": 10 * identity + features["speech"]}, labels, ids), "auc"))
    assert 0.42 < np.mean(aucs) < 0.58


def test_noise_cohorts_average_chance():
    noise = {"face": 0, "speech": 0}
    aucs = [value(quick_run(*gaussian(separations=noise, seed=seed)), "auc") for seed in range(200)]
    assert 0.47 < np.mean(aucs) < 0.53


def test_a_recording_filed_under_two_people_is_never_trained_on_and_tested(tmp_path):
    features, labels, _ = gaussian(people=20, separations={"speech": 0}, dims=300)
    twins = write_manifest(tmp_path, {"speech": np.tile(features["speech"], (3, 1))}, np.tile(labels, 3), range(60))
    result = trimodal.run(twins, "handcrafted", overrides=QUICK)
    assert value(result, "auc") < 0.85  # memorising the twins gives 1
    assert any("filed under another person" in note for note in result.info["notes"])


def test_a_trial_run_leaves_the_test_partition_alone():
    features, labels, ids = gaussian(people=60)
    split = Split("official", partitions={"train": tuple(ids[:30]), "dev": tuple(ids[30:45]), "test": tuple(ids[45:])})
    spoilt = {modality: np.vstack([rows[:45], -rows[45:]]) for modality, rows in features.items()}
    trial = quick_run(features, labels, ids, split=split)
    again = quick_run(spoilt, np.r_[labels[:45], 1 - labels[45:]], ids, split=split)
    final = quick_run(features, labels, ids, split=split, final=True)
    pd.testing.assert_frame_equal(trial.predictions, again.predictions, check_exact=True)
    assert (set(trial.predictions["participant"]), trial.info["split"]["partition"]) == (set(ids[30:45]), "dev")
    assert (set(final.predictions["participant"]), final.info["split"]["partition"]) == (set(ids[45:]), "test")
    assert trial.exclusions["label"].isna().all()
