"""From a raw score to probabilities or a shrunken estimate, in closed form.

The score is modelled as Gaussian about a mean that rises linearly with the target, so one number describes it: its
out-of-fold correlation with the target. Every function takes leading batch axes, for the permutation tests.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import erfcx, expit

from trimodal.learning.target import Target

_SIGNAL_SD = 0.6
"""Prior spread of Fisher's z for a score that carries signal. Half of all scores are expected to carry none."""
_CONSTANT_BELOW = 1e-9
_SUREST = 1e-10


@dataclass(frozen=True, eq=False)
class Calibration:
    """A line from the score to each class's log-probability, or to the estimate. Both are (..., width)."""

    slope: np.ndarray
    intercept: np.ndarray

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """(..., sessions) to (..., sessions, width)."""
        lines = scores[..., None] * self.slope[..., None, :] + self.intercept[..., None, :]
        return lines if lines.shape[-1] == 1 else normalised(np.exp(lines - lines.max(axis=-1, keepdims=True)))


def fit_calibration(scores: np.ndarray, truth: np.ndarray, width: int, people: int) -> Calibration:
    """Fit on out-of-fold `scores` and their `truth`, (..., sessions). `width` is the number of classes, or 1."""
    centre, spread = scores.mean(axis=-1, keepdims=True), scores.std(axis=-1, keepdims=True)
    mean, deviation = truth.mean(axis=-1, keepdims=True), truth.std(axis=-1, keepdims=True)
    varies = (spread > _CONSTANT_BELOW) & (deviation > 0)
    spread, deviation = np.where(varies, spread, 1), np.where(varies, deviation, 1)
    observed = ((scores - centre) * (truth - mean)).mean(axis=-1, keepdims=True) / (spread * deviation)
    correlation = np.where(varies, credible_correlation(observed, people), 0)
    if width == 1:
        slope = correlation * deviation / spread
        return Calibration(slope, mean - slope * centre)
    classes = np.arange(width)
    class_means, noise = correlation * (classes - mean) / deviation, 1 - correlation**2
    with np.errstate(divide="ignore"):  # a class that training lacks gets no probability
        log_prior = np.log((truth[..., None] == classes).mean(axis=-2))
    slope = class_means / noise / spread
    return Calibration(slope, log_prior - class_means**2 / (2 * noise) - slope * centre)


def credible_correlation(observed: np.ndarray, people: int) -> np.ndarray:
    """The posterior mean of a correlation that is either zero or positive.

    It is never negative, since a useless score is often negatively correlated out of fold, and never quite zero, so
    that the score's ranking survives.
    """
    # Each person helps to predict every other, which doubles the variance of an out-of-fold correlation.
    information = max(people - 3, 1) / 2
    precision = information + _SIGNAL_SD**-2
    standing = np.arctanh(np.clip(observed, -0.995, 0.995)) * information / np.sqrt(precision)
    mills = erfcx(-np.minimum(standing, 30) / np.sqrt(2))  # 2 * cdf / exp(-standing**2 / 2), without overflow
    has_signal = expit(np.log(mills / (_SIGNAL_SD * np.sqrt(precision))))
    return has_signal * np.tanh((standing + np.sqrt(2 / np.pi) / mills) / np.sqrt(precision))


def as_score(predictions: np.ndarray) -> np.ndarray:
    """(..., width) to one number that rises with the target: for classes, the mean log-odds of being above each."""
    if predictions.shape[-1] == 1:
        return predictions[..., 0]
    below = np.cumsum(predictions, axis=-1)[..., :-1]
    above = np.cumsum(predictions[..., ::-1], axis=-1)[..., -2::-1]
    return (safe_log(above) - safe_log(below)).mean(axis=-1)


def expected_value(predictions: np.ndarray) -> np.ndarray:
    """(..., width) to the predicted score, or the expected index of the class."""
    width = predictions.shape[-1]
    return predictions[..., 0] if width == 1 else predictions @ np.arange(width, dtype=float)


def safe_log(probabilities: np.ndarray) -> np.ndarray:
    return np.log(probabilities + _SUREST)


def normalised(weights: np.ndarray) -> np.ndarray:
    """Scaled to sum to one along the last axis; NaN where all are zero."""
    with np.errstate(invalid="ignore"):
        return weights / weights.sum(axis=-1, keepdims=True)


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
