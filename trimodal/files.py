"""Writing files so that a reader never meets half of one."""

import os
import secrets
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
            scratch.unlink(missing_ok=True)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise UserError(f"{path}: cannot be written: {cause}. Free some space, or choose another folder.") from error


def write_atomically(path: Path, content: str | bytes, mode: int = 0o666) -> None:
    with replacing(path) as scratch:
        scratch.touch(mode)
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)
