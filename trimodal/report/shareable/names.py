"""Which names may be shared: those of the software, and those made of known words. Any other gets an alias."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path, PureWindowsPath
from string import ascii_uppercase
from typing import Any

from trimodal.cache.disk import digest
from trimodal.files import shipped
from trimodal.media.headers import HEADER_FACTS
from trimodal.names import OBSERVED, SystemName, absent_in, degradation_in, fused_name, missing_condition

_PLAIN = re.compile(r"[\w .,'()<>=≤≥+-]*")
_WORD = re.compile(r"[^\W\d_]+")
_NUMBER = re.compile(r"\d+")
_MOST_DIGITS, _MOST_DIGITS_IN_ALL = 3, 5
"""A longer number could be an id or a date."""
_MEDIAN_SPLIT = re.compile(r"(up to|over) -?[\d.]+(e[+-]\d+)?")
_HEADER_CATEGORY = re.compile(
    r"period \d|\d{1,3} channels?( \(set \d+\))?|[\d.]{1,4} (k?Hz|fps)|\d{1,4} x \d{1,4}"
    r"|pcm_[suf]\d+([lb]e)?|aac|mp3|opus|flac|vorbis|h264|hevc|vp[89]|av1|mpeg4|mjpeg"
    r"|written|transcribed( \+ written)?"
)
_GENERAL_LAYOUTS = ("bids", "datasets")
_ID_LENGTH = 6
_HUB_COMMIT = re.compile(r"[0-9a-f]{40}")
_PUBLISHERS = {
    *("FacebookAI", "Systran", "TencentGameMate", "braindecode", "distilbert", "facebook", "google", "google-bert"),
    *("hfl", "jonatasgrosman", "microsoft", "openai", "sentence-transformers", "timm"),
}


class Aliases:
    """Gives each name as it may be shared, and remembers what each alias stands for."""

    def __init__(self) -> None:
        self._given: dict[tuple[str, str], str] = {}
        self._counts: Counter[str] = Counter()

    def key(self) -> dict[str, str]:
        """The name behind each alias. It is private."""
        return {alias: name for (_, name), alias in self._given.items()}

    def name(self, sort: str, name: str) -> str:
        """`sort` says what is named, such as `site`, and begins the alias."""
        return name if is_public(name) else self._alias(sort, name)

    def modality(self, name: str) -> str:
        return self.name("modality", name)

    def modalities(self, joined: str) -> str:
        return "+".join(sorted(map(self.modality, joined.split("+"))))

    def covariate(self, name: str) -> str:
        return name if name in HEADER_FACTS else self.name("column", name)

    def group(self, covariate: str, name: str) -> str:
        if covariate == "label":
            return self.name("class", name)
        if _MEDIAN_SPLIT.fullmatch(name) or (covariate in HEADER_FACTS and _HEADER_CATEGORY.fullmatch(name)):
            return name
        return self.name(covariate if covariate in ("site", "device", "sex") else "group", name)

    def tasks(self, joined: str) -> str:
        return " + ".join(self.name("task", task) for task in joined.split(" + "))

    def system(self, name: str) -> str:
        parts = SystemName.parse(name)
        if parts.control:
            return f"{parts.control}:{self.name('control', parts.modality)}"
        modalities = sorted(map(self.modality, parts.modalities))
        if parts.encoder:
            head = f"-{self.name('head', parts.head)}" if parts.head else ""
            return f"{modalities[0]}@{self.name('encoder', parts.encoder)}{head}"
        return fused_name(modalities, self.name("rule", parts.rule))

    def condition(self, name: str) -> str:
        if absent := absent_in(name):
            return missing_condition(map(self.modality, absent))
        if degradation := degradation_in(name):
            kind, strength = degradation
            return f"degraded:{self.name('degradation', kind)}-{strength:g}"
        return name if name == OBSERVED else self._alias("condition", name)

    def feature(self, name: str) -> str:
        """A feature's name may hold an EEG channel's label, or a column's header from the user's file."""
        from trimodal.media.eeg.names import site

        parts = re.split(r"[*/._-]", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name))
        if all(
            site(part) or is_public(part) or re.fullmatch(r"[A-Za-z]\d{0,3}|(dim )?\d{1,4}", part) for part in parts
        ):
            return name
        return self._alias("feature", name)

    def model(self, name: str, revision: str) -> str:
        """A well-known publisher's model on the hub keeps its name. A folder or private repository may name anyone."""
        if _HUB_COMMIT.fullmatch(revision) and name.partition("/")[0] in _PUBLISHERS:
            return name
        last = PureWindowsPath(name).name
        return last if is_public(last) else self._alias("model", name)

    def _alias(self, sort: str, name: str) -> str:
        if (sort, name) not in self._given:
            self._given[sort, name] = f"[{sort} {_letters(self._counts[sort])}]"
            self._counts[sort] += 1
        return self._given[sort, name]


