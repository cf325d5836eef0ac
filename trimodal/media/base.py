"""The contract of a decoder."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from trimodal.cache.disk import DiskCache
from trimodal.cache.models import ModelRef
from trimodal.components import Component, Registry
from trimodal.errors import UserError
from trimodal.records import OPEN_END, Source, Spans


class Degradation(Component):
    """A seeded degradation of a raw signal."""

    modality: ClassVar[str]
    kinds: ClassVar[frozenset[str]]
    """The kinds of source that it can be done to."""

    strength: float = Field(0.5, gt=0, le=1)
    """From barely there to severe."""

    def reaches(self, modality: str, source: Source) -> bool:
        """Whether it changes what `modality` reads. Degraded audio also reaches a transcript made from it."""
        return source.kind in self.kinds and (
            modality == self.modality or (self.modality, modality) == ("speech", "text")
        )

    @abstractmethod
    def apply(self, chunks: Iterator[Any], rng: np.random.Generator) -> Iterator[Any]:
        """The degraded stream. Chunks are the rawest that the modality has: frames, samples or words."""


@dataclass(frozen=True)
class Request:
    """What a job asks of a decoder."""

    needs: frozenset[str] = field(default_factory=frozenset)
    """The union of the `needs` of the encoders that it feeds."""
    language: str | None = None
    degradation: Degradation | None = None
    seed: int = 0
    """Seeds the degradation; it differs from recording to recording."""
    cache: DiskCache | None = None
    """Where to keep costly steps, such as a track or a transcript. It is this content's own, and heeds `opened`."""
    remarks: list[str] = field(default_factory=list)
    """The decoder adds what it had to fix. That is cached with the features, and reported by every run."""
    opened: list[Path] = field(default_factory=list)
    """The decoder adds each other file that it reads or looks for, before it does. Cached results depend on them."""
    header: dict[str, str] = field(default_factory=dict)
    """An EEG decoder adds how and when the file was recorded, which spares opening it once more for that."""

    def degraded(self, modality: str, chunks: Iterator[Any]) -> Iterator[Any]:
        if self.degradation is None or self.degradation.modality != modality:
            return chunks
        return self.degradation.apply(chunks, np.random.default_rng(self.seed))

    def degradation_key(self) -> Any:
        return self.degradation and [self.degradation.identity(), self.seed]


class Decoder(Component):
    """Decodes the sources of one modality into chunks. Its settings are the recipe's `[media.<modality>]` table."""

    thread_safe: ClassVar[bool] = True
    """Whether several sources may be examined at once, on threads of one process."""

    def check_installed(self, sources: Iterable[Source]) -> None:
        """Raise `UserError` if reading these sources takes an optional package that is not installed."""

    def pick(self, sources: Mapping[str, Source], slot: str) -> Source | None:
        """The source, among an item's, that fills a slot."""
        return sources.get(slot)

    def models(self, source: Source) -> list[ModelRef]:
        """The pretrained models that reading this source takes."""
        return []

    def origin(self, source: Source) -> str | None:
        """What measured the source, such as `OpenFace`, where features of different origins cannot be compared."""
        return None

    def origin_of_features(self, names: Iterable[str]) -> str | None:
        """The origin that features of these names must have had."""
        return None

    def common_origin(self, sources: Iterable[Source]) -> str | None:
        """The one origin of these sources. Several raise `UserError`: a head could learn which is which."""
        found = {self.origin(source): source for source in sources}
        found.pop(None, None)
        if len(found) > 1:
            listed = " and ".join(f"by {origin} (such as {source.place})" for origin, source in found.items())
            raise UserError(
                f"The corpus mixes recordings that are measured {listed}. Their features differ, so a head could "
                "learn which is which. Give everybody the same kind of file, or run each kind on its own."
            )
        return next(iter(found), None)

    def key(self, source: Source, language: str | None) -> Any:
        """All of this decoder that bears on what it makes of this source."""
        return self.identity()

    @abstractmethod
    def stream(self, source: Source, request: Request) -> Iterator[Any]:
        """Decode once, in bounded memory, keeping to the source's spans. Bad content raises `UnusableError`."""

    @abstractmethod
    def probe(self, source: Source) -> float | None:
        """Seconds of recording, if known, from a quick look and without a model. Bad content raises `UnusableError`."""

    def examine(self, source: Source) -> tuple[float | None, str]:
        """What `probe` gives, and a remark on what had to be fixed in the recording; empty if nothing had."""
        return self.probe(source), ""


def runs(mask: np.ndarray) -> np.ndarray:
    """A row of (first, one past the last) for each run of True."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def within(times: np.ndarray, spans: Spans) -> np.ndarray:
    """Which times lie in the spans."""
    return np.searchsorted(np.ravel(spans), times, side="right") % 2 == 1


def seconds_within(spans: Spans, duration: float | None) -> float | None:
    """How much of a recording the spans select. None if they last to its end, and that is unknown."""
    if duration is None and spans and spans[-1][1] >= OPEN_END:
        return None
    return float(np.diff(np.clip(spans, 0, duration)).sum())


DECODERS = Registry[Decoder](
    "media",
    {
        "eeg": "trimodal.media.eeg.decoder:EegDecoder",
        "face": "trimodal.media.face.decoder:FaceDecoder",
        "ready": "trimodal.media.ready:ReadyDecoder",
        "speech": "trimodal.media.speech.decoder:AudioDecoder",
        "text": "trimodal.media.text.decoder:TextDecoder",
    },
)
