"""Fixed sentences in the place of exclusion reasons, notes and the text of further analyses.

The run's own text only chooses among the sentences of wording.toml. None of it is copied, so it may hold anything.
"""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from trimodal.records import MODALITIES
from trimodal.report.shareable.names import Aliases, is_public
from trimodal.run_info import SectionInfo

_QUOTED = re.compile(r"(?<!\w)'.*?'(?!\w)")
_SOME_ENCODERS = re.compile(r" \(for [^()]* only\)$")
_LABEL_MAPPING = re.compile(r"Label mapping: the model was trained on (.*); it is scored against ")
_FIXED_PARAGRAPHS = {
    "Training seeds": slice(0, 1),
    "Optimistic figures": slice(0, 1),
    "Optimistic figures for the score": slice(0, 1),
    "Further targets": slice(0, None, 2),
    "Learning curve": slice(0, 1),
    "Task ablation": slice(0, 1),
    "Feature attribution": slice(1, 2),
    "Published figures": slice(0, 1),
    "The binary result": slice(0),
    "The score": slice(0),
}
"""The sections that may be shared, and which of their paragraphs hold no name."""


@cache
def _wording() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("wording.toml").read_text(encoding="utf-8"))


def _sentence(sort: str, text: str) -> str | None:
    """Quotations are passed over, so that a file's name or a speaker's words do not choose the sentence."""
    bare = _QUOTED.sub("''", text)
    return next((sentence for sentence, pattern in _wording()[sort].items() if re.search(pattern, bare)), None)


def shareable_reason(reason: str) -> str:
    cause, partial = _SOME_ENCODERS.subn("", reason)
    sentence = _sentence("reasons", cause) or _wording()["other_reason"]
    return f"{sentence} (for some encoders only)" if partial else sentence


def shareable_notes(notes: Iterable[str], target: str) -> list[str]:
    """`target` is the shareable description of the run's target."""
    return list(dict.fromkeys(_note(note, target) for note in notes))


def _note(note: str, target: str) -> str:
    if mapping := _LABEL_MAPPING.match(note):
        parts = mapping[1].split(", ")
        trained = mapping[1] if all(map(is_public, parts)) else "the label of its own corpus"
        return f"Label mapping: the model was trained on {trained}; it is scored against {target}."
    sentence = _sentence("notes", note) or _wording()["other_note"]
    modality = next((word for word in note.split()[:5] if word in MODALITIES), "")
    return " ".join(sentence.format(modality=modality).split())


def shareable_sections(
    sections: Iterable[SectionInfo], tables: Mapping[str, pd.DataFrame], recipe: Mapping[str, Any], names: Aliases
) -> Iterator[SectionInfo]:
    for section in sections:
        if (title := section["title"]) not in _FIXED_PARAGRAPHS:
            continue
        shown = {name: caption for name, caption in section["tables"].items() if name in tables}
        text = [_wording()["sections"].get(title, ""), *section["text"][_FIXED_PARAGRAPHS[title]]]
        if title == "Published figures":
            text += [
                f"Source '{names.name('source', name)}': {names.name('citation', publication['source'])}"
                for name, publication in recipe["analyses"]["published"].items()
            ]
        yield {"title": title, "text": text if shown else [_wording()["no_results"]], "tables": shown}
