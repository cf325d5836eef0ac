"""Reading inside zip and tar.gz archives, without unpacking them."""

import gzip
import hashlib
import io
import lzma
import struct
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

import xxhash
from isal import igzip

from trimodal.errors import UnusableError
from trimodal.media.zips import CHUNK_BYTES, InflateError, check_expansion, zip_chunks, zip_index

_QUICK_TAR_BYTES = 16 * 2**20
_HEAD_BYTES = 2**17
_DAMAGE: tuple[type[Exception], ...] = (
    EOFError,
    tarfile.TarError,
    zipfile.BadZipFile,
    gzip.BadGzipFile,
    InflateError,
    lzma.LZMAError,
    struct.error,
)


def is_tar(path: Path) -> bool:
    return path.name.lower().endswith((".tar.gz", ".tgz"))


def is_quick(archive: Path) -> bool:
    """Whether its members can be reached at once. A tar.gz has no index: all that comes before must be inflated."""
    return not is_tar(archive) or archive.stat().st_size <= _QUICK_TAR_BYTES


def members(archive: Path) -> tuple[list[str], bool]:
    """The names of the files that can be read, and whether the archive is whole."""
    index, whole = _tar_digests(archive) if is_tar(archive) else zip_index(archive)
    return list(index), whole


def member_digest(archive: Path, name: str) -> str:
    """A hash of a member's content, which inflates little of a large archive."""
    if not is_tar(archive):
        member = _zip_member(archive, name)
        with open_member(archive, name) as stream:
            return xxhash.xxh3_128_hexdigest(struct.pack("<QI", member.file_size, member.CRC) + stream.read(2**14))
    if is_quick(archive) and (known := _tar_digests(archive)[0].get(name)):
        return known
    with archive.open("rb") as file:  # gzip ends with the checksum and the length of all that it holds
        head = file.read(_HEAD_BYTES)
        size = file.seek(-min(len(head), _HEAD_BYTES), io.SEEK_END)
        return xxhash.xxh3_128_hexdigest(f"{name} {size}".encode(errors="replace") + head + file.read())


@contextmanager
def open_member(archive: Path, name: str) -> Iterator[IO[bytes]]:
    """A seekable stream. Damage ends the stream early, and raises `UnusableError` on leaving the block."""
    with ExitStack() as stack:
        if is_tar(archive):
            member = _tar_member(stack.enter_context(igzip.open(archive)), archive, name)
        else:
            info = _zip_member(archive, name)
            check_expansion(info.file_size, info.compress_size)
            member = _Member(info.file_size, partial(zip_chunks, stack.enter_context(archive.open("rb")), info))
        try:
            yield io.BufferedReader(member)
            member.verify()
        finally:
            if member.degradation:
                raise member.degradation from None


class _Member(io.RawIOBase):
    """Seeking is free, and the start is kept: decoders look at a header and the length before they read on."""

    def __init__(self, size: int, restart: Callable[[], Iterator[bytes]]) -> None:
        self.degradation: UnusableError | OSError | None = None
        self._size, self._restart, self._chunks = size, restart, restart()
        self._position = self._inflated = 0
        self._head = self._chunk = b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        if self._position < len(self._head):
            ahead = memoryview(self._head)[self._position :]
        else:
            self._reach(self._position)
            ahead = memoryview(b"" if self.degradation else self._chunk)[self._position - self._inflated :]
        count = min(len(buffer), len(ahead))
        buffer[:count] = ahead[:count]
        self._position += count
        return count

    def verify(self) -> None:
        """The checksum comes last, so a reader that took most of the content is taken to the end."""
        if 2 * self._inflated > self._size:
            self._reach(self._size - 1)

    def _reach(self, position: int) -> None:
        """Make the chunk that holds this position the current one. It never raises, since C code calls it."""
        try:
            if position < self._inflated - len(self._chunk):
                self._chunks, self._inflated, self._chunk = self._restart(), 0, b""
            while position >= self._inflated and not self.degradation:
                self._chunk = next(self._chunks, b"")
                if not self._chunk:
                    raise EOFError
                if self._inflated == len(self._head) < _HEAD_BYTES:
                    self._head += self._chunk
                self._inflated += len(self._chunk)
        except UnusableError as error:
            self.degradation = error
        except NotImplementedError:
            self.degradation = UnusableError("its archive uses a compression that cannot be read; unpack it first")
        except _DAMAGE:
            self.degradation = UnusableError("its archive is damaged or cut short inside it; download it again")
        except OSError as error:
            self.degradation = error


def _zip_member(archive: Path, name: str) -> zipfile.ZipInfo:
    index, whole = zip_index(archive)
    if name not in index:
        raise _absent(whole)
    return index[name]


def _absent(whole: bool) -> UnusableError:
    return UnusableError("it is not in its archive" if whole else "its archive is damaged or cut short before it")


def _tar_files(inflated: IO[bytes], archive: Path) -> Iterator[tuple[tarfile.TarInfo, IO[bytes]]]:
    packed = archive.stat().st_size
    with tarfile.open(fileobj=inflated, mode="r:") as tar:
        for info in tar:
            check_expansion(info.offset_data + info.size, packed)
            if info.isreg() and (content := tar.extractfile(info)):
                yield info, content


def _tar_member(inflated: IO[bytes], archive: Path, name: str) -> _Member:
    """A name without a folder stands for the file of that name in any folder, whatever its case."""

    def restart(content: IO[bytes]) -> Iterator[bytes]:
        content.seek(0)
        yield from iter(partial(content.read, CHUNK_BYTES), b"")

    try:
        for info, content in _tar_files(inflated, archive):
            if name == info.name or name.lower() == PurePosixPath(info.name).name.lower():
                return _Member(info.size, partial(restart, content))
    except _DAMAGE:
        raise _absent(whole=False) from None
    raise _absent(whole=True)


def _tar_digests(archive: Path) -> tuple[dict[str, str], bool]:
    status = archive.stat()
    return _digest_all(archive, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=1024)
def _digest_all(archive: Path, _size: int, _changed: int) -> tuple[dict[str, str], bool]:
    digests = {}
    try:
        with igzip.open(archive) as inflated:
            for info, content in _tar_files(inflated, archive):
                digests[info.name] = hashlib.file_digest(content, xxhash.xxh3_128).hexdigest()  # type: ignore[call-overload]
            inflated.read(CHUNK_BYTES)  # past the padding, to the checksum
    except (gzip.BadGzipFile, UnusableError):  # a wrong checksum, or too great an expansion: no file is trusted
        return {}, False
    except _DAMAGE:
        return digests, False
    return digests, True
