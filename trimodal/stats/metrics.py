"""Metrics of many systems under many weightings of the sessions at once: all of them, each fold, each draw."""

from dataclasses import dataclass

import numpy as np

Measures = dict[str, np.ndarray]
"""By name, systems x weightings; NaN where undefined."""
FEWEST_IN_A_FOLD = 3
"""With fewer on average, as when one person is left out, the correlation has to pool the folds."""
_BLOCK = 32


@dataclass(frozen=True, eq=False)
class Scored:
    """Some systems' predictions for the labelled sessions of one repeat."""

    truth: np.ndarray
    """Scores, or indices of classes."""
    decided: np.ndarray
    """Systems x sessions; NaN where a session does not count."""
    probabilities: np.ndarray | None
    """Systems x sessions x classes; None for a score."""
    folds: np.ndarray
    unordered: bool = False
    """Whether the classes are categories."""

    @property
    def counted(self) -> np.ndarray:
        return ~np.isnan(self.decided)

    def means(self, terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Weighted means over the counted sessions, of terms that are (..., systems, sessions)."""
        counted = self.counted
        return weighted_sums(np.where(counted, terms, 0), weights) / weighted_sums(counted, weights)


def weighted_sums(terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(..., sessions) to (..., weightings), in one matrix product."""
    flat = terms.reshape(-1, len(weights)).astype(float, copy=False)
    return (flat @ weights).reshape(*terms.shape[:-1], -1)


def measure(scored: Scored, weights: np.ndarray) -> Measures:
    """Every metric. `weights` is sessions x weightings."""
    if scored.probabilities is None:
        return _score_metrics(scored, weights)
    return _class_metrics(scored, scored.probabilities, weights)


def _score_metrics(scored: Scored, weights: np.ndarray) -> Measures:
    error = scored.decided - scored.truth
    x, y = np.broadcast_arrays(scored.truth - scored.truth.mean(), scored.decided - scored.truth.mean())
    terms = np.stack([np.abs(error), error**2, x, y, x * x, y * y, x * y])
    mae, mse, mean_x, mean_y, xx, yy, xy = scored.means(terms, weights)
    var_x, var_y, covariance = xx - mean_x**2, yy - mean_y**2, xy - mean_x * mean_y
    var_x, var_y = np.where(var_x > 1e-12 * xx, var_x, 0), np.where(var_y > 1e-12 * yy, var_y, 0)
    return {
        "mae": mae,
        "rmse": np.sqrt(mse),
        "ccc": 2 * covariance / (var_x + var_y + (mean_x - mean_y) ** 2),
        "pearson": _pearson(scored, weights),
        "r2": np.where(var_x > 0, 1 - mse / var_x, np.nan),
    }


def _pearson(scored: Scored, weights: np.ndarray) -> np.ndarray:
    """Within folds. Each model leans to its own training mean, which lies opposite to the mean of its test people."""
    counted = scored.counted
    members = scored.folds[:, None] == np.unique(scored.folds[scored.folds >= 0])
    pooled = counted.sum(axis=1, keepdims=True) < FEWEST_IN_A_FOLD * members.shape[1]

    def group_means(values: np.ndarray) -> np.ndarray:
        known = np.where(counted, values, 0)
        overall = known.sum(axis=1, keepdims=True) / counted.sum(axis=1, keepdims=True)
        if pooled.all():
            return overall
        return np.where(pooled, overall, (known @ members / np.maximum(counted @ (1.0 * members), 1)) @ members.T)

    x, y = scored.truth - group_means(scored.truth), scored.decided - group_means(scored.decided)
    spread = np.sqrt(group_means(y * y))
    y = y / np.where(spread > 1e-9 * np.abs(scored.truth).max(), spread, np.inf)
    mean_x, mean_y, xx, yy, xy = scored.means(np.stack([x, y, x * x, y * y, x * y]), weights)
    var_x, var_y = xx - mean_x**2, yy - mean_y**2
    return np.where(
        (var_x > 1e-12 * xx) & (var_y > 1e-12 * yy), (xy - mean_x * mean_y) / np.sqrt(var_x * var_y), np.nan
    )


def _confusion(scored: Scored, width: int, weights: np.ndarray) -> np.ndarray:
    """True class x decided class x systems x weightings."""
    cells = scored.truth * width + scored.decided == np.arange(width**2).reshape(width, width, 1, 1)
    return weighted_sums(cells, weights)


def _class_metrics(scored: Scored, probabilities: np.ndarray, weights: np.ndarray) -> Measures:
    width = probabilities.shape[-1]
    classes = np.arange(width)
    cells = _confusion(scored, width, weights)
    hits, actual, called = cells[classes, classes], cells.sum(axis=1), cells.sum(axis=0)
    total, is_class = actual.sum(axis=0), scored.truth[:, None] == classes
    f1, recall = 2 * hits / (actual + called), hits / actual
    ranked = classes[1:] if width == 2 else classes
    scores = np.where(scored.counted[..., None], probabilities, np.nan)
    aucs = np.stack([within_fold_auc(is_class[:, c], scores[..., c], scored.folds, weights) for c in ranked])
    aucs[:, (np.isnan(probabilities).any(axis=-1) & scored.counted).any(axis=1)] = np.nan
    metrics = {
        "macro_f1": mean_of_defined(f1),
        "auc": mean_of_defined(aucs),
        "accuracy": hits.sum(axis=0) / total,
        "balanced_accuracy": mean_of_defined(recall),
        "brier": scored.means(((probabilities - is_class) ** 2)[..., ranked].sum(axis=-1), weights),
    }
    if width == 2:
        return metrics | {
            "sensitivity": recall[1],
            "specificity": recall[0],
            "precision": hits[1] / called[1],
            "f1_positive": f1[1],
            "f1_negative": f1[0],
        }
    if scored.unordered:
        of_truth = (probabilities * is_class).sum(axis=-1)
        return metrics | {"log_loss": scored.means(-np.log(np.maximum(of_truth, np.finfo(float).eps)), weights)}
    distance = np.abs(classes[:, None] - classes)
    by_chance = np.einsum("asw,csw,ac->sw", actual, called, distance**2) / total
    return metrics | {
        "mae": np.tensordot(distance, cells) / total,
        "quadratic_kappa": 1 - np.tensordot(distance**2, cells) / by_chance,
    }


def within_fold_auc(positive: np.ndarray, scores: np.ndarray, folds: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The proportion of positive-negative pairs of one fold that are ranked rightly, a tie counting half.

    Pairs from different folds were scored by different models, and comparing them biases the AUC downward. `scores`
    is systems x sessions, NaN where a session does not count.
    """
    right, pairs = np.zeros((2, len(scores), weights.shape[1]))
    for fold in np.intersect1d(folds[positive], folds[~positive]):
        above, below = (np.flatnonzero((folds == fold) & marked) for marked in (positive, ~positive))
        high, low, high_weights, low_weights = scores[:, above], scores[:, below], weights[above], weights[below]
        pairs += weighted_sums(~np.isnan(high), high_weights) * weighted_sums(~np.isnan(low), low_weights)
        count = _count_by_pairs if len(below) <= 100 else _count_by_sorting
        right += count(high, low, high_weights, low_weights)
    return right / pairs


def _count_by_pairs(high: np.ndarray, low: np.ndarray, high_weights: np.ndarray, low_weights: np.ndarray) -> np.ndarray:
    beats = np.nan_to_num((np.sign(high[:, :, None] - low[:, None]) + 1) / 2, copy=False)
    return np.einsum("shw,hw->sw", weighted_sums(beats, low_weights), high_weights)


def _count_by_sorting(
    high: np.ndarray, low: np.ndarray, high_weights: np.ndarray, low_weights: np.ndarray
) -> np.ndarray:
    right = np.zeros((len(high), high_weights.shape[1]))
    high_weights, low_weights = high_weights.astype(np.float32), low_weights.astype(np.float32)
    for system, (highs, lows) in enumerate(zip(high, low, strict=True)):
        order = np.argsort(lows)
        below = _running_sums(low_weights[order])
        first, last = (np.searchsorted(lows[order], highs, side) * ~np.isnan(highs) for side in ("left", "right"))
        beaten = below[first] if np.array_equal(first, last) else (below[first] + below[last]) / 2
        right[system] = (beaten * high_weights).sum(axis=0, dtype=float)
    return right


def _running_sums(rows: np.ndarray) -> np.ndarray:
    """The sums of the first 0, 1, 2, ... rows. Products of blocks are several times as fast as `np.cumsum`."""
    blocks = np.pad(rows, ((1, -(len(rows) + 1) % _BLOCK), (0, 0))).reshape(-1, _BLOCK, rows.shape[1])
    sums = np.tri(_BLOCK, dtype=rows.dtype) @ blocks
    sums[1:] += np.cumsum(sums[:-1, -1:], axis=0)
    return sums.reshape(-1, rows.shape[1])


def mean_of_defined(values: np.ndarray, axis: int = 0) -> np.ndarray:
    defined = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.where(defined, values, 0).sum(axis=axis) / defined.sum(axis=axis)
