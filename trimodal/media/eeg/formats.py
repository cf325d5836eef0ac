"""Opening each kind of EEG file, without yet looking at the signal."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trimodal.errors import UnusableError
from trimodal.media.sources import local_path, open_source
from trimodal.records import Source

_MODMA_RATE = 250.0
_MOST_VALUES_HELD = 2**28
_EDF_SIGNATURES = {".edf": b"0", ".bdf": b"\xffBIOSEMI"}


@dataclass(frozen=True)
class Recording:
    labels: Sequence[str]
    rate: float
    length: int
    read: Callable[[list[int], int, int], np.ndarray]
    """A fresh float64 array of these rows, from a first sample up to a last one."""
    calibrated: bool = True
    """Whether `read` gives microvolts."""
    bad: Sequence[str] = ()
    """The labels that the file marks as bad."""


@contextmanager
def open_recording(source: Source) -> Iterator[Recording]:
    with open_source(source) as stream:
        header = stream.read(256)
    if not header:
        raise UnusableError("it is empty")
    if source.kind == "modma128":
        yield _modma128(source)
    elif source.kind == "modma3":
        yield _modma3(source)
    else:
        with local_path(source) as path:
            yield _through_mne(path, header)


@contextmanager
def _reading(what: str) -> Iterator[None]:
    """Readers raise every sort of exception on a malformed file. Those of the machine pass through."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except FileNotFoundError as error:
        raise OSError(error.errno, f"a file that it refers to is missing ({error})") from None
    except Exception as error:
        if isinstance(error, UnusableError | MemoryError) or getattr(error, "errno", None):
            raise
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise UnusableError(f"it is not a readable {what}; it may be cut short or of another format: {cause}") from None


def _through_mne(path: Path, header: bytes) -> Recording:
    import mne

    suffix = path.suffix.lower()
    if suffix == ".eeg" and any(path.with_suffix(header).exists() for header in (".vhdr", ".VHDR")):
        raise UnusableError("it is the data file of a BrainVision recording; give the .vhdr file beside it")
    if suffix in _EDF_SIGNATURES and not header.startswith(_EDF_SIGNATURES[suffix]):
        raise UnusableError(f"it is named {suffix} but does not begin as such a file does; check its extension")
    what = f"{suffix} EEG file"
    options: dict[str, Any] = {"encoding": "latin1"} if suffix in _EDF_SIGNATURES else {}  # of unused annotations
    with _reading(what):
        raw = (mne.io.read_raw_egi if suffix == ".raw" else mne.io.read_raw)(path, verbose="error", **options)
        rate = float(raw.info["sfreq"])
        if suffix in _EDF_SIGNATURES:
            _check_complete(header, raw.n_times / rate)
    picks = np.flatnonzero(np.array(raw.get_channel_types()) == "eeg")

    def read(rows: list[int], start: int, stop: int) -> np.ndarray:
        with _reading(what):
            volts = raw.get_data(picks[rows], start, stop, verbose="error")
        return np.multiply(volts, 1e6, out=volts)

    return Recording([raw.ch_names[pick] for pick in picks], rate, int(raw.n_times), read, bad=raw.info["bads"])


def _check_complete(header: bytes, seconds: float) -> None:
    """MNE reads what is left of a truncated EDF or BDF file. A count of -1 records promises nothing."""
    records, record_seconds = (float(header[at : at + 8].split(b"\0")[0]) for at in (236, 244))
    if seconds < (records - 0.5) * record_seconds:
        raise UnusableError(
            f"it is truncated: it holds {seconds:g} of the {records * record_seconds:g} s in its header"
        )


def _modma128(source: Source) -> Recording:
    from scipy.io import loadmat, whosmat

    with open_source(source) as stream, _reading("MATLAB file"):
        shapes = {name: shape for name, shape, _ in whosmat(stream)}
        signals = [
            name for name, shape in shapes.items() if len(shape) == 2 and shape[0] in (128, 129) and shape[1] > 9
        ]
        if len(signals) != 1:
            raise UnusableError(f"it holds {len(signals)} arrays of 128 or 129 channels by time, where one is expected")
        if np.prod(shapes[signals[0]]) > _MOST_VALUES_HELD:
            raise UnusableError(f"it holds more than {_MOST_VALUES_HELD:,} samples; convert it to EDF")
        stream.seek(0)
        found = loadmat(stream, variable_names=[signals[0], "samplingRate"])
        rate = float(np.ravel(found.get("samplingRate", _MODMA_RATE))[0])
    signal = found[signals[0]]
    return _in_memory([f"E{row + 1}" for row in range(len(signal))], rate, signal, calibrated=True)


def _modma3(source: Source) -> Recording:
    with open_source(source) as stream, _reading("table of three integers a row"):
        counts = np.loadtxt(stream, usecols=(0, 1, 2), ndmin=2, encoding="utf-8-sig").T
    counts[counts >= 2**31] -= 2**32  # negative values were written as unsigned
    return _in_memory(["Fp1", "Fpz", "Fp2"], _MODMA_RATE, counts, calibrated=False)


def _in_memory(labels: list[str], rate: float, signal: np.ndarray, calibrated: bool) -> Recording:
    def read(rows: list[int], start: int, stop: int) -> np.ndarray:
        return signal[rows, start:stop].astype(np.float64, copy=False)

    return Recording(labels, rate, signal.shape[1], read, calibrated)
