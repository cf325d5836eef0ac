"""Arrays, lists and pandas objects as rows that belong together: by position, or by index where they have one."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trimodal.corpora.columns import role_of
from trimodal.errors import UserError
from trimodal.records import Source
from trimodal.splits.split import id_key

Key = tuple[str, ...]
"""A label of an index as text, a part for each level."""


@dataclass(frozen=True)
class Rows:
    """An entry in each list for every session."""

    participants: list[str]
    sessions: list[str] | None
    sources: dict[str, list[Source | None]]
    columns: dict[str, list[Any]]
    places: list[str]
    without_features: list[str]
    """Labels that are in the index of a column, but not in that of any features."""


def rows_of_arrays(features: Mapping[str, Any], participants: Any, sessions: Any, columns: Mapping[str, Any]) -> Rows:
    if not features:
        raise UserError("from_arrays: there are no features. Pass for example {'speech': array}.")
    described = {"participants": participants, "sessions": sessions, **columns}
    described = {name: values for name, values in described.items() if values is not None}
    _refuse_ids_and_targets(features, [columns.get("label"), columns.get("score")])
    if both := features.keys() & described.keys():
        raise UserError(f"from_arrays: '{min(both)}' names both a modality and a column. Rename one.")
    lists = {modality: _sources(modality, rows) for modality, rows in features.items()}
    lists |= {name: _values(name, values) for name, values in described.items()}
    indexes = _indexes({**features, **described})
    keys = {name: _keys(index) for name, index in indexes.items()}
    order = _common_order(keys, lists, list(features))
    if order is not None:
        lists = {name: _taken(name, own, keys[name], order) if name in keys else own for name, own in lists.items()}
    lengths = {name: len(values) for name, values in lists.items()}
    if len(set(lengths.values())) > 1:
        raise UserError(f"from_arrays: the lengths differ: {lengths}. Give each a row for every session.")
    count = max(lengths.values())
    places = [f"index {', '.join(key)}" for key in order] if order else [f"row {row}" for row in range(count)]
    if "participants" not in lists and indexes:
        first = next(iter(indexes))
        lists = _ids_in_index(indexes[first], order or keys[first], order is not None) | lists
    people = _ids("participants", lists.pop("participants", list(range(count))), places)
    names = _ids("sessions", lists.pop("sessions"), places) if "sessions" in lists else None
    unused = {key for own in keys.values() for key in own}.difference(order) if order else ()
    sources = {modality: lists.pop(modality) for modality in features}
    return Rows(people, names, sources, lists, places, sorted(key[0] for key in unused))


def numbered_within(people: Sequence[str]) -> list[str]:
    """Each row's number among its person's rows."""
    ids = pd.Series(people)
    return [str(earlier + 1) for earlier in ids.groupby(ids).cumcount()]


def _refuse_ids_and_targets(features: Mapping[str, Any], targets: Sequence[Any]) -> None:
    """Either would be learnt from as a feature, and ids are often given out by group."""
    answers = {"label", *(one.name for one in targets if isinstance(one, pd.Series) and isinstance(one.name, str))}
    for modality, table in features.items():
        if not isinstance(table, pd.DataFrame):
            continue
        for name in map(str, table.columns):
            if role_of(name) == "participant" or name == "Unnamed: 0":
                raise UserError(
                    f"from_arrays: the column '{name}' of '{modality}' holds ids, not a feature. "
                    f"Make it the index, with table.set_index('{name}'), or drop it."
                )
            if name in answers:
                raise UserError(f"from_arrays: the column '{name}' of '{modality}' is the target. Drop it from there.")


def _indexes(given: Mapping[str, Any]) -> dict[str, pd.Index]:
    """Those that say whose each row is. Beside an index of other labels, 0, 1, 2 and so on only number the rows."""
    indexes = {name: one.index for name, one in given.items() if isinstance(one, pd.Series | pd.DataFrame)}
    levels = next((index.names for index in indexes.values() if index.nlevels > 1), ())
    for name, index in indexes.items():
        if isinstance(index, pd.MultiIndex) and None not in levels and Counter(index.names) == Counter(levels):
            indexes[name] = index.reorder_levels(levels)
    numbered = {name: one for name, one in indexes.items() if one.name is None and one.equals(pd.RangeIndex(len(one)))}
    labelled = {name: index for name, index in indexes.items() if name not in numbered}
    if len({len(index) for index in numbered.values()}) > 1:  # one lacks rows, and nothing says which
        return labelled
    within = all(
        index.nlevels == 1 and index.isin(one).all() for one in numbered.values() for index in labelled.values()
    )
    return indexes if within else labelled


def _keys(index: pd.Index) -> list[Key]:
    return [tuple(map(id_text, label)) if isinstance(label, tuple) else (id_text(label),) for label in index.tolist()]


def id_text(label: Any) -> str:
    """pandas reads a column of whole numbers as floats if it has an empty cell."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _common_order(
    keys: Mapping[str, list[Key]], lists: Mapping[str, list[Any]], modalities: Sequence[str]
) -> list[Key] | None:
    """The labels of the corpus's rows. None if the rows already belong together by position."""
    if not keys:
        return None
    (first, order), *others = keys.items()
    differing = next((name for name, own in others if own != order), None)
    plain = [name for name in lists if name not in keys]
    listed: list[Key] = [(id_text(person),) for person in lists["participants"]] if "participants" in plain else []
    if differing is None:
        only_numbers_rows = set(order) == {(str(row),) for row in range(len(order))}
        if listed == order or set(listed) != set(order) or only_numbers_rows:
            return None
    _refuse_unmatched(keys)
    with_features = [keys[name] for name in modalities if name in keys]
    if any(own != order for own in with_features):
        order = list(dict.fromkeys(key for own in with_features for key in own))
    if listed and set(listed) >= set(order):  # the ids say whose each position is
        order = listed
        plain.remove("participants")
    if plain:
        raise UserError(
            f"from_arrays: '{first}' and '{differing or 'participants'}' list their rows differently, and '{plain[0]}' "
            "has no index to say which it follows. Pass it as a Series or DataFrame with the same index."
        )
    return order


