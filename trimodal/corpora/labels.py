"""From a corpus's column to a target. What is unclear is an error, never a guess."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from trimodal.corpora.columns import COVARIATES, role_of
from trimodal.corpora.corpus import Corpus, Item, Problem
from trimodal.corpora.instruments import instrument_of
from trimodal.corpora.missing_codes import as_numbers, is_code, likely_codes, means_unknown, shown
from trimodal.errors import UserError, suggest
from trimodal.learning.target import Target, TargetSettings
from trimodal.terminal import counted

_POSITIVE = {"1", "yes", "y", "true", "positive", "pos", "mdd", "depressed", "depression", "patient", "case"}
_NEGATIVE = {
    *("0", "-1", "no", "n", "false", "negative", "neg", "hc", "nc", "healthy", "control", "healthy control", "normal"),
    *("not depressed", "non depressed", "nondepressed", "non mdd", "no depression"),
}
_NO_SYMPTOMS = ("none", "healthy", "normal", "minimal", "low")
_SYMPTOMS = ("mild", "medium", "moderate", "moderately severe", "high", "severe")
_SEVERITY = (*_NO_SYMPTOMS, *_SYMPTOMS)
_DIAGNOSES = (
    {"control", "controls", "healthy", "healthy control", "healthy controls", "hc", "nc", "normal", "ctl", "ctrl"},
    {"depression", "depressed", "mdd", "major depression", "major depressive disorder", "unipolar", "dep"},
    {"bipolar", "bipolar disorder", "bipolar depression", "bd", "bp"},
    {"schizophrenia", "sz", "scz", "psychosis"},
    {"anxiety", "anxiety disorder", "gad"},
    *({name} for name in ("ptsd", "adhd", "ocd", "autism", "insomnia", "dementia")),
)
"""The names of each diagnosis. Labels that name a different one each are plainly unordered."""
MOST_CLASSES = 7


def resolve_target(corpus: Corpus, asked: TargetSettings | None = None, is_secondary: bool = False) -> Target:
    """The target of each session, from what the layout knows and what the recipe asks.

    For a secondary target, `asked.missing` was written with another column in mind.
    """
    asked = asked or TargetSettings()
    settings = _merge(corpus, asked)
    assert settings.column is not None
    if settings.kind == "categories" and settings.cutoff is not None:
        raise UserError(
            f"target.kind is categories, but a cut-off on '{settings.column}' gives classes that have an order. "
            "Name the column of classes with target.column, and set no target.cutoff."
        )
    column = _without_declared(corpus.column(settings.column, True, settings.accept), settings, is_secondary)
    numbers = as_numbers(column)
    numeric = bool((np.isfinite(numbers) == column.notna()).all())
    distinct = np.unique(numbers[np.isfinite(numbers)])
    looks_like_score = settings.column == "score" or (len(distinct) > 2 and settings.column != "label")
    if settings.column == "label" and numeric:
        looks_like_score = len(distinct) > MOST_CLASSES or (len(distinct) > 2 and bool((distinct % 1).any()))
    wants_score = settings.kind == "score" or (
        settings.kind is None and looks_like_score and settings.classes is None and settings.positive is None
    )
    if wants_score or settings.cutoff is not None:
        column, settings = _checked_scores(corpus, column, settings, asked.range is not None)
        numbers = as_numbers(column)
    else:
        named = [*(settings.classes or ()), *([] if settings.positive is None else [settings.positive])]
        words = sorted(filter(means_unknown, column.dropna().unique()))
        _refuse_codes(corpus, column, [*likely_codes(column, classes=True), *words], [*named, *(settings.accept or ())])
    if column.isna().all():
        raise UserError(f"Column '{settings.column}' holds nothing but missing values. Check target.column.")
    if settings.kind == "score" or (wants_score and settings.cutoff is None):
        target = Target("score", numbers, (), settings)
    else:
        values, classes = (
            _by_name(corpus, column, settings) if settings.cutoff is None else _by_cutoff(numbers, settings.cutoff)
        )
        unordered = _is_unordered(list(map(class_key, classes)), settings)
        target = Target(
            "binary" if len(classes) == 2 else "categories" if unordered else "ordered", values, classes, settings
        )
    if len(np.unique(target.values[target.labelled])) < 2:
        raise _one_class(
            settings, column.dropna().iloc[0] if settings.cutoff is None else f"on one side of {settings.cutoff}"
        )
    if settings.kind == "binary" and target.kind != "binary":
        raise UserError(
            f"target.kind is binary, but '{settings.column}' has {target.width} classes. Set target.cutoff."
        )
    return target


def known_values(corpus: Corpus, name: str, settings: TargetSettings) -> pd.Series:
    """Any column that a recipe names beside the target, with NaN for its missing codes. A doubtful one is an error."""
    column = _without_declared(corpus.column(name, accept=settings.accept), settings, is_secondary=True)
    scale = _scale(column, TargetSettings(column=str(column.name)))
    column = column.mask(np.isin(as_numbers(column), _codes_off_scale(column, scale, settings)))
    _refuse_codes(corpus, column, _doubtful_scores(column, scale), settings.accept or [])
    return column


def codes_read_as_unknown(corpus: Corpus, target: Target | None) -> Iterator[tuple[str, list[Problem]]]:
    """For the target and each usual covariate that holds missing codes: a sentence, and a problem for each session."""
    settings = target.settings if target else TargetSettings()
    covariates = filter(None, map(corpus.find_column, COVARIATES))
    unknown = {name: corpus.column(name, accept=settings.accept).isna().to_numpy() for name in covariates}
    if target and settings.missing:
        unknown[str(settings.column)] = ~target.labelled & is_among(
            corpus.column(str(settings.column)), settings.missing
        )
    for name, marks in unknown.items():
        numbers = as_numbers(pd.Series(corpus.as_written(name)))
        if not len(rows := np.flatnonzero(marks & ~np.isnan(numbers))):
            continue
        problems = []
        for row in rows.tolist():
            item, code = _item(corpus, row), shown([numbers[row]])
            reason = f"its {name} of {code} is taken for a missing code, and counts as unknown"
            if name != settings.column:
                reason += f". If it is real: --set target.accept={code}"
            problems.append(item.problem(reason, excludes=False))
        count = counted(len(rows), "session")
        yield f"Column '{name}' holds a missing code for {count}, which counts as unknown.", problems


def target_column(corpus: Corpus, asked: TargetSettings) -> str | None:
    """The column that is predicted. None if the data have no labels."""
    if asked.column:
        return corpus.find_column(asked.column) or asked.column
    default = corpus.target.column or next((name for name in ("label", "score") if name in corpus.columns), None)
    needs_score = asked.cutoff is not None or asked.kind == "score"
    return "score" if needs_score and default == "label" and "score" in corpus.columns else default


def _merge(corpus: Corpus, asked: TargetSettings) -> TargetSettings:
    given = asked.model_dump(exclude_none=True)
    known = corpus.target.model_dump(exclude_none=True)
    column = target_column(corpus, asked)
    if column is None:
        scale = next((name for name in corpus.columns if instrument_of(str(name))), "NAME")
        raise UserError(
            f"The data have no labels. Add a `label` or `score` column, or name one: --set 'target.column={scale}'"
        )
    if column != target_column(corpus, TargetSettings()):  # what the layout knows is about another column
        known = {key: known[key] for key in ("instrument", "range") if key in known and column == "score"}
    if instrument_of(asked.instrument):
        known.pop("range", None)
    return TargetSettings(**{**known, **given, "column": column})


def _item(corpus: Corpus, row: int) -> Item:
    return corpus.items[int(np.argmax(corpus.rows == row))]


def _place(corpus: Corpus, row: int) -> str:
    item = _item(corpus, row)
    return f"{item.place or 'data'} (participant '{item.participant}')"


def _one_class(settings: TargetSettings, value: Any) -> UserError:
    return UserError(
        f"Column '{settings.column}' has only one class: every value is {_name(value)}. A benchmark needs people "
        "with different labels: add them, or check target.column and target.cutoff."
    )


def is_among(column: pd.Series, values: Sequence[float | str]) -> np.ndarray:
    """Marks the cells that equal one of a setting's values, as classes are compared."""
    return column.map(class_key, na_action="ignore").isin(list(map(class_key, values))).to_numpy()


