"""Metrics under many weightings of the sessions at once: all of them, each fold, each bootstrap draw."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Scored:
    """One system's predictions for the labelled sessions that it did not abstain on, in one repeat."""

    truth: np.ndarray
    """Scores, or indices of classes."""
    decided: np.ndarray
    probabilities: np.ndarray | None
    """Sessions x classes; None for a score."""
    folds: np.ndarray


def measure(scored: Scored, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Each metric for each row of `weights` (weightings x sessions); NaN where it is undefined."""
    with np.errstate(invalid="ignore", divide="ignore"):
        if scored.probabilities is None:
            return _score_metrics(scored.truth, scored.decided, weights)
        return _class_metrics(scored, scored.probabilities, weights)


def _score_metrics(truth: np.ndarray, estimate: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    error = estimate - truth
    x, y = truth - truth.mean(), estimate - truth.mean()
    terms = np.stack([np.abs(error), error**2, x, y, x * x, y * y, x * y])
    mae, mse, mean_x, mean_y, xx, yy, xy = terms @ weights.T / weights.sum(axis=1)
    var_x, var_y, covariance = xx - mean_x**2, yy - mean_y**2, xy - mean_x * mean_y
    var_x, var_y = np.where(var_x > 1e-12 * xx, var_x, 0), np.where(var_y > 1e-12 * yy, var_y, 0)
    return {
        "mae": mae,
        "rmse": np.sqrt(mse),
        "ccc": 2 * covariance / (var_x + var_y + (mean_x - mean_y) ** 2),
        "pearson": np.where(var_x * var_y > 0, covariance / np.sqrt(var_x * var_y), np.nan),
        "r2": np.where(var_x > 0, 1 - mse / var_x, np.nan),
    }


def _class_metrics(scored: Scored, probabilities: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    width = probabilities.shape[1]
    classes = np.arange(width)
    cells = (scored.truth * width + scored.decided)[:, None] == np.arange(width**2)
    confusion = (weights @ cells).reshape(-1, width, width)
    hits, actual, called = np.einsum("wcc->wc", confusion), confusion.sum(axis=2), confusion.sum(axis=1)
    total, is_class = actual.sum(axis=1), scored.truth[:, None] == classes
    f1, recall = 2 * hits / (actual + called), hits / actual
    ranked = classes[1:] if width == 2 else classes
    aucs = np.stack(
        [within_fold_auc(is_class[:, c], probabilities[:, c], scored.folds, weights) for c in ranked], axis=1
    )
    metrics = {
        "macro_f1": _mean_of_defined(f1),
        "auc": _mean_of_defined(aucs),
        "accuracy": hits.sum(axis=1) / total,
        "balanced_accuracy": _mean_of_defined(recall),
        "brier": weights @ ((probabilities - is_class) ** 2)[:, ranked].sum(axis=1) / total,
    }
    if width == 2:
        return metrics | {
            "sensitivity": recall[:, 1],
            "specificity": recall[:, 0],
            "precision": hits[:, 1] / called[:, 1],
            "f1_positive": f1[:, 1],
            "f1_negative": f1[:, 0],
        }
    distance = np.abs(classes[:, None] - classes)
    by_chance = np.einsum("wa,wc,ac->w", actual, called, distance**2) / total
    return metrics | {
        "mae": (confusion * distance).sum(axis=(1, 2)) / total,
        "quadratic_kappa": 1 - (confusion * distance**2).sum(axis=(1, 2)) / by_chance,
    }


def within_fold_auc(positive: np.ndarray, scores: np.ndarray, folds: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The share of positive-negative pairs of one fold that are ranked rightly, a tie counting half.

    Pairs from different folds were scored by different models, and comparing them biases the AUC downward.
    """
    levels = np.unique(scores, return_inverse=True)[1]
    fold_starts = folds.astype(np.int64) * len(scores)
    keys = fold_starts + levels
    negatives = np.flatnonzero(~positive)
    negatives = negatives[np.argsort(keys[negatives])]
    below = np.zeros((len(negatives) + 1, len(weights)))
    np.cumsum(weights.T[negatives], axis=0, out=below[1:])

    def weight_below(limits: np.ndarray) -> np.ndarray:
        return below[np.searchsorted(keys[negatives], limits[positive])]

    before, own = weight_below(fold_starts), weights.T[positive]
    beaten = (weight_below(keys) + weight_below(keys + 1)) / 2 - before
    return (own * beaten).sum(axis=0) / (own * (weight_below(fold_starts + len(scores)) - before)).sum(axis=0)


def _mean_of_defined(values: np.ndarray) -> np.ndarray:
    defined = ~np.isnan(values)
    return np.where(defined, values, 0).sum(axis=1) / defined.sum(axis=1)
