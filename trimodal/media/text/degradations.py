"""Degradations of a transcript. None lowers the quality figure: a real fault would not announce itself."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from trimodal.errors import UnusableError
from trimodal.media.base import Degradation
from trimodal.media.text import SPOKEN, WRITTEN
from trimodal.media.text.turns import Turn
from trimodal.media.text.words import WORD, is_han

_SUBSTITUTED, _DELETED = 0.6, 0.25  # the remaining errors are insertions
_EVERYDAY_WORDS = """
    a about after air all an and any are as at back be been book but by call can car come could day did do door down
    each end far find first for four from get give go had hand has have he hear her here high him his hour house how if
    in is it its just know land last left let light line long look made make man many may might more much name near new
    night now of off old on one or other out over own part place put right road said same saw say sea see she side so
    some son take tell than that the their them then there these they thing this three time to too two up use was water
    way week were what when where which while who will with word work would write year you your
""".split()  # noqa: SIM905


class TextDegradation(Degradation):
    modality: ClassVar[str] = "text"
    kinds: ClassVar[frozenset[str]] = WRITTEN | SPOKEN


class Absent(TextDegradation):
    """Each transcript is lost with probability `strength`."""

    def apply(self, chunks: Iterator[Turn], rng: np.random.Generator) -> Iterator[Turn]:
        if rng.random() < self.strength:
            raise UnusableError("its transcript is withheld in this condition")
        yield from chunks


class Cut(TextDegradation):
    """The last `strength` of the words is lost. The first word always stays."""

    def apply(self, chunks: Iterator[Turn], rng: np.random.Generator) -> Iterator[Turn]:
        turns = [(turn, [word.start() for word in WORD.finditer(turn.text)]) for turn in chunks]
        left = max(1, round((1 - self.strength) * sum(len(starts) for _, starts in turns)))
        for turn, starts in turns:
            if left >= len(starts):
                yield turn
            elif left > 0:
                end = turn.start + (turn.end - turn.start) * left / len(starts)
                yield replace(turn, text=turn.text[: starts[left]].rstrip(), end=end)
            left -= len(starts)


class WordErrors(TextDegradation):
    """Each word is misheard with probability `strength`: replaced, dropped or followed by a stray one."""

    def apply(self, chunks: Iterator[Turn], rng: np.random.Generator) -> Iterator[Turn]:
        for turn in chunks:
            text = WORD.sub(lambda word: self._heard(word[0], rng), turn.text)
            yield replace(turn, text=" ".join(text.split()))

    def _heard(self, word: str, rng: np.random.Generator) -> str:
        chance, sort, which = rng.random(3)  # always three draws, so a greater strength only adds errors
        if chance >= self.strength:
            return word
        if is_han(word):
            row, column = divmod(int(which * 3755), 94)  # the 3,755 commonest characters, as GB 2312 lists them
            stray, gap = bytes([0xB0 + row, 0xA1 + column]).decode("gb2312"), ""
        else:
            stray, gap = _EVERYDAY_WORDS[int(which * len(_EVERYDAY_WORDS))], " "
        if sort < _SUBSTITUTED:
            return stray
        return "" if sort < _SUBSTITUTED + _DELETED else word + gap + stray
