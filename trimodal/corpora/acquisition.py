"""How and when each session was recorded, as its files' headers say, and which of those facts follow the label."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from trimodal.corpora.corpus import Corpus
from trimodal.corpora.identity import Copies
from trimodal.learning.target import Target
from trimodal.media.headers import CHANNEL_SET, DATES, HEADER_FACTS, TEXT_ORIGIN
from trimodal.significance import ALPHA, holm

TEST_COLUMNS = "covariate metric value chance p_value p_holm n flagged"
PERMUTATIONS = 1999

_FEWEST_PEOPLE, _LEAST_PROPORTION = 3, 0.02
_PEOPLE_A_PERIOD, _MOST_PERIODS = 8, 8


@dataclass(frozen=True, eq=False)
class Acquisition:
    facts: pd.DataFrame
    """A row for each session, and a column of categories for each fact that varies. No label went into it."""
    tests: pd.DataFrame
    """Whether each of them follows the label."""

    @classmethod
    def of(
        cls,
        corpus: Corpus,
        copies: Copies,
        target: Target,
        among: np.ndarray | None = None,
        transcribed: Mapping[int, bool] | None = None,
    ) -> "Acquisition":
        """`copies` holds the recordings with their headers, and `among` marks the sessions that count.

        `transcribed` says of each item whose text is read, by its position, whether a machine writes that text.
        """
        among = np.ones(len(corpus.sessions), bool) if among is None else among
        people = corpus.sessions["participant"].map(lambda person: copies.counted_as.get(person, person))
        stated = _stated(corpus, copies, among)
        for at, by_machine in (transcribed or {}).items():
            if among[row := int(corpus.rows[at])]:
                stated[TEXT_ORIGIN][row].add("transcribed" if by_machine else "written")
        facts = _categories(stated, people)
        return cls(facts, _tests(facts[target.labelled], people, target))

    @property
    def covariates(self) -> dict[str, pd.Series]:
        """Those to adjust for. They are chosen on everyone's labels, so no prediction may be made from them.

        It takes less evidence than a flag: missing a true confounder costs more than adjusting for a false one.
        """
        return {name: self.facts[name] for name in self.tests["covariate"][self.tests["p_value"] <= ALPHA]}


def describe_fact(row: Mapping[str, Any]) -> str:
    """A row of `Acquisition.tests` in words."""
    if row["metric"] == "r2":
        return f"the {row['covariate']} alone explains {row['value']:.0%} of the score's variance"
    return (
        f"the {row['covariate']} alone classifies {row['value']:.0%} of people "
        f"(balanced accuracy; chance is {row['chance']:.0%})"
    )


def _stated(corpus: Corpus, copies: Copies, among: np.ndarray) -> dict[str, dict[int, set[str]]]:
    """For each fact, the values that the files of each session state."""
    rows = dict(zip(corpus.items, corpus.rows.tolist(), strict=True))
    stated: dict[str, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    for recording in copies.recordings:
        if among[row := rows[recording.item]]:
            for name, value in recording.header.items():
                stated[name][row].add(value)
    return stated


def _categories(stated: Mapping[str, Mapping[int, set[str]]], people: pd.Series) -> pd.DataFrame:
    """Rare values are pooled as `other`. A fact is dropped unless two of its categories each have enough people."""
    columns: dict[str, pd.Series] = {}
    for name in (name for name in HEADER_FACTS if name in stated):
        values, holders = stated[name], people[list(stated[name])]
        fewest = max(_FEWEST_PEOPLE, _LEAST_PROPORTION * holders.nunique())
        if name in DATES:
            column = _periods(pd.Series({row: min(days) for row, days in values.items()}), holders, fewest)
        else:
            shown = _set_names(values, holders, fewest) if name == CHANNEL_SET else {}
            column = pd.Series({row: _joined(shown.get(one, one) for one in own) for row, own in values.items()})
        column = column.where(holders.groupby(column).transform("nunique") >= fewest, "other")
        varies = (holders.groupby(column).nunique() >= fewest).sum() > 1
        column = column.astype(object).reindex(people.index)
        # A video with sound gives its one date twice.
        if varies and not (name in DATES and any(column.equals(columns[one]) for one in DATES if one in columns)):
            columns[name] = column
    return pd.DataFrame(columns, index=people.index)


def _joined(values: Iterable[str]) -> str:
    return " + ".join(sorted(set(values)))


def _set_names(values: Mapping[int, set[str]], people: pd.Series, fewest: float) -> dict[str, str]:
    """Each channel set is called by its size. A rare one, as after dropping bad channels, is known by that alone."""
    holders = Counter(one for one, _ in {(one, people[row]) for row, own in values.items() for one in own})
    names, earlier = {}, Counter[str]()
    for one in sorted(holders, key=lambda one: (-holders[one], one)):
        names[one] = size = one.partition(":")[0]
        earlier[size] += 1
        if holders[one] >= fewest and earlier[size] > 1:
            names[one] = f"{size} (set {earlier[size]})"
    return names


def _periods(dates: pd.Series, people: pd.Series, fewest: float) -> pd.Series:
    """Numbered periods of about equally many people. Each ends at the longest pause in recording that is near."""
    days = dates.map(lambda text: date.fromisoformat(text).toordinal())
    ordered = np.sort(pd.DataFrame({"day": days, "person": people}).drop_duplicates()["day"].to_numpy())
    count = int(np.clip(round(people.nunique() / _PEOPLE_A_PERIOD), 2, _MOST_PERIODS))
    pauses, before = np.diff(ordered), np.arange(1, len(ordered))
    places = before * count / len(ordered)
    aims = np.clip(np.round(places), 1, count - 1)
    distances = np.abs(places - aims)
    cuts: dict[float, int] = {}
    # Longest first, so that no lesser pause takes the place of one between two waves of recruitment.
    for at in np.lexsort((distances, -pauses * (distances <= 0.5))):
        apart = np.abs(before[at] - np.array([0, *cuts.values(), len(ordered)])).min()
        if pauses[at] and apart >= fewest:
            cuts.setdefault(aims[at], before[at])
    ends = [ordered[cut - 1] for cut in sorted(cuts.values())]
    return pd.Series([f"period {at + 1}" for at in np.searchsorted(ends, days)], dates.index)


def _tests(facts: pd.DataFrame, people: pd.Series, target: Target) -> pd.DataFrame:
    """Each fact among the people for whom it is known, so that an absent date or modality is never taken for one."""
    rows = []
    for name in facts:
        column = facts[name].dropna()
        truth, who = target.values[column.index], pd.factorize(people[column.index])[0]
        if column.nunique() < 2 or len(np.unique(truth)) < 2:
            continue
        groups, labels = _one_hot(column.to_numpy()), _one_hot(truth) if target.classes else truth[:, None]
        score = _balanced_accuracy(groups, labels, who) if target.classes else _explained(groups, labels, who)
        rows.append((name, *score, _p_value(groups, labels, who), np.nan, who.max() + 1, False))
    tests = pd.DataFrame(rows, columns=TEST_COLUMNS.split()).astype({"value": float, "chance": float, "p_value": float})
    p_holm = holm(tests["p_value"].to_numpy())
    return tests.assign(p_holm=p_holm, flagged=(p_holm <= ALPHA) & (tests["value"] > tests["chance"]))


def _one_hot(values: np.ndarray) -> np.ndarray:
    return (values[:, None] == np.unique(values)).astype(float)


def _by_person(values: np.ndarray, people: np.ndarray) -> np.ndarray:
    """The mean over each person's sessions."""
    sums = np.zeros((people.max() + 1, *values.shape[1:]))
    np.add.at(sums, people, values)
    return (sums.T / np.bincount(people)).T


