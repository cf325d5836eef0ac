import numpy as np
import pytest
import soundfile

import trimodal
from tests.support.voices import RATE, by_name, encode, hush, in_a_room, voice, write
from trimodal.encoders.speech.handcrafted import Mfcc, Prosody
from trimodal.errors import UnusableError


@pytest.fixture
def describe(tmp_path):
    return lambda *parts, encoder=None, **options: by_name(
        encode(encoder or Prosody(), write(tmp_path / "a.wav", in_a_room(*parts)), **options)
    )


@pytest.fixture
def reading(shared):
    return shared / "data/librispeech/librispeech-1995-1837-0001.wav"


def semitones(hertz):
    return 12 * np.log2(hertz / 27.5)


@pytest.mark.parametrize("pitch", [70, 110, 220, 440])
def test_pitch_is_taken_from_voiced_frames_alone(describe, pitch):
    hiss = 0.05 * np.random.default_rng(1).standard_normal(RATE)
    found = describe(hush(1), voice(1, pitch), hiss, hush(1), voice(1, pitch))
    assert found["f0_mean"] == pytest.approx(semitones(pitch), abs=0.1)
    assert found["f0_sd"] < 0.2
    assert found["voiced_share"] == pytest.approx(2 / 3, abs=0.05)


def test_the_range_of_a_glide(describe):
    found = describe(voice(4, (100, 200)))
    assert (found["f0_p10"], found["f0_median"], found["f0_p90"]) == pytest.approx(
        semitones(np.array([110, 150, 190])), abs=0.3
    )


def test_pauses_and_rate_leave_out_the_silence_at_either_end(describe):
    found = describe(hush(2), voice(2), hush(0.5), voice(1), hush(1.5), voice(3), hush(3))
    assert found["pause_seconds_mean"] == pytest.approx(1.0, abs=0.04)
    assert found["pause_seconds_sd"] == pytest.approx(0.5, abs=0.02)
    assert found["pause_share"] == pytest.approx(2 / 8, abs=0.01)
    assert found["speech_rate"] == pytest.approx(24 / 8, abs=0.05)
    assert found["articulation_rate"] == pytest.approx(4, abs=0.06)
    assert "latency_mean" not in found


def test_an_interview_gives_latency_and_none_of_the_interviewer(describe):
    parts = voice(1, 300), hush(0.5), voice(1), hush(0.8), voice(1), hush(0.7), voice(1, 300), hush(1.5), voice(1)
    found = describe(*parts, spans=((1.5, 2.7), (3.3, 4.5), (7.5, 8.5)), others=((0, 1), (5, 6)))
    assert found["latency_mean"] == pytest.approx(1.0)
    assert found["pause_seconds_mean"] == pytest.approx(0.8, abs=0.02)
    assert found["f0_p90"] == pytest.approx(semitones(150), abs=0.1)


def test_cut_out_time_is_no_pause_where_the_other_turns_are_unknown(describe):
    assert describe(voice(1), hush(5), voice(1), spans=((0.0, 1.3), (5.7, 7.0)))["pause_share"] == 0


def test_a_prompted_answer_starts_its_latency_with_the_file(describe):
    assert describe(hush(1.2), voice(1), encoder=Prosody(prompted=True))["latency_mean"] == pytest.approx(1.2, abs=0.02)


@pytest.mark.parametrize("encoder", [Prosody(), Prosody(features="tridep"), Mfcc()])
def test_a_recording_that_peaks_at_minus_40_dbfs_gives_the_same_features(tmp_path, reading, encoder):
    samples = soundfile.read(reading)[0]
    quiet = encode(encoder, write(tmp_path / "a.wav", samples * 0.01 / np.abs(samples).max()))
    loud = encode(encoder, reading)
    np.testing.assert_allclose(quiet.pooled(), loud.pooled(), rtol=1e-3, atol=1e-3)
    assert quiet.quality == pytest.approx(loud.quality) == 1


@pytest.mark.parametrize("encoder", [Prosody(), Prosody(features="tridep"), Mfcc(frame=2.5, hop=0.5)])
def test_a_short_answer_is_kept_and_a_click_is_not(tmp_path, encoder):
    features = encode(encoder, write(tmp_path / "a.wav", in_a_room(voice(0.25))))
    assert len(features.values) == 1
    assert np.isfinite(features.values).all()
    assert features.values.any()
    assert features.quality > 0.5
    with pytest.raises(UnusableError, match="of sound"):
        encode(encoder, write(tmp_path / "b.wav", np.r_[hush(1), 0.5, hush(1)]))


def test_windows_stay_in_order_past_the_ninth(tmp_path):
    pitches = 100 + 10 * np.arange(12)
    path = write(tmp_path / "a.wav", in_a_room(hush(3), *(voice(1, pitch) for pitch in pitches)))
    features = encode(Prosody(window=1), path, spans=((3.0, 15.0),))
    np.testing.assert_allclose(features.times[:, 0], 3 + np.arange(12))
    np.testing.assert_allclose(features.values[:, features.names.index("f0_median")], semitones(pitches), atol=0.1)


def test_tridep_values_equal_librosas(reading):
    from benchmarks.speech import plain_tridep

    features = encode(Prosody(features="tridep"), reading)
    assert features.values.shape == (3, 46)
    np.testing.assert_allclose(features.values, plain_tridep(reading), rtol=2e-3, atol=2e-3)
    np.testing.assert_array_equal(encode(Prosody(features="tridep_mfcc"), reading).values, features.values[:, 6:])


def test_mfcc_frames_equal_librosas(reading):
    from benchmarks.speech import plain_mfcc

    features = encode(Mfcc(deltas=True), reading)
    np.testing.assert_allclose(features.values[:, 1:13], plain_mfcc(reading)[:, 1:], atol=0.01)
    np.testing.assert_allclose(
        features.values[1:-1, 13:26], np.gradient(features.values[:, :13], axis=0)[1:-1], atol=1e-4
    )
    np.testing.assert_allclose(features.times[:2], [[0, 0.025], [0.01, 0.035]])


def test_a_corrupt_recording_is_excluded_and_never_averaged_in_as_zeros(tmp_path):
    good = write(tmp_path / "01.wav", in_a_room(voice(1)))
    (tmp_path / "02.wav").write_text("no header " * 500)
    (tmp_path / "manifest.csv").write_text("participant,speech\na,01.wav\na,02.wav")
    found = trimodal.extract(tmp_path, "handcrafted", workers=1)
    np.testing.assert_allclose(found.blocks["speech@prosody"].values[0], encode(Prosody(), good).pooled(), atol=1e-3)
    assert ["not audio" in problem.reason for problem in found.problems] == [True]
