"""TRI-DEP's ten statistical, spectral and entropy features."""

import numpy as np
from pydantic import Field

from trimodal.encoders.eeg.base import EegEncoder
from trimodal.encoders.eeg.welch import power_density
from trimodal.encoders.eeg.windows import Windows

_BANDS = {"alpha": (8, 13), "beta": (13, 30), "theta": (4, 8), "delta": (0.5, 4)}
_NAMES = ("mean", "kurtosis", "skewness", "sd", *_BANDS, "spectral_entropy", "amplitude_entropy")
_BAND_SEGMENT = 512
_ENTROPY_SEGMENT = 256
_HISTOGRAM_BINS = 100


class Statistics(EegEncoder):
    """Ten values for each channel in turn: four moments, four band powers and two entropies, as TRI-DEP has them."""

    rate: float = Field(250, ge=64, le=2048)
    """The sampling rate to work at, in hertz."""
    band: tuple[float, float] = (0.5, 50)
    """The pass band in hertz."""
    window_seconds: float = Field(10, ge=1, le=120)
    """The length of a segment. Segments do not overlap."""

    def encode(self, windows: Windows) -> np.ndarray:
        values = np.full((*windows.usable.shape, len(_NAMES)), np.nan)
        if len(signals := windows.samples[windows.usable]):
            values[windows.usable] = np.column_stack(
                [*_moments(signals), *self._spectral(signals), _amplitude_entropy(signals)]
            )
        return values.reshape(len(values), -1)

    def dim_names(self, channels: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(f"{channel}.{name}" for channel in channels for name in _NAMES)

    def _spectral(self, signals: np.ndarray) -> list[np.ndarray]:
        frequencies, density = power_density(signals, self.rate, _BAND_SEGMENT)
        # These are sums over bins, and a recording shorter than a window can have fewer, wider ones.
        density *= min(_BAND_SEGMENT, round(self.window_seconds * self.rate)) / min(_BAND_SEGMENT, signals.shape[1])
        bands = [density[:, (frequencies >= low) & (frequencies <= high)].sum(axis=1) for low, high in _BANDS.values()]
        _, density = power_density(signals, self.rate, _ENTROPY_SEGMENT)
        return [*bands, _entropy(density / density.sum(axis=1, keepdims=True))]


def _moments(signals: np.ndarray) -> list[np.ndarray]:
    """Mean, excess kurtosis, skewness and standard deviation."""
    mean = signals.mean(axis=1, keepdims=True)
    centred = signals - mean
    squared = centred * centred
    variance, size = squared.mean(axis=1), signals.shape[1]
    kurtosis = np.vecdot(squared, squared) / size / variance**2 - 3
    return [mean[:, 0], kurtosis, np.vecdot(squared, centred) / size / variance**1.5, np.sqrt(variance)]


def _amplitude_entropy(signals: np.ndarray) -> np.ndarray:
    """The entropy of a density histogram's heights, which depends on the signal's scale."""
    low = signals.min(axis=1, keepdims=True)
    width = (signals.max(axis=1, keepdims=True) - low) / _HISTOGRAM_BINS
    bins = np.minimum(((signals - low) / width).astype(np.intp), _HISTOGRAM_BINS - 1)
    bins += np.arange(len(signals))[:, None] * _HISTOGRAM_BINS
    counts = np.bincount(bins.ravel(), minlength=len(signals) * _HISTOGRAM_BINS).reshape(len(signals), -1)
    return _entropy(counts / (signals.shape[1] * width))


def _entropy(shares: np.ndarray) -> np.ndarray:
    shares = shares + 1e-12
    return -np.vecdot(shares, np.log2(shares))
