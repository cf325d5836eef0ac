"""Short windows of speech, and for each the voice's embedding and its level on each audio channel."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from trimodal.media.base import runs
from trimodal.media.speakers.network import FRAME, STEP, WIDTH, embed, mel_powers
from trimodal.media.speech.audio import RATE, Audio, unbroken
from trimodal.media.speech.spectra import decibels

_FRAMES_A_SECOND = RATE // STEP
# In frames of 10 ms:
_WINDOW, _HOP = 160, 70
_SHORTEST_PAUSE, _SHORTEST_SPEECH, _MARGIN = 25, 15, 4
_NEIGHBOURHOOD = 150
_TRIED_FOR_PITCH, _FEWEST_PERIODIC = 24, 3
# In decibels:
_OVER_NOISE, _UNDER_NEARBY_PEAK, _UNDER_PEAK = 8, 30, 55
_LOUDER_CHANNEL, _LIVE_CHANNEL = 3, 12
_NETWORK_LEVEL = -24

_EMBEDDED_TOGETHER = 128
_NO_POWER = 1e-20
_STRETCH_SECONDS, _CUT_WITHIN_SECONDS = 60, 5
_PITCH_FRAME, _PITCH_LAGS, _PERIODIC = 640, slice(RATE // 400, RATE // 60), 0.57
_HARMONICS_HZ = (250, 3000)
"""Below this band, rumble and hum correlate with themselves at any lag."""


@dataclass(frozen=True, eq=False)
class Windows:
    """In order of time. Windows overlap, but each stands for its own part of the speech."""

    heard: np.ndarray
    """Windows x (start, end) seconds: what the network heard."""
    times: np.ndarray
    """Windows x (start, end) seconds: the part that each stands for."""
    embeddings: np.ndarray
    levels: np.ndarray
    """Windows x audio channels, in decibels; NaN for a channel that the file lacks at that time."""
    ranges: np.ndarray
    """Likewise, how far the level moves within the window."""
    extent: np.ndarray
    """Where the audio starts and ends, in seconds."""

    @property
    def seconds(self) -> np.ndarray:
        return self.times[:, 1] - self.times[:, 0]

    def __getitem__(self, chosen: np.ndarray) -> "Windows":
        by_window = self.heard, self.times, self.embeddings, self.levels, self.ranges
        heard, times, embeddings, levels, ranges = (values[chosen] for values in by_window)
        return Windows(heard, times, embeddings, levels, ranges, self.extent)


def speech_windows(audio: Iterable[Audio], embed_from: float) -> Windows:
    """From chunks of samples x channels, of which only a minute is held at a time.

    Under `embed_from` seconds of speech on one channel are spared the network, and their embeddings are zeros.
    """
    heard, times, by_channel = [np.empty((0, 2))], [np.empty((0, 2))], list[np.ndarray]()
    embeddings, waiting = list[np.ndarray](), list[np.ndarray]()
    extent = np.array([np.inf, 0])
    for stretch in unbroken(audio, _STRETCH_SECONDS, _CUT_WITHIN_SECONDS):
        extent[:] = min(extent[0], stretch.start), stretch.end
        for window, part, mels, level_and_range in _windows(stretch):
            heard.append(stretch.start + window / _FRAMES_A_SECOND)
            times.append(stretch.start + part / _FRAMES_A_SECOND)
            by_channel.append(level_and_range)
            waiting.append(mels)
            if len(waiting) == _EMBEDDED_TOGETHER:
                embeddings.append(embed(waiting))
                waiting = []
    parts = np.vstack(times)
    levels, ranges = np.full((2, len(parts), max((len(level) for level, _ in by_channel), default=1)), np.nan)
    for at, (level, moves) in enumerate(by_channel):
        levels[at, : len(level)], ranges[at, : len(level)] = level, moves
    needed = embeddings or np.diff(parts).sum() >= embed_from or len(set(loudest_channels(levels))) > 1
    embeddings.append(embed(waiting) if waiting and needed else np.zeros((len(waiting), WIDTH), np.float32))
    return Windows(np.vstack(heard), parts, np.vstack(embeddings), levels, ranges, extent)


def _windows(stretch: Audio) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
    """Each window's frames, its part's, its mel powers at the network's level, and each channel's level and range."""
    if len(stretch.samples) < _PITCH_FRAME + _SHORTEST_SPEECH * STEP:
        return
    channels = stretch.samples - stretch.samples.mean(axis=0)
    samples = channels.mean(axis=1)
    frames = sliding_window_view(samples, FRAME)[::STEP]
    mels = mel_powers(frames)
    levels = decibels(mels[:, 1:32].sum(axis=1), _NO_POWER)
    steps = channels[: len(frames) * STEP].reshape(len(frames), STEP, -1)
    powers = np.einsum("fsc,fsc->fc", steps, steps) / STEP
    mixed = np.einsum("fs,fs->f", frames, frames) / FRAME
    for run in _loud_runs(levels):
        if _is_voiced(samples, levels, *run):
            for window, part in zip(*_cut(*run, levels), strict=True):
                gain = 10 ** (_NETWORK_LEVEL / 10) / mixed[slice(*window)].mean()
                level = decibels(powers[slice(*part)].mean(axis=0), _NO_POWER)
                moves = np.ptp(decibels(powers[slice(*window)], _NO_POWER), axis=0)
                yield window, part, mels[slice(*window)] * gain, np.stack([level, moves])


def _loud_runs(levels: np.ndarray) -> list[tuple[int, int]]:
    """Frames that stand out from the noise nearby. The limits are local, as one speaker is often much fainter."""
    smooth = np.median(_around(levels, 2), axis=1)
    noise, peak = _around(smooth, _NEIGHBOURHOOD).min(axis=1), _around(smooth, _NEIGHBOURHOOD).max(axis=1)
    loud = (smooth > noise + _OVER_NOISE) & (smooth > peak - _UNDER_NEARBY_PEAK) & (smooth > smooth.max() - _UNDER_PEAK)
    joined: list[tuple[int, int]] = []
    for start, end in runs(loud).tolist():
        if joined and start - joined[-1][1] < _SHORTEST_PAUSE:
            start = joined.pop()[0]
        joined.append((start, end))
    lasting = [(start, end) for start, end in joined if end - start >= _SHORTEST_SPEECH]
    return [(max(start - _MARGIN, 0), min(end + _MARGIN, len(levels))) for start, end in lasting]


def _around(values: np.ndarray, reach: int) -> np.ndarray:
    return sliding_window_view(np.pad(values, reach, mode="edge"), 2 * reach + 1)


def _is_voiced(samples: np.ndarray, levels: np.ndarray, start: int, end: int) -> bool:
    """Whether some of the run's loudest frames have a pitch, which breaths, knocks and rustling lack."""
    frames = sliding_window_view(samples, _PITCH_FRAME)[::STEP][start:end]
    loudest = frames[np.argsort(levels[start : start + len(frames)])[-_TRIED_FOR_PITCH:]]
    power = np.abs(np.fft.rfft(loudest, 2 * _PITCH_FRAME)) ** 2
    hertz = np.fft.rfftfreq(2 * _PITCH_FRAME, 1 / RATE)
    power[:, (hertz < _HARMONICS_HZ[0]) | (hertz > _HARMONICS_HZ[1])] = 0
    correlation = np.fft.irfft(power)
    peaks = correlation[:, _PITCH_LAGS].max(axis=1)
    return int(np.count_nonzero(peaks > _PERIODIC * correlation[:, 0])) >= _FEWEST_PERIODIC


