"""Heart rate from the colour of the skin. It abstains rather than guess."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from trimodal.encoders.base import Sink
from trimodal.encoders.face import rppg
from trimodal.encoders.face.windows import PixelEncoder, WindowSink
from trimodal.media.face.track import CROP_SIDE, Track
from trimodal.records import Features, Missing, measured_mean

NAMES = ("heart_rate", "signal_quality", "pulse_sdnn", "pulse_rmssd")

# Top, bottom, left and right in the aligned face: the forehead, and a band over both cheeks and the nose.
_SKIN = (CROP_SIDE * np.array([[1, 6, 7, 21], [11, 17, 6, 22]])) // 28
_PATCH_ROWS, _PATCH_COLUMNS = 2, 4
_MIN_QUALITY = {"pos": 2.0, "chrom": 3.0, "ica": 4.0}
_FULL_ENOUGH = 0.9
_FEWEST_ACCEPTED = 0.2
_VARIABILITY_SECONDS = 60
_VARIABILITY_QUALITY = 8
_VARIABILITY_FRAME_RATE = 20


class Pulse(PixelEncoder):
    """Remote photoplethysmography: a heart rate for each window whose signal is clear enough."""

    window: float = Field(10.0, ge=10, le=60)
    """Seconds in each segment."""
    method: rppg.Method = "pos"
    """How colours become a pulse wave: `pos`, `chrom` or `ica`."""
    min_quality: float | None = None
    """Decibels of power at the pulse, over the rest of the band, below which a window has no heart rate. The default
    is a level that simulated noise and drift seldom reach: 2 for `pos`, 3 for `chrom` and 4 for `ica`."""

    def open(self) -> Sink:
        return _PulseSink(self)

    def measure(self, times: np.ndarray, colours: np.ndarray) -> np.ndarray:
        """Heart rate and signal quality of one window of frames x patches x RGB. A rejected rate is NaN."""
        if not len(times) or times[-1] - times[0] < _FULL_ENOUGH * self.window:
            return np.full(2, np.nan)
        found = rppg.pulse_wave(times, colours, self.method)
        rate, quality = (np.nan, np.nan) if found is None else rppg.peak(*found)
        floor = _MIN_QUALITY[self.method] if self.min_quality is None else self.min_quality
        return np.array([rate if quality >= floor else np.nan, quality])


class _PulseSink(WindowSink):
    def __init__(self, settings: Pulse) -> None:
        super().__init__(settings.window)
        self._settings = settings
        self._clean: list[tuple[np.ndarray, np.ndarray, float]] = []

    def trim(self, chunk: Track) -> Track:
        """Each crop shrinks to the mean colour of each patch of skin."""
        assert chunk.crops is not None
        patches = []
        for top, bottom, left, right in _SKIN:
            rows = chunk.crops[:, top:bottom, left:right].reshape(len(chunk), _PATCH_ROWS, -1, right - left, 3)
            cells = rows.sum(axis=2, dtype=np.uint32).reshape(len(chunk), _PATCH_ROWS * _PATCH_COLUMNS, -1, 3)
            patches.append(cells.mean(axis=2) / rows.shape[2])
        return replace(super().trim(chunk), crops=np.hstack(patches))

    def describe(self, window: Track, seconds: np.ndarray) -> np.ndarray:
        seen = window[window.success]
        assert seen.crops is not None
        rate, quality = self._settings.measure(seen.times, seen.crops)
        if quality >= _VARIABILITY_QUALITY and np.isfinite(rate):
            self._clean.append((seen.times, seen.crops, rate))
        else:
            self._clean.clear()
        return np.array([rate, quality, *self._variability()])

    def _variability(self) -> tuple[float, float]:
        """Known only at the end of each unbroken minute of clean windows."""
        if len(self._clean) * self._settings.window < _VARIABILITY_SECONDS:
            return np.nan, np.nan
        times, colours, rates = zip(*self._clean, strict=True)
        self._clean.clear()
        found = rppg.pulse_wave(np.concatenate(times), np.concatenate(colours), self._settings.method)
        if found is None or found[1] < _VARIABILITY_FRAME_RATE:
            return np.nan, np.nan
        return rppg.variability(*found, max(rates))

    def conclude(self, rows: np.ndarray, times: np.ndarray, quality: float) -> Features | Missing:
        length = self._settings.window
        whole = np.diff(times)[:, 0] >= _FULL_ENOUGH * length
        if not whole.any():
            return Missing(f"it is too short for a heart rate, which takes {length:g} s of face")
        rows, times = rows[whole], times[whole]
        accepted = np.isfinite(rows[:, 0])
        if accepted.mean() < _FEWEST_ACCEPTED:
            return Missing(f"its pulse signal is too weak: {accepted.sum()} of {len(rows)} windows are clear enough")
        summary = np.r_[np.median(rows[accepted, 0]), measured_mean(rows[:, 1:])]
        return Features(rows, times, NAMES, quality * accepted.mean(), summary)
