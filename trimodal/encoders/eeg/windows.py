"""From a stream of raw chunks to windows: channels picked, filtered, judged usable or not, and referenced."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Literal, Self
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from trimodal.components import Settings
from trimodal.encoders.eeg.filters import Filter
from trimodal.errors import UnusableError
from trimodal.media.eeg.chunks import EegChunk
from trimodal.media.eeg.names import channel_name, is_bipolar

ChannelSet = Literal["auto", "all", "10-20", "tridep-29", "tridep-19"]
Reference = Literal["auto", "average", "recorded"]

CHANNEL_SETS = {
    name: tuple(sites.split())
    for name, sites in {
        "10-20": "Fp1 Fp2 F3 F4 C3 C4 P3 P4 O1 O2 F7 F8 T7 T8 P7 P8 Fz Cz Pz",  # in CBraMod's pretraining order
        "tridep-29": "Fp2 Fp1 Fz F7 F3 F4 F8 FT7 FC3 FCz FC4 FT8 C3 C4 T7 "
        "CP3 CPz CP4 T8 TP7 P3 Pz P4 TP8 P7 P8 O1 Oz O2",
        "tridep-19": "Fp2 Fp1 F7 F3 F4 F8 FCz C3 C4 T7 CPz T8 P3 Pz P4 P7 P8 O1 O2",
    }.items()
}

_DENSE_ABOVE = 32
_FEWEST_TO_AVERAGE = 8
_DEAD_BELOW_TYPICAL = 0.02
_DEAD_BELOW_MICROVOLTS = 0.1
_LOOSE_ABOVE_TYPICAL = 15
_LOOSE_ABOVE_MICROVOLTS = 250
_LOOSE_ABOVE_RECORDING = 3
_SPIKE_ABOVE_TYPICAL = 15
_SPIKE_ABOVE_MICROVOLTS = 150


def _pick_channels(wanted: ChannelSet | Sequence[str], present: Sequence[str]) -> list[str]:
    """The wanted channels that the recording has, in the order wanted."""
    if wanted in ("auto", "all"):
        spread = [name for name in present if name in (*CHANNEL_SETS["tridep-29"], "Cz")]
        thinned = wanted == "auto" and len(present) > _DENSE_ABOVE and len(spread) >= _FEWEST_TO_AVERAGE
        return spread if thinned else list(present)
    names = CHANNEL_SETS[wanted] if isinstance(wanted, str) else [_spelt(name, present) for name in wanted]
    if picked := [name for name in dict.fromkeys(names) if name in present]:
        return picked
    raise UnusableError(
        f"it has none of the channels {_first_few(names)}; it has {_first_few(present)}; "
        "name its sites with the setting media.eeg.rename"
    )


def _spelt(wanted: str, present: Sequence[str]) -> str:
    """`Fp1-Cz` is a pair in a bipolar montage, and Fp1 in a cap that was recorded against Cz."""
    name = channel_name(wanted) or wanted
    return name if name in present or any(map(is_bipolar, present)) else name.partition("-")[0]


def _first_few(names: Sequence[str]) -> str:
    return ", ".join(names if len(names) <= 4 else [*names[:4], "..."])


def _reference_rows(reference: Reference, names: Sequence[str]) -> np.ndarray:
    """Which channels are averaged into the reference; none, to keep the recorded one."""
    if reference != "auto":
        return np.array([reference == "average" and not is_bipolar(name) for name in names])
    standard = np.isin(names, CHANNEL_SETS["10-20"])
    if standard.sum() >= _FEWEST_TO_AVERAGE:  # the same sites whatever the cap, so that files can be compared
        return standard
    return np.full(len(names), len(names) >= _FEWEST_TO_AVERAGE and not any(map(is_bipolar, names)))


def _window_seconds(wanted: float, stretches: Sequence[float], rate: float) -> float:
    """The length wanted or else, in whole seconds, the longest whose windows cover half of the unbroken stretches."""
    seconds = np.array(stretches) + 0.5 / rate
    lengths = [wanted, *range(ceil(wanted) - 1, 0, -1)]
    return next((length for length in lengths if 2 * length * (seconds // length).sum() >= seconds.sum()), 1)


class Preprocessing(Settings):
    """How a recording becomes windows."""

    channels: ChannelSet | tuple[str, ...] = "auto"
    """A named set or a list of sites. `auto` takes all scalp channels, but only 30 standard sites of a cap above 32."""
    rate: float = Field(128, ge=32, le=2048)
    """The sampling rate to work at, in hertz."""
    band: tuple[float, float] = (0.5, 60)
    """The pass band in hertz."""
    filter: Literal["butterworth", "fir"] = "butterworth"
    """Order 4 run forward and backward, or MNE's default FIR filters."""
    notch: tuple[PositiveFloat, ...] = (50, 60)
    """Mains frequencies to remove. Both by default, so that recordings from anywhere are treated alike."""
    reference: Reference = "auto"
    """`average` of the channels taken, or as `recorded`. `auto` averages the 10-20 sites, from 8 channels up."""
    window_seconds: float = Field(4, ge=1, le=120)
    """The length of a segment. Segments do not overlap, and are shorter where a recording or its epochs are."""
    max_windows: PositiveInt | None = None
    """Use only this many windows from the start."""
    reject_artefacts: bool = True
    """Treat a channel as dead in a window where its amplitude is far beyond that of EEG."""

    @model_validator(mode="after")
    def _band_fits_rate(self) -> Self:
        if not 0.05 <= self.band[0] < self.band[1] < self.rate / 2:
            raise ValueError(f"band must rise from at least 0.05 Hz to below half the rate of {self.rate:g} Hz")
        return self