def _cut(start: int, end: int, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Even windows over a run, and the part that each stands for. Parts meet where it is quietest."""
    count = 1 + max(0, round((end - start - _WINDOW) / _HOP + 0.25))
    if count == 1:
        return np.array([[start, end]]), np.array([[start, end]])
    starts = np.linspace(start, end - _WINDOW, count).astype(int)
    centres = starts + _WINDOW // 2
    borders = [
        start,
        *(low + 1 + np.argmin(levels[low + 1 : high]) for low, high in sliding_window_view(centres, 2)),
        end,
    ]
    return np.c_[starts, starts + _WINDOW], sliding_window_view(np.array(borders), 2)


def loudest_channels(levels: np.ndarray) -> np.ndarray:
    """For each window, the audio channel that is clearly the loudest, counted from 1; 0 where none is."""
    if levels.shape[1] < 2:
        return np.zeros(len(levels), int)
    ranked = -np.sort(-levels, axis=1)  # NaN comes last
    return np.where(ranked[:, 0] - ranked[:, 1] >= _LOUDER_CHANNEL, (levels == ranked[:, :1]).argmax(axis=1) + 1, 0)


def at_equal_gains(windows: Windows) -> np.ndarray:
    """The levels as if every microphone were turned up alike. A channel that holds only steady noise is NaN."""
    balanced = np.full_like(windows.levels, np.nan)
    if (live := np.median(windows.ranges, axis=0) >= _LIVE_CHANNEL).any():
        relative = windows.levels[:, live] - windows.levels[:, live].mean(axis=1, keepdims=True)
        balanced[:, live] = relative - np.percentile(relative, (5, 95), axis=0).mean(axis=0)
    return balanced
