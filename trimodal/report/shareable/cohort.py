"""The people whom the primary system scored, and the tables that could be set against theirs.

Labels are counted for these people alone. A second count on nearly the same people would give away, by subtraction,
the labels of those who make the difference.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trimodal.names import OBSERVED, SystemName
from trimodal.stats.crosstab import CLASSES
from trimodal.stats.descriptives import FEWEST_IN_A_GROUP
from trimodal.stats.increments import MEAN
from trimodal.stats.scoring import observed_rows

Tables = Mapping[str, pd.DataFrame]

_REVEAL_LABELS = ("sensitivity", "specificity", "balanced_accuracy", "precision", "f1_positive", "f1_negative", "r2")
"""Their denominators are the sizes of the classes, or the variance of the scores."""
_METRIC_TABLES = ("metrics", "adjusted", "binary_metrics", "score_metrics")
_GAIN_TABLES = ("increments", "score_increments", "targets")
_GAIN_FIGURES = ("gain", "low", "high", "value", "reference_value", "adjusted_gain", "adjusted_low", "adjusted_high")
_COMPARISONS = (
    *(*_GAIN_TABLES, "equivalence", "shapley", "shortcuts", "seeds", "optimistic", "learning_curve"),
    *("task_ablation", "attribution_stability"),
)
"""The other tables that can score other people than the cohort."""
_SCORES = (
    *_GAIN_FIGURES,
    *("fold_mean", "fold_sd", "share", "chance", "primary_value", "binary_accuracy", "mean", "sd", "lowest", "highest"),
    *("nested", "nested_sd", "optimistic", "optimistic_sd", "gap", "other_value"),
)


def is_small(count: "float | pd.Series") -> "bool | pd.Series":
    """Whether a count, or a difference of two, stands for a few people. Nobody is no group."""
    return (abs(count) > 1e-6) & (abs(count) < FEWEST_IN_A_GROUP)


@dataclass(frozen=True, eq=False)
class Cohort:
    primary: str
    people: int
    sessions: int
    tested: int
    """The scored people, and those who got no prediction."""
    classes: pd.Series
    """The people of each class, from the lowest. Empty for a score."""
    unordered: bool

    @classmethod
    def of(cls, tables: Tables, primary: str, classes: Sequence[str], unordered: bool) -> "Cohort":
        own = observed_rows(tables["metrics"], primary)
        people, sessions = own[["n", "sessions"]].iloc[0] if len(own) else (0, 0)
        counts = class_counts(tables, "all", classes).reindex(["all"], fill_value=0)
        tested = tables["coverage"]["people"].iloc[0] if len(own) else 0
        return cls(primary, int(people), int(sessions), int(tested), counts.iloc[0], unordered)

    @property
    def shows_classes(self) -> bool:
        return not np.any(is_small(self.classes))

    @property
    def shows_screening(self) -> bool:
        """Whether the lowest class may be set against the others; of categories, whether each may."""
        if self.unordered:
            return self.shows_classes
        return not (len(self.classes) and (is_small(self.classes.iloc[0]) or is_small(self.classes.iloc[1:].sum())))

    @property
    def has_few_changes(self) -> bool:
        """Whether just a few people are in two classes: a group's classes less its people would show where they are."""
        return bool(len(self.classes) and is_small(self.classes.sum() - self.people))

    @property
    def has_odd_sessions(self) -> bool:
        """Whether just a few people have more or fewer sessions than the rest: sessions less people would show them."""
        return bool(is_small(self.sessions - self.people * round(self.sessions / max(self.people, 1))))


def class_counts(tables: Tables, covariate: str, classes: Sequence[str]) -> pd.DataFrame:
    """The scored people of each group and class; for a run without a crosstab, the fewest that there can be."""
    if len(crosstab := tables["crosstab"]):
        cells = crosstab[(crosstab["covariate"] == covariate) & (crosstab["other_covariate"] == CLASSES)]
        counts = cells.groupby(["group", "other"])["people"].min().unstack()
    elif covariate == "all":
        rows = tables["coverage"].query("covariate == 'label'").drop_duplicates("group").set_index("group")
        unanswered = np.ceil((rows["sessions"] - rows["answered"]).astype(float))
        counts = (rows["people"] - unanswered).clip(lower=1).to_frame("all").T
    elif len(classes) == 2:
        rows = tables["subgroups"].query("covariate == @covariate").drop_duplicates("group").set_index("group")
        others = {classes[0]: rows["positives"], classes[1]: rows["sessions"] - rows["positives"]}
        counts = pd.DataFrame({name: rows["n"] - sessions for name, sessions in others.items()}).clip(lower=0)
    else:
        counts = pd.DataFrame()
    return counts.reindex(columns=list(classes)).fillna(0)


