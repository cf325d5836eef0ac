"""What an encoder makes of a recording before it computes features, in a form to draw."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from trimodal.encoders.eeg.spectra import SEGMENT_SECONDS, segment_spectra
from trimodal.encoders.eeg.windows import Preprocessing, Windower, Windows
from trimodal.errors import UnusableError
from trimodal.media.base import Request
from trimodal.media.eeg.decoder import EegDecoder
from trimodal.records import Source, Spans

_TRACE_POINTS = 4000


@dataclass(frozen=True, eq=False)
class Overview:
    """Times are seconds on the recording's true clock."""

    names: tuple[str, ...]
    times: np.ndarray
    """Windows x (start, end). No window covers a pause or a stretch that is marked bad."""
    usable: np.ndarray
    """Windows x channels."""
    quality: float
    marked_bad: Spans
    blinks: Spans
    """Where blinks were removed."""
    trace_times: np.ndarray
    trace: np.ndarray
    """Channels x points: the least and the greatest value of each short interval in turn, filtered and referenced.
    NaN where a channel is rejected, and between stretches."""
    frequencies: np.ndarray
    spectrum: np.ndarray
    """Channels x frequencies: the mean power density of the usable windows."""
    calibrated: bool
    """Whether the unit is microvolts."""
    remarks: tuple[str, ...]

    @property
    def rejected(self) -> np.ndarray:
        """For each channel, whether no window of it is usable."""
        return ~self.usable.any(axis=0)


def overview(source: Source, decoder: EegDecoder, settings: Preprocessing) -> Overview:
    """Any EEG encoder serves as `settings`. Bad content raises `UnusableError`."""
    request, windower = Request(), None
    summaries: list[_Summary] = []
    blinks: list[tuple[float, float]] = []
    for chunk in decoder.stream(source, request):
        windower = windower or Windower(settings, chunk)
        step = ceil(2 * sum(chunk.stretch_seconds) * settings.rate / _TRACE_POINTS)
        summaries += (_Summary(windows, settings.rate, step) for windows in windower.push(chunk))
        blinks += chunk.blinks
    summaries += (_Summary(windows, settings.rate, step) for windows in (windower.flush() if windower else ()))
    if not summaries:
        raise UnusableError("it is too short to hold a window")
    usable = np.concatenate([one.usable for one in summaries])
    with np.errstate(invalid="ignore"):
        spectrum = np.sum([one.density for one in summaries], axis=0) / usable.sum(axis=0)[:, None]
    return Overview(
        names=summaries[0].names,
        times=np.concatenate([one.times for one in summaries]),
        usable=usable,
        quality=float(np.concatenate([one.quality for one in summaries]).mean()),
        marked_bad=chunk.marked_bad,
        blinks=tuple(blinks),
        trace_times=np.concatenate([one.trace_times for one in summaries])[1:],
        trace=np.hstack([one.trace for one in summaries])[:, 1:],
        frequencies=summaries[0].frequencies,
        spectrum=spectrum,
        calibrated=chunk.calibrated,
        remarks=tuple(request.remarks),
    )


class _Summary:
    """Of a batch of windows, without its samples."""

    def __init__(self, windows: Windows, rate: float, step: int) -> None:
        self.names, self.times, self.usable = windows.names, windows.times, windows.usable
        self.quality = windows.quality
        self.frequencies, density = segment_spectra(windows.samples, rate, round(SEGMENT_SECONDS * rate), "psd")
        self.density = density.mean(axis=3).sum(axis=0)  # what is not usable is zeros
        shown = np.hstack(list(np.where(windows.usable[..., None], windows.samples, np.nan)))
        starts = np.arange(0, shown.shape[1], step)
        extremes = np.stack([pick.reduceat(shown, starts, axis=1) for pick in (np.fmin, np.fmax)], axis=2)
        self.trace = extremes.reshape(len(shown), -1)
        self.trace_times = windows.times[0, 0] + np.repeat(starts, 2) / rate
        if windows.after_break:
            self.trace = np.pad(self.trace, ((0, 0), (1, 0)), constant_values=np.nan)
            self.trace_times = np.r_[self.trace_times[0], self.trace_times]
