"""Claiming the folder that a run writes to."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from trimodal.errors import UserError
from trimodal.files import refuse_to_overwrite, write_atomically

_UNFINISHED = ".unfinished"
_WRITTEN = {".csv", ".json", ".html"}


@contextmanager
def claiming(out: str | Path | None, identity: Mapping[str, str]) -> Iterator[Path | None]:
    """Hold a folder, if any, for one run. Yields a scratch folder in it that outlives an interruption, not success."""
    if out is None:
        yield None
        return
    folder = Path(out)
    scratch = folder / _UNFINISHED
    if folder.is_file():
        raise UserError(f"--out {folder}: that is a file. Name a folder.")
    refuse_other_run(folder, identity)
    if folder.is_dir() and not scratch.is_dir() and not (folder / "run.json").exists():
        for path in sorted(folder.iterdir()):
            if path.suffix in _WRITTEN or path.name in ("model", "figures", "tables"):
                refuse_to_overwrite(path, "from a run")
    write_atomically(scratch / "README", "Folds of an interrupted run. The same command resumes from them.\n")
    try:
        with FileLock(scratch / "lock", timeout=0):
            yield scratch
    except Timeout:
        raise UserError(f"--out {folder}: another run is writing there. Wait for it, or name another folder.") from None
    shutil.rmtree(scratch)
    for leftover in folder.rglob(".*.partial.*"):
        leftover.unlink()


def refuse_other_run(folder: Path, identity: Mapping[str, str]) -> None:
    """A finished run is overwritten only by itself. `identity` holds a hash of each thing that is known so far."""
    if not (folder / "run.json").exists():
        return
    try:
        theirs: dict[str, Any] = json.loads((folder / "run.json").read_bytes())["identity"]
    except (ValueError, KeyError, TypeError):
        theirs = {}
    if differing := [name for name in identity if theirs.get(name) != identity[name]]:
        raise UserError(
            f"--out {folder}: it holds a finished run that differs in its {', '.join(differing)}. "
            "Name another folder, or delete that one first."
        )
