"""`etd` on a manifest of synthetic recordings."""

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import trimodal
from tests.support.cohorts import value
from tests.support.replicas.common import write
from tests.support.stand_ins import smaller_networks
from trimodal.corpora.synthetic import openface_csv, speech_wav, transcript

LEVELS = ["healthy", "mild", "severe"]
TELLING, SILENT = "questions", "video"
SMALLER = smaller_networks("etd", epochs=12) | {"split.folds": 3, "analyses.attribution.seeds": 2}


def paradigm(folder, people=72, shuffled=False, seed=0, tasks=(TELLING, SILENT)):
    """Only the questions tell the levels apart."""
    random, rows = np.random.default_rng(seed), []
    for person in range(people):
        level, pitch = person % 3, random.uniform(110, 200)
        for task in tasks:
            sign = 2.5 * ((person // 3 % 3 if shuffled else level) - 1) * (task == TELLING)
            files = {"face": f"{person}_{task}.csv", "speech": f"{person}_{task}.wav"}
            write(folder, {files["face"]: openface_csv(random, sign, 4)})
            write(folder, {files["speech"]: speech_wav(random, sign, 4, pitch)})
            said = " ".join(transcript(random, sign, 4).decode().split())
            rows.append({"participant": person, "task": task, "label": LEVELS[level], "transcript": said, **files})
    pd.DataFrame(rows).to_csv(folder / "manifest.csv", index=False)
    return folder


def test_etd_finds_the_levels_the_telling_task_and_the_planted_features(tmp_path, run):
    result, said = run(paradigm(tmp_path / "data"), "etd", SMALLER)
    assert result.primary == "face+speech+text:mlp" and result.info["target"]["classes"] == LEVELS
    assert value(result, "auc") > 0.85 and value(result, "auc", "face+speech:rnn") > 0.75

    own = result.predictions.query("system == @result.primary and condition == 'observed'")
    right = ((own["label"] == "healthy") == (own["prediction"] == "healthy")).mean()
    binary = result.tables["binary_metrics"].set_index(["system", "metric"])["value"]
    assert binary[result.primary, "accuracy"] == pytest.approx(right) and right > 0.8

    for _, table in result.tables["task_ablation"].groupby("system"):
        accuracy = table.set_index("tasks")["value"]
        assert set(accuracy.index) == {TELLING, SILENT, f"{TELLING} + {SILENT}"}
        assert accuracy[TELLING] > 0.8 and accuracy[SILENT] < 0.55

    top = result.tables["attribution_top"].query("task == @TELLING and `class` == 'severe'")
    assert (top["spearman"].abs() > 0.5).all() and (top["removal"] > 0).mean() > 0.7
    for phrase in ("Binary result", "Tasks, face+speech:rnn", "Attribution", "published 0.859"):
        assert phrase in said
    assert result.tables["published"]["this_run"].notna().all()


def test_etd_finds_nothing_in_shuffled_labels(tmp_path, run):
    result, _ = run(paradigm(tmp_path / "data", shuffled=True), "etd", SMALLER)
    assert value(result, "auc") < 0.62 and value(result, "auc", "face+speech:rnn") < 0.62
    assert result.tables["task_ablation"]["value"].max() < 0.55
    assert result.tables["attribution_stability"]["value"].max() < 0.65


def test_the_recurrent_net_starts_from_a_run_on_another_corpus(tmp_path, run):
    plain = SMALLER | {"analyses": "none", "primary": "rnn", "fusion.mlp": "none", "fusion.rnn.epochs": 1}
    earlier, _ = run(paradigm(tmp_path / "emotions", 12, seed=1, tasks=[TELLING]), "etd", plain, "earlier")
    started = {"fusion.rnn.pretrained": str(earlier.folder), "fusion.rnn.learning_rate": 1e-9}
    later, _ = run(paradigm(tmp_path / "data", 12, tasks=[TELLING]), "etd", plain | started, "later")
    first, second = (safetensors.numpy.load_file(one.folder / "model/weights.safetensors") for one in (earlier, later))
    key = f"{later.primary}|fitted.net.dense0.weight"
    np.testing.assert_allclose(second[key], first[key], atol=1e-6)


@pytest.mark.parametrize(
    ("tasks", "overrides", "message"),
    [
        ([TELLING], {}, "no tasks to combine.*`task` column"),
        ("abcdefg", {}, "127 combinations"),
        ("ab", {"analyses.tasks.only": ["a", "c"]}, "no task 'c'"),
        ("ab", {"analyses.tasks.systems": ["rnm"]}, "Did you mean 'rnn'"),
        ("ab", {"analyses.tasks.metric": "rmse"}, "does not suit"),
        ("ab", {"analyses.attribution.system": "speech"}, "is no network"),
        ("ab", {"fusion.rnn.encoders": ["mfc", "aus"]}, "Did you mean 'mfcc'"),
        ("ab", {"fusion.rnn.pretrained": "nowhere"}, "folder of a finished run"),
    ],
)
def test_mistakes_are_refused_before_extraction(tasks, overrides, message, tmp_path, empty_cache):
    data = paradigm(tmp_path / "data", 12, tasks=tasks)
    with pytest.raises(trimodal.UserError, match=message):
        trimodal.run(data, "etd", overrides=SMALLER | overrides)
    assert not list(empty_cache.rglob("*.entry"))
