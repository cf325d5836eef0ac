"""Spectra and cepstra of frames, by librosa's conventions."""

from functools import cache

import numpy as np

from trimodal.media.speech.audio import RATE


@cache
def hann(size: int) -> np.ndarray:
    return np.hanning(size + 1)[:-1].astype(np.float32)


def power_spectra(frames: np.ndarray, window: np.ndarray, size: int | None = None) -> np.ndarray:
    from scipy.fft import rfft

    spectra = rfft(frames * window, size)
    return np.square(spectra.real) + np.square(spectra.imag)


@cache
def mel_filters(size: int, bands: int, lowest: float = 0) -> np.ndarray:
    """Bins x bands, from `lowest` hertz to half the rate."""
    from librosa.filters import mel

    return mel(sr=RATE, n_fft=size, n_mels=bands, fmin=lowest).T


def decibels(power: np.ndarray, least: float = 1e-10) -> np.ndarray:
    return 10 * np.log10(np.maximum(power, np.float32(least)))


def cepstra(log_mel: np.ndarray, count: int) -> np.ndarray:
    from scipy.fft import dct

    return dct(log_mel, norm="ortho")[..., :count]
