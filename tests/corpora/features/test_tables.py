import numpy as np
import pandas as pd
import pytest

import trimodal
from trimodal.corpora.features import tables as feature_tables
from trimodal.corpora.features.columns import reason_by_name
from trimodal.errors import UserError
from trimodal.media.base import Request
from trimodal.media.text.decoder import TextDecoder

PEOPLE = [f"P{number:02d}" for number in range(1, 31)]
LABELS = np.arange(30) % 2
NOT_FEATURES = """
PHQ9_total phq_3 PHQ8_Sleep BDI-II HAMD17_item4 gad7z Age_z isFemale Gender BMI group_code Dx y frameTime Unnamed:_0
recording_date start_time duration_s FaceRectX Identity_12 lm_mp_4_x Q7 class MoCA fold
PHQtot_z WHO5 SCL90_dep edad 受教育年限 ground_truth n_episodes disease_duration clinician_rating emotion
"""
FEATURES = """
F0semitoneFrom27.5Hz_sma3nz_amean pcm_fftMag_mfcc[3] AU12 au_1_intensity Pitch group_delay pause_duration f0_q1
speech_rate response_latency average_power x_3 phonation_time sadness Fp1_alpha sentiment_score image_4
age_of_acquisition education_words smile_episodes SCL_mean
"""
QUICK = {"split.repeats": 1, "evidence.permutations": 0, "evidence.bootstrap": 100}


def measured(*names, rows=30, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, len(names))), columns=list(names))


def corpus_of(tmp_path, people=PEOPLE, **columns):
    labels = {"label": LABELS} if len(people) == len(LABELS) else {}
    return trimodal.load(pd.DataFrame({"participant": people, **labels, **columns}), relative_to=tmp_path)


def features(corpus, slot, at=0):
    source = corpus.items[at].sources[slot]
    return dict(zip(source.names, source.inline.mean(axis=0).tolist(), strict=True))


@pytest.mark.parametrize("name", NOT_FEATURES.split())
def test_names_that_are_no_features(name):
    assert reason_by_name(name)


@pytest.mark.parametrize("name", FEATURES.split())
def test_names_that_are_features(name):
    assert not reason_by_name(name)


def test_nothing_but_measurements_become_features(tmp_path, monkeypatch):
    rng = np.random.default_rng(1)
    scale = rng.integers(0, 60, 30)
    disguised = {
        "a": 0.5 - LABELS,
        "b": rng.integers(0, 4, 30),
        "c": np.log1p(scale),
        "d": rng.integers(18, 80, 30),
        "e": ((rng.integers(0, 12, 30) - 5.4) / 3.7).round(4),
        "f": np.r_[rng.integers(18, 40, 29), 31.37],
    }
    table = measured("tilt", "hnr", "BMI").assign(n_pauses=rng.integers(0, 9, 30), who="x", **disguised)
    table.assign(subject=range(1, 31))[::-1].to_csv(tmp_path / "wide.csv", sep=";", decimal=",")
    reads, read = [], feature_tables.read_feature_file
    monkeypatch.setattr(feature_tables, "read_feature_file", lambda *given: reads.append(given) or read(*given))
    corpus = corpus_of(tmp_path, speech="wide.csv", mood=scale)
    assert features(corpus, "speech", 4) == pytest.approx(table.loc[4, ["tilt", "hnr", "n_pauses"]].to_dict())
    assert len(reads) == 1 and "a (a copy of `label`)" in corpus.notes[0] and "c (a copy of `mood`)" in corpus.notes[0]


