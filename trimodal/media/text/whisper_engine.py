"""Transcription with faster-whisper: find the voice, pack it into Whisper's windows, and time the words."""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from trimodal.media.speech.audio import RATE
from trimodal.media.text.transcriber import Stretch, Transcriber, quietest
from trimodal.media.text.turns import Turn
from trimodal.media.text.whisper_model import check_language, loading_arguments, unloadable
from trimodal.watchdog import heartbeat

_WINDOW_SECONDS = 30
_SHORTEST_SPLIT_SECONDS = 6
_MOST_TOKENS = 224  # Whisper's own limit for a window
_TOKENS_PER_SECOND = 25  # well above fast speech in any script
_LOOPING_COMPRESSION = 2.4  # Whisper's own sign of a repetition loop

Window = list[Stretch]


def recognise(settings: Transcriber, pieces: Iterable[Stretch], language: str | None) -> Iterator[Turn]:
    model = None
    for window in _windows(stretch for piece in pieces for stretch in _voiced(piece)):
        model = model or _load(*loading_arguments(settings))
        check_language(language, model.supported_languages)
        for turn in _decode(model, window, language, settings.beam):
            language = turn.language
            yield turn


@lru_cache(maxsize=1)
def _load(folder: str, device: str, precision: str, threads: int) -> Any:
    from faster_whisper import WhisperModel

    try:
        return WhisperModel(folder, device, compute_type=precision, cpu_threads=threads)
    except (RuntimeError, ValueError) as error:
        raise unloadable(folder, error) from None


def _voiced(piece: Stretch) -> list[Stretch]:
    from faster_whisper.vad import VadOptions, get_speech_timestamps

    heartbeat()
    options = VadOptions(max_speech_duration_s=_WINDOW_SECONDS - 0.1, min_silence_duration_ms=1000, speech_pad_ms=200)
    return [piece.part(found["start"], found["end"]) for found in get_speech_timestamps(piece.samples, options)]


def _windows(stretches: Iterable[Stretch]) -> Iterator[Window]:
    """Whisper pays for 30 seconds however little it is given, so the pauses are left out."""
    window: Window = []
    for stretch in stretches:
        if window and sum(len(one.samples) for one in [*window, stretch]) > _WINDOW_SECONDS * RATE:
            yield window
            window = []
        window.append(stretch)
    if window:
        yield window


def _decode(model: Any, window: Window, language: str | None, beam: int) -> Iterator[Turn]:
    from faster_whisper.tokenizer import Tokenizer
    from faster_whisper.transcribe import get_compression_ratio, get_suppressed_tokens

    heartbeat()
    samples = np.concatenate([stretch.samples for stretch in window])
    seconds = len(samples) / RATE
    heard = model.encode(
        model.feature_extractor(np.pad(samples, (0, _WINDOW_SECONDS * RATE - len(samples))), padding=0)
    )
    if language is None:
        language = model.model.detect_language(heard)[0][0][0][2:-2] if model.model.is_multilingual else "en"
    tokenizer = Tokenizer(model.hf_tokenizer, model.model.is_multilingual, "transcribe", language)
    limit = min(_MOST_TOKENS, math.ceil(_TOKENS_PER_SECOND * (seconds + 1)))

    def search(**options: int) -> tuple[list[int], float]:
        (found,) = model.model.generate(
            heard,
            [model.get_prompt(tokenizer, [], without_timestamps=True)],
            beam_size=beam,
            max_length=2 * limit,  # CTranslate2 keeps half for the prompt
            suppress_tokens=get_suppressed_tokens(tokenizer, [-1]),
            return_scores=True,
            **options,
        )
        return [token for token in found.sequences_ids[0] if token < tokenizer.eot], math.exp(found.scores[0])

    tokens, confidence = search()
    if len(tokens) >= limit - 1 or get_compression_ratio(tokenizer.decode(tokens)) > _LOOPING_COMPRESSION:
        if seconds > _SHORTEST_SPLIT_SECONDS:  # words were cut off, or it went round in a loop
            for half in _halves(window, samples):
                yield from _decode(model, half, language, beam)
            return
        tokens, confidence = search(no_repeat_ngram_size=3)
    texts = [tokenizer.decode(tokens)]
    if len(window) > 1:
        frames = len(samples) // model.feature_extractor.hop_length
        texts = _shared_out(model.find_alignment(tokenizer, [tokens], heard, frames)[0] if tokens else [], window)
    for stretch, text in zip(window, texts, strict=True):
        if text.strip():
            yield Turn(stretch.start, stretch.end, "", text.strip(), confidence, language=language)


def _halves(window: Window, samples: np.ndarray) -> tuple[Window, Window]:
    if len(window) > 1:
        ends = np.cumsum([len(stretch.samples) for stretch in window[:-1]])
        middle = int(np.abs(ends - len(samples) / 2).argmin()) + 1
        return window[:middle], window[middle:]
    third = len(samples) // 3
    cut = third + quietest(samples[third : 2 * third])
    return [window[0].part(0, cut)], [window[0].part(cut)]


def _shared_out(words: list[dict[str, Any]], window: Window) -> list[str]:
    """The text of each stretch: the words whose middle lies in it."""
    joins = np.cumsum([len(stretch.samples) for stretch in window[:-1]]) / RATE
    texts, at = [""] * len(window), 0
    for word in words:
        if any(map(str.isalnum, word["word"])):  # punctuation stays with the word before
            at = int(np.searchsorted(joins, (word["start"] + word["end"]) / 2))
        texts[at] += word["word"]
    return texts
