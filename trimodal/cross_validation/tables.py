"""Predictions as the tidy tables that a run saves."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from trimodal.cross_validation.calibrated import Predictions
from trimodal.cross_validation.fitting import FoldResults
from trimodal.cross_validation.folds import COUNTED_AS, Experiment
from trimodal.cross_validation.systems import System
from trimodal.learning.decision import decide
from trimodal.learning.target import Target

NO_MODALITY = "no usable modality"
UNTRAINED = "too few training people had its modalities"


def prediction_table(
    tested: pd.DataFrame, target: Target, series: Mapping[tuple[str, str], Predictions], reason: str = NO_MODALITY
) -> pd.DataFrame:
    """`predictions.csv`: for each system and condition in `series`, a row for each of the `tested` sessions.

    `tested` has `participant`, `session`, `repeat` and `fold`, and may have `counted_as`.
    `reason` is why a system abstains.
    """
    rows = np.tile(np.arange(len(tested)), len(series))
    names = pd.DataFrame(list(series), columns=["system", "condition"]).take(np.arange(len(series)).repeat(len(tested)))
    columns = {
        **{name: tested[name].array.take(rows) for name in ("participant", "session", "repeat", "fold")},
        **{name: names[name].array for name in names},
        "label": shown_classes(target, target.values[rows]),
        **prediction_columns(target, Predictions.concatenated(series.values())),
    }
    columns["reason"] = pd.Series(["", reason]).array.take(columns["abstained"].astype(int))
    if COUNTED_AS in tested:
        columns[COUNTED_AS] = tested[COUNTED_AS].array.take(rows)
    return pd.DataFrame(columns)


def cross_validated_table(
    systems: Sequence[System], results: FoldResults, experiment: Experiment, sessions: pd.DataFrame
) -> pd.DataFrame:
    """The `prediction_table` of every fold's test sessions."""
    folds = experiment.folds
    sizes, rows = [len(fold.test) for fold in folds], np.concatenate([fold.test for fold in folds])
    tested = sessions.take(rows).assign(
        repeat=np.repeat([fold.repeat for fold in folds], sizes), fold=np.repeat([fold.number for fold in folds], sizes)
    )
    series = {
        (system.name, condition.name): Predictions.concatenated(
            one.tests[condition.name] for one in results[system.name]
        )
        for system in systems
        for condition in experiment.conditions
        if condition.concerns(system)
    }
    table = prediction_table(tested, experiment.target.take(rows), series)
    trained = np.concatenate([np.repeat([result.trained for result in results[name]], sizes) for name, _ in series])
    table.loc[~trained, "reason"] = UNTRAINED
    return table


def prediction_columns(target: Target, predicted: Predictions) -> dict[str, np.ndarray]:
    """`probability` is of the positive class, of any ordered class but the lowest, or of the predicted category."""
    values, decided = predicted.values, decide(predicted.values, predicted.thresholds)
    columns = {
        "probability": np.full(len(values), np.nan) if target.kind == "score" else values[:, 1:].sum(axis=1),
        "prediction": shown_classes(target, decided),
    }
    if target.kind == "binary":
        columns["threshold"] = predicted.thresholds[:, 1]
    if target.unordered:
        columns["probability"] = values[np.arange(len(values)), np.nan_to_num(decided).astype(int)]
    if target.width > 2:
        columns |= {f"probability_{name}": values[:, index] for index, name in enumerate(target.classes)}
    abstained = np.isnan(values[:, 0])
    return columns | {"quality": np.where(abstained, np.nan, predicted.quality), "abstained": abstained}


def shown_classes(target: Target, values: np.ndarray) -> np.ndarray:
    """Scores and the two classes 0 and 1 stay as they are; more classes get their own numbers or names."""
    if target.kind == "score":
        return values
    unknown = np.isnan(values)
    shown = np.arange(2) if target.kind == "binary" else np.array(target.classes, dtype=object)
    if all(name.isdecimal() for name in target.classes):
        shown = shown.astype(int)
    taken = shown[np.where(unknown, 0, values).astype(int)]
    return np.where(unknown, np.nan, taken) if unknown.any() else taken


def cost_table(systems: Sequence[System], results: FoldResults) -> pd.DataFrame:
    """Each system's own parameters and fitting time, as means over the folds."""
    rows = [
        (system.name, np.mean([one.parameters for one in fitted]), np.mean([one.seconds for one in fitted]))
        for system in systems
        if (fitted := [result for result in results[system.name] if result.trained])
    ]
    return pd.DataFrame(rows, columns=["system", "parameters", "fit_seconds"])