def _refuse_unmatched(keys: Mapping[str, list[Key]]) -> None:
    (first, known), *others = ((name, set(own)) for name, own in keys.items())
    for name, own in others:
        spelt = {tuple(map(id_key, key)): key for key in known - own}
        twins = [(spelt[alike], key) for key in sorted(own - known) if (alike := tuple(map(id_key, key))) in spelt]
        if twins or (own and known and own.isdisjoint(known)):
            one, other = (", ".join(key) for key in (twins[0] if twins else (min(known), min(own))))
            raise UserError(
                f"from_arrays: the index of '{first}' has labels such as '{one}', but that of '{name}' has '{other}'. "
                "Give both the same ids, or pass arrays to pair the rows by position."
            )


def _taken(name: str, values: list[Any], own: list[Key], order: list[Key]) -> list[Any]:
    """In the common order, with None for a label that it lacks."""
    if own == order:
        return values
    by_key = dict(zip(own, values, strict=True))
    if len(by_key) < len(own):
        raise UserError(
            f"from_arrays: the index of '{name}' repeats '{', '.join(Counter(own).most_common(1)[0][0])}' and differs "
            "from the others, so its rows cannot be paired. Index every table by participant and session."
        )
    return [by_key.get(key) for key in order]


def _ids_in_index(index: pd.Index, keys: Sequence[Key], was_aligned: bool) -> dict[str, list[Any]]:
    """The participants and sessions that an index names. Plain numbers are taken for ids only if they paired rows."""
    roles = [role_of(name) for name in index.names]
    if "participant" not in roles and index.nlevels == 1:
        is_text = pd.api.types.is_string_dtype(index.astype(object))
        roles = ["participant" if is_text or was_aligned else None]
    if "participant" not in roles:
        if index.nlevels > 1:
            raise UserError(
                "from_arrays: no level of the index is named `participant`. Name one, or pass participants."
            )
        return {}
    whose = roles.index("participant")
    ids: dict[str, list[Any]] = {"participants": [key[whose] for key in keys]}
    if index.nlevels == 2 and len(set(keys)) == len(keys):
        ids["sessions"] = [key[1 - whose] for key in keys]
    return ids


def _sources(modality: str, rows: Any) -> list[Any]:
    if not re.fullmatch(r"\w+", str(modality)):
        raise UserError(f"from_arrays: '{modality}' cannot name a modality. Use letters, digits and underscores.")
    try:
        if isinstance(rows, pd.DataFrame):
            values, names = _named(modality, rows)
            named = [(row, names) for row in values]
        else:
            named = [
                _named(modality, row) if isinstance(row, pd.DataFrame | pd.Series) else (row, None) for row in rows
            ]
        arrays = [np.atleast_2d(np.array(np.nan if row is None else row, dtype=np.float32)) for row, _ in named]
    except UserError:
        raise
    except (TypeError, ValueError) as error:
        raise UserError(f"from_arrays: '{modality}' must hold numbers, a row a session: {error}") from None
    return [
        None if np.isnan(array).all() else Source("features", inline=array, names=names)
        for array, (_, names) in zip(arrays, named, strict=True)
    ]


def _named(modality: str, table: pd.DataFrame | pd.Series) -> tuple[np.ndarray, tuple[str, ...] | None]:
    """The values, and the names of the features. Columns numbered from 0 have none, and are put in their order."""
    frame = table.to_frame().T if isinstance(table, pd.Series) else table
    values = frame.astype(np.float32).to_numpy()
    names = tuple(".".join(key) for key in _keys(frame.columns))
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise UserError(f"from_arrays: two columns of '{modality}' are named '{repeated}'. Rename one.")
    if set(names) == set(map(str, range(len(names)))):
        return values[:, np.argsort(list(map(int, names)))], None
    return values, names


def _values(name: str, values: Any) -> list[Any]:
    array = np.asarray(values, dtype=object)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise UserError(f"from_arrays: '{name}' has shape {array.shape}. Give one value for each session.")
    return [None if pd.isna(value) else value.item() if isinstance(value, np.generic) else value for value in array]


def _ids(name: str, values: list[Any], places: Sequence[str]) -> list[str]:
    if None in values:
        raise UserError(f"from_arrays: '{name}' is empty in {places[values.index(None)]}. Give every row an id.")
    return [str(value) for value in values]
