"""Outcomes as the tidy tables that a run saves."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from trimodal.cross_validation.calibrated import Predictions
from trimodal.cross_validation.loop import Experiment, FoldResults
from trimodal.cross_validation.systems import System
from trimodal.learning.decision import decide
from trimodal.learning.target import Target

NO_MODALITY = "no usable channel"
UNTRAINED = "too few training people had its channels"


def prediction_table(
    systems: Sequence[System], results: FoldResults, experiment: Experiment, sessions: pd.DataFrame
) -> pd.DataFrame:
    """A row for each test session, repeat, system and condition; also where the system abstains."""
    folds = experiment.folds
    sizes = [len(fold.test) for fold in folds]
    pairs = [(s.name, c.name) for s in systems for c in experiment.conditions if c.concerns(s)]
    forecasts = [result.tests[condition] for name, condition in pairs for result in results[name]]
    joined = Predictions(
        *(np.concatenate([getattr(one, part) for one in forecasts]) for part in ("values", "thresholds", "quality"))
    )
    rows = np.tile(np.concatenate([fold.test for fold in folds]), len(pairs))
    names = pd.DataFrame(pairs, columns=["system", "condition"]).take(np.repeat(np.arange(len(pairs)), sum(sizes)))
    trained = np.concatenate([np.repeat([result.trained for result in results[name]], sizes) for name, _ in pairs])
    columns = {
        **{name: sessions[name].array.take(rows) for name in ("participant", "session")},
        "repeat": np.tile(np.repeat([fold.repeat for fold in folds], sizes), len(pairs)),
        "fold": np.tile(np.repeat([fold.number for fold in folds], sizes), len(pairs)),
        **{name: names[name].array for name in names},
        "label": shown_classes(experiment.target, experiment.target.values[rows]),
        **prediction_columns(experiment.target, joined),
    }
    reasons = pd.Series(["", NO_MODALITY, UNTRAINED]).array.take(columns["abstained"] * (2 - trained))
    return pd.DataFrame(columns | {"reason": reasons})


def prediction_columns(target: Target, predicted: Predictions) -> dict[str, np.ndarray]:
    """`probability` is that of the positive class; for ordered classes, of any but the lowest."""
    values = predicted.values
    columns = {
        "probability": np.full(len(values), np.nan) if target.kind == "score" else values[:, 1:].sum(axis=1),
        "prediction": shown_classes(target, decide(values, predicted.thresholds)),
    }
    if target.kind == "binary":
        columns["threshold"] = predicted.thresholds[:, 1]
    if target.kind == "ordered":
        columns |= {f"probability_{name}": values[:, index] for index, name in enumerate(target.classes)}
    abstained = np.isnan(values[:, 0])
    return columns | {"quality": np.where(abstained, np.nan, predicted.quality), "abstained": abstained}


def shown_classes(target: Target, values: np.ndarray) -> np.ndarray:
    """Scores and the two classes 0 and 1 stay as they are; ordered classes get their own numbers or names."""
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
        (system.name, np.mean([o.parameters for o in fitted]), np.mean([o.seconds for o in fitted]))
        for system in systems
        if (fitted := [result for result in results[system.name] if result.trained])
    ]
    return pd.DataFrame(rows, columns=["system", "parameters", "fit_seconds"])
