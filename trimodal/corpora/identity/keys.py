"""The hashes of a recording that runs and published splits store. None of them may ever change."""

import hashlib
import json
from typing import Any

import numpy as np

from trimodal.cache.disk import digest, remembered_for_file
from trimodal.errors import UnusableError
from trimodal.media.sources import HASH_EVERY_TIME_BELOW, open_source
from trimodal.records import Source

GUESSABLE_BELOW_BYTES = 128


def recording_digest(source: Source, content: str) -> str:
    """A hash of a source's content and of the part that is taken from it."""
    return digest([content, source.spans, source.options])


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
    if source.path is None or source.path.stat().st_size < HASH_EVERY_TIME_BELOW:
        return read()
    return remembered_for_file(source.path, ["sha256", source.member], read)
