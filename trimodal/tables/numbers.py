"""Numbers in tables: decimal commas, and large tables of measurements."""

import io
import re
import unicodedata
from collections.abc import Callable
from typing import IO, TYPE_CHECKING

import numpy as np

from trimodal.tables.cells import (
    MOST_BYTES,
    WORKBOOK,
    File,
    Row,
    TableError,
    decode,
    find_delimiter,
    find_header,
    fitted,
    opened,
    read_bytes,
    table_rows,
    top_rows,
    uses_decimal_commas,
)

if TYPE_CHECKING:
    import pandas as pd

_BLANK = {"", "na", "n/a", "#n/a", "n.a.", "<na>", "nan", "null", "#null!", "-", "--", "–", "—", ".", "?"}
# How C libraries print what is not a number.
_UNMEASURED = [
    sign + word for sign in ("", "-") for word in ("1.#IND", "1.#QNAN", "1.#SNAN", "1.#INF", "nan(ind)", "nan", "NaN")
]
_PRINTED_BLANKS = [space + word for space in ("", " ") for word in ("", *_UNMEASURED)]
_NOT_A_NUMBER = _BLANK | {"none"} | {word.casefold() for word in _UNMEASURED}
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)")
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+((?![{mark}])[.,]\d+)?") for mark in ",. "}
_TOP_BYTES = 2**16
_BLOCK_BYTES, _BLOCK_BYTES_A_COLUMN = 2**20, 2**12
"""Each column of each block has a cost of its own, so a wide table is read in larger blocks."""
_MOST_VALUES = 500_000_000


def is_blank(cell: str) -> bool:
    """Whether a cell says that nothing is known: it is empty, `NA`, `-` or the like."""
    return cell.casefold() in _BLANK


def to_numbers(column: "pd.Series", place: str) -> "pd.Series":
    """A column of `read_table` as floats, NaN where blank. It may have decimal points or decimal commas."""
    import pandas as pd

    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float)
    cells = [cell if isinstance(cell, str) else "" if pd.isna(cell) else str(cell) for cell in column.tolist()]

    def refuse(cell: str, cause: str) -> TableError:
        return TableError.at(place, f"{column.name} '{cell[:40]}' {cause}", column.index[cells.index(cell)])

    texts = {cell: text for cell in dict.fromkeys(cells) if (text := _plain(cell)) not in _NOT_A_NUMBER}
    decimal_comma = column.attrs.get("decimal_comma", False)
    marks = ",." if decimal_comma else ".," if any("," in text for text in texts.values()) else "."
    readings = [{cell: _number(text, mark) for cell, text in texts.items()} for mark in marks]
    if not (possible := [numbers for numbers in readings if None not in numbers.values()]):
        for cell in texts:
            if readings[0][cell] is None and readings[-1][cell] is None:
                raise refuse(cell, "is not a number. Correct it, or leave the cell empty if it is unknown.")
        cell = next(cell for cell in texts if "," in texts[cell])
        raise refuse(cell, "has a comma, where other rows have a decimal point. Use one decimal mark throughout.")
    for cell in texts:
        if possible[0][cell] != possible[-1][cell] and not (decimal_comma and "," in cell):
            raise refuse(cell, "may have a decimal mark or a thousands mark. Use decimal points, and no other mark.")
    return pd.Series([possible[0].get(cell, np.nan) for cell in cells], column.index, float, column.name)


def _plain(cell: str) -> str:
    text = unicodedata.normalize("NFKC", cell).strip().casefold().replace("−", "-")
    return text.replace(" ", "") if " " in text and _GROUPED[" "].fullmatch(text) else text


def _number(text: str, decimal_mark: str) -> float | None:
    group_mark = "," if decimal_mark == "." else "."
    if group_mark in text and not _GROUPED[group_mark].fullmatch(text):
        return None
    text = text.replace(group_mark, "").replace(",", ".")
    return float(text) if _NUMBER.fullmatch(text) else None