def _without_declared(column: pd.Series, settings: TargetSettings, is_secondary: bool) -> pd.Series:
    """The label's code 9 must not take the real nines out of another column."""
    declared = settings.missing or []
    if is_secondary:
        apart = likely_codes(column, [code for code in declared if not isinstance(code, str)])
        declared = [code for code in declared if isinstance(code, str) or code in apart]
    if not declared or not (coded := is_among(column, declared)).any():
        return column
    column = column.mask(coded)
    numbers = pd.Series(as_numbers(column), name=column.name)  # a word among numbers had made them all text
    return numbers if numbers.count() == column.count() else column


def _scale(column: pd.Series, settings: TargetSettings) -> tuple[float, float] | None:
    """The range that the settings give, else that of the instrument which they or the column's name give."""
    if settings.range:
        return settings.range
    if instrument := instrument_of(settings.instrument):
        return instrument.low, instrument.high
    if not (instrument := instrument_of(settings.column)):
        return None
    numbers = [number for number in as_numbers(column) if np.isfinite(number) and not is_code(number)]
    fits = numbers and instrument.low <= np.median(numbers) <= instrument.high  # SDS is also Sheehan's, from 0 to 30
    return (instrument.low, instrument.high) if fits else None


def _codes_off_scale(column: pd.Series, scale: tuple[float, float] | None, settings: TargetSettings) -> list[float]:
    """The usual codes that cannot be scores on this scale."""
    low, high = scale or (-np.inf, np.inf)
    outside = [number for number in np.unique(as_numbers(column)).tolist() if number < low or number > high]
    return [number for number in outside if is_code(number) and number not in (settings.accept or ())]


