"""Reading the predictions of other tools. Ids, labels and covariates are read as a manifest's are."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from trimodal.corpora.columns import COVARIATES, ID_HEADERS, SPELLINGS, column_values, role_of, with_roles
from trimodal.corpora.corpus import Corpus, Item, Problem
from trimodal.corpora.instruments import instrument_of
from trimodal.corpora.labels import class_key, class_of_scores, is_among, resolve_target
from trimodal.corpora.manifest import identified_rows
from trimodal.corpora.missing_codes import as_numbers, likely_codes, shown
from trimodal.corpora.predictions.wide import only_label, tables_by_model
from trimodal.errors import UserError, suggest
from trimodal.learning.target import Target, TargetSettings
from trimodal.names import OBSERVED
from trimodal.splits.split import id_key
from trimodal.tables import normalise_name, read_frame, read_table, to_numbers

KEYS = ["participant", "session", "repeat"]
Given: TypeAlias = str | Path | pd.DataFrame

_LONGEST_SCALE_OF_CLASSES = 4
_ANSWERS = {
    "label": ("groundtruth|truelabel|targetlabel|ytrue", "truth|true|target", "actual|gold|observed"),
    "prediction": ("predictedlabel|predictedclass|ypred", "predicted|pred"),
    "probability": ("prob|proba|yprob|yproba|predictedprobability", "p"),
}
_HEADERS = [*KEYS, *_ANSWERS, *ID_HEADERS, "fold", "ground_truth", "true_label", "y_true", "predicted_label", "y_pred"]


@dataclass(frozen=True)
class GivenPredictions:
    corpus: Corpus
    """The sessions' labels and covariates."""
    target: Target
    tested: pd.DataFrame
    """`participant`, `session`, `repeat` and `fold` of each prediction."""
    rows: np.ndarray
    """For each prediction, its row of the corpus's sessions."""
    systems: dict[str, pd.DataFrame]
    """Each has `prediction` (a class's index, or a score) and a column `p<index>` for each class."""


def read_prediction_files(
    files: Given | Sequence[Given] | Mapping[str, Given], settings: TargetSettings, named: Sequence[str]
) -> GivenPredictions:
    """`named` lists the columns to read beside the usual covariates."""
    tables: dict[str, pd.DataFrame] = {}
    items, problems, notes = list[Item](), list[Problem](), list[str]()
    for title, place, table in _read(files):
        cells, skipped = identified_rows(table, place)
        cells = _with_known_columns(cells, place, settings)
        models, ignored = ({title: cells}, []) if _is_one_system(cells) else _models(cells, place, settings, named)
        for model, own in models.items():
            name = "_".join(model.translate(str.maketrans("+:@", "___")).split())
            if name in tables:
                what = "files" if model == title else "columns"
                raise UserError(f"{place}: two {what} are called '{name}', which names the system. Rename one.")
            tables[name] = _answers_as_given(own, place, settings).assign(file=name)
        if "label_from" in cells.attrs:
            notes.append(f"The true label was taken from the column {cells.attrs['label_from']}.")
        if ignored:
            notes.append(f"These columns were not taken for a model's predictions: {', '.join(ignored)}.")
        items += _items(cells, place, named)
        problems += skipped
    corpus = Corpus(items, "predictions", problems=problems)
    if lacking := [name for name in named if corpus.find_column(name) is None]:
        raise UserError(f"evidence: no file has a column '{lacking[0]}'. {suggest(lacking[0], corpus.columns)}")
    _refuse_other_spellings(list(tables.values()))
    rows = pd.concat(tables.values(), ignore_index=True)
    target = resolve_target(corpus, _with_kind(settings, corpus, rows))
    tested = _with_common_folds(rows).groupby(KEYS, sort=True)["fold"].first().reset_index()
    row_of = pd.MultiIndex.from_frame(corpus.sessions).get_indexer(pd.MultiIndex.from_frame(tested[KEYS[:2]]))
    order = pd.MultiIndex.from_frame(tested[KEYS])
    systems = {
        name: _answers(table, target).set_axis(pd.MultiIndex.from_frame(table[KEYS])).reindex(order)
        for name, table in tables.items()
    }
    for name, answers in systems.items():
        if target.classes and (count := _abstain_where_incomplete(answers)):
            notes.append(f"System '{name}' abstains on {count} of its rows, which lack the probability that most have.")
    for person, session in corpus.sessions[KEYS[:2]][~target.labelled].itertuples(index=False):
        problems.append(Problem(person, "", "it has no label", "", session))
    return GivenPredictions(replace(corpus, notes=notes, problems=problems), target, tested, row_of, systems)


