"""Cutting a streamed track into windows, which every face encoder does alike."""

from abc import abstractmethod
from dataclasses import replace
from itertools import pairwise
from typing import ClassVar

import numpy as np
from pydantic import Field

from trimodal.encoders.base import Encoder, Sink
from trimodal.errors import UnusableError
from trimodal.media.face.track import Track, frame_seconds
from trimodal.records import Features, Missing

SHORTEST = 0.5
"""Seconds of tracked face below which a window is not described, unless the item is brief and mostly tracked."""
_FEWEST_FRAMES = 3
_ROUNDING = 1e-5


class FaceEncoder(Encoder):
    modality: ClassVar[str] = "face"
    kinds: ClassVar[frozenset[str]] = frozenset({"video", "openface", "clnf"})


class WindowedEncoder(FaceEncoder):
    window: float = Field(5.0, ge=1, le=300)
    """Seconds in each segment."""


class WindowSink(Sink):
    """Holds one window at a time. Windows lie on a grid that starts at the first frame."""

    def __init__(self, length: float) -> None:
        self._length = length
        self._origin = np.nan
        self._index = 0
        self._held: list[Track] = []
        self._before = np.empty(0)
        self._seconds = self._tracked = self._seen = 0.0
        self._rows: list[np.ndarray] = []
        self._times: list[tuple[float, float]] = []

    @abstractmethod
    def describe(self, window: Track, seconds: np.ndarray) -> np.ndarray | None:
        """A window's row, if it has one. `seconds` is the time that each frame stands for, 0 where it failed."""

    @abstractmethod
    def conclude(self, rows: np.ndarray, times: np.ndarray, quality: float) -> Features | Missing:
        """The item's features, from the rows of the windows that hold enough face."""

    def trim(self, chunk: Track) -> Track:
        """What is held of a chunk until its window is full."""
        return replace(chunk, crops=None, mesh=None)

    def push(self, chunk: Track) -> None:
        chunk = self.trim(chunk)
        if np.isnan(self._origin):
            self._origin = chunk.times[0]
        indices = ((chunk.times - self._origin + _ROUNDING) // self._length).astype(int)
        cuts = [0, *(np.flatnonzero(np.diff(indices)) + 1), len(chunk)]
        for start, stop in pairwise(cuts):
            if indices[start] != self._index:
                self._close_window()
                self._index = indices[start]
            self._held.append(chunk[start:stop])

    def finish(self) -> Features | Missing:
        self._close_window(last=True)
        if not self._rows and self._tracked < SHORTEST:
            raise UnusableError(f"a face was tracked for only {self._tracked:.2f} s; at least {SHORTEST} s are needed")
        if not self._rows:
            raise UnusableError("the face is never tracked for long enough at a stretch, or in too few frames")
        return self.conclude(np.array(self._rows), np.array(self._times), self._seen / self._seconds)

    def _close_window(self, last: bool = False) -> None:
        if not self._held:
            return
        window, self._held = Track.join(self._held), []
        clock = np.concatenate([self._before, window.times])
        every, self._before = frame_seconds(clock)[-len(window) :], clock[-3:]
        seconds = every * window.success
        self._seconds += every.sum()
        self._tracked += seconds.sum()
        self._seen += seconds @ window.quality
        if not window.success.any():
            return
        row = self.describe(window, seconds)
        brief = last and not self._rows and 2 * seconds.sum() > self._seconds and window.success.sum() >= _FEWEST_FRAMES
        if row is not None and (brief or seconds.sum() >= SHORTEST):
            edge = self._origin + (self._index + 1) * self._length
            self._rows.append(row)
            self._times.append((window.times[0], min(window.times[-1] + every[-1], edge)))


class PixelEncoder(WindowedEncoder):
    """One that looks at the aligned face, which only video has."""

    kinds: ClassVar[frozenset[str]] = frozenset({"video"})
    needs: ClassVar[frozenset[str]] = frozenset({"crops"})


class SampledSink(WindowSink):
    """Looks only at the first tracked face in each 1 / `rate` seconds, whatever the frame rate."""

    def __init__(self, length: float, rate: float) -> None:
        super().__init__(length)
        self._rate = rate
        self._slot = -np.inf
        self._samples: list[tuple[float, float, np.ndarray]] = []

    @abstractmethod
    def prepare(self, crop: np.ndarray) -> np.ndarray:
        """What is held of a sampled face. A view would keep its whole chunk in memory."""

    @abstractmethod
    def describe_samples(self, slots: np.ndarray, faces: np.ndarray) -> np.ndarray | None:
        """A window's row. `slots` are times in units of 1 / `rate`."""

    def trim(self, chunk: Track) -> Track:
        assert chunk.crops is not None
        slots = np.floor((chunk.times + _ROUNDING) * self._rate)
        for row in np.flatnonzero(chunk.success):
            if slots[row] > self._slot:
                self._slot = slots[row]
                self._samples.append((chunk.times[row], self._slot, self.prepare(chunk.crops[row])))
        return super().trim(chunk)

    def describe(self, window: Track, seconds: np.ndarray) -> np.ndarray | None:
        due = [sample for time, *sample in self._samples if time <= window.times[-1]]
        del self._samples[: len(due)]
        return self.describe_samples(*map(np.array, zip(*due, strict=True))) if due else None