def _of_the_others(groups: np.ndarray, labels: np.ndarray, people: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each session, the sum of the other people's labels: in its group, and in all. Each person counts once."""
    own = _by_person(groups[:, :, None] * labels[:, None], people)
    others = (own.sum(axis=0) - own)[people]
    return others[np.arange(len(people)), groups.argmax(axis=1)], others.sum(axis=1)


def _balanced_accuracy(groups: np.ndarray, labels: np.ndarray, people: np.ndarray) -> tuple[str, float, float]:
    """Of calling the class that most often has the session's value, with each person left out in turn."""
    in_group, in_all = _of_the_others(groups, labels, people)
    likelihood = in_group / np.maximum(in_all, 1e-9)
    called = np.isclose(likelihood, likelihood.max(axis=1, keepdims=True))
    right = _by_person(labels * called / called.sum(axis=1, keepdims=True), people).sum(axis=0)
    recalls = right / _by_person(labels, people).sum(axis=0)
    return "balanced_accuracy", round(recalls.mean(), 2), 1 / labels.shape[1]


def _explained(groups: np.ndarray, scores: np.ndarray, people: np.ndarray) -> tuple[str, float, float]:
    """The R² of predicting the group's mean, with each person left out in turn."""
    in_group, in_all = _of_the_others(groups, np.column_stack([scores, np.ones(len(scores))]), people)
    sums = np.where(in_group[:, 1:] > 1e-9, in_group, in_all)
    errors = [_by_person((scores - one[:, :1] / one[:, 1:]) ** 2, people).sum() for one in (sums, in_all)]
    return "r2", round(1 - errors[0] / errors[1], 2), 0.0


def _p_value(groups: np.ndarray, labels: np.ndarray, people: np.ndarray) -> float:
    """Of the chi-squared or between-groups statistic, which is a sum of products of groups and labels.

    People's mean labels are shuffled between people, and the changes within each person get a random sign.
    """

    def scaled(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean = _by_person(values, people).mean(axis=0)
        values = (values - mean) / np.sqrt(mean if values.shape[1] > 1 else 1)
        return (means := _by_person(values, people)), values - means[people]

    (group_means, group_changes), (label_means, label_changes) = scaled(groups), scaled(labels)
    within = _by_person(group_changes[:, :, None] * label_changes[:, None], people)
    rng, count = np.random.default_rng(0), len(within)
    orders = np.vstack([np.arange(count), rng.permuted(np.tile(np.arange(count), (PERMUTATIONS, 1)), axis=1)])
    signs = np.vstack([np.ones(count), rng.choice([-1.0, 1.0], (PERMUTATIONS, count))])
    products = [means[orders] @ group_means + signs @ within[:, :, at] for at, means in enumerate(label_means.T)]
    statistics = np.square(products).sum(axis=(0, 2))
    return float(np.mean(statistics >= statistics[0] * (1 - 1e-9)))
