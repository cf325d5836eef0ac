import json
import shutil

import numpy as np
import pandas as pd
import pytest

import trimodal
from tests.support.cohorts import QUICK, gaussian, quick_run, value, write_manifest
from trimodal import Corpus, Split, UserError


def partitions(ids):
    return Split("official", partitions={"train": tuple(ids[:40]), "dev": tuple(ids[40:60]), "test": tuple(ids[60:])})


def rows_of(features, rows):
    return {modality: values[rows] for modality, values in features.items()}


@pytest.mark.parametrize("kind", ["binary", "ordered", "score"])
def test_a_new_process_predicts_what_the_run_did(kind, tmp_path, cli):
    features, labels, ids = gaussian(people=70, dims=8)
    features["face"][41] = features["face"][42] = features["speech"][42] = np.nan
    severity = labels + np.nan_to_num(features["speech"][:, 0])
    truth = {"binary": labels, "ordered": np.digitize(severity, [0, 1]), "score": severity}[kind]
    result = quick_run(features, truth, ids, split=partitions(ids), out=tmp_path / "run")
    data = write_manifest(tmp_path / "new", rows_of(features, slice(40, 60)), None, ids[40:60])
    done = cli("predict", tmp_path / "run", "--data", data, "--out", tmp_path / "estimates.csv")
    estimates = pd.read_csv(tmp_path / "estimates.csv", dtype={"participant": str}).set_index("participant")
    scored = result.predictions.query("system == @result.primary and condition == 'observed'")
    for column in ("probability", "prediction"):
        np.testing.assert_allclose(estimates[column], scored[column], rtol=1e-12)
    assert estimates["channels"].fillna("")[["040", "041", "042"]].tolist() == ["face+speech", "speech", ""]
    assert estimates["abstained"]["042"] and "no usable modality" in estimates["reason"]["042"]
    answered = estimates.drop("042")
    assert answered["prediction" if kind == "score" else "probability"].between(answered["low"], answered["high"]).all()
    assert "not a diagnosis" in done.stdout and estimates["note"].str.contains("not a diagnosis").all()


def test_a_scores_interval_holds_most_new_people(tmp_path):
    features, _, ids = gaussian(people=1100, dims=5)
    scores = features["speech"][:, 0] + features["face"][:, 0] + np.random.default_rng(1).normal(size=1100)
    quick_run(rows_of(features, slice(100)), scores[:100], ids[:100], out=tmp_path)
    estimates = trimodal.predict(
        tmp_path, Corpus.from_arrays(rows_of(features, slice(100, None)), participants=ids[100:])
    )
    truth = pd.Series(scores, ids)[estimates["participant"]].to_numpy()
    assert 0.9 < ((estimates["low"] <= truth) & (truth <= estimates["high"])).mean() < 0.995


def test_a_model_from_ravdess_reads_the_grid_videos(shared, tmp_path):
    trimodal.run(shared / "data" / "ravdess", "handcrafted", out=tmp_path, overrides=QUICK)
    estimates = trimodal.predict(tmp_path, shared / "data" / "grid")
    assert (estimates["channels"] == "speech+text").all()
    assert estimates["probability"].between(0, 1).all() and estimates["probability"].nunique() > 5
    stored = b"".join(path.read_bytes() for path in (tmp_path / "model").iterdir())
    assert not any(word in stored for word in (b"Actor_", b"talking", b"door"))


def test_what_does_not_fit_the_model_is_refused(tmp_path):
    features, labels, ids = gaussian()
    quick_run(features, labels, ids, out=tmp_path)
    with pytest.raises(UserError, match="7 dims, but the model takes 30"):
        trimodal.predict(tmp_path, Corpus.from_arrays({"face": np.ones((2, 7))}))
    with pytest.raises(UserError, match="nothing that those encoders take"):
        trimodal.predict(tmp_path, Corpus.from_arrays({"eeg": features["face"]}))
    with pytest.raises(UserError, match="applied as it was trained"):
        trimodal.predict(tmp_path, Corpus.from_arrays(features), overrides={"primary": "voting"})
    with pytest.raises(UserError, match="not a table of estimates"):
        trimodal.predict(tmp_path, Corpus.from_arrays(features), out=tmp_path / "predictions.csv")
    with pytest.raises(UserError, match="finished `trimodal run`"):
        trimodal.predict(tmp_path / "elsewhere", Corpus.from_arrays(features))


def test_validation_leaves_out_people_in_both_corpora_and_changes_nothing(tmp_path):
    features, labels, ids = gaussian(people=120)
    quick_run(rows_of(features, slice(60)), labels[:60], ids[:60], out=tmp_path / "run")
    names = np.array(["renamed", "51", *ids[52:]])
    second = rows_of(features, slice(50, None))
    second["face"][1], second["speech"][1] = second["face"][1] + 1, second["speech"][1] + 1  # recorded again
    corpus = Corpus.from_arrays(second, scores=5 + 10 * labels[50:], participants=names)
    with pytest.raises(UserError, match=r"target\.cutoff"):
        trimodal.validate(tmp_path / "run", corpus)
    result = trimodal.validate(tmp_path / "run", corpus, tmp_path / "external", {"target.cutoff": 10})
    own = result.predictions[result.predictions["system"] == result.primary].set_index("participant")
    assert list(own.index) == list(ids[60:]) and own["label"].tolist() == labels[60:].tolist()
    assert set(result.exclusions["participant"]) == set(names[:10])
    unlabelled = trimodal.predict(tmp_path / "run", corpus).set_index("participant")
    np.testing.assert_array_equal(own["probability"], unlabelled["probability"][own.index])
    assert value(result, "auc") > 0.75
    assert "Label mapping" in (tmp_path / "external" / "report.html").read_text(encoding="utf-8")
    lenient = trimodal.validate(tmp_path / "run", corpus, overrides={"target.cutoff": 10}, ids_differ=True)
    assert set(result.exclusions["participant"]) - set(lenient.exclusions["participant"]) == {"51"}


def test_a_later_format_is_refused_with_the_mend(tmp_path):
    features, labels, ids = gaussian()
    quick_run(features, labels, ids, out=tmp_path / "run")
    alone = shutil.move(tmp_path / "run" / "model", tmp_path / "alone")
    assert len(trimodal.predict(alone, Corpus.from_arrays(features))) == 38
    description = json.loads((alone / "model.json").read_text())
    (alone / "model.json").write_text(json.dumps(description | {"format": 99}))
    with pytest.raises(UserError, match="Upgrade"):
        trimodal.predict(alone, Corpus.from_arrays(features))
