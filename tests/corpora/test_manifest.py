import unicodedata

import numpy as np
import pytest

import trimodal
from tests.support.replicas.common import workbook, write
from trimodal.corpora.labels import resolve_target
from trimodal.errors import UserError
from trimodal.records import OPEN_END

TURNS = "start,end,speaker,text\n0,2,Doctor,how are you\n2,5,Patient,tired\n6,7,Doctor,why\n7,9,Patient,no sleep\n"


@pytest.fixture
def load(tmp_path):
    write(tmp_path, dict.fromkeys(["a/7.wav", "a/8.wav", "é/9.wav", "v.mp4", "f.csv", "x.npy", "t.txt", "e.edf"], "x"))
    write(tmp_path, {"turns.csv": TURNS})

    def with_manifest(content, name="manifest.csv", **settings):
        write(tmp_path, {name: content})
        return trimodal.load(tmp_path, **settings)

    return with_manifest


def kinds(item):
    return {slot: source.kind for slot, source in item.sources.items()}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("manifest.csv", "participant,label,speech,end\n007,1,a/7.wav,1.5\n8,0,é/9.wav,\n"),
        (
            "manifest.csv",
            "\ufeffCohort\r\n Participant;LABEL ;Speech;End\r\n007;MDD;A\\7.WAV;1,5\r\n\r\n8;hc;é\\9.wav;NA",
        ),
        (
            "Manifest.tsv",
            unicodedata.normalize("NFD", "participant\tlabel\tspeech\tend\n007\tyes\t./a/7.wav\t1.5\n8\tno\té/9.wav"),
        ),
        (
            "manifest.xlsx",
            workbook([["participant", "label", "speech", "end"], ["007", True, "a/7.wav", 1.5], [8, False, "é/9.wav"]]),
        ),
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(load, tmp_path, name, content):
    corpus = load(content, name)
    assert corpus.participants == ["007", "8"]
    assert resolve_target(corpus).values.tolist() == [1, 0]
    found = [(item.sources["speech"].path, item.sources["speech"].spans) for item in corpus.items]
    assert found == [(tmp_path / "a/7.wav", ((0, 1.5),)), (tmp_path / "é/9.wav", None)]
    assert not corpus.problems


def test_each_column_gives_its_kind_of_source(load):
    corpus = load(
        "participant,video,face,speech,text,eeg,transcript,start,language,PHQ-9\n"
        "a,v.mp4,,,,,,3,zh-CN,4\nb,v.mp4,f.csv,,t.txt,e.edf,,,,\nc,,x.npy,a/7.wav,,,fine,,,\nd,,,,,,t.txt,,,\n"
    )
    assert [kinds(item) for item in corpus.items] == [
        {"face": "video", "speech": "video"},
        {"face": "openface", "speech": "video", "text": "text", "eeg": "eeg"},
        {"face": "features", "speech": "audio", "text": "text"},
        {"text": "text"},
    ]
    first, _, third, fourth = corpus.items
    assert (first.sources["face"].spans, first.language, first.columns) == (((3, OPEN_END),), "zh", {"PHQ-9": 4})
    assert (third.sources["text"].inline, fourth.sources["text"].path.name) == ("fine", "t.txt")


def test_items_group_into_sessions_and_a_repeated_row_counts_once(load):
    corpus = load(
        "participant,session,label,speech\na,1.0,MDD,a/7.wav\na,1.0,mdd,a/8.wav\na,2.0,HC,é/9.wav\na,2.0,HC,é/9.wav\n"
    )
    assert corpus.sessions["session"].tolist() == ["1", "2"]
    assert corpus.rows.tolist() == [0, 0, 1]
    assert resolve_target(corpus).values.tolist() == [1, 0]
    assert [problem.reason for problem in corpus.problems] == ["it repeats manifest.csv, row 4, and is read once"]


