import json
import os

import numpy as np
import pytest

import trimodal
from tests.support.clips import write_video
from tests.support.replicas.common import lines, npy, write
from trimodal.corpora.identity import duplicate_recordings, find_copies
from trimodal.corpora.inspection import inspect_corpus
from trimodal.corpora.synthetic import eeg_edf, speech_wav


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
    assert [[item.participant for item, _ in group] for group in duplicate_recordings(find_copies(corpus))] == groups
    assert inspect_corpus(corpus).durations["speech"]["total"] == 6 - start


def test_a_recording_that_had_to_be_fixed_is_still_reported_as_a_duplicate(tmp_path):
    mislabelled = eeg_edf(np.random.default_rng(0), 30).replace(b"uV      ", b"V       ")
    manifest = "participant,eeg\na,a.edf\nb,b.edf\n"
    write(tmp_path, {"a.edf": mislabelled, "b.edf": mislabelled, "manifest.csv": manifest})
    problems = inspect_corpus(trimodal.load(tmp_path)).problems
    assert [problem.participant for problem in problems if "multiplied" in problem.reason] == ["a", "b"]
    assert [problem.participant for problem in problems if problem.reason.startswith("duplicate")] == ["a", "b"]


def test_conflicting_labels_are_a_problem_not_the_end_of_the_check(tmp_path):
    write(tmp_path, {"manifest.csv": "participant,label,transcript\na,1,sad\na,0,glad\nb,0,fine\n"})
    found = inspect_corpus(trimodal.load(tmp_path))
    assert (found.positives, found.modalities) == (None, {"text": 2})
    assert "conflicting label" in found.problems[0].reason


@pytest.mark.parametrize(("rows", "groups"), [(1, 0), (60, 1)])
def test_two_people_can_have_the_same_short_transcript(tmp_path, rows, groups):
    transcript = lines([["start", "end", "text"], *([at, at + 1, "i am fine"] for at in range(rows))])
    manifest = lines([["participant", "text"], ["a", "a.csv"], ["b", "b.csv"]])
    write(tmp_path, {"a.csv": transcript, "b.csv": transcript, "manifest.csv": manifest})
    assert len(duplicate_recordings(find_copies(trimodal.load(tmp_path)))) == groups


def test_a_truncated_video_is_found_without_decoding_it(tmp_path):
    frames = np.random.default_rng(0).integers(0, 255, (75, 32, 32, 3), np.uint8)
    content = write_video(tmp_path / "whole.mkv", frames, codec="mpeg4").read_bytes()
    manifest = lines([["participant", "face"], ["a", "whole.mkv"], ["b", "cut.mkv"]])
    write(tmp_path, {"cut.mkv": content[: len(content) // 2], "manifest.csv": manifest})
    (problem,) = inspect_corpus(trimodal.load(tmp_path)).problems
    assert problem.participant == "b" and "truncated" in problem.reason


def test_what_stands_in_a_released_recordings_place_is_named(tmp_path):
    write(tmp_path, {f"{at}/{at}_acoustic.npy": npy(np.ones((3, 4))) for at in range(3)})
    (tmp_path / "0/0_visual.npy").mkdir()
    os.mkfifo(tmp_path / "1/1_visual.npy")
    (tmp_path / "2/2_visual.npy").symlink_to("nowhere")
    assert [(one.participant, one.reason) for one in trimodal.load(tmp_path).problems if one.excludes] == [
        ("0", "it is a folder, not a file"),
        ("1", "it is not a regular file"),
        ("2", "it is a broken link"),
    ]
