"""Runs with whisper-tiny. The WhisperX cases need the `whisperx` extra; `.ci/whisperx` runs them."""

import os
import shutil
import socket
from importlib.util import find_spec

import numpy as np
import pytest
import soundfile

from benchmarks.text import edit_distance
from trimodal.cache.disk import DiskCache
from trimodal.cache.models import ModelRef, fetch
from trimodal.errors import UnusableError, UserError
from trimodal.media.base import Request
from trimodal.media.degradations import DEGRADATIONS
from trimodal.media.speech.audio import RATE, Audio, unbroken
from trimodal.media.text import transcriber, whisper
from trimodal.media.text.decoder import TextDecoder
from trimodal.media.text.turns import read_turns, speaker_spans
from trimodal.media.text.words import in_one_script, words
from trimodal.records import Source

SORROW = (
    "it was the first great sorrow of his life it was not so much the loss of the cotton itself but the fantasy the "
    "hopes the dreams built around it"
)


@pytest.fixture(scope="module")
def tiny(hub_model):
    return hub_model("openai/whisper-tiny")


@pytest.fixture(scope="module", params=["faster-whisper", "whisperx"])
def decoder(request, tiny):
    if request.param == "whisperx" and not find_spec("whisperx"):
        pytest.skip("the whisperx extra is tested in an environment of its own")
    return TextDecoder(transcriber={"kind": request.param, "model": tiny})


@pytest.fixture(scope="module")
def sorrow(shared):
    return Source("audio", shared / "data/librispeech/librispeech-1995-1837-0001.wav")


def saved(tmp_path, samples):
    soundfile.write(tmp_path / "a.wav", samples, RATE, "PCM_24")
    return Source("audio", tmp_path / "a.wav")


def hear(decoder, source, language="en", **request):
    return list(decoder.stream(source, Request(language=language, **request)))


def said(turns):
    return words(" ".join(turn.text for turn in turns))


def test_every_segment_of_faint_speech_is_kept_with_its_time(decoder, sorrow, shared, tmp_path):
    first = soundfile.read(sorrow.path)[0]
    second = soundfile.read(shared / "data/librispeech/2412-153948-0000.flac")[0]
    samples = np.r_[np.zeros(5 * RATE), first, np.zeros(30 * RATE), second]
    turns = hear(decoder, saved(tmp_path, samples * 0.01 / np.abs(samples).max()))
    gap = 5 + len(first) / RATE
    early, late = [turn for turn in turns if turn.end < gap + 1], [turn for turn in turns if turn.start > gap + 29]
    assert early + late == turns
    assert early[0].start == pytest.approx(5, abs=0.7)
    assert edit_distance(SORROW.split(), said(early)) <= 3
    assert said(late)[:3] == ["if", "the", "reader"]
    assert said(late)[-1] == "myself"
    assert all(0.5 < turn.confidence < 1 for turn in turns)


@pytest.mark.parametrize("level", [1e-4, 0.1])
def test_noise_gives_no_text(decoder, tmp_path, level):
    hum = np.sin(np.arange(8 * RATE) * 2 * np.pi * 50 / RATE)
    source = saved(tmp_path, level * (hum + np.random.default_rng(0).normal(size=len(hum))))
    with pytest.raises(UnusableError, match="no speech was heard"):
        hear(decoder, source)


def test_short_answer_is_kept_above_the_quality_floor(decoder, shared):
    source = Source("audio", shared / "data/ami/dev00.flac", spans=((2.0, 2.8),))
    (turn,) = hear(decoder, source)
    assert "okay" in said([turn]) or "ok" in said([turn])
    assert turn.confidence > 0.1


def test_chinese_is_detected_and_simplified(decoder, shared):
    turns = hear(decoder, Source("audio", shared / "data/aishell/audio_7.wav"), language=None)
    text = "".join(said(turns))
    assert turns[0].language == "zh"
    assert text == in_one_script(text, "zh")
    assert edit_distance("每日经济新闻记者注意到", text) <= 4


def test_speaker_turns_select_the_words(decoder, shared):
    turns = read_turns(Source("transcript", shared / "data/ami/turns.rttm", options={"recording": "dev00"}))
    heard = {}
    for speaker in ("MEE009", "MEE012"):
        spans, others = speaker_spans(turns, speaker)
        found = hear(decoder, Source("audio", shared / "data/ami/dev00.flac", spans=spans, others=others))
        assert all(any(a - 0.01 <= turn.start < turn.end <= b + 0.01 for a, b in spans) for turn in found)
        heard[speaker] = set(said(found))
    assert {"ready", "begin"} <= heard["MEE009"] - heard["MEE012"]
    assert "ebenezer" in heard["MEE012"] - heard["MEE009"]


