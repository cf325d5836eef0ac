"""The corpus: items that point at recordings, grouped into sessions and participants."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trimodal.corpora.arrays import id_text, numbered_within, rows_of_arrays
from trimodal.corpora.columns import COVARIATES, column_for, known_covariate, role_of
from trimodal.errors import UserError, suggest
from trimodal.learning.target import TargetSettings
from trimodal.records import Source
from trimodal.splits.split import Split, some
from trimodal.summary import Summarised, listed
from trimodal.tables import normalise_name
from trimodal.terminal import counted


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

    def problem(self, reason: str, modality: str = "", path: str = "", excludes: bool = True) -> "Problem":
        """A problem of its session, at `path` or else where it is listed."""
        return Problem(self.participant, path or self.place, reason, modality, self.session, excludes)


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
class Corpus(Summarised):
    """Recordings and what is known of them. Nothing is decoded until it is needed.

    Make one with `load` or `Corpus.from_arrays`. Only a corpus reader calls the class itself.

    Parameters
    ----------
    items : sequence of Item
        The answers, clips or recordings, each with its participant, session and columns.
    layout : str
        `manifest`, `arrays`, or the name of the reader.
    root : Path, optional
        The folder that holds the data.
    target : TargetSettings
        What the layout knows of its label. A recipe's `[target]` table overrides it key by key.
    split : Split, optional
        The released split, which is the default.
    problems : sequence of Problem
        What is wrong with the data.
    notes : sequence
        Sentences for `check` and the report's first screen. They name no participant.
    synthetic : bool
        Whether the data are simulated.
    options : dict
        The `[corpus]` settings that it was read with.
    origin : Path, optional
        The absolute path that it was loaded from: `load(origin, **options)` gives it again.
    named_sessions : bool
        Whether the data gave the sessions their names. Numbers that trimodal made up say nothing of their order.
    item_columns : dict
        The columns of its manifest that define the items, as they are written, each with its role: `participant`...
    """

    items: Sequence[Item]
    layout: str = "manifest"
    root: Path | None = None
    target: TargetSettings = field(default_factory=TargetSettings)
    split: Split | None = None
    problems: Sequence[Problem] = ()
    notes: Sequence[str] = ()
    synthetic: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)
    origin: Path | None = None
    named_sessions: bool = True
    item_columns: Mapping[str, str] = field(default_factory=dict)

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
        """Make a corpus of ready features, with a row for each session.

        DataFrames and Series are aligned by their index, and a DataFrame's columns name its features.

        Parameters
        ----------
        features : dict
            For each modality, a DataFrame or an array of sessions by features, an array of sessions by segments by
            features, or a list of arrays of segments by features. A row of nothing but NaN is missing.
        labels : array or pandas.Series, optional
            The class of each session.
        participants : array or pandas.Series, optional
            Whose each row is. By default an index of ids says so; without one, every row is another person.
        scores : array or pandas.Series, optional
            The score of each session.
        sessions : array or pandas.Series, optional
            The name of each row's session.
        columns : dict or pandas.DataFrame, optional
            Covariates such as `age` or `site`.

        Returns
        -------
        Corpus
            The corpus.
        """
        named = {"label": labels, "score": scores, **dict(columns if columns is not None else {})}
        rows = rows_of_arrays(features, participants, sessions, named)
        keys = zip(rows.participants, rows.sessions or numbered_within(rows.participants), strict=True)
        items = [
            Item(
                participant=person,
                session=session,
                sources={modality: found for modality, sources in rows.sources.items() if (found := sources[at])},
                columns={name: values[at] for name, values in rows.columns.items()},
                place=rows.places[at],
            )
            for at, (person, session) in enumerate(keys)
        ]
        reason = "this row is in the index of a column, but not in that of any features"
        problems = [Problem(label, "", reason) for label in rows.without_features]
        return cls(items, layout="arrays", problems=problems, named_sessions=rows.sessions is not None)

    def subset(self, participants: Iterable[Any]) -> "Corpus":
        """Keep some of the people, with all their sessions and recordings.

        Parameters
        ----------
        participants : iterable of str
            The ids to keep, in any order. An id that the corpus does not have is an error.

        Returns
        -------
        Corpus
            A new corpus. It keeps the released split, if there is one, so nobody changes partition.
        """
        given = [participants] if pd.api.types.is_scalar(participants) else participants
        kept = set(map(id_text, given))
        if not kept:
            raise UserError("subset: no participant is listed. List the ids to keep.")
        if unknown := kept.difference(self.participants):
            raise UserError(
                f"subset: the corpus has no participant {some(unknown)}. Its ids are like "
                f"{some(self.participants, 3)}. List ids from `corpus.participants`."
            )
        note = f"These are {len(kept)} of the {len(self.participants)} people in the corpus, chosen with `subset`."
        return replace(
            self,
            items=[item for item in self.items if item.participant in kept],
            problems=[problem for problem in self.problems if problem.participant in kept or not problem.participant],
            notes=[*self.notes, note],
            origin=None,
        )

    def _summary(self) -> tuple[str, dict[str, str]]:
        pairs = {(slot.partition(".")[0], item.participant) for item in self.items for slot in item.sources}
        having = Counter(modality for modality, _ in pairs)
        counts = counted(len(self.sessions), "session"), counted(len(self.items), "item")
        size = ", ".join([_people(len(self.participants)), *counts])
        return f"{self.layout}{' (synthetic)' if self.synthetic else ''}: {size}", {
            "modalities": listed([f"{modality} ({_people(having[modality])})" for modality in self.modalities]),
            "columns": listed(self.columns),
            "split": self.split.describe() if self.split else "",
            "problems": f"{len(self.problems)}, listed in .problems" if self.problems else "",
        }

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
        """The ids, sorted."""
        return sorted({item.participant for item in self.items})

    @cached_property
    def modalities(self) -> list[str]:
        """The modalities that anybody has, sorted."""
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

    def find_column(self, name: str) -> str | None:
        """Find the column that a name means: in any case and spacing, and `sex` for `Gender`.

        Parameters
        ----------
        name : str
            The name to look for.

        Returns
        -------
        str or None
            The column's own name, if there is one.
        """
        if name in self.columns:
            return name
        spelt = [column for column in self.columns if normalise_name(str(column)) == normalise_name(name)]
        if spelt or (role := role_of(name)) not in COVARIATES:
            return spelt[0] if spelt else None
        return column_for(role, self.columns, self.as_written, self.origin.name if self.origin else "The data")

    def column(self, name: str, strict: bool = False, accept: Collection[float | str] | None = None) -> pd.Series:
        """Give a column's value for each session.

        In age, sex, education, site and device, a missing code such as 999 is unknown.

        Parameters
        ----------
        name : str
            The column, as `find_column` finds it.
        strict : bool
            Raise an error where a session's items disagree. Otherwise the first one counts.
        accept : collection, optional
            Values that look like missing codes but are real.

        Returns
        -------
        pandas.Series
            In the order of `sessions`, with NaN where unknown.
        """
        if (found := self.find_column(name)) is None:
            raise UserError(f"The data have no values in a column '{name}'. {suggest(name, self.columns)}")
        values = self.as_written(found, strict)
        if (role := role_of(found)) in COVARIATES:
            values = known_covariate(values, role, accept or ())
        return pd.Series(values, name=found)

    def as_written(self, name: str, strict: bool = False) -> list[Any]:
        """Give a column's value for each session, with any missing codes still among them.

        Parameters
        ----------
        name : str
            One of `columns`.
        strict : bool
            Raise an error where a session's items disagree.

        Returns
        -------
        list
            In the order of `sessions`.
        """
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
        return [first[row].columns[name] if row in first else np.nan for row in range(len(self.sessions))]


def _people(count: int) -> str:
    return "1 person" if count == 1 else f"{count:,} people"
