"""What all encoders of text share."""

import math
from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np

from trimodal.encoders.base import Encoder
from trimodal.media.text import SPOKEN, WRITTEN
from trimodal.media.text.turns import Turn


class TextEncoder(Encoder):
    modality: ClassVar[str | None] = "text"
    kinds: ClassVar[frozenset[str]] = WRITTEN | SPOKEN

    speaker: Literal["participant", "interviewer"] = "participant"
    """Whose words it reads. The interviewer's, where a corpus has them, serve to expose a shortcut."""

    def slot(self, modality: str) -> str:
        return modality if self.speaker == "participant" else f"{modality}.interviewer"


def confidence(turns: Sequence[Turn]) -> float:
    """The recogniser's mean confidence, each turn weighted by its length."""
    return sum(turn.confidence * len(turn.text) for turn in turns) / sum(len(turn.text) for turn in turns)


def extent(turns: Sequence[Turn]) -> np.ndarray | None:
    """The times of one segment that covers all the turns."""
    return None if math.isnan(turns[0].start) else np.array([[turns[0].start, max(turn.end for turn in turns)]])
