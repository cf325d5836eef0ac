"""Scalp channels of any EEG recording, checked and in microvolts."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import ClassVar, Literal

import numpy as np
from pydantic import PositiveFloat

from trimodal.errors import UnusableError
from trimodal.media.base import Decoder, Request
from trimodal.media.eeg.chunks import EegChunk
from trimodal.media.eeg.formats import Recording, open_recording
from trimodal.records import Source, Spans

_CHUNK_VALUES = 2**20
_PROBED_CHUNKS = 4
_SHORTEST_SECONDS = 1
_LONGEST_HOURS = 24
_LOWEST_RATE = 40
_MOST_VALUES_A_SECOND = 1_500_000
_EXCERPTS = 12
_PLAUSIBLE_MICROVOLTS = (0.2, 1000.0)
_ONLY_A_WRONG_UNIT_BEYOND = (0.05, 3000.0)


class EegDecoder(Decoder):
    """Reads whatever MNE reads, and MODMA's two formats. Each encoder filters and references for itself."""

    thread_safe: ClassVar[bool] = False  # MNE's warning filters and log level belong to the whole process

    gain: PositiveFloat | Literal["auto", "unknown"] = "auto"
    """Multiplies the signal into microvolts, where files state a wrong unit or none. `auto` keeps to the file's unit
    unless no EEG could have that amplitude. `unknown` takes any amplitude."""
    rename: dict[str, str] = {}
    """Sites for channels whose labels name none, such as `{A1 = "Cz"}`. An empty name drops the channel."""

    def stream(self, source: Source, request: Request) -> Iterator[EegChunk]:
        with open_recording(source, self.rename) as recording:
            scalp = self._scalp(recording, source.spans)
            if scalp.remark:
                request.remarks.append(scalp.remark)
            yield from request.degraded("eeg", scalp.chunks())

    def probe(self, source: Source) -> float | None:
        return self.examine(source)[0]

    def examine(self, source: Source) -> tuple[float, str]:
        with open_recording(source, self.rename) as recording:
            scalp = self._scalp(recording, source.spans)
            deque(islice(scalp.chunks(), _PROBED_CHUNKS), maxlen=0)  # reading finds NaN
            return scalp.seconds, scalp.remark

    def _scalp(self, recording: Recording, spans: Spans | None) -> "_Scalp":
        _check_size(recording)
        stated = 1.0 if recording.calibrated else None
        gain = None if self.gain == "unknown" else stated if self.gain == "auto" else self.gain
        scalp = _Scalp(recording, _sample_ranges(recording, spans), gain)
        scalp.check_signal(fix_unit=self.gain == "auto")
        return scalp


