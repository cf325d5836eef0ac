"""Embeddings of a pretrained text model."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, reduce
from typing import Literal, Self, cast

import numpy as np
from pydantic import Field

from trimodal.cache.disk import DiskCache, cache_folder
from trimodal.cache.models import Model, ModelRef, fetch, weight_files
from trimodal.encoders.base import Gather, Sink
from trimodal.encoders.networks import Inputs, Network, Precision, loading, open_network, read_config
from trimodal.encoders.text.base import TextEncoder, confidence
from trimodal.encoders.text.tokens import Chunk, Chunker
from trimodal.errors import UnusableError, UserError
from trimodal.media.text.turns import Turn
from trimodal.media.text.words import base_language
from trimodal.records import Features, Missing
from trimodal.worker import Resources, granted_resources, heartbeat

_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_BY_LANGUAGE: dict[str | None, str] = {
    "en": "sentence-transformers/all-mpnet-base-v2",
    "zh": "hfl/chinese-macbert-base",
}
_BATCH_TOKENS = 512
_USUAL_TOKENS = 512

Step = Callable[[np.ndarray], np.ndarray]

# In the order in which sentence-transformers joins them.
_SENTENCE_MODES = {"cls_token": "cls", "max_tokens": "max", "mean_tokens": "mean", "lasttoken": "lasttoken"}
_ACTIVATIONS: dict[str, Step] = {"Tanh": np.tanh, "Identity": np.asarray}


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
        chunker, pool = _reader(model, self.chunk_tokens, self.pooling)
        network = _network(model, self.precision, chunker.gives_types, granted_resources())
        chunked = [_chunks(chunker, turns) for turns in texts]
        vectors: dict[Chunk, np.ndarray] = {}
        for batch in _batches([chunk for chunks in chunked if isinstance(chunks, list) for chunk in chunks]):
            heartbeat()
            for chunk, states in zip(batch, network(_padded(batch, chunker)), strict=True):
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
def _network(model: Model, precision: Precision, with_types: bool, granted: Resources) -> Network:
    """`granted` is here to tell the cache's entries apart."""
    example = {"input_ids": np.zeros((2, 4), np.int64), "attention_mask": np.tri(2, 4, 2, np.int64)}
    if with_types:
        example["token_type_ids"] = np.zeros((2, 4), np.int64)
    return open_network(model, precision, example)


@lru_cache(maxsize=8)
def _reader(model: Model, chunk_tokens: int | None, pooling: str) -> tuple[Chunker, Step]:
    config = read_config(model)
    if "vocab_size" not in config or "conv_stride" in config or config.get("is_encoder_decoder"):
        found = f"says {config.get('model_type')!r}" if config else "is missing"
        raise UserError(f"{model.path}: this is no text encoder like BERT: its config.json {found}. Name another.")
    trained = read_config(model, "sentence_bert_config.json").get("max_seq_length") or _USUAL_TOKENS
    most = chunk_tokens or min(trained, _USUAL_TOKENS)
    if (positions := config.get("max_position_embeddings", 0)) > 0:
        if config.get("model_type") in ("roberta", "xlm-roberta", "camembert", "mpnet"):
            positions -= config.get("pad_token_id", 1) + 1  # they number their positions from after the padding token
        most = min(most, positions)
    chunker = Chunker(model, most)
    return chunker, _pooling(model, pooling, chunker.summary_token)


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


def _padded(batch: list[Chunk], chunker: Chunker) -> Inputs:
    """Always on the right, whichever side the tokenizer prefers: a token then stands where it would stand alone."""
    lengths = np.array([len(chunk.ids) for chunk in batch])
    mask = np.arange(lengths.max()) < lengths[:, None]
    inputs = {"input_ids": np.full(mask.shape, chunker.padding, np.int64), "attention_mask": mask.astype(np.int64)}
    inputs["input_ids"][mask] = np.concatenate([chunk.ids for chunk in batch])
    if chunker.gives_types:
        inputs["token_type_ids"] = np.zeros(mask.shape, np.int64)
        inputs["token_type_ids"][mask] = np.concatenate([chunk.types for chunk in batch])
    return inputs


def _pooling(model: Model, pooling: str, summary_token: int) -> Step:
    """A function of tokens x width, without padding. `auto` is a sentence model's own pipeline, or else the mean."""
    ways: dict[str, Step] = {
        "cls": lambda states: states[summary_token],
        "max": lambda states: states.max(axis=0),
        "mean": lambda states: states.mean(axis=0),
        "lasttoken": lambda states: states[-1],
    }
    if pooling != "auto" or not (model.path / "modules.json").is_file():
        return ways.get(pooling, ways["mean"])
    with loading(model):
        modules: list[dict[str, str]] = list(read_config(model, "modules.json"))  # type: ignore[arg-type]
        steps = [_step(model, module["type"].rpartition(".")[2], module["path"], ways) for module in modules[1:]]
    return lambda states: reduce(lambda values, step: step(values), steps or [ways["mean"]], states)


def _step(model: Model, kind: str, folder: str, ways: dict[str, Step]) -> Step:
    config = read_config(model, f"{folder}/config.json")
    if kind == "Normalize":
        return lambda vector: vector / np.linalg.norm(vector)
    if kind == "Pooling":
        flagged = {key.removeprefix("pooling_mode_") for key, on in config.items() if "_mode_" in key and on}
        modes = [
            name for flag, name in _SENTENCE_MODES.items() if flag in flagged or name == config.get("pooling_mode")
        ]
        if modes and flagged <= set(_SENTENCE_MODES):
            return lambda states: np.concatenate([ways[mode](states) for mode in modes])
    if kind == "Dense" and (activation := _ACTIVATIONS.get(config["activation_function"].rpartition(".")[2])):
        layer = _dense_weights(model, folder)
        weight, bias = layer["linear.weight"], layer["linear.bias"] if config["bias"] else 0
        return lambda vector: activation(weight @ vector + bias)
    raise UserError(
        f"{model.path}: its sentence module '{folder}' is missing or not supported. "
        "Set the encoder's `pooling` to `mean` or `cls`."
    )


def _dense_weights(model: Model, folder: str) -> dict[str, np.ndarray]:
    """Kept in the cache, so that only the first run imports torch."""
    cache, key = DiskCache(cache_folder("exported") / "dense"), [model.revision, folder]
    if entry := cache.get(key):
        return entry[1]
    from trimodal.encoders.torch_networks import read_tensors

    tensors = read_tensors(weight_files(model.path / folder)[0])
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise UserError(f"{model.path / folder}: its weights hold NaN or infinity. Give another checkpoint.")
    arrays = {name: tensor.detach().float().numpy() for name, tensor in tensors.items()}
    cache.put(key, None, arrays)
    return arrays
