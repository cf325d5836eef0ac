"""The bytes of a source, and the hash of its content."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import IO, Any

import numpy as np
import xxhash

from trimodal.records import Source
from trimodal.store.cache import digest, remembered_for_file

_HASH_EVERY_TIME_BELOW = 2**20


@contextmanager
def open_source(source: Source) -> Iterator[IO[bytes]]:
    """A seekable, read-only binary stream of a file, an archive member or text in place."""
    if source.path is None:
        yield BytesIO(str(source.inline).encode())
        return
    with source.path.open("rb") as stream:
        yield stream


def content_digest(source: Source) -> str:
    """Equal for equal content, whatever the file is called."""
    if source.companions:
        return digest([_own_digest(source), *map(content_digest, source.companions)])
    return _own_digest(source)


def selection_key(source: Source) -> Any:
    """What, beside its content, determines how a source reads."""
    return [source.kind, source.spans, source.others, dict(source.options), *map(selection_key, source.companions)]


def _own_digest(source: Source) -> str:
    def read() -> str:
        with open_source(source) as stream:
            return hashlib.file_digest(stream, xxhash.xxh3_128).hexdigest()  # type: ignore[arg-type]

    if isinstance(source.inline, np.ndarray):
        return xxhash.xxh3_128_hexdigest(str(source.inline.shape).encode() + source.inline.tobytes())
    if source.path is None or source.path.stat().st_size < _HASH_EVERY_TIME_BELOW:
        return read()
    return remembered_for_file(source.path, ["digest", source.member], read)
