"""Transcription with WhisperX, and its pyannote voice detector."""

import logging
import math
import warnings
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from trimodal.hardware import granted_resources
from trimodal.media.text.transcriber import Stretch, Transcriber
from trimodal.media.text.turns import Turn
from trimodal.media.text.whisper_model import check_language, loading_arguments, unloadable
from trimodal.watchdog import heartbeat


def recognise(settings: Transcriber, pieces: Iterable[Stretch], language: str | None) -> Iterator[Turn]:
    import torch

    torch.set_num_threads(granted_resources().threads)
    pipeline = _load(*loading_arguments(settings), settings.beam)
    known = pipeline.model.supported_languages
    check_language(language, known)
    language = known[0] if len(known) == 1 else language
    for piece in pieces:
        heartbeat()
        # One window at a time: with int8, a window's words would depend on the others in its batch.
        result = pipeline.transcribe(piece.samples, 1, language=language, progress_callback=lambda _: heartbeat())
        for segment in result["segments"]:
            language = result["language"]
            start, end = piece.start + segment["start"], min(piece.start + segment["end"], piece.end)
            yield Turn(start, end, "", segment["text"].strip(), math.exp(segment["avg_logprob"]), language=language)


@lru_cache(maxsize=1)
def _load(folder: str, device: str, precision: str, threads: int, beam: int) -> Any:
    with warnings.catch_warnings(action="ignore"):  # about audio decoders, which are not used
        import whisperx.asr

        whisperx.setup_logging("error")
        logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
        try:
            options = {"beam_size": beam}
            return whisperx.load_model(folder, device, compute_type=precision, threads=threads, asr_options=options)
        except (RuntimeError, ValueError) as error:
            raise unloadable(folder, error) from None
