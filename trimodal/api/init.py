"""Making a manifest from folders of recordings, feature tables and a spreadsheet."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from trimodal.corpora.corpus import Corpus
from trimodal.corpora.features.columns import reasons_by_value
from trimodal.corpora.features.files import FEATURE_TABLES, read_feature_file
from trimodal.corpora.features.tables import TableIndex
from trimodal.corpora.manifest import read_manifest
from trimodal.corpora.paths import fields_in, ids_spelt_in
from trimodal.corpora.recordings import Finder, known_modalities
from trimodal.corpora.study.files import MODALITY_OF_WORD, StudyFile, column_of, files_under
from trimodal.corpora.study.rows import as_table, manifest_rows, match_files
from trimodal.corpora.study.sheet import Sheet
from trimodal.errors import UserError, suggest
from trimodal.files import refuse_to_overwrite, replacing, same_as
from trimodal.summary import listed
from trimodal.tables import write_table
from trimodal.terminal import console, counted, printable

Place = str | os.PathLike[str]
_MOST_SHOWN = 20


@dataclass(frozen=True, eq=False)
class Manifest:
    """What `init` wrote, and what it could not place. It can be passed wherever the path of a manifest can."""

    path: Path
    table: pd.DataFrame
    """The manifest's rows."""
    unmatched: dict[str, str]
    """Each file, id in a feature table or row of the spreadsheet that is not in the manifest, with the reason."""
    without_data: list[str]
    """The people of the spreadsheet for whom nothing was found."""
    notes: list[str]
    """How many features each table gives, and which of its columns were set aside."""

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        people = self.table["participant"].nunique()
        return f"<Manifest {self.path}: {len(self.table)} rows, {people} participants, {len(self.unmatched)} unmatched>"


def init(
    folders: Place | Sequence[Place] = (),
    *,
    labels: Place,
    out: Place,
    tables: Mapping[str, Place | Sequence[Place]] | None = None,
    target: str | None = None,
    participant: str | None = None,
    pattern: str | None = None,
) -> Manifest:
    """Write a manifest for folders of recordings, feature tables and a spreadsheet.

    Parameters
    ----------
    folders : path or list of paths, optional
        Folders whose files are matched to participants, visits and tasks by their paths.
    labels : path
        The spreadsheet, as CSV, xlsx or SPSS, with a row for each person, visit or file.
    out : path
        The CSV file to write. A different file of that name is never replaced.
    tables : dict, optional
        For each modality, one or more feature tables of the whole cohort, or folders with a table for each recording.
    target : str, optional
        The spreadsheet's column to predict. It is needed if several could be meant.
    participant : str, optional
        The spreadsheet's column of ids, if its name does not show that.
    pattern : str, optional
        Where a path has the id, such as `{participant}/{task}_*`. It may also have `{session}` and `{modality}`.

    Returns
    -------
    Manifest
        Its path and rows, and everything that could not be matched.
    """
    sheet_path, manifest = _existing(labels), _absolute(out)
    if manifest.suffix.lower() != ".csv" or manifest.is_dir():
        raise UserError(f"--out {out}: name a CSV file, such as {Path(out).with_suffix('') / 'manifest.csv'}.")
    roots, given = list(map(_existing, _as_list(folders))), _table_columns(tables or {})
    if not roots and not given:
        raise UserError("There is nothing to list. Name a folder of recordings, or give --table MODALITY=FILE.")
    wide = {column: path for column, path in given.items() if path.is_file()}
    unmatched: dict[str, str] = {}
    found = _study_files(roots, given, {sheet_path, manifest}, pattern, unmatched)
    features = _features_in(sheet_path) if sheet_path in wide.values() else ()
    sheet = Sheet(sheet_path, target, participant, features, _spelt_ids(list(found), pattern))
    indexes = {column: _index(path, sheet) for column, path in wide.items()}
    matches = match_files(found, sheet, pattern, unmatched)
    rows = manifest_rows(matches, indexes, wide, sheet, unmatched)
    if not rows:
        why = "".join(f" {name}: {reason}." for name, reason in list(unmatched.items())[:3])
        ids = ", ".join(list(sheet.rows_of)[:3])
        raise UserError(f"Nothing could be matched to the participants of {sheet.place} ({ids}, ...).{why}")
    table = as_table(rows, sheet, manifest.parent)
    corpus = _write(table, manifest)
    absent = sorted(sheet.rows_of.keys() - set(corpus.participants))
    for row in sorted(sheet.keys.keys() - {row.sheet_row for row in rows}):
        if sheet.keys[row]["participant"] not in absent:
            unmatched[f"{sheet.place}, row {row}"] = "nothing was found for this visit or file"
    result = Manifest(manifest, table, unmatched, absent, list(corpus.notes))
    console.print("\n".join(map(printable, _summary(result, sheet, corpus, Path(out)))))
    return result


def _absolute(place: Place) -> Path:
    return Path(os.path.abspath(os.path.expanduser(place)))  # noqa: PTH100, PTH111 (links stay as they are)


def _existing(place: Place) -> Path:
    if not (path := _absolute(place)).exists():
        raise UserError(f"'{os.fspath(place)}' {Finder(Path.cwd()).why_not(os.fspath(place))}")
    return path


