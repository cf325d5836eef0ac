import numpy as np
import pandas as pd
import pytest

import trimodal
from tests.support.cohorts import QUICK, gaussian, write_manifest
from trimodal import UserError


@pytest.fixture
def finished(tmp_path):
    features, labels, ids = gaussian()
    features["face"][0] = np.nan
    data = write_manifest(tmp_path / "data", features, labels, [f"person{number}" for number in ids])
    return trimodal.run(data, "handcrafted", out=tmp_path / "run", overrides=QUICK), features


def test_features_predictions_and_split_come_back_whole(finished, tmp_path):
    from datasets import load_from_disk

    result, features = finished
    out = trimodal.export(result.folder, tmp_path / "out")
    table = pd.read_parquet(out / "features.parquet")
    np.testing.assert_array_equal(np.stack(table["speech@ready"]), features["speech"].astype(np.float32))
    assert table["face@ready"].isna().tolist() == [True] + [False] * 37
    np.testing.assert_allclose(
        pd.read_parquet(out / "predictions.parquet")["probability"], result.predictions["probability"]
    )
    tested = pd.read_parquet(out / "splits.parquet").query("role == 'test' and fold == 2")["participant"]
    assert set(tested) == set(result.predictions.query("fold == 2")["participant"])
    dataset = load_from_disk(out / "dataset")
    assert set(dataset["fold_2"]["participant"]) == set(tested) and sum(dataset.num_rows.values()) == 38
    with pytest.raises(UserError, match="exists already"):
        trimodal.export(result.folder, out)


def test_changed_data_are_not_exported_as_the_runs(finished, tmp_path):
    np.save(tmp_path / "data" / "speech_person003.npy", np.ones((1, 30)))
    with pytest.raises(UserError, match="not the recordings"):
        trimodal.export(finished[0].folder, tmp_path / "out")
    assert {path.name for path in tmp_path.iterdir()} == {"data", "run"}


def test_a_shareable_export_names_nobody_and_no_path(finished, tmp_path, cli):
    cli("export", finished[0].folder, "--out", tmp_path / "out", "--shareable")
    written = {path.name: path.read_text(encoding="utf-8") for path in (tmp_path / "out").iterdir()}
    assert {"metrics.csv", "increments.csv", "report.html"} <= set(written)
    assert not [name for name, text in written.items() if "person0" in text or str(tmp_path) in text]
