"""One item's audio, held whole: where it holds sound, and the windows that become segments.

Every threshold is relative to the recording's own level.
"""

import weakref
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from trimodal.cache.disk import cache_folder
from trimodal.encoders.base import Encoder, Sink
from trimodal.errors import UnusableError
from trimodal.media.base import runs
from trimodal.media.speech.audio import AUDIO_KINDS, RATE, Audio
from trimodal.media.speech.spectra import hann, power_spectra
from trimodal.records import Features, Missing
from trimodal.worker import heartbeat

_BYTES_IN_MEMORY = 2**23
_BLOCK = 2**19
HOP = RATE // 100
"""Samples in a frame."""

_FEWEST_FRAMES = 8
_DEAD_DB = -120
_LONGEST_DROPOUT_FRAMES = 60
_NOISE_FRAME = 1024
_NOISE_FRAMES_SAMPLED = 64
_SPEECH_BAND = slice(100 * _NOISE_FRAME // RATE, 4000 * _NOISE_FRAME // RATE)
_USELESS_SNR, _CLEAN_SNR = -3, 27
_LEAST_CLARITY = 0.2
"""Above the default floor of quality. A whisper or a steady sound measures as noise, and is no reason to exclude."""
LIBROSA_FRAME, LIBROSA_HOP = 2048, 512
_TRIDEP_TRIM_DB = 20


@dataclass(frozen=True)
class Join:
    """Where a span begins in the buffer, and what `Audio` says of its start."""

    offset: int
    start: float
    latency: float | None
    pause: float | None


class AudioBuffer:
    """The participant's spans end to end. A long buffer lies in a nameless file, so memory stays bounded."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_BYTES_IN_MEMORY, dir=str(cache_folder("scratch")))  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._end = -np.inf
        self.length = 0
        self.peak = 0.0
        self.clipped = 0.0
        """How many samples were clipped."""
        self.joins: list[Join] = []

    def append(self, chunk: Audio) -> None:
        if abs(chunk.start - self._end) > 0.5 / RATE or chunk.latency is not None:
            self.joins.append(Join(self.length, chunk.start, chunk.latency, chunk.pause))
        self._file.seek(4 * self.length)
        self._file.write(np.ascontiguousarray(chunk.samples, np.float32).data)
        self._end = chunk.end
        self.length += len(chunk.samples)
        self.peak = max(self.peak, float(np.abs(chunk.samples).max()))
        self.clipped += chunk.clipped * len(chunk.samples)

    def read(self, first: int, last: int) -> np.ndarray:
        """Samples divided by the buffer's peak, so that no feature depends on the gain. Zeros lie beyond the ends."""
        samples = np.zeros(last - first, np.float32)
        begin, end = max(first, 0), min(last, self.length)
        if begin < end and self.peak:
            self._file.seek(4 * begin)
            held = np.frombuffer(self._file.read(4 * (end - begin)), np.float32)
            np.divide(held, np.float32(self.peak), out=samples[begin - first : end - first])
        return samples

    def frames(self, size: int, hop: int, offset: int, count: int) -> Iterator[np.ndarray]:
        """Blocks of frames x samples. Frame i starts at `offset + i * hop`."""
        step = max(1, _BLOCK // max(size, hop))
        for first in range(0, count, step):
            heartbeat()
            last = min(first + step, count) - 1
            samples = self.read(offset + first * hop, offset + last * hop + size)
            yield np.lib.stride_tricks.sliding_window_view(samples, size)[::hop]

    def clock(self, bounds: np.ndarray) -> np.ndarray:
        """Rows of (first, last) samples in the buffer, as (start, end) seconds of the recording."""
        offsets, starts = np.array([(join.offset, join.start) for join in self.joins]).T
        span = np.maximum(np.searchsorted(offsets, bounds - [0, 1], side="right") - 1, 0)
        return starts[span] + (bounds - offsets[span]) / RATE


class BufferedSink(Sink):
    def __init__(self, encode: Callable[[AudioBuffer], Features | Missing]) -> None:
        self._buffer = AudioBuffer()
        self._encode = encode

    def push(self, chunk: Audio) -> None:
        self._buffer.append(chunk)

    def finish(self) -> Features | Missing:
        return self._encode(self._buffer)


@dataclass(frozen=True, eq=False)
class Activity:
    levels: np.ndarray
    """Each frame's level in dB, relative to loud speech."""
    active: np.ndarray
    """Which frames hold more than the background."""
    quality: float

    @classmethod
    def of(cls, buffer: AudioBuffer) -> Self:
        count = buffer.length // HOP
        power = np.concatenate([[], *(frames.var(axis=1) for frames in buffer.frames(HOP, HOP, 0, count))])
        live = power > 10 ** (_DEAD_DB / 10)
        if live.sum() < _FEWEST_FRAMES:
            raise UnusableError(f"it holds under {_FEWEST_FRAMES * HOP / RATE:g} s of sound")
        # A frame is shorter than a low voice's period, so each is averaged with its neighbours.
        levels = 10 * np.log10(np.convolve(power, [0.25, 0.5, 0.25], "same") + 10 ** (_DEAD_DB / 10))
        floor = np.percentile(levels[live], 5)
        raised = levels > floor + 10
        top = np.percentile(levels[raised if raised.sum() >= _FEWEST_FRAMES else live], 95)
        levels, floor = levels - top, floor - top
        active = live & (levels > np.clip(floor + 6, -35, -6))
        decibels = _signal_to_noise(buffer, levels, live, active)
        clarity = np.interp(decibels, [_USELESS_SNR, _CLEAN_SNR], [_LEAST_CLARITY, 1])
        clipped = min(buffer.clipped / (active.sum() * HOP), 1)
        lost = _lost_proportion(levels, live, active)
        return cls(levels, active, float(clarity * (1 - lost) ** 2 / (1 + 5 * clipped)))


def _signal_to_noise(buffer: AudioBuffer, levels: np.ndarray, live: np.ndarray, active: np.ndarray) -> float:
    """In dB, from 100 to 4000 Hz. Noise is what lies between the harmonics of the quietest tenth of the buffer."""
    reach = _NOISE_FRAME // HOP + 1
    around = np.lib.stride_tricks.sliding_window_view
    unbroken = np.flatnonzero(around(live, reach).all(axis=1))
    if not len(unbroken):
        return _USELESS_SNR
    loudness = around(10 ** (levels / 10), reach).mean(axis=1)[unbroken]
    quietest = unbroken[loudness <= np.percentile(loudness, 10)]
    spoken = unbroken[active[unbroken + reach // 2]]
    if not len(spoken):
        return _USELESS_SNR

    def spectrum(frames: np.ndarray) -> np.ndarray:
        sample = frames[:: -(-len(frames) // _NOISE_FRAMES_SAMPLED)] * HOP
        samples = np.stack([buffer.read(first, first + _NOISE_FRAME) for first in sample])
        return power_spectra(samples, hann(_NOISE_FRAME)).mean(axis=0)

    noise = np.median(around(np.pad(spectrum(quietest), 5, "edge"), 11), axis=1)[_SPEECH_BAND].sum() + 1e-20
    return 10 * np.log10(max(spectrum(spoken)[_SPEECH_BAND].sum() / noise - 1, 1e-3))


def _lost_proportion(levels: np.ndarray, live: np.ndarray, active: np.ndarray) -> float:
    """The proportion of speech lost to dropouts: short stretches of no signal at all, with loud sound on both sides."""
    first, last = runs(~live).T
    beside = np.pad(levels, 2, constant_values=_DEAD_DB)
    abrupt = (beside[first] > -25) & (beside[last + 3] > -25) & (last - first <= _LONGEST_DROPOUT_FRAMES)
    lost = (last - first + 1)[abrupt].sum()
    return lost / (lost + active.sum())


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
