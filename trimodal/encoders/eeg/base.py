"""What all EEG encoders share."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from copy import deepcopy

import numpy as np

from trimodal.encoders.base import Encoder, Sink
from trimodal.encoders.eeg.windows import Preprocessing, Step, Windows
from trimodal.errors import UnusableError, raise_if_machine_failed
from trimodal.media.base import Decoder
from trimodal.media.eeg.chunks import KINDS, EegChunk
from trimodal.media.eeg.decoder import EegDecoder
from trimodal.records import Features, Source
from trimodal.worker import heartbeat

_MOST_VALUES = 2**28
_ENOUGH_SECONDS = 8


class EegEncoder(Encoder, Preprocessing):
    """Turns each window into a row."""

    modality = "eeg"
    kinds = KINDS

    @abstractmethod
    def encode(self, windows: Windows) -> np.ndarray:
        """A row a window; NaN for what a dead channel leaves unmeasured."""

    def dim_names(self, channels: tuple[str, ...]) -> tuple[str, ...] | None:
        return None

    def assemble(
        self, values: np.ndarray, times: np.ndarray, breaks: list[int], channels: tuple[str, ...], quality: float
    ) -> Features:
        """The item's features from the rows of all its windows. `breaks` are the rows that follow a break."""
        measured = ~np.isnan(values).all(axis=1)
        if not measured.any():
            raise UnusableError("the channels that this encoder needs are flat or full of artefacts throughout")
        return Features(values[measured], times[measured], self.dim_names(channels), quality)

    def open(self) -> Sink:
        return _WindowSink(self)


class WholeRecordingEncoder(EegEncoder):
    """Estimates from sums over all windows what one window is too short to show.

    Every window's row holds that one estimate, so the features keep the clock and the weight of the other encoders'.
    """

    @abstractmethod
    def encode(self, windows: Windows) -> np.ndarray:
        """Sums over the usable windows, of the same shape for every batch."""

    @abstractmethod
    def estimate(self, sums: np.ndarray, like: Windows) -> np.ndarray:
        """The dims, NaN where the usable signal is too little. `like` is any batch of the recording."""

    @abstractmethod
    def why_inapplicable(self, channels: int, rate: float) -> str | None:
        """Why no recording with this many scalp channels and this sampling rate can be encoded, if none can."""

    def why_left_out(self, decoder: Decoder, sources: Sequence[Source]) -> str | None:
        """The first header that fits ends the search."""
        if not isinstance(decoder, EegDecoder):
            return None
        reason = None
        for source in sources:
            try:
                if (reason := self.why_inapplicable(*decoder.layout(source))) is None:
                    break
            except (OSError, UnusableError) as error:  # extraction reports it
                raise_if_machine_failed(error, source.place)
        return reason and f"it applies to none of the recordings. For one, {reason}"

    @staticmethod
    def enough(usable_seconds: np.ndarray) -> np.ndarray:
        """Which channels or pairs to measure. In a short recording, they need half of what the best one has."""
        return usable_seconds >= min(_ENOUGH_SECONDS, usable_seconds.max() / 2)

    def open(self) -> Sink:
        return _SumSink(self)


class _WindowSink(Sink):
    def __init__(self, encoder: EegEncoder) -> None:
        self._encoder = encoder
        self._step: Step | None = None
        self._rows: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._breaks: list[int] = []
        self._windows = 0
        self._channels: tuple[str, ...] = ()
        self._seconds = 0.0
        self._values = 0
        self._any_usable = False

    def push(self, chunk: EegChunk) -> None:
        self._step = self._step.then(chunk) if self._step else Step.first(self._encoder, chunk)
        self._seconds += chunk.samples.shape[1] / chunk.rate
        self._encode(self._step.batches)

    def finish(self) -> Features:
        if self._step:
            self._encode(self._step.rest)
        if not self._rows:
            window = self._encoder.window_seconds
            raise UnusableError(f"it is too short: its {self._seconds:.3g} s hold no window of {window:g} s")
        if not self._any_usable:
            raise UnusableError("its channels are flat, identical or full of artefacts throughout")
        values, times, quality = map(np.concatenate, zip(*self._rows, strict=True))
        self._rows.clear()
        return self._features(values, times, float(quality.mean()))

    def _features(self, values: np.ndarray, times: np.ndarray, quality: float) -> Features:
        return self._encoder.assemble(values, times, self._breaks, self._channels, quality)

    def _rows_of(self, windows: Windows) -> np.ndarray:
        return self._encoder.encode(windows).astype(np.float32, copy=False)

    def _encode(self, batches: Iterable[Windows]) -> None:
        for windows in batches:
            heartbeat()
            values = self._rows_of(deepcopy(windows))  # other encoders get them too, and a plug-in may write to them
            if windows.after_break and self._rows:
                self._breaks.append(self._windows)
            self._windows += len(values)
            self._rows.append((values, windows.times, windows.quality))
            self._channels, self._values = windows.names, self._values + values.size
            self._any_usable |= bool(windows.usable.any())
            _check_size(self._values)


class _SumSink(_WindowSink):
    _encoder: WholeRecordingEncoder
    _sums: np.ndarray | None = None
    _last: Windows

    def _rows_of(self, windows: Windows) -> np.ndarray:
        """Only whether each window has a usable channel."""
        if reason := self._encoder.why_inapplicable(len(windows.names), windows.native_rate):
            raise UnusableError(reason)
        sums = self._encoder.encode(windows)
        self._sums, self._last = sums if self._sums is None else self._sums + sums, windows
        return windows.usable.any(axis=1)

    def _features(self, values: np.ndarray, times: np.ndarray, quality: float) -> Features:
        assert self._sums is not None
        estimate = self._encoder.estimate(self._sums, self._last).astype(np.float32)
        times = times[values]
        _check_size(len(times) * len(estimate))
        rows = np.tile(estimate, (len(times), 1))
        return Features(rows, times, self._encoder.dim_names(self._channels), quality, summary=estimate)


def _check_size(values: int) -> None:
    if values > _MOST_VALUES:
        raise UnusableError(f"its features exceed {_MOST_VALUES:,} values; set fewer channels or max_windows")
