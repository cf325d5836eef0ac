import numpy as np
import pandas as pd
import pytest
import soundfile

from trimodal.corpora.layouts import load
from trimodal.corpora.synthetic import write_cohort
from trimodal.errors import UserError


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_cohort_is_real_files_that_say_they_are_synthetic(tmp_path):
    import mne

    corpus = load(write_cohort(tmp_path, people=20))
    assert corpus.synthetic
    assert not corpus.problems
    assert "synthetic" in (tmp_path / "SYNTHETIC").read_text()
    manifest = pd.read_csv(tmp_path / "manifest.csv")
    assert manifest[["face", "speech", "text", "eeg"]].count().tolist() == [19] * 4
    assert manifest["label"].tolist() == (manifest["score"] >= 10).tolist()
    assert manifest["label"].sum() == 9
    whole = manifest.dropna().iloc[0]
    sound, rate = soundfile.read(tmp_path / whole["speech"])
    loudness = sound[: len(sound) // 800 * 800].reshape(-1, 800).std(axis=1)
    assert rate == 16_000
    assert 0.1 < np.mean(loudness < 0.005) < 0.5
    eeg = mne.io.read_raw_edf(tmp_path / whole["eeg"], verbose="error")
    assert len(set(eeg.ch_names) & set(mne.channels.make_standard_montage("biosemi64").ch_names)) == 19
    assert (np.abs(np.log10(eeg.get_data(units="uV").std(axis=1) / 15)) < 0.5).all()
    face = pd.read_csv(tmp_path / whole["face"], skipinitialspace=True)
    assert face["success"].mean() > 0.9
    assert (face[["AU12_r", "AU45_c", "gaze_angle_x", "pose_Rx"]].std() > 0).all()


def test_a_seed_fixes_the_files_and_a_new_cohort_leaves_nothing_of_the_old(tmp_path):
    first = contents(write_cohort(tmp_path / "a", people=12))
    assert contents(write_cohort(tmp_path / "b", people=14, seed=1))["manifest.csv"] != first["manifest.csv"]
    assert contents(write_cohort(tmp_path / "b", people=12)) == first


@pytest.mark.parametrize("ours_before", [False, True])
def test_foreign_and_changed_files_are_kept(tmp_path, ours_before):
    if ours_before:
        write_cohort(tmp_path, people=12)
    (tmp_path / "manifest.csv").write_text("participant\nreal\n")
    before = contents(tmp_path)
    with pytest.raises(UserError, match="so it would be lost"):
        write_cohort(tmp_path, people=12, seed=1)
    assert contents(tmp_path) == before
