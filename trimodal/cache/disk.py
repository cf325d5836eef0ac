"""The cache, with a folder for each recording's content and in it a file for each thing derived; and its upkeep."""

import hashlib
import json
import os
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_ISREG
from typing import IO, Any

import numpy as np
import platformdirs
import safetensors.numpy
import xxhash

from trimodal.errors import UserError
from trimodal.files import FileInUseError, file_state, write_atomically
from trimodal.records import Features, Missing

FORMAT = 2
RECORDINGS = "recordings"

Arrays = dict[str, np.ndarray]
_NAMELESS = ("scratch", "unpacked", "files")
"""Folders whose entries may come from recordings, and do not say whose."""
_MARK = ".owner"
_REMOVAL_ATTEMPTS = 3
_DAY = 86400
_CLOCK_TICK_SECONDS = 2
"""Of the coarsest file system. A file changed so lately could change again and keep its times."""


def digest(value: Any) -> str:
    """A hash of a JSON value."""
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True).encode())


def stream_digest(stream: IO[bytes]) -> str:
    """A hash of a binary stream's content."""
    return hashlib.file_digest(stream, xxhash.xxh3_128).hexdigest()  # type: ignore[call-overload]


def cache_root() -> Path:
    """A folder of our own, since `TRIMODAL_CACHE` may name one that holds other things, which pruning must spare."""
    base = os.environ.get("TRIMODAL_CACHE") or platformdirs.user_cache_dir("trimodal")
    return Path(base).expanduser().absolute() / "trimodal-store"


def cache_folder(name: str) -> Path:
    """A folder of the cache that its owner alone can read: derived features are personal data."""
    root = cache_root()
    if (root / name).is_dir():
        return root / name
    try:
        for folder in (root.parent, root, root / name):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"{root}: cannot hold the cache: {error.strerror}. Set TRIMODAL_CACHE to a folder.") from None
    return root / name


@dataclass(frozen=True)
class DiskCache:
    """Entries of JSON and arrays under JSON keys. A damaged entry counts as absent."""

    folder: Path
    owners: set[str] | None = field(default=None, compare=False)
    """Whose the recording is. None where the entries derive from no recording."""

    @classmethod
    def of(cls, content: str) -> "DiskCache":
        """The cache of all that derives from one recording. It takes no entry until somebody has claimed it."""
        return cls(cache_folder(RECORDINGS) / content, set())

    def claim(self, participant: str) -> None:
        """Note whose the entries are, so that they can be forgotten, and that they are in use.

        Everyone who shares the recording claims the same object, since each write renews the claims that it knows.
        """
        assert self.owners is not None
        self.owners.add(participant)
        self._mark(participant)

    def get(self, key: Any) -> tuple[Any, Arrays] | None:
        try:
            content = self._path(key).read_bytes()
        except FileNotFoundError:
            return None
        checksum, payload = content[:16], content[16:]
        if xxhash.xxh3_128_digest(payload) != checksum:
            return None
        arrays = safetensors.numpy.load(payload)
        return json.loads(arrays.pop("json").tobytes()), arrays

    def put(self, key: Any, facts: Any, arrays: Mapping[str, np.ndarray] | None = None) -> None:
        tensors = {name: np.ascontiguousarray(array) for name, array in (arrays or {}).items()}
        payload = safetensors.numpy.save({**tensors, "json": np.frombuffer(json.dumps(facts).encode(), np.uint8)})
        if self.owners is not None and not self.owners:
            raise RuntimeError("A recording's cache must be claimed before it is written, or `cache forget` misses it.")
        self._write(self._path(key), xxhash.xxh3_128_digest(payload) + payload)
        for owner in self.owners or ():  # `forget` or `prune` may have removed the marks since the claim
            self._mark(owner)

    def get_features(self, key: Any) -> Features | Missing | None:
        if (entry := self.get(key)) is None:
            return None
        facts, arrays = entry
        if "missing" in facts:
            return Missing(facts["missing"])
        names = tuple(facts["names"]) if facts["names"] else None
        return Features(
            arrays["values"], arrays.get("times"), names, facts["quality"], arrays.get("summary"), facts["remark"]
        )

    def put_features(self, key: Any, result: Features | Missing) -> None:
        if isinstance(result, Missing):
            self.put(key, {"missing": result.reason})
            return
        arrays = {"values": result.values, "times": result.times, "summary": result.summary}
        facts = {"names": result.names, "quality": float(result.quality), "remark": result.remark}
        self.put(key, facts, {name: array for name, array in arrays.items() if array is not None})

    def _mark(self, participant: str) -> None:
        mark = self.folder / _mark_name(unicodedata.normalize("NFC", participant))
        try:
            os.utime(mark)
        except OSError:
            self._write(mark, b"")

    def _write(self, path: Path, content: bytes, attempts: int = _REMOVAL_ATTEMPTS + 1) -> None:
        with suppress(OSError):  # the write meets the same error, and explains it
            self.folder.mkdir(mode=0o700, exist_ok=True)
        try:
            write_atomically(path, content, mode=0o600)
        except FileInUseError:
            return  # another process is reading the entry, which holds the same content
        except UserError as error:
            if attempts == 1 or not isinstance(error.__cause__, FileNotFoundError):
                raise
            self._write(path, content, attempts - 1)  # `forget` or `prune` removed the folder in mid-write

    def _path(self, key: Any) -> Path:
        return self.folder / f"{digest([FORMAT, key])}.entry"