def test_a_missing_file_is_a_problem_with_the_nearest_name(load):
    corpus = load("participant,speech\np,a/8.wav\nq,a/07.wav\nr,a\n")
    assert [(problem.participant, problem.modality, problem.reason) for problem in corpus.problems] == [
        ("q", "speech", "manifest.csv, row 3: speech file 'a/07.wav' does not exist. Did you mean 'a/7.wav'?"),
        ("r", "speech", "manifest.csv, row 4: speech file 'a' is a folder, not a file."),
    ]
    assert [bool(item.sources) for item in corpus.items] == [True, False, False]


def test_only_the_speakers_turns_are_theirs(load):
    corpus = load("participant,speech,turns,speaker,end\np,a/7.wav,turns.csv,patient,8\nq,a/8.wav,turns.csv,Patent,\n")
    speech, text = corpus.items[0].sources["speech"], corpus.items[0].sources["text"]
    assert (speech.spans, speech.others) == (((2, 5), (7, 8)), ((0, 2), (6, 7)))
    assert text.options["speaker"] == "patient"
    assert corpus.items[1].sources == {}
    assert "Did you mean 'Patient'?" in corpus.problems[0].reason


def test_likely_slips_are_pointed_out(load):
    corpus = load("participant,lable,speech,audio\n07,1,a/7.wav,a/8.wav\n7,0,a/8.wav,\n")
    reasons = " ".join(problem.reason for problem in corpus.problems)
    for expected in ("'audio' names recordings, but is not read", "Did you mean 'label'?", "'7' and '07' count as two"):
        assert expected in reasons


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("participants,speech\np,a/7.wav\n", "no `participant` column"),
        ("participant,speech\n", "no rows"),
        ("participant,speech\n,a/7.wav\n", "row 2: `participant` is empty"),
        ("participant,speech\np,a/77.wav\n", "Did you mean 'a/7.wav'.*No row"),
        ("participant,text\np,I feel fine\n", "Words in place go in `transcript`"),
        ("participant,session,speech\np,1,a/7.wav\np,,a/8.wav\n", "row 3: `session` is empty"),
        ("participant,speech,start,end\np,a/7.wav,5,2\n", "row 2: the span from 5 to 2"),
        ("participant,speech,score\np,a/7.wav,high\n", "row 2: score 'high' is not a number"),
        ("participant,speech,language\np,a/7.wav,English\n", "not an ISO code"),
        ("participant,speech,turns\np,a/7.wav,turns.csv\n", "`speaker` is empty, and the turns are by Doctor, Patient"),
    ],
)
def test_a_mistake_names_its_place_and_cause(load, content, message):
    with pytest.raises(UserError, match=message):
        load(content)


def test_a_mistyped_setting_or_folder_gets_the_nearest_name(load, tmp_path):
    with pytest.raises(UserError, match="Did you mean 'cohort'"):
        load("participant,speech\np,a/7.wav\n", cohrot="all")
    with pytest.raises(UserError, match=r"Did you mean '.*manifest\.csv'"):
        trimodal.load(tmp_path / "manfest.csv")
    with pytest.raises(UserError, match=r"holds no manifest\.csv"):
        trimodal.load(tmp_path / "a")


def test_a_brainvision_header_brings_its_data_file(load, tmp_path):
    write(
        tmp_path, {"r.vhdr": "DataFile=old.eeg\r\nMarkerFile=r.vmrk\r\n", "old.eeg": "", "r.vmrk": "", "SYNTHETIC": ""}
    )
    corpus = load("participant,eeg,age\np,r.vhdr,89+\nq,e.edf,unknown\n")
    assert [file.path.name for file in corpus.items[0].sources["eeg"].companions] == ["old.eeg", "r.vmrk"]
    np.testing.assert_array_equal(corpus.column("age"), [89, np.nan])
    assert corpus.synthetic


def test_an_egi_folder_stands_for_its_files(load, tmp_path):
    write(tmp_path / "r.mff", {"signal1.bin": "", "info.xml": ""})
    source = load("participant,eeg\np,r.mff\n").items[0].sources["eeg"]
    assert [file.path.name for file in (source, *source.companions)] == ["signal1.bin", "info.xml"]
