"""The participant's words in a written source."""

from collections.abc import Iterable, Sequence

import numpy as np

from trimodal.errors import UnusableError
from trimodal.media.spans import SpanMemory, positions_within
from trimodal.media.text.formats.names import PARTICIPANT, is_interviewer
from trimodal.media.text.turns import Turn, name_key, read_turns, spoken_by
from trimodal.media.text.words import has_words, in_one_script
from trimodal.records import Source, Spans

READING_VERSION = 2
"""Part of the cache key of written text. Raise it when a file would give other words than before."""
_OPTIONS = ("speaker", "others", "everyone", "offset", "recording")
"""Those of a source that choose its turns."""

_transcripts = SpanMemory[tuple[list[Turn], np.ndarray, np.ndarray]](8)


def written_turns(source: Source, language: str | None) -> list[Turn]:
    """The turns of the source's `speaker`, within its spans.

    With the option `others` they are the other named speakers' instead, and with `everyone` all of them.
    """
    turns = _speakers_turns(source) if source.spans is None else _turns_within(source, source.spans)
    return with_words((tidied(turn, language) for turn in turns), "it holds no words of the participant")


def _speakers_turns(source: Source) -> list[Turn]:
    turns = read_turns(source)
    speaker = source.options.get("speaker")
    if source.options.get("others"):
        return [turn for turn in turns if turn.speaker and name_key(turn.speaker) != name_key(speaker or "")]
    if not source.options.get("everyone") and (speaker := speaker or participant_among(turns)):
        return spoken_by(turns, speaker) if turns else []
    return turns


def _turns_within(source: Source, spans: Spans) -> list[Turn]:
    """Those whose middle lies in the spans, or all if they have no times."""

    def read() -> tuple[list[Turn], np.ndarray, np.ndarray]:
        turns = _speakers_turns(source)
        middles = np.array([(turn.start + turn.end) / 2 for turn in turns])
        return turns, middles.argsort(), np.sort(middles)

    turns, order, middles = _transcripts.get(source, tuple(map(source.options.get, _OPTIONS)), read)
    if not turns or not turns[0].timed:
        return turns
    return [turns[at] for at in np.sort(order[positions_within(middles, spans)])]


def participant_among(turns: Sequence[Turn]) -> str:
    """The participant's name where the manifest gives none; empty if the turns are all one person's."""
    speakers = {name_key(turn.speaker): turn.speaker for turn in turns if turn.speaker}
    if PARTICIPANT in speakers:
        return speakers[PARTICIPANT]
    names = ", ".join(sorted(speakers.values()))
    if len(speakers) > 1:
        raise UnusableError(f"it holds the words of {names}. Name the participant in the manifest's `speaker` column.")
    if is_interviewer(names):
        raise UnusableError(
            f"the only speaker that it names is {names}. Put a name before the participant's turns too."
        )
    return ""


def tidied(turn: Turn, language: str | None) -> Turn:
    text = in_one_script(" ".join(turn.text.split()), language)
    return Turn(turn.start, turn.end, turn.speaker, text, turn.confidence, turn.scrubbed, language)


def with_words(turns: Iterable[Turn], reason: str) -> list[Turn]:
    worded = [turn for turn in turns if has_words(turn.text)]
    if not worded:
        raise UnusableError(reason)
    return worded
