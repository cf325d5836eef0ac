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
_FAINTEST = 2e-5
_LARGEST_BEAT_CHANGE = 0.3


def heart_rate(times: np.ndarray, colours: np.ndarray, method: Method) -> tuple[float, float]:
    """The `peak` of frames x mean RGB. NaN if there is none."""
    if (found := pulse_wave(times, colours, method)) is None:
        return np.nan, np.nan
    return peak(*found)


def pulse_wave(times: np.ndarray, colours: np.ndarray, method: Method) -> tuple[np.ndarray, float] | None:
    """The wave on an even clock, and that clock's rate. None if frames are too sparse, or the colour is flat."""
    if len(times) < 2 or np.diff(times).max() > _LONGEST_LOSS or colours.min() <= 0:
        return None
    rate = (len(times) - 1) / (times[-1] - times[0])
    if rate < _SLOWEST_FRAME_RATE:
        return None
    clock = np.linspace(times[0], times[-1], len(times))
    even = np.stack([np.interp(clock, times, channel) for channel in colours.T])
    if (chrominance := _pos(even, rate)).std() < _FAINTEST:  # as in grey video, where only brightness changes
        return None
    return _band_passed(chrominance, rate) if method == "pos" else {"chrom": _chrom, "ica": _ica}[method](
        even, rate
    ), rate


def _pos(colours: np.ndarray, rate: float) -> np.ndarray:
    """Wang et al. (2017): project short stretches on the plane orthogonal to the skin's tone, and overlap them."""
    length = round(_BEAT_AND_A_HALF * rate)
    stretches = sliding_window_view(colours, length, axis=1)
    red, green, blue = stretches / stretches.mean(axis=2, keepdims=True)
    waves = _tuned_sum(green - blue, green + blue - 2 * red)
    places = (np.arange(len(waves))[:, None] + np.arange(length)).ravel()
    return np.bincount(places, waves.ravel()) / np.bincount(places)


def _chrom(colours: np.ndarray, rate: float) -> np.ndarray:
    """De Haan and Jeanne (2013): the difference of two chrominance signals, in which motion cancels."""
    red, green, blue = _band_passed(_relative(colours, rate), rate)
    return _tuned_sum(3 * red - 2 * green, 1.5 * blue - 1.5 * red - green)


def _ica(colours: np.ndarray, rate: float) -> np.ndarray:
    """Poh et al. (2010): the independent component with the clearest peak."""
    from sklearn.decomposition import FastICA
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # noise has no such components
        components = FastICA(random_state=0).fit_transform(_band_passed(_relative(colours, rate), rate).T).T
    return max(components, key=lambda wave: np.nan_to_num(peak(wave, rate)[1], nan=-np.inf))


def _tuned_sum(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    ratio = first.std(axis=-1, keepdims=True) / np.maximum(second.std(axis=-1, keepdims=True), 1e-12)
    return first + ratio * (second - second.mean(axis=-1, keepdims=True))


def _relative(colours: np.ndarray, rate: float) -> np.ndarray:
    kernel = np.ones(round(_BEAT_AND_A_HALF * rate) | 1)
    local = np.stack([np.convolve(channel, kernel, "same") for channel in colours])
    return colours * np.convolve(np.ones(colours.shape[1]), kernel, "same") / local - 1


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
