"""From a file to rows of text cells."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

from trimodal.errors import UnusableError, UserError

File = Path | IO[bytes]
Row = tuple[int, list[str]]
"""The number that an editor shows for a row, and its cells."""

DELIMITERS = "\t;,|"
TOP_ROWS = 40
"""The header is looked for among this many rows."""
MOST_BYTES = 256 * 2**20
_MOST_SHEET_CELLS = 20_000_000
WORKBOOK = b"PK\x03\x04"
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "it is an old or password-protected Excel file. Save it as .xlsx or CSV.",
    b"\x00\x05\x16\x07": "it is a macOS sidecar (AppleDouble), not the file itself. Copy the real file again.",
    WORKBOOK: "it is a workbook, a Word file or an archive, not text. Save it as plain text.",
}

csv.field_size_limit(MOST_BYTES)  # a cell may hold a whole interview


class TableError(UserError, UnusableError):
    """A table or text that cannot be read."""

    @classmethod
    def at(cls, place: str, cause: str, row: Any = None) -> "TableError":
        where = ", ".join(filter(None, [place, "" if row is None else f"row {row}"]))
        return cls(f"{where}: {cause}" if where else cause)


@contextmanager
def opened(file: File, place: str) -> Iterator[IO[bytes]]:
    if not isinstance(file, Path):
        yield file
        return
    try:
        stream = file.open("rb")
    except OSError as error:
        raise TableError.at(place, f"it cannot be read: {error.strerror}. Check the path.") from None
    with stream:
        yield stream


def read_bytes(file: File, place: str) -> bytes:
    with opened(file, place) as stream:
        content = stream.read(MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        raise TableError.at(place, f"it is larger than {MOST_BYTES >> 20} MB. Check that it is the right file.")
    return content


def read_text(file: File, place: str) -> str:
    """UTF-8 text, without a byte-order mark and with every line end as `\\n`."""
    return decode(read_bytes(file, place), place)


def decode(content: bytes, place: str) -> str:
    if content[:4] in _OTHER_FORMATS:
        raise TableError.at(place, _OTHER_FORMATS[content[:4]])
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        row = error.object.count(b"\n", 0, error.start) + 1
        raise TableError.at(place, "its encoding is not UTF-8. Save it as UTF-8 text or 'CSV UTF-8'.", row) from None
    if "\0" in text:
        raise TableError.at(place, "it is binary, or its encoding is not UTF-8. Save it as UTF-8 text.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def top_rows(text: str, delimiter: str) -> list[Row]:
    """The first rows that hold anything, read leniently, since `delimiter` may be the wrong one."""
    reader = csv.reader(io.StringIO(text[: 2**20]), delimiter=delimiter, skipinitialspace=True)
    return list(islice(_filled(reader), TOP_ROWS))


def text_rows(text: str, delimiter: str, place: str) -> list[Row]:
    """By the csv module: pandas and pyarrow give neither rows of unequal width nor the row numbers for messages."""
    rows: list[Row] = []
    try:
        rows.extend(_filled(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)))
    except csv.Error:
        if delimiter == "\t":  # tab-separated exports leave quotation marks as they were typed
            return list(_filled(line.split("\t") for line in text.split("\n")))
        cause = "a quotation mark is not closed, or has text after it. Quote the whole cell, and double inner marks."
        raise TableError.at(place, cause, rows[-1][0] + 1 if rows else 1) from None
    return rows


def sheets(content: bytes, place: str) -> list[list[Row]]:
    """The rows of each visible sheet, as the spreadsheet shows them."""
    import openpyxl

    try:
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MOST_BYTES:
            raise ValueError(f"it expands to more than {MOST_BYTES >> 20} MB")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no data
            book = openpyxl.load_workbook(io.BytesIO(content), data_only=True)
        return [_sheet_rows(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"]
    except Exception as error:  # openpyxl lets every parser's error through
        raise TableError.at(place, f"it is not a readable .xlsx workbook ({error}). Save it as CSV.") from None


def _sheet_rows(sheet: Any) -> list[Row]:
    if sheet.max_row * sheet.max_column > _MOST_SHEET_CELLS:
        raise ValueError(f"sheet '{sheet.title}' spans more than {_MOST_SHEET_CELLS:,} cells")
    grid = [[_shown(cell) for cell in row] for row in sheet.iter_rows(min_row=1, min_col=1)]
    for merged in sheet.merged_cells.ranges:  # a cell merged downwards belongs to each of its rows
        for row in grid[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = grid[merged.min_row - 1][merged.min_col - 1]
    return list(_filled(grid))


def _shown(cell: Any) -> str:
    value = cell.value
    if type(value) in (int, float) and float(value).is_integer():
        padded = re.fullmatch("0+", cell.number_format)
        return str(int(value)).zfill(len(padded[0]) if padded else 0)
    return "" if value is None else str(value).removesuffix(" 00:00:00")


def _filled(rows: Any) -> Iterator[Row]:
    for number, row in enumerate(rows, start=1):
        if any(cells := [cell.strip() for cell in row]):
            yield number, cells