def protect_scores(tables: Tables, cohort: Cohort) -> dict[str, pd.DataFrame]:
    """No score of under five people, and no count of labels for any people but the cohort."""
    safe = {
        name: table[table["n"] >= FEWEST_IN_A_GROUP] if "n" in table and name not in _GAIN_TABLES else table
        for name, table in tables.items()
    }
    for name in set(_GAIN_TABLES) & set(safe):
        safe[name] = _without_small_gains(safe[name])
    for name, table in safe.items():
        if name in _METRIC_TABLES:
            safe[name] = _without_label_counts(table, cohort)
        elif name in _COMPARISONS:
            on_cohort = (table["n"] == cohort.people) & cohort.shows_screening if "n" in table else False
            safe[name] = rounded(table, np.logical_not(on_cohort))
    measured = safe["increments"].dropna(subset="n")[["modality", "baseline"]]
    safe["equivalence"] = _matching(safe["equivalence"], measured)
    observed = safe["metrics"][safe["metrics"]["condition"] == OBSERVED]
    if "seeds" in safe:
        safe["seeds"] = _matching(safe["seeds"], observed[["system", "metric"]])
    safe["curves"] = _matching(safe["curves"], observed.loc[_on_cohort(observed, cohort), ["system"]])
    for name in ("confounders", "acquisition"):
        safe[name] = blanked(safe[name], is_small(safe[name]["n"] - cohort.people), ["n"])
    safe["flow"] = blanked(safe["flow"], is_small(safe["flow"]["people"]), ["people", "sessions"])
    if cohort.classes.empty:
        safe |= _without_other_chance_levels(safe, cohort)
    withheld = [] if cohort.shows_classes else ["confusion", "no_skill", "per_class"]
    if not cohort.shows_screening:
        withheld += ["curves", "reliability", "net_benefit", "predictive_values"]
    return safe | {name: safe[name].head(0) for name in withheld} | _attribution(safe)


def blanked(table: pd.DataFrame, rows: "pd.Series | bool", columns: Sequence[str]) -> pd.DataFrame:
    hidden = pd.Series(rows, index=table.index, dtype=bool)
    return table.assign(**{name: table[name].mask(hidden) for name in columns if name in table})


def _matching(table: pd.DataFrame, keys: pd.DataFrame) -> pd.DataFrame:
    """The rows that agree with some row of `keys`."""
    return table[pd.MultiIndex.from_frame(table[list(keys)]).isin(list(keys.itertuples(index=False, name=None)))]


def _without_small_gains(table: pd.DataFrame) -> pd.DataFrame:
    """The verdict stays, since it rests on everyone."""
    small = is_small(table["n"])
    table = blanked(table, small, [*_GAIN_FIGURES, "n"])
    return table.assign(effect=table["effect"].mask(small, "not shown")) if "effect" in table else table


def _on_cohort(table: pd.DataFrame, cohort: Cohort) -> pd.Series:
    """As many people are the same people, unless a system reads something else and so can answer for an abstainer."""
    same = (table["n"] == cohort.people) & (table.get("sessions", cohort.sessions) == cohort.sessions)
    read = set(SystemName.parse(cohort.primary).modalities)
    within = [name for name in table["system"].unique() if read.issuperset(SystemName.parse(name).modalities)]
    return same & (table["system"].isin(within) | (cohort.tested == cohort.people))


def _without_label_counts(table: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    whole = _on_cohort(table, cohort) & cohort.shows_screening
    return rounded(table, ~whole)[whole | ~table["metric"].isin(_REVEAL_LABELS)]


def rounded(table: pd.DataFrame, rows: "pd.Series | bool") -> pd.DataFrame:
    """In full, a score reads as a fraction, whose denominator counts labels: an AUC's is positives times negatives."""
    coarse = pd.Series(rows, index=table.index, dtype=bool)
    scores = {name: table[name].astype(float) for name in _SCORES if name in table}
    return table.assign(**{name: values.mask(coarse, _two_decimals(values)) for name, values in scores.items()})


def _two_decimals(values: pd.Series) -> pd.Series:
    """What would round to zero keeps one digit, so that a limit stays on its side of zero."""
    near_zero = values.round(2) == 0
    return values.round(2).mask(near_zero, values[near_zero].map(lambda value: float(f"{value:.0e}")))


def _without_other_chance_levels(tables: Tables, cohort: Cohort) -> dict[str, pd.DataFrame]:
    """The error of predicting the mean, with and without one person, gives that person's score."""
    near = {name: is_small(tables[name]["n"] - cohort.people) for name in ("metrics", "shortcuts", "shapley")}
    return {
        "metrics": tables["metrics"][~(near["metrics"] & (tables["metrics"]["system"] == MEAN))],
        "shortcuts": blanked(tables["shortcuts"], near["shortcuts"], ["chance"]),
        "shapley": tables["shapley"][~near["shapley"]],
    }


def _attribution(tables: Tables) -> dict[str, pd.DataFrame]:
    """It has means over each class, on people who need not be the cohort."""
    if (stability := tables.get("attribution_stability")) is None:
        return {}
    large = stability[stability["people"] >= FEWEST_IN_A_GROUP].drop(columns="people")
    features = {name: _matching(tables[name], large[["task", "class"]]) for name in ("attribution", "attribution_top")}
    return features | {"attribution_stability": large}
