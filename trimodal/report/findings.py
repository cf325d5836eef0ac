"""What the tables say and how they were made, in sentences for `run.json`, the terminal and the report."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from trimodal.learning.decision import DecisionSettings
from trimodal.names import OBSERVED, SystemName
from trimodal.stats.increments import MEAN, REST
from trimodal.stats.settings import ALPHA

Tables = Mapping[str, pd.DataFrame]

METRIC_NAMES = {
    "auc": "AUC",
    "balanced_accuracy": "balanced accuracy",
    "ccc": "concordance",
    "macro_f1": "macro-F1",
    "mae": "MAE",
    "rmse": "RMSE",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
}
_MODALITY_NAMES = {"face": "the face", "eeg": "EEG"}
_SMALL_COHORT = 100
_BOOTSTRAP = "percentile bootstrap of the test predictions, with the draws of all repeats pooled"
_WIDENED = f"{_BOOTSTRAP}; for a proportion, no narrower than Wilson's interval"
_METHODS = {
    "metrics": f"{_WIDENED}, and for a correlation than Fisher's",
    "increments": f"paired {_BOOTSTRAP}",
    "shapley": f"paired {_BOOTSTRAP}",
    "shortcuts": _WIDENED,
    "calibration": _BOOTSTRAP,
    "reliability": _WIDENED,
    "predictive_values": "propagated from the intervals of sensitivity and specificity",
    "net_benefit": _BOOTSTRAP,
    "subgroups": _WIDENED,
    "coverage": "Wilson's score interval",
}


def answers(tables: Tables, primary: str, target: str, strata: list[str], permutations: int) -> dict[str, list[str]]:
    """`target` describes the label, and `strata` names the columns that say where and how people were recorded."""
    rows = {name: _records(tables[name]) for name in ("increments", "shortcuts", "confounders", "label_permutation")}
    metrics = tables["metrics"]
    observed = metrics[(metrics["condition"] == OBSERVED) & metrics["system"].isin([primary, MEAN])]
    scores = {(row["system"], row["metric"]): row for row in _records(observed)}
    everyone = _records(tables["coverage"].head(1))
    if not scores or not everyone:
        nobody = "Nobody who was tested has both a label and a prediction."
        return {"people": [nobody], "performance": [], "face": [], "channels": [], "distrust": []}
    increments = [row for row in rows["increments"] if row["baseline"] == REST]
    said = {row["modality"]: _increment(row, primary, " and ".join(strata)) for row in increments}
    scored = next(row for (system, _), row in scores.items() if system == primary)
    return {
        "people": [f"{scored['n']} people ({scored['sessions']} sessions) were scored against {target}."],
        "performance": list(_performance(scores, primary, rows["label_permutation"])),
        "face": [said.pop("face")] if "face" in said else [],
        "channels": list(said.values()),
        "distrust": [
            *(_shortcut(row) for row in rows["shortcuts"] if row["flagged"]),
            *(_confounder(row) for row in rows["confounders"] if row["flagged"]),
            *_cautions(everyone[0], rows["label_permutation"], increments, permutations),
        ],
    }


def _performance(scores: Mapping[tuple[str, str], Any], primary: str, shuffled: list[Any]) -> Iterator[str]:
    classes = (primary, "macro_f1") in scores
    shown = ("auc", "macro_f1", "sensitivity", "specificity") if classes else ("mae", "rmse", "ccc")
    figures = [
        f"{METRIC_NAMES[name]} {row['value']:z.2f} ({row['low']:z.2f} to {row['high']:z.2f})"
        for name in shown
        if (row := scores.get((primary, name))) and not np.isnan(row["value"])
    ]
    yield f"The primary system reached {_listed(figures)}, with 95% intervals over people."
    if (MEAN, "mae") in scores:
        mae, rmse = (scores[MEAN, name]["value"] for name in ("mae", "rmse"))
        yield f"Predicting the training mean for everyone gives MAE {mae:.2f} and RMSE {rmse:.2f}."
    for row in shuffled:
        if row["p_value"] <= ALPHA:
            yield f"Refitted ridge heads do better on the real labels than on shuffled ones ({_p(row['p_value'])})."


def _increment(row: Any, primary: str, strata: str) -> str:
    others = _listed([_modality(one) for one in SystemName.parse(primary).modalities if one != row["modality"]])
    claim = f"{_modality(row['modality'])} {f'adds to {others}' if others else 'beats chance'}"
    if np.isnan(row["gain"]):
        return f"Whether {claim} cannot be measured: too few people, or labels, were tested with those modalities."
    gain = (
        f"{METRIC_NAMES[row['metric']]} is {row['value']:z.2f} with it and {row['reference_value']:z.2f} without, a "
        f"gain of {row['gain']:+z.2f} (95% interval {row['low']:+z.2f} to {row['high']:+z.2f}, {row['n']} people)"
    )
    if row["verdict"] == "adds":
        doubt = "" if row["gain"] > 0 else " This system did not turn that information into a better score."
        return f"{claim[0].upper()}{claim[1:]} (Holm-adjusted {_p(row['p_holm'])}): {gain}.{doubt}"
    if row["verdict"] == "confounded":
        return (
            f"Whether {claim} is confounded, since the label follows the {strata} so closely that a modality could "
            f"score by recognising that alone: {gain}."
        )
    if row["verdict"] == "no evidence":
        allowed = (
            f"a gain of up to {row['high']:.2f}" if row["high"] >= 0.005 else "a gain with more people to train on"
        )
        return (
            f"There is no evidence that {claim} (Holm-adjusted {_p(row['p_holm'])}): {gain}. "
            f"That does not rule out {allowed}."
        )
    return f"Whether {claim} was not tested: {gain}."


def _shortcut(row: Any) -> str:
    return (
        f"Shortcut: {row['description']} alone ({row['system']}) reaches {METRIC_NAMES[row['metric']]} "
        f"{row['value']:z.2f} ({row['low']:z.2f} to {row['high']:z.2f}), beside {row['primary_value']:z.2f} for the "
        f"primary system and {row['chance']:z.2f} for chance. The system may be using it."
    )


def _confounder(row: Any) -> str:
    return (
        f"Among people with the same label, the prediction depends on {row['covariate']}, which explains "
        f"{row['r2']:.0%} of its variance (Holm-adjusted {_p(row['p_holm'])})."
    )


def _cautions(everyone: Any, shuffled: list[Any], increments: list[Any], permutations: int) -> Iterator[str]:
    for row in shuffled:
        if row["p_value"] > ALPHA:
            yield f"Refitted ridge heads often do as well on shuffled labels ({_p(row['p_value'])})."
    if increments and shuffled and len(increments) / (permutations + 1) > ALPHA:
        yield f"With only {permutations} permutations no modality can reach `adds`. Raise evidence.permutations."
    if everyone["coverage"] < 1:
        yield (
            f"The system gave no prediction for {everyone['sessions'] - everyone['answered']:.0f} of "
            f"{everyone['sessions']:.0f} sessions. Its scores describe the others."
        )
    if everyone["people"] < _SMALL_COHORT:
        yield f"Only {everyone['people']} people were tested: read the intervals, not the point values."


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return [dict(zip(table.columns, row, strict=True)) for row in table.to_numpy(dtype=object)]


def _modality(modality: str) -> str:
    return _MODALITY_NAMES.get(modality, modality)


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _p(value: float) -> str:
    return f"p = {value:.2g}"


def interval_methods(tables: Tables) -> dict[str, dict[str, str]]:
    return {name: {"method": method, "unit": "participant"} for name, method in _METHODS.items() if len(tables[name])}


def tests_used(tables: Tables, permutations: int, strata: list[str]) -> dict[str, str]:
    within = f" within {' and '.join(strata)}" if strata else ""
    sentences = {
        "increments": "Each verdict rests on two permutation tests that refit ridge heads and weighted late fusion, "
        f"whatever the primary system is. One shuffles the modality between people{within}; the other shuffles only "
        f"what the other modalities do not explain. Each has up to {permutations} shuffles. The larger p-value counts, "
        "adjusted over modalities by Holm's method.",
        "label_permutation": f"The labels were shuffled between people {permutations} times, and ridge heads, "
        "penalties, calibration and late fusion were fitted again each time, on one repeat of the folds.",
        "confounders": "The partial confounder test asks whether the prediction depends on a covariate among people "
        "with the same label, by shuffling within the label. It is adjusted over covariates by Holm's method.",
    }
    used = {name: sentence for name, sentence in sentences.items() if tables[name]["p_value"].notna().any()}
    if len(tables["shortcuts"]):
        used["shortcuts"] = (
            "Each shortcut is a ridge head on the same folds. It is flagged where its whole 95% interval beats chance, "
            "and its lead also survives Holm's adjustment over the shortcuts."
        )
    return used


def threshold_used(decision: DecisionSettings, classes: int, decides: bool) -> str:
    if decides:
        return "The primary rule makes its own decision, with no threshold fitted."
    if isinstance(decision.threshold, float):
        fixed = f"The threshold was fixed at {decision.threshold:g}."
        return fixed if classes == 2 else "The most probable class was chosen."
    if classes > 2:
        return "The class was chosen whose probability most exceeded its proportion of the fold's training sessions."
    aim = {
        "prevalence": "the proportion of positives",
        "f1": "the best out-of-fold macro-F1",
        "sensitivity": f"an out-of-fold sensitivity of {decision.sensitivity:g}",
    }[decision.threshold]
    return f"Each fold's threshold was set on its training people alone, at {aim}."
