"""From a table of predictions to a table of metrics with participant-bootstrap intervals."""

import numpy as np
import pandas as pd

from trimodal.learning.target import Kind
from trimodal.stats.bootstrap import PredictionArrays
from trimodal.stats.metrics import mean_of_defined

COLUMNS = ["system", "condition", "metric", "value", "low", "high", "fold_mean", "fold_sd", "n", "sessions"]


def metric_table(predictions: pd.DataFrame, kind: Kind, draws: int = 2000, seed: int = 0) -> pd.DataFrame:
    """`metrics.csv` of a `predictions.csv`."""
    arrays = PredictionArrays.of(predictions, kind, draws, seed)
    return pd.DataFrame(metric_rows(arrays) if arrays.series else [], columns=COLUMNS)


def metric_rows(arrays: PredictionArrays) -> list[tuple]:
    metrics, people, sessions = arrays.metrics(), arrays.n, arrays.per_repeat()
    spreads = {name: _mean_and_sd(values) for name, values in arrays.by_fold().items()}
    return [
        (*series, name, *estimate.row(at), *spreads[name][at], people[at], round(sessions[at]))
        for at, series in enumerate(arrays.series)
        if people[at]
        for name, estimate in metrics.items()
    ]


def seed_table(predictions: pd.DataFrame, kind: Kind) -> pd.DataFrame:
    """The spread of each metric over training seeds, from predictions with a `seed` column. People are held fixed."""
    values = pd.concat(metric_table(own, kind, draws=1) for _, own in predictions.groupby("seed"))
    spread = values.groupby(["system", "metric"], sort=False)["value"]
    return spread.agg(mean="mean", sd="std", lowest="min", highest="max", seeds="count").reset_index()


def _mean_and_sd(values: np.ndarray) -> np.ndarray:
    mean, folds = mean_of_defined(values, axis=1), (~np.isnan(values)).sum(axis=1)
    variance = mean_of_defined((values - mean[:, None]) ** 2, axis=1) * folds / np.where(folds > 1, folds - 1, np.nan)
    return np.column_stack([mean, np.sqrt(variance)])
