"""The text files of OpenBCI's boards, of Muse headbands and of MODMA's three-channel headset."""

import re
from collections.abc import Sequence
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from trimodal.errors import UnusableError
from trimodal.media.base import runs
from trimodal.media.eeg.files import Files, decoded
from trimodal.media.eeg.formats.timestamps import find_pauses, lost_by_counter, measured_rate
from trimodal.media.eeg.recording import NOT_RECORDED, FileSettings, Mark, Recording, from_array, numbered

if TYPE_CHECKING:
    import pandas as pd

_MODMA_RATE = 250
_MUSE_SITES = ("TP9", "AF7", "AF8", "TP10")
_MUSE_RATES = (220, 256, 500)
_OPENBCI_CHANNELS = (16, 8, 4)
_CYTON_RATES = (125, 250, 500, 1000, 2000)
_GANGLION_RATES = (200, 400, 800, 1600)
# By a file's columns: its channels, and the column of its time stamps. Older versions wrote no marker after that.
_BRAINFLOW_BOARDS = {15: (4, 13), 14: (4, 13), 24: (8, 22), 23: (8, 22), 32: (16, 30), 31: (16, 30)}
_RATE_TOLERANCE = 0.1
_SECONDS_SINCE_1970 = (1e9, 1e10)


def modma3(paths: list[Path], files: Files, settings: FileSettings) -> Recording:
    counts = np.loadtxt(paths[0], usecols=(0, 1, 2), ndmin=2, encoding="utf-8-sig").T
    counts[counts >= 2**31] -= 2**32  # negative values were written as unsigned
    return from_array(counts, ["Fp1", "Fpz", "Fp2"], _MODMA_RATE, calibrated=False)


def read(paths: list[Path], files: Files, settings: FileSettings) -> Recording:
    text = decoded(paths[0].read_bytes()).lstrip("\ufeff \r\n")
    if re.match(r'"?%\s*OpenBCI', text):
        return _openbci(text)
    if header := re.search(r"(?im)^.*\bTimeStamps?\b.*(\b|_)TP9\b.*", text[:5000]):
        return _muse(_table(text[header.start() :], has_header=True))
    if re.match(r"[-\d.,;\t eE+]{40,}[\r\n]", text):
        table = _table(text, has_header=False)
        if table.shape[1] in _BRAINFLOW_BOARDS:
            channels, column = _BRAINFLOW_BOARDS[table.shape[1]]
            if (stamps := _unix_seconds(table[column])) is not None:
                return _board(table, channels, _GANGLION_RATES if channels == 4 else _CYTON_RATES, stamps)
    raise UnusableError(
        "it is a table in a layout that is not supported: those of OpenBCI, BrainFlow (with an OpenBCI board), "
        "muselsl and Mind Monitor are. Convert it to EDF"
    )


def _table(text: str, has_header: bool) -> "pd.DataFrame":
    """Rows may be shorter than the header, as Mind Monitor's events and the last row of a stopped recording are."""
    import pandas as pd

    first = re.split(r"[\r\n]", text, maxsplit=1)[0]
    separator = next(mark for mark in ("\t", ";", ",") if mark in first or mark == ",")
    decimal = "," if separator != "," and re.search(r"\d,\d", text[:5000]) else "."
    return pd.read_csv(
        StringIO(text),
        sep=separator,
        decimal=decimal,
        header=0 if has_header else None,
        index_col=False,
        skipinitialspace=True,
        low_memory=False,
    ).dropna(how="all")


def _numbers(table: "pd.DataFrame") -> np.ndarray:
    """Columns x rows, with NaN for what is no number."""
    import pandas as pd

    return table.apply(pd.to_numeric, errors="coerce").to_numpy(float).T


def _unix_seconds(column: "pd.Series") -> np.ndarray | None:
    """From seconds or milliseconds since 1970; None if the column holds neither."""
    numbers = _numbers(column.to_frame().ffill().bfill())[0]
    for seconds in (numbers, numbers / 1000):
        if _SECONDS_SINCE_1970[0] < np.median(seconds) < _SECONDS_SINCE_1970[1]:
            return seconds
    return None


def _clock_seconds(column: "pd.Series") -> np.ndarray | None:
    """From dates with a time, or times of day; None if the column holds neither."""
    import pandas as pd

    text = column.ffill().astype(str)
    if re.fullmatch(r"\d\d?:\d\d:\d\d\.\d+", text.iloc[0].strip()):
        seconds = pd.to_timedelta(text, errors="coerce").ffill().dt.total_seconds().to_numpy()
        return np.unwrap(seconds, period=24 * 3600)
    dates = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True).ffill()
    return None if dates.isna().any() else (dates - dates.iloc[0]).dt.total_seconds().to_numpy()


