import json

import numpy as np
import pytest

import trimodal
from tests.replicas.common import lines, npy, write
from trimodal.corpora.duplicates import duplicate_recordings
from trimodal.corpora.inspection import inspect_corpus
from trimodal.corpora.synthetic_signals import speech_wav


def cohort(folder, has_face):
    random = np.random.default_rng(0)
    rows = [[f"p{at}", at % 2, f"s{at}.npy", f"f{at}.npy" if has_face(at) else ""] for at in range(20)]
    write(folder, {name: npy(random.normal(size=(3, 4))) for row in rows for name in row[2:] if name})
    write(folder, {"manifest.csv": lines([["participant", "label", "speech", "face"], *rows])})
    return folder


def test_json_counts_usable_data_and_lists_each_problem(tmp_path, cli):
    cohort(tmp_path, lambda at: True)
    write(tmp_path, {"s3.npy": "not an array", "f5.npy": (tmp_path / "f6.npy").read_bytes()})
    (tmp_path / "f8.npy").unlink()
    found = json.loads(cli("check", tmp_path, "--json").stdout)
    assert [found[key] for key in ("layout", "participants", "sessions", "positives")] == ["manifest", 20, 20, 10]
    assert found["modalities"] == {"face": 19, "speech": 19}
    expected = {"p8": ("f8.npy", "does not exist"), "p3": ("s3.npy", "not a readable"), "p5": ("f5.npy", "'p6'")}
    expected["p6"] = ("f6.npy", "duplicate")
    assert [problem["participant"] for problem in found["problems"]] == list(expected)
    for problem, (name, cause) in zip(found["problems"], expected.values(), strict=True):
        assert problem["path"] == str(tmp_path / name)
        assert cause in problem["reason"]
    shown = cli("check", tmp_path, "--set", "target.positive=0").stdout
    assert "positive class '0'" in shown
    assert "Problems: 4, of which 2 leave data out" in shown


@pytest.mark.parametrize(("has_face", "telling"), [(lambda at: at % 2 or at < 4, ["face"]), (lambda at: at < 12, [])])
def test_an_absence_is_reported_only_if_it_predicts_the_label(tmp_path, has_face, telling):
    problems = inspect_corpus(trimodal.load(cohort(tmp_path, has_face))).problems
    assert [problem.modality for problem in problems if "predicts the label" in problem.reason] == telling


@pytest.mark.parametrize(("start", "groups"), [(2, []), (0.5, [["a", "b"]])])
def test_people_may_share_a_file_but_not_a_stretch_of_it(tmp_path, start, groups):
    manifest = f"participant,speech,start,end\na,x.wav,0,2\nb,x.wav,{start},\n"
    write(tmp_path, {"x.wav": speech_wav(np.random.default_rng(0), 0, 4, 150), "manifest.csv": manifest})
    corpus = trimodal.load(tmp_path)
    assert [[item.participant for item, _ in group] for group in duplicate_recordings(corpus)] == groups
    assert inspect_corpus(corpus).durations["speech"]["total"] == 6 - start


def test_conflicting_labels_are_a_problem_not_the_end_of_the_check(tmp_path):
    write(tmp_path, {"manifest.csv": "participant,label,transcript\na,1,sad\na,0,glad\nb,0,fine\n"})
    found = inspect_corpus(trimodal.load(tmp_path))
    assert (found.positives, found.modalities) == (None, {"text": 2})
    assert "conflicting label" in found.problems[0].reason
