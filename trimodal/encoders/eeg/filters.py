"""Zero-phase filtering, by MNE's filters or a Butterworth, in the transform that measures the mains power."""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from math import ceil
from typing import Literal

import numpy as np

from trimodal.media.eeg.butterworth import response

_ORDER = 4
_MAINS = (50, 60)
_BLOCK_SECONDS = {"butterworth": 120, "fir": 900}
_BLOCK_VALUES = 2**24


@dataclass(frozen=True)
class Filter:
    native_rate: float
    rate: float
    band: tuple[float, float]
    notch: tuple[float, ...]
    design: Literal["butterworth", "fir"]

    @property
    def ratio(self) -> Fraction:
        return Fraction(self.rate / self.native_rate).limit_denominator(4096)

    @property
    def margin(self) -> int:
        """Native samples, on each side of a stretch, beyond which the filter's response has died away."""
        step = self.ratio.denominator
        return ceil(max(4 / self.band[0], 8) * self.native_rate / step) * step

    def block_seconds(self, channels: int) -> float:
        """How much to filter at once. MNE's resampler gets most recordings whole, so that its result is reproduced."""
        return min(_BLOCK_SECONDS[self.design], _BLOCK_VALUES / (channels * self.native_rate))

    def apply(self, samples: np.ndarray, start: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """`count` output samples from native position `start` on, and the proportion of mains in each channel's power.

        What `samples` holds of the margins is used. Beyond that the signal is mirrored.
        """
        from scipy import fft

        if self.design == "fir" and self.ratio != 1:
            from mne.filter import resample

            # MNE's resampler shifts the signal by a fraction of a sample, and pretrained networks notice even that.
            resampled = resample(samples.astype(float), self.rate, self.native_rate, npad="auto", verbose="error")
            at_rate = replace(self, native_rate=self.rate)
            return at_rate.apply(resampled.astype(np.float32), round(start * self.ratio), count)
        # MNE mirrors through the end point, which turns hum there into a step. Mirroring in time alone does not.
        mirror: Literal["odd", "even"] = "odd" if self.design == "fir" else "even"
        ratio, margin = self.ratio, self.margin
        periods = fft.next_fast_len(ceil((count / ratio + 2 * margin) / ratio.denominator), real=True)
        size, new_size, skipped = periods * ratio.denominator, periods * ratio.numerator, int(margin * ratio)
        bins = min(size, new_size) // 2 + 1
        frequencies = np.arange(bins) * self.native_rate / size
        near_mains = np.any([np.abs(frequencies - hertz) <= 1 for hertz in _MAINS], axis=0)
        in_band = near_mains | ((frequencies >= 1) & (frequencies <= 45))
        weights, ramp = np.array([near_mains, in_band], np.float32), np.linspace(0, 1, size, dtype=np.float32)
        kept = samples[:, max(start - margin, 0) : start - margin + size]
        before = max(margin - start, 0)
        padded = np.pad(kept, ((0, 0), (before, size - before - kept.shape[1])), "reflect", reflect_type=mirror)
        # The transform is circular: taking out the line between the ends leaves no step where they meet.
        padded -= padded[:, :1] + (padded[:, -1:] - padded[:, :1]) * ramp
        spectrum = fft.rfft(padded)[:, :bins]
        mains, total = weights @ (np.abs(spectrum) ** 2).T
        gain = (_fir if self.design == "fir" else _butterworth)(self, new_size)
        filtered = fft.irfft(spectrum * (gain[:bins] * np.float32(ratio)), new_size)
        return filtered[:, skipped : skipped + count], mains / (total + 1e-30)

    @property
    def notches(self) -> list[float]:
        return [frequency for frequency in self.notch if frequency + 1 < self.rate / 2]


def _fir(design: Filter, size: int) -> np.ndarray:
    """The gain of MNE's filters at each frequency of a transform of `size` samples."""
    taps = _impulse_response(design)
    return np.fft.rfft(np.roll(np.pad(taps, (0, size - len(taps))), -design.margin)).real.astype(np.float32)


@lru_cache(maxsize=8)
def _impulse_response(design: Filter) -> np.ndarray:
    from mne.filter import filter_data, notch_filter

    impulse = np.zeros(2 * design.margin)
    impulse[design.margin] = 1
    taps = filter_data(impulse, design.rate, *design.band, verbose="error")
    return notch_filter(taps, design.rate, design.notches, verbose="error") if design.notches else taps


@lru_cache(maxsize=32)  # the epochs of a recording all need the same
def _butterworth(design: Filter, size: int) -> np.ndarray:
    """The gain at each frequency of a transform of `size` output samples, whatever the file's rate."""
    one_way = response(size, design.rate, _ORDER, design.band)
    for hertz in design.notches:
        one_way = one_way * response(size, design.rate, _ORDER, (hertz - 1, hertz + 1), stop=True)
    return np.square(np.abs(one_way)).astype(np.float32)  # forward and backward
