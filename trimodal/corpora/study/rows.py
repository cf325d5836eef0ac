"""Matching a study's files and feature tables to the rows of its spreadsheet, which gives the rows of a manifest."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from trimodal.corpora.features.tables import TableIndex
from trimodal.corpora.paths import COUNTED, GROUP_WORDS, Owner, Words, group_among, visit_among, visit_key, words_of
from trimodal.corpora.study.files import MODALITY_OF_WORD, StudyFile
from trimodal.corpora.study.sheet import Sheet, UnknownVisitError
from trimodal.errors import UnusableError, UserError

_NO_TASKS = {*MODALITY_OF_WORD, *GROUP_WORDS, *COUNTED}
_LOSSY = (".mp3", ".m4a", ".ogg", ".opus", ".aac", ".wma", ".txt")
"""Of one recording in two formats, these give way: to lossless audio, and to a transcript with times."""


@dataclass(frozen=True)
class Match:
    file: StudyFile
    column: str
    row: int
    visit: str
    task: str
    words: Words
    """What else its path says."""


@dataclass
class Row:
    sheet_row: int
    session: str
    task: str = ""
    files: dict[str, Path] = field(default_factory=dict)


def match_files(
    found: Mapping[StudyFile, str], sheet: Sheet, pattern: str | None, unmatched: dict[str, str]
) -> list[Match]:
    names = Counter(file.path.name.casefold() for file in found)
    matches = []
    with_other_visits: dict[str, set[str]] = defaultdict(set)
    owners = sheet.people.owners([file.parts for file in found], pattern)
    filed_by_group = {"controls", "patients"} <= {group_among(owner.words) for owner in owners}
    for file, owner in zip(found, owners, strict=True):
        try:
            row, words = sheet.row_of(file.parts, owner, names[file.path.name.casefold()] == 1)
            if filed_by_group:
                _refuse_other_group(owner, sheet.label(row))
        except UnusableError as error:
            unmatched[str(file.path)] = str(error)
            if isinstance(error, UnknownVisitError) and error.visit.isdecimal():
                with_other_visits[error.visit].add(owner.participant)
            continue
        fields = owner.fields or {}
        visit = "_".join(visit_key(fields["session"])) if "session" in fields else visit_among(owner.words)[0]
        matches.append(Match(file, found[file], row, visit, fields.get("task", ""), words))
    if not sheet.has_sessions:
        return _of_the_targets_visit(matches, sheet, unmatched)
    if matches and not sheet.stems and "{session}" not in (pattern or "").replace("{visit}", "{session}"):
        _refuse_other_numbering(matches, with_other_visits, sheet)
    return matches


def _refuse_other_group(owner: Owner, label: object) -> None:
    """Where each group counts from 1, `controls/1.wav` is not of the patient whom the sheet calls 1."""
    filed, labelled = group_among(owner.words), GROUP_WORDS.get(str(label).casefold())
    if filed and labelled and filed != labelled:
        raise UnusableError(
            f"it is filed among the {filed}, but participant '{owner.participant}' is labelled {label}. "
            "Correct the sheet or move the file"
        )


def _refuse_other_numbering(matches: Sequence[Match], others: Mapping[str, set[str]], sheet: Sheet) -> None:
    """`T1` is not visit 1 if the paths count from 0, nor is `07_1` if its last number counts takes."""
    listed = {visit_key(keys["session"]) for keys in sheet.keys.values()}
    used = {visit_key(sheet.keys[match.row]["session"]) for match in matches}
    people = {sheet.keys[match.row]["participant"] for match in matches}.union(*others.values())
    usual = sorted(visit for visit, own in others.items() if (visit,) not in listed and 2 * len(own) > len(people))
    if usual and (used != listed or not any(match.visit for match in matches)):
        raise UserError(
            f"{sheet.place} has no visit {usual[0]}, but most participants' paths do, so the two may not number the "
            "visits alike. Correct the sheet, or confirm the numbers by giving a --pattern with {session}."
        )


def _of_the_targets_visit(matches: list[Match], sheet: Sheet, unmatched: dict[str, str]) -> list[Match]:
    """`PHQ_T1` is not the label of a recording from `T2`, unless there are none from `T1`."""
    visit = visit_among(words_of(sheet.target_name or ""))[0]
    if not visit or all(match.visit != visit for match in matches):
        return matches
    reason = f"{sheet.target_name} is of another visit. To use every visit, give the sheet a row for each"
    unmatched |= {str(match.file.path): reason for match in matches if match.visit not in (visit, "")}
    return [match for match in matches if match.visit in (visit, "")]


def manifest_rows(
    matches: Sequence[Match],
    indexes: Mapping[str, TableIndex],
    wide: Mapping[str, Path],
    sheet: Sheet,
    unmatched: dict[str, str],
) -> list[Row]:
    """The manifest's rows, in the order of the sheet."""
    visits: dict[str, set[str]] = defaultdict(set)
    for match in matches:
        visits[sheet.keys[match.row]["participant"]].add(match.visit)
    for index in indexes.values():
        for at, owner in enumerate(index.owners or ()):
            if owner.participant:
                visits[owner.participant].add("_".join(visit_key(index.visit(at))))
    by_file = any(len(set(map(sheet.label, rows)) - {None}) > 1 for rows in sheet.rows_of.values())
    by_visit = not sheet.stems and all(map(all, visits.values())) and any(len(own) > 1 for own in visits.values())

    def session_of(row: int, visit: str) -> str:
        if sheet.has_sessions:
            return sheet.keys[row]["session"]
        return (sheet.stems.get(row) or sheet.keys[row].get("task", "1")) if by_file else visit if by_visit else ""

    units: dict[tuple[int, str], list[Match]] = {}
    for row, keys in sheet.keys.items():
        units |= {(row, session_of(row, visit)): [] for visit in sorted(visits[keys["participant"]] or {""})}
    for match in matches:
        units[match.row, session_of(match.row, match.visit)].append(match)
    sessions = Counter(person for person, _ in {(sheet.keys[row]["participant"], name) for row, name in units})
    telling, rows = _telling_words(matches), []
    used: dict[str, set[int]] = defaultdict(set)
    for (row, session), own in units.items():
        person, task = sheet.keys[row]["participant"], sheet.keys[row].get("task", "")
        paired = _paired(own, telling, Row(row, session, task), unmatched)
        with_tables = paired[0] if len(paired) == 1 else Row(row, session, task)
        stems = [path.stem for path in with_tables.files.values()]
        for column, index in indexes.items():
            try:
                used[column].update(index.rows(person, session or None, with_tables.task, stems, sessions[person] == 1))
                with_tables.files[column] = wide[column]
            except UnusableError as error:
                if index.has(person):
                    unmatched[f"{wide[column].name}, participant '{person}'"] = str(error)
        has_words = not paired and sheet.columns.get("transcript", {}).get(row)
        rows += [*paired, *([with_tables] if len(paired) != 1 and (with_tables.files or has_words) else [])]
    for column, index in indexes.items():
        ids = index.table.keys.get("participant") or index.table.keys["file"]
        for at, owner in enumerate(index.owners or ()):
            if at not in used[column]:
                reason = owner.reason or f"{sheet.place} has no row for its visit or task"
                unmatched.setdefault(f"{wide[column].name}, participant '{ids[at]}'", reason)
    return rows


