"""What the tables say and how they were made, in sentences for `run.json`, the terminal and the report."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from trimodal.corpora.acquisition import PERMUTATIONS
from trimodal.learning.decision import DecisionSettings
from trimodal.markup import with_limits
from trimodal.names import OBSERVED, SystemName
from trimodal.report.flags import ranked_flags
from trimodal.report.verdicts import sentences
from trimodal.report.words import USUAL_FOR_CLASSES, USUAL_FOR_SCORES, listed, metric_name, p_value
from trimodal.significance import ALPHA
from trimodal.stats.increments import BASELINES, MEAN, REST, UNADJUSTED

Tables = Mapping[str, pd.DataFrame]

_SMALL_COHORT = 100
_BOOTSTRAP = "expanded percentile bootstrap of the test predictions, with the draws of all repeats pooled"
_WIDENED = f"{_BOOTSTRAP}; for a proportion, no narrower than Wilson's interval"
_METHODS = {
    "metrics": f"{_WIDENED}, for a correlation than Fisher's, and for RMSE than the chi-squared interval",
    "increments": f"paired {_BOOTSTRAP}",
    "shapley": f"paired {_BOOTSTRAP}",
    "shortcuts": _WIDENED,
    "calibration": _BOOTSTRAP,
    "reliability": _WIDENED,
    "per_class": _WIDENED,
    "predictive_values": "propagated from the intervals of sensitivity and specificity",
    "net_benefit": _BOOTSTRAP,
    "subgroups": _WIDENED,
    "adjusted": f"{_WIDENED}; the balancing is held fixed",
    "subgroup_gaps": "recovered from the two groups' own intervals (MOVER)",
    "agreement": _BOOTSTRAP,
    "coverage": "Wilson's score interval",
}
_FOR_CATEGORIES = {
    "increments": "Each class is set against the rest, and the largest statistic counts, under the same flips.",
    "label_permutation": "The statistic is the mean AUC of a system for each class against the rest.",
}


def answers(
    tables: Tables, primary: str, target: str, covariates: Sequence[str], permutations: int, transfer: str = ""
) -> dict[str, list[str]]:
    """`target` describes the label, and `transfer` names the column whose groups are the folds, if any."""
    names = ("increments", "shortcuts", "confounders", "label_permutation", "subgroup_gaps", "acquisition")
    rows = {name: _records(tables[name]) for name in names}
    metrics = tables["metrics"]
    observed = metrics[(metrics["condition"] == OBSERVED) & metrics["system"].isin([primary, MEAN])]
    scores = {(row["system"], row["metric"]): row for row in _records(observed)}
    everyone = _records(tables["coverage"].head(1))
    if not scores or not everyone:
        nobody = "Nobody who was tested has both a label and a prediction."
        return {"people": [nobody], "performance": [], "face": [], "channels": [], "distrust": []}
    margins = {row["modality"]: row for row in _records(tables["equivalence"]) if row["baseline"] == REST}
    increments = [margins.get(row["modality"], {}) | row for row in rows["increments"] if row["baseline"] == REST]
    unadjusted = {row["modality"]: row for row in rows["increments"] if row["baseline"] == UNADJUSTED}
    said = {
        row["modality"]: sentences(row, unadjusted.get(row["modality"]), primary, covariates, transfer)
        for row in increments
    }
    scored = next(row for (system, _), row in scores.items() if system == primary)
    # With one modality, its verdict has already said whether it beats chance.
    shuffled = rows["label_permutation"] if len(SystemName.parse(primary).modalities) > 1 else []
    return {
        "people": [
            f"{scored['n']} people ({scored['sessions']} sessions) were scored against {target}.",
            *_class_sizes(tables, scored["n"], (primary, "f1_positive") in scores),
        ],
        "performance": [
            *_performance(scores, primary, shuffled),
            *_by_class(tables),
            *_adjusted(tables, primary),
            *_visits(tables),
        ],
        "face": said.pop("face", []),
        "channels": [" ".join(own) for own in said.values()],
        "distrust": [*ranked_flags(rows), *_cautions(everyone[0], shuffled, increments, permutations)],
    }


def _class_sizes(tables: Tables, scored: int, binary: bool) -> Iterator[str]:
    """In people, from Table 1; or in sessions, where only the confusion matrix has them. Both begin with the lowest."""
    rows = [row for row in _records(tables["participants"]) if row["group"] == "all"][1:]
    unit, sizes = "people", {row["label"].removeprefix("class "): row["people"] for row in rows}
    if not sizes or any(map(pd.isna, sizes.values())):
        answered = tables["confusion"].query("prediction != 'abstained'")
        unit, sizes = "sessions", answered.groupby("label", sort=False)["sessions"].sum(skipna=False).to_dict()
    if not sizes or any(map(pd.isna, sizes.values())):
        return
    total = sum(sizes.values())
    if binary and len(sizes) == 2:
        negative, positive = sizes.values()
        proportion = positive / (scored if unit == "people" else total)
        yield f"Of the {unit}, {positive:.0f} ({proportion:.0%}) are positive and {negative:.0f} are negative."
    else:
        yield f"Of the {unit}, there are {listed([f'{size:.0f} in class {name}' for name, size in sizes.items()])}."
    if unit == "people" and total > scored:
        yield "Someone whose label changes counts in each class."


def _by_class(tables: Tables) -> Iterator[str]:
    rows = _records(tables["per_class"].query("metric == 'sensitivity'"))
    found = [f"{row['class']} {with_limits(row)}" for row in rows]
    if found:
        yield f"The sensitivity for each class is: {listed(found)}."


def _adjusted(tables: Tables, primary: str) -> Iterator[str]:
    rows = tables["adjusted"]
    for row in _records(rows[(rows["system"] == primary) & rows["metric"].isin(["auc", "rmse"])].dropna()):
        yield f"With the covariates balanced, {_figure(row)}."


def _visits(tables: Tables) -> Iterator[str]:
    by_level = {
        row["level"]: row for row in reversed(_records(tables["agreement"].dropna())) if row["metric"] != "rmse"
    }
    if "within" in by_level:
        between = f"; between people's means, {_figure(by_level['between'])}" if "between" in by_level else ""
        yield f"For change from visit to visit within people, {_figure(by_level['within'])}{between}."


def _figure(row: Any) -> str:
    return f"{metric_name(row['metric'])} is {with_limits(row)}"


def _performance(scores: Mapping[tuple[str, str], Any], primary: str, shuffled: list[Any]) -> Iterator[str]:
    shown = USUAL_FOR_CLASSES if (primary, "macro_f1") in scores else USUAL_FOR_SCORES
    figures = [
        f"{metric_name(name)} {with_limits(row)}"
        for name in shown
        if (row := scores.get((primary, name))) and not np.isnan(row["value"])
    ]
    yield f"The primary system reached {listed(figures)}, with 95% intervals over people."
    if (MEAN, "mae") in scores:
        mae, rmse = (scores[MEAN, name]["value"] for name in ("mae", "rmse"))
        yield f"Predicting the training mean for everyone gives MAE {mae:.2f} and RMSE {rmse:.2f}."
    for row in shuffled:
        if row["p_value"] <= ALPHA:
            yield f"Refitted ridge heads do better on the real labels than on shuffled ({p_value(row['p_value'])})."


def _cautions(everyone: Any, shuffled: list[Any], increments: list[Any], permutations: int) -> Iterator[str]:
    for row in shuffled:
        if row["p_value"] > ALPHA:
            yield f"Shuffled labels can give refitted ridge heads as good an overall score ({p_value(row['p_value'])})."
    if permutations and len(increments) / (permutations + 1) > ALPHA:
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


def interval_methods(tables: Tables) -> dict[str, dict[str, str]]:
    return {name: {"method": method, "unit": "participant"} for name, method in _METHODS.items() if len(tables[name])}


def tests_used(tables: Tables, permutations: int, covariates: Sequence[str], transfer: str) -> dict[str, str]:
    several = tables["increments"].query("baseline == @REST")["modality"].nunique() > 1
    given = listed([*(["the other modalities"] if several else []), *covariates])
    adjusted = f", after adjustment for {given}" if given else ""
    agreeing = (
        " The same test was run without the other modalities, and the larger p-value was adjusted over modalities by "
        "Holm's method."
    )
    across = f" Only agreement between different groups of {transfer} counts." if transfer else ""
    methods = {
        "increments": f"A score test assessed the association of a modality's features with the outcome{adjusted}. "
        f"Its null distribution came from {permutations} random sign flips of whole participants.{across}"
        + (agreeing if several else ""),
        "label_permutation": "In a label-permutation test, the labels were shuffled between participants "
        f"{permutations} times, and the ridge models with their calibration and any late fusion were refitted each "
        "time, on one repeat of the folds.",
        "confounders": "The partial confounder test assessed whether the prediction depended on a covariate given the "
        "outcome, by permutation within levels of the outcome, with adjustment over covariates by Holm's method.",
        "acquisition": "Each acquisition property in the files' headers that varied was tested for association with "
        f"the outcome by {PERMUTATIONS} permutations of participants, with adjustment by Holm's method.",
    }
    used = {name: sentence for name, sentence in methods.items() if tables[name]["p_value"].notna().any()}
    if not several and "increments" in used:  # the row then carries the score test's p-value
        used.pop("label_permutation", None)
    if (tables["metrics"]["metric"] == "log_loss").any():  # the mark of unordered classes
        used |= {name: f"{used[name]} {sentence}" for name, sentence in _FOR_CATEGORIES.items() if name in used}
    if len(tables["adjusted"]):
        used["adjusted"] = f"Adjusted scores balanced {listed(covariates)}: " + (
            "each participant was weighted by the overlap weights of a logistic regression of the class on them."
            if (tables["adjusted"]["metric"] == "auc").any()
            else "what they explained was regressed out of both the scores and the predictions."
        )
    if len(tables["shortcuts"]):
        inputs = tables["shortcuts"].set_index("system")["description"].to_dict()
        recorded = [name for name in ("age", "sex", "education") if name in covariates]
        if recorded and BASELINES["demographics"] in inputs:
            inputs[BASELINES["demographics"]] = listed(recorded)
        used["shortcuts"] = (
            "To detect shortcuts, a ridge model was fitted on the same folds to each of these alone: "
            f"{'; '.join(inputs.values())}. One was flagged if its whole 95% interval beat chance "
            "and its lead survived adjustment by Holm's method."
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
    return f"Each fold's threshold was set on its training participants alone, at {aim}."
