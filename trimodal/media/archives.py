"""Reading inside zip and tar.gz archives without unpacking them, even where their end is lost."""

import gzip
import io
import lzma
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

import xxhash

from trimodal.cache.disk import stream_digest
from trimodal.errors import UnusableError
from trimodal.files import file_state
from trimodal.records import Source

_Stream = IO[bytes] | zipfile.ZipExtFile
_QUICK_TAR_BYTES = 16 * 2**20
_HASHED_END_BYTES = 2**17
_DAMAGE: tuple[type[Exception], ...] = (
    EOFError,
    tarfile.TarError,
    zipfile.BadZipFile,
    gzip.BadGzipFile,
    zlib.error,
    lzma.LZMAError,
    struct.error,
)
_CHUNK_BYTES = 2**18
_MOST_EXPANSION = 200
_ALWAYS_ALLOWED_BYTES = 256 * 2**20
_LOCAL_HEADER = struct.Struct("<4s2xHH4xIIIHH")
_MAGIC = b"PK\x03\x04"
_ENCRYPTED, _SIZES_FOLLOW, _UTF8 = 0x1, 0x8, 0x800


def is_tar(path: Path) -> bool:
    return path.name.lower().endswith((".tar.gz", ".tgz"))


def is_quick(archive: Path) -> bool:
    """Whether its members can be reached at once. A tar.gz has no index: all that comes before must be inflated."""
    return not is_tar(archive) or archive.stat().st_size <= _QUICK_TAR_BYTES


def opens_quickly(source: Source) -> bool:
    return source.path is None or source.member is None or is_quick(source.path)


def members(archive: Path) -> tuple[list[str], bool]:
    """The names of the files that can be read, and whether the archive is whole."""
    index, whole = _index(archive)
    return list(index), whole


def member_digest(archive: Path, name: str) -> str:
    """A hash of a member's content, which inflates little of a large archive. Users' files hold it: never change it."""
    if not is_tar(archive):
        member = _zip_member(archive, name)
        with open_member(archive, name) as stream:
            return xxhash.xxh3_128_hexdigest(struct.pack("<QI", member.file_size, member.CRC) + stream.read(2**14))
    if is_quick(archive) and (known := _index(archive)[0].get(name)):
        return known
    with archive.open("rb") as file:  # gzip ends with the checksum and the length of all that it holds
        head = file.read(_HASHED_END_BYTES)
        size = file.seek(-min(len(head), _HASHED_END_BYTES), io.SEEK_END)
        return xxhash.xxh3_128_hexdigest(f"{name} {size}".encode(errors="replace") + head + file.read())


def packed_range(archive: Path, name: str) -> tuple[int, int]:
    """The offset and the length of the archive's bytes that a member is inflated from. In a tar.gz, that is all."""
    if is_tar(archive):
        return 0, archive.stat().st_size
    member = _zip_member(archive, name)
    with archive.open("rb") as file:
        try:
            return _seek_data(file, member), member.compress_size
        except struct.error:
            raise _absent(whole=False) from None


@contextmanager
def open_member(archive: Path, name: str) -> Iterator[IO[bytes]]:
    """A seekable stream. Damage ends the stream early, and raises `UnusableError` on leaving the block."""
    with ExitStack() as stack:
        if is_tar(archive):
            member = _tar_member(stack.enter_context(gzip.open(archive)), archive, name)
        else:
            info = _zip_member(archive, name)
            _check_expansion(info.file_size, info.compress_size)
            member = _Member(info.file_size, partial(_open_zipped, stack.enter_context(archive.open("rb")), info))
        try:
            yield io.BufferedReader(member)
            member.verify()
        finally:
            if member.error:
                raise member.error from None


class _Member(io.RawIOBase):
    """Seeking is free, and the start is kept: decoders look at a header and the length before they read on.

    The streams of zipfile and tarfile inflate a whole member to seek its end, which makes `check` 14 times slower.
    """

    def __init__(self, size: int, reopen: Callable[[], _Stream]) -> None:
        self.error: UnusableError | OSError | None = None
        self._size, self._reopen = size, reopen
        self._stream: _Stream | None = None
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
            ahead = memoryview(b"" if self.error else self._chunk)[self._position - self._inflated :]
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
            if self._stream is None or position < self._inflated - len(self._chunk):
                self._stream, self._inflated, self._chunk = self._reopen(), 0, b""
            while position >= self._inflated and not self.error:
                self._chunk = self._stream.read(_CHUNK_BYTES)
                if not self._chunk:
                    raise EOFError
                self._head = self._head or self._chunk
                self._inflated += len(self._chunk)
        except UnusableError as error:
            self.error = error
        except NotImplementedError:
            self.error = UnusableError("its archive uses a compression that cannot be read; unpack it first")
        except _DAMAGE:
            self.error = UnusableError("its archive is damaged or cut short inside it; download it again")
        except OSError as error:
            self.error = error


def _index(archive: Path) -> tuple[dict[str, Any], bool]:
    """By name, each readable file's `ZipInfo` or, in a tar, its digest; and whether the archive is whole."""
    return _cached_index(archive, file_state(archive))


@lru_cache(maxsize=1024)
def _cached_index(archive: Path, _state: tuple[int, ...]) -> tuple[dict[str, Any], bool]:
    return _tar_digests(archive) if is_tar(archive) else _zip_members(archive)


