"""Predictions as arrays, the resamples of participants that all their intervals share, and those intervals."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import chdtri, ndtr, ndtri, stdtrit

from trimodal.cross_validation.folds import COUNTED_AS
from trimodal.errors import UserError
from trimodal.learning.target import Kind
from trimodal.names import OBSERVED
from trimodal.significance import ALPHA
from trimodal.stats.metrics import FEWEST_IN_A_FOLD, Measures, Scored, mean_of_defined, measure

Z = float(ndtri(1 - ALPHA / 2))
_CELLS_AT_ONCE = 2**21
_MEANS_OVER_CLASSES = ("macro_f1", "auc", "balanced_accuracy")
_FEWEST_TO_RESAMPLE = 12
"""Three positives fall short of it, however many negatives there are."""

Statistic = Callable[[Scored, np.ndarray], Measures]


@dataclass(frozen=True, eq=False)
class Estimate:
    """One figure for each of some systems. The first axis of every array is the system."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    draws: np.ndarray
    tail: float
    """The proportion of the draws that is left out at each end."""

    @classmethod
    def of(cls, value: np.ndarray, draws: np.ndarray, tail: float) -> "Estimate":
        """With the percentile interval of the draws that are defined."""
        ranked = np.sort(draws, axis=1)
        last = np.maximum((~np.isnan(draws)).sum(axis=1) - 1, 0)
        outside, systems = (last * tail).astype(int), np.arange(len(draws))
        low, high = ranked[systems, outside], ranked[systems, last - outside]
        return cls(value, np.minimum(low, value), np.maximum(high, value), draws, tail)

    def combined(self, coefficients: np.ndarray) -> "Estimate":
        """Paired sums and differences of the systems: one for each row of `coefficients`."""
        return Estimate.of(coefficients @ self.value, coefficients @ self.draws, self.tail)

    def at_least_wilson(self, trials: np.ndarray) -> "Estimate":
        """For a proportion. Near 0 or 1 the draws barely vary, and their interval alone is too narrow."""
        return self._at_least(*wilson(self.value, trials))

    def at_least_fisher(self, people: np.ndarray) -> "Estimate":
        """For a correlation, whose percentile interval is too narrow in small cohorts."""
        centre, reach = np.arctanh(np.clip(self.value, -1 + 1e-12, 1 - 1e-12)), Z / np.sqrt(np.maximum(people - 3, 1))
        return self._at_least(np.tanh(centre - reach), np.tanh(centre + reach))

    def at_least_chi_squared(self, people: np.ndarray) -> "Estimate":
        """For a root mean square. A small cohort often lacks the rare large errors, and so do all its resamples."""
        low, high = (self.value * np.sqrt(people / chdtri(people, tail)) for tail in (ALPHA / 2, 1 - ALPHA / 2))
        return self._at_least(low, high)

    def _at_least(self, low: np.ndarray, high: np.ndarray) -> "Estimate":
        return replace(self, low=np.fmin(self.low, low), high=np.fmax(self.high, high))

    def proportion_up_to(self, limit: float) -> np.ndarray:
        """The proportion of the draws at or below `limit`, counting one more: a one-sided bootstrap p-value."""
        return (1 + (self.draws <= limit + 1e-12).sum(axis=1)) / (1 + (~np.isnan(self.draws)).sum(axis=1))

    def row(self, system: int = 0) -> tuple[float, float, float]:
        return float(self.value[system]), float(self.low[system]), float(self.high[system])


