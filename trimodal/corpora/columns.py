"""From a table's text to the values of `Item.columns`."""

from collections import Counter
from typing import Any

import pandas as pd

from trimodal.tables import TableError, is_blank, to_numbers

_ALWAYS_TEXT = {"site", "device"}
_SEXES = {"f": "female", "woman": "female", "m": "male", "man": "male"}


def column_values(column: pd.Series, place: str) -> list[Any]:
    """Numbers if every cell is one, else text in one spelling. None is unknown. A `score` must be numbers."""
    cells = column.tolist()
    if column.name not in _ALWAYS_TEXT and not (column.name != "score" and "none" in map(str.casefold, cells)):
        try:
            numbers = to_numbers(column, place).tolist()
            return [None if pd.isna(number) else int(number) if number.is_integer() else number for number in numbers]
        except TableError:
            if column.name == "score":
                raise
    key = sex_in_words if column.name == "sex" else str.casefold
    usual: dict[Any, str] = {}
    for cell, _ in Counter(sorted(cells)).most_common():
        usual.setdefault(key(cell), cell)
    return [None if is_blank(cell) else usual[key(cell)] for cell in cells]


def sex_in_words(cell: str) -> str | None:
    word = cell.strip().casefold()
    return None if is_blank(word) or word == "unknown" else _SEXES.get(word, word)
