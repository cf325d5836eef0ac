"""Making cached results depend on every file that the decoder read, and not on the source alone.

Which files those are is known only after decoding. So an entry is stored under the state of those files, and their
names under the plain key; a later look-up hashes the files of those names to find the entry.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_ISREG
from typing import Any

import numpy as np

from trimodal.cache.disk import Arrays, DiskCache, cache_root, digest
from trimodal.errors import MachineError, raise_if_machine_failed
from trimodal.files import file_state
from trimodal.media.sources import content_digest, file_name
from trimodal.records import Source

FileStates = dict[str, str | None]
"""By name, relative to the source's folder: a hash of the content, or None where nothing can be read."""
_FOLDER = "folder "


class OpenedFiles(list[Path]):
    """A `Request.opened` that notes how each file was when it was added, so that a later change shows."""

    def __init__(self) -> None:
        super().__init__()
        self._stamps: dict[Path, Any] = {}

    def append(self, path: Path) -> None:
        if (path := Path(path)) not in self._stamps:
            self._stamps[path] = _stamp(path)
            super().append(path)

    def extend(self, paths: Iterable[Path]) -> None:
        for path in paths:
            self.append(path)

    def changed(self) -> Path | None:
        return next((path for path, stamp in self._stamps.items() if _stamp(path) != stamp), None)


@dataclass(frozen=True, kw_only=True)
class SourceCache(DiskCache):
    """A content's cache for one reading of one source. An entry holds while the files opened before it do."""

    source: Source
    opened: OpenedFiles = field(default_factory=OpenedFiles)

    @classmethod
    def within(cls, cache: DiskCache, source: Source) -> "SourceCache":
        return cls(cache.folder, cache.owners, source=source)

    def get(self, key: Any) -> tuple[Any, Arrays] | None:
        """A hit adds the files that it depends on to `opened`, since the decoder then has no need to."""
        if (entry := super().get(key)) is not None:
            return entry
        for names in self._known_names(key):
            if (entry := super().get(full_key(key, self.source, file_states(self.source, names)))) is not None:
                self.opened.extend(_located(self.source, name) for name in names)
                return entry
        return None

    def put(self, key: Any, facts: Any, arrays: Mapping[str, np.ndarray] | None = None) -> None:
        states = self.states()
        super().put(full_key(key, self.source, states), facts, arrays)
        if states and list(states) not in (known := self._known_names(key)):
            super().put(self._names_key(key), [list(states), *known])

    def states(self) -> FileStates:
        """Of the files that were opened, beside the source's own."""
        if not self.opened:
            return {}
        own = {_normal(part.path) for part in (self.source, *self.source.companions) if part.path}
        # An archive's members are unpacked into the cache, and are the source's own too.
        others = [path for path in set(map(_normal, self.opened)) - own if not path.is_relative_to(cache_root())]
        states = file_states(self.source, sorted(_name(self.source, path) for path in others))
        if changed := self.opened.changed():
            raise MachineError(f"{changed}: it changed while it was being read. Repeat the command once it is at rest.")
        return states

    def _known_names(self, key: Any) -> list[list[str]]:
        entry = super().get(self._names_key(key))
        return entry[0] if entry else []

    def _names_key(self, key: Any) -> Any:
        return ["opened", key, file_name(self.source)]


def full_key(key: Any, source: Source, states: FileStates) -> Any:
    """The source's own name counts where it has other files, since their names may follow from it."""
    return digest([key, file_name(source), states]) if states else key


def file_states(source: Source, names: Iterable[str]) -> FileStates:
    return {name: _state(_located(source, name)) for name in names}


def _state(path: Path) -> str | None:
    """A folder stands for the names in it."""
    try:
        if path.is_dir():
            return _FOLDER + digest(sorted(entry.name for entry in path.iterdir()))
        return content_digest(Source("", path)) if S_ISREG(path.stat().st_mode) else None
    except OSError as error:
        raise_if_machine_failed(error, str(path))
        return None


def contents_of(states: FileStates) -> list[str]:
    """The hashes of the files that exist, whatever they are called."""
    return sorted(state for state in states.values() if state and not state.startswith(_FOLDER))


def _stamp(path: Path) -> Any:
    try:
        return S_ISREG(path.stat().st_mode) and file_state(path)
    except OSError:
        return None


def _normal(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (pathlib's would follow links, which may be pointed elsewhere)


def _name(source: Source, path: Path) -> str:
    if source.path is None or _normal(source.path).anchor != path.anchor:
        return str(path)
    return Path(os.path.relpath(path, source.path.parent)).as_posix()


def _located(source: Source, name: str) -> Path:
    return _normal(source.path.parent / name) if source.path else Path(name)
