from collections import Counter

import numpy as np
import pytest

import trimodal
from tests.support import replicas
from tests.support.replicas.common import lines, write
from tests.support.replicas.daic import SIDECAR
from trimodal.corpora.inspection import inspect_corpus
from trimodal.corpora.labels import resolve_target
from trimodal.errors import UserError
from trimodal.media import archives, sources
from trimodal.media.base import DECODERS, Request
from trimodal.records import OPEN_END
from trimodal.splits.read import read_split

HEADER = ["start_time", "stop_time", "speaker", "value"]


@pytest.fixture(scope="module", params=[False, True], ids=["unpacked", "zipped"])
def woz(request, tmp_path_factory):
    return replicas.daic_woz(tmp_path_factory.mktemp("woz"), people=12, seconds=10, packed=request.param)


def by_person(corpus):
    return {item.participant: item for item in corpus.items}


def labels(corpus):
    return dict(zip(corpus.participants, resolve_target(corpus).values, strict=True))


def said(source):
    return " ".join(turn.text for turn in DECODERS.build("text", {}).stream(source, Request()))


def test_faults_cost_only_what_was_lost(woz):
    found = inspect_corpus(trimodal.load(woz.root))
    assert (found.layout, found.participants, found.language) == ("daic-woz", 12, "en")
    assert found.modalities == {"face": 12, "speech": 11, "text": 11}
    assert {(p.participant, p.modality) for p in found.problems if p.excludes} == {("440", "speech"), ("440", "text")}


def test_labels_come_from_the_scores_of_all_three_headers(woz):
    corpus = trimodal.load(woz.root)
    assert labels(corpus) == woz.labels
    assert [problem.participant for problem in corpus.problems if "contradicts" in problem.reason] == ["409"]
    assert [by_person(corpus)[person].columns["sex"] for person in ("440", "487")] == ["female", "male"]


def test_only_the_participant_reaches_the_encoders(woz):
    items = by_person(trimodal.load(woz.root))
    own = items["487"].sources
    assert own["speech"].spans == own["speech.covarep"].spans == ((1, 4.8), (6, 9.8))
    assert own["speech"].others == ((0, 0.8), (5, 5.8))
    assert said(own["text.interviewer"]) == "how are you doing today how are you doing today"
    assert not {"<laughter>", "laughter", "xxx", "scrubbed_entry", "doing"} & set(said(own["text"]).split())
    np.testing.assert_allclose(items["321"].sources["speech"].spans[0], np.array([1, 4.8]) + 3.8379167)
    assert "text.interviewer" not in items["451"].sources


def test_settings_bring_in_the_interviewer_and_the_hog_file(woz):
    def tables(item):
        return [file.options["table"] for file in (item.sources["face"], *item.sources["face"].companions)]

    assert tables(by_person(trimodal.load(woz.root))["487"]) == ["features", "features3D", "gaze", "pose", "AUs"]
    items = by_person(trimodal.load(woz.root, turns="all", hog=True))
    assert tables(items["487"])[-1] == "hog"
    assert "doing" in said(items["487"].sources["text"])
    assert items["487"].sources["speech"].spans[0] == (0, 0.8)
    assert items["440"].sources["speech"].spans is None


def test_the_face_is_read_from_each_table_once(tmp_path, monkeypatch):
    corpus = trimodal.load(replicas.daic_woz(tmp_path, people=4, seconds=10, packed=True).root)
    passes, chunks = Counter(), archives._open_zipped

    def counted(file, member):
        passes[member.filename] += 1
        return chunks(file, member)

    monkeypatch.setattr(archives, "_open_zipped", counted)
    list(DECODERS.build("face", {}).stream(by_person(corpus)["487"].sources["face"], Request()))
    assert passes == {f"487_CLNF_{table}.txt": 1 for table in ("AUs", "gaze", "pose")}


def test_an_interruption_is_cut_and_a_sidecar_is_no_transcript(tmp_path):
    turns = [
        HEADER,
        [280, 290, "Participant", "before"],
        [300, 310, "Participant", "phone"],
        [390, 395, "Participant", "after"],
    ]
    write(tmp_path, {"444_TRANSCRIPT.csv": lines(turns, "\t"), "444_AUDIO.wav": "", "444_CLNF_AUs.csv": ""})
    write(tmp_path, {"487_TRANSCRIPT.csv": SIDECAR})
    corpus = trimodal.load(tmp_path)
    own = by_person(corpus)["444"].sources
    assert own["speech"].spans == ((280, 286), (390, 395))
    assert own["face"].spans == ((0, 286), (387, OPEN_END))
    assert said(own["text"]) == "before after"
    assert any(p.participant == "487" and "sidecar" in p.reason for p in corpus.problems)
    assert corpus.split.checksum == read_split("daic-woz").checksum


def test_own_split_files_win_and_the_difference_is_reported(tmp_path):
    released = read_split("daic-woz").partitions
    moved, *train = released["train"]
    for partition, people in (("train", train), ("dev", [moved, *released["dev"]])):
        write(tmp_path, {f"{partition}_split_Depression_AVEC2017.csv": "\n".join(["Participant_ID", *people])})
    write(tmp_path, {"303_CLNF_pose.txt": ""})
    corpus = trimodal.load(tmp_path)
    assert moved in corpus.split.partitions["dev"]
    assert corpus.split.partitions["test"] == released["test"]
    assert corpus.problems[-1].reason.endswith(f"1 in another partition ('{moved}')")


@pytest.mark.parametrize("build", [replicas.daic_woz, replicas.e_daic])
def test_a_missing_label_is_never_zero(tmp_path, build):
    corpus = trimodal.load(build(tmp_path, people=8, seconds=5, test_labels=False).root)
    unlabelled = [person for person, label in labels(corpus).items() if np.isnan(label)]
    assert unlabelled == list(corpus.split.partitions["test"])
    assert len(unlabelled) == 2


@pytest.mark.parametrize("packed", [False, True])
def test_e_daic(tmp_path, packed):
    replica = replicas.e_daic(tmp_path, people=8, seconds=10, packed=packed)
    corpus = trimodal.load(tmp_path)
    found = inspect_corpus(corpus)
    assert labels(corpus) == replica.labels
    assert (found.layout, found.modalities) == ("e-daic", {"face": 7, "speech": 8, "text": 8})
    assert sum("contradicts" in problem.reason for problem in found.problems) == 3
    assert [(p.participant, p.modality) for p in found.problems if p.excludes] == [("383", "face")]
    assert set(corpus.column("sex")) == {"female", "male"}
    assert "do not say who speaks" in found.notes[0]


def test_large_e_daic_archives_are_opened_only_to_decode(tmp_path, monkeypatch):
    replicas.e_daic(tmp_path, people=8, seconds=5, packed=True)
    monkeypatch.setattr(archives, "_QUICK_TAR_BYTES", 0)
    with monkeypatch.context() as patch:
        patch.setattr(archives, "gzip", None)
        corpus = trimodal.load(tmp_path)
        assert "were not opened" in inspect_corpus(corpus).notes[-1]
    with sources.open_source(by_person(corpus)["383"].sources["speech"]) as stream:
        assert stream.read(4) == b"RIFF"


def test_the_two_releases_are_never_mixed(tmp_path):
    write(tmp_path, {"woz/300_TRANSCRIPT.csv": "", "extended/300_Transcript.csv": ""})
    with pytest.raises(UserError, match="DAIC-WOZ and E-DAIC"):
        trimodal.load(tmp_path)
