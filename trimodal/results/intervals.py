"""A 95% interval for one new person's prediction, from how the run's own test predictions fared."""

from collections.abc import Mapping
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from trimodal.learning.target import Kind
from trimodal.names import OBSERVED, SystemName, missing_condition, subsets
from trimodal.stats.bootstrap import as_arrays

_SUREST = 1e-6


def fit_spreads(predictions: pd.DataFrame, kind: Kind, primary: str) -> dict[str, Any]:
    """For each subset of the modalities that the run scored, masked or ablated, what its intervals are made from."""
    scored = predictions[predictions["label"].notna() & ~predictions["abstained"]]
    groups, name = scored.groupby(["system", "condition"]).indices, SystemName.parse(primary)
    spreads = {}
    for subset in subsets(name.modalities):
        masked = primary, missing_condition(set(name.modalities) - set(subset))
        ablated = name.over(subset), OBSERVED
        if (rows := groups.get(masked, groups.get(ablated))) is not None:
            spreads["+".join(subset)] = _spread(scored.iloc[rows], kind)
    return spreads


def _spread(table: pd.DataFrame, kind: Kind) -> Any:
    people = table["participant"].nunique()
    if kind == "score":  # the conformal quantile of the absolute errors, counting people
        truth, estimate, _ = as_arrays(table, kind)
        return float(np.quantile(np.abs(truth - estimate), min(ceil(0.95 * (people + 1)) / people, 1)))
    # The covariance of a logistic calibration's intercept and slope, given this many people.
    probability = table["probability"].to_numpy().clip(_SUREST, 1 - _SUREST)
    design = np.column_stack([np.ones(len(table)), logit(probability)])
    information = (design.T * probability * (1 - probability)) @ design * people / len(table)
    return np.linalg.pinv(information).tolist()


def interval(spreads: Mapping[str, Any], kind: Kind, modalities: str, value: float) -> tuple[float, float]:
    """For a score, where the true score should lie. For a probability, the positive rate among those given it."""
    if modalities not in spreads or np.isnan(value):
        return np.nan, np.nan
    if kind == "score":
        return value - spreads[modalities], value + spreads[modalities]
    point = np.array([1, logit(np.clip(value, _SUREST, 1 - _SUREST))])
    reach = 1.96 * np.sqrt(point @ np.array(spreads[modalities]) @ point)
    return min(expit(point[1] - reach), value), max(expit(point[1] + reach), value)
