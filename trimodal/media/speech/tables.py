"""Frame-level acoustic tables that a corpus ships: DAIC-WOZ's COVAREP and formants, and E-DAIC's eGeMAPS."""

from dataclasses import dataclass
from io import BytesIO
from itertools import islice
from typing import IO

import numpy as np

from trimodal.errors import UnusableError
from trimodal.media.base import within
from trimodal.media.sources import open_source
from trimodal.records import OPEN_END, Source
from trimodal.tables import read_numeric_table

TABLE_KINDS = frozenset({"covarep", "egemaps"})

_COVAREP = (
    *("F0", "VUV", "NAQ", "QOQ", "H1H2", "PSP", "MDQ", "peakSlope", "Rd", "Rd_conf", "creak"),
    *(f"{name}_{number}" for name, count in (("MCEP", 25), ("HMPDM", 25), ("HMPDD", 13)) for number in range(count)),
)
_FORMANTS = ("F1", "F2", "F3", "F4", "F5")
_VOICED_ONLY = ("F0", "NAQ", "QOQ", "H1H2", "PSP", "MDQ", "peakSlope", "Rd", *_FORMANTS)
_COVAREP_STEP = 0.01
_PROBED_LINES = 20


@dataclass(frozen=True, eq=False)
class AcousticTable:
    """The participant's frames. NaN marks what was not measured, such as the pitch of an unvoiced frame."""

    values: np.ndarray
    times: np.ndarray
    """The start of each frame, in seconds."""
    step: float
    names: tuple[str, ...]
    coverage: float
    """The proportion of the participant's time that has usable frames."""


def read_acoustic_table(source: Source) -> AcousticTable:
    with open_source(source) as stream:
        values, times, names = _parse(source.kind, stream)
    step = float(np.median(np.diff(times))) if len(times) > 1 else _COVAREP_STEP
    if not step > 0:
        raise UnusableError("its frame times do not rise")
    values[~np.isfinite(values)] = np.nan
    usable = (np.abs(values) > 0).any(axis=1)  # scrubbed stretches are all zeros
    if not usable.any():
        raise UnusableError("it holds nothing but zeros or NaN")
    expected = len(values) * step
    if source.spans is not None:
        usable &= within(times + step / 2, source.spans)
        spans = np.reshape(source.spans, (-1, 2))
        expected = float(np.diff(np.where(spans < OPEN_END, spans, times[-1] + step)).clip(0).sum())
        if not usable.any():
            raise UnusableError("it has no measured frame within the participant's turns")
    for companion in source.companions:
        values, names = np.c_[values, _formants(companion, len(values))], names + _FORMANTS
    values = values[usable]
    _mask_unvoiced(values, names)
    return AcousticTable(values, times[usable], step, names, min(len(values) * step / expected, 1.0))


def probe_acoustic_table(source: Source) -> None:
    with open_source(source) as stream:
        _parse(source.kind, BytesIO(b"".join(islice(stream, _PROBED_LINES))))


def _parse(kind: str, stream: IO[bytes]) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    if kind == "covarep":
        table = read_numeric_table(stream, "", header=False)
        if table.shape[1] != len(_COVAREP):
            raise UnusableError(f"it has {table.shape[1]} columns, where a COVAREP table has {len(_COVAREP)}")
        return table.to_numpy(np.float32, copy=True), np.arange(len(table)) * _COVAREP_STEP, _COVAREP
    table = read_numeric_table(stream, "", lambda name: name not in ("name", "frameIndex"))
    if "frameTime" not in table:
        raise UnusableError("it has no frameTime column, so it is not a table of openSMILE's frames")
    times = table.pop("frameTime").to_numpy()
    return table.to_numpy(np.float32, copy=True), times, tuple(table.columns)


def _formants(source: Source, rows: int) -> np.ndarray:
    """Cut or padded to the COVAREP table's length, from which it can differ by a row."""
    with open_source(source) as stream:
        values = read_numeric_table(stream, "the formant table", header=False).to_numpy(np.float32)[:rows]
    if values.shape[1] != len(_FORMANTS):
        raise UnusableError(f"the formant table has {values.shape[1]} columns, not {len(_FORMANTS)}")
    measured = np.where(np.isfinite(values) & (values > 0), values, np.nan)
    return np.pad(measured, ((0, rows - len(values)), (0, 0)), constant_values=np.nan)


def _mask_unvoiced(values: np.ndarray, names: tuple[str, ...]) -> None:
    """COVAREP flags voicing. In openSMILE's `nz` columns, a pitch of zero means that there is none."""
    voicing = next((at for at, name in enumerate(names) if name == "VUV" or name.startswith("F0semitone")), None)
    if voicing is not None:
        columns = np.array([name in _VOICED_ONLY or name.endswith("_sma3nz") for name in names])
        values[np.ix_(~(values[:, voicing] > 0), columns)] = np.nan
