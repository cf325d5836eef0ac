"""E-DAIC, in folders or in its tar.gz archives."""

import re
from collections import defaultdict

from trimodal.corpora.corpus import Corpus, Item, Problem
from trimodal.corpora.readers.base import Reader
from trimodal.corpora.readers.phq import interview_corpus, read_labels
from trimodal.corpora.tree import Tree
from trimodal.media.archives import is_quick
from trimodal.records import Source

_SLOTS = {
    "face": ("openface", "OpenFace2.1.0_Pose_gaze_AUs.csv"),
    "speech": ("audio", "AUDIO.wav"),
    "speech.egemaps": ("egemaps", "OpenSMILE2.3.0_egemaps.csv"),
    "text": ("transcript", "Transcript.csv"),
}
_ARCHIVE = r"(\d{3})_P.*\.(?:tar\.gz|tgz)"
_LABELS = [
    *(rf"{partition}_split\.csv" for partition in ("train", "dev", "test")),
    *(r"metadata_mapped\.csv", r"detailed_la(?:bles|bels)\.csv", r"Detailed_PHQ8_Labels\.csv"),
]
_FIRST_AUTONOMOUS = 600


class ExtendedDaic(Reader):
    """Interviews whose speakers are not separated: audio, transcripts, OpenFace and eGeMAPS tables."""

    title = "E-DAIC"
    same_ids_as = "daic-woz"

    def recognises(self, tree: Tree) -> bool:
        own = re.compile(rf"{_ARCHIVE}|\d{{3}}_(Transcript\.csv|OpenFace2\.1\.0_.*|OpenSMILE2\.3\.0_.*)")
        return any(own.fullmatch(file.name) for file in tree.files)

    def read(self, tree: Tree) -> Corpus:
        found: dict[str, dict[str, Source]] = defaultdict(dict)
        for slot, (kind, name) in _SLOTS.items():
            for match, file in tree.matching(rf"(\d{{3}})_{re.escape(name)}"):
                found[match[1]].setdefault(slot, file.source(kind))
            for match, archive in tree.matching(_ARCHIVE):
                if archive.member is None and not is_quick(archive.path):  # too slow to list, but its names are known
                    found[match[1]].setdefault(slot, Source(kind, archive.path, f"{match[1]}_{name}"))
        released = {slot for sources in found.values() for slot in sources}
        labels, items, problems = read_labels(tree, _LABELS), [], []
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
            "E-DAIC's speakers are not separated: the interviewer's prompts are part of the speech and the text.",
            "E-DAIC has no video and no landmarks, so there is no pulse and no motion history.",
            "Its official test people all spoke with an autonomous agent, and most others with a human-driven one.",
        ]
        return interview_corpus("e-daic", tree, items, labels, problems, notes)
