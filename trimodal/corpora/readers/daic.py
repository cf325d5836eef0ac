"""DAIC-WOZ and E-DAIC, unpacked or in their archives, and the label files and partitions that they have in common."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from trimodal.corpora.columns import sex_in_words
from trimodal.corpora.corpus import Corpus, Item, Problem
from trimodal.corpora.readers.base import Reader, Record, merged, partition_of, partitioned, records, unmatched
from trimodal.corpora.recordings import within
from trimodal.corpora.tree import File, Tree
from trimodal.errors import UnusableError, raise_if_machine_failed
from trimodal.learning.target import TargetSettings
from trimodal.media.archives import is_quick
from trimodal.media.text.turns import read_turns, speaker_spans
from trimodal.records import OPEN_END, Source, Spans
from trimodal.splits.read import read_split
from trimodal.splits.split import Split, some

_CUTOFF = 10
_HIGHEST_SCORE = 24
_NAMES = {
    **dict.fromkeys(("participant_id", "participant"), "participant"),
    **dict.fromkeys(("phq8_score", "phq_score", "phq_8total", "depression_severity"), "score"),
    **dict.fromkeys(("phq8_binary", "phq_binary", "depression_label"), "released_label"),
    "gender": "sex",
    "age": "age",
}
_SEX_CODES = {"0": "female", "1": "male"}
_FILES = (
    r"(\d{3})_(?:CLNF_)?(AUDIO|TRANSCRIPT|COVAREP|FORMANT|features|features3D|gaze|pose|AUs|hog)\.(?:wav|csv|txt|bin)"
)
_ARCHIVE = r"(\d{3})_P.*\.zip"
_LABELS = [*(rf"{name}_split_Depression_AVEC201\d\.csv" for name in ("train", "dev", "test")), r"full_test_split\.csv"]
_CLNF = ("features", "features3D", "gaze", "pose", "AUs")
# From Andrew Bailey's daic_woz_process: the seconds by which a transcript runs ahead of its audio.
_OFFSETS = {"318": 34.319917, "321": 3.8379167, "341": 6.1892, "362": 16.8582}
_INTERRUPTIONS = {"373": (352.0, 428.0), "444": (286.0, 387.0)}
_ALL_TURNS = "The interviewer's turns reach the encoders too, and her prompts are known to reveal the label."
_SLOTS = {
    "face": ("openface", "OpenFace2.1.0_Pose_gaze_AUs.csv"),
    "speech": ("audio", "AUDIO.wav"),
    "speech.egemaps": ("egemaps", "OpenSMILE2.3.0_egemaps.csv"),
    "text": ("transcript", "Transcript.csv"),
}
_TAR_ARCHIVE = r"(\d{3})_P.*\.(?:tar\.gz|tgz)"
_EXTENDED_LABELS = [
    *(rf"{partition}_split\.csv" for partition in ("train", "dev", "test")),
    *(r"metadata_mapped\.csv", r"detailed_la(?:bles|bels)\.csv", r"Detailed_PHQ8_Labels\.csv"),
]
_FIRST_AUTONOMOUS = 600


@dataclass(frozen=True)
class _Labels:
    people: dict[str, Record]
    assigned: set[tuple[str, str | None]]
    """Who is in which of the user's own partition files."""
    problems: list[Problem]


def _read_labels(tree: Tree, patterns: Sequence[str]) -> _Labels:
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
        if 0 <= record.get("score", -1) <= _HIGHEST_SCORE:  # a missing code gives no label
            record["label"] = int(record["score"] >= _CUTOFF)
            if record.get("released_label", record["label"]) != record["label"]:
                reason = (
                    f"the released label, {record['released_label']}, contradicts the PHQ-8 score of "
                    f"{record['score']}; the score decides, so the label is {record['label']}"
                )
                problems.append(Problem(person, places[person], reason, excludes=False))
    return _Labels(people, {pair for pair in assigned if pair[1]}, problems)


