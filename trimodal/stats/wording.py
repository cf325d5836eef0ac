"""The name of each method, for `run.json` and the report."""

from collections.abc import Mapping

import pandas as pd

from trimodal.learning.decision import DecisionSettings

_BOOTSTRAP = "percentile bootstrap of the test predictions, with the draws of all repeats pooled"
_WIDENED = f"{_BOOTSTRAP}; for a share, no narrower than Wilson's interval"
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
INTERVALS = {table: {"method": method, "unit": "participant"} for table, method in _METHODS.items()}
SEED_SECTION = {
    "title": "Training seeds",
    "text": [
        "The scores elsewhere are those of the average over seeds, with intervals over people. This is the other kind "
        "of spread: the same people and folds, with each seed's fit alone."
    ],
    "tables": {"seeds": "Each metric over training seeds"},
}


def tests_used(tables: Mapping[str, pd.DataFrame], permutations: int, strata: list[str]) -> dict[str, str]:
    within = f" within {' and '.join(strata)}" if strata else ""
    sentences = {
        "increments": "Each verdict rests on two permutation tests that refit ridge heads and weighted late fusion, "
        f"whatever the primary system is. One shuffles the channel between people{within}; the other shuffles only "
        f"what the other channels do not explain. Each has up to {permutations} shuffles. The larger p-value counts, "
        "adjusted over channels by Holm's method.",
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
        return "The class was chosen whose probability most exceeded its share of the fold's training sessions."
    aim = {
        "prevalence": "the share of positives",
        "f1": "the best out-of-fold macro-F1",
        "sensitivity": f"an out-of-fold sensitivity of {decision.sensitivity:g}",
    }[decision.threshold]
    return f"Each fold's threshold was set on its training people alone, at {aim}."
