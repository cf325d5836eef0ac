"""Univariate ranking of features."""

from typing import Literal

import numpy as np
from scipy.special import xlogy

from trimodal.learning.target import Target

Ranker = Literal["fisher", "mutual_information", "pearson"]


def rank_features(values: np.ndarray, target: Target, ranker: Ranker) -> np.ndarray:
    """The columns of `values`, the most informative first."""
    from sklearn.feature_selection import f_classif, r_regression

    if not values.size or not np.ptp(target.values):
        return np.arange(values.shape[1])
    if ranker == "mutual_information":
        merit = _information(values, target)
    elif ranker == "pearson":
        merit = np.abs(r_regression(values, target.values))
    else:
        # Without variance inside the classes, F is infinite, or huge with the sign of a rounding error.
        with np.errstate(divide="ignore"):
            merit = np.abs(
                f_classif(values, _median_split(target.values) if target.kind == "score" else target.values)[0]
            )
    return np.argsort(-merit, kind="stable")


def _median_split(scores: np.ndarray) -> np.ndarray:
    """As even as the ties allow."""
    middle = np.median(scores)
    return min(scores > middle, scores >= middle, key=lambda upper: abs(upper.mean() - 0.5))


def _information(values: np.ndarray, target: Target) -> np.ndarray:
    """From a table of equally filled bins, about five rows to a cell."""
    # scikit-learn's `mutual_info_classif` takes one column at a time: over a second for `lmhi`, against milliseconds.
    bins = int(np.clip(np.sqrt(len(values) / 5), 2, 16))
    labels = _binned(target.values, bins) if target.kind == "score" else target.values.astype(int)
    levels, dims = labels.max() + 1, values.shape[1]
    cells = (np.arange(dims) * bins + _binned(values, bins)) * levels + labels[:, None]
    joint = np.bincount(cells.ravel(), minlength=dims * bins * levels).reshape(dims, bins, levels) / len(values)
    by_bin, by_label = joint.sum(axis=2), joint.sum(axis=1)
    return xlogy(joint, joint).sum(axis=(1, 2)) - sum(xlogy(one, one).sum(axis=1) for one in (by_bin, by_label))


def _binned(values: np.ndarray, bins: int) -> np.ndarray:
    return (values > np.quantile(values, np.arange(1, bins) / bins, axis=0)[:, None]).sum(axis=0)
