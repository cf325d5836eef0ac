"""Speaker turns and timed transcripts, in each format that people have them in."""

import html
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from io import BytesIO
from itertools import groupby
from typing import Any
from unicodedata import normalize

from trimodal.errors import UnusableError, suggest
from trimodal.media.sources import open_source
from trimodal.records import Source, Spans
from trimodal.tables import read_table, to_numbers
from trimodal.tables.cells import WORKBOOK, decode, read_bytes

EXPORT_MARK = "# trimodal transcript"
EXPORT_VERSION = 1

_TAG = re.compile(r"<[^<>]*>|\[[^\[\]]*\]")
_SYNC = re.compile(r"[<\[]sync\w*[>\].]?", re.IGNORECASE)
_NO_WORD = re.compile(r"\bx{3,}\b|scrubbed_entry", re.IGNORECASE)
_SCRIPTED = re.compile(r"\w+ \((.*)\)")
_RTTM = re.compile(r"^(SPEAKER|SPKR-INFO)\s+\S+\s+\d", re.MULTILINE)
_CUE = re.compile(r"^([\d:.,]+) --> ([\d:.,]+).*\n?((?:.*\S.*\n?)*)", re.MULTILINE)
_VOICE = re.compile(r"<v[^ >]* ([^>]+)>|\[(SPEAKER_\d+)\]:")
_NAMED = re.compile(r"([^:\n]{1,60}): ")
_COLUMNS = {"start_time": "start", "stop_time": "end", "end_time": "end", "value": "text"}
_REMEMBERED_BYTES = 2**16


@dataclass(frozen=True)
class Turn:
    """A stretch of one person's speech. Text without a clock has NaN for its times."""

    start: float
    end: float
    speaker: str
    """Empty where the speakers were not separated."""
    text: str
    confidence: float = 1.0
    """The recogniser's, from 0 to 1; 1 for words that a person wrote down."""
    scrubbed: bool = False
    """Whether the corpus's makers silenced this stretch."""
    language: str | None = None
    """As the corpus names it, or else as the recogniser heard it."""


def read_turns(source: Source) -> list[Turn]:
    """The turns of a DAIC-WOZ or E-DAIC table, RTTM, WhisperX JSON, subtitles or an export, in order of time.

    Options: `offset` is added to every time; `recording` picks one of the recordings that an RTTM file lists.
    """
    with open_source(source) as stream:
        content = read_bytes(stream, "")
    text = "" if content.startswith(WORKBOOK) else decode(content, "")
    opening = text.lstrip()[:4096]
    if opening.startswith(EXPORT_MARK):
        turns = _exported(text)
    elif opening.startswith(("{", "[")):
        turns = _whisperx(text)
    elif _RTTM.search(opening):
        turns = _rttm(text, source.options.get("recording"))
    elif _CUE.search(opening):
        turns = _subtitles(text)
    else:
        turns = iter(_remembered_table(content)) if len(content) <= _REMEMBERED_BYTES else _table(content)
    if offset := source.options.get("offset"):
        turns = (replace(turn, start=turn.start + offset, end=turn.end + offset) for turn in turns)
    return sorted(turns, key=lambda turn: turn.start)


def name_key(speaker: str) -> str:
    """A speaker's name as it is compared: `Participant:` is `participant`."""
    return normalize("NFKC", speaker).casefold().strip(" .:")


def spoken_by(turns: Sequence[Turn], speaker: str) -> list[Turn]:
    """One speaker's turns."""
    own = [turn for turn in turns if name_key(turn.speaker) == name_key(speaker)]
    if not own:
        known = {turn.speaker for turn in turns} - {""}
        fix = suggest(speaker, known) if known else "It names no speaker at all."
        raise UnusableError(f"it has no turn by the speaker '{speaker}'. {fix}")
    return own


def speaker_spans(turns: Sequence[Turn], speaker: str) -> tuple[Spans, Spans]:
    """When the speaker speaks, and when others do: merged, and without the scrubbed stretches."""
    own = spoken_by(turns, speaker)
    names = {turn.speaker for turn in own}
    scrubbed = _merged(turn for turn in turns if turn.scrubbed)
    others = _merged(turn for turn in turns if turn.speaker not in names)
    return _without(_merged(own), scrubbed), _without(others, scrubbed)


def without_tags(text: str) -> str:
    """The words alone: no `<laughter>` or `[noise]`, no `xxx`, and a broken-off word just once."""
    return " ".join(_NO_WORD.sub(" ", _TAG.sub(" ", _SYNC.sub(" ", text))).split())


def _merged(turns: Iterable[Turn]) -> Spans:
    spans: list[tuple[float, float]] = []
    for start, end in sorted((max(turn.start, 0.0), turn.end) for turn in turns):
        if spans and start <= spans[-1][1]:
            spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
        elif end > start:
            spans.append((start, end))
    return tuple(spans)


def _without(spans: Spans, holes: Spans) -> Spans:
    for low, high in holes:
        pieces = (piece for start, end in spans for piece in ((start, min(end, low)), (max(start, high), end)))
        spans = tuple((start, end) for start, end in pieces if end > start)
    return spans


def _number(value: Any, place: str) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise UnusableError(f"{place}: {str(value)[:20]!r} stands where a number should")
    return number


def _times(start: Any, end: Any, place: str) -> tuple[float, float]:
    """A turn that ends before it starts keeps its words but takes no time."""
    first = _number(start, place)
    return first, max(first, _number(end, place))


