"""One file of features that another program computed: what kind it is, and its keys, clock and numbers."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trimodal.corpora.columns import ID_HEADERS, KEY_SPELLINGS, column_for, occasion_among, role_of
from trimodal.corpora.features.columns import BOOKKEEPING, reason_by_name
from trimodal.corpora.recordings import TABLES
from trimodal.media.text.formats.tabular import TEXT_HEADERS
from trimodal.tables import TableError, is_blank, normalise_name, to_numbers
from trimodal.tables.cells import Row, fitted, opened, read_bytes, table_rows, unguarded, uses_decimal_commas
from trimodal.tables.foreign import ARFF

FEATURE_TABLES = TABLES | {".arff", ".sav"}
_OPENFACE = re.compile(r"au\d\d_[rc]|pose_[rt][xyz]|gaze_(angle|[01])_[xyz]|jawopen")
_ACTION_UNIT = re.compile(r"au_?\d+(_intensity)?")
_OPENSMILE = re.compile(r"frametime|.*_sma.*")
_SECONDS = {"frametime": 1, "timestamp": 1, "time": 1, "time_s": 1, "start": 1, "frame_time_in_ms": 1e-3}
_SECONDS |= {"approx_time": 1}
_FRAME_NUMBERS = ("frame", "frame_idx", "frameindex", "frame_index")
_EXPECTED = {*ID_HEADERS, "participant", "frametime", "frame"}
_UNMEASURED = {"--undefined--", "undefined", "#DIV/0!", "#NUM!"}  # Praat's and Excel's
_LIWC = {"wc", "wps", "dic"}
_LIWC_CATEGORIES = {"male", "female", "time", "illness", "ethnicity", "emotion"}
_TOP_BYTES = 2**18
_LARGE_BYTES = 2**19


def _top(path: Path, place: str, expected: Collection[str] = _EXPECTED) -> tuple[list[Row], str]:
    """The first rows from the header on, and the delimiter."""
    with opened(path, place) as stream:
        top = stream.read(_TOP_BYTES) + stream.readline(2**22)
    is_text = path.suffix.lower() not in (".xlsx", ".sav") and not ARFF.match(top)
    return table_rows(top if is_text else read_bytes(path, place), place, expected)


def table_kind(path: Path) -> str | None:
    """By its header: `openface`, `untimed` (OpenFace's columns without its clock), `action units`, `opensmile`,
    `words`, `cohort`, `numbers`, or None for any other.
    """
    try:
        (_, header), *body = _top(path, "", _EXPECTED | TEXT_HEADERS)[0]
    except TableError:
        return None
    names = [normalise_name(cell) for cell in header]
    ids = [at for at, name in enumerate(names) if role_of(name) == "participant" and name != "speaker_id"]
    if any(map(_OPENSMILE.fullmatch, names)):
        return "opensmile"
    if any(map(_ACTION_UNIT.fullmatch, names)):
        return "action units"
    if _holds_turns(header, [cells for _, cells in body], ids):
        return "words"
    is_tracked = any(map(_OPENFACE.fullmatch, names))
    if "timestamp" in names and (is_tracked or {"x_0", "x0", "success"}.intersection(names)):
        return "openface"
    if is_tracked and not ids:
        return "untimed"
    if not body or not any(map(_is_number, body[0][1])) or all(map(_is_number, header)):
        return None
    return "cohort" if ids and len({cells[ids[0]] for _, cells in body if len(cells) > ids[0]}) > 1 else "numbers"


def _holds_turns(header: Sequence[str], body: Sequence[Sequence[str]], ids: Sequence[int]) -> bool:
    """In a transcript that has no header, a turn of the speaker `Participant` passes for one."""
    for at, name in enumerate(header):
        cells = [row[at] for row in body if len(row) > at and not is_blank(row[at]) and row != header]
        if normalise_name(name) in TEXT_HEADERS and not (cells and all(map(_is_number, cells))):
            return True
        if at in ids and name in cells:
            return True
    return False


def is_feature_table(modality: str, path: Path) -> bool:
    """Whether a file in a modality's own column holds features, and not what that modality's decoder reads."""
    if path.suffix.lower() not in FEATURE_TABLES:
        return False
    if modality == "speech" or path.suffix.lower() not in TABLES:
        return True
    kinds = ("cohort", "action units", "numbers") if modality == "face" else ("cohort",)
    return table_kind(path) in kinds


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", cell))


def _is_meant_as_number(cell: str) -> bool:
    """Also as spreadsheets format one: `(1.5)`, `1.5-` or `15%`."""
    return _is_number(cell.strip("()%- "))


@dataclass(frozen=True, eq=False)
class FeatureFile:
    names: tuple[str, ...]
    values: np.ndarray
    """Rows x names, NaN where not measured. It has the columns of numbers, whatever they mean."""
    set_aside: dict[str, str]
    """Why a column is no feature, as far as its name and type show."""
    keys: dict[str, list[str]]
    """The cells of the columns that say whose each row is: any of `participant`, `session`, `task` and `file`."""
    seconds: np.ndarray | None
    frames: np.ndarray | None
    """The number, or else the time, of each row's frame. None if the rows are not frames."""


def read_feature_file(path: Path, place: str) -> FeatureFile:
    columns, numbers, decimal_comma = _columns(path, place)
    plain = {normalise_name(name): name for name in columns}
    categories = {plain.pop(name) for name in _LIWC_CATEGORIES & plain.keys()} if plain.keys() >= _LIWC else set()
    has_units = any(map(_ACTION_UNIT.fullmatch, plain))
    keyed = {role: column_for(role, columns, columns.__getitem__, place, KEY_SPELLINGS) for role in KEY_SPELLINGS}
    first = next(iter(columns))
    if not (keyed["participant"] or keyed["file"]) and _may_be_ids(first, columns[first]):
        keyed["file"] = first
    if keyed["participant"] and not (keyed["session"] or keyed["file"]):
        seconds_in = plain.get("time") if "time" in plain and _is_number(str(columns[plain["time"]][0])) else None
        others = {name: cells for name, cells in columns.items() if name != seconds_in}
        keyed["session"] = occasion_among(others, [columns[name] for name in keyed.values() if name])
    set_aside = {name: reason for name in columns if (reason := reason_by_name(name, has_units))}
    set_aside = {name: reason for name, reason in set_aside.items() if name not in categories}
    set_aside |= {name: BOOKKEEPING for name in keyed.values() if name}
    measured = {}
    for name, cells in columns.items():
        try:
            measured[name] = _numbers(name, cells, numbers, decimal_comma, place)
        except TableError:
            filled = [cell for cell in cells if not is_blank(cell)]
            if name not in set_aside and 2 * sum(map(_is_meant_as_number, filled)) > len(filled):
                raise
            set_aside.setdefault(name, "words")
    if not measured.keys() - set_aside.keys():
        raise TableError.at(place, f"none of its columns is a feature: {', '.join(list(columns)[:8])}. Check the file.")
    clock = next((name for name in _SECONDS if name in plain), None)
    seconds = _seconds(measured.get(plain[clock]), columns[plain[clock]], _SECONDS[clock]) if clock else None
    frames = next((measured[plain[name]] for name in _FRAME_NUMBERS if plain.get(name) in measured), seconds)
    keys = {role: [str(cell).strip("'") for cell in columns[name]] for role, name in keyed.items() if name}
    values = np.column_stack(list(measured.values()))
    return FeatureFile(tuple(measured), np.where(np.isfinite(values), values, np.nan), set_aside, keys, seconds, frames)


def _may_be_ids(name: str, cells: Sequence[Any]) -> bool:
    """A first column of words, or an unnamed one of numbers that do not merely count the rows."""
    texts = list(map(str, cells[:1000]))
    if not all(map(_is_number, filter(None, texts))):
        return reason_by_name(name) in (None, BOOKKEEPING) and len(set(texts)) == len(texts)
    counting = [list(map(str, range(start, start + len(texts)))) for start in (0, 1)]
    return name.startswith("Unnamed") and all(map(str.isdecimal, texts)) and texts not in counting


def _columns(path: Path, place: str) -> tuple[dict[str, Any], Sequence[int], bool]:
    """Each column as text, or as numbers if the quick reader took it; the rows' numbers; and if commas are decimal."""
    content = read_bytes(path, place)
    if len(content) > _LARGE_BYTES and (quick := _read_quickly(content, *_top(path, place), place)):
        return quick
    rows, delimiter = table_rows(content, place, _EXPECTED)
    header, body = rows[0][1], [row for row in rows[1:] if row[1] != rows[0][1]]
    names = _names(rows[0], place)
    if not body:
        raise TableError.at(place, "it has a header but no rows. Make it again.")
    for number, cells in body:
        if len(cells) < len(header) and any(header[len(cells) :]):
            raise TableError.at(place, f"it has {len(cells)} of {len(header)} cells: it may be cut short.", number)
    cells_by_column = zip(*(fitted(cells, len(header), place, number) for number, cells in body), strict=True)
    columns = {name: cells for name, cells in zip(names, cells_by_column, strict=True) if any(cells)}
    columns |= {name: ("",) * len(body) for name in names if name not in columns and not name.startswith("Unnamed")}
    return columns, [number for number, _ in body], uses_decimal_commas(body, delimiter)


def _names(header: Row, place: str) -> list[str]:
    number, cells = header
    if all(map(_is_number, cells[1:] or cells)) and not all(map(str.isdecimal, cells[1:] or cells)):
        raise TableError.at(place, "it has no header, so features cannot be told from other columns. Add one.", number)
    names = [unguarded(cell) or f"Unnamed: {at}" for at, cell in enumerate(cells)]
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise TableError.at(place, f"two columns are named '{repeated}'. Rename or remove one.", number)
    return names


def _read_quickly(
    content: bytes, top: list[Row], delimiter: str, place: str
) -> tuple[dict[str, Any], Sequence[int], bool] | None:
    """By pyarrow, which is many times quicker on frames. None unless the file is regular text."""
    import pyarrow as pa
    from pyarrow import csv

    if not delimiter or len(top) < 2 or len(top[1][1]) != len(top[0][1]):
        return None
    names = _names(top[0], place)
    keys = {column_for(role, names, lambda _: (), place, KEY_SPELLINGS) for role in KEY_SPELLINGS} | {names[0]}
    texts = {name for name, cell in zip(names, top[1][1], strict=True) if cell and not _is_number(cell)} | keys
    types = {name: pa.string() if name in texts else pa.float64() for name in names}
    reading = csv.ReadOptions(use_threads=False, skip_rows=top[0][0], column_names=names, block_size=2**24)
    try:
        table = csv.read_csv(
            BytesIO(content), reading, csv.ParseOptions(delimiter=delimiter), csv.ConvertOptions(column_types=types)
        )
    except pa.ArrowInvalid:
        return None
    columns = {
        name: [cell.strip() for cell in table[name].to_pylist()] if name in texts else table[name].to_numpy()
        for name in names
    }
    return columns, range(top[0][0] + 1, top[0][0] + 1 + len(table)), False


def _numbers(name: str, cells: Any, rows: Sequence[int], decimal_comma: bool, place: str) -> np.ndarray:
    if isinstance(cells, np.ndarray):
        return cells
    if not decimal_comma and "_" not in cells[0]:  # Python reads `12_1` as a number
        try:
            return np.array([cell or "nan" for cell in cells], dtype=float)
        except ValueError:
            pass
    column = pd.Series(["" if cell in _UNMEASURED else cell for cell in cells], rows, object, name)
    column.attrs["decimal_comma"] = decimal_comma
    return to_numbers(column, place).to_numpy()


def _seconds(numbers: np.ndarray | None, cells: Sequence[str], unit: float) -> np.ndarray | None:
    """From numbers, py-feat's `01:05`, or the `0 days 00:01:05.25` of openSMILE's Python package."""
    if numbers is not None:
        return numbers * unit
    clocked = [f"00:{cell}" if cell.count(":") == 1 else cell for cell in cells]
    seconds = pd.to_timedelta(pd.Index(clocked), errors="coerce").total_seconds().to_numpy()
    return None if np.isnan(seconds).all() else seconds
