"""The contract of an encoder, and the one that passes ready features through."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import compress
from typing import Any, ClassVar, Literal, Self

import numpy as np

from trimodal.cache.models import ModelRef
from trimodal.components import Component
from trimodal.errors import UnusableError, raise_if_machine_failed
from trimodal.media.base import Decoder
from trimodal.records import Features, Missing, Source


class Sink(ABC):
    """Takes one item's chunks in order. Either method may raise `UnusableError`."""

    @abstractmethod
    def push(self, chunk: Any) -> None:
        """Other sinks get the same chunk, so leave it as it is."""

    @abstractmethod
    def finish(self) -> Features | Missing: ...


class Gather(Sink):
    """A sink for streams small enough to hold whole."""

    def __init__(self, encode: Callable[[list[Any]], Features | Missing]) -> None:
        self.chunks: list[Any] = []
        self._encode = encode

    def push(self, chunk: Any) -> None:
        self.chunks.append(chunk)

    def finish(self) -> Features | Missing:
        return self._encode(self.chunks)


class Encoder(Component):
    """Turns one modality's chunks into features. Import heavy libraries inside methods."""

    modality: ClassVar[str | None]
    """None: whichever modality has a source that it accepts."""
    kinds: ClassVar[frozenset[str]]
    """The kinds of source that it can encode."""
    decoder: ClassVar[str | None] = None
    """Whose chunks it takes, if not its modality's."""
    needs: ClassVar[frozenset[str]] = frozenset()
    """Costly extras that it wants in the chunks, such as `crops`."""
    scaling: ClassVar[Literal["standard", "counts"]] = "standard"
    """How a head treats the dims inside the fold: z-scores, or TF-IDF for counts, where an absent name is zero."""

    def slot(self, modality: str) -> str:
        """Which of an item's sources it reads: `speech`, say, or a corpus's extra such as `speech.covarep`."""
        return modality

    def accepts(self, source: Source) -> bool:
        return source.kind in self.kinds

    def why_left_out(self, decoder: Decoder, sources: Sequence[Source]) -> str | None:
        """Why it can encode none of these sources, where their kinds or headers show that. A run then does without."""
        return None

    def for_language(self, language: str | None) -> Self:
        """These settings with all that depends on the corpus's language filled in."""
        return self

    def models(self) -> list[ModelRef]:
        """The pretrained models that it loads. Their revisions join its cache key."""
        return []

    @abstractmethod
    def open(self) -> Sink: ...

    def finish_all(self, sinks: Sequence[Sink]) -> list[Features | Missing]:
        """Finish several short items at once. Override it to batch them through a network."""
        return [_finish(sink) for sink in sinks]


def _finish(sink: Sink) -> Features | Missing:
    try:
        return sink.finish()
    except UnusableError as error:
        raise_if_machine_failed(error)
        return Missing(str(error))


@lru_cache(16)
def _chosen(
    features: tuple[str, ...], others: tuple[str, ...], keep: tuple[str, ...], drop: tuple[str, ...]
) -> tuple[tuple[str, ...], list[bool]]:
    kept, dropped = ({name + end for name in names for end in ("", "_mean", "_sd")} for names in (keep, drop))
    wanted = [name not in dropped for name in features] + [name in kept for name in others]
    return tuple(compress(features + others, wanted)), wanted


class Ready(Encoder):
    """Features given as tables, `.npy` files or arrays, for any modality. Every recipe uses them."""

    modality = None
    kinds = frozenset({"features"})
    decoder = "ready"

    keep: list[str] = []
    """Columns of feature tables that are features although they were set aside."""
    drop: list[str] = []
    """Columns of feature tables that are not features although they were taken for some."""

    def with_chosen_columns(self, source: Source) -> Source:
        """After `keep` and `drop`. For a table of frames, a column's name stands for its mean and its SD."""
        if not (self.keep or self.drop) or source.names is None:
            return source
        spare = source.set_aside
        names, wanted = _chosen(source.names, (spare and spare.names) or (), tuple(self.keep), tuple(self.drop))
        if names == source.names:
            return source
        values = np.hstack([np.asarray(one.inline) for one in (source, spare) if one])
        return replace(source, inline=np.ascontiguousarray(values[:, wanted]), names=names, set_aside=None)

    def open(self) -> Sink:
        return Gather(lambda chunks: chunks[0])
