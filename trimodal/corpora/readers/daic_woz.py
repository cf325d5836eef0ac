"""DAIC-WOZ, unpacked or in its zips."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from trimodal.corpora.corpus import Corpus, Item, Problem
from trimodal.corpora.readers.base import Reader
from trimodal.corpora.readers.phq import interview_corpus, read_labels
from trimodal.corpora.recordings import OPEN_END, within
from trimodal.corpora.tree import File, Tree
from trimodal.errors import UnusableError
from trimodal.media.text.turns import read_turns, speaker_spans
from trimodal.records import Source, Spans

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


class DaicWoz(Reader):
    """Interviews with Ellie: audio, transcripts, CLNF and COVAREP tables, and PHQ-8 scores."""

    title = "DAIC-WOZ"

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
        labels, items, problems = read_labels(tree, _LABELS), [], []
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
        return interview_corpus("daic-woz", tree, items, labels, problems, notes)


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
    """What was put right, so that nothing is fixed silently."""
    remarks = []
    if person in _OFFSETS and "text" in sources:
        remarks.append(f"the transcript runs early, and is shifted by {_OFFSETS[person]:.1f} s")
    if person in _INTERRUPTIONS:
        remarks.append("the interruption from {:g} to {:g} s is cut out".format(*_INTERRUPTIONS[person]))
    if "text" in sources and "text.interviewer" not in sources:
        remarks.append("the transcript lacks the interviewer's turns")
    return [Problem(person, place, remark, excludes=False) for remark in remarks]
