"""The plug-in of docs/extending.md, installed by its entry points: a new modality and a corpus reader."""

import json
import os
import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trimodal
from tests.support.replicas.common import lines, npy, write

GUIDE = Path(__file__).resolve().parents[1] / "docs" / "extending.md"
PEOPLE = {f"p{at:02}": at % 2 for at in range(24)}
QUICK = {"evidence.permutations": 0, "split.repeats": 1}
SETTINGS = [f"--set={key}={value}" for key, value in (QUICK | {"encoders.activity.resting_below": 60}).items()]


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """The guide's modules and entry points, as pip would lay them out, on the path of new processes."""
    guide, site = GUIDE.read_text(encoding="utf-8"), tmp_path / "site"
    write(site, dict(re.findall(r"```python\n# (wrist/\w+\.py)\n(.*?)```", guide, re.DOTALL)))
    entries = ""
    for table in re.findall(r'```toml\n([^`]*"wrist\.[^`]*)```', guide):
        for group, points in tomllib.loads(table)["project"]["entry-points"].items():
            entries += f"[{group}]\n" + lines(points.items(), " = ")
    write(site / "wrist-1.0.dist-info", {"METADATA": "Name: wrist\nVersion: 1.0\n", "entry_points.txt": entries})
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)


def counts(random, label):
    """Three hours of counts, a row a minute. The positive class moves less."""
    return lines([["activity"], *random.poisson(random.normal(80 - 25 * label, 5), (180, 1))])


def cohort(folder, ready=False):
    random, files = np.random.default_rng(0), {}
    rows = [["participant", "label", "actigraphy", "speech"]]
    for person, label in PEOPLE.items():
        rows.append([person, label, f"{person}.npy" if ready else f"{person}.csv", f"{person}-speech.npy"])
        files[rows[-1][2]] = npy(random.normal(3 * label, 1, (2, 4))) if ready else counts(random, label)
        files[rows[-1][3]] = npy(random.normal(size=(2, 4)))
    write(folder, files | {"manifest.csv": lines(rows)})
    return folder


def auc(run, system):
    metrics = pd.read_csv(run / "metrics.csv").set_index(["system", "condition", "metric"])
    return metrics.loc[(system, "observed", "auc"), "value"]


def test_a_new_modality_is_checked_fused_reported_and_predicted(plugin, cli, tmp_path):
    data, run = cohort(tmp_path / "data"), tmp_path / "run"
    write(data, {"p00.csv": "steps\n1\n"})
    found = json.loads(cli("check", data, "--json").stdout)
    assert found["modalities"] == {"actigraphy": 23, "speech": 24}
    assert found["durations"]["actigraphy"]["median"] == 3 * 3600
    assert [(one["participant"], one["modality"]) for one in found["problems"]] == [("p00", "actigraphy")]

    cli("run", "handcrafted", "--data", data, "--out", run, "--workers", 1, *SETTINGS)
    assert auc(run, "actigraphy@activity") > 0.8
    assert auc(run, "actigraphy+speech:weighted") > 0.8
    assert "actigraphy" in (run / "report.html").read_text(encoding="utf-8")
    assert "no `activity` column" in (run / "exclusions.csv").read_text(encoding="utf-8")

    cli("predict", run, "--data", data, "--out", tmp_path / "estimates.csv", "--workers", 1)
    estimates = pd.read_csv(tmp_path / "estimates.csv", index_col="participant").drop("p00")
    assert estimates["quality_actigraphy"].notna().all()
    assert (estimates["prediction"] == estimates.index.map(PEOPLE)).mean() > 0.8


def test_ready_features_of_a_new_modality_need_no_encoder(plugin, cli, tmp_path):
    data, run = cohort(tmp_path / "data", ready=True), tmp_path / "run"
    cli("run", "handcrafted", "--data", data, "--out", run, "--workers", 1, *SETTINGS)
    assert auc(run, "actigraphy@ready") > 0.8


def test_arrays_of_a_new_modality_need_no_plugin(tmp_path):
    labels, random = np.array(list(PEOPLE.values())), np.random.default_rng(0)
    features = {"actigraphy": random.normal(3 * labels[:, None], 1, (24, 4)), "speech": random.normal(size=(24, 4))}
    corpus = trimodal.Corpus.from_arrays(features, labels)
    assert trimodal.inspect_corpus(corpus).modalities == {"actigraphy": 24, "speech": 24}
    trimodal.run(corpus, "handcrafted", tmp_path / "run", overrides=QUICK, workers=1)
    assert auc(tmp_path / "run", "actigraphy+speech:weighted") > 0.8
    assert not trimodal.predict(tmp_path / "run", corpus, workers=1)["abstained"].any()


def test_a_reader_brings_its_layout_and_its_settings(plugin, cli, tmp_path):
    data, run, random = tmp_path / "data", tmp_path / "run", np.random.default_rng(0)
    for person, label in PEOPLE.items():
        write(data, {f"{('control', 'patient')[label]}/{person}_{wrist}.csv": counts(random, label) for wrist in "LR"})
    (data / "control/p00_R.csv").unlink()
    found = json.loads(cli("check", data, "--json").stdout)
    assert (found["layout"], found["participants"], found["positives"]) == ("wrist-study", 24, 12)
    assert "Did you mean 'wrist'" in cli("check", data, "--set", "corpus.wirst=R", status=2).stderr

    cli("run", "handcrafted", "--data", data, "--out", run, "--workers", 1, "--set", "corpus.wrist=R", *SETTINGS)
    assert pd.read_csv(run / "predictions.csv")["participant"].nunique() == 23
    assert auc(run, "actigraphy@activity") > 0.8


def test_a_split_can_be_keyed_by_a_new_modality(tmp_path):
    features = {"actigraphy": np.random.default_rng(0).normal(size=(24, 32))}
    corpus = trimodal.Corpus.from_arrays(features, list(PEOPLE.values()))
    trimodal.publish_split(trimodal.split_corpus(corpus), tmp_path, corpus, keyed=True)
    assert trimodal.read_split(tmp_path).keyed_by == "checksum"
