"""What a published list of ids could give away about people's labels."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from trimodal.splits.split import Split
from trimodal.splits.stratify import People

_MODMA_ID = re.compile(r"0?20[123]\d{4}")
_GROUP_WORD = re.compile(r"(?<![a-z])(mdd|hc|dep|depressed|healthy|control|ctrl|patient|case)(?![a-z])")
_ORDERS: dict[str, Callable[[str], Any]] = {
    "begin": lambda person: re.sub(r"\d+", lambda digits: digits[0].zfill(20), person),
    "end": lambda person: person[::-1],
    "are lettered": lambda person: re.sub(r"\d", "", person),
}
_ALIKE = 0.3
_STANDARD_ERRORS = 3
_FEWEST = 8
# A label is about one bit. A repeat of stratified 5-fold gives away about ten, and up to 64 can be found by trial.
_PEOPLE_PER_REPEAT = 20
_SEARCHABLE = 64


def how_ids_reveal(ids: Sequence[str], people: People | None) -> str | None:
    """Why the ids alone tell the label, if they do. Without labelled people, only known patterns are found."""
    if all(_MODMA_ID.fullmatch(person) for person in ids):
        return "MODMA's ids begin with a code for the patient or control group"
    words = {word for person in ids for word in _GROUP_WORD.findall(person.casefold())}
    if len(words) > 1 or words & {"mdd", "hc", "depressed"}:
        return f"they hold the name of a group ({', '.join(sorted(words))})"
    if people is None or len(people.ids) < _FEWEST or np.ptp(people.level) == 0:
        return None
    for manner, key in _ORDERS.items():
        level = people.level[sorted(range(len(people.ids)), key=lambda row: key(people.ids[row]))]
        steps = np.diff(level)
        likeness = 1 - np.mean(steps**2) / (2 * level.var(ddof=1))  # of neighbours: 0 by chance, 1 at most
        if likeness > max(_ALIKE, _STANDARD_ERRORS / len(level) ** 0.5) or (steps >= 0).all() or (steps <= 0).all():
            return f"people whose ids {manner} alike have like labels"
    return None


def folds_narrow_labels(split: Split) -> bool:
    """Whether the cohort is so small that few labellings fit the fact that its folds are stratified."""
    repeats = len({fold.repeat for fold in split.folds})
    return len(split.participants) < max(_SEARCHABLE, _PEOPLE_PER_REPEAT * repeats)
