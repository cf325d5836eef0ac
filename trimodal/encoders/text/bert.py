"""Embeddings of a pretrained text model."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal, Self, cast

import numpy as np
from pydantic import Field

from trimodal.cache.models import Model, ModelRef, fetch
from trimodal.encoders.base import Gather, Sink
from trimodal.encoders.networks import Precision, read_config
from trimodal.encoders.text.backbones import Backbone, first_position, open_backbone
from trimodal.encoders.text.base import TextEncoder, confidence
from trimodal.encoders.text.pooling import Step, open_pooling
from trimodal.encoders.text.tokens import Chunk, Chunker
from trimodal.errors import UnusableError
from trimodal.hardware import Resources, granted_resources
from trimodal.media.text.turns import Turn
from trimodal.media.text.words import base_language
from trimodal.records import Features, Missing
from trimodal.watchdog import heartbeat

_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_BY_LANGUAGE: dict[str | None, str] = {
    "en": "sentence-transformers/all-mpnet-base-v2",
    "zh": "hfl/chinese-macbert-base",
}
_BATCH_TOKENS = 512
_USUAL_TOKENS = 512


class Bert(TextEncoder):
    """BERT, MacBERT, RoBERTa, XLNet, MPNet or another sentence model: a vector for each chunk of the text."""

    model: str | None = None
    """A hub name or a folder. Default: MacBERT for Chinese, MPNet for English, else a multilingual MiniLM."""
    pooling: Literal["auto", "mean", "cls"] = "auto"
    """Of the last layer. `auto` is a sentence model's own pooling, or else `mean`. XLNet's `cls` token is last."""
    chunk_tokens: int | None = Field(None, ge=8)
    """The most tokens in a chunk. Default: the length that the model was made for, up to 512."""
    precision: Precision = "float32"
    """`bfloat16` is faster where the hardware has it, but differs between machines."""

    def for_language(self, language: str | None) -> Self:
        return self.model_copy(update={"model": self.model or _BY_LANGUAGE.get(base_language(language), _MULTILINGUAL)})

    def models(self) -> list[ModelRef]:
        return [ModelRef(self.model or _MULTILINGUAL)]

    def open(self) -> Sink:
        return Gather(lambda turns: self._embed([turns])[0])

    def finish_all(self, sinks: Sequence[Sink]) -> list[Features | Missing]:
        return self._embed([cast(Gather, sink).chunks for sink in sinks])

    def _embed(self, texts: Sequence[Sequence[Turn]]) -> list[Features | Missing]:
        model = fetch(self.models()[0])
        backbone = _backbone(model, self.precision, granted_resources())
        chunker, pool = _reader(model, self.chunk_tokens, self.pooling)
        chunked = [_chunks(chunker, turns) for turns in texts]
        vectors: dict[Chunk, np.ndarray] = {}
        for batch in _batches([chunk for chunks in chunked if isinstance(chunks, list) for chunk in chunks]):
            heartbeat()
            for chunk, states in zip(batch, backbone(*_padded(batch)), strict=True):
                vectors[chunk] = pool(states[: len(chunk.ids)])
        results: list[Features | Missing] = []
        for turns, chunks in zip(texts, chunked, strict=True):
            if isinstance(chunks, Missing):
                results.append(chunks)
                continue
            values, times = np.stack([vectors[chunk] for chunk in chunks]), np.array([chunk.times for chunk in chunks])
            results.append(Features(values, None if np.isnan(times).any() else times, quality=confidence(turns)))
        return results


@lru_cache(maxsize=4)
def _backbone(model: Model, precision: Precision, granted: Resources) -> Backbone:
    """`granted` is here to tell the cache's entries apart."""
    return open_backbone(model, precision)


@lru_cache(maxsize=8)
def _reader(model: Model, chunk_tokens: int | None, pooling: str) -> tuple[Chunker, Step]:
    config = read_config(model)
    trained = read_config(model, "sentence_bert_config.json").get("max_seq_length") or _USUAL_TOKENS
    most = chunk_tokens or min(trained, _USUAL_TOKENS)
    if (positions := config.get("max_position_embeddings", 0)) > 0:
        most = min(most, positions - first_position(config))
    chunker = Chunker(model, most)
    return chunker, open_pooling(model, pooling, chunker.summary_token)


def _chunks(chunker: Chunker, turns: Sequence[Turn]) -> list[Chunk] | Missing:
    try:
        return chunker.chunks(turns)
    except UnusableError as error:
        return Missing(str(error))


def _batches(chunks: list[Chunk]) -> Iterator[list[Chunk]]:
    """Chunks of like length, so that little of a batch is padding."""
    ordered = sorted(chunks, key=lambda chunk: -len(chunk.ids))
    at = 0
    while at < len(ordered):
        size = max(1, _BATCH_TOKENS // len(ordered[at].ids))
        yield ordered[at : at + size]
        at += size


def _padded(batch: list[Chunk]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Always on the right, whichever side the tokenizer prefers: a token then stands where it would stand alone."""
    lengths = np.array([len(chunk.ids) for chunk in batch])
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids, types = np.zeros((2, *mask.shape), np.int64)
    ids[mask] = np.concatenate([chunk.ids for chunk in batch])
    types[mask] = np.concatenate([chunk.types for chunk in batch])
    return ids, types, mask
