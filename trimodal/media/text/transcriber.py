"""The transcriber's settings, and the audio that both engines are given."""

import os
import re
from collections.abc import Iterable
from importlib.util import find_spec
from typing import Literal

import numpy as np
from pydantic import Field

from trimodal.cache.models import ModelRef
from trimodal.components import Component
from trimodal.errors import UserError
from trimodal.media.speech.audio import Audio, unbroken
from trimodal.media.text.turns import Turn
from trimodal.media.text.whisper import with_faster_whisper, with_whisperx

_PIECE_SECONDS, _CUT_WITHIN_SECONDS = 300, 20
"""Audio is heard in pieces, so that memory stays bounded."""
_SIZE = re.compile(r"(tiny|base|small|medium)(\.en)?|large-v\d(-turbo)?")


class Transcriber(Component):
    """Recognises the participant's speech with Whisper, after voice detection."""

    kind: Literal["faster-whisper", "whisperx"] = "faster-whisper"
    """The engine. `whisperx` needs the extra of that name."""
    model: str = "openai/whisper-large-v3-turbo"
    """A hub name or a folder, of a transformers or a CTranslate2 checkpoint; or a size, such as `small`."""
    precision: Literal["float32", "int8"] = "int8"
    """Of the weights. `float32` is slower, and varies less between machines."""
    beam: int = Field(5, ge=1, le=20)
    """How many hypotheses the search keeps."""

    def model_ref(self) -> ModelRef:
        return ModelRef(f"openai/whisper-{self.model}" if _SIZE.fullmatch(self.model) else self.model)

    def check_installed(self) -> None:
        if self.kind == "whisperx" and find_spec("whisperx") is None:
            raise UserError(
                "transcriber: WhisperX is not installed. In the checkout, run: pip install '.[whisperx]'. "
                "Or use --set transcriber=faster-whisper."
            )

    def transcribe(self, audio: Iterable[Audio], language: str | None) -> list[Turn]:
        """Every segment, with times on the recording's clock. Without a language, the first speech decides it."""
        self.check_installed()
        # ONNX Runtime and pyannote report home unless told not to before they are imported.
        os.environ.update(ORT_DISABLE_TELEMETRY="1", PYANNOTE_METRICS_ENABLED="0")
        engine = with_whisperx if self.kind == "whisperx" else with_faster_whisper
        pieces = map(_levelled, unbroken(audio, _PIECE_SECONDS, _CUT_WITHIN_SECONDS))
        return list(engine(self.model_ref(), self.precision, self.beam, pieces, language))


def _levelled(piece: Audio) -> Audio:
    """At one level whatever the recording's, as voice detectors miss faint speech. A click does not set it."""
    centred = piece.samples - piece.samples.mean()
    level = np.quantile(np.abs(centred), 0.999)
    return Audio(np.clip(centred * (0.5 / level if level else 1), -1, 1).astype(np.float32), piece.start)