def _telling_words(matches: Sequence[Match]) -> tuple[dict[str, set[str]], set[str]]:
    """The words that all files of a column share, and those that tell one person's files apart, which name tasks."""
    shared: dict[str, set[str]] = {}
    alike: dict[object, list[set[str]]] = defaultdict(list)
    for match in matches:
        shared[match.column] = shared.get(match.column, set(match.words)) & set(match.words)
        alike[match.row, match.visit, match.column].append(set(match.words))
    differing = {word for own in alike.values() for word in set.union(*own) - set.intersection(*own)}
    return shared, {word for word in differing if word.isalpha() and len(word) > 1} - _NO_TASKS


def _paired(
    matches: Sequence[Match], telling: tuple[dict[str, set[str]], set[str]], blank: Row, unmatched: dict[str, str]
) -> list[Row]:
    """One session's rows. Files of different modalities share a row if their paths say the same otherwise."""
    shared, task_words = telling
    formats: dict[object, Match] = {}
    for match in sorted(matches, key=lambda one: (one.file.suffix in _LOSSY, one.file.path)):
        first = formats.setdefault((match.column, match.file.path.parent, match.file.parts[-1]), match)
        if first is not match:
            unmatched[str(match.file.path)] = f"{first.file.path.name} is the same recording in another format"
    one_each = len({match.column for match in formats.values()}) == len(formats)
    groups: dict[object, list[Row]] = defaultdict(list)
    for match in sorted(formats.values(), key=lambda one: one.file.path):
        task = blank.task or match.task or "_".join(dict.fromkeys(w for w in match.words if w in task_words))
        numbers = tuple(word for word in match.words if word.isdecimal() and word not in shared[match.column])
        group = groups[match.visit, task, () if one_each else numbers]
        if (row := next((one for one in group if match.column not in one.files), None)) is None:
            group.append(row := Row(blank.sheet_row, blank.session, task))
        row.files[match.column] = match.file.path
    rows = [row for group in groups.values() for row in group]
    apart = {row.task for row in rows if "speech" in row.files and "video" not in row.files}
    for row in rows:  # else the same speech could count twice
        if row.task in apart and "video" in row.files and not {"speech", "face"} & row.files.keys():
            row.files["face"] = row.files.pop("video")
    return rows


def as_table(rows: Sequence[Row], sheet: Sheet, folder: Path) -> pd.DataFrame:
    def written(path: Path) -> str:
        return Path(os.path.relpath(path.parent.resolve(), folder.resolve()), path.name).as_posix()

    cells: dict[str, list[Any]] = {
        "participant": [sheet.keys[row.sheet_row]["participant"] for row in rows],
        "session": [row.session for row in rows],
        "task": [row.task for row in rows],
    }
    described = {name: [values[row.sheet_row] for row in rows] for name, values in sheet.columns.items()}
    cells |= {name: described[name] for name in ("label", "score") if name in described}
    names = {path: written(path) for path in {path for row in rows for path in row.files.values()}}
    for column in sorted({column for row in rows for column in row.files}):
        cells[column] = [names[row.files[column]] if column in row.files else "" for row in rows]
    texts = {name: ["" if cell is None else str(cell) for cell in own] for name, own in (cells | described).items()}
    table = pd.DataFrame({name: own for name, own in texts.items() if any(own)})
    return table.drop_duplicates(ignore_index=True)