def _mark_name(participant: str) -> str:
    return digest(participant) + _MARK


def remembered_for_file(path: Path, question: Any, answer: Callable[[], Any]) -> Any:
    """A JSON answer about a large file, worked out again only once the file changes. It must hold nothing personal."""
    state = file_state(path)
    settled = all(abs(time.time() - changed / 1e9) > _CLOCK_TICK_SECONDS for changed in state[:2])
    cache, key = DiskCache(cache_folder("files")), [str(path.resolve()), *state, question]
    if (entry := cache.get(key)) is not None:
        return entry[0]
    found = answer()
    if settled and file_state(path) == state:
        cache.put(key, found)
    return found


@dataclass(frozen=True)
class Amount:
    entries: int
    bytes: int

    def __str__(self) -> str:
        return f"{self.entries} entries, {self.bytes / 1e6:,.1f} MB"


def cache_sizes() -> dict[str, Amount]:
    return {name: _measure(entries) for name in _folders() if (entries := _entries(name))}


def prune_cache(unused_days: float = 30) -> Amount:
    """Remove what no run has used for so many days. Models stay, since a machine may not get them again."""
    cutoff = time.time() - unused_days * _DAY
    entries = [entry for name in _folders() if name != "models" for entry in _entries(name)]
    unused = [entry for entry in entries if all(status.st_mtime < cutoff for status in _statuses(entry))]
    amount = _measure(unused)
    _remove(unused)
    return amount


def forget(participant: str) -> Amount:
    """Remove all that was derived from a participant's recordings, in every corpus that has this id.

    What bears no name could be theirs, so it goes too: scratch files, remembered hashes of files, and the folder of a
    recording that has no owner. The amount counts only what was certainly theirs.
    """
    # Earlier releases marked an id as it was spelled.
    spellings = {participant, *(unicodedata.normalize(form, participant.strip()) for form in ("NFC", "NFD"))}
    marks = set(map(_mark_name, spellings))
    theirs, nameless = [], [entry for name in _NAMELESS for entry in _entries(name)]
    for folder in _entries(RECORDINGS):
        owners = _marks_in(folder)
        if owners & marks:
            theirs.append(folder)
        elif not owners:
            nameless.append(folder)
    amount = _measure(theirs)
    _remove([*theirs, *nameless])
    return amount


def _marks_in(folder: Path) -> set[str]:
    """Empty if the folder cannot be read, so that the attempt to remove it reports the cause."""
    try:
        return {path.name for path in folder.iterdir() if path.suffix == _MARK}
    except OSError:
        return set()


def _folders() -> list[str]:
    return sorted(folder.name for folder in _entries(""))


def _entries(name: str) -> list[Path]:
    folder = cache_root() / name
    try:
        return list(folder.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise UserError(f"{folder}: cannot be read: {error.strerror}. Run this as the cache's owner.") from None


def _statuses(entry: Path) -> Iterator[os.stat_result]:
    for path in (entry, *entry.rglob("*")):
        with suppress(OSError):  # a run may rename or remove it meanwhile
            yield path.lstat()


def _measure(entries: Iterable[Path]) -> Amount:
    sizes = [sum(status.st_size for status in _statuses(entry) if S_ISREG(status.st_mode)) for entry in entries]
    return Amount(len(sizes), sum(sizes))


def _remove(entries: Iterable[Path]) -> None:
    """Remove all that can be removed, and then name what could not."""
    failures = {entry: error for entry in entries if (error := _removal_error(entry))}
    if failures:
        listed = "".join(f"\n  {entry}: {error.strerror or error}" for entry, error in list(failures.items())[:10])
        raise UserError(
            f"Could not delete {len(failures)} of the cache's entries, so their data are still on the disk:{listed}\n"
            "Stop any run that uses them, check the permissions, and repeat this command."
        )


def _removal_error(entry: Path) -> OSError | None:
    failure = None
    for _ in range(_REMOVAL_ATTEMPTS):  # a run may write into a folder while it is being emptied
        try:
            _delete(entry)
            return None
        except OSError as error:
            failure = error
    return failure


def _delete(path: Path) -> None:
    """Owners' marks go last, so that whatever stays behind can still be found by its id."""
    with suppress(FileNotFoundError):
        if path.is_symlink() or not path.is_dir():
            path.unlink()
            return
        for child in sorted(path.iterdir(), key=lambda child: child.suffix == _MARK):
            _delete(child)
        path.rmdir()
