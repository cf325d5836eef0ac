"""From a raw score to probabilities or a shrunken estimate, in closed form.

The score is modelled as Gaussian about a mean that rises linearly with the target, so one number describes it: its
out-of-fold correlation with the target. Categories have several such scores, one for each direction in which the
classes can differ. The functions of one score take leading batch axes, for the permutation tests.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import erfcx, expit

from trimodal.errors import UserError
from trimodal.learning.target import Target

_SIGNAL_SD = 0.6
"""Prior spread of Fisher's z for a score that carries signal. Half of all scores are expected to carry none."""
_CONSTANT_BELOW = 1e-9
_NEGLIGIBLE = 1e-4
"""Of the widest direction's spread. A narrower one holds nothing but rounding."""
_SUREST = 1e-10


@dataclass(frozen=True, eq=False)
class Calibration:
    """A line from the score to each class's log-probability, or to the estimate. Both are (..., width).

    For categories the slope is width x width, from the learner's log-probabilities to the calibrated ones.
    """

    slope: np.ndarray
    intercept: np.ndarray

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """(..., sessions) to (..., sessions, width)."""
        lines = scores[..., None] * self.slope[..., None, :] + self.intercept[..., None, :]
        return lines if lines.shape[-1] == 1 else softmax(lines)

    def expected(self, scores: np.ndarray) -> np.ndarray:
        """The `expected_value` of its predictions. For two classes that takes a fraction of their time."""
        if self.slope.shape[-1] == 2:
            return expit(scores * np.diff(self.slope) + np.diff(self.intercept))
        return expected_value(self(scores))

    def of_predictions(self, raw: np.ndarray) -> np.ndarray:
        """From what a learner gave, sessions x columns."""
        if self.slope.ndim == self.intercept.ndim:
            return self(as_score(raw))
        return softmax((safe_log(raw)[..., None] * self.slope).sum(axis=-2) + self.intercept)


def fit_categories(raw: np.ndarray, target: Target, people: int, prior: np.ndarray) -> Calibration:
    """Fit on out-of-fold probabilities, sessions x categories, for a population with the given `prior`.

    Each direction is trusted by its own correlation, since a modality may tell one class apart and no other. A class
    that these sessions lack is expected to score as they do on average.
    """
    projection, scores, truth = _principal_scores(raw, target)
    centre, spread = scores.mean(axis=0), scores.std(axis=0)
    varies = spread > max(_CONSTANT_BELOW, _NEGLIGIBLE * spread.max())
    spread = np.where(varies, spread, 1)
    correlation = np.where(varies, credible_correlation((scores * truth).mean(axis=0) / spread, people), 0)
    members = target.values == np.arange(target.width)[:, None]
    class_means = correlation * (members @ truth) / np.maximum(members.sum(axis=1, keepdims=True), 1)
    noise = 1 - correlation**2
    slopes = class_means / noise / spread
    with np.errstate(divide="ignore"):  # a class that training lacks gets no probability
        intercept = np.log(prior) - (class_means**2 / (2 * noise)).sum(axis=1) - slopes @ centre
    return Calibration(projection @ slopes.T, intercept)


def _principal_scores(raw: np.ndarray, target: Target) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The map from log-probabilities to uncorrelated scores, those scores, and the contrast that each one estimates."""
    if raw.shape[1] != target.width:
        raise UserError(
            "A head or rule gives one score, but unordered classes need a probability for each class. Use another."
        )
    prior = target.prior()
    # Log-probabilities are defined up to a common term. Without it, they are on the scale of the target's contrasts.
    to_contrasts = (np.eye(target.width) - prior[:, None]) * np.sqrt(prior)
    directions = np.linalg.eigh(np.cov(safe_log(raw) @ to_contrasts, rowvar=False, bias=True))[1]
    projection = to_contrasts @ directions
    return projection, safe_log(raw) @ projection, target.contrasts() @ directions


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
        log_prior = np.log((truth[..., None, :] == classes[:, None]).mean(axis=-1))
    slope = class_means / noise / spread
    return Calibration(slope, log_prior - class_means**2 / (2 * noise) - slope * centre)


def credible_correlation(observed: np.ndarray, people: int) -> np.ndarray:
    """The posterior mean of a correlation that is either zero or positive.

    It is never negative, since a useless score is often negatively correlated out of fold, and never quite zero, so
    that the score's ranking survives.
    """
    has_signal, size = signal_posterior(observed, people)
    return has_signal * size


def signal_posterior(observed: np.ndarray, people: int) -> tuple[np.ndarray, np.ndarray]:
    """From an out-of-fold correlation, the probability that the true one is above zero, and its mean if it is."""
    # Each person helps to predict every other, which doubles the variance of an out-of-fold correlation.
    information = max(people - 3, 1) / 2
    precision = information + _SIGNAL_SD**-2
    standing = np.arctanh(np.clip(observed, -0.995, 0.995)) * information / np.sqrt(precision)
    mills = erfcx(-np.minimum(standing, 30) / np.sqrt(2))  # 2 * cdf / exp(-standing**2 / 2), without overflow
    has_signal = expit(np.log(mills / (_SIGNAL_SD * np.sqrt(precision))))
    return has_signal, np.tanh((standing + np.sqrt(2 / np.pi) / mills) / np.sqrt(precision))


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


def softmax(logits: np.ndarray) -> np.ndarray:
    return normalised(np.exp(logits - logits.max(axis=-1, keepdims=True)))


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
    if calibrated and target.unordered and len(rows):
        _, scores, contrasts = _principal_scores(predictions, target.take(rows))
        size = np.sqrt(scores.var(axis=0).sum() * contrasts.var(axis=0).sum())
        return -float((scores * contrasts).mean(axis=0).sum() / size) if size > _CONSTANT_BELOW else 0.0
    if calibrated:
        scores = as_score(predictions)
        varies = len(rows) and scores.std() > _CONSTANT_BELOW and truth.std()
        return -float(np.corrcoef(scores, truth)[0, 1]) if varies else 0.0
    wanted = truth[:, None] if target.kind == "score" else truth[:, None] == np.arange(target.width)
    return float(((predictions - wanted) ** 2).sum(axis=1).mean())
