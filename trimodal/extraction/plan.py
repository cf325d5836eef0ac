"""Which encoder reads which source."""

from collections.abc import Mapping
from dataclasses import dataclass

from trimodal.corpora.corpus import Corpus
from trimodal.encoders.base import Encoder
from trimodal.media.base import Producer
from trimodal.records import MODALITIES, Source
from trimodal.store.models import ModelRef


@dataclass(frozen=True, eq=False)
class Channel:
    """One encoder on one modality, with the source that it reads for each item, by the item's position."""

    name: str
    modality: str
    encoder: Encoder
    producer: Producer
    sources: Mapping[int, Source]

    def models(self) -> list[ModelRef]:
        by_kind = {source.kind: source for source in self.sources.values()}
        reading = [model for source in by_kind.values() for model in self.producer.models(source)]
        return list(dict.fromkeys([*reading, *self.encoder.models()]))


def plan_channels(corpus: Corpus, encoders: Mapping[str, Encoder], producers: Mapping[str, Producer]) -> list[Channel]:
    """The encoders that have something to read in this corpus."""
    channels = []
    for name, encoder in encoders.items():
        for modality in [encoder.modality] if encoder.modality else sorted({*corpus.modalities, *MODALITIES}):
            producer, slot = producers[encoder.producer or modality], encoder.slot(modality)
            picked = (producer.pick(item.sources, slot) for item in corpus.items)
            sources = {position: source for position, source in enumerate(picked) if source and encoder.accepts(source)}
            if sources:
                localised = encoder.for_language(corpus.language)
                channels.append(Channel(f"{modality}@{name}", modality, localised, producer, sources))
    return sorted(channels, key=lambda channel: channel.name)
