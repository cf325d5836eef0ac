"""Locating a recording: the file that a name means, its kind of source and companions, and spans of time in it."""

import os
import re
import stat
import unicodedata
from bisect import bisect_right
from difflib import get_close_matches
from pathlib import Path

from trimodal.media.base import DECODERS
from trimodal.media.eeg.files import with_companions
from trimodal.records import Source, Spans

VIDEOS = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv", ".mts", ".ogv", ".3gp"}
TABLES = {".csv", ".tsv", ".xlsx"}
TRANSCRIPTS = TABLES | {".json", ".srt", ".vtt"}
EEG = {".edf", ".bdf", ".gdf", ".vhdr", ".set", ".fif", ".cnt", ".cdt", ".lay", ".xdf"}
AUDIO = {".wav", ".flac", ".mp3", ".m4a", ".ogg", ".opus", ".aac", ".wma", ".aif", ".aiff", ".amr", ".caf", ".sph"}
RECORDINGS = VIDEOS | EEG | AUDIO | {".npy"}
_MOST_SUGGESTIONS = 50


def known_modalities() -> list[str]:
    """A decoder, a plug-in's too, reads the modality that it is named after. `ready` reads features of any."""
    return [name for name in DECODERS.kinds() if name != "ready"]


def listing_columns() -> tuple[str, ...]:
    """The columns of a manifest that give recordings or words."""
    return "video", *known_modalities(), "transcript"


def source_of(modality: str, path: Path) -> Source:
    """The source that a file makes for a modality, going by its name. Decoders check the content."""
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return Source("features", path)
    if modality == "face":
        return Source("openface" if suffix in TABLES or suffix == ".txt" else "video", path)
    if modality == "speech":
        return Source("video" if suffix in VIDEOS else "audio", path)
    if modality == "text":
        return Source("transcript" if suffix in TRANSCRIPTS else "text", path)
    if modality != "eeg":  # a plug-in's
        return Source(modality, path)
    if suffix == ".mat":
        return Source("modma128", path)
    return with_companions(Source("eeg", path))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _unpadded(name: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)", "", _folded(name))


class Finder:
    """Resolves paths against a folder. Backslashes, case and Unicode form may differ from the disk's."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self._suggestions = 0

    def find(self, written: str) -> Path | None:
        """The regular file of that name."""
        path = self.root / os.path.expanduser(written.replace("\\", "/"))  # noqa: PTH111 (pathlib's raises)
        if stat.S_ISREG(_mode(path)):
            return path
        folder, rest = self._walk(path)
        path = folder.joinpath(*rest)
        return path if stat.S_ISREG(_mode(path)) else None

    def why_not(self, written: str) -> str:
        """The end of a sentence about a name that `find` does not know, with the nearest name that exists."""
        folder, rest = self._walk(self.root / written.replace("\\", "/"))
        if not rest:
            return "is a folder, not a file." if folder.is_dir() else "is not a regular file."
        self._suggestions += 1  # comparing names is slow, and a few examples show the pattern
        nearest = self._nearest(folder, rest) if self._suggestions <= _MOST_SUGGESTIONS else None
        if nearest is None:
            return "does not exist. Check the path."
        shown = nearest.relative_to(self.root) if nearest.is_relative_to(self.root) else nearest
        return f"does not exist. Did you mean '{shown.as_posix()}'?"

    def _nearest(self, folder: Path, rest: tuple[str, ...]) -> Path | None:
        for skipped in range(1, len(rest)):  # an absolute path from another machine
            if _mode(tail := self.root.joinpath(*rest[skipped:])):
                return tail
        for part in rest:
            names = {_unpadded(name): name for spellings in self._listing(folder).values() for name in spellings}
            same_stem = [name for name in names if name.rpartition(".")[0] == (Path(_unpadded(part)).stem or None)]
            if not (close := get_close_matches(_unpadded(part), same_stem or names, n=1)):
                return None
            folder /= names[close[0]]
        return folder

    def _walk(self, path: Path) -> tuple[Path, tuple[str, ...]]:
        """As much of the path as exists, and the parts that are left."""
        reached = Path(path.anchor)
        for depth, part in enumerate(path.parts[1:], start=1):
            spellings = [part] if _mode(reached / part) else self._listing(reached).get(_folded(part), [])
            if len(spellings) != 1:
                return reached, path.parts[depth:]
            reached /= spellings[0]
        return reached, ()

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            for name in sorted(os.listdir(folder)) if os.access(folder, os.R_OK) and folder.is_dir() else ():  # noqa: PTH208
                listing.setdefault(_folded(name), []).append(name)
        return self._listings[folder]


def _mode(path: Path) -> int:
    """0 for anything that cannot be reached, a name too long for the system included."""
    try:
        return path.stat().st_mode
    except (OSError, ValueError):
        return 0


def within(spans: Spans, windows: Spans | None) -> Spans:
    """The parts of `spans` that lie inside `windows`. None is all time."""
    if windows is None:
        return spans
    pieces = []
    for start, end in spans:
        at = bisect_right(windows, start, key=lambda window: window[1])
        while at < len(windows) and windows[at][0] < end:
            pieces.append((max(start, windows[at][0]), min(end, windows[at][1])))
            at += 1
    return tuple(pieces)
