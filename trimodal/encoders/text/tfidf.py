"""Hashed n-gram counts. The head weights them, on training people only."""

from collections.abc import Sequence
from functools import cache
from itertools import chain, pairwise
from typing import ClassVar, Literal, cast

import numpy as np
from pydantic import Field
from xxhash import xxh3_64_intdigest

from trimodal.encoders.base import Gather, Sink
from trimodal.encoders.text.base import TextEncoder, confidence, extent
from trimodal.media.text.turns import Turn
from trimodal.media.text.words import words
from trimodal.records import Features, Missing

_MIX = np.uint64(0x9E3779B97F4A7C15)


class Tfidf(TextEncoder):
    """Counts of word n-grams, or of character n-grams in Chinese, which the head turns into TF-IDF inside each fold."""

    scaling: ClassVar[Literal["standard", "counts"]] = "counts"

    longest: int = Field(2, ge=1, le=5)
    """The longest n-gram. None spans two turns."""
    buckets: int = Field(2**16, ge=16, le=2**20)
    """N-grams are hashed into this many counts, so that no word is stored."""

    def open(self) -> Sink:
        return Gather(lambda turns: self._count([turns])[0])

    def finish_all(self, sinks: Sequence[Sink]) -> list[Features | Missing]:
        return self._count([cast(Gather, sink).chunks for sink in sinks])

    def _count(self, texts: Sequence[Sequence[Turn]]) -> list[Features | Missing]:
        spoken = [words(turn.text) for turns in texts for turn in turns]
        singles = np.fromiter(map(xxh3_64_intdigest, map(str.encode, chain.from_iterable(spoken))), np.uint64)
        turn_of = np.arange(len(spoken)).repeat([len(said) for said in spoken])
        # Each text has a range of buckets of its own, so that one sort counts them all.
        starts = np.arange(len(texts) + 1) * self.buckets
        start_of = starts[:-1].repeat([len(turns) for turns in texts])[turn_of]
        found, running = [], singles
        for extra in range(self.longest):
            running = running[:-1] * _MIX + singles[extra:] if extra else singles
            hashed = start_of[extra:] + (running >> 32).astype(np.uint32) % self.buckets
            found.append(hashed[turn_of[: len(running)] == turn_of[extra:]])
        buckets, counts = np.unique(np.concatenate(found), return_counts=True)
        names, values = _bucket_names(self.buckets)[buckets % self.buckets].tolist(), counts[None].astype(np.float32)
        return [
            Features(values[:, first:last], extent(turns), tuple(names[first:last]), confidence(turns))
            for turns, (first, last) in zip(texts, pairwise(buckets.searchsorted(starts).tolist()), strict=True)
        ]


@cache
def _bucket_names(count: int) -> np.ndarray:
    return np.arange(count).astype(str).astype(object)
