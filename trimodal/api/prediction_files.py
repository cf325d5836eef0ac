"""Reading the predictions of other tools."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from trimodal.corpora.corpus import Corpus, Item
from trimodal.corpora.labels import class_key, resolve_target
from trimodal.errors import UserError, suggest
from trimodal.learning.target import Target, TargetSettings
from trimodal.splits.split import id_key
from trimodal.stats.covariates import ACQUISITION, DEMOGRAPHICS
from trimodal.tables import is_blank, normalise_name, read_table, to_numbers

KEYS = ["participant", "session", "repeat"]

_SPELLINGS = {
    "participant": ("participant", "participant_id", "subject_id", "subject", "person", "patient_id", "id"),
    "label": ("label", "ground_truth", "true_label", "y_true", "truth", "true", "target"),
    "prediction": ("prediction", "predicted_label", "y_pred", "predicted", "pred"),
    "probability": ("probability", "prob", "proba", "y_prob", "y_proba", "p"),
    "session": ("session",),
    "repeat": ("repeat",),
    "fold": ("fold",),
    "system": ("system",),
    "condition": ("condition",),
    "sex": ("sex", "gender"),
}
COVARIATES = (*DEMOGRAPHICS, *ACQUISITION)


def read_prediction_files(
    paths: Sequence[Path], settings: TargetSettings, adjust: Sequence[str] = ()
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame], Target]:
    """The sessions with their fold and covariates; each system's rows for them; and their target.

    A system's table has `prediction` (a class's index, or a score) and a column `p<index>` for each class.
    """
    tables: dict[str, pd.DataFrame] = {}
    covariates = list(dict.fromkeys([*COVARIATES, *map(normalise_name, adjust)]))
    for path in paths:
        name = "_".join(path.stem.translate(str.maketrans("+:@", "___")).split())
        if name in tables:
            raise UserError(f"{path}: two files are called '{name}', which names the system. Rename one.")
        tables[name] = _read(path, covariates)
    rows = pd.concat(tables.values(), ignore_index=True)
    if lacking := [name for name in adjust if normalise_name(name) not in rows]:
        raise UserError(f"evidence.adjust: no file has a column '{lacking[0]}'. {suggest(lacking[0], rows.columns)}")
    _refuse_disagreement(rows)
    sessions = rows.drop(columns="place").groupby(KEYS, sort=True).first().reset_index()
    items = [
        Item(person, {}, session, columns={"label": None if pd.isna(label) else _comparable(label)}, place=place)
        for person, session, label, place in rows[["participant", "session", "label", "place"]].itertuples(index=False)
    ]
    corpus = Corpus(items)
    target = resolve_target(corpus, _with_kind(settings, rows))
    row_of = pd.MultiIndex.from_frame(corpus.sessions).get_indexer(pd.MultiIndex.from_frame(sessions[KEYS[:2]]))
    order = pd.MultiIndex.from_frame(sessions[KEYS])
    systems = {
        name: _answers(table, target).set_axis(pd.MultiIndex.from_frame(table[KEYS])).reindex(order)
        for name, table in tables.items()
    }
    return sessions[[*KEYS, "fold", *(name for name in covariates if name in sessions)]], systems, target.take(row_of)


def _read(path: Path, covariates: Sequence[str]) -> pd.DataFrame:
    cells = read_table(path, str(path), [spelling for spellings in _SPELLINGS.values() for spelling in spellings])
    chosen = {next((one for one in spellings if one in cells), name): name for name, spellings in _SPELLINGS.items()}
    table = cells.rename(columns=chosen)
    by_class = any(name.startswith("probability_") for name in table)
    for needed in (["participant"], ["label"], [] if by_class else ["prediction", "probability"]):
        if needed and table.columns.intersection(needed).empty:
            raise UserError(
                f"{path}: there is no column {' or '.join(needed)}. It has: {', '.join(cells)}. Rename one."
            )
    if table.empty:
        raise UserError(f"{path}: it has a header and no rows. Give a row for each person.")
    if "condition" in table:
        table = table[table["condition"] == "observed"]
    if "system" in table and table["system"].nunique() > 1:
        raise UserError(f"{path}: it holds {table['system'].nunique()} systems. Give one file for each.")
    table = table.assign(**{name: "1" for name in ("session", "repeat", "fold") if name not in table})
    table["place"] = [f"{path}, row {row}" for row in table.index]
    for name in (*KEYS, "fold"):
        _refuse(table, table[name] == "", f"its {name} is empty. Fill it in.")
    _refuse(table, table.duplicated(KEYS), "this person has an earlier row. Tell them apart by `session` or `repeat`.")
    folds = table.groupby(["participant", "repeat"])["fold"].transform("nunique")
    _refuse(table, folds > 1, "this person is tested in two folds, so was also trained on. Split by participant.")
    for name in table.columns.intersection(["label", "prediction", *covariates]):
        table[name] = _numbers_or_text(table[name], str(path))
    for name in table:
        if name.startswith("probability"):
            table[name] = to_numbers(table[name], str(path))
            _refuse(
                table, (table[name] < 0) | (table[name] > 1), f"its {name} is not between 0 and 1. Give a probability."
            )
    if "fold" not in cells:
        table["fold"] = None
    return table


def _numbers_or_text(column: pd.Series, place: str) -> pd.Series:
    try:
        return to_numbers(column, place)
    except UserError:
        return column.mask(column.map(is_blank))


def _comparable(label: float | str) -> float | str:
    return label if isinstance(label, float) else class_key(label)


def _refuse(table: pd.DataFrame, wrong: pd.Series, cause: str) -> None:
    if wrong.any():
        first = table[wrong].iloc[0]
        raise UserError(f"{first['place']} (participant '{first['participant']}'): {cause}")


def _refuse_disagreement(rows: pd.DataFrame) -> None:
    folds = rows.groupby(["participant", "repeat"])["fold"].transform("nunique")
    _refuse(rows, folds > 1, "another file has this person in another fold. Compare systems on one split.")
    spellings = rows["participant"].groupby(rows["participant"].map(id_key)).transform("nunique")
    _refuse(
        rows,
        spellings > 1,
        "this id also occurs with other leading zeros or in another case. Spell it alike in every file.",
    )
    rows["fold"] = rows.groupby(["participant", "repeat"])["fold"].transform("first").fillna("1")


def _with_kind(settings: TargetSettings, rows: pd.DataFrame) -> TargetSettings:
    """Predictions that are not among the labels' values are of a score, however few those values are."""
    if settings.kind or "prediction" not in rows or rows.filter(like="probability").notna().any(axis=None):
        return settings
    numeric = all(pd.api.types.is_numeric_dtype(rows[name]) for name in ("label", "prediction"))
    of_score = numeric and rows["label"].nunique() > 2 and not rows["prediction"].dropna().isin(rows["label"]).all()
    return settings.model_copy(update={"kind": "score"}) if of_score else settings


