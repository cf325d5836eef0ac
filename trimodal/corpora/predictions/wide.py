"""A table of predictions with a column for each model, as a table for each."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from scipy.special import expit

from trimodal.corpora.columns import column_values, role_of
from trimodal.corpora.features.columns import LABEL, reason_by_name
from trimodal.corpora.instruments import instrument_of
from trimodal.corpora.labels import MOST_CLASSES, class_key, is_among
from trimodal.corpora.missing_codes import as_numbers
from trimodal.corpora.paths import words_of
from trimodal.errors import UserError
from trimodal.learning.target import TargetSettings
from trimodal.tables import normalise_name

_OUTPUTS = {"p", "prob", "probs", "proba", "probability", "pred", "preds", "predicted", "prediction", "logit", "hat"}
_MARKS = _OUTPUTS | {"score", "scores"}
_ABOUT_OUTPUTS = {
    *("threshold", "cutoff", "quality", "snr", "coverage", "uncertainty", "entropy", "std", "sd", "se", "ci"),
    *("lower", "upper", "error", "residual", "loss", "correct"),
}


def only_label(cells: pd.DataFrame) -> str | None:
    """The one column with a name such as `Diagnosis`, or else the one rating scale."""
    names = [name for name in cells if not _OUTPUTS & {*words_of(name)} and name != "condition"]
    found = [name for name in names if reason_by_name(name) == LABEL] or list(filter(instrument_of, names))
    return found[0] if len(found) == 1 else None


def tables_by_model(
    cells: pd.DataFrame, taken: Collection[str], settings: TargetSettings, place: str
) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """Each model's table, by its name, and the columns that are no model's. `taken` have another meaning."""
    written = cells.attrs["written"]
    labels = _known_values(cells["label"], settings, place)
    classes = set(labels.map(class_key))
    is_scale = settings.kind == "score" or (len(classes) > 2 and not np.isnan(as_numbers(labels)).any())
    others = [name for name in cells if name not in taken and not role_of(name)]
    answers: dict[str, dict[str, pd.Series]] = defaultdict(dict)
    if len(classes) <= MOST_CLASSES:
        for model, own in _by_class(others, classes).items():
            answers[model] = {f"probability_{label}": cells[name] for label, name in own.items()}
            others = [name for name in others if name not in own.values()]
    kinds = {name: _kind(cells[name], written[name], classes, is_scale, settings, place) for name in others}
    plain = [name for name, kind in kinds.items() if kind and (kind != "prediction" or _MARKS & {*words_of(name)})]
    if is_scale:
        plain += [name for name in others if kinds[name] and name not in plain and _has_fractions(cells[name], place)]
    # Beside columns that are plainly a model's, whole numbers under any other name may as well be a covariate.
    models = plain if plain or answers else [name for name, kind in kinds.items() if kind]
    stems = {name: _stem(name) for name in models}
    for name in models:
        same = [other for other in models if stems[other] == stems[name]]
        is_pair = len(same) == len({kinds[other] == "prediction" for other in same}) == 2
        model = stems[name] if stems[name] and (is_pair or stems[name] in answers) else written[name]
        column = cells[name]
        if kinds[name] == "logit":
            column = pd.Series(expit(as_numbers(pd.Series(column_values(column, place)))), cells.index)
        answers[model]["prediction" if kinds[name] == "prediction" else "probability"] = column
    common = cells.drop(columns=[name for name in cells if name.startswith("probability")])
    ignored = [written[name] for name in others if name not in models]
    return {model: common.assign(**own) for model, own in answers.items()}, ignored


def _known_values(cells: pd.Series, settings: TargetSettings, place: str) -> pd.Series:
    values = pd.Series(column_values(cells, place), dtype=object).dropna()
    return values[~is_among(values, settings.missing or ())]


def _has_fractions(cells: pd.Series, place: str) -> bool:
    return any(isinstance(value, float) for value in column_values(cells, place))


def _stem(name: str) -> str:
    return "_".join(word for word in name.split("_") if word not in _MARKS | {"label", "class", "y"})


def _by_class(names: Sequence[str], classes: Collection[str]) -> dict[str, dict[str, str]]:
    """The models that have a probability for each class, as in `svm_prob_mild`, with each class's column."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        for label in map(normalise_name, classes):
            before = re.fullmatch(rf"(.*)(_|(?<=[a-z])(?=\d)){re.escape(label)}", name)
            if before and _MARKS & {*words_of(name)} and (before[2] or before[1].split("_")[-1] in _MARKS | {"class"}):
                found[_stem(before[1]) or "model"][label] = name
    return {model: own for model, own in found.items() if len(own) == len(classes) > 1}


def _kind(
    cells: pd.Series, name: str, classes: set[str], is_scale: bool, settings: TargetSettings, place: str
) -> str | None:
    """`probability`, `logit` or `prediction`; None for a column that is no model's output."""
    values = _known_values(cells, settings, place)
    words, numbers = set(words_of(name)), as_numbers(values)
    is_output = bool(words & _OUTPUTS)
    is_fraction = bool(((numbers >= 0) & (numbers <= 1)).all() and (numbers % 1).any())
    if words & _ABOUT_OUTPUTS and (words <= _ABOUT_OUTPUTS | _MARKS or words_of(name)[-1] in _ABOUT_OUTPUTS):
        return None
    if values.empty or (reason_by_name(name) and not is_output and not (is_fraction and words & _MARKS)):
        return None
    if "logit" in words and not np.isnan(numbers).any():
        return "logit"
    if is_fraction:
        return "prediction" if is_scale and settings.cutoff is None else "probability"
    if set(values.map(class_key)) <= classes or (is_scale and not np.isnan(numbers).any()):
        return "prediction"
    if words & _MARKS and not is_output and (numbers % 1 > 0).any():
        raise UserError(
            f"{place}: the column '{name}' is neither probabilities from 0 to 1 nor classes. Convert it; or if it "
            "holds log-odds, put `logit` in its name; or remove it if it is no model's."
        )
    return "prediction" if is_output else None
