"""Univariate ranking of features."""

from typing import Literal

import numpy as np
from scipy.special import xlogy

from trimodal.learning.target import Target

Ranker = Literal["fisher", "mutual_information", "pearson"]


def rank_features(values: np.ndarray, target: Target, ranker: Ranker) -> np.ndarray:
    """The columns of `values`, the most telling first."""
    merit = {"fisher": _fisher, "mutual_information": _information, "pearson": _pearson}[ranker](values, target)
    return np.argsort(-merit, kind="stable")


def _fisher(values: np.ndarray, target: Target) -> np.ndarray:
    """The variance between the classes over that within them. A score is cut in two, as evenly as its ties allow."""
    labels = target.values
    if target.kind == "score":
        middle = np.median(labels)
        labels = min(labels > middle, labels >= middle, key=lambda upper: abs(upper.mean() - 0.5))
    groups = [values[labels == label] for label in np.unique(labels)]
    within = sum(len(group) * group.var(axis=0) for group in groups) / len(values)
    return (values.var(axis=0) - within) / np.maximum(within, 1e-12)


def _pearson(values: np.ndarray, target: Target) -> np.ndarray:
    return np.abs((target.values - target.values.mean()) @ values) / np.maximum(values.std(axis=0), 1e-12)


def _information(values: np.ndarray, target: Target) -> np.ndarray:
    """From a table of equally filled bins, about five rows to a cell."""
    bins = int(np.clip(np.sqrt(len(values) / 5), 2, 16))
    labels = _binned(target.values, bins) if target.kind == "score" else target.values.astype(int)
    levels, dims = labels.max() + 1, values.shape[1]
    cells = (np.arange(dims) * bins + _binned(values, bins)) * levels + labels[:, None]
    joint = np.bincount(cells.ravel(), minlength=dims * bins * levels).reshape(dims, bins, levels) / len(values)
    by_bin, by_label = joint.sum(axis=2), joint.sum(axis=1)
    return xlogy(joint, joint).sum(axis=(1, 2)) - sum(xlogy(side, side).sum(axis=1) for side in (by_bin, by_label))


def _binned(values: np.ndarray, bins: int) -> np.ndarray:
    return (values > np.quantile(values, np.arange(1, bins) / bins, axis=0)[:, None]).sum(axis=0)
