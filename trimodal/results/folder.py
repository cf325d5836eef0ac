"""The folder that a run writes to: claiming it, and moving the results in once they are complete."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from trimodal.errors import UserError
from trimodal.files import move_over, refuse_to_overwrite, write_atomically
from trimodal.tables import read_saved_table

_UNFINISHED = ".unfinished"
_WRITTEN = {".csv", ".json", ".html", ".tex", ".bib"}
_COMPARED = ("predictions", "metrics", "increments")
_ROUNDING = 1e-5


@contextmanager
def claiming(out: str | Path | None, identity: Mapping[str, str]) -> Iterator[Path | None]:
    """Hold a folder, if any, for one run. Yields a scratch folder in it that outlives an interruption, not success."""
    if out is None:
        yield None
        return
    folder = Path(out).expanduser()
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
        lock = FileLock(scratch / "lock", timeout=0).acquire()
    except Timeout:
        raise UserError(f"--out {folder}: another run is writing there. Wait for it, or name another folder.") from None
    try:
        with lock:
            if staging_folder(folder).exists():
                shutil.rmtree(staging_folder(folder))
            yield scratch
    finally:
        if (folder / "run.json").exists():
            shutil.rmtree(scratch)


def staging_folder(folder: Path) -> Path:
    """Where a claimed folder's results are written first, so that a run that fails or is refused changes nothing."""
    return folder / _UNFINISHED / "results"


def move_results_in(folder: Path) -> None:
    """`run.json` goes last, so a folder that has it is complete."""
    staged = staging_folder(folder)
    if (folder / "run.json").exists():
        refuse_other_run(folder, json.loads((staged / "run.json").read_bytes())["identity"])
        _refuse(folder, [name for name in _COMPARED if not _same_table(staged / f"{name}.csv", folder / f"{name}.csv")])
    files = [path.relative_to(staged) for path in staged.rglob("*") if path.is_file()]
    for file in sorted(files, key=lambda file: file == Path("run.json")):
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        move_over(staged / file, folder / file)


def _same_table(new: Path, old: Path) -> bool:
    """Other versions of the libraries, or another device, can give other numbers under the same identity."""
    if not (new.exists() and old.exists()):
        return True
    try:
        tables = read_saved_table(new, ()), read_saved_table(old, ())
        pd.testing.assert_frame_equal(*tables, check_dtype=False, atol=_ROUNDING)
    except AssertionError:
        return False
    return True


def refuse_other_run(folder: Path, identity: Mapping[str, str]) -> None:
    """A finished run is overwritten only by itself. `identity` holds a hash of each thing that is known so far."""
    if not (folder / "run.json").exists():
        return
    try:
        theirs: dict[str, Any] = json.loads((folder / "run.json").read_bytes())["identity"]
    except (ValueError, KeyError, TypeError):
        theirs = {}
    _refuse(folder, [name for name in identity if theirs.get(name) != identity[name]])


def _refuse(folder: Path, differing: list[str]) -> None:
    if differing:
        raise UserError(
            f"--out {folder}: it holds a finished run that differs in its {', '.join(differing)}. "
            "Name another folder, or delete that one first."
        )
