"""Which of several systems is better, on the same people and folds."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import chdtrc, stdtr, stdtrit

from trimodal.learning.learner import Inner
from trimodal.learning.target import by_occurrence
from trimodal.significance import ALPHA, holm
from trimodal.stats.bootstrap import PredictionArrays
from trimodal.stats.increments import improvement

_PAIR_COLUMNS = ["first", "second", "metric", "first_value", "second_value", "gain", "low", "high", "n", "p_value"]


def is_held_out(arrays: PredictionArrays) -> bool:
    """Whether one fitted model made all of a system's predictions."""
    return len(arrays.folds) == 1 and arrays.folds.max() == 0


def paired_tests(arrays: PredictionArrays, metric: str, people: int) -> tuple[pd.DataFrame, str]:
    """Each pair's gain of the first over the second with a two-sided test, and the test's name.

    `people` counts those of the split, whether trained on or tested.
    """
    held_out, rows = is_held_out(arrays), []
    tested = [arrays.people_in(folds == np.unique(folds[folds >= 0])[:, None]) for folds in arrays.folds]
    test_proportion = np.concatenate(tested).mean() / people
    for pair in combinations(range(len(arrays.series)), 2):
        both = arrays.take(pair).paired()
        found = _bootstrap_test(both, metric) if held_out else _corrected_test(both, metric, test_proportion)
        rows.append((*(system for system, _ in both.series), metric, *found[:-1], both.n[0], found[-1]))
    table = pd.DataFrame(rows, columns=_PAIR_COLUMNS)
    method = (
        "paired bootstrap of the held-out participants"
        if held_out
        else "corrected resampled t-test over folds (Nadeau and Bengio); values are means over folds"
    )
    return table.assign(p_holm=holm(table["p_value"].to_numpy())), method


def _bootstrap_test(both: PredictionArrays, metric: str) -> tuple[float, ...]:
    scores = both.metrics()[metric]
    gains = scores.combined(improvement(metric) * np.array([[1, -1], [-1, 1]]))
    return *scores.value, *gains.row(), min(2 * gains.proportion_up_to(0).min(), 1)


def _corrected_test(both: PredictionArrays, metric: str, test_proportion: float) -> tuple[float, ...]:
    """Folds share training people, so the variance of their mean does not shrink as it would for independent ones."""
    scores = _defined(both.by_fold()[metric])
    gains = improvement(metric) * (scores[0] - scores[1])
    if len(gains) < 2:
        return (np.nan,) * 6
    # Repeats score the same people again, so they add no degrees of freedom. Repeated hold-outs have only those.
    folds = len(gains) / len(both.folds)
    gain, freedom = gains.mean(), (folds if folds >= 2 else len(gains)) - 1
    error = np.sqrt(gains.var(ddof=1) * (1 / len(gains) + test_proportion / max(1 - test_proportion, 1e-9)))
    reach = stdtrit(freedom, 1 - ALPHA / 2) * error
    return *scores.mean(axis=1), gain, gain - reach, gain + reach, 2 * stdtr(freedom, -abs(gain) / max(error, 1e-12))


def rank_systems(arrays: PredictionArrays, metric: str) -> tuple[dict[str, float], pd.DataFrame, pd.DataFrame]:
    """Friedman's test; each system's mean rank, 1 being the best; and each pair's Nemenyi p-value and Cliff's delta.

    The blocks are the folds, or groups of a held-out set's people. Repeats score the same people again, so they refine
    the ranks and count as no further blocks.
    """
    from scipy.stats import rankdata, studentized_range

    arrays = _in_groups(arrays) if is_held_out(arrays) else arrays
    values = _defined(arrays.paired().by_fold()[metric])
    scores, (count, columns) = improvement(metric) * values.round(12), values.shape
    if not columns:
        scores = values = np.full((count, 1), np.nan)
    blocks, ranks = max(columns / len(arrays.folds), 1), rankdata(-scores, axis=0)
    names, means, middle = [system for system, _ in arrays.series], ranks.mean(axis=1), (count + 1) / 2
    variance = ((ranks - middle) ** 2).sum(axis=0).mean() / (count - 1)  # less where there are ties
    statistic = blocks * ((means - middle) ** 2).sum() / max(variance, 1e-12)
    unit = np.sqrt(count * (count + 1) / (12 * blocks))
    friedman = {
        "statistic": float(statistic),
        "p_value": float(chdtrc(count - 1, statistic)),
        "blocks": blocks,
        "critical_difference": float(studentized_range.ppf(1 - ALPHA, count, np.inf) * unit),
    }
    pairs = [
        (
            names[first],
            names[second],
            float(studentized_range.sf(abs(means[first] - means[second]) / unit, count, np.inf)),
            np.sign(scores[first][:, None] - scores[second]).mean(),
        )
        for first, second in combinations(range(count), 2)
    ]
    return (
        friedman,
        pd.DataFrame({"system": names, "metric": metric, "value": values.mean(axis=1), "mean_rank": means}),
        pd.DataFrame(pairs, columns=["first", "second", "p_nemenyi", "cliffs_delta"]),
    )


def _in_groups(arrays: PredictionArrays) -> PredictionArrays:
    folds = np.zeros_like(arrays.folds)
    count = int(np.clip((arrays.people.max() + 1) // 8, 2, 10))
    strata = by_occurrence(arrays.truth) if arrays.unordered else arrays.truth
    for number, (_, rows) in enumerate(Inner(arrays.people, strata, count=count).folds):
        folds[0, rows] = number
    return replace(arrays, folds=folds)


def _defined(scores: np.ndarray) -> np.ndarray:
    return scores[:, ~np.isnan(scores).any(axis=0)]
