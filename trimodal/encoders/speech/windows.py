"""Cutting an item's audio into the windows that become segments."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from trimodal.encoders.base import Encoder, Sink
from trimodal.encoders.speech.buffer import HOP, Activity, AudioBuffer, BufferedSink
from trimodal.media.speech.audio import AUDIO_KINDS, RATE
from trimodal.records import Features
from trimodal.worker import heartbeat

LIBROSA_FRAME, LIBROSA_HOP = 2048, 512
_TRIDEP_TRIM_DB = 20


class AudioEncoder(Encoder):
    modality: ClassVar[str] = "speech"
    kinds = AUDIO_KINDS

    def open(self) -> Sink:
        return BufferedSink(self.encode)

    @abstractmethod
    def encode(self, buffer: AudioBuffer) -> Features: ...


class WindowedEncoder(AudioEncoder):
    window: float = Field(5.0, ge=0.5, le=60)
    """Seconds in a segment, at most. A shorter recording is one segment."""
    hop: float | None = Field(None, ge=0.1)
    """Seconds from one window to the next; the last is aligned to the end. Default: equal parts that do not overlap."""

    @model_validator(mode="after")
    def _leave_nothing_out(self) -> Self:
        if self.hop and self.hop > self.window:
            raise ValueError(f"a hop of {self.hop:g} s would skip speech. Give at most the window, {self.window:g} s.")
        return self


class PreprocessedEncoder(WindowedEncoder):
    preprocessing: Literal["none", "tridep"] = "none"
    """`tridep` trims both ends at 20 dB under the loudest frame and takes a median of 3 samples, as that study does."""

    def windows(self, buffer: AudioBuffer) -> "Windows":
        return (Windows.as_tridep if self.preprocessing == "tridep" else Windows.of)(buffer, self.window, self.hop)


@dataclass(frozen=True, eq=False)
class Windows:
    buffer: AudioBuffer
    activity: Activity
    bounds: np.ndarray
    """A row of (first, one past the last) samples for each window, in order."""
    smoothed: tuple[int, int] | None = None
    """The stretch that is median-filtered, if any is."""

    @classmethod
    def of(cls, buffer: AudioBuffer, window: float, hop: float | None) -> Self:
        """The windows that hold any sound."""
        activity = Activity.of(buffer)
        bounds = cut(0, buffer.length, window, hop)
        sounding = np.r_[0, np.cumsum(activity.active)][bounds // HOP]
        return cls(buffer, activity, bounds[sounding[:, 1] > sounding[:, 0]])

    @classmethod
    def as_tridep(cls, buffer: AudioBuffer, window: float, hop: float | None) -> Self:
        """Both ends trimmed at 20 dB below the loudest frame, then a median filter of 3 samples."""
        activity = Activity.of(buffer)
        blocks = buffer.frames(LIBROSA_FRAME, LIBROSA_HOP, -LIBROSA_FRAME // 2, buffer.length // LIBROSA_HOP + 1)
        power = np.concatenate([np.einsum("ij,ij->i", frames, frames) for frames in blocks])
        loud = np.flatnonzero(power > power.max() * 10 ** (-_TRIDEP_TRIM_DB / 10))
        kept = int(loud[0]) * LIBROSA_HOP, min(int(loud[-1] + 1) * LIBROSA_HOP, buffer.length)
        return cls(buffer, activity, cut(*kept, window, hop), kept)

    def samples(self) -> Iterator[np.ndarray]:
        for first, last in self.bounds:
            heartbeat()
            if self.smoothed is None:
                yield self.buffer.read(first, last)
                continue
            wide = self.buffer.read(first - 1, last + 1)
            wide[[0, -1]] *= [first > self.smoothed[0], last < self.smoothed[1]]
            before, at, after = wide[:-2], wide[1:-1], wide[2:]
            yield np.clip(at, np.minimum(before, after), np.maximum(before, after))

    def features(
        self, values: np.ndarray, names: tuple[str, ...] | None = None, summary: np.ndarray | None = None
    ) -> Features:
        return Features(values, self.buffer.clock(self.bounds), names, self.activity.quality, summary)


def cut(first: int, last: int, window: float, hop: float | None) -> np.ndarray:
    size = min(round(window * RATE), last - first)
    if hop is None:
        edges = np.linspace(first, last, -(-(last - first) // size) + 1).round().astype(int)
        return np.c_[edges[:-1], edges[1:]]
    starts = np.r_[np.arange(first, last - size, round(hop * RATE)), last - size]
    return np.c_[starts, starts + size]
