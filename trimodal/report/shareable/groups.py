"""Suppression of small groups, and of their complements, alike in every table that has groups.

A group is *listed* if it has five people, and *divided* by class if it has five of each class. What the listed or
the divided groups leave of the total must meet the same rule, or the smallest of them is suppressed too.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
import pandas as pd

from trimodal.report.shareable.cohort import Cohort, Tables, blanked, class_counts, is_small, rounded
from trimodal.stats.descriptives import FEWEST_IN_A_GROUP
from trimodal.stats.scoring import observed_rows

_OVERALL = ("auc", "macro_f1", "mae")
"""The metrics of classes that are no count of one class."""
_FIGURES = ["value", "low", "high"]


@dataclass(frozen=True, eq=False)
class Covariate:
    sizes: pd.Series
    """The scored people of each group that has any."""
    listed: set[str]
    divided: set[str]
    """For a score, the groups whose errors are shown."""

    @property
    def is_whole(self) -> bool:
        return len(self.listed) == len(self.sizes)


def protect_groups(tables: Tables, cohort: Cohort) -> dict[str, pd.DataFrame]:
    covariates = _decide(tables, cohort)
    coverage = _coverage(tables["coverage"], covariates, cohort)
    confusion = tables["confusion"]
    if not (coverage["covariate"] == "label").any():
        confusion = confusion[confusion["prediction"] != "abstained"]
    return {
        "subgroups": _subgroups(tables["subgroups"], covariates, cohort),
        "subgroup_gaps": _gaps(tables["subgroup_gaps"], covariates),
        "participants": _participants(tables["participants"], covariates, cohort),
        "coverage": coverage,
        "confusion": confusion,
    }


def _decide(tables: Tables, cohort: Cohort) -> dict[str, Covariate]:
    decided: dict[str, Covariate] = {}
    classes = cohort.classes[cohort.classes > 0]
    for name, rows in tables["subgroups"].drop_duplicates(["covariate", "group"]).groupby("covariate", sort=False):
        sizes = rows[rows["n"] > 0].set_index("group")["n"]
        listed = divided = _shown(sizes.to_frame(), pd.Series({"n": cohort.people}), sizes.index)
        if len(classes):
            cells = class_counts(tables, str(name), list(cohort.classes.index))[classes.index]
            divided = _shown(cells.reindex(sizes.index, fill_value=0), classes, listed)
        covariate = Covariate(sizes, listed, divided)
        twins = (_nearly_coincide(tables["crosstab"], earlier, (str(name), covariate)) for earlier in decided.items())
        if _nearly_nested(sizes, cohort.people) or any(twins) or cohort.has_few_changes:
            covariate = Covariate(sizes, listed, set())
        decided[str(name)] = covariate
    return decided


def _shown(cells: pd.DataFrame, totals: pd.Series, candidates: Collection[str]) -> set[str]:
    """The groups whose every cell is large, less as many of the smallest as make every cell of the remainder large."""
    large = cells[cells.index.isin(candidates) & (cells >= FEWEST_IN_A_GROUP).all(axis=1)]
    shown = list(large.sum(axis=1).sort_values(ascending=False, kind="stable").index)
    while shown:
        # A person with several sessions can be in several groups, so this is the fewest that the remainder can hold.
        remainder = np.fmax(totals - cells.loc[shown].sum(), cells.drop(index=shown).max())
        if remainder.max() <= 0 or remainder.min() >= FEWEST_IN_A_GROUP:
            break
        shown.pop()
    return set(shown)


def _nearly_nested(sizes: pd.Series, people: int) -> bool:
    """Whether groups that share people, such as visits, differ from each other or the total by a few of them."""
    return sizes.sum() > people and any(is_small(one - other) for one, other in combinations([people, *sizes], 2))


def _nearly_coincide(crosstab: pd.DataFrame, earlier: tuple[str, Covariate], later: tuple[str, Covariate]) -> bool:
    """Whether some groups of one covariate hold the same people as some of the other, but for a few.

    A site's people may all have used one device, but for one. Without a crosstab, only the sizes can tell.
    """
    first, second = earlier[1], later[1]
    if not (first.divided and second.divided):
        return False
    cells = crosstab[(crosstab["covariate"] == earlier[0]) & (crosstab["other_covariate"] == later[0])]
    if cells.empty:
        return any(is_small(first.sizes[one] - second.sizes[two]) for one in first.divided for two in second.divided)
    # The undivided groups of each covariate are known only together, as the remainder.
    rows = cells["group"].where(cells["group"].isin(first.divided), "")
    columns = cells["other"].where(cells["other"].isin(second.divided), "")
    counts = cells["people"].groupby([rows, columns]).sum().unstack(fill_value=0).to_numpy()
    inside = np.array(list(product((0, 1), repeat=len(counts)))) @ counts
    mismatches = np.minimum(inside, counts.sum(axis=0) - inside).sum(axis=1)
    return bool(np.any(is_small(mismatches)))


def _among(table: pd.DataFrame, groups: dict[str, set[str]]) -> pd.Series:
    keys = zip(table["covariate"], table["group"], strict=True)
    return pd.Series([group in groups.get(covariate, ()) for covariate, group in keys], table.index, dtype=bool)


def _subgroups(table: pd.DataFrame, covariates: dict[str, Covariate], cohort: Cohort) -> pd.DataFrame:
    """An undivided group keeps its overall scores, unless an undefined one would show that it has just one class."""
    table = table[_among(table, {name: one.listed for name, one in covariates.items()})]
    undivided = ~_among(table, {name: one.divided for name, one in covariates.items()})
    overall = table["metric"].isin(_OVERALL) & (not cohort.classes.empty)
    telling = table["covariate"].isin(table.loc[overall & table["value"].isna(), "covariate"])
    table = table.assign(**{name: table[name].mask(undivided, table[name].round(2)) for name in _FIGURES})
    table = blanked(table, undivided & (telling | ~overall), _FIGURES)
    return blanked(blanked(table, undivided, ["positives"]), cohort.has_odd_sessions, ["sessions"])


def _gaps(table: pd.DataFrame, covariates: dict[str, Covariate]) -> pd.DataFrame:
    """Set against the listed groups, an unlisted one would show the rest. Only a flagged gap is worth that risk."""
    listed = {name: one.listed for name, one in covariates.items()}
    unlisted = {name: set(one.sizes.index) - one.listed for name, one in covariates.items()}
    shown = _among(table, listed) & ~_among(table.assign(group=table["other"]), unlisted)
    table = table[shown | table["flagged"].astype(bool)]
    whole = table["covariate"].isin([name for name, one in covariates.items() if one.is_whole])
    exact = table["covariate"].isin([name for name, one in covariates.items() if len(one.divided) == len(one.sizes)])
    return blanked(rounded(table, ~exact), ~whole, ["n", "other_n"])


def _participants(table: pd.DataFrame, covariates: dict[str, Covariate], cohort: Cohort) -> pd.DataFrame:
    """Table 1 pools rare values as `other`, which is shown only where it is the same group as elsewhere."""
    if not cohort.shows_classes or cohort.has_odd_sessions:
        table = table[table["label"] == "all"]
    everyone = table[table["label"] == "all"].set_index(["covariate", "group"])["people"]
    if everyone.get(("participants", "all")) != cohort.people:
        return table.head(0)
    same = {
        name: {group for group, size in one.sizes.items() if everyone.get((name, group)) == size}
        for name, one in covariates.items()
    }
    listed = _among(table, {name: one.listed & same[name] for name, one in covariates.items()})
    divided = _among(table, {name: one.divided & same[name] for name, one in covariates.items()})
    total = (table["covariate"] == "participants") & (table["group"] == "all")
    measured = table["mean"].notna() & (table["people"] >= FEWEST_IN_A_GROUP)
    unknown = table["label"].map(table[total].set_index("label")["people"]) - table["people"]
    incomplete = table["covariate"].isin(table.loc[measured & is_small(unknown), "covariate"])
    by_class_too = table["covariate"].isin(table.loc[measured & (unknown > 0), "covariate"]) & (table["label"] != "all")
    shown = total | measured | divided | (listed & (table["label"] == "all"))
    return blanked(table, measured & (incomplete | by_class_too), ["people"])[shown].round(1)


def _coverage(table: pd.DataFrame, covariates: dict[str, Covariate], cohort: Cohort) -> pd.DataFrame:
    """It counts the tested people, and other tables the scored, so a group's abstainers must be none or many."""
    kept = (table["covariate"] == "all") & ~is_small(table["answered"]) & (table["people"] >= FEWEST_IN_A_GROUP)
    own = observed_rows(table, cohort.primary)
    if kept.any() and not cohort.has_odd_sessions:
        shown = dict(_with_safe_abstentions(own, covariates, cohort))
        kept |= table.index.isin(own.index) & _among(table, shown)
    return table[kept]