def _answers(table: pd.DataFrame, target: Target) -> pd.DataFrame:
    answers = pd.DataFrame({"prediction": table.get("prediction", np.nan)}, index=table.index)
    if target.kind == "score":
        numbers = pd.to_numeric(answers["prediction"], errors="coerce")
        _refuse(
            table, answers["prediction"].notna() & ~np.isfinite(numbers), "its prediction is not a number. Correct it."
        )
        return answers.assign(prediction=numbers)
    index = {class_key(name): position for position, name in enumerate(target.classes)}
    if target.kind == "binary" and index.keys().isdisjoint("01"):
        index |= {"0": 0, "1": 1}
    decided = answers["prediction"].map(lambda value: index.get(class_key(value), np.nan)).astype(float)
    wrong = answers["prediction"].notna() & decided.isna()
    _refuse(
        table, wrong, f"its prediction is none of {', '.join(target.classes)}. A probability goes in `probability`."
    )
    by_class = [normalise_name(f"probability_{name}") for name in target.classes]
    if set(by_class) <= set(table):
        probabilities = table[by_class].to_numpy()
        _refuse(
            table,
            pd.Series(abs(probabilities.sum(axis=1) - 1) > 0.02, table.index),
            "its probabilities do not sum to 1.",
        )
    elif target.kind == "binary" and "probability" in table:
        probabilities = np.column_stack([1 - table["probability"], table["probability"]])
    else:
        probabilities = np.full((len(table), target.width), np.nan)
    if "prediction" not in table:
        decided[:] = np.where(np.isnan(probabilities[:, 0]), np.nan, probabilities.argmax(axis=1))
    return pd.DataFrame(probabilities, table.index).add_prefix("p").assign(prediction=decided)
