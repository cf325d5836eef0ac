"""Speaker turns from a transcript in any format, and the stretches of time that they give each speaker."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from statistics import median

from trimodal.errors import UnusableError, suggest
from trimodal.media.sources import open_source
from trimodal.media.spans import united
from trimodal.media.text.formats.base import Turn
from trimodal.media.text.formats.content import read_content
from trimodal.media.text.formats.names import PARTICIPANT, name_key
from trimodal.media.text.formats.programs import EXPORT_MARK, EXPORT_VERSION
from trimodal.media.text.words import words
from trimodal.records import Source, Spans
from trimodal.tables.cells import read_bytes

__all__ = ["EXPORT_MARK", "EXPORT_VERSION", "Turn", "name_key", "read_turns", "speaker_spans", "spoken_by"]

_REMEMBERED_BYTES = 2**16
_MILLISECONDS_A_WORD = (100, 3000)
_MOST_WORDS_A_SECOND = 20
_USUAL_SECONDS_A_WORD = 0.4


def read_turns(source: Source) -> list[Turn]:
    """A transcript's turns: all timed and in order of time, or all untimed and as written. Prose is one turn.

    Options: `offset` is added to every time; `recording` picks one of the recordings that an RTTM file lists;
    `speaker` is known to be a name, which helps to read the file. Everybody's turns are returned.
    """
    with open_source(source) as stream:
        content = read_bytes(stream, "")
    read = _remembered if len(content) <= _REMEMBERED_BYTES else _read
    turns = read(content, source.options.get("speaker") or PARTICIPANT, source.options.get("recording"))
    if offset := source.options.get("offset"):
        return [replace(turn, start=turn.start + offset, end=turn.end + offset) for turn in turns]
    return list(turns)


def _read(content: bytes, wanted: str, recording: str | None) -> tuple[Turn, ...]:
    turns = read_content(content, wanted, recording)
    if any(turn.timed for turn in turns):
        turns = _with_ends(turns) if all(math.isnan(turn.end) for turn in turns) else _in_seconds(turns)
    known = [turn.timed and not math.isnan(turn.end) for turn in turns]
    if 2 * sum(known) < len(turns):
        return tuple(replace(turn, start=math.nan, end=math.nan) for turn in turns)
    placed: list[Turn] = []
    for turn, has_times in zip(turns, known, strict=True):
        if not has_times or turn.end < turn.start:  # it keeps its words, but takes no time
            start = turn.start if turn.timed else placed[-1].end if placed else 0.0
            turn = replace(turn, start=start, end=start)
        placed.append(turn)
    return tuple(sorted(placed, key=lambda turn: turn.start))


_remembered = lru_cache(maxsize=512)(_read)
"""A corpus's reader takes the spans from a transcript, and then `check` takes its words."""


def _with_ends(turns: list[Turn]) -> list[Turn]:
    """Where only starts are written, a turn lasts until the next, and the last as long as its words usually take."""
    starts = [turn.start for turn in turns if turn.timed]
    spoken = sum(len(words(turn.text)) for turn in turns[:-1] if turn.timed)
    if spoken > _MOST_WORDS_A_SECOND * (max(starts) - min(starts)):  # hours and minutes of the day
        return turns
    last = turns[-1].start + _USUAL_SECONDS_A_WORD * len(words(turns[-1].text))
    ends = [*(turn.start for turn in turns[1:]), last]
    return [replace(turn, end=end) for turn, end in zip(turns, ends, strict=True)]


def _in_seconds(turns: list[Turn]) -> list[Turn]:
    """Whole numbers that would give each word minutes are milliseconds."""
    timed = [turn for turn in turns if turn.end > turn.start]
    if not all(float(time).is_integer() for turn in timed for time in (turn.start, turn.end)):
        return turns
    paces = [(turn.end - turn.start) / count for turn in timed if (count := len(words(turn.text)))]
    fastest, slowest = _MILLISECONDS_A_WORD
    if not paces or not fastest <= median(paces) <= slowest or max(turn.end for turn in timed) < slowest:
        return turns
    return [replace(turn, start=turn.start / 1000, end=turn.end / 1000) for turn in turns]


def spoken_by(turns: Sequence[Turn], speaker: str) -> list[Turn]:
    """One speaker's turns."""
    own = [turn for turn in turns if name_key(turn.speaker) == name_key(speaker)]
    if not own:
        known = {turn.speaker for turn in turns} - {""}
        fix = (
            suggest(speaker, known)
            if known
            else "It names no speaker at all. If all its words are the participant's, leave `speaker` empty."
        )
        raise UnusableError(f"it has no turn by the speaker '{speaker}'. {fix}")
    return own


def speaker_spans(turns: Sequence[Turn], speaker: str) -> tuple[Spans, Spans]:
    """When the speaker speaks, and when others do: merged, and without the scrubbed stretches."""
    own = spoken_by(turns, speaker)
    names = {turn.speaker for turn in own}
    scrubbed = _merged(turn for turn in turns if turn.scrubbed)
    others = _merged(turn for turn in turns if turn.speaker not in names)
    return _without(_merged(own), scrubbed), _without(others, scrubbed)


def _merged(turns: Iterable[Turn]) -> Spans:
    spans = ((max(turn.start, 0.0), turn.end) for turn in turns)
    return united((start, end) for start, end in spans if end > start)


def _without(spans: Spans, holes: Spans) -> Spans:
    for low, high in holes:
        pieces = (piece for start, end in spans for piece in ((start, min(end, low)), (max(start, high), end)))
        spans = tuple((start, end) for start, end in pieces if end > start)
    return spans
