"""Comparing candidates on the inner folds."""

import numpy as np

from trimodal.learning.calibration import as_score
from trimodal.learning.target import Target


def held_out_loss(predictions: np.ndarray, target: Target, calibrated: bool) -> float:
    """The squared error of probabilities or scores.

    If they will be `calibrated`, their scale is of no account, and it is minus their correlation with the target.
    """
    rows = np.flatnonzero(~np.isnan(predictions[:, 0]))
    predictions, truth = predictions[rows], target.values[rows]
    if calibrated:
        scores = as_score(predictions)
        return -float(np.corrcoef(scores, truth)[0, 1]) if len(rows) and scores.std() > 1e-9 and truth.std() else 0.0
    wanted = truth[:, None] if target.kind == "score" else truth[:, None] == np.arange(target.width)
    return float(((predictions - wanted) ** 2).sum(axis=1).mean())
