"""A study's spreadsheet, with a row for each person, visit or file: its target, and the row that a file belongs to."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

import pandas as pd

from trimodal.corpora.columns import (
    COVARIATES,
    ID_HEADERS,
    KEY_SPELLINGS,
    column_values,
    occasion_among,
    role_of,
    with_roles,
)
from trimodal.corpora.features.columns import LABEL, reason_by_name
from trimodal.corpora.features.files import FEATURE_TABLES
from trimodal.corpora.instruments import instrument_of
from trimodal.corpora.item_sources import modality_of_tables
from trimodal.corpora.labels import MOST_CLASSES
from trimodal.corpora.manifest import LANGUAGE, identified_rows
from trimodal.corpora.paths import (
    COUNTED,
    Owner,
    People,
    Words,
    path_parts,
    visit_among,
    visit_key,
    without,
    words_in,
    words_of,
)
from trimodal.corpora.recordings import RECORDINGS, known_modalities
from trimodal.errors import UnusableError, UserError, suggest
from trimodal.tables import is_blank, normalise_name, read_table

_KEYS = ("participant", "session", "task")
_DATE = re.compile(r"(?<!\d)(\d{4})[-_.]?(\d\d)[-_.]?(\d\d)(?!\d)")
_UNITS = {"day": "day", "week": "week", "wk": "week", "month": "month"}
_FORMS = {
    "language": LANGUAGE,
    "start": r"[\d.,]+",
    "end": r"[\d.,]+",
    "channel": r"(?i)left|right|l|r|[1-9]",
    "follow": r"(?i)largest|left|right|centre|center",
    "transcript": r"(?is)(?!(yes|no|y|n|done|true|false|[01])$).*",
    "speaker": r".*",
    "turns": r".*\.\w+",
}
"""Columns that mean something in a manifest, and the cells with which they mean that in a sheet."""


class UnknownVisitError(UnusableError):
    """A path names a visit that the participant has no row for."""

    def __init__(self, place: str, visit: str) -> None:
        super().__init__(f"{place} has no row for visit '{visit}' of this participant")
        self.visit = visit


class Sheet:
    """Rows are known by their numbers in the file."""

    def __init__(
        self,
        path: Path,
        target: str | None,
        participant: str | None,
        features: Collection[str],
        spelt_ids: Mapping[str, str],
    ) -> None:
        """`features` are columns that a feature table in the same file supplies.

        `spelt_ids` gives, by a file's name, the id that its path spells. It serves a sheet of files that has no ids.
        """
        self.place = path.name
        expected = [*ID_HEADERS, *_KEYS, *COVARIATES, "label", "visit", "file", "filename", "actor"]
        table = read_table(path, self.place, [*expected, *filter(None, [target, participant])])
        self._table = self._identified(table, participant, spelt_ids)
        written: dict[str, str] = self._table.attrs["written"]
        taken = {*_KEYS, *(normalise_name(written[key]) for key in _KEYS if key in self._table)}
        self.file_columns = [name for name in self._table if name not in taken and _names_files(self._table[name])]
        unwanted = {*taken, *self.file_columns, *map(normalise_name, features)} - {normalise_name(target or "")}
        described = [name for name in self._table if name not in unwanted]
        self.target = self._target(target, described)
        self.columns = self._described(described)
        """What goes into the manifest, by its header there."""
        self.keys: dict[int, dict[str, str]] = self._table.filter(_KEYS).to_dict("index")
        self.people = People(self._table["participant"])
        self.has_sessions = "session" in self._table
        self.rows_of: dict[str, list[int]] = defaultdict(list)
        self._listed: dict[str, dict[int, tuple[str, ...]]] = defaultdict(dict)
        self.stems: dict[int, str] = {}
        for row, keys in self.keys.items():
            self.rows_of[keys["participant"]].append(row)
            for cell in (self._table[name][row] for name in self.file_columns):
                if not is_blank(cell):
                    parts = path_parts(cell.casefold())
                    self._listed[parts[-1]][row] = parts
                    self.stems.setdefault(row, path_parts(cell)[-1])
        self._refuse_conflicts()

    def _identified(self, table: pd.DataFrame, participant: str | None, spelt_ids: Mapping[str, str]) -> pd.DataFrame:
        if participant:
            table["participant"] = table[self._column(table, participant, "--participant")]
            table.attrs["written"]["participant"] = table.attrs["written"][normalise_name(participant)]
        table = with_roles(table, _KEYS, self.place, KEY_SPELLINGS)
        if "participant" not in table:
            table = _with_ids_of_files(table, spelt_ids)
        if "participant" not in table:
            listed = ", ".join(list(table.attrs["written"].values())[:20])
            raise UserError(
                f"{self.place}: no column says whose each row is. It has: {listed}. Name one with --participant COLUMN."
            )
        return _with_occasions(identified_rows(table, self.place)[0])

    def _column(self, table: pd.DataFrame, name: str, option: str) -> str:
        if normalise_name(name) not in table:
            known = table.attrs["written"].values()
            raise UserError(f"{option}: {self.place} has no column '{name}'. {suggest(name, known)}")
        return normalise_name(name)

    def _target(self, asked: str | None, described: Sequence[str]) -> str | None:
        """The column that was asked for, else the only one that can be meant."""
        if asked:
            return self._column(self._table, asked, "--target")
        written = self._table.attrs["written"]
        filled = [name for name in described if not all(map(is_blank, self._table[name])) and name not in _FORMS]
        likely = [name for name in filled if instrument_of(written[name]) or reason_by_name(written[name]) == LABEL]
        others = [name for name in filled if not role_of(name) and not reason_by_name(written[name])]
        found = [name for name in ("label", "score") if name in filled][:1] or likely or others
        if len(found) > 1:
            listed = ", ".join(written[name] for name in found[:12])
            raise UserError(f"{self.place}: any of {listed} could be what to predict. Name one with --target COLUMN.")
        return found[0] if found else None

    def _described(self, names: Sequence[str]) -> dict[str, dict[int, Any]]:
        written, modalities = self._table.attrs["written"], known_modalities()
        columns = {}
        role = None
        if self.target:
            values = column_values(self._table[self.target], self.place)
            known = {value for value in values if value is not None}
            is_numeric = not any(isinstance(value, str) for value in known)
            is_scale = self.target == "score" or bool(instrument_of(written[self.target]) and len(known) > 2)
            role = "score" if is_numeric and (is_scale or len(known) > MOST_CLASSES) else "label"
            columns[role] = values
        for name in names:
            cells = self._table[name]
            if name in _FORMS and all(is_blank(cell) or re.fullmatch(_FORMS[name], cell) for cell in cells):
                columns[name] = column_values(cells, self.place) if name in ("start", "end") else cells.tolist()
            elif name != self.target or name not in ("label", "score"):
                reserved = {*_FORMS, *modalities, "video", *(["label", role] if role else [])}
                clashes = name in reserved or modality_of_tables(name, modalities) or role_of(name) in _KEYS
                columns[f"{written[name]} in sheet" if clashes else written[name]] = column_values(cells, self.place)
        return {name: dict(zip(self._table.index, values, strict=True)) for name, values in columns.items()}

    @property
    def target_name(self) -> str | None:
        return self._table.attrs["written"][self.target] if self.target else None

    def label(self, row: int) -> Any:
        return self.columns.get("label", self.columns.get("score", {})).get(row)

    def _refuse_conflicts(self) -> None:
        first: dict[object, int] = {}
        for row, keys in self.keys.items():
            earlier = first.setdefault((*keys.values(), self.stems.get(row)), row)
            if self.label(earlier) != self.label(row):
                raise UserError(
                    f"{self.place}, row {row}: participant '{keys['participant']}' has another {self.target_name} in "
                    f"row {earlier}. Correct one, or tell the rows apart in a column `visit` or `file`."
                )

    def row_of(self, parts: Sequence[str], owner: Owner, name_is_unique: bool) -> tuple[int, Words]:
        """The row for a file, and the words of its path that say neither whose it is nor of which visit."""
        folded = tuple(part.casefold() for part in parts)
        listed = self._listed.get(folded[-1], {})
        with_folders = [row for row, own in listed.items() if len(own) > 1 and _end_alike(own, folded)]
        owned = [row for row in listed if self.keys[row]["participant"] == owner.participant]
        for rows in (with_folders, list(listed) if name_is_unique else [], owned):
            if len(rows) == 1:
                return rows[0], visit_among(owner.words)[1]
        if not owner.participant:
            raise UnusableError(owner.reason)
        rows, words, fields = owned or self.rows_of[owner.participant], owner.words, owner.fields or {}
        if self.has_sessions:
            rows, words = self._of_visit(rows, words, fields.get("session"), parts)
        if len(rows) > 1 and "task" in self._table:
            said = words_of(fields["task"]) if "task" in fields else words
            rows = [row for row in rows if without(said, words_of(self.keys[row]["task"])) is not None] or rows
        if len({(self.label(row), *self.keys[row].values()) for row in rows}) > 1 or (len(rows) > 1 and self.stems):
            raise UnusableError(
                f"'{owner.participant}' has several rows in {self.place}, and none of them names this file or its "
                "visit. List the file in a column `file`, or give a --pattern with {session}"
            )
        return rows[0], visit_among(words)[1]

    def _on_the_date(self, rows: list[int], parts: Sequence[str]) -> list[int]:
        """The rows whose date, written year first, is in the path. All of them, as with a birthday, tell nothing."""
        dates = {"".join(found) for part in parts for found in _DATE.findall(part)}
        columns = [self._table[name] for name in self._table if "date" in name] if dates else []
        dated = [row for row in rows if any(re.sub(r"\D", "", column[row])[:8] in dates for column in columns)]
        return dated if len(dated) < len(rows) else []

    def _of_visit(
        self, rows: list[int], words: Words, given: str | None, parts: Sequence[str]
    ) -> tuple[list[int], Words]:
        sessions = {row: self.keys[row]["session"] for row in rows}
        if given is None:
            if dated := self._on_the_date(rows, parts):
                return dated, words
            spelt = {row: words_of(name) for row, name in sessions.items()}
            everything = words_in(parts)
            same = [
                row
                for row, name in sessions.items()
                if not name.isdecimal()
                and any(without(everything, words_of(form)) is not None for form in (name, name.replace("-", "")))
            ]
            if same:
                longest = max(len(spelt[row]) for row in same)
                return [row for row in same if len(spelt[row]) == longest], words
            numbers = [at for at, word in enumerate(words) if word.isdecimal() and len(word) < 4]
            given = visit_among(words)[0]
            if not given and len(numbers) == 1 and all(map(str.isdecimal, sessions.values())):
                before = words[numbers[0] - 1] if numbers[0] else ""
                if self._table["session"].nunique() > 1 and before not in COUNTED:
                    given = words[numbers[0]]
        if not given:
            return rows, words
        header, unit = self._table.attrs["written"]["session"], _unit_in((*words_of(given), *words))
        rows = [row for row in rows if not unit or _unit_in(words_of(f"{sessions[row]} {header}")) in ("", unit)]
        if not (rows := [row for row in rows if visit_key(sessions[row]) == visit_key(given)]):
            raise UnknownVisitError(self.place, given)
        return rows, words


def _unit_in(words: Words) -> str:
    """Week 3 is not month 3."""
    return next((_UNITS[word] for word in words if word in _UNITS), "")


def _with_ids_of_files(table: pd.DataFrame, spelt_ids: Mapping[str, str]) -> pd.DataFrame:
    """The rows whose files have ids, if a column of files has them for most rows."""
    for name in list(table):
        ids = table[name].map(lambda cell: spelt_ids.get(path_parts(cell)[-1].casefold(), ""))
        if 2 * (ids != "").sum() > len(ids) and _names_files(table[name]):
            table = table.assign(participant=ids)[ids != ""]
            table.attrs["written"] = table.attrs["written"] | {"participant": "participant"}
            break
    return table


def _with_occasions(table: pd.DataFrame) -> pd.DataFrame:
    if "session" in table or any(_names_files(table[name]) for name in table):
        return table
    keys = [table[key].tolist() for key in _KEYS if key in table]
    if name := occasion_among({name: table[name].tolist() for name in table}, keys):
        table = table.assign(session=table[name])
        table.attrs["written"] = table.attrs["written"] | {"session": table.attrs["written"][name]}
    return table


def _names_files(column: pd.Series) -> bool:
    cells, name = [cell for cell in column if not is_blank(cell)], str(column.name)
    suffixed = sum(PurePath(cell[-20:]).suffix.lower() in {*RECORDINGS, *FEATURE_TABLES, ".txt"} for cell in cells)
    is_named_so = re.fullmatch(KEY_SPELLINGS["file"][0] + "|recording|clip", re.sub(r"[\W_]", "", name))
    return bool(cells) and name != "turns" and (2 * suffixed > len(cells) or bool(is_named_so))


def _end_alike(one: Sequence[str], other: Sequence[str]) -> bool:
    return all(ours == theirs for ours, theirs in zip(reversed(one), reversed(other), strict=False))
