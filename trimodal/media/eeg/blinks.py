"""Removing blinks with an ICA of the recording itself. The signal between blinks stays as it is."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from trimodal.media.eeg.butterworth import forward_and_backward
from trimodal.media.eeg.chunks import EegChunk
from trimodal.media.eeg.ica import component_following
from trimodal.worker import heartbeat

_FEWEST_CHANNELS = 8
_SHORTEST_SECONDS = 20
_FEWEST_BLINKS = 2
_LEFT = ("Fp1", "Fpz", "AF7", "AF3", "AFz")
_RIGHT = ("Fp2", "Fpz", "AF8", "AF4", "AFz")
_BLOCK_VALUES = 2**22
_BLOCK_SECONDS = (30, 300)
_WORKING_RATE = 100
_BAND = (1, 15)
_SOUND_BETWEEN = (0.02, 8)
_BLINK_MICROVOLTS = 40
_BLINK_DEVIATIONS = 5
_REBOUND_DEVIATIONS = 4
_MOST_FITTED_SAMPLES = 4000
_LEAST_CORRELATION = 0.7
_MARGIN_SECONDS = 0.3
_TAPER_SECONDS = 0.1


@dataclass(frozen=True)
class _Component:
    weights: np.ndarray
    """They give its time course from the channels."""
    pattern: np.ndarray
    """What it adds to each channel."""


def without_blinks(chunks: Iterable[EegChunk]) -> Iterator[EegChunk]:
    """Works on blocks of some minutes. A block with too few blinks to fit on uses the last component that was found."""
    component = None
    for block in _blocks(chunks):
        if _can_show_blinks(block[0][0].names):
            heartbeat()
            view = _View(block)
            component = view.fit() or component
            if component is not None and view.rows:
                block = view.corrected(component)
        for stretch in block:
            yield from stretch


def _can_show_blinks(names: Sequence[str]) -> bool:
    return len(names) >= _FEWEST_CHANNELS and any(_over_the_eye(name, _LEFT + _RIGHT) for name in names)


def _over_the_eye(name: str, sites: Sequence[str]) -> bool:
    return name.partition("-")[0] in sites


def _blocks(chunks: Iterable[EegChunk]) -> Iterator[list[list[EegChunk]]]:
    """The chunks of each block, grouped into unbroken stretches."""
    block: list[list[EegChunk]] = []
    values, seconds = 0, 0.0
    for chunk in chunks:
        if chunk.after_break or not block:
            block.append([])
        block[-1].append(chunk)
        values, seconds = values + chunk.samples.size, seconds + chunk.samples.shape[1] / chunk.rate
        if seconds >= _BLOCK_SECONDS[0 if values >= _BLOCK_VALUES else 1]:
            yield block
            block, values, seconds = [], 0, 0.0
    if block:
        yield block


class _View:
    """A block in the band of blinks and at a low rate, each stretch filtered apart from the others."""

    def __init__(self, block: list[list[EegChunk]]) -> None:
        self._block, self._first = block, block[0][0]
        self._step = max(int(self._first.rate // _WORKING_RATE), 1)
        self._rate = self._first.rate / self._step
        pieces = [forward_and_backward(_decimated(_joined(one), self._step), self._rate, 2, _BAND) for one in block]
        self._edges = np.cumsum([0, *(piece.shape[1] for piece in pieces)])
        self._samples = np.hstack(pieces)
        self.rows = self._sound_rows()
        self._eyes = self._over_both_eyes(self._samples) if self.rows else np.empty(0)

    def _sound_rows(self) -> list[int]:
        """The channels that are neither dead nor loose; none if they are too few to show blinks."""
        if self._samples.shape[1] < self._rate:
            return []
        names, spread = self._first.names, np.median(np.abs(self._samples[:, ::4]), axis=1)
        live = spread > 1e-6 * spread.max()
        low, high = np.multiply(_SOUND_BETWEEN, np.median(spread[live]) if live.any() else np.inf)
        rows = [row for row, name in enumerate(names) if low < spread[row] < high or name == self._first.reference]
        return rows if _can_show_blinks([names[row] for row in rows]) else []

    def _over_both_eyes(self, samples: np.ndarray) -> np.ndarray:
        """What both sides of the forehead show against the median channel. A popping electrode shows on one."""
        names = self._first.names
        sides = [[row for row in self.rows if _over_the_eye(names[row], sites)] for sites in (_LEFT, _RIGHT)]
        median = np.median(samples[self.rows], axis=0)
        both = np.array([samples[rows].mean(axis=0) - median for rows in sides if rows])
        return np.maximum(both.min(axis=0), 0) + np.minimum(both.max(axis=0), 0)

    def _between_blinks(self, course: np.ndarray) -> float:
        """The RMS of its quieter half-seconds, which even a blink every second leaves."""
        size = round(self._rate / 2)
        pieces = course[: len(course) // size * size].reshape(-1, size)
        return float(np.sqrt(np.quantile(np.mean(pieces**2, axis=1), 0.25))) or np.inf

    def fit(self) -> _Component | None:
        if not self.rows or self._edges[-1] < _SHORTEST_SECONDS * self._rate:
            return None
        floor = _BLINK_MICROVOLTS if self._first.calibrated else 0
        height = max(_BLINK_DEVIATIONS * self._between_blinks(self._eyes), floor)
        high = np.flatnonzero(np.abs(self._eyes) >= height)
        if not len(high) or np.ptp(high) < self._rate / 2:  # no room for two blinks, which spares a slow import
            return None
        from scipy.signal import find_peaks

        peaks, _ = find_peaks(np.abs(self._eyes), height, distance=self._rate / 2)
        if len(peaks) < _FEWEST_BLINKS:
            return None
        samples = self._samples[self.rows]
        extreme = np.abs(samples).max(axis=0)
        step = max(int(self._rate // 50), len(extreme) // _MOST_FITTED_SAMPLES, 1)
        kept = np.flatnonzero(extreme <= 3 * np.median(extreme[peaks]))[::step]  # without movements far above blinks
        if (found := component_following(self._eyes[kept], samples[:, kept], _LEAST_CORRELATION)) is None:
            return None
        weights, pattern = found
        strongest = self._first.names[self.rows[np.abs(pattern - np.median(pattern)).argmax()]]
        if not _over_the_eye(strongest, _LEFT + _RIGHT):
            return None
        whole = np.zeros((2, len(self._samples)))
        whole[:, self.rows] = weights, pattern
        return _Component(*whole)

    def corrected(self, component: _Component) -> list[list[EegChunk]]:
        from scipy.ndimage import find_objects, label, maximum_filter1d

        course = component.weights @ self._samples
        # A fault of one electrode also moves the component, but does not show over both eyes as it predicts.
        predicted = course * self._over_both_eyes(component.pattern[:, None])
        size = np.abs(course) / self._between_blinks(course)
        blinking = (size > _BLINK_DEVIATIONS) & (self._eyes * predicted > predicted**2 / 2)
        moving = size > _REBOUND_DEVIATIONS
        block = []
        for stretch, start, stop in zip(self._block, self._edges, self._edges[1:], strict=False):
            near = maximum_filter1d(moving[start:stop], 2 * round(_MARGIN_SECONDS * self._rate) + 1)
            found = [one for (one,) in find_objects(label(near)[0]) if blinking[start:stop][one].any()]
            spans = [(one.start * self._step, one.stop * self._step) for one in found]
            block.append(_subtracted(stretch, component, spans) if spans else stretch)
        return block


def _subtracted(stretch: list[EegChunk], component: _Component, spans: list[tuple[int, int]]) -> list[EegChunk]:
    """Takes out the component's whole deflection from its level on either side, so that offsets and drift stay."""
    samples, rate, first = np.hstack([chunk.samples for chunk in stretch]), stretch[0].rate, stretch[0].first
    course = forward_and_backward(component.weights @ samples, rate, 4, _BAND[1])
    for start, stop in spans:
        blink = course[start:stop]
        at, edge = np.arange(len(blink)), max(min(round(_TAPER_SECONDS * rate), len(blink) // 3), 1)
        level = np.interp(at, [edge / 2, len(blink) - edge / 2], [blink[:edge].mean(), blink[-edge:].mean()])
        taper = np.sin(np.pi / 2 * np.minimum(np.minimum(at, at[::-1]) / edge, 1)) ** 2
        moving = np.ptp(samples[:, start:stop], axis=1) > 0  # a channel that has dropped out must stay still
        samples[moving, start:stop] -= np.outer(component.pattern[moving], (blink - level) * taper)
    return [
        replace(
            chunk,
            samples=samples[:, chunk.first - first : chunk.stop - first],
            blinks=tuple(
                ((first + start) / rate, (first + stop) / rate)
                for start, stop in spans
                if chunk.first <= first + start < chunk.stop
            ),
        )
        for chunk in stretch
    ]


def _joined(stretch: list[EegChunk]) -> np.ndarray:
    return np.hstack([chunk.samples for chunk in stretch]) if len(stretch) > 1 else stretch[0].samples


def _decimated(samples: np.ndarray, step: int) -> np.ndarray:
    """Means of `step` samples. At the working rate, mains and its harmonics stay out of the band of blinks."""
    if step == 1:
        return samples
    length = samples.shape[1] // step
    return samples[:, : length * step].reshape(len(samples), length, step) @ np.full(step, 1 / step)