def _as_list(places: Place | Sequence[Place]) -> list[Place]:
    return [places] if isinstance(places, str | os.PathLike) else list(places)


def _table_columns(tables: Mapping[str, Place | Sequence[Place]]) -> dict[str, Path]:
    """The manifest's column for each table. Several of one modality are told apart by their names."""
    if not isinstance(tables, Mapping):
        raise UserError("tables: give each table under its modality, as in tables={'speech': 'voice.csv'}.")
    columns: dict[str, Path] = {}
    for modality, places in tables.items():
        if modality not in (known := known_modalities()):
            meant = MODALITY_OF_WORD.get(modality.casefold(), modality)
            raise UserError(f"--table: there is no modality '{modality}'. {suggest(meant, known)}")
        paths = list(dict.fromkeys(map(_existing, _as_list(places))))
        for path in paths:
            title = "_" + re.sub(r"\W+", "_", path.stem.casefold()) if len(paths) > 1 else ""
            if columns.setdefault(f"{modality}_features{title}", path) != path:
                raise UserError(f"--table: two tables of {modality} are called '{path.stem}'. Rename one.")
    return columns


def _features_in(path: Path) -> list[str]:
    table = read_feature_file(path, path.name)
    others = {*table.set_aside, *reasons_by_value(table.values, table.names)}
    return [name for name in table.names if name not in others]


def _spelt_ids(files: Sequence[StudyFile], pattern: str | None) -> dict[str, str]:
    ids = defaultdict(set)
    for file, spelt in zip(files, ids_spelt_in([file.parts for file in files], pattern), strict=True):
        ids[file.parts[-1].casefold()].add(spelt)
    return {name: own.pop() for name, own in ids.items() if len(own) == 1}


def _index(path: Path, sheet: Sheet) -> TableIndex:
    index = TableIndex(read_feature_file(path, path.name), sheet.people)
    if index.owners is None:
        raise UserError(
            f"{path.name}: no column says whose each row is. Name that column `participant`. "
            "If each recording has a table of its own, give their folder."
        )
    return index


def _study_files(
    roots: Sequence[Path], given: Mapping[str, Path], inputs: set[Path], pattern: str | None, unmatched: dict[str, str]
) -> dict[StudyFile, str]:
    """Each file that can go into the manifest, with its column."""
    found, seen = {}, inputs | set(given.values())
    modality_of = MODALITY_OF_WORD | {name: name for name in known_modalities()}
    for column, folder in [*given.items(), *(("", root) for root in roots)]:
        files = [file for file in files_under([folder]) if file.path not in seen]
        seen.update(file.path for file in files)
        fields = fields_in([file.parts for file in files], pattern) if pattern else [None] * len(files)
        for file, own in zip(files, fields, strict=True):
            said = column.partition("_features")[0] or (own or {}).get("modality", "").casefold()
            place, reason = column_of(file, modality_of.get(said))
            is_table = file.suffix in FEATURE_TABLES or (file.suffix == ".txt" and said != "text")
            if column and is_table and (said, place) != ("face", "face"):  # OpenFace's has encoders
                place = column
            if place:
                found[file] = place
            else:
                unmatched[str(file.path)] = reason
    return found


def _write(table: pd.DataFrame, manifest: Path) -> Corpus:
    """The file appears only if it can be read back."""
    with replacing(manifest) as scratch:
        write_table(table, scratch)
        refuse_to_overwrite(manifest, "this manifest", same_as(scratch))
        return read_manifest(scratch, manifest.name)


def _summary(result: Manifest, sheet: Sheet, corpus: Corpus, out: Path) -> Iterator[str]:
    table = result.table
    sessions = counted(len(corpus.sessions), "session")
    yield f"Matched {len(corpus.participants):,} of {counted(len(sheet.rows_of), 'participant')}, with {sessions}."
    yield f"Target: {sheet.target_name or 'none. Name one with --target COLUMN'}."
    listing = ("video", *known_modalities())
    for column in (name for name in table if name.partition("_features")[0] in listing):
        own = table[table[column] != ""]
        first = own.iloc[0]
        about = ", ".join(f"{name} {first[name]}" for name in ("participant", "session", "task") if first.get(name))
        counts = f"{counted(own[column].nunique(), 'file')} of {counted(own['participant'].nunique(), 'participant')}"
        yield f"  {column}: {counts}. For example, {first[column]}: {about}."
    if "task" in table:
        yield f"Tasks: {listed(sorted(set(table['task']) - {''}), _MOST_SHOWN)}."
    yield from result.notes
    if result.without_data:
        yield f"Nothing was found for {listed(result.without_data, _MOST_SHOWN)}."
    by_reason = defaultdict(list)
    for name, reason in result.unmatched.items():
        by_reason[reason].append(os.path.relpath(name) if Path(name).is_relative_to(Path.cwd()) else name)
    for problem in (one for one in corpus.problems if one.excludes):
        by_reason[problem.reason.partition(": ")[2] or problem.reason].append(f"participant '{problem.participant}'")
    if by_reason:
        yield f"Not used ({sum(map(len, by_reason.values())):,}):"
    yield from (f"  {listed(names, _MOST_SHOWN)}: {reason.rstrip('.')}." for reason, names in by_reason.items())
    yield f"Wrote {out}. Look it over, then: trimodal run fast --data {out} --out runs/first"
