"""What a modality adds, and what a shortcut achieves: paired differences on the same people."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from math import comb

import numpy as np

from trimodal.names import SystemName, fused_name, subsets
from trimodal.significance import ALPHA, holm
from trimodal.stats.bootstrap import Estimate, PredictionArrays

REST, UNADJUSTED, CHANCE, MEAN = "rest", "unadjusted", "chance", "baseline:mean"
_ROUNDING = 1e-9
BASELINES = {"demographics": "shortcut:demographics", "questionnaire": "baseline:questionnaire"}
"""The systems, other than modalities, that the face is compared with."""
SHORTCUTS = {
    "shortcut:demographics": "age, sex or education",
    "shortcut:acquisition": "the site, device or file headers",
    "shortcut:duration": "the length of the recordings",
    "shortcut:quality": "the quality of the recordings",
    "shortcut:missingness": "which modalities are missing",
    "shortcut:interviewer": "the interviewer's words",
}


@dataclass(frozen=True)
class Increment:
    modality: str
    baseline: str
    others: tuple[str, ...]

    @property
    def adjusted(self) -> bool:
        """Whether the known covariates count as part of the baseline."""
        return self.baseline != UNADJUSTED


@dataclass(frozen=True)
class IncrementTest:
    p_shuffle: float = np.nan
    """Allowing for the covariates alone."""
    p_residual: float = np.nan
    """Allowing for the other modalities too."""
    reason: str = ""
    """Why it was not tested."""

    @property
    def p_value(self) -> float:
        return float(np.maximum(self.p_shuffle, self.p_residual))


Tests = Mapping[Increment, IncrementTest]


def increments_asked(modalities: Sequence[str], systems: Collection[str], covariates: bool) -> list[Increment]:
    """Each modality over the rest, the face first; the same unadjusted; then the face over each of its baselines."""
    ordered = sorted(modalities, key=lambda modality: (modality != "face", modality))
    baselines = (REST, UNADJUSTED) if covariates else (REST,)
    asked = [Increment(one, name, tuple(sorted(set(modalities) - {one}))) for name in baselines for one in ordered]
    known = {*modalities, *(name for name, system in BASELINES.items() if system in systems)}
    for others in (("speech",), ("text",), ("speech", "text"), *((name,) for name in BASELINES)):
        if known >= {"face", *others}:
            asked.append(Increment("face", "+".join(others), others))
    return asked


def systems_over(fused: Sequence[Collection[str]], systems: Sequence[str], primary: str) -> list[str] | None:
    """A system for each subset, all under one rule: the primary's if it has them all, else `weighted` or another."""
    alone = {name: system for name, system in BASELINES.items() if name not in systems}
    rules = [SystemName.parse(primary).rule, "weighted", *(SystemName.parse(name).rule for name in systems)]
    for rule in dict.fromkeys(rules):
        names = [fused_name(subset, rule) for subset in fused]
        names = [alone.get(name, name) for name in names]
        if set(names) <= set(systems):
            return names
    return None


def gain_metric(arrays: PredictionArrays) -> str:
    if arrays.width == 1:
        return "rmse"
    mixed = (np.ptp(arrays.truth[folds == fold]) for folds in arrays.folds for fold in np.unique(folds[folds >= 0]))
    one_class = len(np.unique(arrays.truth)) < 2  # then no gain is defined, and the AUC says so
    return "auc" if one_class or (any(mixed) and arrays.has_probabilities) else "balanced_accuracy"


def improvement(metric: str) -> int:
    """The sign of a change for the better."""
    return -1 if metric in ("rmse", "mae", "brier", "log_loss") else 1


def against_chance(
    arrays: PredictionArrays, systems: Sequence[str], metric: str, among: Sequence[str] = ()
) -> tuple[Estimate, int]:
    """The scores of chance and then of the systems, on the people whom they and those `among` all answered."""
    trained_mean = metric == "rmse" and MEAN in arrays.systems
    together = arrays.observed(MEAN if trained_mean else systems[0], *systems, *among).paired()
    together = together.take(range(len(systems) + 1))
    if metric == "rmse" and not trained_mean and together.counted.any():
        together.decided[0][together.counted[0]] = arrays.truth[together.counted[0].any(axis=0)].mean()
    scores = together.metrics()[metric]
    if metric != "rmse":
        scores.value[0] = scores.draws[0] = 0.5 if metric == "auc" else 1 / arrays.width
    return scores, int(together.n[0])


