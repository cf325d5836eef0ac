"""Whether a file of turns can belong to a recording."""

from collections.abc import Sequence
from statistics import median
from typing import Any, NamedTuple

from trimodal.errors import UnusableError, raise_if_machine_failed
from trimodal.media.speech.decoder import seconds_of
from trimodal.records import Source, Spans

_OVERRUN, _OVERRUN_SECONDS = 1.25, 5.0
_SHORTEST_USUAL_TURN = 0.3
_MOST_WORDS_A_SECOND = 10


class Misfit(NamedTuple):
    reason: str
    beyond: float
    """It concerns the spans that end later than this, in seconds."""


def check_turns_fit(turns: Sequence[Any], audio: Source) -> None:
    """Refuse timed turns in another unit than seconds, or of another recording.

    Each turn has a `start`, an `end` and a `text`. `audio` has the row's own span.
    """
    refuse_misfit(find_misfit(turns, audio), audio.spans)


def refuse_misfit(misfit: Misfit | None, spans: Spans | None) -> None:
    if misfit and (not spans or spans[-1][1] > misfit.beyond):
        raise UnusableError(misfit.reason)


def find_misfit(turns: Sequence[Any], audio: Source) -> Misfit | None:
    """For the whole recording, so that one answer serves all of its spans."""
    try:
        seconds = seconds_of(audio)
    except (UnusableError, OSError) as error:  # the decoder gives the reason
        raise_if_machine_failed(error, audio.place)
        return None
    timed = [turn for turn in turns if turn.end > turn.start]
    if not seconds or not timed:
        return None
    last = max(turn.end for turn in timed)
    if last > _OVERRUN * seconds + _OVERRUN_SECONDS:
        seconds = seconds_of(audio, counted=True) or seconds  # the header of joined takes gives the first one's length
    mismatch = f"its turns end at {last:g} s, but the audio lasts {seconds:.1f} s"
    if last > _OVERRUN * seconds + _OVERRUN_SECONDS:
        cause = "They look like milliseconds" if 200 < last / seconds < 1300 else "They do not fit this recording"
        return Misfit(f"{mismatch}. {cause}: give its own turns, in seconds", 0)
    lengths = [turn.end - turn.start for turn in timed]
    word_rate = sum(len(turn.text.split()) for turn in timed) / sum(lengths)
    too_quick = median(lengths) < _SHORTEST_USUAL_TURN or word_rate > _MOST_WORDS_A_SECOND
    if seconds <= (longest := last * (3 if too_quick else 25)):
        return None
    return Misfit(
        f"{mismatch}. They look like minutes or another unit: give them in seconds. "
        "If they are meant to cover only the start, say where that ends in the column `end`",
        longest,
    )
