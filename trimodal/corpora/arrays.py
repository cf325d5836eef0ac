"""Items from arrays in memory."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from trimodal.corpora.corpus import Item
from trimodal.errors import UserError
from trimodal.records import Source


def items_from_arrays(
    features: Mapping[str, Any], participants: Any, sessions: Any, columns: Mapping[str, Any]
) -> list[Item]:
    if not features:
        raise UserError("from_arrays: there are no features. Pass for example {'speech': array}.")
    sources = {modality: _sources(modality, rows) for modality, rows in features.items()}
    given = {"participants": participants, "sessions": sessions, **columns}
    lists = {name: _values(name, values) for name, values in given.items() if values is not None}
    lengths = {name: len(values) for name, values in (sources | lists).items()}
    if len(set(lengths.values())) > 1:
        raise UserError(f"from_arrays: the lengths differ: {lengths}. Give each a row for every session.")
    count = max(lengths.values())
    people = _ids("participants", lists.pop("participants", list(range(count))))
    names = _ids("sessions", lists.pop("sessions")) if "sessions" in lists else _numbered_within(people)
    return [
        Item(
            participant=people[row],
            session=names[row],
            sources={modality: found for modality, rows in sources.items() if (found := rows[row])},
            columns={name: values[row] for name, values in lists.items()},
            place=f"row {row}",
        )
        for row in range(count)
    ]


def _sources(modality: str, rows: Any) -> list[Source | None]:
    if not re.fullmatch(r"\w+", str(modality)):
        raise UserError(f"from_arrays: '{modality}' cannot name a modality. Use letters, digits and underscores.")
    if isinstance(rows, pd.DataFrame):
        rows = rows.to_numpy()
    try:
        arrays = [np.atleast_2d(np.array(np.nan if row is None else row, dtype=np.float32)) for row in rows]
    except (TypeError, ValueError) as error:
        raise UserError(f"from_arrays: '{modality}' must hold numbers, a row a session: {error}") from None
    return [None if np.isnan(array).all() else Source("features", inline=array) for array in arrays]


def _values(name: str, values: Any) -> list[Any]:
    array = np.asarray(values, dtype=object)
    if array.ndim != 1:
        raise UserError(f"from_arrays: '{name}' has shape {array.shape}. Give one value for each session.")
    return [None if pd.isna(value) else value.item() if isinstance(value, np.generic) else value for value in array]


def _ids(name: str, values: list[Any]) -> list[str]:
    if None in values:
        raise UserError(f"from_arrays: '{name}' is empty in row {values.index(None)}. Give every row an id.")
    return [str(value) for value in values]


def _numbered_within(people: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    numbers = []
    for person in people:
        seen[person] += 1
        numbers.append(str(seen[person]))
    return numbers