def _zip_member(archive: Path, name: str) -> zipfile.ZipInfo:
    index, whole = _index(archive)
    if name not in index:
        raise _absent(whole)
    return index[name]


def _absent(whole: bool) -> UnusableError:
    return UnusableError("it is not in its archive" if whole else "its archive is damaged or cut short before it")


def _tar_files(inflated: gzip.GzipFile, archive: Path) -> Iterator[tuple[tarfile.TarInfo, IO[bytes]]]:
    packed = archive.stat().st_size
    with tarfile.open(fileobj=inflated, mode="r:") as tar:
        for info in tar:
            _check_expansion(info.offset_data + info.size, packed)
            if info.isreg() and (content := tar.extractfile(info)):
                yield info, content


def _tar_member(inflated: gzip.GzipFile, archive: Path, name: str) -> _Member:
    """A name without a folder stands for the file of that name in any folder, whatever its case."""

    def rewound(content: IO[bytes]) -> IO[bytes]:
        content.seek(0)
        return content

    try:
        for info, content in _tar_files(inflated, archive):
            if name == info.name or name.lower() == PurePosixPath(info.name).name.lower():
                return _Member(info.size, partial(rewound, content))
    except _DAMAGE:
        raise _absent(whole=False) from None
    raise _absent(whole=True)


def _tar_digests(archive: Path) -> tuple[dict[str, str], bool]:
    digests = {}
    try:
        with gzip.open(archive) as inflated:
            for info, content in _tar_files(inflated, archive):
                digests[info.name] = stream_digest(content)
            inflated.read(_CHUNK_BYTES)  # past the padding, to the checksum
    except (gzip.BadGzipFile, UnusableError):  # a wrong checksum, or too great an expansion: no file is trusted
        return {}, False
    except _DAMAGE:
        return digests, False
    return digests, True


def _check_expansion(size: int, packed: int) -> None:
    if size > max(_ALWAYS_ALLOWED_BYTES, _MOST_EXPANSION * packed):
        raise UnusableError(f"it expands more than {_MOST_EXPANSION}-fold, which no recording does")


def _zip_members(path: Path) -> tuple[dict[str, zipfile.ZipInfo], bool]:
    with path.open("rb") as file:
        try:
            found, whole = zipfile.ZipFile(file).infolist(), True
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            found, whole = list(_salvage(file, path.stat().st_size)), False
    return {member.filename.replace("\\", "/"): member for member in found if not member.is_dir()}, whole


def _salvage(file: IO[bytes], size: int) -> Iterator[zipfile.ZipInfo]:
    """The members before the cut. Each has a header of its own, so the directory at the end is not needed."""
    file.seek(0)
    try:
        while (member := _next_member(file)) and file.tell() <= size:
            yield member
    except (struct.error, EOFError, zlib.error, UnusableError):
        return


def _next_member(file: IO[bytes]) -> zipfile.ZipInfo | None:
    offset = file.tell()
    magic, flags, method, crc, packed, size, name_bytes, extra_bytes = _LOCAL_HEADER.unpack(
        file.read(_LOCAL_HEADER.size)
    )
    if magic != _MAGIC:
        return None
    member = zipfile.ZipInfo(file.read(name_bytes).decode("utf-8" if flags & _UTF8 else "cp437", "replace"))
    extra, wide = file.read(extra_bytes), False
    while len(extra) >= 4:
        tag, length = struct.unpack_from("<HH", extra)
        if tag == 1:  # Zip64
            wide = True
            size, packed = struct.unpack_from("<QQ", extra, 4) if size == 0xFFFFFFFF else (size, packed)
        extra = extra[4 + length :]
    start = file.tell()
    if flags & _SIZES_FOLLOW:  # only inflating shows where the data end
        if method != zipfile.ZIP_DEFLATED and not member.is_dir():
            return None
        size = _skip_deflated(file) if method else 0
        packed = file.tell() - start
        checksum = file.read(4)
        (crc,) = struct.unpack("<I", file.read(4) if checksum == b"PK\x07\x08" else checksum)
        file.seek(16 if wide else 8, io.SEEK_CUR)
    else:
        file.seek(start + packed)
    member.header_offset, member.flag_bits, member.compress_type = offset, flags, method
    member.CRC, member.compress_size, member.file_size = crc, packed, size
    return member


def _skip_deflated(file: IO[bytes]) -> int:
    """Move to the end of the deflated data that start here, and give their inflated size."""
    inflater, start, size = zlib.decompressobj(-zlib.MAX_WBITS), file.tell(), 0
    while not inflater.eof:
        if not (packed := file.read(2**14)):
            raise EOFError
        size += len(inflater.decompress(packed))
        _check_expansion(size, file.tell() - start)
    file.seek(-len(inflater.unused_data), io.SEEK_CUR)
    return size


def _open_zipped(file: IO[bytes], member: zipfile.ZipInfo) -> zipfile.ZipExtFile:
    """`ZipFile.open` cannot serve: it needs the directory, which a cut archive lacks and a large one parses slowly."""
    if member.flag_bits & _ENCRYPTED:
        raise UnusableError("its archive is locked with a password; unpack it first")
    _seek_data(file, member)
    return zipfile.ZipExtFile(file, "r", member)


def _seek_data(file: IO[bytes], member: zipfile.ZipInfo) -> int:
    file.seek(member.header_offset)
    *_, name_bytes, extra_bytes = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
    return file.seek(name_bytes + extra_bytes, io.SEEK_CUR)
