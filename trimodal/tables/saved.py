"""The tables that trimodal writes: CSV in which text cannot become a spreadsheet formula."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from trimodal.files import replacing
from trimodal.tables.cells import TableError, guarded, opened, unguarded

if TYPE_CHECKING:
    import pandas as pd

_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')


def write_table(frame: "pd.DataFrame", path: Path) -> None:
    """Write a CSV without the index. Text that a spreadsheet would run gets a `'`, which both readers take off."""
    import pandas as pd
    import pyarrow as pa
    from pyarrow import csv

    # pyarrow, because `to_csv` makes a run of 2,000 people on ready features a third slower.
    columns, quoted = [], len(frame.columns) == 1  # an empty cell alone would be an empty line
    for _, column in frame.items():
        # pyarrow writes 1.0 as 1, and a column of those would come back as integers.
        if column.dtype.kind in "iu" or (column.dtype.kind == "f" and ((column - column.round()).abs() > 0).any()):
            columns.append(pa.array(column))
            continue
        codes, values = pd.factorize(column)
        texts = [guarded(str(value)) for value in values]
        quoted |= any(map(_NEEDS_QUOTES.search, texts))
        columns.append(pa.array(texts, pa.large_string()).take(pa.array(codes, mask=codes < 0)))
    header = pd.DataFrame(columns=[guarded(str(name)) for name in frame.columns]).to_csv(
        index=False, lineterminator="\n"
    )
    options = csv.WriteOptions(include_header=False, batch_size=2**14, quoting_style="needed" if quoted else "none")
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(header.encode())
        csv.write_csv(pa.table(columns, names=list(map(str, frame.columns))), file, options)


def read_saved_table(path: Path, text: Iterable[str]) -> "pd.DataFrame":
    """The quick inverse of `write_table`. Columns named in `text` stay text, "" where empty; the rest are inferred."""
    import pyarrow as pa
    from pyarrow import csv

    types = {guarded(name): pa.string() for name in text}
    converting = csv.ConvertOptions(column_types=types, null_values=[""])
    with opened(path, str(path)) as file:
        content = pa.BufferReader(file.read())
    try:
        table = csv.read_csv(
            content, parse_options=csv.ParseOptions(newlines_in_values=True), convert_options=converting
        )
    except pa.ArrowInvalid as error:
        raise TableError.at(str(path), f"it is not as trimodal wrote it ({error}). Make it again.") from None
    frame = table.to_pandas()
    for field in table.schema:
        column: Any = frame[field.name]
        if pa.types.is_null(field.type):
            frame[field.name] = np.nan
        elif pa.types.is_string(field.type) and column.str.startswith("'").any():
            frame[field.name] = column.map(unguarded)
    return frame.rename(columns=unguarded)
