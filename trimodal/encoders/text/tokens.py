"""Turning text into a model's tokens, in chunks that lose none of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trimodal.cache.models import Model
from trimodal.encoders.networks import loading, read_config
from trimodal.errors import UnusableError, UserError
from trimodal.media.text.turns import Turn
from trimodal.media.text.words import mostly_chinese

_EVERYDAY_CHINESE = "最近晚上总是睡得很晚觉得累"
_FULL_VOCABULARY = 10_000
_UNKNOWN = ("[UNK]", "<unk>")


@dataclass(frozen=True, eq=False)
class Chunk:
    """As much text as the model takes at once, with its special tokens."""

    ids: np.ndarray
    types: np.ndarray
    times: tuple[float, float]


class Chunker:
    def __init__(self, model: Model, most_tokens: int) -> None:
        with loading(model):
            self._tokenizer = _open_tokenizer(model)
        if self._tokenizer.get_vocab_size() <= len(self._tokenizer.get_added_tokens_decoder()) + 1:
            raise UserError(f"{model.path}: the tokenizer's files are missing. Save the tokenizer beside the model.")
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True  # a `[SEP]` that somebody typed is text
        self._unknown = [found for name in _UNKNOWN if (found := self._tokenizer.token_to_id(name)) is not None]
        self._lower = read_config(model, "sentence_bert_config.json").get("do_lower_case", False)
        probe = self._tokenizer.encode(_EVERYDAY_CHINESE)
        self.padding = read_config(model).get("pad_token_id") or 0
        self.gives_types = any(probe.type_ids) and "token_type_ids" in _auto_tokenizer(model).model_input_names
        own = np.flatnonzero(np.array(probe.special_tokens_mask) == 0)
        self._before, self._after = int(own[0]), len(probe) - 1 - int(own[-1])
        self._room = most_tokens - self._before - self._after
        spelled_out = len(own) > 1.5 * len(_EVERYDAY_CHINESE) or np.isin(probe.ids, self._unknown).any()
        self._lacks_chinese = spelled_out and self._tokenizer.get_vocab_size() > _FULL_VOCABULARY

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