def _doubtful_scores(column: pd.Series, scale: tuple[float, float] | None) -> list[float]:
    """Within an instrument's range, only the commonest code is doubted."""
    return [code for code in likely_codes(column) if scale is None or code == 99 or not scale[0] <= code <= scale[1]]


def _checked_scores(
    corpus: Corpus, column: pd.Series, settings: TargetSettings, range_is_asked: bool
) -> tuple[pd.Series, TargetSettings]:
    """The scores without missing codes, and the settings with the range and those codes."""
    scale = _scale(column, settings)
    if codes := [] if range_is_asked else _codes_off_scale(column, scale, settings):
        column = column.mask(np.isin(as_numbers(column), codes))
    numbers, (low, high) = as_numbers(column), scale or (-np.inf, np.inf)
    wrong = column.notna() & ~(np.isfinite(numbers) & (low <= numbers) & (numbers <= high))
    if wrong.any():
        row = int(wrong.argmax())
        is_number = np.isfinite(numbers[row])
        cause = f"is outside the range {low:g} to {high:g}" if is_number else "is not a number"
        raise UserError(
            f"{_place(corpus, row)}: {settings.column} '{_name(column[row])}' {cause}. Correct it, or if it means "
            f"unknown, say so: --set 'target.missing=[{shown([numbers[row] if is_number else str(column[row])])}]'"
            + (". For another scale, set target.range." if is_number else "")
        )
    if not range_is_asked:
        _refuse_codes(corpus, column, _doubtful_scores(column, scale), settings.accept or [])
    storable = [code if np.isfinite(code) else str(code) for code in codes]  # JSON has no infinity
    missing = [*(settings.missing or ()), *storable] or None
    return column, TargetSettings(**{**settings.model_dump(), "range": scale, "missing": missing})


def _refuse_codes(
    corpus: Corpus, column: pd.Series, doubtful: Sequence[float | str], accepted: Sequence[float | str]
) -> None:
    codes = [code for code in doubtful if class_key(code) not in map(class_key, accepted)]
    if codes and role_of(column.name) not in COVARIATES:  # `Corpus.column` has judged those
        row = int(is_among(column, codes).argmax())
        raise UserError(
            f"{_place(corpus, row)}: {column.name} '{_name(column[row])}' looks like a missing code. If such values "
            f"mean unknown: --set 'target.missing=[{shown(codes)}]'. "
            f"If they are real: --set 'target.accept=[{shown(codes)}]'"
        )


def class_of_scores(scores: np.ndarray, cutoff: float | Sequence[float]) -> np.ndarray:
    """The index of each score's class. A score at a cut-off is in the class above it."""
    return np.where(np.isnan(scores), np.nan, np.searchsorted(np.unique(cutoff), scores, side="right"))


