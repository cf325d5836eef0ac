"""Whisper on CTranslate2: loading a checkpoint of either library, and the faster-whisper and WhisperX engines."""

import ctypes
import logging
import math
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from trimodal.cache.disk import cache_folder
from trimodal.cache.models import Model, ModelRef, convert_once, fetch, refuse_if_changed
from trimodal.errors import UserError, suggest
from trimodal.media.speech.audio import RATE, Audio, quietest
from trimodal.media.text.turns import Turn
from trimodal.worker import granted_resources, heartbeat

_WINDOW_SECONDS = 30
_SHORTEST_SPLIT_SECONDS = 6
_MOST_TOKENS = 224  # Whisper's own limit for a window
_TOKENS_PER_SECOND = 25  # well above fast speech in any script
_LOOPING_COMPRESSION = 2.4  # Whisper's own sign of a repetition loop
_PROMPT_TOKENS = 4

Window = list[Audio]


def with_faster_whisper(
    ref: ModelRef, precision: str, beam: int, pieces: Iterable[Audio], language: str | None
) -> Iterator[Turn]:
    """Find the voice, pack it into Whisper's windows, and give each stretch of voice its words."""
    pipeline = None
    for window in _windows(stretch for piece in pieces for stretch in _voiced(piece)):
        pipeline = pipeline or _load_faster_whisper(*loading_arguments(ref, precision))
        _check_language(language, pipeline.model.supported_languages)
        for turn in _decode(pipeline, window, language, beam):
            language = turn.language
            yield turn


def with_whisperx(
    ref: ModelRef, precision: str, beam: int, pieces: Iterable[Audio], language: str | None
) -> Iterator[Turn]:
    import torch

    torch.set_num_threads(granted_resources().threads)
    pipeline = _load_whisperx(*loading_arguments(ref, precision), beam)
    known = pipeline.model.supported_languages
    _check_language(language, known)
    language = known[0] if len(known) == 1 else language
    for piece in pieces:
        heartbeat()
        # One window at a time: with int8, a window's words would depend on the others in its batch.
        result = pipeline.transcribe(piece.samples, 1, language=language, progress_callback=lambda _: heartbeat())
        for segment in result["segments"]:
            language = result["language"]
            start, end = piece.start + segment["start"], min(piece.start + segment["end"], piece.end)
            yield Turn(start, end, "", segment["text"].strip(), math.exp(segment["avg_logprob"]), language=language)


def loading_arguments(ref: ModelRef, precision: str) -> tuple[str, str, str, int]:
    """The model's folder, the device, the compute type and the threads."""
    from ctranslate2 import get_cuda_device_count

    asked = granted_resources().device
    on_cuda = asked in ("auto", "cuda") and get_cuda_device_count() > 0
    if asked == "cuda" and not on_cuda:
        raise UserError("--device cuda: CTranslate2 finds no such device on this machine. Use --device cpu.")
    return str(_folder(ref)), "cuda" if on_cuda and _load_cublas() else "cpu", precision, granted_resources().threads


@cache
def _load_cublas() -> bool:
    """CTranslate2 needs cuBLAS 12 at its first use of the GPU, and torch installs only the version of its own CUDA."""
    name = "cublas64_12.dll" if sys.platform == "win32" else "libcublas.so.12"
    from_pip = [str(path) for folder in sys.path for path in Path(folder, "nvidia", "cublas").glob(f"*/{name}")]
    for library in (*from_pip, name):
        with suppress(OSError):
            ctypes.CDLL(library)
            return True
    print(
        "Transcribing on the CPU, since the GPU needs cuBLAS 12 for that. To use the GPU, run: "
        "pip install nvidia-cublas-cu12",
        file=sys.stderr,
    )
    return False


@lru_cache(maxsize=1)
def _load_faster_whisper(folder: str, device: str, precision: str, threads: int) -> Any:
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    class EncodingOnce(WhisperModel):
        """The pipeline encodes a window to detect its language and then again, which doubles a short answer's time."""

        last: tuple[bytes, Any] = (b"", None)

        def encode(self, features: np.ndarray) -> Any:
            last = self.last
            if last[0] != features.tobytes():
                last = self.last = features.tobytes(), super().encode(features)
            return last[1]

    try:
        return BatchedInferencePipeline(EncodingOnce(folder, device, compute_type=precision, cpu_threads=threads))
    except (RuntimeError, ValueError) as error:
        raise _unloadable(folder, error) from None


@lru_cache(maxsize=1)
def _load_whisperx(folder: str, device: str, precision: str, threads: int, beam: int) -> Any:
    with warnings.catch_warnings(action="ignore"):  # about audio decoders, which are not used
        import whisperx.asr

        whisperx.setup_logging("error")
        logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
        try:
            options = {"beam_size": beam}
            return whisperx.load_model(folder, device, compute_type=precision, threads=threads, asr_options=options)
        except (RuntimeError, ValueError) as error:
            raise _unloadable(folder, error) from None


def _folder(ref: ModelRef) -> Path:
    model = fetch(ref)
    if (model.path / "model.bin").is_file():
        if not (model.path / "tokenizer.json").is_file():  # faster-whisper would download another model's
            raise UserError(f"{model.path}: there is no tokenizer.json. Copy it in from the original checkpoint.")
        return model.path
    converted = cache_folder("models") / f"ctranslate2-{model.revision}"
    convert_once(converted, partial(_convert, model))
    return converted


