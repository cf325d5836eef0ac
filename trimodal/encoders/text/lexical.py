"""Counts and rates of word classes, for English and Chinese."""

import re
import tomllib
from collections import Counter
from functools import cache
from importlib.resources import files

import numpy as np

from trimodal.encoders.base import Gather, Sink
from trimodal.encoders.text.base import TextEncoder, confidence, extent
from trimodal.media.text.turns import Turn
from trimodal.media.text.words import is_han, words
from trimodal.records import Features

_CLASSES = ("first_singular", "first_plural", "negation", "filler", "positive", "negative")
_NAMES = ("words", "distinct_words", *(f"{name}_rate" for name in _CLASSES), "sentiment")
_VALENCE = {"positive": 1, "negative": -1}
_NEGATION_REACH = 3
_CLAUSE_END = re.compile(r"[.,;:!?。，、；：！？…]|\bbut\b|但是|可是")


class Lexical(TextEncoder):
    """Word counts; rates of first-person words, negations, fillers and emotion words; and sentiment."""

    def open(self) -> Sink:
        return Gather(_measure)


def _measure(turns: list[Turn]) -> Features:
    clauses = [words(clause) for turn in turns for clause in _CLAUSE_END.sub(r"\n\g<0>", turn.text).split("\n")]
    said = Counter(word for clause in clauses for word in clause)
    total = said.total()
    values = np.full(len(_NAMES), np.nan)
    values[:2] = total, len(said)
    covered = sum(count for word, count in said.items() if word.isascii() or is_han(word))
    if turns[0].language in (None, "en", "zh") and 2 * covered > total:
        found, sentiment = _classify(clauses)
        values[2:] = np.array([*(found[name] for name in _CLASSES), sentiment]) / total
    return Features(values[None], extent(turns), _NAMES, confidence(turns))


def _classify(clauses: list[list[str]]) -> tuple[Counter[str], int]:
    """How often each class occurs, and positive less negative words. A negation just before one turns it round."""
    classes, longest = _lexicon()
    found: Counter[str] = Counter()
    sentiment = 0
    for clause in clauses:
        at, negated_until = 0, 0
        while at < len(clause):
            entry, size = clause[at], 1
            for length in range(longest.get(entry, 1), 1, -1):
                if (joined := "".join(clause[at : at + length])) in classes:
                    entry, size = joined, len(joined)
                    break
            if name := classes.get(entry):
                found[name] += 1
                sentiment += _VALENCE.get(name, 0) * (-1 if at < negated_until else 1)
                if name == "negation":
                    negated_until = at + size + _NEGATION_REACH
            at += size
    return found, sentiment


@cache
def _lexicon() -> tuple[dict[str, str], dict[str, int]]:
    """Each entry's class, and for each Chinese character the length of the longest entry that it begins."""
    lists = tomllib.loads(files(__package__).joinpath("lexicon.toml").read_text(encoding="utf-8"))
    classes = {entry: name for language in lists.values() for name in language for entry in language[name].split()}
    return classes, {entry[0]: len(entry) for entry in sorted(classes, key=len) if is_han(entry)}