@dataclass
class _Scalp:
    recording: Recording
    ranges: list[tuple[int, int]]
    gain: float | None
    reference: str | None = None
    """HydroCel nets record against Cz, and store it as zeros."""
    amplitude: float = 0.0
    remark: str = ""

    @property
    def seconds(self) -> float:
        return sum(stop - start for start, stop in self.ranges) / self.recording.rate

    def read(self, start: int, stop: int) -> np.ndarray:
        samples = self.recording.read(start, stop)
        broken = [
            name
            for name, total in zip(self.recording.names, samples.sum(axis=1), strict=True)
            if not np.isfinite(total)
        ]
        if broken:
            raise UnusableError(f"it holds NaN or infinite samples in {', '.join(broken[:5])}")
        return samples if self.gain in (None, 1) else samples * self.gain

    def check_signal(self, fix_unit: bool) -> None:
        """Look at seconds spread over the recording for a flat signal, a wrong unit and a stored reference."""
        size = int(self.recording.rate)
        starts = np.concatenate([np.arange(start, stop - size + 1, size) for start, stop in self.ranges])
        if not len(starts):
            raise UnusableError(f"it is too short: {self.seconds:.2g} s, where EEG needs {_SHORTEST_SECONDS} s on end")
        chosen = np.unique(starts[np.linspace(0, len(starts) - 1, _EXCERPTS).astype(int)])
        excerpts = np.stack([self.read(start, start + size) for start in chosen.tolist()])
        live = np.ptp(excerpts, axis=2) > 0
        if not live.any():
            raise UnusableError("it is flat: every scalp channel is constant")
        if self.gain is not None:
            self._check_unit(excerpts[live], self.gain, fix_unit)
        flat = np.array(self.recording.names)[~live.any(axis=0)]
        self.reference = "Cz" if self.recording.hydrocel and "Cz" in flat else None

    def _check_unit(self, excerpts: np.ndarray, gain: float, fix: bool) -> None:
        found, (low, high) = _amplitude(excerpts, self.recording.rate), _PLAUSIBLE_MICROVOLTS
        if found <= 1e-9 * np.abs(excerpts).max():
            raise UnusableError("it is flat: it holds no signal between 2 and 40 Hz")
        if low <= found <= high:
            self.amplitude = found
            return
        factor = 1000.0 ** -np.floor(np.log10(found / low) / 3)
        fault = f"its units are implausible: the typical amplitude is {found:.2g} µV, where EEG has {low:g} to {high:g}"
        if not fix or _ONLY_A_WRONG_UNIT_BEYOND[0] < found < _ONLY_A_WRONG_UNIT_BEYOND[1]:
            raise UnusableError(
                f"{fault}. If the files state the wrong unit, use --set media.eeg.gain={gain * factor:g}"
            )
        self.gain, self.amplitude = factor, found * factor
        self.remark = f"{fault}. It is multiplied by {factor:g}; media.eeg.gain sets another factor"

    def chunks(self) -> Iterator[EegChunk]:
        names, rate = self.recording.names, self.recording.rate
        step = _CHUNK_VALUES // len(names)
        for start, stop in self.ranges:
            for first in range(start, stop, step):
                samples = self.read(first, min(first + step, stop))
                yield EegChunk(samples, rate, first, names, self.gain is not None, self.reference, self.amplitude)


def _check_size(recording: Recording) -> None:
    channels = len(recording.names)
    if not recording.rate >= _LOWEST_RATE:
        raise UnusableError(f"its sampling rate, {recording.rate:g} Hz, is below the {_LOWEST_RATE} Hz that EEG needs")
    if recording.rate * channels > _MOST_VALUES_A_SECOND:
        raise UnusableError(
            f"{channels} channels at {recording.rate:g} Hz exceed {_MOST_VALUES_A_SECOND:,} values a second; resample"
        )


def _sample_ranges(recording: Recording, spans: Spans | None) -> list[tuple[int, int]]:
    rate, seconds = recording.rate, recording.length / recording.rate
    if not recording.length:
        raise UnusableError("it holds no samples")
    wanted = [(0, seconds)] if spans is None else spans
    ranges = [
        (round(max(start, 0) * rate), round(min(end, seconds) * rate)) for start, end in wanted if start < seconds
    ]
    if not ranges:
        raise UnusableError(f"it ends at {seconds:g} s, before the span that is asked for")
    if sum(stop - start for start, stop in ranges) / rate > _LONGEST_HOURS * 3600:
        raise UnusableError(f"it is longer than {_LONGEST_HOURS} hours; give a start and an end")
    return ranges


def _amplitude(excerpts: np.ndarray, rate: float) -> float:
    """The median RMS between 2 and 40 Hz, which offsets, drift and mains do not reach."""
    size = excerpts.shape[1]
    taper = np.hanning(size)
    ramp = np.linspace(excerpts[:, 0], excerpts[:, -1], size, axis=1)
    spectrum = np.fft.rfft((excerpts - ramp) * taper)
    frequencies = np.fft.rfftfreq(size, 1 / rate)
    power = (np.abs(spectrum[:, (frequencies >= 2) & (frequencies <= 40)]) ** 2).sum(axis=1)
    return float(np.median(np.sqrt(2 * power / (size * taper @ taper))))
