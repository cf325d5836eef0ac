"""EEG in the Brain Imaging Data Structure."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from io import BytesIO

import pandas as pd

from trimodal.corpora.columns import COVARIATES
from trimodal.corpora.corpus import Corpus, Item, Problem
from trimodal.corpora.readers.base import Reader, Record, records, unmatched
from trimodal.corpora.tree import File, Tree
from trimodal.errors import UserError, suggest
from trimodal.records import Source
from trimodal.tables import TableError, read_table

_RECORDING = r"sub-[^_]+(?:_.*)?_eeg\.(?:edf|bdf|vhdr|set|fif)"
_NAMES = {"participant_id": "participant", "gender": "sex"}
_NAMES |= {name: name for name in ("label", "score", *COVARIATES)}
_LABELS = ("label", "group", "diagnosis", "type")

Entities = dict[str, str]


class Bids(Reader):
    """The raw EEG recordings of a BIDS dataset, with `participants.tsv` for the labels."""

    title = "BIDS EEG"
    holds_any_corpus = True

    task: str | None = None
    """Read only the recordings of this task."""

    def recognises(self, tree: Tree) -> bool:
        return bool(raw_recordings(tree))

    def completed(self, record: Record) -> Record:
        """A person's row of `participants.tsv`, with whatever a known dataset derives from it."""
        return record

    def read(self, tree: Tree) -> Corpus:
        chosen = _one_dataset([(file, _entities(file)) for file in raw_recordings(tree)], self.task, tree)
        home = _dataset(chosen[0][0])
        listings = [
            file for _, file in tree.matching(r"participants\.tsv") if file.folders == home[: len(file.folders)]
        ]
        problems: list[Problem] = []
        people = _people(max(listings, key=lambda file: len(file.folders)), problems) if listings else {}
        people = {person: self.completed(record) for person, record in people.items()}
        visits: dict[tuple[str, str], Record] = {}
        channels: dict[str | None, list[tuple[File, Entities]]] = defaultdict(list)
        for match, file in tree.matching(r"(sub-[^_]+)_sessions\.tsv"):
            if _dataset(file) == home:
                rows = _records(file.table(["session_id"]), file, {"session_id": "participant"})
                listed = ((session.removeprefix("ses-"), record) for session, record in rows)
                agreed = _agreed(listed, file, problems, match[1])
                visits |= {(match[1], session): record for session, record in agreed.items()}
        for _, file in tree.matching(r".*_channels\.tsv"):
            if _dataset(file) == home:
                entities = _entities(file)
                channels[entities.get("subject")].append((file, entities))
        items = []
        for file, entities in chosen:
            person, session = f"sub-{entities['subject']}", entities.get("session", "1")
            known = {name: value for name, value in visits.get((person, session), {}).items() if value is not None}
            source = _described(tree.eeg(file), entities, [*channels[entities["subject"]], *channels[None]])
            columns = people.get(person, {}) | known
            items.append(Item(person, {"eeg": source}, session, entities.get("task", ""), None, columns, file.place))
        target = "label" if any("label" in item.columns for item in items) else "score"
        labelled = any(target in item.columns for item in items)
        problems += unmatched(items, people, target, str(tree.root)) if labelled else []
        return Corpus(items, problems=problems)


def raw_recordings(tree: Tree) -> list[File]:
    """The raw recordings, once each. Later parts of a split one are read with the first."""
    raw = [file for _, file in tree.matching(_RECORDING) if {"derivatives", "sourcedata"}.isdisjoint(file.folders[1:])]
    unpacked = [file for file in raw if file.member is None]
    return [file for file in unpacked or raw if not re.search(r"_split-(?!0*1_)", file.name)]


def _entities(file: File) -> Entities:
    from mne_bids import get_entities_from_fname

    return {name: value for name, value in get_entities_from_fname(file.name, on_error="ignore").items() if value}


def _dataset(file: File) -> tuple[str, ...]:
    """The folders above `sub-*`."""
    return file.folders[: next((at for at, name in enumerate(file.folders) if name.startswith("sub-")), None)]


