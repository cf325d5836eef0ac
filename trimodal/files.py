"""Writing files so that a reader never meets half of one."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trimodal.errors import UserError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write to, which takes the place of `path` on success."""
    scratch = path.with_name(f".{secrets.token_hex(6)}.partial{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(path)
        finally:
            if scratch.is_dir():
                shutil.rmtree(scratch)
            scratch.unlink(missing_ok=True)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise UserError(f"{path}: cannot be written: {cause}. Free some space, or choose another folder.") from error


def write_atomically(path: Path, content: str | bytes, mode: int = 0o666) -> None:
    with replacing(path) as scratch:
        scratch.touch(mode)
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder that becomes `path` on success. `path` must be absent or empty."""
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise UserError(f"{path}: it exists already. Name a new or empty folder.")
    with replacing(path.resolve()) as scratch:
        scratch.mkdir()
        yield scratch
        if path.exists():
            path.rmdir()