def _interview_corpus(
    shipped_split: str, tree: Tree, items: list[Item], labels: _Labels, problems: list[Problem], notes: list[str]
) -> Corpus:
    split, difference = _official_split(shipped_split, labels.assigned)
    problems = [*problems, *labels.problems, *unmatched(items, labels.people, "score", str(tree.root))]
    if difference:
        problems.append(Problem("", str(tree.root), difference, excludes=False))
        notes = [*notes, "The split files in this copy differ from the released partitions, and are used instead."]
    labelled = [record for record in labels.people.values() if "label" in record]
    if changed := sum(record.get("released_label", record["label"]) != record["label"] for record in labelled):
        notes = [*notes, f"Labels come from PHQ-8 >= {_CUTOFF}, which contradicts the released label for {changed}."]
    target = TargetSettings(column="score", cutoff=_CUTOFF, instrument="PHQ-8", range=(0, _HIGHEST_SCORE))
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


class DaicWoz(Reader):
    """Interviews with Ellie: audio, transcripts, CLNF and COVAREP tables, and PHQ-8 scores."""

    title = "DAIC-WOZ"
    speakers_known = True

    turns: Literal["participant", "all"] = "participant"
    """Whose turns reach the speech and text encoders. The interviewer's prompts give the label away."""
    hog: bool = False
    """Add the HOG file to the face source, for a decoder of your own. No built-in encoder uses it."""

    def recognises(self, tree: Tree) -> bool:
        own = re.compile(r"\d{3}_(TRANSCRIPT\.csv|COVAREP\.csv|CLNF_\w+\.\w+)|\w+_split_Depression_AVEC201\d\.csv")
        return any(own.fullmatch(file.name) for file in tree.files)

    def read(self, tree: Tree) -> Corpus:
        found: dict[str, dict[str, File]] = defaultdict(dict)
        for match, file in tree.matching(_FILES):
            found[match[1]].setdefault(match[2].lower(), file)
        cut_short = {name[1]: file for file in tree.damaged if (name := re.fullmatch(_ARCHIVE, file.name))}
        released = {kind for files in found.values() for kind in files}  # a copy may leave out a kind altogether
        labels, items, problems = _read_labels(tree, _LABELS), [], []
        for person, files in sorted(found.items()):
            home = cut_short.get(person) or next(iter(files.values()))
            place = str(home.path if home.member or person in cut_short else home.path.parent)
            lost = "was lost where the archive is truncated" if person in cut_short else "is missing"
            windows = _undisturbed(person)
            sources = _face(files, windows, self.hog)
            if not sources and released & {table.lower() for table in _CLNF}:
                problems.append(Problem(person, place, f"every CLNF table {lost}", "face", "1"))
            if "audio" in released and "audio" not in files:
                problems.append(Problem(person, place, f"{person}_AUDIO.wav {lost}", "speech", "1"))
            try:
                if "transcript" not in files:
                    raise UnusableError(f"{person}_TRANSCRIPT.csv {lost}")
                sources |= _spoken(person, files, windows, self.turns == "all")
            except (UnusableError, OSError) as error:
                raise_if_machine_failed(error, place)
                path = files["transcript"].place if "transcript" in files else place
                problems.append(Problem(person, path, str(error), "text", "1"))
                if self.turns == "all":
                    sources |= _speech(files, windows, ())
                elif _speech(files, None, ()):
                    reason = f"the participant's turns cannot be told from the interviewer's: {error}"
                    problems.append(Problem(person, path, reason, "speech", "1"))
            problems += _remarks(person, sources, place)
            items.append(Item(person, sources, "1", "interview", "en", labels.people.get(person, {}), place))
        notes = ["DAIC-WOZ has no video: the face is its CLNF tables, so there is no pulse."]
        if self.turns == "all":
            notes.append(_ALL_TURNS)
        return _interview_corpus("daic-woz", tree, items, labels, problems, notes)


def _undisturbed(person: str) -> Spans | None:
    if person not in _INTERRUPTIONS:
        return None
    start, end = _INTERRUPTIONS[person]
    return (0.0, start), (end, OPEN_END)


def _face(files: Mapping[str, File], windows: Spans | None, hog: bool) -> dict[str, Source]:
    wanted = [table for table in ((*_CLNF, "hog") if hog else _CLNF) if table.lower() in files]
    tables = [files[table.lower()].source("clnf", options={"table": table}) for table in wanted]
    return {"face": replace(tables[0], spans=windows, companions=tuple(tables[1:]))} if tables else {}


