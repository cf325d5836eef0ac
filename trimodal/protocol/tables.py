"""Outcomes as the tidy tables that a run saves."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from trimodal.learning.decision import decide
from trimodal.learning.target import Target
from trimodal.protocol.loop import Experiment, Outcomes
from trimodal.protocol.predictor import Forecast
from trimodal.protocol.systems import System

NO_CHANNEL = "no usable channel"
UNTRAINED = "too few training people had its channels"


def prediction_table(
    systems: Sequence[System], outcomes: Outcomes, experiment: Experiment, sessions: pd.DataFrame
) -> pd.DataFrame:
    """A row for each test session, repeat, system and condition; also where the system abstains."""
    folds = experiment.folds
    sizes = [len(fold.test) for fold in folds]
    pairs = [(s.name, c.name) for s in systems for c in experiment.conditions if c.concerns(s)]
    forecasts = [outcome.tests[condition] for name, condition in pairs for outcome in outcomes[name]]
    joined = Forecast(
        *(np.concatenate([getattr(one, part) for one in forecasts]) for part in ("values", "cuts", "quality"))
    )
    rows = np.tile(np.concatenate([fold.test for fold in folds]), len(pairs))
    names = pd.DataFrame(pairs, columns=["system", "condition"]).take(np.repeat(np.arange(len(pairs)), sum(sizes)))
    trained = np.concatenate([np.repeat([outcome.trained for outcome in outcomes[name]], sizes) for name, _ in pairs])
    columns = {
        **{name: sessions[name].array.take(rows) for name in ("participant", "session")},
        "repeat": np.tile(np.repeat([fold.repeat for fold in folds], sizes), len(pairs)),
        "fold": np.tile(np.repeat([fold.number for fold in folds], sizes), len(pairs)),
        **{name: names[name].array for name in names},
        "label": shown_classes(experiment.target, experiment.target.values[rows]),
        **forecast_columns(experiment.target, joined),
    }
    reasons = pd.Series(["", NO_CHANNEL, UNTRAINED]).array.take(columns["abstained"] * (2 - trained))
    return pd.DataFrame(columns | {"reason": reasons})


def forecast_columns(target: Target, forecast: Forecast) -> dict[str, np.ndarray]:
    """`probability` is that of the positive class; for ordered classes, of any but the lowest."""
    values = forecast.values
    columns = {
        "probability": np.full(len(values), np.nan) if target.kind == "score" else values[:, 1:].sum(axis=1),
        "prediction": shown_classes(target, decide(values, forecast.cuts)),
    }
    if target.kind == "binary":
        columns["threshold"] = forecast.cuts[:, 1]
    if target.kind == "ordered":
        columns |= {f"probability_{name}": values[:, index] for index, name in enumerate(target.classes)}
    abstained = np.isnan(values[:, 0])
    return columns | {"quality": np.where(abstained, np.nan, forecast.quality), "abstained": abstained}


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


def cost_table(systems: Sequence[System], outcomes: Outcomes) -> pd.DataFrame:
    """Each system's own parameters and fitting time, as means over the folds."""
    rows = [
        (system.name, np.mean([o.parameters for o in fitted]), np.mean([o.seconds for o in fitted]))
        for system in systems
        if (fitted := [outcome for outcome in outcomes[system.name] if outcome.trained])
    ]
    return pd.DataFrame(rows, columns=["system", "parameters", "fit_seconds"])
