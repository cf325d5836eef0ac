"""Coherence and the weighted phase lag index between pairs of channels."""

from itertools import combinations
from zlib import crc32

import numpy as np

from trimodal.encoders.eeg.base import WholeRecordingEncoder
from trimodal.encoders.eeg.spectra import SEGMENT_SECONDS, Banded, segment_spectra
from trimodal.encoders.eeg.windows import CHANNEL_SETS, Windows
from trimodal.errors import UnusableError

_MEASURES = ("coherence", "wpli")
_MOST_CHANNELS = 24
_FEWEST_STANDARD_SITES = 8


class Connectivity(Banded, WholeRecordingEncoder):
    """Magnitude-squared coherence and the weighted phase lag index (wPLI) of each pair of channels, in each band.

    With `channels = "auto"`, a cap of more than 24 channels gives the pairs of its 10-20 sites, or else of 24 channels.
    """

    debiased: bool = True
    """Take out what chance adds, which grows as a recording gets shorter or loses windows. This squares the wPLI, and
    both measures can fall a little below zero."""

    def why_inapplicable(self, channels: int, rate: float) -> str | None:
        return "it has one channel, and connectivity needs two" if channels < 2 else None

    def encode(self, windows: Windows) -> np.ndarray:
        """Eight sums x frequencies x pairs. Segments do not overlap, since the debiasing takes them as independent."""
        rows = self._paired_rows(windows.names)
        size = self._segment_size(windows)
        frequencies, spectra = segment_spectra(windows.samples[:, rows], self.rate, size, "complex", overlap=False)
        needed = np.searchsorted(frequencies, max(high for _, high in self.bands.values()))
        usable = np.repeat(windows.usable[:, rows].T, spectra.shape[-1], axis=1).astype(float)
        # Channels x segments x frequencies. What is not usable is zero, and so adds nothing to a product.
        spectra = spectra[:, :, :needed].transpose(1, 0, 3, 2).reshape(*usable.shape, needed)
        lags = _lag_sums(spectra.real.copy(), spectra.imag.copy())
        spectra = spectra.transpose(2, 0, 1).astype(complex, order="C")
        power = spectra.real**2 + spectra.imag**2
        one, other = np.triu_indices(len(rows), 1)
        cross, shared_power = (spectra @ spectra.conj().mT)[:, one, other], power @ usable.T
        return np.stack(
            [
                np.broadcast_to((usable @ usable.T)[one, other], cross.shape),
                cross.real,
                cross.imag,
                shared_power[:, one, other],
                shared_power[:, other, one],
                (power @ power.mT)[:, one, other],
                *lags,
            ]
        )

    def estimate(self, sums: np.ndarray, like: Windows) -> np.ndarray:
        segments, real, lag, one_power, other_power, own_products, squared_lag, absolute_lag = sums
        if self.debiased:  # without each segment's product with itself, as in Vinck et al. 2011
            coherence = _ratio(real**2 + lag**2 - own_products, one_power * other_power - own_products)
            wpli = _ratio(lag**2 - squared_lag, absolute_lag**2 - squared_lag)
        else:
            coherence, wpli = _ratio(real**2 + lag**2, one_power * other_power), _ratio(np.abs(lag), absolute_lag)
        frequencies = np.fft.rfftfreq(self._segment_size(like), 1 / self.rate)
        values = np.full((sums.shape[2], len(_MEASURES), len(self.bands)), np.nan)
        for position, bins in self.band_bins(frequencies, like.native_rate):
            values[..., position] = np.column_stack([coherence[bins].mean(axis=0), wpli[bins].mean(axis=0)])
        if not segments.any():
            raise UnusableError("no two of its channels are usable at the same time")
        values[~self.enough(segments[0] * self._segment_size(like) / self.rate)] = np.nan
        if np.isnan(values).all():
            raise UnusableError("its sampling rate or its length is too low for any band of connectivity")
        return values.ravel()

    def dim_names(self, channels: tuple[str, ...]) -> tuple[str, ...]:
        pairs = ["*".join(sorted(pair)) for pair in combinations((channels[r] for r in self._paired_rows(channels)), 2)]
        return tuple(f"{pair}.{band}_{measure}" for pair in pairs for measure in _MEASURES for band in self.bands)

    def _segment_size(self, windows: Windows) -> int:
        """Even a single window must give two segments, since any two signals are coherent in one."""
        return min(round(SEGMENT_SECONDS * self.rate), windows.samples.shape[-1] // 2)

    def _paired_rows(self, names: tuple[str, ...]) -> list[int]:
        rows = list(range(len(names)))
        if self.channels != "auto" or len(names) <= _MOST_CHANNELS:
            return rows
        standard = [row for row in rows if names[row] in CHANNEL_SETS["10-20"]]
        if len(standard) >= _FEWEST_STANDARD_SITES:
            return standard
        # A choice by checksum is spread over the cap, and a file that lacks one channel keeps the others.
        return sorted(sorted(rows, key=lambda row: crc32(names[row].encode()))[:_MOST_CHANNELS])


def _lag_sums(real: np.ndarray, imaginary: np.ndarray) -> np.ndarray:
    """Sums over segments of the cross-spectra's squared and absolute imaginary parts, as 2 x frequencies x pairs."""
    sums = []
    for row in range(len(real) - 1):
        lag = imaginary[row] * real[row + 1 :]
        lag -= real[row] * imaginary[row + 1 :]
        lag = np.abs(lag, dtype=float)
        sums.append([np.einsum("psf,psf->fp", lag, lag), np.einsum("psf->fp", lag)])
    return np.concatenate(sums, axis=2)


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Channels that are exactly in phase have no lag to weigh, and their wPLI is 0 by definition."""
    return np.divide(numerator, denominator, out=np.zeros_like(numerator), where=denominator > 0)