def test_telemetry_is_off_and_no_connection_is_made(decoder, sorrow, monkeypatch):
    attempts = []
    monkeypatch.setattr(socket.socket, "connect", lambda *arguments: attempts.append(arguments))
    monkeypatch.setenv("PYANNOTE_METRICS_ENABLED", "1")
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "0")
    assert "sorrow" in said(hear(decoder, sorrow))
    assert (os.environ["PYANNOTE_METRICS_ENABLED"], os.environ["ORT_DISABLE_TELEMETRY"], attempts) == ("0", "1", [])


def test_unknown_language_is_a_mistake_of_the_user(decoder, sorrow):
    with pytest.raises(UserError, match="does not know the language 'klingon'"):
        hear(decoder, sorrow, "Klingon")


def test_transcript_is_cached_and_follows_the_audios_degradation(tiny, sorrow, tmp_path, monkeypatch):
    decoder, cache = TextDecoder(transcriber={"model": "tiny"}), DiskCache(tmp_path)
    noise = DEGRADATIONS.build("audio_noise", {"strength": 1})
    clean = hear(decoder, sorrow, cache=cache)
    noisy = decoder.transcribe(sorrow, Request(language="en", cache=cache, degradation=noise))
    assert edit_distance(SORROW.split(), said(noisy)) > edit_distance(SORROW.split(), said(clean))
    monkeypatch.setattr(transcriber, "with_faster_whisper", None)
    assert hear(decoder, sorrow, cache=cache) == clean
    cut = hear(decoder, sorrow, cache=cache, degradation=DEGRADATIONS.build("text_cut", {"strength": 0.5}))
    assert said(cut) == said(clean)[:15]


def test_window_with_more_words_than_whisper_can_give_is_split(tiny, sorrow, monkeypatch):
    monkeypatch.setattr(whisper, "_MOST_TOKENS", 28)
    turns = hear(TextDecoder(transcriber={"model": tiny}), sorrow)
    assert len(turns) > 1
    assert edit_distance(SORROW.split(), said(turns)) <= 4


def test_long_audio_is_cut_in_a_pause_and_loses_no_sample():
    samples = np.random.default_rng(0).normal(size=400 * RATE).astype(np.float32)
    samples[290 * RATE : 291 * RATE] = 0
    chunks = (Audio(samples[at : at + 25 * RATE], 7 + at / RATE) for at in range(0, len(samples), 25 * RATE))
    first, second = unbroken(chunks, 300, 20)
    assert 297 < first.end == second.start < 298
    assert np.array_equal(np.r_[first.samples, second.samples], samples)


def test_transcriber_counts_only_for_items_without_text(sorrow):
    text, plain = Source("text", inline="hello"), TextDecoder()
    one, other = (TextDecoder(transcriber={"model": model}) for model in ("tiny", "small"))
    assert one.pick({"speech": sorrow}, "text") is sorrow
    assert one.pick({"speech": sorrow, "text": text}, "text") is text
    assert one.pick({"speech": sorrow}, "text.interviewer") is None
    assert one.pick({"speech": Source("features")}, "text") is None
    assert plain.pick({"speech": sorrow}, "text") is None
    assert (one.key(text, "en"), one.models(text)) == (plain.key(text, "en"), [])
    assert one.key(sorrow, "zh") == one.key(sorrow, "zh-CN") != one.key(sorrow, "en") != other.key(sorrow, "en")


def test_ctranslate2_folder_is_used_as_it_is(tiny, sorrow, tmp_path):
    converted = whisper.loading_arguments(ModelRef(tiny), "int8")[0]
    folder = shutil.copytree(converted, tmp_path / "ct2")
    decoder = TextDecoder(transcriber={"model": str(folder)})
    assert "sorrow" in said(hear(decoder, sorrow))
    (folder / "tokenizer.json").unlink()
    with pytest.raises(UserError, match=r"no tokenizer\.json"):
        hear(decoder, sorrow)


def test_checkpoint_that_lacks_a_weight_is_refused(tiny, sorrow, tmp_path):
    from safetensors.numpy import load_file, save_file

    folder = shutil.copytree(fetch(transcriber.Transcriber(model=tiny).model_ref()).path, tmp_path / "broken")
    weights = load_file(folder / "model.safetensors")
    del weights["model.encoder.conv1.weight"]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    with pytest.raises(UserError, match=r"lacks 1 weights.*conv1"):
        hear(TextDecoder(transcriber={"model": str(folder)}), sorrow)


@pytest.mark.skipif(bool(find_spec("whisperx")), reason="the extra is installed")
def test_missing_extra_is_named(tiny, sorrow):
    with pytest.raises(UserError, match=r"pip install '\.\[whisperx\]'"):
        hear(TextDecoder(transcriber={"kind": "whisperx", "model": tiny}), sorrow)