def _with_safe_abstentions(
    own: pd.DataFrame, covariates: dict[str, Covariate], cohort: Cohort
) -> Iterator[tuple[str, set[str]]]:
    total = own.iloc[0]
    missed = total["sessions"] - total["answered"]
    breakdowns = {name: one.sizes[sorted(one.listed)] for name, one in covariates.items() if name != "label"}
    if cohort.shows_classes and "label" not in covariates:
        breakdowns["label"] = cohort.classes[cohort.classes > 0]
    for name, scored in breakdowns.items():
        rows = own[own["covariate"] == name].set_index("group").reindex(scored.index)
        people, sessions = rows["people"] - scored, rows["sessions"] - rows["answered"]
        remainders = total["people"] - cohort.people - people.sum(), missed - sessions.sum()
        one_sided = name == "label" and missed > 0 and not (sessions > 0).all()
        if not (one_sided or any(map(is_small, [*people, *sessions, *remainders]))):
            yield name, set(scored.index)


def count_exclusions(exclusions: pd.DataFrame, cohort: Cohort, labels: Sequence[str]) -> pd.DataFrame:
    """A row for each modality and reason, with a column of counts for each of `labels` where that is safe."""
    rows, divided = [], list[set[str]]()
    for (modality, reason), own in exclusions.groupby(["modality", "reason"]):
        people = set(own["participant"])
        by_class = [own.loc[own["label"] == label, "participant"].nunique() for label in labels]
        is_safe = all(count >= FEWEST_IN_A_GROUP for count in by_class)
        is_safe &= all(
            abs(total - count) >= FEWEST_IN_A_GROUP for total, count in zip(cohort.classes, by_class, strict=True)
        )
        is_safe &= not any(is_small(len(people ^ others)) for others in divided)
        if is_safe:
            divided.append(people)
        counts = [np.nan] * 2 if is_small(len(people)) else [len(own), len(people)]
        rows.append([modality, reason, *counts, *(count if is_safe else np.nan for count in by_class)])
    columns = ["modality", "reason", "count", "people", *(f"class {index}" for index in range(len(labels)))]
    return pd.DataFrame(rows, columns=columns)
