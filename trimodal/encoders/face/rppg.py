"""From the colour of skin over time to a pulse wave, its rate and how far that can be trusted."""

import warnings
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

Method = Literal["pos", "chrom", "ica"]

BAND = 0.7, 3.3
"""Hertz: 42 to 198 beats a minute."""
_NOISE_FROM = 0.45
"""Power just below the band counts as noise too, or slow drift would pass for a slow pulse."""
_SLOWEST_FRAME_RATE = 8
_LONGEST_LOSS = 0.35
_BEAT_AND_A_HALF = 1.6
_PEAK_HALF_WIDTH = 0.15
_FAINTEST = 1e-6
_BLACK = 0.01
_LARGEST_BEAT_CHANGE = 0.3


def pulse_wave(times: np.ndarray, colours: np.ndarray, method: Method) -> tuple[np.ndarray, float] | None:
    """From frames x patches x RGB, the wave on an even clock and its rate. None for sparse frames or a flat colour."""
    if len(times) < 2 or np.diff(times).max() > _LONGEST_LOSS:
        return None
    rate = (len(times) - 1) / (times[-1] - times[0])
    if rate < _SLOWEST_FRAME_RATE:
        return None
    clock = np.linspace(times[0], times[-1], len(times))
    even = np.apply_along_axis(lambda series: np.interp(clock, times, series), 2, colours.T) + _BLACK
    tints = even[1] / even.sum(axis=0)
    even = even[:, tints.std(axis=1) > _FAINTEST]  # saturated patches and grey video have no colour to change
    if not even.size:
        return None
    return (_ica(even, rate) if method == "ica" else _band_passed(_projected(even, rate, method), rate)), rate


def _projected(colours: np.ndarray, rate: float, method: Method) -> np.ndarray:
    """POS (Wang et al. 2017) or CHROM (de Haan and Jeanne 2013) on short stretches, overlapped and added.

    Each patch and each stretch is scaled to the same strength, so that a glint or a jerk cannot drown the rest.
    """
    length = round(_BEAT_AND_A_HALF * rate)
    source = 1 + _band_passed(_relative(colours, rate), rate) if method == "chrom" else colours
    stretches = sliding_window_view(source, length, axis=2)
    red, green, blue = stretches / stretches.mean(axis=3, keepdims=True) - 1
    if method == "pos":
        first, second = green - blue, green + blue - 2 * red
    else:
        first, second = 3 * red - 2 * green, 1.5 * blue - 1.5 * red - green
    waves = _unit(_unit(_unit(first) + _unit(second)).mean(axis=0))
    places = (np.arange(len(waves))[:, None] + np.arange(length)).ravel()
    return np.bincount(places, waves.ravel()) / np.bincount(places)


def _unit(waves: np.ndarray) -> np.ndarray:
    return waves / np.maximum(np.sqrt(np.einsum("...t,...t", waves, waves)), 1e-9)[..., None]


def _ica(colours: np.ndarray, rate: float) -> np.ndarray:
    """Poh et al. (2010): of the independent components of the mean colour, the one with the clearest peak."""
    from sklearn.decomposition import FastICA
    from sklearn.exceptions import ConvergenceWarning

    patches = _band_passed(_relative(colours, rate), rate)
    mixed = (patches / patches.std(axis=(0, 2), keepdims=True)).mean(axis=1)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # noise has no such components
        components = FastICA(np.linalg.matrix_rank(mixed), random_state=0).fit_transform(mixed.T).T
    return max(components, key=lambda wave: np.nan_to_num(peak(wave, rate)[1], nan=-np.inf))


def _relative(colours: np.ndarray, rate: float) -> np.ndarray:
    """The change from the colour's moving average, as a proportion of it."""
    kernel = np.ones(round(_BEAT_AND_A_HALF * rate) | 1)
    sums = np.apply_along_axis(np.convolve, 2, colours, kernel, "same")
    return colours * np.convolve(np.ones(colours.shape[2]), kernel, "same") / sums - 1


def _band_passed(signals: np.ndarray, rate: float) -> np.ndarray:
    """Wider than `BAND`, so that noise does not gain a peak at the band's edge."""
    length = signals.shape[-1]
    hertz = np.fft.rfftfreq(2 * length, 1 / rate)
    gain = np.interp(hertz, [0.2, _NOISE_FROM, BAND[1] + 0.3, BAND[1] + 1.2], [0, 1, 1, 0])
    return np.fft.irfft(np.fft.rfft(signals, 2 * length) * gain)[..., :length]


def _spectrum(wave: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """Hertz, in steps of 0.1 beats a minute or less, and the power at each."""
    size = 2 ** int(np.ceil(np.log2(max(600 * rate, len(wave)))))
    edge = np.minimum(np.arange(len(wave)), np.arange(len(wave))[::-1]) / len(wave)
    taper = np.sin(np.pi / 2 * np.minimum(4 * edge, 1)) ** 2
    hertz, power = np.fft.rfftfreq(size, 1 / rate), np.abs(np.fft.rfft((wave - wave.mean()) * taper, size)) ** 2
    inside = (hertz >= _NOISE_FROM) & (hertz <= BAND[1])
    return hertz[inside], power[inside]


def peak(wave: np.ndarray, rate: float) -> tuple[float, float]:
    """Beats a minute, and decibels of power at that rate and its double over all the rest."""
    hertz, power = _spectrum(wave, rate)
    first = np.searchsorted(hertz, BAND[0])
    if (top := first + power[first:].argmax()) in (first, len(power) - 1):  # the slope of something outside the band
        return np.nan, np.nan
    pulse = np.minimum(np.abs(hertz - hertz[top]), np.abs(hertz - 2 * hertz[top])) <= _PEAK_HALF_WIDTH
    return 60 * hertz[top], 10 * np.log10(power[pulse].sum() / power[~pulse].sum())


def variability(wave: np.ndarray, rate: float, beats_a_minute: float) -> tuple[float, float]:
    """SDNN and RMSSD of the times between beats, in milliseconds. NaN if a beat seems missed or spurious."""
    from scipy.signal import find_peaks

    wave = wave if (wave**3).sum() >= 0 else -wave  # whichever way up, the sharper extreme is the beat
    peaks, _ = find_peaks(wave, distance=0.6 * rate * 60 / beats_a_minute, prominence=wave.std())
    before, top, after = wave[peaks - 1], wave[peaks], wave[peaks + 1]
    beats = (peaks + (before - after) / (2 * (before - 2 * top + after)))[1:-1] * 1000 / rate
    intervals = np.diff(beats)
    if len(intervals) < 3 or np.abs(np.diff(intervals)).max() > _LARGEST_BEAT_CHANGE * np.median(intervals):
        return np.nan, np.nan
    return intervals.std(ddof=1), np.sqrt(np.mean(np.diff(intervals) ** 2))