def _read(files: Given | Sequence[Given] | Mapping[str, Given]) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Each table's title, which names its system if it has only one; its place, for messages; and its cells."""
    if not isinstance(files, Mapping):
        listed = [files] if isinstance(files, Given) else list(files)
        numbers = [""] if len(listed) == 1 else [f"_{number + 1}" for number in range(len(listed))]
        titled = [
            (f"model{number}" if isinstance(one, pd.DataFrame) else Path(one).stem, one)
            for number, one in zip(numbers, listed, strict=True)
        ]
    else:
        titled = [(str(title), one) for title, one in files.items()]
    if not titled:
        raise UserError("evaluate: there are no predictions. Give a file or a DataFrame.")
    for title, one in titled:
        if isinstance(one, pd.DataFrame):
            has_ids = any(role_of(name) == "participant" for name in one)
            if not has_ids and one.index.name is None and one.index.inferred_type == "string":
                one = one.rename_axis("participant")
            yield title, f"DataFrame '{title}'", read_frame(one, f"DataFrame '{title}'", _HEADERS)
        else:
            yield title, str(one), read_table(Path(one).expanduser(), str(one), _HEADERS)


def _is_one_system(cells: pd.DataFrame) -> bool:
    """`probability_mild` is of a class, but `probability_hubert` is of a model."""
    classes = {normalise_name(f"probability_{class_key(label)}") for label in cells["label"].unique()}
    by_class = [name for name in cells if re.match(r"probability_(below_)?\d", name) or name in classes]
    return bool(by_class) or "prediction" in cells or "probability" in cells


def _models(
    cells: pd.DataFrame, place: str, settings: TargetSettings, named: Sequence[str]
) -> tuple[dict[str, pd.DataFrame], list[str]]:
    written = cells.attrs["written"]
    taken = [*KEYS, "fold", "label", written.get("label", ""), settings.column or "", *named]
    taken += ["score"] if "score" in cells and cells["score"].equals(cells["label"]) else []
    models, ignored = tables_by_model(cells, set(map(normalise_name, taken)), settings, place)
    if not models:
        raise UserError(
            f"{place}: there is no column prediction or probability, and none that holds a model's probabilities or "
            f"classes. It has: {', '.join(dict.fromkeys(written.values()))}. Rename one."
        )
    return models, ignored


def _with_known_columns(cells: pd.DataFrame, place: str, settings: TargetSettings) -> pd.DataFrame:
    """The rows to score, with the true value under `label`, and each other known column under its own name."""
    listed = ", ".join(dict.fromkeys(cells.attrs["written"].values()))
    if settings.column and settings.column != "label":
        if (column := normalise_name(settings.column)) not in cells:
            raise UserError(f"{place}: there is no column '{settings.column}'. {suggest(column, cells.columns)}")
        cells = cells.assign(label=cells[column])
    cells = with_roles(cells, (*_ANSWERS, *COVARIATES), place, {**SPELLINGS, **_ANSWERS})
    if "score" in cells and not settings.column and not _label_will_do(cells, settings):
        cells = cells.assign(label=cells["score"])
    if "label" not in cells and (found := only_label(cells)):
        cells = cells.rename(columns={found: "label"})
        cells.attrs["label_from"] = cells.attrs["written"][found]
    if "label" not in cells:
        raise UserError(f"{place}: there is no column label. It has: {listed}. Rename one, or set target.column.")
    stacked = "model" in cells and cells.filter(KEYS).duplicated().any()
    for name in ("system", "model") if stacked else ("system",):
        if name in cells and cells[name].nunique() > 1:
            raise UserError(f"{place}: it holds {cells[name].nunique()} systems. Give one file or column for each.")
    cells = cells.assign(**{name: "1" for name in ("session", "repeat") if name not in cells})
    if "condition" in cells:  # a run's own file repeats each observed session under other conditions
        observed = cells["condition"] == OBSERVED
        if observed.groupby([cells[key] for key in KEYS]).any().all():
            cells = cells[observed]
    return cells


def _label_will_do(cells: pd.DataFrame, settings: TargetSettings) -> bool:
    """A `score` is taken for the truth only where it must be, since it may as well be a model's output."""
    needs_scores = settings.cutoff is not None or settings.kind == "score"
    return "label" in cells and not (needs_scores and cells["label"][cells["label"] != ""].nunique() <= 2)


