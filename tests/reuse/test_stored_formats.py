"""Files that the first release wrote, from a synthetic cohort. They must keep opening; never edit them."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trimodal

STORED = Path(__file__).with_name("format1")


@pytest.mark.parametrize("model", ["run", "network"])
def test_a_saved_model_predicts_as_it_did(model):
    expected = pd.read_csv(STORED / "expected.csv")
    features = {modality: expected.filter(like=modality) for modality in ("face", "speech")}
    corpus = trimodal.Corpus.from_arrays(features, participants=[f"{row:02}" for row in expected.index])
    np.testing.assert_allclose(trimodal.predict(STORED / model, corpus)["probability"], expected[model], atol=1e-4)


def test_a_run_opens_whole(tmp_path):
    folder = shutil.copytree(STORED / "run", tmp_path / "run")
    result = trimodal.Result.load(folder)
    assert set(result.tables) == {path.stem for path in folder.glob("*.csv")}
    assert set(result.predictions["participant"]) == set(trimodal.read_split(folder / "split.json").participants)
    assert result.primary in trimodal.write_report(folder).read_text(encoding="utf-8")
