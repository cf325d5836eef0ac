"""What "the same recording" means, and who is linked by one. No label plays a part."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import TypeVar

import numpy as np

from trimodal.corpora.corpus import Corpus, Item
from trimodal.corpora.identity.matching import Pair, look_alikes, matching_pairs
from trimodal.corpora.identity.recordings import Recording, Workers, examined, recordings_of
from trimodal.corpora.identity.rows import Row, alike_rows, anybodys_rows
from trimodal.corpora.recordings import within
from trimodal.media.fingerprints.fingerprint import SCALES
from trimodal.records import OPEN_END, Source, Spans

T = TypeVar("T", bound=Hashable)

_WHOSE_PART = ("speaker", "channel", "follow", "recording")
"""The options of a source that say which part of a file is the participant's."""
_FEW_PEOPLE = 3
_STOCK_ANSWER_PROPORTION = 0.1
_ONE_SOUND_FROM_KEYS = 0.9


@dataclass(frozen=True, eq=False)
class Copies:
    recordings: Sequence[Recording] = ()
    """All that were compared."""
    groups: Sequence[Sequence[Recording]] = ()
    """Each holds the copies of one recording that several people have."""

    @cached_property
    def linked(self) -> list[list[str]]:
        """The sets of people who share a recording, directly or through others."""
        people = [[one.item.participant for one in group] for group in self.groups]
        return sorted(map(sorted, _connected((first, other) for first, *others in people for other in others)))

    @cached_property
    def counted_as(self) -> dict[str, str]:
        """For each of those people, the first of their set, who stands for it."""
        return {person: people[0] for people in self.linked for person in people}


def find_copies(corpus: Corpus, workers: Workers | None = None, people: Collection[str] | None = None) -> Copies:
    """The recordings that are filed under several of these people, by default of all."""
    return copies_among(recordings_of(corpus, workers, people), workers)


def find_copies_quickly(corpus: Corpus) -> Copies:
    """Without a look into large tar.gz archives."""
    return copies_among(recordings_of(corpus, quickly=True))


def duplicate_recordings(copies: Copies) -> list[list[tuple[Item, Source]]]:
    """Its groups, with each file of an item once."""
    groups = copies.groups
    filed = [list({(one.item, one.source.place): (one.item, one.source) for one in group}.values()) for group in groups]
    return list({frozenset((item, source.place) for item, source in group): group for group in filed}.values())


def copies_among(recordings: Sequence[Recording], workers: Workers | None = None) -> Copies:
    """Two recordings are the same if they have one content and their spans mostly overlap, or if the fingerprint of
    one covers most of the other's own signal. Two speakers of one conversation are not.
    """
    recordings = _with_movement(_without_anybodys_rows(recordings), workers or Workers())
    pairs = [*_same_content(recordings), *_same_signal(recordings), *_same_row(recordings)]
    same = (pair for pair in pairs if not _two_speakers(recordings[pair[0]], recordings[pair[1]]))
    groups = [[recordings[at] for at in sorted(members)] for members in sorted(_connected(same), key=min)]
    groups = [group for group in groups if len(_people(group)) > 1]
    shared = {one for group in groups for one in group}
    with_own = {(one.item.participant, one.slot) for one in recordings if one not in shared}
    cohort = {slot: _people(one for one in recordings if one.slot == slot) for slot in {one.slot for one in shared}}
    return Copies(recordings, [group for group in groups if not _is_nobodys(group, cohort[group[0].slot], with_own)])


def _sampled_rows(recordings: Sequence[Recording]) -> Iterator[tuple[list[int], list[Row]]]:
    """For each slot, the positions of its ready features, and their sampled rows."""
    by_slot: dict[str, dict[int, Row]] = defaultdict(dict)
    for at, one in enumerate(recordings):
        if one.row:
            by_slot[one.slot][at] = one.row
    return ((list(rows), list(rows.values())) for rows in by_slot.values())


def _without_anybodys_rows(recordings: Sequence[Recording]) -> list[Recording]:
    dropped = {at for members, rows in _sampled_rows(recordings) for at in compress(members, anybodys_rows(rows))}
    return [one for at, one in enumerate(recordings) if at not in dropped]


def _same_row(recordings: Sequence[Recording]) -> Iterator[Pair]:
    for members, rows in _sampled_rows(recordings):
        yield from ((members[first], members[second]) for first, second in alike_rows(rows))


