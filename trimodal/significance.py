"""The level of every test, and the adjustment for a family of tests."""

import numpy as np

ALPHA = 0.05
"""Intervals cover the rest."""


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's step-down adjustment, over the p-values that are defined."""
    order = np.argsort(p_values)
    remaining = np.count_nonzero(~np.isnan(p_values)) - np.arange(len(order))
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * remaining), 1)
    return adjusted