def test_counts_are_kept_but_not_the_codes_among_them(tmp_path):
    rng = np.random.default_rng(0)
    counts = pd.DataFrame(rng.poisson(4, (30, 4)), columns=["the", "and", "very", "just"]).assign(rare=np.eye(30)[3])
    counts.assign(id=PEOPLE, kat=np.arange(30) // 15).to_csv(tmp_path / "t.csv", index=False)
    assert list(features(corpus_of(tmp_path, text_features="t.csv"), "text")) == list(counts)


def test_liwcs_categories_are_features(tmp_path):
    table = measured("WC", "WPS", "Dic", "male", "time")
    table.assign(id=PEOPLE).to_csv(tmp_path / "t.csv", index=False)
    assert list(features(corpus_of(tmp_path, text_features="t.csv"), "text")) == list(table)


def test_what_is_pasted_into_every_frame_is_no_feature(tmp_path):
    for seed in range(3):
        frames = measured("AU12", seed=seed).assign(frame=range(30), pasted=seed / 7)
        frames.to_csv(tmp_path / f"{seed}.csv", index=False)
    corpus = corpus_of(tmp_path, PEOPLE[:3], face=["0.csv", "1.csv", "2.csv"])
    assert list(features(corpus, "face")) == ["AU12_mean", "AU12_sd"]


def test_the_row_of_one_visit_does_not_serve_another(tmp_path):
    (tmp_path / "t.csv").write_text("id,tilt\na,0.5\na,1.5\nb,2.5\nc,3.5\n")
    corpus = corpus_of(tmp_path, list("aabbc"), session=[1, 2, 1, 2, 1], speech="t.csv")
    assert {problem.participant for problem in corpus.problems} == {"a", "b"}


def test_a_persons_row_serves_each_of_their_sessions(tmp_path):
    total = np.random.default_rng(0).integers(0, 27, 30)
    measured("tilt").assign(id=PEOPLE, phq=total, w=total / 7).to_csv(tmp_path / "t.csv", index=False)
    born = [*range(30)] * 2
    corpus = corpus_of(tmp_path, PEOPLE * 2, session=[1] * 30 + [2] * 30, speech="t.csv", born=born)
    assert {item.sources["speech"].names for item in corpus.items} == {("tilt",)}


def test_a_recording_of_one_segment_has_the_others_names(tmp_path):
    (tmp_path / "a.csv").write_text("start,tilt\n0,0.5\n")
    (tmp_path / "b.csv").write_text("start,tilt\n0,0.5\n4,1.5\n")
    corpus = corpus_of(tmp_path, ["a", "b"], speech=["a.csv", "b.csv"])
    assert [features(corpus, "speech", at)["tilt_mean"] for at in (0, 1)] == [0.5, 1]


def test_a_model_keeps_its_columns_by_name(tmp_path):
    first, second = measured("AU1", "AU2"), measured("AU1", "gaze", seed=1)
    first = first.assign(AU1=first["AU1"] + 2 * LABELS, id=PEOPLE, odd=np.arange(30) % 7)
    tables = {"face_features_smile": "a.csv", "face_features_frown": "b.csv"}
    first.to_csv(tmp_path / "a.csv", index=False)
    second.assign(id=PEOPLE).to_csv(tmp_path / "b.csv", index=False)
    settings = {**QUICK, "encoders.ready.keep": ["odd"], "encoders.ready.drop": ["gaze"]}
    trimodal.run(corpus_of(tmp_path, **tables), "fast", tmp_path / "run", overrides=settings, workers=1)
    assert '"names": ["frown.AU1", "smile.AU1", "AU2", "odd"]' in (tmp_path / "run/model/model.json").read_text()
    before = trimodal.predict(tmp_path / "run", corpus_of(tmp_path, **tables), workers=1)["probability"]
    first.iloc[::-1, ::-1].assign(more=0.25).to_csv(tmp_path / "a.csv", index=False)
    after = trimodal.predict(tmp_path / "run", corpus_of(tmp_path, PEOPLE[:3], **tables), workers=1)["probability"]
    assert after.tolist() == pytest.approx(before[:3].tolist()) and before[LABELS == 1].mean() > 0.6


def test_opensmiles_arff_is_matched_by_the_recordings_names(tmp_path):
    header = "@relation openSMILE_features\n\n@attribute name string\n@attribute loudness_sma3_amean numeric\n"
    rows = "".join(f"'audio/{person}_take1.wav',{at}.5e+00,?\n" for at, person in enumerate(PEOPLE[:5]))
    (tmp_path / "all.arff").write_text(f"{header}@attribute class numeric\n\n@data\n\n{rows}")
    corpus = corpus_of(tmp_path, PEOPLE[:6], speech="all.arff")
    assert features(corpus, "speech", 3) == {"loudness_sma3_amean": 3.5}
    assert "no row for participant 'P06'" in corpus.problems[0].reason


@pytest.mark.parametrize("frames", [400, 20_000])
def test_opensmiles_frames_give_mean_and_sd_within_the_span(tmp_path, frames):
    rows = "".join(f"'unknown';{at / 100:.6f};{at:e};{at % 2 * 30:e}\n" for at in range(frames))
    (tmp_path / "lld.csv").write_text(f"name;frameTime;Loudness_sma3;F0semitoneFrom27.5Hz_sma3nz\n{rows}")
    found = features(corpus_of(tmp_path, ["a"], speech="lld.csv", start=0.995, end=1.995), "speech")
    assert list(found.values()) == pytest.approx([149.5, 30, np.arange(100).std(), 0])


def test_action_units_are_taken_from_the_participants_face(tmp_path):
    faces = pd.DataFrame({"FaceRectX": [10, 300] * 4, "FaceRectWidth": 90, "x_0": 1.5, "AU12": [0.25, 0.75] * 4})
    faces.assign(Identity_1=0.3, input="v.mp4", frame=np.arange(8) // 2).to_csv(tmp_path / "feat.csv", index=False)
    libre = pd.DataFrame({"frame_idx": [0, 1], "frame_time_in_ms": [0, 40], "lm_mp_0_x": 0.5, "au_1": [0, 1]})
    libre.assign(facial_expression="Neutral").to_csv(tmp_path / "libre.csv")
    corpus = corpus_of(tmp_path, list("abc"), face=["feat.csv", "libre.csv", "two.csv"], follow=["right", "", ""])
    assert features(corpus, "face") == {"AU12_mean": 0.75, "AU12_sd": 0}
    assert features(corpus, "face", 1) == {"au_1_mean": 0.5, "au_1_sd": 0.5}
    corpus = corpus_of(tmp_path, list("ab"), face=["feat.csv", "libre.csv"])
    assert "several faces" in corpus.problems[0].reason


def test_rows_are_never_given_to_the_wrong_visit_or_person(tmp_path):
    pd.DataFrame({"id": ["a", "a", "b"], "tilt": [0.5, 1.5, 2.5]}).to_csv(tmp_path / "t.csv", index=False)
    corpus = corpus_of(tmp_path, list("aab"), session=[1, 2, 1], speech="t.csv")
    assert [bool(item.sources) for item in corpus.items] == [False, False, True]
    measured("tilt", "hnr").to_csv(tmp_path / "t.csv")
    with pytest.raises(UserError, match="no column says whose"):
        corpus_of(tmp_path, list(map(str, range(30))), speech="t.csv")


def test_evaluate_takes_frames_with_a_column_a_model():
    chance = np.random.default_rng(0).uniform(size=30)
    frame = pd.DataFrame({"id": PEOPLE, "label": LABELS, "svm_prob": chance, "svm_pred": LABELS, "smoker": 1 - LABELS})
    wide = frame.assign(net_logit=LABELS - 0.5, PHQ9=range(30), tree_p_0=1 - chance, tree_p_1=chance).set_index("id")
    result = trimodal.evaluate(
        {"all": wide, "own": frame[["id", "label"]].assign(probability=chance)}, overrides={"evidence.bootstrap": 100}
    )
    assert result.info["modalities"] == ["net_logit", "own", "svm", "tree"]
    scores = result.metrics.set_index(["system", "metric"])["value"].sort_index()
    assert scores["svm", "accuracy"] == scores["net_logit", "auc"] == 1
    assert scores["svm", "auc"] == scores["own", "auc"] == scores["tree", "auc"] < 0.9


@pytest.mark.parametrize(
    "header", ["start,end,speaker,text\n", "开始时间,结束时间,说话人,内容\n", "from,to,who,said\n", ""]
)
def test_a_transcript_whose_speaker_is_called_participant_is_no_table_of_a_cohort(tmp_path, header):
    turns = "0.5,3,Interviewer,How are you\n3.5,6,Participant,Tired\n7,8,Interviewer,Why\n9,12,Participant,No sleep\n"
    (tmp_path / "talk.csv").write_text(header + turns, encoding="utf-8")
    source = corpus_of(tmp_path, ["P01"], text="talk.csv", speaker="Participant").items[0].sources["text"]
    assert [turn.text for turn in TextDecoder().stream(source, Request())] == ["Tired", "No sleep"]


def test_a_count_called_words_does_not_make_a_transcript(tmp_path):
    measured("pause_rate").assign(participant=PEOPLE, words=np.arange(30) + 0.5).to_csv(tmp_path / "a.csv", index=False)
    assert "pause_rate" in features(corpus_of(tmp_path, text="a.csv"), "text")
