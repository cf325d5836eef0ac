"""How near the participant's sentences come to statements of each depressive symptom, and to their opposites."""

import re
import tomllib
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from itertools import chain
from typing import cast

import numpy as np

from trimodal.cache.disk import DiskCache, cache_folder
from trimodal.cache.models import Model, ModelRef, fetch
from trimodal.encoders.base import Gather, Sink
from trimodal.encoders.text.base import TextEncoder, confidence, extent
from trimodal.encoders.text.bert import MULTILINGUAL_MODEL, Bert
from trimodal.errors import UserError
from trimodal.media.text.formats.base import untimed
from trimodal.media.text.turns import Turn
from trimodal.media.text.words import words
from trimodal.records import Features, Missing

_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|(?<=[。！？；؟।])|\n")
_SENTENCE_TOKENS = 64
"""Speech that is written without full stops is cut into pieces of at most this length."""
_NEUTRAL_WEIGHT = 0.01
"""Added to each symptom's proportion of the words, so that one that hardly comes up stays near zero."""


class Symptoms(TextEncoder):
    """For each of twelve depressive symptoms, whether the sentences about it are nearer to it or to its opposite."""

    model: str = MULTILINGUAL_MODEL
    """A sentence model, by hub name or folder. It must know English, the statements' language, and the corpus's."""

    def models(self) -> list[ModelRef]:
        return [ModelRef(self.model)]

    def open(self) -> Sink:
        return Gather(lambda turns: self._measure([turns])[0])

    def finish_all(self, sinks: Sequence[Sink]) -> list[Features | Missing]:
        return self._measure([cast(Gather, sink).chunks for sink in sinks])

    def _measure(self, texts: Sequence[Sequence[Turn]]) -> list[Features | Missing]:
        """A sentence is embedded once, however many of the texts hold it."""
        centres = _centres(self.model, fetch(self.models()[0]))
        lengths = [_sentence_lengths(turns) for turns in texts]
        sentences = list(dict.fromkeys(chain.from_iterable(lengths)))
        embedded = dict(zip(sentences, _embed(self.model, sentences), strict=True))
        return [_features(turns, own, embedded, centres) for turns, own in zip(texts, lengths, strict=True)]


def _sentence_lengths(turns: Sequence[Turn]) -> dict[str, int]:
    """How many words each sentence adds to the text, its repetitions included."""
    said = Counter(sentence.strip() for turn in turns for sentence in _SENTENCE_END.split(turn.text))
    return {sentence: count * size for sentence, count in said.items() if (size := len(words(sentence)))}


def _features(
    turns: Sequence[Turn], lengths: Mapping[str, int], embedded: Mapping[str, np.ndarray | Missing], centres: np.ndarray
) -> Features | Missing:
    vectors, weights, unread = [], [], Missing("it holds no words")
    for sentence, length in lengths.items():
        if isinstance(found := embedded[sentence], Missing):
            unread = found
            continue
        vectors += list(found)
        weights += [length / len(found)] * len(found)
    if 2 * sum(weights) <= sum(lengths.values()):
        return unread
    present, absent = np.stack(vectors) @ centres.transpose(0, 2, 1)
    values = _leanings(present, absent, np.array(weights) / sum(weights))
    return Features(values[None], extent(turns), (*statements(), "all_symptoms"), confidence(turns))


def _leanings(present: np.ndarray, absent: np.ndarray, proportions: np.ndarray) -> np.ndarray:
    """For each symptom and then for all, from cosines that are sentences x symptoms and proportions of the words.

    Any complaint leans toward nearly every symptom, so a sentence counts only for the one that it is nearest.
    """
    leaning, nearness = present - absent, np.maximum(present, absent)
    about = proportions[:, None] * np.where(nearness == nearness.max(axis=1, keepdims=True), nearness.clip(0), 0)
    each = (about * leaning).sum(axis=0) / (about.sum(axis=0) + _NEUTRAL_WEIGHT)
    return np.r_[each, proportions @ leaning.mean(axis=1)]


@cache
def statements() -> dict[str, dict[str, list[str]]]:
    """For each symptom, the sentences that say that it is `present`, and that it is `absent`."""
    return tomllib.loads(files(__package__).joinpath("symptoms.toml").read_text(encoding="utf-8"))


@lru_cache(maxsize=2)
def _centres(name: str, model: Model) -> np.ndarray:
    """(Present, absent) x symptoms x width. A unit vector times a row is its mean cosine to those statements."""
    kept = DiskCache(cache_folder("exported") / "symptoms")
    if entry := kept.get(key := [model.revision, Symptoms.version, Bert.version, list(statements().items())]):
        return entry[1]["centres"]

    def centre(sentences: list[str]) -> np.ndarray:
        vectors = [found for found in _embed(name, sentences) if not isinstance(found, Missing)]
        if len(vectors) < len(sentences):
            raise UserError(f"{name}: it cannot read the symptom statements. Name a model that also knows English.")
        return np.concatenate(vectors).mean(axis=0)

    centres = np.array([[centre(sides[side]) for sides in statements().values()] for side in ("present", "absent")])
    kept.put(key, None, {"centres": centres})
    return centres


def _embed(name: str, sentences: list[str]) -> list[np.ndarray | Missing]:
    """For each sentence, the unit vectors of its pieces."""
    embedded = Bert(model=name, chunk_tokens=_SENTENCE_TOKENS).embed([[untimed("", text)] for text in sentences])
    return [
        found if isinstance(found, Missing) else found.values / np.linalg.norm(found.values, axis=1, keepdims=True)
        for found in embedded
    ]
