"""The voice over time: cepstrum, spectral balance and pitch by frame; phrases, pauses, syllables and latency."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from trimodal.encoders.speech.windows import HOP, Activity, AudioBuffer
from trimodal.media.base import runs
from trimodal.media.speech.audio import RATE
from trimodal.media.speech.spectra import cepstra, decibels, hann, mel_filters, power_spectra

CEPSTRA = 20
BALANCE = ("centroid", "alpha_ratio", "hammarberg", "flatness")

_FRAME, _FFT = 640, 1024
_MEL_BANDS, _LOWEST_HZ = 40, 50
_SHORTEST_LAG, _LONGEST_LAG = RATE // 600, RATE // 60
_CANDIDATES = 4
_VOICED_FROM = 0.5
_OCTAVE_COST, _JUMP_COST = 0.03, 0.25
_NEIGHBOURS = 31
_HERTZ = np.fft.rfftfreq(_FFT, 1 / RATE).astype(np.float32)
_SHORTEST_PAUSE = 0.2
_SHORTEST_SOUND_FRAMES = 3
_SYLLABLE_DIP_DB, _SYLLABLE_FLOOR_DB, _SYLLABLE_FRAMES = 2, -25, 8


@dataclass(frozen=True, eq=False)
class Contours:
    """A row for each of the activity's frames. NaN where there is no sound; for the pitch, where there is no voice."""

    cepstra: np.ndarray
    """Coefficients 1 to `CEPSTRA`: the first, number 0, is the level."""
    balance: np.ndarray
    semitones: np.ndarray
    """The pitch, above 27.5 Hz."""
    harmonicity: np.ndarray
    """Harmonics to noise, in dB."""

    @classmethod
    def of(cls, buffer: AudioBuffer, activity: Activity) -> Self:
        count = len(activity.active)
        shapes = (CEPSTRA, len(BALANCE), _CANDIDATES, _CANDIDATES)
        columns = [np.full((count, width), np.nan, np.float32) for width in shapes]
        done = 0
        for frames in buffer.frames(_FRAME, HOP, (HOP - _FRAME) // 2, count):
            rows = np.flatnonzero(activity.active[done : done + len(frames)])
            for column, found in zip(columns, _analyse(frames[rows]), strict=True):
                column[done + rows] = found
            done += len(frames)
        semitones, strength = _follow_pitch(columns[2], columns[3])
        strength = np.clip(strength, 1e-3, 1 - 1e-3)
        return cls(columns[0], columns[1], semitones, 10 * np.log10(strength / (1 - strength)))


def _bin(hertz: float) -> int:
    return round(hertz * _FFT / RATE)


def _analyse(frames: np.ndarray) -> tuple[np.ndarray, ...]:
    power = power_spectra(frames - frames.mean(axis=1, keepdims=True), hann(_FRAME), _FFT)
    power[:, : _bin(_LOWEST_HZ)] = 0
    power /= power.sum(axis=1, keepdims=True) + np.float32(1e-30)
    mel = power @ mel_filters(_FFT, _MEL_BANDS, _LOWEST_HZ)
    log_mel = decibels(mel)
    balance = [
        np.log2(np.maximum(power @ _HERTZ, _LOWEST_HZ)),
        decibels(power[:, _bin(1000) : _bin(5000)].sum(axis=1)) - decibels(power[:, : _bin(1000)].sum(axis=1)),
        decibels(power[:, : _bin(2000)].max(axis=1)) - decibels(power[:, _bin(2000) : _bin(5000)].max(axis=1)),
        log_mel.mean(axis=1) - decibels(mel.mean(axis=1)),
    ]
    return cepstra(log_mel, CEPSTRA + 1)[:, 1:], np.stack(balance, axis=1), *_pitch_candidates(power)


def _autocorrelation(power: np.ndarray) -> np.ndarray:
    from scipy.fft import dct

    lags = dct(power, type=1)[..., : _LONGEST_LAG + 2]  # the inverse transform of a real, even spectrum
    return lags / (lags[..., :1] + np.float32(1e-30))


@cache
def _window_autocorrelation() -> np.ndarray:
    return _autocorrelation(power_spectra(np.ones(_FRAME, np.float32), hann(_FRAME), _FFT))


def _pitch_candidates(power: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The semitones and strengths of the best peaks of the window-corrected autocorrelation (Boersma 1993)."""
    correlation = (_autocorrelation(power) / _window_autocorrelation())[:, _SHORTEST_LAG - 1 :]
    before, at, after = correlation[:, :-2], correlation[:, 1:-1], correlation[:, 2:]
    cost = (_OCTAVE_COST * np.log2(np.arange(_SHORTEST_LAG, _LONGEST_LAG + 1))).astype(np.float32)
    # Rumble correlates at every lag; a period comes only after the correlation has fallen.
    peaks = (at > before) & (at >= after) & (at - np.minimum.accumulate(correlation, axis=1)[:, :-2] > 0.15)
    merit = np.where(peaks, at - cost, np.float32(-np.inf))
    rows = np.arange(len(power))
    semitones, strengths = np.full((2, len(power), _CANDIDATES), np.nan, np.float32)
    for rank in range(_CANDIDATES):
        best = merit.argmax(axis=1)
        found = rows[np.isfinite(merit[rows, best])]
        merit[rows, best] = -np.inf
        left, middle, right = (side[found, best[found]] for side in (before, at, after))
        shift = (right - left) / (2 * (2 * middle - left - right))
        semitones[found, rank] = 12 * np.log2(RATE / (_SHORTEST_LAG + best[found] + shift) / 27.5)
        strengths[found, rank] = middle + (right - left) * shift / 4
    return semitones, strengths


def _follow_pitch(semitones: np.ndarray, strengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Choose each frame's candidate near to those of the voiced frames around it, which fixes octave errors."""
    from scipy.ndimage import median_filter

    pitch, strength = np.full((2, len(semitones)), np.nan, np.float32)
    rows = np.flatnonzero(strengths[:, 0] > _VOICED_FROM)
    if len(rows):
        usual = median_filter(semitones[rows, 0], _NEIGHBOURS, mode="reflect")
        octaves_off = np.abs(semitones[rows] - usual[:, None]) / 12
        merit = np.minimum(strengths[rows], 1) - _JUMP_COST * octaves_off
        best = np.nanargmax(merit, axis=1)
        near = octaves_off[np.arange(len(rows)), best] < 0.75
        rows, best = rows[near], best[near]
        pitch[rows], strength[rows] = semitones[rows, best], strengths[rows, best]
    steady = np.abs(np.diff(pitch)) < 2
    voiced = np.zeros(len(pitch), bool)
    for first, last in runs(steady):
        voiced[first : last + 1] |= last - first >= 2
    return np.where(voiced, pitch, np.nan), np.where(voiced, strength, np.nan)


@dataclass(frozen=True, eq=False)
class Timing:
    phrases: np.ndarray
    """A row of (first, one past the last) frames for each phrase: sound with no pause in it."""
    pauses: np.ndarray
    """A row of (frame at which speech goes on, seconds) for each."""
    latencies: np.ndarray
    """The same for each reply."""
    syllables: np.ndarray
    """The frame of each syllable's nucleus."""

    @classmethod
    def of(cls, buffer: AudioBuffer, activity: Activity, voiced: np.ndarray, prompted: bool) -> Self:
        active = activity.active.copy()
        at_joins = np.array([join.offset // HOP for join in buffer.joins[1:]], int)
        active[at_joins[at_joins < len(active)]] = False  # no sound runs on from one span into the next
        sounding = runs(active)
        lengths = sounding[:, 1] - sounding[:, 0]
        sounding = sounding[lengths >= min(_SHORTEST_SOUND_FRAMES, lengths.max())]
        clock = buffer.clock(sounding * HOP)
        gaps = clock[1:, 0] - clock[:-1, 1]
        # Time that was cut out is a pause only where it is known that nobody else spoke in it.
        breaks = [join.offset / HOP for join in buffer.joins if join.pause is None]
        turn_ended = np.searchsorted(breaks, sounding[1:, 0]) > np.searchsorted(breaks, sounding[:-1, 1])
        parted = turn_ended | (gaps >= _SHORTEST_PAUSE)
        phrases = np.c_[sounding[np.r_[True, parted], 0], sounding[np.r_[parted, True], 1]]
        pauses = np.c_[sounding[1:, 0], gaps][parted & ~turn_ended]
        latencies = [(join.offset / HOP, join.latency) for join in buffer.joins if join.latency is not None]
        if prompted and not latencies:
            latencies = [(sounding[0, 0], clock[0, 0] - buffer.joins[0].start)]
        return cls(phrases, pauses, np.reshape(latencies, (-1, 2)), _syllables(activity.levels, voiced))

    def describe(self, first: int, last: int) -> dict[str, float]:
        """Statistics of the frames from `first` up to `last`. Silence before and after a turn counts nowhere."""
        phrases = np.diff(np.clip(self.phrases, first, last), axis=1).ravel() * HOP / RATE
        phrases = phrases[phrases > 0]
        pauses, latencies = (
            rows[(rows[:, 0] >= first) & (rows[:, 0] < last), 1] for rows in (self.pauses, self.latencies)
        )
        syllables = np.count_nonzero((self.syllables >= first) & (self.syllables < last))
        speaking = phrases.sum() or np.nan
        floor_time = speaking + pauses.sum()
        found = {
            "pause_share": pauses.sum() / floor_time,
            "pauses_per_second": len(pauses) / floor_time,
            "pause_seconds_mean": pauses.mean() if len(pauses) else 0.0,
            "pause_seconds_sd": pauses.std() if len(pauses) else 0.0,
            "phrase_seconds_mean": speaking / max(len(phrases), 1),
            "speech_rate": syllables / floor_time,
            "articulation_rate": syllables / speaking,
        }
        if len(self.latencies):
            found["latency_mean"] = latencies.mean() if len(latencies) else np.nan
            found["latency_median"] = np.median(latencies) if len(latencies) else np.nan
        return found


def _syllables(levels: np.ndarray, voiced: np.ndarray) -> np.ndarray:
    """Voiced peaks of loudness with a dip between them (after de Jong and Wempe 2009)."""
    smooth = np.convolve(np.pad(levels, 2, "edge"), np.array([1, 2, 3, 2, 1]) / 9, "valid")
    inner = smooth[1:-1]
    peaks = 1 + np.flatnonzero((inner > smooth[:-2]) & (inner >= smooth[2:]) & (inner > _SYLLABLE_FLOOR_DB))
    nuclei: list[int] = []
    for peak in peaks[voiced[peaks]]:
        if nuclei:
            previous = nuclei[-1]
            dip = min(smooth[previous], smooth[peak]) - smooth[previous:peak].min()
            if dip < _SYLLABLE_DIP_DB or peak - previous < _SYLLABLE_FRAMES:
                nuclei[-1] = peak if smooth[peak] > smooth[previous] else previous
                continue
        nuclei.append(peak)
    return np.array(nuclei, int)
