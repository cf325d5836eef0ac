"""The clinical reading of a system: its errors, its calibration, and its use at a prevalence or a threshold."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from trimodal.stats.bootstrap import Estimate, PredictionArrays
from trimodal.stats.metrics import Measures, Scored, weighted_sums

_THRESHOLDS = np.arange(1, 17) / 20
_MOST_POINTS = 100
_NEWTON_STEPS = 20
_PER_CLASS = {**{name: name for name in ("auc", "sensitivity", "specificity", "precision")}, "f1": "f1_positive"}


def two_classes(arrays: PredictionArrays) -> PredictionArrays:
    """Ordered classes as the lowest against the others."""
    if arrays.probabilities is None or arrays.width == 2:
        return arrays
    lowest = arrays.probabilities[..., 0]
    return replace(
        arrays,
        truth=np.minimum(arrays.truth, 1),
        decided=np.minimum(arrays.decided, 1),
        probabilities=np.stack([lowest, 1 - lowest], axis=-1),
    )


def against_rest(arrays: PredictionArrays, category: int) -> PredictionArrays:
    """One category as the positive class of two."""
    assert arrays.probabilities is not None
    own = arrays.probabilities[..., category]
    return replace(
        arrays,
        truth=1.0 * (arrays.truth == category),
        decided=np.where(arrays.counted, arrays.decided == category, np.nan),
        probabilities=np.stack([1 - own, own], axis=-1),
        unordered=False,
    )


def per_class_rows(arrays: PredictionArrays, classes: Sequence[str]) -> list[tuple]:
    """Each category that was scored, against the rest."""
    rows = []
    for category, name in enumerate(classes):
        own = against_rest(arrays, category)
        if people := own.keeping(own.truth == 1).n[0]:
            metrics = own.metrics()
            found = [(shown, *metrics[metric].row()) for shown, metric in _PER_CLASS.items()]
            found += [row[:-1] for row in calibration_rows(own, metrics)] if own.has_probabilities else []
            rows += [(name, *row, people) for row in found]
    return rows


def estimates_of(scored: PredictionArrays | Scored) -> np.ndarray:
    """The predicted score, or the expected index of the class: of two classes, the probability of the second."""
    if scored.probabilities is None:
        return scored.decided
    return np.where(scored.counted, scored.probabilities @ np.arange(scored.probabilities.shape[-1]), np.nan)


def confusion_rows(arrays: PredictionArrays, classes: Sequence[str]) -> list[tuple]:
    decided = np.where(arrays.counted[0], arrays.decided[0], len(classes))
    return [
        (label, name, ((arrays.folds >= 0) & (arrays.truth == actual) & (decided == called)).sum() / len(decided))
        for actual, label in enumerate(classes)
        for called, name in enumerate([*classes, "abstained"])
    ]


def curve_rows(arrays: PredictionArrays) -> list[tuple]:
    """Points of the ROC and precision-recall curves, pooled over folds and repeats."""
    rows: list[tuple] = []
    for (system, _), estimates in zip(arrays.series, estimates_of(arrays), strict=True):
        positives, negatives = (np.sort(estimates[~np.isnan(estimates) & (arrays.truth == c)]) for c in (1, 0))
        if not (len(positives) and len(negatives)):
            continue
        levels = np.quantile(np.r_[positives, negatives], np.linspace(0, 1, _MOST_POINTS), method="nearest")
        thresholds = np.unique(levels)[::-1]
        found, alarms = (len(own) - np.searchsorted(own, thresholds) for own in (positives, negatives))
        points = thresholds, found / len(positives), 1 - alarms / len(negatives), found / (found + alarms)
        rows += [(system, 1.0, 0.0, 1.0, np.nan), *((system, *point) for point in zip(*points, strict=True))]
    return rows


def calibration_rows(arrays: PredictionArrays, metrics: dict[str, Estimate]) -> list[tuple]:
    found = arrays.estimate(_linear_calibration if arrays.width == 1 else _logistic_calibration)
    found |= {"brier": metrics["brier"]} if arrays.width > 1 else {}
    return [(name, *np.where(np.isinf(one.row()), np.nan, one.row()), arrays.n[0]) for name, one in found.items()]


def _linear_calibration(scored: Scored, weights: np.ndarray) -> Measures:
    x, y = np.broadcast_arrays(scored.decided - scored.truth.mean(), scored.truth - scored.truth.mean())
    mean_x, mean_y, xx, xy = scored.means(np.stack([x, y, x * x, x * y]), weights)
    variance = np.where(xx - mean_x**2 > 1e-12 * xx, xx - mean_x**2, np.nan)
    return {"intercept": mean_y - mean_x, "slope": (xy - mean_x * mean_y) / variance}


def _logistic_calibration(scored: Scored, weights: np.ndarray) -> Measures:
    """The slope of the label on the log-odds, and the intercept with that slope held at one."""
    rows = np.flatnonzero(scored.counted[0])
    if not len(rows):
        return dict.fromkeys(("intercept", "slope"), np.full((1, weights.shape[1]), np.nan))
    odds = logit(np.clip(estimates_of(scored)[0, rows], 1e-9, 1 - 1e-9))
    truth, weights, ones, spread = scored.truth[rows], weights[rows], np.ones(len(rows)), odds.std()
    intercept = _logistic_fit(ones[None], odds, truth, weights)[0]
    if spread < 1e-9:
        return {"intercept": intercept[None], "slope": np.full((1, len(intercept)), np.nan)}
    slope = _logistic_fit(np.stack([ones, (odds - odds.mean()) / spread]), 0 * odds, truth, weights)[1] / spread
    return {"intercept": intercept[None], "slope": slope[None]}


def _logistic_fit(terms: np.ndarray, offset: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Newton's method for every weighting at once. Where the classes are separated, a coefficient is infinite."""
    fitted, active = np.zeros((len(terms), weights.shape[1])), np.arange(weights.shape[1])
    wanted, products = weighted_sums(terms * truth, weights), terms[:, None] * terms
    for _ in range(_NEWTON_STEPS):
        chance = expit(offset[:, None] + terms.T @ fitted[:, active])
        expected = chance * weights[:, active]
        curvature = weighted_sums(products, expected * (1 - chance)).T + 1e-12 * np.eye(len(terms))
        step = np.linalg.solve(curvature, (wanted[:, active] - terms @ expected).T[..., None])[..., 0].T
        longest = np.abs(step).max(axis=0)
        fitted[:, active] += step / np.maximum(longest / 3, 1)
        if not len(active := active[longest > 1e-3]):
            break
    fitted[:, active] *= np.inf
    return fitted