def corpus_title(layout: str) -> str:
    """What the reader of a released corpus calls it. A general layout names no corpus."""
    from trimodal.corpora.readers import READERS

    return READERS.find(layout).title if layout in READERS.kinds() and layout not in _GENERAL_LAYOUTS else ""


def corpus_folder(path: str | Path | None) -> str:
    """The name of the folder that a run's data lie in. `path` is that folder, or a manifest in it."""
    data = PureWindowsPath(path or "")  # which knows both separators
    return data.parent.name if data.suffix.lower() == ".csv" else data.name


def shareable_corpus_name(layout: str, path: str | Path | None) -> str:
    """A released corpus's title, or else the folder's name if it consists of known words. It may be empty."""
    name = corpus_folder(path)
    return corpus_title(layout) or (name if is_public(name) else "")


def run_id(info: Mapping[str, Any]) -> str:
    """The same for the same data, settings and seed."""
    return digest(sorted(info["identity"].items()))[:_ID_LENGTH]


def _letters(index: int) -> str:
    """A to Z, then AA and so on."""
    before, last = divmod(index, len(ascii_uppercase))
    return (_letters(before - 1) if before else "") + ascii_uppercase[last]


def is_public(name: str) -> bool:
    return _has_known_words(name) or name in _shipped_text() or name in _installed_kinds()


def _has_known_words(name: str) -> bool:
    """A letter counts alone, or beside a known word. Letters with nothing but digits could be initials or an id."""
    digits = [len(number) for number in _NUMBER.findall(name)]
    if not _PLAIN.fullmatch(name) or max(digits, default=0) > _MOST_DIGITS or sum(digits) > _MOST_DIGITS_IN_ALL:
        return False
    words = _WORD.findall(name.casefold())
    if not all(word in _vocabulary() or (len(word) == 1 and word.isascii()) for word in words):
        return False
    return not words or len(name) == 1 or any(len(word) > 1 for word in words)


@cache
def _vocabulary() -> frozenset[str]:
    groups = tomllib.loads(Path(__file__).with_name("vocabulary.toml").read_text(encoding="utf-8"))
    return frozenset(" ".join(groups.values()).split())


@cache
def _shipped_text() -> frozenset[str]:
    """The names of the shipped recipes and splits, and every key and text in those recipes."""
    recipes = list(shipped("recipes").glob("*.toml"))
    texts = (text for path in recipes for text in _texts(tomllib.loads(path.read_text(encoding="utf-8"))))
    return frozenset([*texts, *(path.stem for path in (*recipes, *shipped("splits").glob("*.json")))])


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts([*value, *value.values()])
    elif isinstance(value, list):
        for member in value:
            yield from _texts(member)


@cache
def _installed_kinds() -> frozenset[str]:
    """What the built-in components and plug-ins call themselves. Such a name comes from code, and not from data."""
    from trimodal.corpora.readers import READERS
    from trimodal.encoders import ENCODERS
    from trimodal.fusion import RULES
    from trimodal.heads import HEADS
    from trimodal.media.base import DECODERS
    from trimodal.media.degradations import DEGRADATIONS

    registries = READERS, DECODERS, DEGRADATIONS, ENCODERS, HEADS, RULES
    return frozenset(kind for registry in registries for kind in registry.kinds())