def wilson(proportion: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's score interval."""
    with np.errstate(invalid="ignore", divide="ignore"):
        pull = Z**2 / trials
        centre, reach = proportion + pull / 2, np.sqrt(pull * proportion * (1 - proportion) + pull**2 / 4)
        low, high = (centre - reach) / (1 + pull), (centre + reach) / (1 + pull)
        return np.clip(low, 0, proportion), np.clip(high, proportion, 1)


@dataclass(frozen=True, eq=False)
class PredictionArrays:
    """Labelled sessions, and for each system and condition (a series) its predictions in each repeat."""

    series: Sequence[tuple[str, str]]
    sessions: pd.DataFrame
    """`participant` and `session`."""
    people: np.ndarray
    """For each session, a number for its participant. People who share a recording have one number."""
    truth: np.ndarray
    folds: np.ndarray
    """Repeats x sessions; -1 where a repeat does not test a session."""
    decided: np.ndarray
    """Series x repeats x sessions; NaN where a session does not count."""
    probabilities: np.ndarray | None
    threshold: np.ndarray
    quality: np.ndarray
    counts: np.ndarray
    """Repeats x people x draws: how often a draw holds a person."""
    weights: np.ndarray
    """How much each session counts: one, unless the covariates are balanced."""
    unordered: bool = False
    """Whether the classes are categories."""

    @classmethod
    def of(cls, predictions: pd.DataFrame, kind: Kind, draws: int = 2000, seed: int = 0) -> "PredictionArrays":
        labelled = predictions["label"].notna()
        table = predictions if labelled.all() else predictions[labelled]
        which, series = _codes(table, ["system", "condition"], sort=False)
        session, sessions = _codes(table, ["participant", "session"], sort=True)
        repeat, repeats = pd.factorize(table["repeat"], sort=True)
        fold = pd.factorize(table["fold"], sort=True)[0]
        shape = (len(series), len(repeats), len(sessions))

        def spread(values: np.ndarray) -> np.ndarray:
            wide = np.full(shape + values.shape[1:], np.nan)
            wide[which, repeat, session] = values
            return wide

        labels, decided, probabilities = as_arrays(table, kind)
        truth, folds = np.zeros(len(sessions)), np.full(shape[1:], -1)
        truth[session], folds[repeat, session] = labels, fold
        if (~np.isnan(spread(labels))).sum() < len(table):
            raise UserError("The predictions hold a session twice for one system, condition and repeat. Keep one.")
        if (truth[session] != labels).any() or (folds[repeat, session] != fold).any():
            raise UserError("The systems differ in a session's label or fold. Give all the same labels and folds.")
        people = pd.factorize(_counted_as(sessions["participant"], table))[0]
        threshold, quality = (
            spread(table[name].to_numpy(dtype=float)) if name in table else np.broadcast_to(np.nan, shape)
            for name in ("threshold", "quality")
        )
        return cls(
            list(series.itertuples(index=False, name=None)),
            sessions,
            people,
            truth,
            folds,
            spread(decided),
            None if probabilities is None else spread(probabilities),
            threshold,
            quality,
            _resampled(people, folds >= 0, draws, seed),
            np.ones(len(sessions)),
            kind == "categories",
        )

    @property
    def width(self) -> int:
        """The number of classes; 1 for a score."""
        return 1 if self.probabilities is None else self.probabilities.shape[-1]

    @property
    def counted(self) -> np.ndarray:
        return ~np.isnan(self.decided)

    @property
    def has_probabilities(self) -> bool:
        """Whether every decision comes with them. Another tool's predictions may be classes alone."""
        return self.probabilities is not None and not np.isnan(self.probabilities[self.counted]).any()

    @property
    def systems(self) -> list[str]:
        return [system for system, condition in self.series if condition == OBSERVED]

    def take(self, series: Sequence[int]) -> "PredictionArrays":
        rows = list(series)
        return replace(
            self,
            series=[self.series[row] for row in rows],
            decided=self.decided[rows],
            probabilities=None if self.probabilities is None else self.probabilities[rows],
            threshold=self.threshold[rows],
            quality=self.quality[rows],
        )

    def observed(self, *systems: str) -> "PredictionArrays":
        return self.take([self.series.index((system, OBSERVED)) for system in systems])

    def keeping(self, kept: np.ndarray) -> "PredictionArrays":
        return replace(self, decided=np.where(kept, self.decided, np.nan))

    def paired(self) -> "PredictionArrays":
        """Only the sessions that every series answered."""
        return self.keeping(np.logical_and.reduce(self.counted))

    def people_in(self, marked: np.ndarray) -> np.ndarray:
        """For each row of marks on the sessions, how many people have a marked one."""
        return np.array([np.count_nonzero(np.bincount(self.people[row])) for row in marked], dtype=int)

    @property
    def n(self) -> np.ndarray:
        return self.people_in(np.logical_or.reduce(self.counted, axis=1))

    def per_repeat(self, marked: np.ndarray | bool = True) -> np.ndarray:
        """For each series, the mean number of counted sessions that are marked."""
        return (self.counted & marked).sum(axis=2).mean(axis=1)

    def effective_people(self, marked: np.ndarray | bool = True) -> np.ndarray:
        """For each series, Kish's number of equally weighted people behind the counted sessions that are marked."""
        order = np.argsort(self.people, kind="stable")
        firsts = np.flatnonzero(np.diff(self.people[order], prepend=-1))
        each = np.add.reduceat(((self.counted & marked) * self.weights)[..., order], firsts, axis=2)
        return (each.sum(axis=2) ** 2 / np.maximum((each**2).sum(axis=2), 1e-300)).mean(axis=1)

    def scored(self) -> Iterator[Scored]:
        for repeat, folds in enumerate(self.folds):
            probabilities = None if self.probabilities is None else self.probabilities[:, repeat]
            yield Scored(self.truth, self.decided[:, repeat], probabilities, folds, self.unordered)

    def estimate(self, statistic: Statistic) -> dict[str, Estimate]:
        """A value is pooled over a repeat, then averaged over repeats. The draws of all repeats are pooled."""
        whole, drawn, size = [], [], max(_CELLS_AT_ONCE // len(self.truth), 2)
        for scored, counts in zip(self.scored(), self.counts, strict=True):
            for start in range(0, counts.shape[1], size):
                with np.errstate(invalid="ignore", divide="ignore"):
                    found = statistic(scored, counts[self.people, start : start + size] * self.weights[:, None])
                if start == 0:
                    whole.append({name: values[:, 0] for name, values in found.items()})
                drawn.append({name: values[:, int(start == 0) :] for name, values in found.items()})
        # Resamples of a small cohort vary too little, so the percentiles are moved out as Student's t would move them.
        people = max(self.n.max(), 2)
        tail = float(ndtr(np.sqrt(people / (people - 1)) * stdtrit(people - 1, ALPHA / 2)))
        values = {name: mean_of_defined(np.array([one[name] for one in whole])) for name in whole[0]}
        return {name: Estimate.of(values[name], np.hstack([one[name] for one in drawn]), tail) for name in values}

    def metrics(self) -> dict[str, Estimate]:
        """Every interval counts people, however many sessions they have."""
        found, people = self.estimate(measure), self.effective_people()
        if self.width == 1:
            folds = len(np.unique(self.folds[0][self.folds[0] >= 0]))
            # Each further fold is centred and scaled by itself, which takes two degrees of freedom.
            within_folds = np.where(people >= FEWEST_IN_A_FOLD * folds, people - 2 * (folds - 1), people)
            return found | {
                "rmse": found["rmse"].at_least_chi_squared(np.maximum(people, 1)),
                "pearson": found["pearson"].at_least_fisher(within_folds),
                "ccc": found["ccc"].at_least_fisher(people),
            }
        by_class = np.array([self.effective_people(self.truth == index) for index in range(self.width)])
        # A mean over classes is as uncertain as so many people in classes of equal size.
        inverse = np.divide(1, by_class, out=np.zeros_like(by_class), where=by_class > 0).sum(axis=0)
        even = np.minimum(people, (by_class > 0).sum(axis=0) ** 2 / np.maximum(inverse, 1e-300))
        few, smallest = even < _FEWEST_TO_RESAMPLE, np.where(by_class > 0, by_class, people).min(axis=0)
        trials = dict.fromkeys(_MEANS_OVER_CLASSES, np.where(few, smallest, even)) | {
            "accuracy": people,
            "sensitivity": by_class[1],
            "specificity": by_class[0],
            "precision": self.effective_people(self.decided == 1),
            "f1_positive": self.effective_people((self.truth == 1) | (self.decided == 1)),
            "f1_negative": self.effective_people((self.truth == 0) | (self.decided == 0)),
        }
        for name in _MEANS_OVER_CLASSES:  # without draws, a difference gets no interval
            found[name].draws[few] = np.nan
        return {name: one.at_least_wilson(trials[name]) if name in trials else one for name, one in found.items()}

    def by_fold(self) -> Measures:
        """Each metric, series x folds, one repeat after another."""
        with np.errstate(invalid="ignore", divide="ignore"):
            found = [
                measure(scored, (scored.folds[:, None] == np.unique(scored.folds[scored.folds >= 0])).astype(float))
                for scored in self.scored()
            ]
        return {name: np.hstack([one[name] for one in found]) for name in found[0]}


def as_arrays(table: pd.DataFrame, kind: Kind) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Truth, decisions and class probabilities. Classes are indices, in the order of the `probability_` columns."""
    if kind in ("ordered", "categories"):
        names = [column.removeprefix("probability_") for column in table if column.startswith("probability_")]
        numeric = pd.api.types.is_numeric_dtype(table["label"])
        index = {float(name) if numeric else name: position for position, name in enumerate(names)}
        truth, decided = (table[column].map(index).to_numpy(dtype=float) for column in ("label", "prediction"))
        return truth, decided, table[[f"probability_{name}" for name in names]].to_numpy(dtype=float)
    truth, decided, positive = (
        table[column].to_numpy(dtype=float) for column in ("label", "prediction", "probability")
    )
    return truth, decided, np.column_stack([1 - positive, positive]) if kind == "binary" else None


def _counted_as(participants: pd.Series, table: pd.DataFrame) -> pd.Series:
    if COUNTED_AS not in table:
        return participants
    return participants.map(table.groupby("participant")[COUNTED_AS].first()).fillna(participants)


def _codes(table: pd.DataFrame, pair: list[str], sort: bool) -> tuple[np.ndarray, pd.DataFrame]:
    """A number for each row's pair of values, and the pairs."""
    (first, firsts), (second, seconds) = (pd.factorize(table[column], sort=sort) for column in pair)
    codes, pairs = pd.factorize(first * len(seconds) + second, sort=sort)
    columns = firsts[pairs // max(len(seconds), 1)], seconds[pairs % max(len(seconds), 1)]
    return codes, pd.DataFrame(dict(zip(pair, columns, strict=True)))


def _resampled(people: np.ndarray, tested: np.ndarray, draws: int, seed: int) -> np.ndarray:
    """Each repeat's part of the draws, among the people whom it tests, after one that holds everybody once."""
    each = -(-draws // max(len(tested), 1))
    counts = np.zeros((len(tested), people.max(initial=-1) + 1, 1 + each), dtype=np.uint8)
    counts[..., 0] = 1
    for repeat, marked in enumerate(tested):
        among, rng = np.unique(people[marked]), np.random.default_rng([seed, repeat])
        size = max(_CELLS_AT_ONCE // len(among), 1)
        for start in range(0, each, size):
            count = min(size, each - start)
            picks = rng.integers(len(among), size=(len(among), count)) * count + np.arange(count)
            drawn = np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape)
            counts[repeat, among, 1 + start : 1 + start + count] = drawn
    return counts
