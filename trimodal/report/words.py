"""How metrics, modalities and numbers are written in sentences."""

from collections.abc import Sequence
from math import isnan

from trimodal.markup import figure

_METRICS = {
    "auc": "AUC",
    "brier": "Brier score",
    "ccc": "concordance",
    "f1": "F1",
    "f1_negative": "F1, negative class",
    "f1_positive": "F1, positive class",
    "macro_f1": "macro-F1",
    "mae": "MAE",
    "pearson": "Pearson's r",
    "r2": "R²",
    "rmse": "RMSE",
}
_MODALITIES = {"face": "the face", "eeg": "EEG"}

USUAL_FOR_CLASSES = ("auc", "macro_f1", "sensitivity", "specificity")
USUAL_FOR_SCORES = ("mae", "rmse", "ccc")


def metric_name(metric: str) -> str:
    return _METRICS.get(metric, metric.replace("_", " "))


def modality_name(modality: str) -> str:
    return _MODALITIES.get(modality, modality)


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def p_value(value: float) -> str:
    return f"p = {value:.2g}"


def interval(low: float, high: float, sign: str = "") -> str:
    if isnan(low) or isnan(high):
        return "too few people in one class for an interval"
    return f"95% interval {figure(low, sign)} to {figure(high, sign)}"
