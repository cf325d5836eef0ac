"""Finding the same recording under two people."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

from trimodal.corpora.corpus import Corpus, Item
from trimodal.corpora.spans import OPEN_END, within
from trimodal.errors import UnusableError
from trimodal.media.archives import is_quick
from trimodal.media.sources import content_digest, open_source
from trimodal.records import Source, Spans

Filed = tuple[Item, Source]

_GLIMPSE_BYTES = 2**12
_SHORT_TRANSCRIPT_BYTES = 2**9


def duplicate_recordings(corpus: Corpus) -> list[list[Filed]]:
    """Groups of equal content, whatever the files are called, each filed under more than one person."""
    alike: dict[Any, dict[Any, Filed]] = defaultdict(dict)
    for item in corpus.items:
        for slot, source in item.sources.items():
            # People can say the same, so plain text and a few timed lines do not count.
            if "." not in slot and source.kind != "text" and source.path and opens_quickly(source):
                with suppress(OSError, UnusableError), open_source(source) as stream:
                    glimpse = hash(stream.read(_GLIMPSE_BYTES)), stream.seek(0, 2)
                    if glimpse[1] > (_SHORT_TRANSCRIPT_BYTES if source.kind == "transcript" else 0):
                        alike[glimpse][item, source.place] = item, source
    same: dict[str, list[Filed]] = defaultdict(list)
    for group in alike.values():
        if len({item.participant for item, _ in group.values()}) > 1:  # only these are hashed in full
            for item, source in group.values():
                with suppress(OSError, UnusableError):
                    same[content_digest(source)].append((item, source))
    shared = ([one for one in group if any(_clash(one, other) for other in group)] for group in same.values())
    return [group for group in shared if group]


def opens_quickly(source: Source) -> bool:
    return source.path is None or source.member is None or is_quick(source.path)


def _clash(one: Filed, other: Filed) -> bool:
    """Two people may share a conversation, or have a stretch each of one long file."""
    if one[0].participant == other[0].participant or one[1].options.get("speaker") != other[1].options.get("speaker"):
        return False
    first, second = (source.spans or ((0.0, OPEN_END),) for _, source in (one, other))
    return 2 * _seconds(within(first, second)) > min(_seconds(first), _seconds(second))


def _seconds(spans: Spans) -> float:
    return sum(end - start for start, end in spans)
