"""Heart rate from the colour of the skin. It abstains rather than guess."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from trimodal.encoders.base import Sink
from trimodal.encoders.face import rppg
from trimodal.encoders.face.windows import PixelEncoder, WindowSink
from trimodal.media.face.alignment import CROP_SIDE
from trimodal.media.face.track import Track
from trimodal.records import Features, Missing, measured_mean

NAMES = ("heart_rate", "signal_quality", "pulse_sdnn", "pulse_rmssd")

# Top, bottom, left and right in the aligned face: the forehead, and a band over both cheeks and the nose.
_SKIN = (CROP_SIDE * np.array([[0.07, 0.18, 0.33, 0.67], [0.41, 0.53, 0.24, 0.76]])).astype(int)
_FULL_ENOUGH = 0.9
_FEWEST_ACCEPTED = 0.2
_VARIABILITY_SECONDS = 60
_VARIABILITY_QUALITY = 10
_VARIABILITY_FRAME_RATE = 20


class Pulse(PixelEncoder):
    """Remote photoplethysmography: a heart rate for each window whose signal is clear enough."""

    window: float = Field(10.0, ge=10, le=60)
    """Seconds in each segment."""
    method: rppg.Method = "pos"
    """How colours become a pulse wave: `pos`, `chrom` or `ica`."""
    min_quality: float = 3.0
    """Decibels of power at the pulse, over the rest of the band, below which a window has no heart rate."""

    def open(self) -> Sink:
        return _PulseSink(self)

    def measure(self, times: np.ndarray, colours: np.ndarray) -> np.ndarray:
        """Heart rate and signal quality of one window of frames x mean RGB. The rate is NaN if it is rejected."""
        if not len(times) or times[-1] - times[0] < _FULL_ENOUGH * self.window:
            return np.full(2, np.nan)
        rate, quality = rppg.heart_rate(times, colours, self.method)
        return np.array([rate if quality >= self.min_quality else np.nan, quality])


class _PulseSink(WindowSink):
    def __init__(self, settings: Pulse) -> None:
        super().__init__(settings.window)
        self._settings = settings
        self._clean: list[tuple[np.ndarray, np.ndarray, float]] = []

    def trim(self, chunk: Track) -> Track:
        """Each crop shrinks to the mean colour of its skin."""
        assert chunk.crops is not None
        patches = [chunk.crops[:, top:bottom, left:right] for top, bottom, left, right in _SKIN]
        total = sum(patch.sum(axis=1, dtype=np.uint32).sum(axis=1) for patch in patches)
        return replace(super().trim(chunk), crops=total / sum(patch[0, ..., 0].size for patch in patches))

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
