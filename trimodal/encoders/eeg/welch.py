"""Welch's method, keeping the phases so that cross-spectra can be had too."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def tapered_spectra(samples: np.ndarray, rate: float, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies, and ... x segments x frequencies for half-overlapping Hann segments of the last axis.

    Their squared magnitudes sum, over segments, to the one-sided power density.
    """
    from scipy import fft

    size = min(size, samples.shape[-1])
    segments = sliding_window_view(samples, size, axis=-1)[..., :: size - size // 2, :]
    taper = np.hanning(size + 1)[:-1]
    taper *= np.sqrt(2 / (rate * (taper @ taper) * segments.shape[-2]))
    centred = segments - segments.mean(axis=-1, keepdims=True)
    centred *= taper.astype(samples.dtype)
    spectra = fft.rfft(centred, overwrite_x=True)
    spectra[..., [0] if size % 2 else [0, -1]] *= 0.5**0.5  # these have no negative twin
    return np.arange(size // 2 + 1) * rate / size, spectra


def power_density(samples: np.ndarray, rate: float, size: int) -> tuple[np.ndarray, np.ndarray]:
    frequencies, spectra = tapered_spectra(samples, rate, size)
    return frequencies, (spectra.real**2 + spectra.imag**2).sum(axis=-2)
