"""Finding the package's own files, and writing others so that nothing is lost or met half written."""

import filecmp
import os
import secrets
import shutil
import time
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trimodal.errors import UserError

_PAUSES = (0.01, 0.05, 0.2, 0.5, 1, 0)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write to, which takes the place of `path` on success."""
    scratch = path.with_name(f".{secrets.token_hex(6)}.partial{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            move_over(scratch, path)
        finally:
            if scratch.is_dir():
                shutil.rmtree(scratch)
            scratch.unlink(missing_ok=True)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise UserError(f"{path}: cannot be written: {cause}. Free some space, or choose another folder.") from error


class FileInUseError(UserError):
    """Another program holds a file that is to be replaced."""


def move_over(source: Path, target: Path) -> None:
    """Windows refuses to replace a file while a reader or a virus scanner has it open, so wait a little for that."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    raise FileInUseError(f"{target}: it cannot be replaced. Close any program that has it open, and try again.")


def write_atomically(path: Path, content: str | bytes, mode: int = 0o666) -> None:
    with replacing(path) as scratch:
        scratch.touch(mode)
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def refuse_to_overwrite(path: Path, what: str, is_ours: Callable[[Path], bool] | None = None) -> None:
    """Refuse a path that holds anything, unless `is_ours` knows it for an earlier `what`, which may be replaced."""
    if not path.exists():
        return
    if path.is_dir() and not any(path.iterdir()):
        return
    if path.is_file() and path.stat().st_size == 0:
        return
    if not (is_ours and is_ours(path)):
        raise UserError(f"{path}: it exists already and is not {what}, so it would be lost. Choose another name.")


def first_line(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.readline(2**16)


def begins_with(opening: bytes) -> Callable[[Path], bool]:
    """For `refuse_to_overwrite`: a test of a file's first bytes, after any byte-order mark."""

    def test(path: Path) -> bool:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(opening) + len(BOM_UTF8)).removeprefix(BOM_UTF8).startswith(opening)

    return test


def same_as(new: Path) -> Callable[[Path], bool]:
    """For `refuse_to_overwrite`: a file may give way to one with the same content."""
    return lambda path: filecmp.cmp(path, new, shallow=False)


@contextmanager
def new_folder(
    path: Path, what: str = "a new or empty folder", is_ours: Callable[[Path], bool] | None = None
) -> Iterator[Path]:
    """Yield a scratch folder that becomes `path` on success. The arguments are those of `refuse_to_overwrite`."""
    refuse_to_overwrite(path, what, is_ours)
    with replacing(path.resolve()) as scratch:
        scratch.mkdir()
        yield scratch
        if is_ours and is_ours(path):
            shutil.rmtree(path.resolve())
        elif path.exists():
            path.rmdir()


def file_state(path: Path) -> tuple[int, int, int, int]:
    """Changes with every write, also one that restores the size and the time of modification."""
    status = path.stat()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def shipped(folder: str) -> Path:
    """The `recipes` or `splits` folder: inside a wheel, or beside the package in a checkout."""
    package = Path(__file__).parent
    packed = package / "_data" / folder
    return packed if packed.is_dir() else package.parent / folder