def _items(cells: pd.DataFrame, place: str, named: Sequence[str]) -> list[Item]:
    wanted = {name: name for name in ("label", *COVARIATES)}
    wanted |= {name: normalise_name(name) for name in named if role_of(name) not in COVARIATES}
    values = {name: column_values(cells[column], place) for name, column in wanted.items() if column in cells}
    values["label"] = [class_key(label) if isinstance(label, str) else label for label in values["label"]]
    return [
        Item(person, {}, session, columns={name: own[at] for name, own in values.items()}, place=f"{place}, row {row}")
        for at, (row, person, session) in enumerate(cells[KEYS[:2]].itertuples())
    ]


def _answers_as_given(cells: pd.DataFrame, place: str, settings: TargetSettings) -> pd.DataFrame:
    table = cells[KEYS].assign(fold=cells.get("fold"), place=[f"{place}, row {row}" for row in cells.index])
    for name in ("repeat", "fold"):
        _refuse(table, table[name] == "", f"its {name} is empty. Fill it in.")
    _refuse(table, table.duplicated(KEYS), "this person has an earlier row. Tell them apart by `session` or `repeat`.")
    folds = table.groupby(["participant", "repeat"])["fold"].transform("nunique")
    _refuse(table, folds > 1, "this person is tested in two folds, so was also trained on. Split by participant.")
    if "prediction" in cells:
        predictions = pd.Series(column_values(cells["prediction"], place), cells.index)
        table["prediction"] = predictions.mask(is_among(predictions, settings.missing or ()))
    for name in [name for name in cells.columns if name.startswith("probability")]:
        numbers = to_numbers(cells[name], place)
        impossible = (numbers < 0) | (numbers > 1)
        table[name] = numbers.mask(impossible & is_among(numbers, settings.missing or ()))
        cause = f"its {name} is not between 0 and 1. Give a probability, or list a missing code in target.missing."
        _refuse(table, impossible & table[name].notna(), cause)
    return table


def _refuse(table: pd.DataFrame, wrong: pd.Series | np.ndarray, cause: str) -> None:
    if wrong.any():
        first = table[wrong].iloc[0]
        raise UserError(f"{first['place']} (participant '{first['participant']}'): {cause}")


def _refuse_other_spellings(tables: Sequence[pd.DataFrame]) -> None:
    """`007` and `7` are two people, as in a manifest, only if some file has both."""
    everyone = pd.concat([table["participant"] for table in tables]).drop_duplicates()
    spellings = everyone.groupby(everyone.map(id_key).to_numpy()).agg(frozenset)
    listings = [set(table["participant"]) for table in tables]
    for alike in spellings[spellings.map(len) > 1]:
        if not any(alike <= listed for listed in listings):
            cause = "this id also occurs with other leading zeros or in another case. Spell it alike in every file."
            for table in tables:
                _refuse(table, table["participant"].isin(alike), cause)


def _with_common_folds(rows: pd.DataFrame) -> pd.DataFrame:
    folds = rows.groupby(["participant", "repeat"])["fold"]
    cause = "another file has this person in another fold. Compare systems on one split."
    _refuse(rows, folds.transform("nunique") > 1, cause)
    return rows.assign(fold=folds.transform("first").fillna("1"))


def _with_kind(settings: TargetSettings, corpus: Corpus, rows: pd.DataFrame) -> TargetSettings:
    """Predictions that are not among the labels' values are of a score, however few those values are."""
    instrument = settings.instrument or (settings.column if instrument_of(settings.column) else None)
    settings = settings.model_copy(update={"column": "label", "instrument": instrument})
    if settings.kind or settings.cutoff is not None or rows.filter(like="probability").notna().any(axis=None):
        return settings
    labels, predictions = corpus.column("label").dropna(), rows.get("prediction", pd.Series()).dropna()
    labels = labels[~is_among(labels, settings.missing or ())]
    numeric = not np.isnan(np.r_[as_numbers(labels), as_numbers(predictions)]).any()
    if numeric and len(predictions) and labels.nunique() > 2:
        _refuse_classes_against_scale(as_numbers(labels), rows)
    of_score = numeric and labels.nunique() > 2 and not predictions.isin(labels).all()
    return settings.model_copy(update={"kind": "score"}) if of_score else settings


