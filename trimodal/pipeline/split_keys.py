"""People keyed by a checksum of one of their recordings, which only holders of the data can resolve.

A key is a SHA-256 of the recording's own bytes, and not the cache's hash: it is the same for a file and for the member
of an archive, it outlasts the cache's format, and nothing else that trimodal writes gives it away.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from trimodal.cache.disk import remembered_for_file
from trimodal.corpora.corpus import Corpus
from trimodal.errors import UnusableError, UserError
from trimodal.media.sources import open_source
from trimodal.records import Source
from trimodal.splits.split import Split, some
from trimodal.terminal import progress

_SLOTS = ("speech", "eeg", "face", "text")
"""In order of preference: transcripts are the likeliest to be corrected or saved anew."""
_GUESSABLE_BELOW_BYTES = 128
_CHUNK_BYTES = 2**20


def keys_of(participants: Iterable[str], corpus: Corpus) -> dict[str, str]:
    """For each person, the key of a recording that is theirs alone."""
    people, keys = set(participants), dict[str, str]()
    for owners in _owners_by_slot(corpus):
        keys = {owner: key for key, owner in sorted(owners.items())} | keys
        if people <= keys.keys():
            return keys
    raise UserError(
        f"Participants {some(people - keys.keys())} have no recording in the data that is theirs alone and at least "
        f"{_GUESSABLE_BELOW_BYTES} bytes long, so no checksum can stand for them. Add their recordings, or publish ids."
    )


def resolve_keys(split: Split, corpus: Corpus) -> Split:
    """The split in the ids of this corpus. A key that fits nobody stays, as a person whom the data lack."""
    keys, people = set(split.participants), dict[str, str]()
    for owners in _owners_by_slot(corpus):
        people |= {key: owner for key, owner in owners.items() if key in keys}
        if len(people) == len(keys):
            break
    if not people:
        raise UserError(
            f"Split '{split.name}' knows people by checksums of their recordings, and none fits these data. "
            "Use the corpus that it was made from, with its files as released: converted copies have other checksums."
        )
    return split.renamed(people, "id")


def _owners_by_slot(corpus: Corpus) -> Iterator[dict[str, str]]:
    """For one modality after another, so that no more is read than needed: the keys that have exactly one owner."""
    for slot in _SLOTS:
        items = [item for item in corpus.items if slot in item.sources]
        holders: dict[str, dict[str, list[Source]]] = {}
        for item in progress(items, len(items), f"Checksums of {slot}"):
            if key := _key(item.sources[slot]):
                holders.setdefault(key, {}).setdefault(item.participant, []).append(item.sources[slot])
        owners = {key: next(iter(held)) for key, held in holders.items() if len(held) == 1}
        yield owners | _by_span({key: held for key, held in holders.items() if len(held) > 1})


def _by_span(shared: dict[str, dict[str, list[Source]]]) -> dict[str, str]:
    """People who share a file are told apart by their spans of it."""
    holders: dict[str, set[str]] = {}
    for key, held in shared.items():
        for person, sources in held.items():
            for source in sources:
                milliseconds = [[round(1000 * time) for time in span] for span in source.spans or ()]
                holders.setdefault(_short_hash([key, milliseconds]), set()).add(person)
    return {key: people.pop() for key, people in holders.items() if len(people) == 1}


def _key(source: Source) -> str | None:
    """None for a recording that is unreadable, or short enough to guess."""
    try:
        checksums, sizes = zip(*map(_checksum_and_size, (source, *source.companions)), strict=True)
    except (OSError, UnusableError):
        return None
    return _short_hash(sorted(checksums)) if sum(sizes) >= _GUESSABLE_BELOW_BYTES else None


def _short_hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(["trimodal split key", value]).encode()).hexdigest()[:32]


def _checksum_and_size(source: Source) -> tuple[str, int]:
    def read() -> tuple[str, int]:
        checksum, size = hashlib.sha256(), 0
        with open_source(source) as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                checksum.update(chunk)
                size += len(chunk)
        return checksum.hexdigest(), size

    if isinstance(source.inline, np.ndarray):
        content = source.inline.astype("<f8").tobytes()
        return hashlib.sha256(content).hexdigest(), len(content)
    if source.path is None or source.path.stat().st_size < _CHUNK_BYTES:
        return read()
    return remembered_for_file(source.path, ["sha256", source.member], read)
