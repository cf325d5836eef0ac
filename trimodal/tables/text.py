"""Tables of text: finding the delimiter and the header."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from itertools import compress
from typing import TYPE_CHECKING

from trimodal.tables.cells import (
    DELIMITERS,
    TOP_ROWS,
    WORKBOOK,
    File,
    Row,
    TableError,
    decode,
    read_bytes,
    sheets,
    text_rows,
    top_rows,
)
from trimodal.tables.saved import unguarded

if TYPE_CHECKING:
    import pandas as pd

_WHOLE_WITH_POINT = re.compile(r"\d+[.,]0")
_DECIMAL_COMMA = re.compile(r"-?[\d.]+,\d+")
_FOOTER = re.compile(r"(grand )?totals?:?|sum|mean|average|```", re.IGNORECASE)


def normalise_name(name: str) -> str:
    """A column name as it is compared: `Start Time ` is `start_time`."""
    return "_".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").casefold().split())


def read_table(file: File, place: str, expect: Iterable[str] = ()) -> "pd.DataFrame":
    """A CSV, TSV or xlsx file as stripped text, indexed by the file's row numbers. An empty cell is "".

    Names are normalised; `attrs["written"]` maps them to their spelling in the file. `expect` lists names that may be
    in the header: they find it below a title and among sheets, and none of them is required.
    """
    import pandas as pd

    expected = {normalise_name(name) for name in expect}
    rows, delimiter = table_rows(read_bytes(file, place), place, expected)
    (number, header), *body = rows
    written: dict[str, str] = {}
    body = [(row, fitted(cells, len(header), place, row)) for row, cells in body if cells != header]
    body = [(row, cells) for row, cells in body if any(compress(cells, header))]
    columns = {}
    for at, cell in enumerate(map(unguarded, header)):
        if (name := normalise_name(cell)) in columns:
            if name in expected or not expected:
                raise TableError.at(place, f"two columns are named '{name}'. Rename or remove one.", number)
            name, cell = f"{name}_(column_{at + 1})", f"{cell} (column {at + 1})"
        if name:
            written[name], columns[name] = cell, [unguarded(cells[at]) for _, cells in body]
        if name in expected and all(map(_WHOLE_WITH_POINT.fullmatch, filter(None, columns[name]))):
            columns[name] = [cell[:-2] for cell in columns[name]]  # ids that went through a column of floats
    frame = pd.DataFrame(columns, index=[row for row, _ in body], dtype=str)
    frame.attrs = {"written": written, "decimal_comma": uses_decimal_commas(body, delimiter)}
    return frame


def uses_decimal_commas(rows: list[Row], delimiter: str) -> bool:
    """Spreadsheets separate with semicolons where the comma is the decimal mark."""
    return delimiter == ";" and any(_DECIMAL_COMMA.fullmatch(cell) for _, cells in rows for cell in cells)


def table_rows(content: bytes, place: str, expected: Collection[str] = ()) -> tuple[list[Row], str]:
    """The rows from the header on, less a row of totals, and their delimiter, which is "" in a workbook."""
    if content.startswith(WORKBOOK):
        filled = [rows for rows in sheets(content, place) if rows]
        rows, delimiter = max(filled, key=lambda rows: find_header(rows, expected)[1], default=[]), ""
    else:
        text = decode(content, place)
        delimiter = find_delimiter(text, expected)
        rows = text_rows(text, delimiter, place)
    if not rows:
        raise TableError.at(place, "it is empty.")
    rows = rows[find_header(rows, expected)[0] :]
    while len(rows) > 2 and _is_footer(rows[-1][1]):
        rows.pop()
    return rows, delimiter


def _is_footer(cells: list[str]) -> bool:
    return bool(_FOOTER.fullmatch(cells[0])) and not any(map(str.isalpha, "".join(cells[1:])))


def find_delimiter(text: str, expected: Collection[str] = ()) -> str:
    """The delimiter that shows most of the expected names, then that gives most rows the header's width."""

    def fit(delimiter: str) -> tuple[int, bool, int]:
        rows = top_rows(text, delimiter)
        if not rows:
            return 0, False, 0
        at, names_found = find_header(rows, expected)
        width = len(rows[at][1])
        return names_found, width > 1, sum(len(cells) == width for _, cells in rows[at:])

    return max([mark for mark in DELIMITERS if mark in text] or ",", key=fit)


def find_header(rows: list[Row], expected: Collection[str] = ()) -> tuple[int, int]:
    """The header's position, and how many expected names it has. Without any: the first row that is no title."""
    top = [cells for _, cells in rows[:TOP_ROWS]]
    found = [len({normalise_name(cell) for cell in cells}.intersection(expected)) for cells in top] if expected else [0]
    if max(found):
        return found.index(max(found)), max(found)
    widths = [sum(map(bool, cells)) for cells in top]
    usual = sorted(widths)[len(widths) // 2]
    return next(at for at, width in enumerate(widths) if 2 * width > usual), 0


def fitted(cells: list[str], width: int, place: str, number: int) -> list[str]:
    """A row as wide as the header."""
    if any(cells[width:]):
        cause = f"it has {len(cells)} cells, but the header has {width}. Put quotes around a cell that holds a comma."
        raise TableError.at(place, cause, number)
    return cells[:width] + [""] * (width - len(cells))
