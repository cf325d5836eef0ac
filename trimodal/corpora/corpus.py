"""The corpus: items that point at recordings, grouped into sessions and participants."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trimodal.errors import UserError, suggest
from trimodal.learning.target import TargetSettings
from trimodal.records import Source
from trimodal.splits.split import Split


@dataclass(frozen=True, eq=False)
class Item:
    """One answer, clip or recording."""

    participant: str
    sources: Mapping[str, Source]
    """By slot: a modality, or an extra of one such as `speech.covarep` or `text.interviewer`."""
    session: str = "1"
    task: str = ""
    language: str | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    """`label`, `score`, `age`, `sex` and so on, as numbers or text. None is unknown."""
    place: str = ""
    """Where it is listed, for messages: `manifest.csv, row 14`."""


@dataclass(frozen=True)
class Problem:
    """Something wrong with the data."""

    participant: str
    path: str
    reason: str
    modality: str = ""
    session: str = ""
    excludes: bool = True
    """Whether something is left out for it, which makes it a row of `exclusions.csv`."""


@dataclass(frozen=True, eq=False, repr=False)
class Corpus:
    """Recordings and what is known of them. Nothing is decoded until it is needed."""

    items: Sequence[Item]
    layout: str = "manifest"
    root: Path | None = None
    target: TargetSettings = field(default_factory=TargetSettings)
    """What the layout knows of its label. A recipe's `[target]` table overrides it key by key."""
    split: Split | None = None
    """The released split, which is the default."""
    problems: Sequence[Problem] = ()
    notes: Sequence[str] = ()
    """Sentences for `check` and the report's first screen. They name no participant."""
    synthetic: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)
    """The `[corpus]` settings that it was read with."""
    origin: Path | None = None
    """The absolute path that it was loaded from: `load(origin, **options)` gives it again."""
    named_sessions: bool = True
    """Whether the data gave the sessions their names. Numbers that trimodal made up say nothing of their order."""

    @classmethod
    def from_arrays(
        cls,
        features: Mapping[str, Any],
        labels: Any = None,
        participants: Any = None,
        *,
        scores: Any = None,
        sessions: Any = None,
        columns: Mapping[str, Any] | None = None,
    ) -> "Corpus":
        """A corpus of ready features, a row a session.

        Each modality is sessions x dims, sessions x segments x dims, or a list of segments x dims arrays. A row of
        nothing but NaN is missing. Without `participants`, every row is another person. `columns` holds covariates
        such as `age` or `site`.
        """
        named = {"label": labels, "score": scores, **dict(columns if columns is not None else {})}
        return cls(
            _items_from_arrays(features, participants, sessions, named),
            layout="arrays",
            named_sessions=sessions is not None,
        )

    def __repr__(self) -> str:
        return (
            f"<Corpus {self.layout}: {len(self.participants)} people, {len(self.sessions)} sessions, {self.modalities}>"
        )

    @cached_property
    def sessions(self) -> pd.DataFrame:
        """`participant` and `session`, sorted, so that the order of a manifest's rows changes no result."""
        keys = sorted({(item.participant, item.session) for item in self.items})
        return pd.DataFrame(keys, columns=["participant", "session"])

    @cached_property
    def rows(self) -> np.ndarray:
        """For each item, its row of `sessions`."""
        row = {key: number for number, key in enumerate(self.sessions.itertuples(index=False, name=None))}
        return np.array([row[item.participant, item.session] for item in self.items], dtype=int)

    @cached_property
    def participants(self) -> list[str]:
        return sorted({item.participant for item in self.items})

    @cached_property
    def modalities(self) -> list[str]:
        return sorted({slot.partition(".")[0] for item in self.items for slot in item.sources})

    @cached_property
    def columns(self) -> list[str]:
        """The columns that hold a value for anybody."""
        return sorted({name for item in self.items for name, value in item.columns.items() if value is not None})

    @cached_property
    def language(self) -> str | None:
        """The commonest language of the items."""
        counts = Counter(sorted(item.language for item in self.items if item.language))
        return counts.most_common(1)[0][0] if counts else None

    def column(self, name: str, strict: bool = False) -> pd.Series:
        """A value for each session, NaN where unknown. If its items disagree: the first, or when `strict` an error."""
        if name not in self.columns:
            raise UserError(f"The data have no values in a column '{name}'. {suggest(name, self.columns)}")
        first: dict[int, Item] = {}
        for row, item in zip(self.rows.tolist(), self.items, strict=True):
            if item.columns.get(name) is None:
                continue
            earlier = first.setdefault(row, item)
            if strict and earlier.columns[name] != item.columns[name]:
                raise UserError(
                    f"{item.place}: conflicting {name} for participant '{item.participant}': {item.columns[name]!r} "
                    f"here, but {earlier.columns[name]!r} at {earlier.place}. A session has one {name}: correct it, "
                    "or tell the sessions apart in a `session` column."
                )
        values = [first[row].columns[name] if row in first else np.nan for row in range(len(self.sessions))]
        return pd.Series(values, name=name)


def _items_from_arrays(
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