def read_numeric_table(
    file: File, place: str, columns: Callable[[str], bool] | None = None, header: bool = True
) -> "pd.DataFrame":
    """A table of measurements as float64, indexed from 0. Names keep their case, with `_` for inner spaces.

    `columns` picks by name what is read. Without a header the names are "0", "1" and so on. `-1.#IND` and its kin
    are NaN. A stream must be seekable, and at its start.
    """
    with opened(file, place) as stream:
        frame = _read_regular(stream, place, columns, header)
        if frame is None:
            stream.seek(0)
            frame = _read_cell_by_cell(read_bytes(stream, place), place, columns, header)
    return frame


def _chosen(first: Row, place: str, columns: Callable[[str], bool] | None, header: bool) -> dict[str, int]:
    """The position of each column to read."""
    number, cells = first
    names = [("_".join(cell.split()) if header else str(at), at) for at, cell in enumerate(cells) if cell or not header]
    chosen = [(name, at) for name, at in names if columns is None or columns(name)]
    positions = dict(chosen)
    for name, at in chosen:
        if positions[name] != at:
            raise TableError.at(place, f"two columns are named '{name}'. Rename or remove one.", number)
    return positions


def _read_regular(
    stream: IO[bytes], place: str, columns: Callable[[str], bool] | None, header: bool
) -> "pd.DataFrame | None":
    """The table as pyarrow reads it. None for a workbook, or if a row is irregular."""
    import pandas as pd
    import pyarrow as pa
    from pyarrow import csv

    top = stream.read(_TOP_BYTES) + stream.readline(MOST_BYTES)
    if top.startswith(WORKBOOK):
        return None
    text = decode(top, place)
    delimiter = find_delimiter(text)
    if not (rows := top_rows(text, delimiter)):
        return None
    number, cells = first = rows[find_header(rows)[0]]
    if not (chosen := _chosen(first, place, columns, header)):
        return pd.DataFrame()
    expected_rows = text.count("\n") * stream.seek(0, io.SEEK_END) / len(top)
    if expected_rows * len(chosen) > _MOST_VALUES:
        raise TableError.at(place, f"it holds more than {_MOST_VALUES:,} values. Cut it into shorter recordings.")
    mark = "," if delimiter != "," and any("," in cell for _, row in rows[-2:] for cell in row) else "."
    types = {str(at): pa.float64() for at in chosen.values()}
    reading = csv.ReadOptions(
        use_threads=False,
        block_size=max(_BLOCK_BYTES, _BLOCK_BYTES_A_COLUMN * len(chosen)),
        skip_rows=number if header else number - 1,
        column_names=list(map(str, range(len(cells)))),
    )
    converting = csv.ConvertOptions(
        column_types=types, include_columns=list(types), null_values=_PRINTED_BLANKS, decimal_point=mark
    )
    stream.seek(0)
    try:
        table = csv.read_csv(stream, reading, csv.ParseOptions(delimiter=delimiter), converting)
    except pa.ArrowInvalid:
        return None
    return table.rename_columns(list(chosen)).to_pandas(use_threads=False)


def _read_cell_by_cell(
    content: bytes, place: str, columns: Callable[[str], bool] | None, header: bool
) -> "pd.DataFrame":
    """pyarrow refuses workbooks, totals, repeated headers and thousands marks, and names no row for a bad cell."""
    import pandas as pd

    rows, delimiter = table_rows(content, place)
    chosen, width = _chosen(rows[0], place, columns, header), len(rows[0][1])
    body = [row for row in rows if row[1] != rows[0][1]] if header else rows
    for number, cells in body:
        if len(fitted(cells, width, place, number)) > len(cells) and any(rows[0][1][len(cells) :]):
            raise TableError.at(place, f"it has {len(cells)} of {width} cells: the file may be cut short.", number)
    index = pd.Index([number for number, _ in body])
    values, decimal_comma = np.empty((len(chosen), len(body))), uses_decimal_commas(body, delimiter)
    for position, (name, at) in enumerate(chosen.items()):
        column = pd.Series([cells[at] for _, cells in body], index, object, name if header else f"column {at + 1}")
        column.attrs["decimal_comma"] = decimal_comma
        values[position] = to_numbers(column, place)
    return pd.DataFrame(values.T, columns=list(chosen))
