"""The participant's words: as given, or recognised from speech."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from trimodal.errors import UnusableError
from trimodal.media.base import Producer, Request
from trimodal.media.text.turns import EXPORT_MARK, Turn, parse_turns, source_text, spoken_by, without_tags
from trimodal.media.text.words import in_one_script, words
from trimodal.records import Source


class TextProducer(Producer):
    """Gives `Turn`s, with Chinese in simplified characters."""

    transcriber: dict[str, Any] | None = None
    """Set by the recipe's `transcriber` table."""

    def stream(self, source: Source, request: Request) -> Iterator[Turn]:
        turns = (replace(turn, text=in_one_script(turn.text, request.language)) for turn in _written(source))
        return request.damaged("text", turns)

    def probe(self, source: Source) -> float | None:
        _written(source)
        return None


def _written(source: Source) -> list[Turn]:
    text = source_text(source)
    if source.kind == "transcript" or text.lstrip().startswith(EXPORT_MARK):
        turns = parse_turns(text, source)
        if speaker := source.options.get("speaker"):
            turns = spoken_by(turns, speaker)
        if source.spans is not None:
            turns = [turn for turn in turns if any(a <= (turn.start + turn.end) / 2 < b for a, b in source.spans)]
    else:
        turns = [Turn(math.nan, math.nan, "", " ".join(text.split()))]
    turns = [turn for turn in turns if words(without_tags(turn.text))]
    if not turns:
        raise UnusableError("it holds no words")
    return turns
