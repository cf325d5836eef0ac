"""The members of a zip archive, even of one whose end is lost."""

import struct
import zipfile
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import IO, cast

from isal import isal_zlib

from trimodal.errors import UnusableError

CHUNK_BYTES = 2**18
InflateError = cast(type[Exception], isal_zlib.error)
_MOST_EXPANSION = 200
_ALWAYS_ALLOWED_BYTES = 256 * 2**20
_LOCAL_HEADER = struct.Struct("<4s2xHH4xIIIHH")
_MAGIC = b"PK\x03\x04"
_ENCRYPTED, _SIZES_FOLLOW, _UTF8 = 0x1, 0x8, 0x800


def check_expansion(size: int, packed: int) -> None:
    if size > max(_ALWAYS_ALLOWED_BYTES, _MOST_EXPANSION * packed):
        raise UnusableError(f"it expands more than {_MOST_EXPANSION}-fold, which no recording does")


def zip_index(path: Path) -> tuple[dict[str, zipfile.ZipInfo], bool]:
    """The files that can be read, by name, and whether the archive is whole."""
    status = path.stat()
    return _index(path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=1024)
def _index(path: Path, size: int, _changed: int) -> tuple[dict[str, zipfile.ZipInfo], bool]:
    with path.open("rb") as file:
        try:
            members, whole = zipfile.ZipFile(file).infolist(), True
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            members, whole = list(_salvage(file, size)), False
    return {member.filename.replace("\\", "/"): member for member in members if not member.is_dir()}, whole


def _salvage(file: IO[bytes], size: int) -> Iterator[zipfile.ZipInfo]:
    """The members before the cut. Each has a header of its own, so the directory at the end is not needed."""
    file.seek(0)
    try:
        while (member := _next_member(file)) and file.tell() <= size:
            yield member
    except (struct.error, EOFError, InflateError, UnusableError):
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
        size = 0
        for chunk in _inflate(file) if method else ():
            check_expansion(size := size + len(chunk), file.tell() - start)
        packed = file.tell() - start
        checksum = file.read(4)
        (crc,) = struct.unpack("<I", file.read(4) if checksum == b"PK\x07\x08" else checksum)
        file.seek(16 if wide else 8, 1)
    else:
        file.seek(start + packed)
    member.header_offset, member.flag_bits, member.compress_type = offset, flags, method
    member.CRC, member.compress_size, member.file_size = crc, packed, size
    return member


def zip_chunks(file: IO[bytes], member: zipfile.ZipInfo) -> Iterator[bytes]:
    """A member's content from its start. The last chunk comes only once the checksum has proved right."""
    if member.flag_bits & _ENCRYPTED:
        raise UnusableError("its archive is locked with a password; unpack it first")
    file.seek(member.header_offset)
    *_, name_bytes, extra_bytes = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
    file.seek(name_bytes + extra_bytes, 1)
    left, crc = member.file_size, 0
    if member.compress_type == zipfile.ZIP_DEFLATED:
        chunks = _inflate(file)  # ISA-L inflates about twice as fast as zipfile's zlib
    else:
        other = zipfile.ZipExtFile(file, "r", member)
        chunks = iter(lambda: other.read(CHUNK_BYTES), b"")
    for chunk in chunks:
        left, crc = left - len(chunk), isal_zlib.crc32(chunk, crc)
        if left < 0 or (left == 0 and crc != member.CRC):
            raise zipfile.BadZipFile("wrong checksum")
        yield chunk


def _inflate(file: IO[bytes]) -> Iterator[bytes]:
    """Leaves the file just after the compressed data."""
    inflater = isal_zlib.decompressobj(-isal_zlib.MAX_WBITS)
    while not inflater.eof:
        packed = inflater.unconsumed_tail or file.read(CHUNK_BYTES // 4)
        if chunk := inflater.decompress(packed, CHUNK_BYTES):
            yield chunk
        elif not packed:
            raise EOFError("the data end early")
    file.seek(-len(inflater.unused_data), 1)
