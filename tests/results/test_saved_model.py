import json

import pandas as pd
import pytest

import trimodal
from tests.support.cohorts import gaussian, quick_run


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    features, labels, ids = gaussian()
    overrides = {"primary": "bayesian", "heads.other.kind": "ridge", "modalities.face": ["ready", "ready-other"]}
    folder = quick_run(features, labels, ids, overrides, out=tmp_path_factory.mktemp("run")).folder
    return folder, trimodal.Corpus.from_arrays(gaussian(seed=1)[0])


def edited(folder, tmp_path, change):
    description = json.loads((folder / "model" / "model.json").read_text())
    change(description)
    (tmp_path / "model.json").write_text(json.dumps(description))
    (tmp_path / "weights.safetensors").write_bytes((folder / "model" / "weights.safetensors").read_bytes())
    return tmp_path


def test_it_runs_the_saved_graph_whatever_its_recipe_would_define(trained, tmp_path):
    folder, corpus = trained

    def other_systems(description):
        description["recipe"] |= {"modalities": {}, "heads": {}, "fusion": {"voting": {}}, "primary": "voting"}

    again = trimodal.predict(edited(folder, tmp_path, other_systems), corpus)
    pd.testing.assert_frame_equal(again, trimodal.predict(folder, corpus))


def test_the_saved_graph_decides_the_estimates(trained, tmp_path):
    folder, corpus = trained

    def reversed_inputs(description):
        description["systems"][-1]["inputs"].reverse()

    again = trimodal.predict(edited(folder, tmp_path, reversed_inputs), corpus)
    assert not again["probability"].equals(trimodal.predict(folder, corpus)["probability"])