def reliability_rows(arrays: PredictionArrays) -> list[tuple]:
    estimates = estimates_of(arrays)[0]
    count = int(np.clip(arrays.n[0] // 12, 3, 10))
    edges = np.unique(np.nanquantile(estimates, np.linspace(0, 1, count + 1)[1:-1]))
    bins = np.where(arrays.counted[0], np.searchsorted(edges, estimates), -1)
    marks = bins == np.unique(bins[bins >= 0])[:, None, None]
    binned = arrays.take([0] * len(marks)).keeping(marks)
    observed = binned.estimate(lambda scored, weights: {"": scored.means(scored.truth, weights)})[""]
    sessions = binned.per_repeat()
    observed = observed if arrays.width == 1 else observed.at_least_wilson(binned.effective_people())
    return [(estimates[marked].mean(), *observed.row(at), sessions[at]) for at, marked in enumerate(marks)]


def predictive_values(
    sensitivity: np.ndarray | float, specificity: np.ndarray | float, prevalence: float
) -> tuple[np.ndarray, np.ndarray]:
    """The positive and the negative predictive value."""
    found, cleared = np.multiply(sensitivity, prevalence), np.multiply(specificity, 1 - prevalence)
    false_alarms, missed = np.subtract(1, specificity) * (1 - prevalence), np.subtract(1, sensitivity) * prevalence
    with np.errstate(invalid="ignore"):
        return found / (found + false_alarms), cleared / (cleared + missed)


def predictive_rows(
    arrays: PredictionArrays, metrics: dict[str, Estimate], prevalences: Sequence[float]
) -> list[tuple]:
    """The intervals are the extremes over the ellipse that those of sensitivity and specificity span."""
    angles = np.linspace(0, 2 * np.pi, 73)
    centre = [metrics[name].value[0] for name in ("sensitivity", "specificity")]
    ellipse = [
        np.interp(position, [-1, 0, 1], [metrics[name].low[0], metrics[name].value[0], metrics[name].high[0]])
        for name, position in (("sensitivity", np.cos(angles)), ("specificity", np.sin(angles)))
    ]
    rows = []
    for prevalence, source in (*((one, "stated") for one in prevalences), (_prevalence(arrays), "cohort")):
        values = predictive_values(centre[0], centre[1], prevalence)
        around = predictive_values(ellipse[0], ellipse[1], prevalence)
        cells = [
            (value, np.fmin.reduce(edge), np.fmax.reduce(edge)) for value, edge in zip(values, around, strict=True)
        ]
        rows.append((prevalence, source, *cells[0], *cells[1]))
    return rows


def net_benefit_rows(arrays: PredictionArrays) -> list[tuple]:
    """TP/n - FP/n * t/(1 - t), for acting on every probability of t or more."""
    harm, prevalence = _THRESHOLDS / (1 - _THRESHOLDS), _prevalence(arrays)

    def benefit(scored: Scored, weights: np.ndarray) -> Measures:
        acted = estimates_of(scored) >= _THRESHOLDS[:, None]
        return {"": scored.means(acted * np.where(scored.truth == 1, 1, -harm[:, None]), weights)}

    found = arrays.estimate(benefit)[""]
    return [(t, *found.row(at), prevalence - (1 - prevalence) * harm[at]) for at, t in enumerate(_THRESHOLDS)]


def _prevalence(arrays: PredictionArrays) -> float:
    return float(arrays.per_repeat(arrays.truth == 1)[0] / arrays.per_repeat()[0])
