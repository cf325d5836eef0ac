"""Handcrafted features of the voice."""

from typing import Literal

import numpy as np

from trimodal.encoders.speech import tridep
from trimodal.encoders.speech.activity import HOP, Activity, runs
from trimodal.encoders.speech.buffer import AudioBuffer
from trimodal.encoders.speech.contours import BALANCE, CEPSTRA, Contours
from trimodal.encoders.speech.timing import Timing
from trimodal.encoders.speech.windows import WindowedEncoder, Windows
from trimodal.media.speech.audio import RATE
from trimodal.records import Features

_SPECTRAL = (*(f"mfcc{number}" for number in range(1, CEPSTRA + 1)), *BALANCE)
_PERCENTILES = np.array([0.1, 0.5, 0.9])


class Prosody(WindowedEncoder):
    """MFCCs, pitch, loudness, voice quality, pauses, speech rate and response latency. None depends on the gain."""

    features: Literal["full", "tridep", "tridep_mfcc"] = "full"
    """`tridep` gives that study's 46 values, and `tridep_mfcc` its 40 MFCCs alone: with its preprocessing and,
    unless `hop` is set, half-overlapping windows."""
    prompted: bool = False
    """Each recording starts as the question ends, so the silence before its first sound is the response latency."""

    def encode(self, buffer: AudioBuffer) -> Features:
        if self.features != "full":
            windows = Windows.as_tridep(buffer, self.window, self.hop or self.window / 2)
            first = 0 if self.features == "tridep" else tridep.NAMES.index("mfcc0_mean")
            return windows.features(
                np.stack([*map(tridep.describe, windows.samples())])[:, first:], tridep.NAMES[first:]
            )
        windows = Windows.of(buffer, self.window, self.hop)
        activity = windows.activity
        contours = Contours.of(buffer, activity)
        timing = Timing.of(buffer, activity, ~np.isnan(contours.semitones), self.prompted)

        def describe(first: int, last: int) -> dict[str, float]:
            return _describe_voice(activity, contours, slice(first, last)) | timing.describe(first, last)

        whole = describe(0, len(activity.active))
        rows = [whole] if len(windows.bounds) == 1 else [describe(*bounds) for bounds in windows.bounds // HOP]
        return windows.features(np.array([[*row.values()] for row in rows]), tuple(whole), np.array([*whole.values()]))


def _describe_voice(activity: Activity, contours: Contours, frames: slice) -> dict[str, float]:
    """Statistics over the frames that hold sound; those of pitch, over the voiced frames alone."""
    active, pitch = activity.active[frames], contours.semitones[frames]
    voiced = ~np.isnan(pitch)
    levels = np.where(active, activity.levels[frames], np.nan)
    spectral = np.c_[contours.cepstra[frames][active], contours.balance[frames][active]]
    change = np.linalg.norm(np.diff(contours.cepstra[frames], axis=0), axis=1)
    voicings = np.diff(runs(voiced)).ravel() * HOP / RATE
    return {
        **{f"{name}_mean": mean for name, mean in zip(_SPECTRAL, spectral.mean(axis=0, dtype=float), strict=True)},
        **{f"{name}_sd": sd for name, sd in zip(_SPECTRAL, spectral.std(axis=0, dtype=float), strict=True)},
        **_moments("spectral_change", change),
        **_moments("f0", pitch),
        **_percentiles("f0", pitch),
        **_moments("f0_speed", np.abs(np.diff(pitch)) * RATE / HOP),
        **_moments("loudness", levels),
        **_percentiles("loudness", levels),
        **_moments("loudness_speed", np.abs(np.diff(levels)) * RATE / HOP),
        **_moments("harmonicity", contours.harmonicity[frames]),
        **_moments("voicing_seconds", voicings),
        "f0_jitter": _mean(np.abs(np.diff(pitch, 2))),
        "loudness_shimmer": _mean(np.abs(np.diff(np.where(voiced, levels, np.nan), 2))),
        "voiced_share": voiced.sum() / active.sum(),
    }


def _mean(values: np.ndarray) -> float:
    measured = values[~np.isnan(values)]
    return float(measured.sum(dtype=float) / len(measured)) if len(measured) else np.nan


def _moments(name: str, values: np.ndarray) -> dict[str, float]:
    mean = _mean(values)
    return {f"{name}_mean": mean, f"{name}_sd": _mean(np.square(values - mean)) ** 0.5}


def _percentiles(name: str, values: np.ndarray) -> dict[str, float]:
    ordered = np.sort(values[~np.isnan(values)])
    low, median, high = ordered[(_PERCENTILES * len(ordered)).astype(int)] if len(ordered) else np.full(3, np.nan)
    return {f"{name}_p10": low, f"{name}_median": median, f"{name}_p90": high, f"{name}_range": high - low}
