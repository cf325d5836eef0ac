"""Measuring the cache, and removing from it."""

import shutil
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from trimodal.cache.disk import RECORDINGS, cache_root, owner_mark

_SCRATCH = ("scratch", "unpacked")
_DAY = 86400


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
