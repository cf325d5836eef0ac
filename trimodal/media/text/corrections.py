"""A folder of transcripts for people to correct. The end of each file's name ties it to its recording."""

import re
from collections.abc import Iterable
from pathlib import Path

from trimodal.cache.disk import digest
from trimodal.errors import UserError
from trimodal.media.sources import content_digest
from trimodal.media.text.turns import EXPORT_MARK, EXPORT_VERSION, Turn
from trimodal.records import Source

_NAME = re.compile(r"[^.].*\.([0-9a-f]{16})\.txt")


def recording_code(source: Source) -> str:
    """The same for the same audio and spans, wherever the file lies and whichever model transcribed it."""
    spans = None if source.spans is None else [[round(time * 1000) for time in span] for span in source.spans]
    return digest([content_digest(source), spans])[:16]


def transcripts_in(folder: Path) -> dict[str, Path]:
    """The folder's transcripts, by their recording's code."""
    found: dict[str, Path] = {}
    for path in sorted(folder.rglob("*.txt")):
        if (name := _NAME.fullmatch(path.name)) and found.setdefault(name[1], path) != path:
            raise UserError(f"{path}: it is of the same recording as {found[name[1]]}. Move one out of the folder.")
    return found


def as_text(turns: Iterable[Turn], code: str, recording: str) -> str:
    head = [
        f"{EXPORT_MARK} {EXPORT_VERSION}",
        f"# Recording {code}: {' '.join(recording.split())}",
        "# A line holds a start and an end in seconds, then the words. Change, add or delete lines.",
        "# Save it as UTF-8, and keep its name and its first line.",
    ]
    return "\n".join([*head, *(f"{turn.start:.2f}\t{turn.end:.2f}\t{turn.text}" for turn in turns), ""])
