"""Short-time spectra of windows, and the settings of encoders that work by band."""

from collections.abc import Iterator
from typing import Literal, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field, model_validator

from trimodal.encoders.eeg.base import EegEncoder
from trimodal.encoders.eeg.windows import Windows
from trimodal.media.speech.spectra import hann

SEGMENT_SECONDS = 2
NO_POWER = 1e-20


def segment_spectra(
    samples: np.ndarray, rate: float, size: int, mode: Literal["complex", "psd"], overlap: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies, and ... x frequencies x segments for Hann segments of the last axis, which overlap by half.

    The values are those of `scipy.signal.spectrogram`, which is slow to import.
    """
    from scipy.fft import rfft

    size = min(size, samples.shape[-1])
    segments = sliding_window_view(samples, size, axis=-1)[..., :: size - size // 2 if overlap else size, :]
    tapered = segments - segments.mean(axis=-1, keepdims=True)
    tapered *= hann(size) / np.sqrt(rate * hann(size) @ hann(size))
    spectra = rfft(tapered)
    if mode == "psd":
        spectra = np.square(spectra.real) + np.square(spectra.imag)
        spectra[..., 1 : (size + 1) // 2] *= 2  # for the negative frequencies
    return np.fft.rfftfreq(size, 1 / rate), spectra.mT


class Banded(EegEncoder):
    bands: dict[str, tuple[float, float]] = Field(
        {"delta": (1, 4), "theta": (4, 8), "alpha": (8, 13), "beta": (13, 30), "gamma": (30, 45)}, min_length=1
    )
    """In hertz, the upper edge excluded. A band that a file's sampling rate cannot hold is left unmeasured."""

    @model_validator(mode="after")
    def _bands_are_passed(self) -> Self:
        narrowest = 1 / min(SEGMENT_SECONDS, self.window_seconds)
        for name, (low, high) in self.bands.items():
            if not self.band[0] <= low <= high - narrowest <= self.band[1] - narrowest:
                raise ValueError(f"bands.{name} must lie within band = {list(self.band)} and span {narrowest:g} Hz")
        return self

    def band_bins(self, frequencies: np.ndarray, native_rate: float) -> Iterator[tuple[int, slice]]:
        """Each measurable band's position, and its part of the frequencies."""
        for position, (low, high) in enumerate(self.bands.values()):
            first, last = np.searchsorted(frequencies, (low, high))
            if high <= native_rate / 2 and first < last:
                yield position, slice(first, last)

    def band_signals(self, windows: Windows) -> Iterator[tuple[int, np.ndarray]]:
        """Each measurable band's position, and windows x channels x terms whose products sum to its covariance."""
        size = round(SEGMENT_SECONDS * self.rate)
        frequencies, spectra = segment_spectra(windows.samples, self.rate, size, "complex")
        spectra *= np.float32(np.sqrt(2 * frequencies[1] / spectra.shape[-1]))  # one-sided, and a mean over segments
        for position, bins in self.band_bins(frequencies, windows.native_rate):
            inside = np.ascontiguousarray(spectra[:, :, bins])
            yield position, inside.view(np.float32).reshape(*windows.usable.shape, -1)

    def power(self, windows: Windows) -> np.ndarray:
        """Windows x channels x bands, in squared microvolts."""
        power = np.full((*windows.usable.shape, len(self.bands)), np.nan)
        for position, terms in self.band_signals(windows):
            power[..., position] = np.vecdot(terms, terms) + NO_POWER
        power[~windows.usable] = np.nan
        return power
