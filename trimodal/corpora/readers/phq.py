"""The label files and partitions of DAIC-WOZ and E-DAIC."""

from collections.abc import Sequence
from dataclasses import dataclass

from trimodal.corpora.corpus import Corpus, Item, Problem
from trimodal.corpora.manifest import sex_in_words
from trimodal.corpora.readers.base import Record, merged, partition_of, partitioned, records, unmatched
from trimodal.corpora.tree import File, Tree
from trimodal.learning.target import TargetSettings
from trimodal.splits.read import read_split
from trimodal.splits.split import Split, some

CUTOFF = 10
_NAMES = {
    **dict.fromkeys(("participant_id", "participant"), "participant"),
    **dict.fromkeys(("phq8_score", "phq_score", "phq_8total", "depression_severity"), "score"),
    **dict.fromkeys(("phq8_binary", "phq_binary", "depression_label"), "released_label"),
    "gender": "sex",
    "age": "age",
}
_SEX_CODES = {"0": "female", "1": "male"}


@dataclass(frozen=True)
class Labels:
    people: dict[str, Record]
    assigned: set[tuple[str, str | None]]
    """Who is in which of the user's own partition files."""
    problems: list[Problem]


def read_labels(tree: Tree, patterns: Sequence[str]) -> Labels:
    """The label comes from the score. A file whose name says train, dev or test also gives that partition."""
    sheets: list[tuple[File, list[tuple[str, Record]]]] = []
    for file in filter(None, map(tree.first, patterns)):
        rows = records(file.table(_NAMES), file.place, _NAMES)
        sheets.append((file, [(person.removesuffix(".0"), record) for person, record in rows]))
    assigned = {(person, partition_of(file.name.split("_"))) for file, rows in sheets for person, _ in rows}
    people, problems = merged(sheets, "score")
    places = {person: file.place for file, rows in sheets[::-1] for person, row in rows if "released_label" in row}
    for person, record in people.items():
        if "sex" in record:
            record["sex"] = _SEX_CODES.get(str(record["sex"])) or sex_in_words(str(record["sex"]))
        if "score" in record:
            record["label"] = int(record["score"] >= CUTOFF)
            if record.get("released_label", record["label"]) != record["label"]:
                reason = (
                    f"the released label, {record['released_label']}, contradicts the PHQ-8 score of "
                    f"{record['score']}; the score decides, so the label is {record['label']}"
                )
                problems.append(Problem(person, places[person], reason, excludes=False))
    return Labels(people, {pair for pair in assigned if pair[1]}, problems)


def interview_corpus(
    shipped_split: str, tree: Tree, items: list[Item], labels: Labels, problems: list[Problem], notes: list[str]
) -> Corpus:
    split, difference = _official_split(shipped_split, labels.assigned)
    problems = [*problems, *labels.problems, *unmatched(items, labels.people, "score", str(tree.root))]
    if difference:
        problems.append(Problem("", str(tree.root), difference, excludes=False))
        notes = [*notes, "The split files in this copy differ from the released partitions, and are used instead."]
    labelled = [record for record in labels.people.values() if "label" in record]
    if changed := sum(record.get("released_label", record["label"]) != record["label"] for record in labelled):
        notes = [*notes, f"Labels come from PHQ-8 >= {CUTOFF}, which contradicts the released label for {changed}."]
    target = TargetSettings(column="score", cutoff=CUTOFF, instrument="PHQ-8", range=(0, 24))
    return Corpus(items, target=target, split=split, problems=problems, notes=notes)


def _official_split(name: str, own: set[tuple[str, str | None]]) -> tuple[Split, str]:
    """The user's files win. A partition for which they have none is the shipped one."""
    shipped = read_split(name)
    released = {person: partition for partition, people in shipped.partitions.items() for person in people}
    given, listed = {partition for _, partition in own}, {person for person, _ in own}
    assigned = own | {(person, at) for person, at in released.items() if at not in given and person not in listed}
    split = partitioned(name, assigned, "the split files in the corpus's folder")
    if split is None or split.checksum == shipped.checksum:
        return shipped, ""
    groups = {
        "in another partition": [person for person, at in assigned if released.get(person, at) != at],
        "added": listed - set(released),
        "left out": set(released) - set(split.participants),
    }
    details = "; ".join(f"{len(people)} {how} ({some(people)})" for how, people in groups.items() if people)
    return split, f"the split files here differ from the shipped '{name}' split, and are used instead: {details}"
