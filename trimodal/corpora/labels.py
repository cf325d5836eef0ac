"""From a corpus's column to a target. What is unclear is an error, never a guess."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from trimodal.corpora.corpus import Corpus
from trimodal.errors import UserError, suggest
from trimodal.learning.target import Target, TargetSettings

_POSITIVE = {"1", "yes", "y", "true", "positive", "pos", "mdd", "depressed", "depression", "patient", "case"}
_NEGATIVE = {
    *("0", "-1", "no", "n", "false", "negative", "neg", "hc", "nc", "healthy", "control", "healthy control", "normal"),
    *("not depressed", "non depressed", "nondepressed", "non mdd", "no depression"),
}
_SEVERITY = [
    "none",
    "healthy",
    "normal",
    "minimal",
    "low",
    "mild",
    "medium",
    "moderate",
    "moderately severe",
    "high",
    "severe",
]
_MOST_CLASSES = 7


def resolve_target(corpus: Corpus, asked: TargetSettings | None = None) -> Target:
    """The target of each session, from what the layout knows and what the recipe asks."""
    settings = _merge(corpus, asked or TargetSettings())
    assert settings.column is not None
    column = corpus.column(settings.column, strict=True)
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float)
    numeric = bool((np.isfinite(numbers) == column.notna()).all())
    distinct = np.unique(numbers[np.isfinite(numbers)])
    looks_like_score = settings.column == "score" or (len(distinct) > 2 and settings.column != "label")
    if settings.column == "label" and numeric:
        looks_like_score = len(distinct) > _MOST_CLASSES or (len(distinct) > 2 and bool((distinct % 1).any()))
    wants_score = settings.kind == "score" or (
        settings.kind is None and looks_like_score and settings.classes is None and settings.positive is None
    )
    if wants_score or settings.cutoff is not None:
        _check_scores(corpus, column, numbers, settings)
    if settings.kind == "score" or (wants_score and settings.cutoff is None):
        target = Target("score", numbers, (), settings)
    else:
        values, classes = (
            _by_name(corpus, column, settings) if settings.cutoff is None else _by_cutoff(numbers, settings)
        )
        target = Target("binary" if len(classes) == 2 else "ordered", values, classes, settings)
    if len(np.unique(target.values[target.labelled])) < 2:
        raise _one_class(
            settings, column.dropna().iloc[0] if settings.cutoff is None else f"on one side of {settings.cutoff}"
        )
    if settings.kind == "binary" and target.kind != "binary":
        raise UserError(
            f"target.kind is binary, but '{settings.column}' has {target.width} classes. Set target.cutoff."
        )
    return target


def _merge(corpus: Corpus, asked: TargetSettings) -> TargetSettings:
    given = asked.model_dump(exclude_none=True)
    known = corpus.target.model_dump(exclude_none=True)
    default = known.get("column") or next((name for name in ("label", "score") if name in corpus.columns), None)
    if ("cutoff" in given or asked.kind == "score") and default == "label" and "score" in corpus.columns:
        given.setdefault("column", "score")
    column = given.get("column", default)
    if column is None:
        raise UserError(
            "The data have no labels. Add a `label` or `score` column, or name one: --set target.column=NAME"
        )
    if column != default:  # what the layout knows is about another column
        known = {key: known[key] for key in ("instrument", "range") if key in known and column == "score"}
    return TargetSettings(**{**known, **given, "column": column})


def _place(corpus: Corpus, row: int) -> str:
    item = corpus.items[int(np.argmax(corpus.rows == row))]
    return f"{item.place or 'data'} (participant '{item.participant}')"


def _one_class(settings: TargetSettings, value: Any) -> UserError:
    return UserError(
        f"Column '{settings.column}' has only one class: every value is {_name(value)}. A benchmark needs people "
        "with different labels: add them, or check target.column and target.cutoff."
    )


def _check_scores(corpus: Corpus, column: pd.Series, numbers: np.ndarray, settings: TargetSettings) -> None:
    low, high = settings.range or (-np.inf, np.inf)
    wrong = column.notna() & ~(np.isfinite(numbers) & (low <= numbers) & (numbers <= high))
    if wrong.any():
        row = int(wrong.argmax())
        cause = f"is outside the range {low:g} to {high:g}" if np.isfinite(numbers[row]) else "is not a number"
        raise UserError(
            f"{_place(corpus, row)}: {settings.column} '{_name(column[row])}' {cause}. "
            "Correct it, or leave the cell empty if it is unknown."
        )


def _by_cutoff(numbers: np.ndarray, settings: TargetSettings) -> tuple[np.ndarray, tuple[str, ...]]:
    cutoffs = np.unique(np.array(settings.cutoff, dtype=float))
    between = (f"{low:g} to below {high:g}" for low, high in pairwise(cutoffs))
    values = np.where(np.isnan(numbers), np.nan, np.searchsorted(cutoffs, numbers, side="right"))
    return values, (f"below {cutoffs[0]:g}", *between, f"{cutoffs[-1]:g} or more")


def _name(value: Any) -> str:
    """A class as it is shown: 1, 1.0 and '1.0' are all '1'."""
    try:
        return f"{float(value):g}"
    except ValueError:
        return str(value).strip()


def class_key(value: Any) -> str:
    """A class as it is compared."""
    name = _name(value).casefold()
    return name if name.startswith("-") else " ".join(name.replace("-", " ").replace("_", " ").split())


def _by_name(corpus: Corpus, column: pd.Series, settings: TargetSettings) -> tuple[np.ndarray, tuple[str, ...]]:
    shown = {class_key(value): _name(value) for value in sorted(column.dropna().unique(), key=str, reverse=True)}
    if len(shown) < 2:
        raise _one_class(settings, *shown.values())
    if settings.classes:
        shown |= {class_key(value): _name(value) for value in settings.classes}
    order = _order(list(shown), settings)
    keys = column.map(class_key, na_action="ignore")
    if (unlisted := keys.notna() & ~keys.isin(order)).any():
        row = int(unlisted.argmax())
        raise UserError(
            f"{_place(corpus, row)}: {settings.column} '{column[row]}' is not among target.classes. "
            f"{suggest(keys[row], order)}"
        )
    values = keys.map({key: index for index, key in enumerate(order)}).to_numpy(dtype=float)
    return values, tuple(shown[key] for key in order)


def _order(found: list[str], settings: TargetSettings) -> list[str]:
    """The classes from lowest to highest."""
    place, listed = f"Column '{settings.column}'", ", ".join(f"'{key}'" for key in sorted(found)[:12])
    if settings.classes:
        return [class_key(value) for value in settings.classes]
    if settings.positive is not None:
        positive = class_key(settings.positive)
        if positive not in found:
            raise UserError(f"target.positive: no session has the label '{positive}'. {suggest(positive, found)}")
        if len(found) > 2:
            raise UserError(
                f"{place} has more than two classes ({listed}). Correct the stray ones, or set target.classes."
            )
        return sorted(found, key=lambda key: key == positive)
    if len(found) == 2:
        for negative, positive in (found, found[::-1]):
            if negative in _NEGATIVE and positive in _POSITIVE.union(_SEVERITY[5:]):
                return [negative, positive]
        raise UserError(
            f"{place}: it is unclear which of {listed} is the positive class. Say so: --set target.positive=VALUE"
        )
    if all(key in _SEVERITY for key in found):
        return sorted(found, key=_SEVERITY.index)
    numbers = pd.to_numeric(pd.Series(found), errors="coerce").to_numpy(dtype=float)
    # Gaps or negative values more often mean "unknown" (-1, 9, 99) than another class.
    consecutive = numbers.min() >= 0 and (np.diff(np.sort(numbers)) == 1).all()
    if consecutive or (settings.kind == "ordered" and not np.isnan(numbers).any()):
        return sorted(found, key=float)
    raise UserError(
        f"{place} has the classes {listed}, whose order is unclear. Correct stray values, leave unknown ones empty, "
        'or list the classes from lowest to highest: --set \'target.classes=["a", "b", "c"]\''
    )