def increment_rows(
    arrays: PredictionArrays,
    balanced: PredictionArrays | None,
    primary: str,
    metric: str,
    tests: Tests,
    covariates: Collection[str],
    confounders: Sequence[str],
) -> list[tuple]:
    """`verdict` is about the information in a modality, and `effect` about the score of the system that used it."""
    named = {}
    for one in increments_asked(SystemName.parse(primary).modalities, arrays.systems, bool(covariates)):
        compared = [(one.modality, *one.others), one.others] if one.others else [(one.modality,)]
        if systems_found := systems_over(compared, arrays.systems, primary):
            named[one] = tuple(systems_found)
    tests = {one: tests[one] for one in named}
    p_holm, rows = _holm_by_family(tests), []
    gain_of = cache(_gain)  # rows that differ only in their test compare the same systems
    for one, names in named.items():
        scores, gain, people = gain_of(arrays, one.modality, names, metric)
        adjusted = (
            gain_of(balanced, one.modality, names, metric)[1].row() if balanced and one.adjusted else (np.nan,) * 3
        )
        test, verdict, reason = tests[one], verdict_of(p_holm[one]), tests[one].reason
        if confounders and one.adjusted:
            verdict, reason = "confounded", " and ".join(confounders)
        tested = test.p_value, p_holm[one], verdict, effect_of(gain.low[0], gain.high[0])
        systems = names[0], names[1] if one.others else CHANCE, scores.value[1], scores.value[2 if one.others else 0]
        details = *systems, test.p_shuffle, test.p_residual, *adjusted, reason
        rows.append((one.modality, one.baseline, metric, *gain.row(), people, *tested, *details))
    return rows


def _gain(arrays: PredictionArrays, modality: str, names: Sequence[str], metric: str) -> tuple[Estimate, Estimate, int]:
    """Of the first system over the second, or over chance if there is none."""
    scores, people = against_chance(arrays, names, metric, list({modality} & set(arrays.systems)))
    difference = np.eye(len(names) + 1)[[1]] - np.eye(len(names) + 1)[2 if len(names) > 1 else 0]
    return scores, scores.combined(improvement(metric) * difference), people


def _holm_by_family(tests: Tests) -> dict[Increment, float]:
    """The modalities over the rest are one family, as are the unadjusted. The face's further ones join the first.

    Two rows that make the same claim, such as over the rest and over speech where that is all, count as one.
    """
    claims = {one: (one.modality, one.others, one.adjusted) for one in tests}
    adjusted: dict[tuple, float] = {}
    for baselines in ({one.baseline for one in tests if one.adjusted}, {REST}, {UNADJUSTED}):
        family = {claims[one]: test.p_value for one, test in tests.items() if one.baseline in baselines}
        adjusted |= dict(zip(family, holm(np.array(list(family.values()))), strict=True))
    return {one: adjusted[claim] for one, claim in claims.items()}


def verdict_of(p_holm: float) -> str:
    return "not tested" if np.isnan(p_holm) else "adds" if p_holm <= ALPHA else "no evidence"


def effect_of(low: float, high: float) -> str:
    return "improves" if low > _ROUNDING else "harms" if high < -_ROUNDING else "not shown"


def shapley_rows(arrays: PredictionArrays, primary: str, metric: str) -> list[tuple]:
    """Each modality's gain, averaged over all orders of adding them, on the people who have every one."""
    modalities = SystemName.parse(primary).modalities
    count = len(modalities)
    coalitions = subsets(modalities, 0)
    if count < 2 or not (names := systems_over(coalitions[1:], arrays.systems, primary)):
        return []
    scores, people = against_chance(arrays, names, metric)
    coefficients = [
        [1 / comb(count - 1, len(s) - 1) if modality in s else -1 / comb(count - 1, len(s)) for s in coalitions]
        for modality in modalities
    ]
    values = scores.combined(improvement(metric) * np.array(coefficients) / count)
    total = values.value.sum()
    return [
        (modality, metric, *values.row(at), values.value[at] / total if total > 0 else np.nan, people)
        for at, modality in enumerate(modalities)
    ]


def shortcut_rows(arrays: PredictionArrays, primary: str, metric: str) -> list[tuple]:
    """A shortcut is flagged where its whole interval beats chance, and its lead survives Holm's adjustment."""
    rows, doubts = [], []
    for system in (name for name in arrays.systems if name in SHORTCUTS):
        scores, people = against_chance(arrays, [system, primary], metric)
        lead = scores.combined(improvement(metric) * np.array([[-1, 1, 0]]))
        clear = lead.low[0] > 0 and (metric == "rmse" or scores.low[1] > scores.value[0])
        doubts.append(lead.proportion_up_to(0)[0] if clear else 1)
        rows.append((system, SHORTCUTS[system], metric, *scores.row(1), *scores.value[[0, 2]], people))
    return [(*row, bool(doubt <= ALPHA)) for row, doubt in zip(rows, holm(np.array(doubts)), strict=True)]