def _refuse_classes_against_scale(labels: np.ndarray, rows: pd.DataFrame) -> None:
    given = rows[rows["prediction"].notna()]
    if np.quantile(labels, 0.75) > _LONGEST_SCALE_OF_CLASSES:
        within_one = pd.Series(as_numbers(given["prediction"])).between(0, 1).to_numpy()
        cause = (
            "this file's predictions all lie from 0 to 1, but its labels are a rating scale. If they are classes or "
            "probabilities, set target.cutoff=N, and name a column of probabilities `probability`. "
            "If they are scores, set target.kind=score."
        )
        _refuse(given, given.assign(within=within_one).groupby("file")["within"].transform("all"), cause)


def _answers(table: pd.DataFrame, target: Target) -> pd.DataFrame:
    given = table["prediction"] if "prediction" in table else pd.Series(np.nan, table.index)
    if target.kind == "score":
        return pd.DataFrame({"prediction": _scores(table, given, target)}, table.index)
    decided = _classes(table, given, target)
    by_class = [normalise_name(f"probability_{name}") for name in target.classes]
    if set(by_class) <= set(table):
        probabilities = table[by_class].to_numpy(copy=True)
        probabilities[np.isnan(probabilities).any(axis=1)] = np.nan
        _refuse(table, abs(probabilities.sum(axis=1) - 1) > 0.02, "its probabilities do not sum to 1.")
    elif target.unordered and (given.isna().all() or table.filter(like="probability_").notna().any(axis=None)):
        lacking = next(name for name in by_class if name not in table)
        raise UserError(f"{table['place'].iloc[0]}: there is no column {lacking}. Give a probability for each class.")
    elif target.kind == "binary" and "probability" in table:
        probabilities = np.column_stack([1 - table["probability"], table["probability"]])
    else:
        probabilities = np.full((len(table), target.width), np.nan)
    if given.isna().all():
        order = np.arange(target.width)
        if target.unordered:  # a tie goes to the file's earlier column, whatever the classes are called
            order = np.argsort(table.columns.get_indexer(pd.Index(by_class)))
        decided = np.where(np.isnan(probabilities[:, 0]), np.nan, order[probabilities[:, order].argmax(axis=1)])
    return pd.DataFrame(probabilities, table.index).add_prefix("p").assign(prediction=decided)


def _scores(table: pd.DataFrame, given: pd.Series, target: Target) -> np.ndarray:
    numbers = as_numbers(given)
    _refuse(table, given.notna() & ~np.isfinite(numbers), "its prediction is not a number. Correct it.")
    beside_labels = pd.Series(np.r_[numbers, target.values if target.kind == "score" else []])
    low, high = target.settings.range or (np.inf, -np.inf)
    for code in likely_codes(beside_labels):
        if code not in (target.settings.accept or ()) and not low <= code <= high:
            fixes = f"If it means unknown, set target.missing={shown([code])}; if real, target.accept={shown([code])}."
            _refuse(table, numbers == code, f"its prediction looks like a missing code. {fixes}")
    return numbers


def _classes(table: pd.DataFrame, given: pd.Series, target: Target) -> np.ndarray:
    """With a cut-off, predictions are either the classes' numbers from 0, or scores that are cut as the labels are."""
    index = {class_key(name): position for position, name in enumerate(target.classes)}
    cutoff = target.settings.cutoff
    if cutoff is not None or (target.kind == "binary" and index.keys().isdisjoint("01")):
        index |= {str(position): position for position in range(target.width)}
    decided = np.array([np.nan if pd.isna(one) else index.get(class_key(one), np.nan) for one in given], dtype=float)
    unknown = given.notna().to_numpy() & np.isnan(decided)
    if unknown.any() and cutoff is not None:
        scores = _scores(table, given, target)
        like_probabilities = np.nanmin(scores) >= 0 and np.nanmax(scores) <= 1 < np.min(cutoff)
        if not like_probabilities:
            return class_of_scores(scores, cutoff)
    cause = f"its prediction is none of {', '.join(target.classes)}. A probability goes in `probability`."
    _refuse(table, unknown, cause)
    return decided


def _abstain_where_incomplete(answers: pd.DataFrame) -> int:
    """So that a few empty probabilities do not cost a system the others. Gives the number of such rows."""
    incomplete = answers["prediction"].notna() & answers["p0"].isna()
    if 2 * incomplete.sum() >= answers["prediction"].count():
        return 0
    answers.loc[incomplete, "prediction"] = np.nan
    return int(incomplete.sum())
