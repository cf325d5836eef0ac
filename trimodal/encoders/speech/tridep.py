"""The 46 values that TRI-DEP takes from a window of speech, as librosa's defaults define them."""

import numpy as np

from trimodal.encoders.speech.activity import runs
from trimodal.encoders.speech.spectra import cepstra, decibels, hann, mel_filters, power_spectra
from trimodal.encoders.speech.windows import LIBROSA_FRAME, LIBROSA_HOP
from trimodal.media.speech.audio import RATE

_CEPSTRA, _MEL_BANDS, _RANGE_DB = 40, 128, 80
_SILENCE_DB = 30
_SHORTEST_LAG, _LONGEST_LAG = RATE // 500, RATE // 50
_YIN_THRESHOLD = 0.1

NAMES = (
    *("energy", "f0_mean_hz", "rms_mean", "pause_share", "phonation_share", "sounds_per_second"),
    *(f"mfcc{number}_mean" for number in range(_CEPSTRA)),
)


def describe(samples: np.ndarray) -> np.ndarray:
    # With librosa's own `yin`, `mfcc` and `split`, extracting from 96 clips takes 60% longer.
    padded = np.pad(samples, LIBROSA_FRAME // 2)
    frames = np.lib.stride_tricks.sliding_window_view(padded, LIBROSA_FRAME)[::LIBROSA_HOP]
    power = np.einsum("ij,ij->i", frames, frames) / LIBROSA_FRAME
    levels = decibels(power)
    sounds = np.minimum(runs(levels > levels.max() - _SILENCE_DB) * LIBROSA_HOP, len(samples))
    phonation = np.diff(sounds).sum() / len(samples)
    log_mel = decibels(power_spectra(frames, hann(LIBROSA_FRAME)) @ mel_filters(LIBROSA_FRAME, _MEL_BANDS))
    return np.r_[
        np.square(samples).mean(),
        _yin(frames).mean(),
        np.sqrt(power).mean(),
        1 - phonation,
        phonation,
        len(sounds) * RATE / len(samples),
        cepstra(np.maximum(log_mel, log_mel.max() - _RANGE_DB).mean(axis=0), _CEPSTRA),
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
