"""Whether the whole system beats its own refits on shuffled labels.

The ridge fit, the calibration and the fusion weights are those of an ordinary run, with a leading axis of shuffles.
Arrays are shuffles x sessions, NaN where there is no estimate.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from trimodal.fusion.late import shrunk_weights
from trimodal.heads.ridge import RidgeSolver
from trimodal.learning.calibration import fit_calibration, signal_posterior
from trimodal.learning.learner import FEWEST_TRAINING_PEOPLE, Inner
from trimodal.stats.metrics import mean_of_defined
from trimodal.stats.permutation.data import Components, PermutationData
from trimodal.stats.shuffling import Exchange, Permuted, permutation_test, strata_of

_MOST_FOLDS = 10
Fold = tuple[np.ndarray, np.ndarray]
"""The estimates and the truth of a fold's test sessions, both shuffles x sessions."""


@dataclass(frozen=True, eq=False)
class Head:
    """All of a ridge head that does not depend on the labels."""

    solver: RidgeSolver
    train: np.ndarray
    test: np.ndarray
    test_features: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, train: np.ndarray, test: np.ndarray, people: np.ndarray) -> "Head":
        return cls(RidgeSolver(features[train], people[train]), train, test, features[test])

    def scores(self, truth: np.ndarray) -> np.ndarray:
        weights, out_of_fold = self.solver.fit(truth[:, self.train].T)
        scores = np.full(truth.shape, np.nan)
        scores[:, self.train], scores[:, self.test] = out_of_fold.T, (self.test_features @ weights).T
        return scores


