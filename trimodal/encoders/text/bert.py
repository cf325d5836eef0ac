"""Embeddings of a pretrained text model, from chunks of its tokens that lose none of the text."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any, Literal, Self, cast

import numpy as np
from pydantic import Field

from trimodal.cache.disk import DiskCache, cache_folder
from trimodal.cache.models import Model, ModelRef, fetch, weight_files
from trimodal.encoders.base import Gather, Sink
from trimodal.encoders.networks import Inputs, Network, Precision, loading, open_network, read_config
from trimodal.encoders.text.base import TextEncoder, confidence
from trimodal.errors import UnusableError, UserError
from trimodal.media.text.turns import Turn
from trimodal.media.text.words import base_language, mostly_chinese
from trimodal.records import Features, Missing
from trimodal.worker import Resources, granted_resources, heartbeat

_EVERYDAY_CHINESE = "最近晚上总是睡得很晚觉得累"
_FULL_VOCABULARY = 10_000
_UNKNOWN = ("[UNK]", "<unk>")
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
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


@dataclass(frozen=True, eq=False)
class Chunk:
    """As much text as the model takes at once, with its special tokens."""

    ids: np.ndarray
    types: np.ndarray
    times: tuple[float, float]


class Chunker:
    def __init__(self, model: Model, most_tokens: int) -> None:
        self._tokenizer = _tokenizer(model)
        self._unknown = [found for name in _UNKNOWN if (found := self._tokenizer.token_to_id(name)) is not None]
        self._lower = read_config(model, "sentence_bert_config.json").get("do_lower_case", False)
        probe = self._tokenizer.encode(_EVERYDAY_CHINESE)
        self.padding = read_config(model).get("pad_token_id") or 0
        self.gives_types = any(probe.type_ids) and "token_type_ids" in _auto_tokenizer(model).model_input_names
        own = np.flatnonzero(np.array(probe.special_tokens_mask) == 0)
        self._before, self._after = int(own[0]), len(probe) - 1 - int(own[-1])
        self._room = most_tokens - self._before - self._after
        spelled_out = len(own) > 1.5 * len(_EVERYDAY_CHINESE) or np.isin(probe.ids, self._unknown).any()
        self._lacks_chinese = spelled_out and self._tokenizer.get_vocab_size(with_added_tokens=False) > _FULL_VOCABULARY

    @property
    def summary_token(self) -> int:
        """Where the classification token stands: first, or last in XLNet."""
        return 0 if self._before else -1

    def chunks(self, turns: Sequence[Turn]) -> list[Chunk]:
        text = " ".join(turn.text for turn in turns)
        encoding = self._tokenizer.encode(text.lower() if self._lower else text)
        ids, types = np.array(encoding.ids), np.array(encoding.type_ids)
        first, last = self._before, len(ids) - self._after
        unknown = sum(map(encoding.ids.count, self._unknown))
        if 2 * unknown > last - first or last == first or (self._lacks_chinese and mostly_chinese(text)):
            raise UnusableError(
                "the text model does not know its language. Fill in the `language` column, or name a multilingual "
                "model in the encoder's `model` setting."
            )
        if last - first <= self._room:
            return [Chunk(ids, types, (turns[0].start, max(turn.end for turn in turns)))]
        # Within a turn, time is taken to pass evenly over its characters.
        ends = np.cumsum([len(turn.text) + 1 for turn in turns])
        characters = np.column_stack([np.r_[0, ends[:-1]], ends - 1]).ravel()
        clock = np.maximum.accumulate([time for turn in turns for time in (turn.start, turn.end)])
        offsets, chunks = encoding.offsets, []
        for start, end in self._cuts(encoding.word_ids, first, last):
            kept = np.r_[:first, start:end, last : len(ids)]
            since, until = np.interp([offsets[start][0], offsets[end - 1][1]], characters, clock)
            chunks.append(Chunk(ids[kept], types[kept], (since, until)))
        return chunks

    def _cuts(self, word_of: list[int | None], start: int, last: int) -> list[tuple[int, int]]:
        """Of nearly equal length, so that no scrap at the end weighs as much as a full chunk; and between words."""
        cuts = []
        while start < last:
            size = math.ceil((last - start) / math.ceil((last - start) / self._room))
            candidates = range(start + size, start + size // 2, -1)
            end = next((at for at in candidates if at == last or word_of[at] != word_of[at - 1]), start + size)
            cuts.append((start, end))
            start = end
        return cuts


@lru_cache(maxsize=4)
def _tokenizer(model: Model) -> Any:
    """One for all encoders of a model: a multilingual one takes half a second and 300 MB."""
    with loading(model):
        tokenizer = _open_tokenizer(model)
    # Counting with the added tokens would copy the whole vocabulary.
    if tokenizer.get_vocab_size(with_added_tokens=False) <= len(tokenizer.get_added_tokens_decoder()) + 1:
        raise UserError(f"{model.path}: the tokenizer's files are missing. Save the tokenizer beside the model.")
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = True  # a `[SEP]` that somebody typed is text
    return tokenizer


def _open_tokenizer(model: Model) -> Any:
    """From tokenizer.json, which spares the import of transformers, unless that would change what the file says."""
    from tokenizers import Tokenizer, normalizers

    if (model.path / "tokenizer.json").is_file():
        tokenizer = Tokenizer.from_file(str(model.path / "tokenizer.json"))
        lower = read_config(model, "tokenizer_config.json").get("do_lower_case", True)
        overruled = (
            isinstance(tokenizer.normalizer, normalizers.BertNormalizer) and tokenizer.normalizer.lowercase != lower
        )
        if not overruled:
            return tokenizer
    return _auto_tokenizer(model).backend_tokenizer


def _auto_tokenizer(model: Model) -> Any:
    from transformers import AutoTokenizer

    with loading(model):
        return AutoTokenizer.from_pretrained(model.path, local_files_only=True, trust_remote_code=False)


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
        return self.model_copy(
            update={"model": self.model or _BY_LANGUAGE.get(base_language(language), MULTILINGUAL_MODEL)}
        )

    def models(self) -> list[ModelRef]:
        return [ModelRef(self.model or MULTILINGUAL_MODEL)]

    def open(self) -> Sink:
        return Gather(lambda turns: self.embed([turns])[0])

    def finish_all(self, sinks: Sequence[Sink]) -> list[Features | Missing]:
        return self.embed([cast(Gather, sink).chunks for sink in sinks])

    def embed(self, texts: Sequence[Sequence[Turn]]) -> list[Features | Missing]:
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
