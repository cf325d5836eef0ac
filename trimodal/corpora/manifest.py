"""A manifest: a table with a row for each item, which names its recordings and gives its values."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path, PurePath

import pandas as pd

from trimodal.corpora.columns import COVARIATES, ID_HEADERS, column_values, role_of, with_roles
from trimodal.corpora.corpus import Corpus, Item, Problem
from trimodal.corpora.features.tables import with_table_features
from trimodal.corpora.instruments import instrument_of
from trimodal.corpora.item_sources import RowReader, modality_of_tables
from trimodal.corpora.recordings import RECORDINGS, TABLES, known_modalities, listing_columns
from trimodal.errors import UserError, suggest
from trimodal.learning.target import TargetSettings
from trimodal.splits.split import id_key
from trimodal.tables import is_blank, normalise_name, read_frame, read_table, to_numbers

LANGUAGE = r"[a-zA-Z]{2,3}([-_]\w+)*"
_STRUCTURE = ("participant", "session", "task", "language", "start", "end", "turns", "speaker", "channel", "follow")
_DESCRIPTION = ("label", "score", *COVARIATES)
_VISITS = re.compile(r"(visit|time_?point|wave|occasion)_?(id|no|number|name)?")


def find_manifest(folder: Path) -> Path | None:
    found = sorted(file for file in folder.glob("[mM][aA][nN]*") if file.stem.lower() == "manifest")
    found = [file for file in found if file.suffix.lower() in TABLES]
    if len(found) > 1 and found[0].suffix.lower() != ".csv":
        raise UserError(f"{folder}: it holds both {found[0].name} and {found[1].name}. Name the one to read.")
    return found[0] if found else None


def read_manifest(path: Path, place: str) -> Corpus:
    return corpus_of_table(read_table(path, place, _expected_names()), path.parent, place)


def corpus_of_frame(frame: pd.DataFrame, root: Path) -> Corpus:
    return corpus_of_table(read_frame(frame, "The DataFrame", _expected_names()), root, "The DataFrame")


def _expected_names() -> tuple[str, ...]:
    return *ID_HEADERS, *_STRUCTURE, *listing_columns(), *_DESCRIPTION


def corpus_of_table(table: pd.DataFrame, root: Path, place: str) -> Corpus:
    """The corpus of a table as `read_table` gives it, whose paths are relative to `root`."""
    table, skipped = identified_rows(table, place)
    if "speaker" in table and normalise_name(table.attrs["written"]["participant"]) == "id":
        raise UserError(f"{place}: either `id` or `speaker` may say whose each row is. Name that one `participant`.")
    written, modalities, listing = table.attrs["written"], known_modalities(), listing_columns()
    structure = (*_STRUCTURE, *listing, *(name for name in table if modality_of_tables(name, modalities)))
    described = {
        name if name in _DESCRIPTION else written.get(name, name): column_values(table[name], place)
        for name in table.columns
        if name not in structure
    }
    cells = {name: table[name].tolist() for name in structure if name in table}
    times = {name: to_numbers(table[name], place).tolist() for name in ("start", "end") if name in table}
    reader, items = RowReader(root, modalities), []
    for at, number in enumerate(table.index):
        row = {name: values[at] for name, values in cells.items()}
        item = _item(row, f"{place}, row {number}", {name: values[at] for name, values in described.items()})
        items.append(reader.with_sources(item, row, {name: values[at] for name, values in times.items()}))
    items, repeats = _without_repeats(items)
    items, unread, table_notes = with_table_features(items, "session" in table)
    reader.problems += unread
    oddities = list(_odd_columns(table, listing, place))
    if not any(item.sources for item in items) and (faults := [*reader.problems, *oddities]):
        raise UserError(f"{faults[0].reason} No row of {place} has a usable recording.")
    problems = [*skipped, *reader.problems, *repeats, *oddities, *_pooled_visits(table, place), *_similar_ids(items)]
    item_columns = {written[name]: name for name in structure if name in table}
    target, notes = TargetSettings(instrument=_instrument(described)), [*sorted(reader.notes), *table_notes]
    return Corpus(items, "manifest", root, target, problems=problems, notes=notes, item_columns=item_columns)


def _instrument(described: Mapping[str, list[object]]) -> str | None:
    """The rating scale whose column `score` repeats, as it does in a manifest from `init`."""
    same = [name for name, values in described.items() if "label" not in described and values == described.get("score")]
    return next((scale.name for name in same if (scale := instrument_of(name))), None)


def identified_rows(table: pd.DataFrame, place: str) -> tuple[pd.DataFrame, list[Problem]]:
    """The table with a `participant` in every row, and a `session` if it has that column; and the rows left out.

    A person with no named session has one, called 1.
    """
    table = with_roles(table, ("participant", "session"), place)
    if "participant" not in table:
        raise UserError(
            f"{place}: there is no `participant` column. Give that name to the column that says whose each row is. "
            f"{suggest('participant', table.columns[:20])}"
        )
    if (source := normalise_name(table.attrs["written"]["participant"])) != "participant":
        table = table.drop(columns=source)
    bare = (table.drop(columns="participant") == "").all(axis=1) & (len(table.columns) > 1)  # or a remark below
    skipped = [
        Problem(person, f"{place}, row {row}", "the row holds nothing but this id")
        for row, person in table["participant"][bare].items()
    ]
    table = table[~bare]
    if table.empty:
        raise UserError(f"{place}: it has a header but no rows. Add the rows.")
    table["participant"] = people = table["participant"].map(_composed)
    if (nobody := people == "").any():
        raise UserError(f"{place}, row {nobody.idxmax()}: `participant` is empty. Say whose row it is, or remove it.")
    if "session" in table:
        unnamed = table["session"] == ""
        if (wrong := unnamed & people.isin(people[~unnamed])).any():
            raise UserError(
                f"{place}, row {wrong.idxmax()}: `session` is empty, but other rows of '{people[wrong].iloc[0]}' "
                "name theirs. Fill it in."
            )
        table["session"] = table["session"].map(_composed).mask(unnamed, "1")
    return table, skipped


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _item(row: Mapping[str, str], place: str, columns: Mapping[str, object]) -> Item:
    participant, session, task = row["participant"], row.get("session", "1"), _composed(row.get("task", ""))
    language = "" if is_blank(language := row.get("language", "")) else language
    if language and not re.fullmatch(LANGUAGE, language):
        raise UserError(f"{place}: language '{language}' is not an ISO code. Write for example en, de or zh.")
    return Item(participant, {}, session, task, language[:3].rstrip("-_").lower() or None, columns, place)


def _without_repeats(items: list[Item]) -> tuple[list[Item], list[Problem]]:
    """A row that is there twice would give its recording double weight."""
    first: dict[object, Item] = {}
    problems = []
    for item in items:
        sources = [
            (slot, str(s.path), s.spans, s.inline, *(one.path for one in s.companions))
            for slot, s in item.sources.items()
        ]
        key = (item.participant, item.session, item.task, *item.columns.values(), *sources)
        earlier = first.setdefault(key if any(source.path for source in item.sources.values()) else item, item)
        if earlier is not item:
            reason = f"it repeats {earlier.place}, and is read once"
            problems.append(item.problem(reason, excludes=False))
    return list(first.values()), problems


def _odd_columns(table: pd.DataFrame, listing: Sequence[str], place: str) -> Iterator[Problem]:
    """Columns that are not read, though they seem meant to be."""
    known = [*_STRUCTURE, *listing, *_DESCRIPTION]
    unused = [name for name in known if name not in table]
    for name in table.columns.difference(known):
        if any(PurePath(cell).suffix.lower() in RECORDINGS for cell in table[name].head(100)):
            cause = f"names recordings, but is not read. {suggest(name, listing)}"
        elif not role_of(name) and (close := get_close_matches(name, unused, n=1, cutoff=0.8)):
            cause = f"has no meaning of its own. Did you mean '{close[0]}'?"
        else:
            continue
        yield Problem("", place, f"{place}: the column '{name}' {cause}", excludes=False)


def _pooled_visits(table: pd.DataFrame, place: str) -> Iterator[Problem]:
    if "session" in table:
        return
    for name in filter(_VISITS.fullmatch, table.columns):
        if (table.groupby("participant")[name].nunique() > 1).any():
            reason = (
                f"{place}: some people's rows differ in '{table.attrs['written'][name]}', but all of a person's rows "
                "get one prediction. To get one for each, name that column `session`."
            )
            yield Problem("", place, reason, excludes=False)


def _similar_ids(items: list[Item]) -> Iterator[Problem]:
    alike: dict[str, dict[str, Item]] = defaultdict(dict)
    for item in items:
        alike[id_key(item.participant)].setdefault(item.participant, item)
    for first, *others in (spellings.values() for spellings in alike.values()):
        for item in others:
            reason = f"'{item.participant}' and '{first.participant}' count as two people. If they are one, use one id"
            yield Problem(item.participant, item.place, reason, excludes=False)
