"""Handcrafted features of the voice: prosody, TRI-DEP's 46 values, and MFCC frames."""

from typing import Literal

import numpy as np
from pydantic import Field

from trimodal.encoders.speech.contours import BALANCE, CEPSTRA, Contours, Timing
from trimodal.encoders.speech.windows import (
    HOP,
    LIBROSA_FRAME,
    LIBROSA_HOP,
    Activity,
    AudioBuffer,
    AudioEncoder,
    WindowedEncoder,
    Windows,
)
from trimodal.media.base import runs
from trimodal.media.speech.audio import RATE
from trimodal.media.speech.spectra import cepstra, decibels, hann, mel_filters, power_spectra
from trimodal.records import Features, measured_mean

_SPECTRAL = (*(f"mfcc{number}" for number in range(1, CEPSTRA + 1)), *BALANCE)
_PERCENTILES = np.array([0.1, 0.5, 0.9])
_TRIDEP_CEPSTRA, _RANGE_DB = 40, 80
_SILENCE_DB = 30
_SHORTEST_LAG, _LONGEST_LAG = RATE // 500, RATE // 50
_YIN_THRESHOLD = 0.1

_TRIDEP_NAMES = (
    *("energy", "f0_mean_hz", "rms_mean", "pause_share", "phonation_share", "sounds_per_second"),
    *(f"mfcc{number}_mean" for number in range(_TRIDEP_CEPSTRA)),
)
_FEW_BANDS, _MANY_BANDS = 40, 128
_SMALLEST_FFT = 512
_LEAST_POWER = 1e-11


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
            first = 0 if self.features == "tridep" else _TRIDEP_NAMES.index("mfcc0_mean")
            values = np.stack([_describe_as_tridep(samples) for samples in windows.samples()])
            return windows.features(values[:, first:], _TRIDEP_NAMES[first:])
        windows = Windows.of(buffer, self.window, self.hop)
        activity = windows.activity
        contours = Contours.of(buffer, activity)
        timing = Timing.of(buffer, activity, ~np.isnan(contours.semitones), self.prompted)

        def describe(first: int, last: int) -> dict[str, float]:
            return _describe_voice(activity, contours, slice(first, last)) | timing.describe(first, last)

        whole = describe(0, len(activity.active))
        rows = [whole] if len(windows.bounds) == 1 else [describe(*bounds) for bounds in windows.bounds // HOP]
        return windows.features(np.array([[*row.values()] for row in rows]), tuple(whole), np.array([*whole.values()]))


class Mfcc(AudioEncoder):
    """A sequence of MFCC frames, for recurrent heads. Coefficient 0 is the level, relative to the recording's peak."""

    coefficients: int = Field(13, ge=1, le=_MANY_BANDS)
    """How many to keep: from 40 mel bands, or 128 for more than 40."""
    frame: float = Field(0.025, ge=0.01, le=10)
    """Seconds in a frame. A shorter recording is one frame."""
    hop: float = Field(0.01, ge=0.005)
    """Seconds from one frame to the next."""
    deltas: bool = False
    """Add each coefficient's slope and curvature over neighbouring frames."""

    def encode(self, buffer: AudioBuffer) -> Features:
        quality = Activity.of(buffer).quality
        size, hop = min(round(self.frame * RATE), buffer.length), round(self.hop * RATE)
        fft = max(_SMALLEST_FFT, 1 << (round(self.frame * RATE) - 1).bit_length())
        filters = mel_filters(fft, _FEW_BANDS if self.coefficients <= _FEW_BANDS else _MANY_BANDS)
        window = hann(size) / np.sqrt(np.square(hann(size)).sum() * np.float32(fft))  # so that length changes no level
        starts = np.arange(0, buffer.length - size + 1, hop)
        blocks = (power_spectra(frames, window, fft) @ filters for frames in buffer.frames(size, hop, 0, len(starts)))
        orders = [np.concatenate([cepstra(decibels(mel, _LEAST_POWER), self.coefficients) for mel in blocks])]
        for _ in range(2 if self.deltas else 0):
            padded = np.pad(orders[-1], ((1, 1), (0, 0)), "edge")
            orders.append((padded[2:] - padded[:-2]) / 2)
        endings = ("", "_delta", "_delta2")[: len(orders)]
        names = tuple(f"mfcc{number}{ending}" for ending in endings for number in range(self.coefficients))
        return Features(np.hstack(orders), buffer.clock(np.c_[starts, starts + size]), names, quality)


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
        "f0_jitter": float(measured_mean(np.abs(np.diff(pitch, 2)))),
        "loudness_shimmer": float(measured_mean(np.abs(np.diff(np.where(voiced, levels, np.nan), 2)))),
        "voiced_share": voiced.sum() / active.sum(),
    }