@dataclass(frozen=True, eq=False)
class Training:
    """The data, with marks on the sessions whose labels may be used."""

    data: PermutationData
    train: np.ndarray

    def feature_sets(self, modality: str) -> list[Components]:
        """Those that enough training people have."""
        own = self.data.feature_sets.get(modality, ())
        return [components for components in own if self._people(components.present) >= FEWEST_TRAINING_PEOPLE]

    def head(self, components: Components) -> Head:
        train, test = (np.flatnonzero(components.present & marked) for marked in (self.train, ~self.train))
        return Head.of(components.features, train, test, self.data.people)

    def estimate(self, scores: Sequence[np.ndarray], truth: np.ndarray) -> np.ndarray:
        """A modality's calibrated estimate, from the scores of its heads."""
        each = [self._calibrated(one, truth) for one in scores]
        return each[0] if len(each) == 1 else self._calibrated(self.fused(each, truth, screened=True), truth)

    def fused(self, inputs: Sequence[np.ndarray], truth: np.ndarray, screened: bool = False) -> np.ndarray:
        """The rule `weighted`, with fitted or screened weights."""
        if len(inputs) == 1:
            return inputs[0]
        estimates = np.stack(np.broadcast_arrays(*inputs), axis=-1)
        present = ~np.isnan(estimates[0])
        answered = present.any(axis=1)
        rows = self.train & answered
        weights = shrunk_weights(estimates[:, rows], truth[:, rows], self._people(rows))
        if screened:
            weights = weights * np.column_stack([self._signal_probability(one, truth) for one in inputs])
        total = (np.where(present, estimates, 0) @ weights[..., None])[..., 0]
        return total / np.where(answered, weights @ present.T, np.nan)

    def _signal_probability(self, estimates: np.ndarray, truth: np.ndarray) -> np.ndarray:
        rows = self.train & ~np.isnan(estimates[0])
        return signal_posterior(correlation(estimates[:, rows], truth[:, rows]), self._people(rows))[0]

    def _calibrated(self, scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
        rows = self.train & ~np.isnan(scores[0])
        labels = np.broadcast_to(truth, scores.shape)[:, rows]
        calibration = fit_calibration(scores[:, rows], labels, self.data.width, self._people(rows))
        # Moved to the mean of all training people, so that who has the modality tells nothing.
        shift = truth[:, self.train].mean(axis=1, keepdims=True) - labels.mean(axis=1, keepdims=True)
        return calibration.expected(scores) + shift

    def _people(self, marked: np.ndarray) -> int:
        return int(np.count_nonzero(np.bincount(self.data.people[marked & self.train])))


def correlation(estimates: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Along the last axis; zero where either is constant."""
    x, y = (values - values.mean(axis=-1, keepdims=True) for values in (estimates, truth))
    spread = np.sqrt((x * x).sum(axis=-1) * (y * y).sum(axis=-1))
    varies = (np.ptp(estimates, axis=-1) > 1e-12) & (spread > 0)
    return np.where(varies, (x * y).sum(axis=-1) / np.where(varies, spread, 1), 0)


def label_metric(width: int) -> str:
    return "auc" if width == 2 else "pearson"


def label_statistic(data: PermutationData, modalities: Sequence[str]) -> Callable[[np.ndarray], np.ndarray]:
    """For each shuffle of the labels, the score of the refitted system. Sessions are compared within folds only.

    For categories it is the mean score of a system for each against the rest.
    """
    folds = []
    for train, test in _few_folds(data):
        training = Training(data, train)
        feature_sets = [found for modality in modalities if (found := training.feature_sets(modality))]
        scored = test & np.any([components.present for each in feature_sets for components in each], axis=0)
        if scored.any():
            folds.append(
                (training, [[training.head(components) for components in each] for each in feature_sets], scored)
            )

    def refit(truth: np.ndarray) -> np.ndarray:
        tested = []
        for training, heads, scored in folds:
            estimates = [training.estimate([head.scores(truth) for head in each], truth) for each in heads]
            tested.append((training.fused(estimates, truth)[:, scored], truth[:, scored]))
        if not tested:
            return np.full(len(truth), np.nan)
        return (_auc if data.width == 2 else _pearson)(tested)

    return lambda shuffles: mean_of_defined(np.array([refit(outcome[shuffles]) for outcome in data.outcomes]))


def label_test(
    data: PermutationData, modalities: Sequence[str], permutations: int, rng: np.random.Generator
) -> Permuted:
    """Labels move between people who have the same feature sets, and never out of a single held-out partition."""
    held_out = data.folds[0][1] & (len(data.folds) == 1)
    strata = strata_of(held_out, *(one.present for own in data.feature_sets.values() for one in own))
    statistic, firsts = label_statistic(data, modalities), np.unique(data.people, return_index=True)[1]
    if (data.truth != data.truth[firsts][data.people]).any():
        return permutation_test(
            statistic, Exchange.of(data.people, strata, data.truth), permutations, rng, stop_early=False
        )
    # With one label a person, people can exchange labels however many sessions they have.
    exchange = Exchange.of(data.people[firsts], strata[firsts], data.truth[firsts])
    return permutation_test(
        lambda donors: statistic(firsts[donors][:, data.people]), exchange, permutations, rng, stop_early=False
    )


def _few_folds(data: PermutationData) -> Sequence[tuple[np.ndarray, np.ndarray]]:
    """Very many folds, as when one person is left out, are replaced by five."""
    if len(data.folds) <= _MOST_FOLDS:
        return data.folds
    tests = [np.isin(np.arange(len(data.truth)), test) for _, test in Inner(data.people, data.truth).folds]
    return [(~test, test) for test in tests]


def _auc(folds: Sequence[Fold]) -> np.ndarray:
    right, pairs = np.zeros((2, len(folds[0][0])))
    for estimates, truth in folds:
        positives, sessions, levels = truth.sum(axis=1), truth.shape[1], estimates.round(12)
        # Stable sorts in both directions break ties in opposite ways, so their mean gives each tie its middle rank.
        up, down = (np.take_along_axis(truth, np.argsort(sign * levels, kind="stable"), axis=1) for sign in (1, -1))
        right += (up + down[:, ::-1]) @ np.arange(sessions) / 2 - positives * (positives - 1) / 2
        pairs += positives * (sessions - positives)
    return right / np.where(pairs > 0, pairs, np.nan)


def _pearson(folds: Sequence[Fold]) -> np.ndarray:
    centred = [[values - mean_of_defined(values, axis=1)[:, None] for values in fold] for fold in folds]
    return correlation(*(np.hstack(side) for side in zip(*centred, strict=True)))