def _spoken(person: str, files: Mapping[str, File], windows: Spans | None, everyone: bool) -> dict[str, Source]:
    timing = {"offset": _OFFSETS[person]} if person in _OFFSETS else {}
    whole = files["transcript"].source("transcript", spans=windows, options=timing)
    turns = read_turns(whole)
    pooled = [replace(turn, speaker="Participant") for turn in turns] if everyone else turns
    own, others = (within(spans, windows) for spans in speaker_spans(pooled, "Participant"))
    if not own:
        raise UnusableError("the participant's turns take no time")
    whose = {"everyone": True} if everyone else {"speaker": "Participant"}
    sources = {"text": replace(whole, options={**timing, **whose})}
    if any(turn.speaker.casefold() == "ellie" and turn.text for turn in turns):
        sources["text.interviewer"] = replace(whole, options={**timing, "speaker": "Ellie"})
    return sources | _speech(files, own, others)


def _speech(files: Mapping[str, File], own: Spans | None, others: Spans) -> dict[str, Source]:
    sources = {}
    if "audio" in files:
        sources["speech"] = files["audio"].source("audio", spans=own, others=others)
    if "covarep" in files:
        formants = (files["formant"].source("formant"),) if "formant" in files else ()
        sources["speech.covarep"] = files["covarep"].source("covarep", spans=own, others=others, companions=formants)
    return sources


def _remarks(person: str, sources: Mapping[str, Source], place: str) -> list[Problem]:
    """What was fixed, so that none of it happens silently."""
    remarks = []
    if person in _OFFSETS and "text" in sources:
        remarks.append(f"the transcript runs early, and is shifted by {_OFFSETS[person]:.1f} s")
    if person in _INTERRUPTIONS:
        remarks.append("the interruption from {:g} to {:g} s is cut out".format(*_INTERRUPTIONS[person]))
    if "text" in sources and "text.interviewer" not in sources:
        remarks.append("the transcript lacks the interviewer's turns")
    return [Problem(person, place, remark, excludes=False) for remark in remarks]


class ExtendedDaic(Reader):
    """Interviews whose speakers are not separated: audio, transcripts, OpenFace and eGeMAPS tables."""

    title = "E-DAIC"
    same_ids_as = "daic-woz"

    def recognises(self, tree: Tree) -> bool:
        own = re.compile(rf"{_TAR_ARCHIVE}|\d{{3}}_(Transcript\.csv|OpenFace2\.1\.0_.*|OpenSMILE2\.3\.0_.*)")
        return any(own.fullmatch(file.name) for file in tree.files)

    def read(self, tree: Tree) -> Corpus:
        found: dict[str, dict[str, Source]] = defaultdict(dict)
        for slot, (kind, name) in _SLOTS.items():
            for match, file in tree.matching(rf"(\d{{3}})_{re.escape(name)}"):
                found[match[1]].setdefault(slot, file.source(kind))
            for match, archive in tree.matching(_TAR_ARCHIVE):
                if archive.member is None and not is_quick(archive.path):  # too slow to list, but its names are known
                    found[match[1]].setdefault(slot, Source(kind, archive.path, f"{match[1]}_{name}"))
        released = {slot for sources in found.values() for slot in sources}
        labels, items, problems = _read_labels(tree, _EXTENDED_LABELS), [], []
        for person, sources in sorted(found.items()):
            home = next(iter(sources.values()))
            place = str(home.path if home.member or not home.path else home.path.parent)
            for slot in ("face", "speech", "text"):
                if slot in released and slot not in sources:
                    problems.append(Problem(person, place, f"{person}_{_SLOTS[slot][1]} is missing", slot, "1"))
            agent = "autonomous" if int(person) >= _FIRST_AUTONOMOUS else "human-driven"
            columns = {**labels.people.get(person, {}), "agent": agent}
            items.append(Item(person, sources, "1", "interview", "en", columns, place))
        notes = [
            "E-DAIC's files do not say who speaks. The diarizer finds the participant's turns in the audio. Without "
            "it, or without the audio, the interviewer's prompts are part of the speech and the text.",
            "E-DAIC has no video and no landmarks, so there is no pulse and no motion history.",
            "Its official test people all spoke with an autonomous agent, and most others with a human-driven one.",
        ]
        return _interview_corpus("e-daic", tree, items, labels, problems, notes)