def _moments(name: str, values: np.ndarray) -> dict[str, float]:
    mean = float(measured_mean(values))
    return {f"{name}_mean": mean, f"{name}_sd": float(measured_mean(np.square(values - mean))) ** 0.5}


def _percentiles(name: str, values: np.ndarray) -> dict[str, float]:
    ordered = np.sort(values[~np.isnan(values)])
    low, median, high = ordered[(_PERCENTILES * len(ordered)).astype(int)] if len(ordered) else np.full(3, np.nan)
    return {f"{name}_p10": low, f"{name}_median": median, f"{name}_p90": high, f"{name}_range": high - low}


def _describe_as_tridep(samples: np.ndarray) -> np.ndarray:
    """The 46 values that TRI-DEP takes from a window of speech, as librosa's defaults define them."""
    # With librosa's own `yin`, `mfcc` and `split`, extracting from 96 clips takes 60% longer.
    padded = np.pad(samples, LIBROSA_FRAME // 2)
    frames = np.lib.stride_tricks.sliding_window_view(padded, LIBROSA_FRAME)[::LIBROSA_HOP]
    power = np.einsum("ij,ij->i", frames, frames) / LIBROSA_FRAME
    levels = decibels(power)
    sounds = np.minimum(runs(levels > levels.max() - _SILENCE_DB) * LIBROSA_HOP, len(samples))
    phonation = np.diff(sounds).sum() / len(samples)
    log_mel = decibels(power_spectra(frames, hann(LIBROSA_FRAME)) @ mel_filters(LIBROSA_FRAME, _MANY_BANDS))
    return np.r_[
        np.square(samples).mean(),
        _yin(frames).mean(),
        np.sqrt(power).mean(),
        1 - phonation,
        phonation,
        len(sounds) * RATE / len(samples),
        cepstra(np.maximum(log_mel, log_mel.max() - _RANGE_DB).mean(axis=0), _TRIDEP_CEPSTRA),
    ]


def _yin(frames: np.ndarray) -> np.ndarray:
    """Each frame's pitch in Hz, voiced or not (de Cheveigné and Kawahara 2002)."""
    from scipy.fft import irfft

    size = LIBROSA_FRAME + 512
    correlation = irfft(power_spectra(frames, np.ones(LIBROSA_FRAME, np.float32), size), size)[:, : _LONGEST_LAG + 1]
    energy = np.cumsum(np.square(frames[:, :_LONGEST_LAG]), axis=1)
    energy[:, 0] = 0
    difference = 2 * (correlation[:, :1] - correlation[:, 1:]) - energy
    mean = np.cumsum(difference, axis=1) / np.arange(1, _LONGEST_LAG + 1)
    curve = (difference / (mean + np.finfo(np.float32).tiny))[:, _SHORTEST_LAG - 1 :]
    beside = np.pad(curve, ((0, 0), (1, 1)), constant_values=np.inf)
    troughs = (curve < beside[:, :-2]) & (curve <= beside[:, 2:]) & (curve < _YIN_THRESHOLD)
    troughs[:, 0] &= curve[:, 0] < curve[:, 1]
    lag = np.where(troughs.any(axis=1), troughs.argmax(axis=1), curve.argmin(axis=1))
    inner = np.clip(lag, 1, curve.shape[1] - 2)
    left, middle, right = (curve[np.arange(len(curve)), inner + step] for step in (-1, 0, 1))
    bend, slope = left + right - 2 * middle, (right - left) / 2
    shift = np.divide(-slope, bend, out=np.zeros(len(lag)), where=(np.abs(slope) < np.abs(bend)) & (lag == inner))
    return RATE / (_SHORTEST_LAG + lag + shift)