@dataclass(frozen=True, eq=False)
class Windows:
    samples: np.ndarray
    """Windows x channels x time; zeros where not usable."""
    usable: np.ndarray
    """Windows x channels."""
    quality: np.ndarray
    """For each window, from 0 to 1."""
    times: np.ndarray
    names: tuple[str, ...]
    native_rate: float
    calibrated: bool
    after_break: bool = False
    """Whether the first of them starts a stretch. The others follow on without a break."""

    def by_usable_channels(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The positions of windows that have the same usable channels, and of those channels."""
        patterns, groups = np.unique(self.usable, axis=0, return_inverse=True)
        for group, pattern in enumerate(patterns):
            if pattern.any():
                yield np.flatnonzero(groups.ravel() == group), np.flatnonzero(pattern)


class Windower:
    """Works on blocks of some minutes with margins, so that memory does not grow with the recording.

    It changes no attribute in place, so a shallow copy can go on by itself.
    """

    _held: list[np.ndarray]
    _held_until: int
    _offsets: np.ndarray

    def __init__(self, settings: Preprocessing, first: EegChunk) -> None:
        self._settings, self._rate, self._calibrated = settings, first.rate, first.calibrated
        names = _pick_channels(settings.channels, first.names)
        if first.reference in names and not _reference_rows(settings.reference, names).any():
            names = _pick_channels(names, [name for name in names if name != first.reference])
        self._names = tuple(names)
        self._rows = [first.names.index(name) for name in names]
        self._averaged = _reference_rows(settings.reference, names)
        self._referential = np.array([not is_bipolar(name) for name in names])[:, None]
        self._recorded = np.array([name != first.reference for name in names])
        self._filter = Filter(first.rate, settings.rate, settings.band, settings.notch, settings.filter)
        self._loose_microvolts = max(_LOOSE_ABOVE_MICROVOLTS, _LOOSE_ABOVE_RECORDING * first.amplitude)
        self._seconds = _window_seconds(settings.window_seconds, first.stretch_seconds, first.rate)
        self._size = round(self._seconds * settings.rate)
        self._native_size = self._size * first.rate / settings.rate
        self._allowed = settings.max_windows or np.inf
        self._begin_stretch(first)

    def push(self, chunk: EegChunk) -> Iterator[Windows]:
        if chunk.after_break or chunk.first != self._held_until:
            yield from self.flush()
            self._begin_stretch(chunk)
        self._held_until = chunk.stop
        if self._allowed:
            taken = np.empty((len(self._rows), chunk.samples.shape[1]), np.float32)
            for row, offset, out in zip(self._rows, self._offsets, taken, strict=True):  # without copies in float64
                np.subtract(chunk.samples[row], offset, out=out)
            self._held = [*self._held, taken]
        block = ceil(self._filter.block_seconds(len(self._rows)) / self._seconds)
        while self._allowed and self._edge(block) + self._filter.margin <= self._held_until:
            yield self._cut(block)

    def flush(self) -> Iterator[Windows]:
        """The windows left at the end of a stretch."""
        count = int((self._held_until - self._stretch_start + 0.5) / self._native_size) - self._done
        if self._allowed and count > 0:
            yield self._cut(count)

    def _begin_stretch(self, chunk: EegChunk) -> None:
        self._stretch_start = self._held_from = self._held_until = chunk.first
        self._held = []
        self._done = 0
        self._offsets = chunk.samples[self._rows, :1]  # large offsets would use up the precision of float32

    def _edge(self, windows: float) -> int:
        """The position in the recording that lies so many windows after those already cut."""
        return self._stretch_start + round((self._done + windows) * self._native_size)

    def _cut(self, count: int) -> Windows:
        count = int(min(count, self._allowed))
        held = np.concatenate(self._held, axis=1)
        edges = np.array([self._edge(window) for window in range(count + 1)])
        start, stop = edges[[0, -1]] - self._held_from
        filtered, hum = self._filter.apply(held, int(start), count * self._size)
        samples = np.ascontiguousarray(filtered.reshape(len(held), count, self._size).swapaxes(0, 1))
        usable, clean = self._judge(samples, self._stuck(held[:, start:stop], count))
        self._rereference(samples, usable)
        quality = (usable * clean * (1 - hum / 2))[:, self._recorded].mean(axis=1)
        passed = max(stop - self._filter.margin, 0)
        self._held, self._held_from = [held[:, passed:]], self._held_from + passed
        after_break, self._done, self._allowed = not self._done, self._done + count, self._allowed - count
        times = np.c_[edges[:-1], edges[1:]] / self._rate
        return Windows(samples, usable, quality, times, self._names, self._rate, self._calibrated, after_break)

    def _stuck(self, raw: np.ndarray, count: int) -> np.ndarray:
        """Windows x channels: whether the raw signal stands still for about a second, as when dead or saturated."""
        pieces = round(self._size / self._settings.rate)
        starts = np.linspace(0, raw.shape[1], count * pieces, endpoint=False).astype(int)
        still = np.maximum.reduceat(raw, starts, axis=1) == np.minimum.reduceat(raw, starts, axis=1)
        return still.reshape(len(raw), count, pieces).any(axis=2).T

    def _judge(self, samples: np.ndarray, stuck: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Windows x channels: whether each can be used, and how clean it is (0 if loose, a half with a spike)."""
        amplitude = _rms(samples)
        live = ~stuck & (amplitude > (_DEAD_BELOW_MICROVOLTS if self._calibrated else 0))
        typical = np.median(amplitude[live]) if live.any() else np.inf
        live &= amplitude > _DEAD_BELOW_TYPICAL * typical
        loose = amplitude > _LOOSE_ABOVE_TYPICAL * typical
        if self._calibrated:
            loose |= amplitude > self._loose_microvolts
        peak = np.maximum(samples.max(axis=2), -samples.min(axis=2))
        spiky = peak > (_SPIKE_ABOVE_MICROVOLTS if self._calibrated else _SPIKE_ABOVE_TYPICAL * typical)
        usable = live & ~loose if self._settings.reject_artefacts else live
        usable[:, ~self._recorded] = usable.any(axis=1, keepdims=True)
        return usable, np.where(loose, 0, np.where(spiky, 0.5, 1))

    def _rereference(self, samples: np.ndarray, usable: np.ndarray) -> None:
        """In place. A channel that only repeats the reference, as when all are bridged, stops being usable."""
        if self._averaged.any():
            weights = (usable & self._averaged).astype(np.float32)
            members = weights.sum(axis=1, keepdims=True)
            before = _rms(samples)
            reference = (weights / np.maximum(members, 1))[:, None] @ samples
            np.subtract(samples, reference, out=samples, where=self._referential)
            usable &= ((members > 1) | ~self._referential.T) & (_rms(samples) > 1e-4 * before)
        samples[~usable] = 0


class Step:
    """A windower after one more chunk, and the windows that the chunk completed.

    A step never changes and is remembered as long as its chunk, so encoders that preprocess alike filter only once.
    """

    def __init__(self, windower: Windower, chunk: EegChunk) -> None:
        self._windower = copy(windower)
        self.batches = list(self._windower.push(chunk))

    @staticmethod
    def first(settings: Preprocessing, chunk: EegChunk) -> "Step":
        steps, key = _STEPS.setdefault(chunk, {}), settings.model_dump_json(include=set(Preprocessing.model_fields))
        if key not in steps:
            steps[key] = Step(Windower(settings, chunk), chunk)
        return steps[key]

    def then(self, chunk: EegChunk) -> "Step":
        steps = _STEPS.setdefault(chunk, {})
        if self not in steps:
            steps[self] = Step(self._windower, chunk)
        return steps[self]

    @cached_property
    def rest(self) -> list[Windows]:
        """The windows that are left if the recording ends here."""
        return list(copy(self._windower).flush())


_STEPS: WeakKeyDictionary[EegChunk, dict[str | Step, Step]] = WeakKeyDictionary()


def _rms(samples: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(samples, samples) / samples.shape[-1])
