"""From a table's text to the values of `Item.columns`."""

import math
import unicodedata
from collections import Counter
from typing import Any

import pandas as pd

from trimodal.tables import TableError, is_blank, to_numbers

_ALWAYS_TEXT = {"site", "device"}
_SEXES = {"f": "female", "woman": "female", "m": "male", "man": "male"}


def column_values(column: pd.Series, place: str) -> list[Any]:
    """Numbers if every cell is one, else text in one spelling. None is unknown.

    A `score` must be numbers, and so must an `age` that mostly is.
    """
    if column.name == "age":
        column = column.str.removesuffix("+").mask(column.str.casefold() == "unknown", "")
    cells = column.tolist()
    numeric = column.name == "score" or (column.name == "age" and 2 * sum(map(str.isdecimal, cells)) > len(cells))
    if numeric or (column.name not in _ALWAYS_TEXT and "none" not in map(str.casefold, cells)):
        try:
            numbers = to_numbers(column, place).tolist()
            return [None if math.isnan(one) else int(one) if one.is_integer() else one for one in numbers]
        except TableError:
            if numeric:
                raise
    keys = {cell: sex_in_words(cell) if column.name == "sex" else _word(cell) for cell in set(cells)}
    usual: dict[Any, str] = {}
    for cell, _ in Counter(sorted(cells)).most_common():
        usual.setdefault(keys[cell], cell)
    return [None if is_blank(cell) or keys[cell] is None else usual[keys[cell]] for cell in cells]


def _word(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", cell).casefold().split()).removesuffix(".")


def sex_in_words(cell: str) -> str | None:
    word = _word(cell)
    return None if is_blank(word) or word == "unknown" else _SEXES.get(word, word)
