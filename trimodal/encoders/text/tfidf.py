"""Hashed n-gram counts. The head weights them, on training people only."""

from functools import cache
from itertools import chain
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field
from xxhash import xxh3_64_intdigest

from trimodal.encoders.base import Gather, Sink
from trimodal.encoders.text.base import TextEncoder, confidence, extent
from trimodal.media.text.turns import Turn
from trimodal.media.text.words import words
from trimodal.records import Features

_MIX = np.uint64(0x9E3779B97F4A7C15)


class Tfidf(TextEncoder):
    """Counts of word n-grams, or of character n-grams in Chinese, which the head turns into TF-IDF inside each fold."""

    scaling: ClassVar[Literal["standard", "counts"]] = "counts"

    longest: int = Field(2, ge=1, le=5)
    """The longest n-gram. None spans two turns."""
    buckets: int = Field(2**16, ge=16, le=2**20)
    """N-grams are hashed into this many counts, so that no word is stored."""

    def open(self) -> Sink:
        return Gather(self._count)

    def _count(self, turns: list[Turn]) -> Features:
        spoken = [words(turn.text) for turn in turns]
        singles = np.fromiter(map(xxh3_64_intdigest, map(str.encode, chain.from_iterable(spoken))), np.uint64)
        turn_of = np.arange(len(turns)).repeat([len(said) for said in spoken])
        found, running = [singles], singles
        for extra in range(1, self.longest):
            running = running[:-1] * _MIX + singles[extra:]
            found.append(running[turn_of[:-extra] == turn_of[extra:]])
        hashed = (np.concatenate(found) >> 32).astype(np.uint32) % self.buckets
        buckets, counts = np.unique(hashed, return_counts=True)
        names = tuple(_bucket_names(self.buckets)[buckets])
        return Features(counts[None].astype(np.float32), extent(turns), names, confidence(turns))


@cache
def _bucket_names(count: int) -> np.ndarray:
    return np.arange(count).astype(str).astype(object)