def _openbci(text: str) -> Recording:
    """The GUI's own file. Before version 5 its columns have no names."""
    notes = re.match(r'(?:"?%[^\r\n]*\s*)+', text)
    assert notes is not None
    rate, count = (re.search(rf"{name}\s*=\s*([\d.]+)", notes[0]) for name in ("Sample Rate", "Number of channels"))
    if rate is None:
        raise UnusableError("its OpenBCI header does not state the sampling rate")
    rows = text[notes.end() :]
    names = re.match(r'"?Sample ?Index[^\r\n]*\s*', rows)
    rows = rows[names.end() :] if names else rows
    if re.match(r"\d+(,\d+)?, -?\d+,\d+, ", rows):  # written where the decimal mark is a comma
        rows = rows.replace(", ", ";")
    table = _table(rows, has_header=False)
    stated = (names[0].count("EXG Channel") if names else 0) or (int(count[1]) if count else 0)
    channels = stated or next(channels for channels in _OPENBCI_CHANNELS if channels < table.shape[1])
    last = [table[column] for column in table.columns[channels + 1 :][-3:]]
    found = (stamps for read in (_unix_seconds, _clock_seconds) for stamps in map(read, last) if stamps is not None)
    return _board(table, channels, [float(rate[1])], next(found, None))


def _board(table: "pd.DataFrame", channels: int, rates: Sequence[float], stamps: np.ndarray | None) -> Recording:
    """The first column counts the samples, and the next hold microvolts."""
    numbers = _numbers(table.iloc[:, : channels + 1])
    counted = ~np.isnan(numbers[0])
    numbers, stamps = numbers[:, counted], None if stamps is None else stamps[counted]
    signal = numbers[1:]
    rate = rates[0] if len(rates) == 1 or stamps is None else _nearest_rate(stamps, rates)
    empty = np.isnan(signal).any(axis=0) | ~signal.any(axis=0)  # a board starts each stream with a row of zeros
    pauses = find_pauses(stamps, rate, lost_by_counter(numbers[0]))
    return from_array(signal, numbered(channels), rate, marks=_marks(empty, NOT_RECORDED), pauses=pauses)


def _muse(table: "pd.DataFrame") -> Recording:
    """muselsl's file, or Mind Monitor's, which also has band powers and a row for each event."""
    table = table.rename(columns=lambda name: str(name).strip().upper())
    columns = [f"RAW_{site}" if f"RAW_{site}" in table else site for site in _MUSE_SITES]
    if not set(columns) <= set(table.columns):
        raise UnusableError("it holds band powers but no raw EEG; record again with the raw signal")
    table = table[table[columns].notna().any(axis=1)]
    if table.empty:
        raise UnusableError("it holds no samples")
    signal, times = _numbers(table[columns]), table[next(name for name in table if name.startswith("TIMESTAMP"))]
    stamps = times.ffill().to_numpy(float) if times.dtype.kind in "if" else _clock_seconds(times)
    if stamps is None:
        raise UnusableError(f"its time stamps, such as '{times.iloc[0]}', are no full times; use the app's own file")
    if stamps[0] > _SECONDS_SINCE_1970[1]:
        stamps = stamps / 1000
    if measured_rate(stamps) < _MUSE_RATES[0] / 4:
        raise UnusableError(
            f"it holds {measured_rate(stamps):.2g} rows a second, and not the raw signal; in Mind Monitor, "
            "set Recording Interval to Constant and record again"
        )
    rate = _nearest_rate(stamps, _MUSE_RATES)
    marks = _marks(np.isnan(signal).any(axis=0), NOT_RECORDED)
    if "HEADBANDON" in table:
        marks += _marks(_numbers(table[["HEADBANDON"]])[0] == 0, "BAD_headband_off")
    return from_array(signal, _MUSE_SITES, rate, marks=marks, pauses=find_pauses(stamps, rate))


def _nearest_rate(stamps: np.ndarray, rates: Sequence[float]) -> float:
    """The device's rate that the time stamps come nearest to. Lost samples make them show less, and never more."""
    measured = measured_rate(stamps)
    rate = min((rate for rate in rates if rate > measured * 0.97), default=np.nan)
    if not measured > (1 - _RATE_TOLERANCE) * rate:
        listed = ", ".join(map(str, rates))
        raise UnusableError(f"its time stamps give {measured:.4g} samples a second, where the device makes {listed}")
    return rate


def _marks(flagged: np.ndarray, text: str) -> list[Mark]:
    return [Mark(start, stop - start, text) for start, stop in runs(flagged).tolist()]
