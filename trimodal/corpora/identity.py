"""Whether two sources are one recording. For ids, `splits.split.id_key` says."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from trimodal.cache.disk import digest, remembered_for_file
from trimodal.corpora.corpus import Corpus, Item
from trimodal.corpora.recordings import OPEN_END, within
from trimodal.errors import UnusableError
from trimodal.media.archives import is_quick
from trimodal.media.sources import content_digest, open_source
from trimodal.records import Source, Spans

Filed = tuple[Item, Source]
GUESSABLE_BELOW_BYTES = 128
_HASH_EVERY_TIME_BELOW = 2**20
_PREFIX_BYTES = 2**12
_SHORT_TRANSCRIPT_BYTES = 2**9
_PERSONAL_FROM_VALUES = 8


def recording_digest(source: Source, content: str) -> str:
    """A hash of a source's content and of the part that is taken from it. Runs store these, so it must not change."""
    return digest([content, source.spans, source.options])


def is_personal(source: Source) -> bool:
    """Whether two people cannot have it by chance, as they can a sentence or a few numbers."""
    if isinstance(source.inline, np.ndarray):
        return len(np.unique(source.inline)) >= _PERSONAL_FROM_VALUES
    return source.kind != "text"


def duplicate_recordings(corpus: Corpus) -> list[list[Filed]]:
    """Groups of copies, whatever the files are called. Only files that begin alike are hashed in full."""
    alike: dict[Any, dict[Any, Filed]] = defaultdict(dict)
    for item in corpus.items:
        for slot, source in item.sources.items():
            if "." not in slot and source.path and is_personal(source) and opens_quickly(source):
                with suppress(OSError, UnusableError), open_source(source) as stream:
                    if prefix := stream.read(_PREFIX_BYTES):
                        alike[hash(prefix), stream.seek(0, 2)][item, source.place] = item, source
    by_content: dict[str, list[Filed]] = defaultdict(list)
    for group in alike.values():
        if len({item.participant for item, _ in group.values()}) > 1:
            for item, source in group.values():
                with suppress(OSError, UnusableError):
                    by_content[content_digest(source)].append((item, source))
    return [copies for group in by_content.values() if (copies := copies_among(group))]


def copies_among(equal_content: Sequence[Filed]) -> list[Filed]:
    """Those sources of one content that are also filed under another person."""
    source = equal_content[0][1]
    if len({item.participant for item, _ in equal_content}) < 2 or not (source.path and is_personal(source)):
        return []
    if source.kind == "transcript":  # people can say the same few lines
        with open_source(source) as stream:
            if len(stream.read(_PREFIX_BYTES)) <= _SHORT_TRANSCRIPT_BYTES:
                return []
    copied = {at for pair in _overlapping(equal_content) for at in pair}
    return [equal_content[at] for at in sorted(copied)]


def opens_quickly(source: Source) -> bool:
    return source.path is None or source.member is None or is_quick(source.path)


def _overlapping(filed: Sequence[Filed]) -> Iterator[tuple[int, int]]:
    """Pairs of two people that cover mostly the same time. People may share a conversation, or one long file."""
    spans = [source.spans or ((0.0, OPEN_END),) for _, source in filed]
    by_start = sorted(range(len(filed)), key=lambda at: spans[at][0])
    for position, first in enumerate(by_start):
        for second in by_start[position + 1 :]:
            if spans[second][0][0] >= spans[first][-1][1]:
                break
            (item, source), (other_item, other) = filed[first], filed[second]
            if item.participant == other_item.participant:
                continue
            if source.options.get("speaker") != other.options.get("speaker"):
                continue
            if 2 * _seconds(within(spans[first], spans[second])) > min(map(_seconds, (spans[first], spans[second]))):
                yield first, second


def _seconds(spans: Spans) -> float:
    return sum(end - start for start, end in spans)


def checksum_key(source: Source) -> str | None:
    """What stands for a recording in a published split; None if it is unreadable, or short enough to guess.

    It is a SHA-256 of the recording's own bytes, and not the cache's hash: it is the same for a file and for the member
    of an archive, it outlasts the cache's format, and nothing else that trimodal writes gives it away.
    """
    try:
        checksums, sizes = zip(*map(_checksum_and_size, (source, *source.companions)), strict=True)
    except (OSError, UnusableError):
        return None
    return short_hash(sorted(checksums)) if sum(sizes) >= GUESSABLE_BELOW_BYTES else None


def short_hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(["trimodal split key", value]).encode()).hexdigest()[:32]


def _checksum_and_size(source: Source) -> tuple[str, int]:
    def read() -> tuple[str, int]:
        with open_source(source) as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest(), stream.seek(0, 2)  # type: ignore[call-overload]

    if isinstance(source.inline, np.ndarray):
        content = source.inline.astype("<f8").tobytes()
        return hashlib.sha256(content).hexdigest(), len(content)
    if source.path is None or source.path.stat().st_size < _HASH_EVERY_TIME_BELOW:
        return read()
    return remembered_for_file(source.path, ["sha256", source.member], read)
