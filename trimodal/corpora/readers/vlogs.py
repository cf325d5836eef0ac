"""D-Vlog and LMVD: ready features of videos that people posted."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from trimodal.corpora.columns import sex_in_words
from trimodal.corpora.corpus import Corpus, Item, Problem
from trimodal.corpora.readers.base import Reader, lone_number, merged, partition_of, partitioned, records, unmatched
from trimodal.corpora.tree import Tree
from trimodal.learning.target import TargetSettings
from trimodal.records import Source

_DVLOG_NAMES = {"index": "participant", "label": "label", "gender": "sex", "fold": "partition"}
_LMVD_LABEL = r"(\d+)_Depression\.csv"
_NO_PERSON = "{} does not say whose each video is. Each counts as a person, so one person may be trained on and tested."
_TARGET = TargetSettings(column="label", instrument="Annotation of the video, not a diagnosis or a questionnaire")


class DVlog(Reader):
    """Acoustic and visual features, a row a second."""

    title = "D-Vlog"

    def recognises(self, tree: Tree) -> bool:
        return tree.holds(r"\d+_acoustic\.npy")

    def read(self, tree: Tree) -> Corpus:
        found: dict[str, dict[str, Source]] = defaultdict(dict)
        for match, file in tree.matching(r"(\d+)_(acoustic|visual)\.npy"):
            face = match[2].lower() == "visual"
            source = file.source("features", options={"rows_per_second": 1, "zero_rows_are_absent": face})
            found[match[1]].setdefault("face" if face else "speech", source)
        sheet = tree.first(r"labels\.csv")
        people, problems = merged(
            [(sheet, records(sheet.table(_DVLOG_NAMES), sheet.place, _DVLOG_NAMES))] if sheet else [], "label"
        )
        for record in people.values():
            record["sex"] = sex_in_words(str(record.get("sex", "")))
        place = str(tree.root)
        items = [Item(vlog, found[vlog], "1", "vlog", "en", people.get(vlog, {}), place) for vlog in sorted(found)]
        problems += [*_absent(items), *unmatched(items, people, "label", place)]
        assigned = ((vlog, partition_of([str(record.get("partition"))])) for vlog, record in people.items())
        split = partitioned("d-vlog", assigned, "the fold column of labels.csv")
        return Corpus(items, target=_TARGET, split=split, problems=problems, notes=[_NO_PERSON.format("D-Vlog")])


class Lmvd(Reader):
    """OpenFace tables and audio features."""

    title = "LMVD"

    def recognises(self, tree: Tree) -> bool:
        return tree.holds(_LMVD_LABEL) or bool(_lmvd_sources(tree))

    def read(self, tree: Tree) -> Corpus:
        """Ids are padded to three digits or to four, so files are matched by number."""
        problems: list[Problem] = []
        files = {int(match[1]): (match[1], file) for match, file in tree.matching(_LMVD_LABEL)[::-1]}
        items, place = [], str(tree.root)
        for number, sources in sorted(_lmvd_sources(tree).items()):
            vlog, file = files.get(number, (f"{number:03}" if number <= 601 else f"{number:04}", None))
            label = lone_number(file, vlog, range(2), problems) if file else None
            items.append(Item(vlog, sources, "1", "vlog", "zh", {"label": label}, place))
        problems += [*_absent(items), *unmatched(items, [vlog for vlog, _ in files.values()], "label", place)]
        return Corpus(items, target=_TARGET, problems=problems, notes=[_NO_PERSON.format("LMVD")])


def _lmvd_sources(tree: Tree) -> Mapping[int, Mapping[str, Source]]:
    found: dict[int, dict[str, Source]] = defaultdict(dict)
    for folder, suffix, slot, kind in (("video", "csv", "face", "openface"), ("audio", "npy", "speech", "features")):
        for match, file in tree.matching(rf"(\d+)\.{suffix}"):
            if any(name.lower().startswith(f"{folder}_feature") for name in file.folders):
                found[int(match[1])].setdefault(slot, file.source(kind))
    return found


def _absent(items: Sequence[Item]) -> Iterator[Problem]:
    released = {slot for item in items for slot in item.sources}
    for item in items:
        for slot in sorted(released.difference(item.sources)):
            yield item.problem(f"the file of {slot} features is missing", slot)