def _one_dataset(found: list[tuple[File, Entities]], task: str | None, tree: Tree) -> list[tuple[File, Entities]]:
    """Ids mean nothing across datasets. Of several, such as MODMA's two, the one at rest is read."""
    tasks = {entities.get("task", "") for _, entities in found}
    if task is not None and task not in tasks:
        raise UserError(f"corpus.task: no recording has the task '{task}'. {suggest(task, tasks)}")
    found = [pair for pair in found if task in (None, pair[1].get("task"))]
    datasets = {_dataset(file) for file, _ in found}
    resting = {_dataset(file) for file, entities in found if "rest" in entities.get("task", "").lower()}
    if len(datasets) > 1 and len(resting) != 1:
        names = ", ".join(sorted(f"'{folders[-1]}'" for folders in datasets))
        raise UserError(f"{tree.root}: it holds several BIDS datasets ({names}). Name the folder of one.")
    return [pair for pair in found if len(datasets) == 1 or _dataset(pair[0]) in resting]


def _people(file: File, problems: list[Problem]) -> dict[str, Record]:
    table = _participants_table(file)
    label = next((name for name in _LABELS if name in table), "label")
    rows = _records(table, file, {label: "label"})
    return _agreed((("sub-" + person.removeprefix("sub-"), record) for person, record in rows), file, problems)


def _records(table: pd.DataFrame, file: File, names: dict[str, str]) -> Iterable[tuple[str, Record]]:
    """`gender` stands for `sex` only where there is no such column."""
    usual = {name: ours for name, ours in _NAMES.items() if name != "gender" or "sex" not in table}
    return records(table, file.place, usual | names)


def _agreed(
    rows: Iterable[tuple[str, Record]], file: File, problems: list[Problem], person: str = ""
) -> dict[str, Record]:
    """One record for each id. A value on which its rows disagree is unknown. `person` is whose sessions they are."""
    stated: dict[str, dict[str, set[object]]] = defaultdict(lambda: defaultdict(set))
    for key, record in rows:
        for name, value in record.items():
            stated[key][name] |= {value} - {None}
    for key, columns in stated.items():
        if disputed := [name for name, values in columns.items() if len(values) > 1]:
            reason = f"the rows of '{key}' disagree on {', '.join(disputed)}, which counts as unknown. Keep one row"
            problems.append(Problem(person or key, file.place, reason, excludes=False))
    return {
        key: {name: values.pop() if len(values) == 1 else None for name, values in columns.items()}
        for key, columns in stated.items()
    }


def _participants_table(file: File) -> pd.DataFrame:
    """MODMA's pads its cells with extra tabs. They can go only if every row then fits the header."""
    content = file.content()
    tidy = re.sub(rb"\t+", b"\t", content)
    if len({line.strip().count(b"\t") for line in tidy.splitlines() if line.strip()}) == 1:
        return read_table(BytesIO(tidy), file.place, _NAMES)
    table = read_table(BytesIO(content), file.place, _NAMES)
    if len({line.count(b"\t") for line in content.splitlines() if line.strip()}) > 1 and tidy != content:
        raise TableError.at(file.place, "its rows differ in their number of tabs. Write n/a in each empty cell.")
    return table


def _described(source: Source, entities: Entities, listings: list[tuple[File, Entities]]) -> Source:
    """The source, with the channels that its most specific `channels.tsv` marks as bad or as not EEG."""
    fitting = [(file, own) for file, own in listings if own.items() <= entities.items()]
    if not fitting:
        return source
    table = max(fitting, key=lambda pair: len(pair[1]))[0].table(["name", "type", "status"])
    table = table.reindex(columns=["name", "type", "status"], fill_value="")
    other = ~table["type"].str.upper().isin(["EEG", "", "N/A"])
    bad = table["name"][(table["status"].str.lower() == "bad") | other].tolist()
    return replace(source, options={"bad": bad}) if bad else source
