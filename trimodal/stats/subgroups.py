"""How a system does in subgroups, and whom it answers at all."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

from trimodal.significance import ALPHA, holm
from trimodal.stats.bootstrap import PredictionArrays, Z, wilson
from trimodal.stats.clinical import estimates_of
from trimodal.stats.covariates import is_measurement

_SHOWN = ("macro_f1", "auc", "sensitivity", "specificity", "mae", "rmse", "ccc")
_MOST_GROUPS = 12
_FEWEST_FOR_A_GAP = 10
_RISK_POINTS = 40


@dataclass(frozen=True, eq=False)
class Group:
    covariate: str
    name: str
    sessions: np.ndarray


def groups_of(covariates: pd.DataFrame, people: np.ndarray, fewest: int = 2) -> list[Group]:
    """A measurement gets a median split. A value that under `fewest` people have joins `other`, to hide them."""
    groups = []
    for covariate in covariates:
        column = covariates[covariate]
        known = column.notna().to_numpy()
        if is_measurement(column):
            marks = _median_split(column)
        else:
            holders = pd.Series(people).groupby(column.to_numpy()).nunique()
            named = holders[holders >= fewest].nlargest(_MOST_GROUPS).sort_index().index
            marks = {f"{value:g}" if isinstance(value, float) else str(value): column == value for value in named}
            marks["other"] = (known & ~column.isin(named)) | marks.get("other", False)
        marks["unknown"] = ~known | marks.get("unknown", False)
        groups += [Group(str(covariate), name, np.asarray(marked)) for name, marked in marks.items() if marked.any()]
    return groups


def _median_split(column: pd.Series) -> dict[str, pd.Series]:
    """Split at the round number that comes nearest to halving them; not at all if nearly all are alike."""
    values = np.sort(column.dropna().to_numpy(dtype=float))
    cuts = np.unique([float(f"{value:.3g}") for value in np.quantile(values, np.linspace(0, 1, 41))])
    imbalance = np.abs(np.searchsorted(values, cuts, side="right") / len(values) - 0.5)
    cut = cuts[imbalance.argmin()]
    return {f"up to {cut:g}": column <= cut, f"over {cut:g}": column > cut} if imbalance.min() <= 0.4 else {}


def subgroup_rows(arrays: PredictionArrays, groups: Sequence[Group]) -> list[tuple]:
    if not groups:
        return []
    parts = arrays.take([0] * len(groups)).keeping(np.array([group.sessions for group in groups])[:, None])
    metrics, people, sessions = parts.metrics(), parts.n, parts.per_repeat().round().astype(int)
    has_positives = arrays.width > 1 and not arrays.unordered
    positives = parts.per_repeat(arrays.truth > 0).round() if has_positives else np.full(len(groups), np.nan)
    return [
        (group.covariate, group.name, name, *metrics[name].row(at), people[at], sessions[at], positives[at])
        for at, group in enumerate(groups)
        for name in _SHOWN
        if name in metrics
    ]


def gap_rows(arrays: PredictionArrays, groups: Sequence[Group], metric: str) -> list[tuple]:
    """Each group against the other people whose value is known. A gap's interval is recovered from its two (MOVER)."""
    rows, p_values = [], []
    for covariate in dict.fromkeys(group.covariate for group in groups):
        known = [group for group in groups if group.covariate == covariate and group.name != "unknown"]
        for group in known if len(known) > 2 else known[: len(known) - 1]:
            rest = [other for other in known if other is not group]
            marks = np.array([group.sessions, np.any([other.sessions for other in rest], axis=0)])
            parts = arrays.take([0, 0]).keeping(marks[:, None])
            if parts.n.min() < _FEWEST_FOR_A_GAP or np.isnan((scores := parts.metrics()[metric]).value).any():
                continue
            gap, below, above = scores.value[0] - scores.value[1], scores.value - scores.low, scores.high - scores.value
            down, up = np.hypot(below[0], above[1]), np.hypot(above[0], below[1])
            p_values.append(2 * ndtr(-Z * abs(gap) / max(down if gap > 0 else up, 1e-12)))
            names = covariate, group.name, rest[0].name if len(rest) == 1 else "the others", metric
            rows.append((*names, *scores.value, gap, gap - down, gap + up, *parts.n))
    return [(*row, p, bool(p <= ALPHA)) for row, p in zip(rows, holm(np.array(p_values)), strict=True)]


def coverage_rows(arrays: PredictionArrays, classes: Sequence[str], subgroups: Sequence[Group]) -> list[tuple]:
    """Abstainers stay in every denominator."""
    groups = [
        Group("all", "all", np.ones(len(arrays.truth), dtype=bool)),
        *(Group("label", name, arrays.truth == index) for index, name in enumerate(classes) if index in arrays.truth),
        *subgroups,
    ]
    marks = np.array([group.sessions for group in groups])
    people, sessions = arrays.people_in(marks), marks @ (arrays.folds >= 0).mean(axis=0)
    rows = []
    for series, counted in zip(arrays.series, arrays.counted, strict=True):
        answered = marks @ counted.mean(axis=0)
        proportion = answered / sessions
        for group, *cells in zip(
            groups, people, sessions, answered, proportion, *wilson(proportion, people), strict=True
        ):
            rows.append((*series, group.covariate, group.name, *cells))
    return rows


def risk_coverage_rows(arrays: PredictionArrays) -> list[tuple]:
    """The error among the sessions ranked highest, against their proportion of all that were tested."""
    counted, rankings = arrays.counted[0], {}
    errors = arrays.decided[0] - arrays.truth
    losses = (np.abs(errors) if arrays.width == 1 else errors != 0)[counted]
    if arrays.width == 2:
        rankings["confidence"] = np.abs(estimates_of(arrays) - np.nan_to_num(arrays.threshold, nan=0.5))
    elif arrays.probabilities is not None:
        called = np.nan_to_num(arrays.decided).astype(int)[..., None]
        rankings["confidence"] = np.take_along_axis(arrays.probabilities, called, axis=-1)[..., 0]
    rankings["quality"] = arrays.quality
    rows, tested = [], (arrays.folds >= 0).sum()
    for name, ranking in rankings.items():
        if np.isnan(doubt := -ranking[0][counted]).any():
            continue
        order = np.argsort(doubt)
        limits = np.quantile(doubt, np.linspace(0, 1, _RISK_POINTS + 1)[1:], method="lower")
        answered = np.unique(np.searchsorted(doubt[order], limits, side="right"))
        risks = np.cumsum(losses[order])[answered - 1] / answered
        rows += [(name, *point) for point in zip(answered / tested, risks, strict=True)]
    return rows
