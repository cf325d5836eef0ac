"""The bytes of a source, and the hash of its content."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader, BytesIO, FileIO
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO, Any

import numpy as np
import xxhash

from trimodal.cache.disk import cache_folder, digest, remembered_for_file, stream_digest
from trimodal.media.archives import member_digest, open_member, packed_range
from trimodal.records import Source

HASH_EVERY_TIME_BELOW = 2**20
_BLOCK_BYTES = 2**20


@contextmanager
def open_source(source: Source) -> Iterator[IO[bytes]]:
    """A seekable, read-only binary stream of a file, an archive member or text in place."""
    if source.path is None:
        yield BytesIO(str(source.inline).encode())
        return
    with open_member(source.path, source.member) if source.member else _open_file(source.path) as stream:
        yield stream


class _WatchedFile(FileIO):
    """C libraries that read through a callback take a failed read for the end of the file, and call it truncated."""

    error: OSError | None = None

    def readinto(self, buffer: Any) -> int | None:
        try:
            return super().readinto(buffer)
        except OSError as error:
            self.error = error
            raise


@contextmanager
def _open_file(path: Path) -> Iterator[IO[bytes]]:
    with BufferedReader(file := _WatchedFile(os.fspath(path))) as stream:
        try:
            yield stream
        finally:
            if file.error:
                raise file.error from None


@contextmanager
def local_path(source: Source) -> Iterator[Path]:
    """A real file, for a library that needs one. A member is unpacked for the while, with its companions beside it."""
    if source.path is not None and source.member is None:
        yield source.path
        return
    with TemporaryDirectory(dir=cache_folder("unpacked")) as folder:
        files = [Path(folder, file_name(part) or "text.txt") for part in (source, *source.companions)]
        for part, file in zip((source, *source.companions), files, strict=True):
            with open_source(part) as stream, file.open("wb") as copy:
                shutil.copyfileobj(stream, copy)
        yield files[0]


def file_name(source: Source) -> str:
    """The name of the file or member, without its folders."""
    return PurePosixPath(source.member).name if source.member else source.path.name if source.path else ""


def content_digest(source: Source) -> str:
    """Equal for equal content, whatever the file is called."""
    if source.companions:
        return digest([_own_digest(source), *map(content_digest, source.companions)])
    return _own_digest(source)


def packing_digests(source: Source) -> list[str]:
    """Hashes of its members' compressed bytes. `content_digest` trusts a checksum, which later damage leaves alone."""
    return [
        _packed_digest(part.path, part.member) for part in (source, *source.companions) if part.path and part.member
    ]


def naming_key(source: Source) -> list[str]:
    """As much of its name as bears on how it is read: the extension, or every name where files refer to each other."""
    if source.companions:
        return [file_name(part) for part in (source, *source.companions)]
    return PurePosixPath(file_name(source)).suffixes[-2:]


def selection_key(source: Source) -> Any:
    """What, beside its content, determines how a source reads."""
    return [source.kind, source.spans, source.others, dict(source.options), *map(selection_key, source.companions)]


def _own_digest(source: Source) -> str:
    def read() -> str:
        with open_source(source) as stream:
            return stream_digest(stream)

    if isinstance(source.inline, np.ndarray):
        return xxhash.xxh3_128_hexdigest(str(source.inline.shape).encode() + source.inline.tobytes())
    if source.path and source.member:
        return member_digest(source.path, source.member)
    if source.path is None or source.path.stat().st_size < HASH_EVERY_TIME_BELOW:
        return read()
    return remembered_for_file(source.path, "digest", read)


def _packed_digest(archive: Path, member: str) -> str:
    offset, length = packed_range(archive, member)

    def read() -> str:
        hashed = xxhash.xxh3_128()
        with archive.open("rb") as file:
            file.seek(offset)
            for done in range(0, length, _BLOCK_BYTES):
                hashed.update(file.read(min(_BLOCK_BYTES, length - done)))
        return hashed.hexdigest()

    return read() if length < HASH_EVERY_TIME_BELOW else remembered_for_file(archive, ["packed", offset, length], read)