@lru_cache(maxsize=512)
def _remembered_table(content: bytes) -> tuple[Turn, ...]:
    """A corpus's reader takes the spans from a transcript, and then `check` takes its words."""
    return tuple(_table(content))


def _table(content: bytes) -> Iterator[Turn]:
    table = read_table(BytesIO(content), "", [*_COLUMNS, *_COLUMNS.values(), "speaker"]).rename(columns=_COLUMNS)
    if not {"start", "end"} <= set(table.columns):
        raise UnusableError("it is not RTTM, WhisperX JSON, subtitles, or a table with `start` and `end` columns")
    if table.columns.has_duplicates:
        raise UnusableError(f"two of its columns give the {table.columns[table.columns.duplicated()][0]}")
    numbers = {name: to_numbers(table[name], "") for name in ("start", "end", "confidence") if name in table}
    columns = {name: numbers.get(name, column).tolist() for name, column in table.items()}
    for at, number in enumerate(table.index):
        row = {name: cells[at] for name, cells in columns.items()}
        speaker, written = row.get("speaker", ""), row.get("text", "")
        if name_key(speaker) == "ellie" and (scripted := _SCRIPTED.fullmatch(written)):
            written = scripted[1]
        words = without_tags(written)
        if words or not _SYNC.search(written):
            stated = row.get("confidence", math.nan)
            confidence = 1.0 if math.isnan(stated) else min(max(stated, 0), 1)
            times = _times(row["start"], row["end"], f"row {number}")
            yield Turn(*times, speaker, words, confidence, "scrubbed_entry" in written.lower())


def _rttm(text: str, recording: str | None) -> Iterator[Turn]:
    listed: dict[str, list[Turn]] = {}
    for number, line in enumerate(text.splitlines(), 1):
        fields = line.split()
        if fields[:1] != ["SPEAKER"]:
            continue
        if len(fields) < 8:
            raise UnusableError(f"line {number} has {len(fields)} fields, where RTTM has at least 8")
        start, length = (_number(field, f"line {number}") for field in fields[3:5])
        listed.setdefault(fields[1], []).append(Turn(start, start + max(length, 0), fields[7], ""))
    if len(listed) > 1 and recording not in listed:
        raise UnusableError(
            f"it lists several recordings, and none called '{recording or ''}'. {suggest(recording or '', listed)}"
        )
    return iter(listed.get(recording or "") or next(iter(listed.values()), []))


def _whisperx(text: str) -> Iterator[Turn]:
    try:
        document = json.loads(text)
        for number, segment in enumerate(document["segments"] if isinstance(document, dict) else document, 1):
            yield from _whisperx_segment(segment, f"segment {number}")
    except (json.JSONDecodeError, RecursionError) as error:
        raise UnusableError(f"it is not valid JSON: {error}") from None
    except (KeyError, TypeError, AttributeError):
        raise UnusableError("it is JSON, but holds no `segments` with `start`, `end` and `text`") from None


def _whisperx_segment(segment: dict[str, Any], place: str) -> Iterator[Turn]:
    """Diarisation names a speaker for each word too, and one segment can hold a question and its answer."""
    start, end = _times(segment["start"], segment["end"], place)
    speaker, words = segment.get("speaker") or "", segment.get("words") or []
    named = [word["speaker"] for word in words if word.get("speaker")]
    if len(set(named)) < 2:
        yield Turn(start, end, str(speaker or next(iter(named), "")), segment["text"].strip())
        return
    speaker, until, whose = named[0], start, []
    for word in words:  # a word that could not be aligned has no speaker and no times
        speaker = word.get("speaker") or speaker
        whose.append((str(speaker), word))
    spaced = len(segment["text"].split()) * 2 > len(words)  # Chinese is aligned character by character
    for speaker, group in groupby(whose, key=lambda pair: pair[0]):
        run = [word for _, word in group]
        timed = [word for word in run if "start" in word and "end" in word] or [{"start": until, "end": until}]
        since, until = _times(timed[0]["start"], timed[-1]["end"], place)
        yield Turn(since, until, speaker, (" " if spaced else "").join(word["word"].strip() for word in run))


def _subtitles(text: str) -> Iterator[Turn]:
    """SRT or WebVTT. Speakers are voice tags, or names and a colon where most cues begin so, as Zoom writes them."""
    cues = _CUE.findall(text)
    naming = _NAMED if 2 * sum(bool(_NAMED.match(cue[2])) for cue in cues) > len(cues) else _VOICE
    for number, (start, end, words) in enumerate(cues, 1):
        named = _VOICE.match(words) or naming.match(words)
        speaker, words = (named[1] or named[2], words[named.end() :]) if named else ("", words)
        yield Turn(*_times(_clock(start, number), _clock(end, number), ""), speaker, html.unescape(without_tags(words)))


def _clock(time: str, cue: int) -> float:
    parts = reversed(time.replace(",", ".").split(":"))
    return sum(_number(part, f"cue {cue}") * 60**power for power, part in enumerate(parts))


def _exported(text: str) -> Iterator[Turn]:
    version = text.lstrip().splitlines()[0].removeprefix(EXPORT_MARK).strip()
    if version != str(EXPORT_VERSION):
        raise UnusableError(f"it is in transcript format {version[:20]!r}, which needs a newer trimodal")
    for number, line in enumerate(text.splitlines(), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            start, end, words = [*line.split(maxsplit=2), "", ""][:3]
            yield Turn(*_times(start, end, f"line {number} must begin with two times"), "", without_tags(words))