def _with_movement(recordings: Sequence[Recording], workers: Workers) -> list[Recording]:
    """Decoding a video whole is slow, so only those that look like somebody else's get a fingerprint."""
    wanted = [
        recordings[at] for at in look_alikes(recordings) if recordings[at].source.path and not recordings[at].load
    ]
    found = {one.source: one for one in examined(wanted, workers)}
    return [
        replace(found[one.source], item=one.item) if one.stills is not None and one.source in found else one
        for one in recordings
    ]


def _same_content(recordings: Sequence[Recording]) -> Iterator[Pair]:
    """People may share one long file, each with a stretch of their own."""
    by_content = defaultdict(list)
    for at, one in enumerate(recordings):
        if one.content:
            by_content[one.slot, one.content].append(at)
    for group in (group for group in by_content.values() if len(group) > 1):
        distinct: dict[str, int] = {}
        for at in group:
            source, voice = recordings[at].source, _voice(recordings[at])
            selection = [(one.spans, [one.options.get(name) for name in _WHOSE_PART]) for one in (source, voice) if one]
            if (first := distinct.setdefault(repr(selection), at)) != at:
                yield first, at
        timed = sorted((recordings[at].source.spans or ((0.0, OPEN_END),), at) for at in distinct.values())
        for position, (spans, first) in enumerate(timed):
            for other_spans, second in timed[position + 1 :]:
                if other_spans[0][0] >= spans[-1][1]:
                    break
                if _mostly_overlap(spans, other_spans):
                    yield first, second


def _same_signal(recordings: Sequence[Recording]) -> Iterator[Pair]:
    by_family = defaultdict(list)
    for at, one in enumerate(recordings):
        if one.family and len(one.keys):
            by_family[one.slot, one.family].append(at)
    for (_, family), members in by_family.items():
        for first, second in matching_pairs([recordings[at] for at in members], SCALES[family]):
            yield members[first], members[second]


def _mostly_overlap(first: Spans, second: Spans) -> bool:
    def seconds(spans: Spans) -> float:
        return sum(end - start for start, end in spans)

    return 2 * seconds(within(first, second)) > min(seconds(first), seconds(second))


def _voice(recording: Recording) -> Source | None:
    """Among several faces, the participant's is found by when they speak."""
    return recording.item.sources.get("speech") if recording.slot == "face" else None


def _two_speakers(first: Recording, second: Recording) -> bool:
    if _name_other_parts(first.source, second.source):
        return not _one_sound_on_two_channels(first, second)
    voice, other = _voice(first), _voice(second)
    if voice is None or other is None:
        return False
    take_turns = voice.others and other.others and not _mostly_overlap(voice.spans or (), other.spans or ())
    return bool(take_turns) or _name_other_parts(voice, other)


def _one_sound_on_two_channels(first: Recording, second: Recording) -> bool:
    """As when a mono recording was saved as stereo."""
    if first.family != "audio" or first.source.options.get("channel") == second.source.options.get("channel"):
        return False
    return bool(np.isin(first.keys, second.keys).sum() > _ONE_SOUND_FROM_KEYS * len(first.keys))


def _name_other_parts(first: Source, second: Source) -> bool:
    return any(
        first.options[name] != second.options[name]
        for name in first.options.keys() & second.options.keys() & {*_WHOSE_PART}
    )


def _is_nobodys(group: Sequence[Recording], cohort: set[str], with_own: set[tuple[str, str]]) -> bool:
    """Whether it is a text that many say, or a prompt that everybody has beside recordings of their own."""
    people, slot = _people(group), group[0].slot
    if len(people) <= _FEW_PEOPLE:
        return False
    if slot == "text":
        return len(people) > _STOCK_ANSWER_PROPORTION * len(cohort)
    return people == cohort and 2 * sum((person, slot) in with_own for person in people) > len(people)


def _people(recordings: Iterable[Recording]) -> set[str]:
    return {one.item.participant for one in recordings}


def _connected(pairs: Iterable[tuple[T, T]]) -> list[set[T]]:
    sets: dict[T, set[T]] = {}
    for first, second in pairs:
        smaller, larger = sorted((sets.setdefault(first, {first}), sets.setdefault(second, {second})), key=len)
        if smaller is not larger:
            larger |= smaller
            sets.update(dict.fromkeys(smaller, larger))
    return list({id(members): members for members in sets.values()}.values())
