"""The cache, with a folder for each recording's content and in it a file for each thing derived; and its upkeep."""

import json
import os
import shutil
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import safetensors.numpy
import xxhash

from trimodal.errors import UserError
from trimodal.files import write_atomically
from trimodal.records import Features, Missing

FORMAT = 2
RECORDINGS = "recordings"

Arrays = dict[str, np.ndarray]
_SCRATCH = ("scratch", "unpacked")
_DAY = 86400


def digest(value: Any) -> str:
    """A hash of a JSON value."""
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True).encode())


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

    @classmethod
    def of(cls, content: str) -> "DiskCache":
        """The cache of all that derives from one recording."""
        return cls(cache_folder(RECORDINGS) / content)

    def claim(self, participant: str) -> None:
        """Note whose the entries are, so that they can be forgotten, and that they are in use."""
        mark = self.folder / owner_mark(participant)
        try:
            os.utime(mark)
        except OSError:
            self._write(mark, b"")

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
        self._write(self._path(key), xxhash.xxh3_128_digest(payload) + payload)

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

    def _write(self, path: Path, content: bytes) -> None:
        with suppress(OSError):  # the write meets the same error, and explains it
            self.folder.mkdir(mode=0o700, exist_ok=True)
        write_atomically(path, content, mode=0o600)

    def _path(self, key: Any) -> Path:
        return self.folder / f"{digest([FORMAT, key])}.entry"


def owner_mark(participant: str) -> str:
    return f"{digest(participant)}.owner"


def remembered_for_file(path: Path, question: Any, answer: Callable[[], Any]) -> Any:
    """A JSON answer about a large file, worked out again only once the file changes. It must hold nothing personal."""
    status = path.stat()
    key = [str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns, question]
    cache = DiskCache(cache_folder("files"))
    if (entry := cache.get(key)) is not None:
        return entry[0]
    cache.put(key, found := answer())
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
    return _remove([entry for entry in entries if max(path.stat().st_mtime for path in _within(entry)) < cutoff])


def forget(participant: str) -> Amount:
    """Remove all that was derived from a participant's recordings, in every corpus that has this id.

    Scratch files that a killed run left behind bear no name, so they all go too.
    """
    theirs = _remove([cache for cache in _entries(RECORDINGS) if (cache / owner_mark(participant)).exists()])
    _remove([entry for name in _SCRATCH for entry in _entries(name)])
    return theirs


def _folders() -> list[str]:
    return sorted(folder.name for folder in cache_root().glob("*"))


def _entries(name: str) -> list[Path]:
    return list((cache_root() / name).glob("*"))


def _within(entry: Path) -> list[Path]:
    return [entry, *entry.rglob("*")]


def _measure(entries: Iterable[Path]) -> Amount:
    sizes = [sum(path.stat().st_size for path in _within(entry) if path.is_file()) for entry in entries]
    return Amount(len(sizes), sum(sizes))


def _remove(entries: list[Path]) -> Amount:
    amount = _measure(entries)
    for entry in entries:
        if entry.is_dir():
            shutil.rmtree(entry)
        else:
            entry.unlink()
    return amount
