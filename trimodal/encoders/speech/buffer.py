"""One item's audio, held for encoders that must know the whole before they judge a part."""

import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile

import numpy as np

from trimodal.cache.disk import cache_folder
from trimodal.encoders.base import Sink
from trimodal.media.speech.audio import RATE, Audio
from trimodal.records import Features, Missing
from trimodal.watchdog import heartbeat

_BYTES_IN_MEMORY = 2**23
_BLOCK = 2**19


@dataclass(frozen=True)
class Join:
    """Where a span begins on the tape, and what `Audio` says of its start."""

    offset: int
    start: float
    latency: float | None
    pause: float | None


class AudioBuffer:
    """The participant's spans end to end. A long tape lies in a nameless file, so memory stays bounded."""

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
        """Samples divided by the tape's peak, so that no feature depends on the gain. Zeros lie beyond the ends."""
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
        """Rows of (first, last) samples on the tape, as (start, end) seconds of the recording."""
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