def _by_cutoff(numbers: np.ndarray, cutoff: float | Sequence[float]) -> tuple[np.ndarray, tuple[str, ...]]:
    cutoffs = np.unique(cutoff)
    between = (f"{low:g} to below {high:g}" for low, high in pairwise(cutoffs))
    return class_of_scores(numbers, cutoff), (f"below {cutoffs[0]:g}", *between, f"{cutoffs[-1]:g} or more")


def _name(value: Any) -> str:
    """A class as it is shown: 1, 1.0 and '1.0' are all '1'."""
    try:
        number = float(value)
        return f"{number:.0f}" if number.is_integer() else f"{number:g}"  # a diagnosis's code may have many digits
    except ValueError:
        return str(value).strip()


def class_key(value: Any) -> str:
    """A class as it is compared."""
    name = _name(value).casefold()
    return name if name.startswith("-") else " ".join(name.replace("-", " ").replace("_", " ").split())


def _by_name(corpus: Corpus, column: pd.Series, settings: TargetSettings) -> tuple[np.ndarray, tuple[str, ...]]:
    names = {class_key(value): _name(value) for value in sorted(column.dropna().unique(), key=str, reverse=True)}
    if len(names) < 2:
        raise _one_class(settings, *names.values())
    if settings.classes:
        names |= {class_key(value): _name(value) for value in settings.classes}
    order = _order(list(names), settings)
    keys = column.map(class_key, na_action="ignore")
    if (unlisted := keys.notna() & ~keys.isin(order)).any():
        row = int(unlisted.argmax())
        raise UserError(
            f"{_place(corpus, row)}: {settings.column} '{column[row]}' is not among target.classes. "
            f"{suggest(keys[row], order)}"
        )
    values = keys.map({key: index for index, key in enumerate(order)}).to_numpy(dtype=float)
    return values, tuple(names[key] for key in order)


def _is_unordered(keys: Sequence[str], settings: TargetSettings) -> bool:
    if settings.kind or settings.classes:
        return settings.kind == "categories"
    return sum(not names.isdisjoint(keys) for names in _DIAGNOSES) == len(keys)


def _order(found: list[str], settings: TargetSettings) -> list[str]:
    """The classes from lowest to highest; categories by their codes, or alphabetically."""
    place, listed = f"Column '{settings.column}'", ", ".join(f"'{key}'" for key in sorted(found)[:12])
    if settings.classes:
        keys = [class_key(value) for value in settings.classes]
        if len(set(keys)) < len(keys):
            raise UserError(f"target.classes lists '{max(keys, key=keys.count)}' twice. List each class once.")
        return keys
    if settings.positive is not None:
        positive = class_key(settings.positive)
        if positive not in found:
            raise UserError(f"target.positive: no session has the label '{positive}'. {suggest(positive, found)}")
        if len(found) > 2:
            raise UserError(
                f"{place} has more than two classes ({listed}), so none is the positive one. Correct the stray ones; "
                "or leave target.positive unset, and set target.classes or target.kind=categories."
            )
        return sorted(found, key=lambda key: key == positive)
    if len(found) == 2:
        for negative, positive in (found, found[::-1]):
            if negative in _NEGATIVE and positive in _POSITIVE.union(_SYMPTOMS):
                return [negative, positive]
        raise UserError(
            f"{place}: it is unclear which of {listed} is the positive class. Say so: --set target.positive=VALUE"
        )
    numbers = as_numbers(pd.Series(found))
    if _is_unordered(found, settings):
        return sorted(found) if np.isnan(numbers).any() else sorted(found, key=float)
    if all(key in _SEVERITY for key in found):
        return sorted(found, key=_SEVERITY.index)
    # Gaps or negative values more often mean "unknown" (-1, 9, 99) than another class.
    consecutive = numbers.min() >= 0 and (np.diff(np.sort(numbers)) == 1).all()
    if consecutive or ((settings.kind == "ordered" or settings.accept) and not np.isnan(numbers).any()):
        return sorted(found, key=float)
    raise UserError(
        f"{place} has the classes {listed}, whose order is unclear. Correct stray values; leave unknown ones empty. "
        "If the classes have no order, say so: --set target.kind=categories. "
        'If they have one, list them from lowest to highest: --set \'target.classes=["a", "b", "c"]\''
    )