def _convert(whisper: Model, target: Path) -> None:
    from ctranslate2.converters import TransformersConverter
    from transformers import AutoFeatureExtractor, AutoTokenizer
    from transformers.utils.logging import disable_progress_bar

    class StrictConverter(TransformersConverter):
        def load_model(self, model_class: Any, name: str, **options: Any) -> Any:
            if model_class.config_class.model_type != "whisper":
                raise ValueError(f"it is of the type '{model_class.config_class.model_type}'")
            model, report = model_class.from_pretrained(name, output_loading_info=True, **options)
            if missing := sorted(report["missing_keys"]):
                raise ValueError(f"it lacks {len(missing)} weights, such as {missing[0]}")
            return model

    disable_progress_bar()
    checkpoint = whisper.path
    try:
        StrictConverter(str(checkpoint)).convert(str(target), force=True)
        AutoTokenizer.from_pretrained(checkpoint).backend_tokenizer.save(str(target / "tokenizer.json"))
        AutoFeatureExtractor.from_pretrained(checkpoint).save_pretrained(target)
    except Exception as error:  # each library on the way has errors of its own
        raise _unloadable(checkpoint, error) from None
    refuse_if_changed(whisper)


def _unloadable(folder: str | Path, error: Exception) -> UserError:
    cause = str(error).strip().partition("\n")[0]
    return UserError(f"transcriber.model: {folder} does not load as a Whisper model: {cause}. Name another model.")


def _check_language(language: str | None, known: Collection[str]) -> None:
    if language is not None and language not in known:
        raise UserError(
            f"transcriber.model: it does not know the language '{language}'. Correct the `language` column, or name "
            f"another model. {suggest(language, known)}"
        )


def _voiced(piece: Audio) -> list[Audio]:
    from faster_whisper.vad import VadOptions, get_speech_timestamps

    heartbeat()
    options = VadOptions(max_speech_duration_s=_WINDOW_SECONDS - 0.1, min_silence_duration_ms=1000, speech_pad_ms=200)
    return [piece.part(found["start"], found["end"]) for found in get_speech_timestamps(piece.samples, options)]


def _windows(stretches: Iterable[Audio]) -> Iterator[Window]:
    """Whisper pays for 30 seconds however little it is given, so the pauses are left out."""
    window: Window = []
    for stretch in stretches:
        if window and sum(len(one.samples) for one in [*window, stretch]) > _WINDOW_SECONDS * RATE:
            yield window
            window = []
        window.append(stretch)
    if window:
        yield window


def _decode(pipeline: Any, window: Window, language: str | None, beam: int) -> Iterator[Turn]:
    heartbeat()
    samples = np.concatenate([stretch.samples for stretch in window])
    seconds = len(samples) / RATE
    limit = min(_MOST_TOKENS, math.ceil(_TOKENS_PER_SECOND * (seconds + 1)))
    transcribe = partial(
        pipeline.transcribe,
        # Silence to the window's end, as in Whisper's training. The pipeline itself would pad the log-mel spectrum.
        np.pad(samples, (0, _WINDOW_SECONDS * RATE - len(samples))),
        clip_timestamps=[{"start": 0, "end": _WINDOW_SECONDS}],
        beam_size=beam,
        temperature=1.0,  # it leaves the scores as they are; this pipeline never samples
        max_new_tokens=2 * limit - _PROMPT_TOKENS,  # CTranslate2 gives half of the total, the prompt included
        word_timestamps=len(window) > 1,
    )
    found, info = transcribe(language=language)
    segments, language = list(found), info.language
    tokens = sum(len(segment.tokens) for segment in segments)
    if tokens >= limit - 1 or any(segment.compression_ratio > _LOOPING_COMPRESSION for segment in segments):
        if seconds > _SHORTEST_SPLIT_SECONDS:  # words were cut off, or it went round in a loop
            for half in _halves(window, samples):
                yield from _decode(pipeline, half, language, beam)
            return
        segments = list(transcribe(language=language, no_repeat_ngram_size=3)[0])
        tokens = sum(len(segment.tokens) for segment in segments)
    for stretch, text in zip(window, _text_by_stretch(segments, window), strict=True):
        if text.strip():
            confidence = math.exp(segments[0].avg_logprob * (tokens + 1) / tokens)  # without the end token
            yield Turn(stretch.start, stretch.end, "", text.strip(), confidence, language=language)


def _halves(window: Window, samples: np.ndarray) -> tuple[Window, Window]:
    if len(window) > 1:
        ends = np.cumsum([len(stretch.samples) for stretch in window[:-1]])
        middle = int(np.abs(ends - len(samples) / 2).argmin()) + 1
        return window[:middle], window[middle:]
    third = len(samples) // 3
    cut = third + quietest(samples[third : 2 * third])
    return [window[0].part(0, cut)], [window[0].part(cut)]


def _text_by_stretch(segments: list[Any], window: Window) -> list[str]:
    """A word belongs to the stretch in which its middle lies."""
    if len(window) == 1:
        return ["".join(segment.text for segment in segments)]
    joins = np.cumsum([len(stretch.samples) for stretch in window[:-1]]) / RATE
    texts = [""] * len(window)
    for segment in segments:
        for word in segment.words:
            texts[np.searchsorted(joins, (word.start + word.end) / 2)] += word.word
    return texts
