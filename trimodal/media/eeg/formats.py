"""Opening each kind of EEG file, without yet looking at the signal."""

import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trimodal.errors import UnusableError
from trimodal.media.eeg.names import is_hydrocel, scalp_rows
from trimodal.media.sources import local_path, open_source
from trimodal.records import Source

_MODMA_RATE = 250.0
_MOST_VALUES_HELD = 2**28
_BRAINVISION_PARTS = (".eeg", ".vmrk")
_EDF_SIGNATURES = {".edf": b"0", ".bdf": b"\xffBIOSEMI"}


@dataclass(frozen=True)
class Recording:
    names: tuple[str, ...]
    """Its scalp channels, normalised and sorted."""
    rate: float
    length: int
    read: Callable[[int, int], np.ndarray]
    """Channels x time as float64, from a first sample up to a last one."""
    hydrocel: bool
    calibrated: bool = True
    """Whether `read` gives microvolts."""


@contextmanager
def open_recording(source: Source, rename: Mapping[str, str]) -> Iterator[Recording]:
    with open_source(source) as stream:
        header = stream.read(256)
    if not header:
        raise UnusableError("it is empty")
    if source.kind == "modma128":
        yield _modma128(source, rename)
    elif source.kind == "modma3":
        yield _modma3(source, rename)
    else:
        with local_path(source) as path:
            yield _through_mne(path, header, rename, source.options.get("bad", ()))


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
        if isinstance(error, ImportError) or "pip install" in str(error):  # not to be cached as the file's fault
            raise OSError(None, f"MNE needs another package for this format: {' '.join(str(error).split())}") from None
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise UnusableError(f"it is not a readable {what}; it may be cut short or of another format: {cause}") from None


def _through_mne(path: Path, header: bytes, rename: Mapping[str, str], bad: Sequence[str]) -> Recording:
    if path.name == "signal1.bin":  # stands for its EGI folder, since a source is a file
        path = path.parent
    suffix = path.suffix.lower()
    if suffix in _BRAINVISION_PARTS and any(path.with_suffix(other).exists() for other in (".vhdr", ".VHDR")):
        raise UnusableError("it is only a part of a BrainVision recording; give the .vhdr file beside it")
    if suffix in _EDF_SIGNATURES and not header.startswith(_EDF_SIGNATURES[suffix]):
        raise UnusableError(f"it is named {suffix} but does not begin as such a file does; check its extension")
    what = f"{suffix} EEG file"
    with _reading(what):
        raw = _open_raw(path)
        labels = [label for label, sort in zip(raw.ch_names, raw.get_channel_types(), strict=True) if sort == "eeg"]
        scalp = {name: labels[row] for name, row in scalp_rows(labels, rename).items()}
        if suffix == ".vhdr":
            _check_markers(path.with_suffix(".vmrk"), raw.n_times, raw.info["sfreq"])
        if suffix in _EDF_SIGNATURES:
            _check_complete(header, raw.n_times / raw.info["sfreq"])
            if _has_mixed_rates(path, header):  # MNE would resample the EEG to the rate of a faster ECG or microphone
                raw = _open_raw(path, exclude=[label for label in raw.ch_names if label not in scalp.values()])
    picks = np.array([raw.ch_names.index(label) for label in scalp.values()])
    marked_bad = [label in (*raw.info["bads"], *bad) for label in scalp.values()]

    def read(start: int, stop: int) -> np.ndarray:
        with _reading(what):
            volts = raw.get_data(picks, start, stop)
        volts[marked_bad] = 0
        return np.multiply(volts, 1e6, out=volts)

    return Recording(tuple(scalp), float(raw.info["sfreq"]), int(raw.n_times), read, is_hydrocel(labels))


def _open_raw(path: Path, **options: Any) -> Any:
    import mne

    suffix = path.suffix.lower()
    if suffix in _EDF_SIGNATURES:  # annotations go unused, and Latin-1 never fails on them
        options |= {"encoding": "latin1", "exclude_after_unique": True}
    return (mne.io.read_raw_egi if suffix == ".raw" else mne.io.read_raw)(path, verbose="error", **options)


def _has_mixed_rates(path: Path, header: bytes) -> bool:
    """Whether the signals of an EDF or BDF file, annotations aside, differ in their samples per record."""
    count = int(header[252:256].split(b"\0")[0])
    with path.open("rb") as stream:
        fields = stream.read(256 * (count + 1))[256:]
    signals = [signal for signal in range(count) if b"Annotations" not in fields[16 * signal :][:16]]
    return len({fields[216 * count + 8 * signal :][:8].strip() for signal in signals}) > 1


def _check_complete(header: bytes, seconds: float) -> None:
    """MNE reads what is left of a truncated EDF or BDF file. A count of -1 records promises nothing."""
    records, record_seconds = (float(header[at : at + 8].split(b"\0")[0]) for at in (236, 244))
    if seconds < (records - 0.5) * record_seconds:
        raise UnusableError(
            f"it is truncated: it holds {seconds:g} of the {records * record_seconds:g} s in its header"
        )


def _check_markers(markers: Path, length: int, rate: float) -> None:
    """A BrainVision header seldom gives a length, but markers well past the end show that data are lost."""
    positions = re.findall(rb"(?m)^Mk\d+=[^,]*,[^,]*,(\d+)", markers.read_bytes() if markers.is_file() else b"")
    if (last := max(map(int, positions), default=0)) > length + rate:
        raise UnusableError(f"it is truncated: it ends at {length / rate:g} s, its markers at {last / rate:g} s")


def _modma128(source: Source, rename: Mapping[str, str]) -> Recording:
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
    return _in_memory(signal, [f"E{row + 1}" for row in range(len(signal))], rename, rate)


def _modma3(source: Source, rename: Mapping[str, str]) -> Recording:
    with open_source(source) as stream, _reading("table of three integers a row"):
        counts = np.loadtxt(stream, usecols=(0, 1, 2), ndmin=2, encoding="utf-8-sig").T
    counts[counts >= 2**31] -= 2**32  # negative values were written as unsigned
    return _in_memory(counts, ["Fp1", "Fpz", "Fp2"], rename, _MODMA_RATE, calibrated=False)


def _in_memory(
    signal: np.ndarray, labels: list[str], rename: Mapping[str, str], rate: float, calibrated: bool = True
) -> Recording:
    rows = scalp_rows(labels, rename)

    def read(start: int, stop: int) -> np.ndarray:
        return signal[list(rows.values()), start:stop].astype(np.float64, order="C", copy=False)

    return Recording(tuple(rows), rate, signal.shape[1], read, is_hydrocel(labels), calibrated)
