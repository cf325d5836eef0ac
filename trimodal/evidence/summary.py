"""From a table of predictions to a table of metrics with participant-bootstrap intervals."""

from collections import defaultdict

import numpy as np
import pandas as pd

from trimodal.evidence.metrics import Scored, measure
from trimodal.learning.target import Kind

COLUMNS = ["system", "condition", "metric", "value", "low", "high", "fold_mean", "fold_sd", "n", "sessions"]


def metric_table(predictions: pd.DataFrame, kind: Kind, draws: int = 2000, seed: int = 0) -> pd.DataFrame:
    """`value` is pooled over a repeat, then averaged over repeats. The draws of all repeats are pooled."""
    table = predictions[predictions["label"].notna()]
    people = pd.factorize(table["participant"], sort=True)[0]
    repeats, folds = table["repeat"].to_numpy(), pd.factorize(table["fold"], sort=True)[0]
    truth, decided, probabilities = as_arrays(table, kind)
    answered = ~np.isnan(decided)
    each = -(-draws // max(len(np.unique(repeats)), 1))
    counts = {
        repeat: _resampled(people[repeats == repeat], each, np.random.default_rng([seed, repeat]))
        for repeat in np.unique(repeats)
    }
    rows = []
    for (system, condition), listed in sorted(
        table.groupby(["system", "condition"]).indices.items(), key=lambda pair: pair[1][0]
    ):
        scored = listed[answered[listed]]
        pooled, by_fold, drawn = defaultdict(list), defaultdict(list), defaultdict(list)
        for repeat in np.unique(repeats[scored]):
            own = scored[repeats[scored] == repeat]
            in_fold = np.unique(folds[own])[:, None] == folds[own]
            weights = np.vstack([np.ones(len(own)), in_fold, counts[repeat][:, people[own]]])
            these = Scored(truth[own], decided[own], None if probabilities is None else probabilities[own], folds[own])
            for metric, values in measure(these, weights).items():
                pooled[metric].append(values[:1])
                by_fold[metric].append(values[1 : 1 + len(in_fold)])
                drawn[metric].append(values[1 + len(in_fold) :])
        size = (len(np.unique(people[scored])), round(len(scored) / len(np.unique(repeats[listed]))))
        for metric in pooled:
            value, spread, resamples = (_defined(parts[metric]) for parts in (pooled, by_fold, drawn))
            low, high = np.quantile(resamples, [0.025, 0.975]) if len(resamples) else (np.nan, np.nan)
            deviation = spread.std(ddof=1) if len(spread) > 1 else np.nan
            rows.append((system, condition, metric, _mean(value), low, high, _mean(spread), deviation, *size))
    return pd.DataFrame(rows, columns=COLUMNS)


def as_arrays(table: pd.DataFrame, kind: Kind) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Truth, decisions and class probabilities. Classes are indices, in the order of the `probability_` columns."""
    if kind == "ordered":
        names = [column.removeprefix("probability_") for column in table if column.startswith("probability_")]
        numeric = pd.api.types.is_numeric_dtype(table["label"])
        index = {float(name) if numeric else name: position for position, name in enumerate(names)}
        truth, decided = (table[column].map(index).to_numpy(dtype=float) for column in ("label", "prediction"))
        return truth, decided, table[[f"probability_{name}" for name in names]].to_numpy(dtype=float)
    truth, decided, positive = (
        table[column].to_numpy(dtype=float) for column in ("label", "prediction", "probability")
    )
    return truth, decided, np.column_stack([1 - positive, positive]) if kind == "binary" else None


def _resampled(people: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
    """How often each draw holds each person."""
    distinct = np.unique(people)
    counts = np.zeros((draws, distinct[-1] + 1), dtype=np.int16)
    counts[:, distinct] = rng.multinomial(len(distinct), np.full(len(distinct), 1 / len(distinct)), size=draws)
    return counts


def _defined(parts: list[np.ndarray]) -> np.ndarray:
    values = np.concatenate(parts)
    return values[~np.isnan(values)]


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else np.nan
