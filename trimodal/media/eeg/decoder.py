"""Scalp channels of any EEG recording, checked and in microvolts."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import ClassVar, Literal

import numpy as np
from pydantic import PositiveFloat

from trimodal.errors import UnusableError
from trimodal.media.base import Decoder, Request
from trimodal.media.eeg.blinks import without_blinks
from trimodal.media.eeg.chunks import EegChunk
from trimodal.media.eeg.files import Files
from trimodal.media.eeg.formats import open_recording
from trimodal.media.eeg.formats.cnt import check_reader_installed
from trimodal.media.eeg.names import is_hydrocel, scalp_rows, site
from trimodal.media.eeg.recording import FileSettings, Recording
from trimodal.media.eeg.stored_reference import find_reference
from trimodal.media.eeg.timeline import Stretch, Timeline
from trimodal.records import Source, Spans

_CHUNK_VALUES = 2**20
_PROBED_VALUES = 2**22
_SHORTEST_SECONDS = 1
_LONGEST_HOURS = 24
_LOWEST_RATE = 40
_MOST_VALUES_A_SECOND = 1_500_000
_EXCERPTS = 12
_PLAUSIBLE_MICROVOLTS = (0.2, 1000.0)
_ONLY_A_WRONG_UNIT_BEYOND = (0.05, 3000.0)
_ZERO_BELOW_AMPLITUDE = 0.2


class EegDecoder(Decoder, FileSettings):
    """Gives the stretches that were recorded and are not marked bad. Each encoder filters and references for itself."""

    version: ClassVar[int] = 4
    thread_safe: ClassVar[bool] = False  # MNE's warning filters and log level belong to the whole process

    gain: PositiveFloat | Literal["auto", "unknown"] = "auto"
    """Multiplies the signal into microvolts, where files state a wrong unit or none. `auto` keeps to the file's unit
    unless no EEG could have that amplitude. `unknown` takes any amplitude."""
    bad_marks: tuple[str, ...] = ("bad", "artifact", "artefact")
    """A stretch is left out if its annotation, marker or event begins with one of these, in any case."""
    stored_reference: str = "auto"
    """The site whose channel of zeros is the reference, and not dead. `auto` tells it from the other channels'
    signals. With `none`, only the Cz of a HydroCel net is taken for one."""
    remove_blinks: bool = True
    """Subtract blinks, as an ICA of the recording itself finds them. Recordings under 20 s, with fewer than 8 channels
    or with none over the eyes stay as they are."""

    def check_installed(self, sources: Iterable[Source]) -> None:
        for source in sources:
            with suppress(OSError, UnusableError):  # reading it gives the reason
                check_reader_installed(Files(source))

    def stream(self, source: Source, request: Request) -> Iterator[EegChunk]:
        with open_recording(Files(source, request.opened), self) as recording:
            scalp = _Scalp(recording, self, source.spans)
            request.header.update(recording.header())
            request.remarks.extend(scalp.remarks)
            chunks = request.degraded("eeg", scalp.chunks())
            yield from without_blinks(chunks) if self.remove_blinks else chunks

    def layout(self, source: Source) -> tuple[int, float]:
        """The number of scalp channels, and the sampling rate."""
        with open_recording(Files(source), self) as recording:
            return len(scalp_rows(recording.labels, self.rename)), recording.rate

    def probe(self, source: Source) -> float | None:
        return self.examine(source)[0]

    def examine(self, source: Source) -> tuple[float, str]:
        with open_recording(Files(source), self) as recording:
            scalp, values = _Scalp(recording, self, source.spans), 0
            for chunk in scalp.chunks():  # reading finds NaN
                if (values := values + chunk.samples.size) >= _PROBED_VALUES:
                    break
            return sum(scalp.stretch_seconds), "; ".join(scalp.remarks)


class _Scalp:
    """The usable part of a recording. Making it checks seconds spread over the recording."""

    def __init__(self, recording: Recording, settings: EegDecoder, spans: Spans | None) -> None:
        rows = scalp_rows(recording.labels, settings.rename)
        labels = [recording.labels[row] for row in rows.values()]
        _check_size(recording, len(rows))
        timeline = Timeline(recording, labels, settings.bad_marks)
        self._recording, self._names, self._rows = recording, tuple(rows), list(rows.values())
        # Readers take nearly as long for a second as for a minute, so a short recording is read once.
        is_short = len(rows) * recording.length <= _CHUNK_VALUES
        self._whole = recording.read(self._rows, 0, recording.length) if is_short else None
        self._bad = np.array([label in timeline.bad_labels for label in labels])
        if self._bad.all():
            raise UnusableError("all of its scalp channels are marked bad")
        self._stretches, self._marked_bad = _usable_stretches(timeline, spans, recording.rate), timeline.marked_bad
        self.stretch_seconds = tuple((one.stop - one.start) / recording.rate for one in self._stretches)
        if sum(self.stretch_seconds) > _LONGEST_HOURS * 3600:
            raise UnusableError(f"it is longer than {_LONGEST_HOURS} hours; give a start and an end")
        stated = 1.0 if recording.calibrated else None
        self._gain = None if settings.gain == "unknown" else stated if settings.gain == "auto" else settings.gain
        self._amplitude = 0.0
        self.remarks = list(recording.remarks)
        excerpts = self._excerpts()
        live = np.ptp(excerpts, axis=2) > 0
        if not live.any():
            raise UnusableError("it is flat: every scalp channel is constant")
        amplitudes = _amplitudes(excerpts, recording.rate)
        if self._gain is not None:
            self._check_unit(float(np.median(amplitudes[live])), excerpts[live], self._gain, settings.gain == "auto")
        self._reference = self._stored_reference(excerpts, np.median(amplitudes, axis=0), settings.stored_reference)

    def _read(self, start: int, stop: int) -> np.ndarray:
        whole = self._whole
        samples = self._recording.read(self._rows, start, stop) if whole is None else whole[:, start:stop].copy()
        samples[self._bad] = 0
        broken = [name for name, total in zip(self._names, samples.sum(axis=1), strict=True) if not np.isfinite(total)]
        if broken:
            raise UnusableError(f"it holds NaN or infinite samples in {', '.join(broken[:5])}")
        return samples if self._gain in (None, 1) else samples * self._gain

    def _excerpts(self) -> np.ndarray:
        """Seconds x channels x time."""
        size = int(self._recording.rate)
        starts = np.concatenate([np.arange(one.start, one.stop - size + 1, size) for one in self._stretches])
        chosen = np.unique(starts[np.linspace(0, len(starts) - 1, _EXCERPTS).astype(int)])
        return np.stack([self._read(start, start + size) for start in chosen.tolist()])

    def _check_unit(self, found: float, excerpts: np.ndarray, gain: float, fix: bool) -> None:
        low, high = _PLAUSIBLE_MICROVOLTS
        if found <= 1e-9 * np.abs(excerpts).max():
            raise UnusableError("it is flat: it holds no signal between 2 and 40 Hz")
        if low <= found <= high:
            self._amplitude = found
            return
        factor = 1000.0 ** -np.floor(np.log10(found / low) / 3)
        fault = f"its units are implausible: the typical amplitude is {found:.2g} µV, where EEG has {low:g} to {high:g}"
        if not fix or _ONLY_A_WRONG_UNIT_BEYOND[0] < found < _ONLY_A_WRONG_UNIT_BEYOND[1]:
            raise UnusableError(
                f"{fault}. If the files state the wrong unit, use --set media.eeg.gain={gain * factor:g}"
            )
        self._gain, self._amplitude = factor, found * factor
        self.remarks.append(f"{fault}. It is multiplied by {factor:g}; media.eeg.gain sets another factor")

    def _stored_reference(self, excerpts: np.ndarray, amplitudes: np.ndarray, wanted: str) -> str | None:
        names, flat = np.array(self._names), ~np.ptp(excerpts, axis=2).any(axis=0)
        if "Cz" in names[flat] and is_hydrocel(self._recording.labels):
            return "Cz"
        if wanted != "auto":
            return site(wanted) if site(wanted) in names[flat] else None
        # Rounding to a file's integers can turn zero into a small constant.
        small = np.abs(excerpts).max(axis=(0, 2)) < _ZERO_BELOW_AMPLITUDE * np.median(amplitudes[~flat])
        zeros = names[flat & small & ~self._bad].tolist()
        if not zeros or _is_average_referenced(excerpts[:, ~flat]):
            return None
        found = find_reference(zeros, names[~flat].tolist(), _spectra(excerpts[:, ~flat], self._recording.rate))
        verdict = f"{found} is taken for the reference" if found else "none is taken for the reference"
        self.remarks.append(
            f"it has channels of zeros ({', '.join(zeros)}), and {verdict}; media.eeg.stored_reference settles that"
        )
        return found

    def chunks(self) -> Iterator[EegChunk]:
        step = _CHUNK_VALUES // len(self._names)
        for stretch in self._stretches:
            for start in range(stretch.start, stretch.stop, step):
                yield EegChunk(
                    self._read(start, min(start + step, stretch.stop)),
                    self._recording.rate,
                    stretch.first + start - stretch.start,
                    self._names,
                    calibrated=self._gain is not None,
                    reference=self._reference,
                    amplitude=self._amplitude,
                    after_break=start == stretch.start,
                    stretch_seconds=self.stretch_seconds,
                    marked_bad=self._marked_bad,
                )


def _check_size(recording: Recording, channels: int) -> None:
    if not recording.rate >= _LOWEST_RATE:
        raise UnusableError(f"its sampling rate, {recording.rate:g} Hz, is below the {_LOWEST_RATE} Hz that EEG needs")
    if recording.rate * channels > _MOST_VALUES_A_SECOND:
        raise UnusableError(
            f"{channels} channels at {recording.rate:g} Hz exceed {_MOST_VALUES_A_SECOND:,} values a second; resample"
        )
    if not recording.length:
        raise UnusableError("it holds no samples")


def _usable_stretches(timeline: Timeline, spans: Spans | None, rate: float) -> list[Stretch]:
    stretches = timeline.stretches(spans)
    if usable := [one for one in stretches if one.stop - one.start >= int(_SHORTEST_SECONDS * rate)]:
        return usable
    if stretches:
        longest = max(one.stop - one.start for one in stretches) / rate
        between = " at most between its breaks" if len(stretches) > 1 else ""
        raise UnusableError(f"it is too short: {longest:.2g} s{between}, where EEG needs {_SHORTEST_SECONDS} s on end")
    if spans is None:
        raise UnusableError("all of it is marked bad")
    if all(start >= timeline.seconds for start, _ in spans):
        raise UnusableError(f"it ends at {timeline.seconds:g} s, before the span that is asked for")
    raise UnusableError("all of the span that is asked for is marked bad or lies in a pause")


def _is_average_referenced(excerpts: np.ndarray) -> bool:
    changes = np.diff(excerpts, axis=2)
    return bool(changes.mean(axis=1).std() < 0.05 * np.median(changes.std(axis=2)))


def _amplitudes(excerpts: np.ndarray, rate: float) -> np.ndarray:
    """The RMS along the last axis between 2 and 40 Hz, which offsets, drift and mains do not reach."""
    return np.linalg.norm(_spectra(excerpts, rate), axis=-1)


def _spectra(excerpts: np.ndarray, rate: float) -> np.ndarray:
    """From 2 to 40 Hz, scaled so that their norm is the RMS."""
    size = excerpts.shape[-1]
    taper = np.hanning(size)
    ramp = np.linspace(excerpts[..., 0], excerpts[..., -1], size, axis=-1)
    spectrum = np.fft.rfft((excerpts - ramp) * taper)
    frequencies = np.fft.rfftfreq(size, 1 / rate)
    return spectrum[..., (frequencies >= 2) & (frequencies <= 40)] * np.sqrt(2 / (size * taper @ taper))
