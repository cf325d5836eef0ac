"""The ridge heads and weighted late fusion, fitted to a batch of shuffles.

The ridge fit, the calibration and the fusion weights are those of an ordinary run, with a leading axis of shuffles.
Arrays are shuffles x sessions, NaN where there is no estimate. Training sessions get leave-person-out estimates, and
the others the estimates of the fit on all training sessions.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trimodal.fusion.late import shrunk_weights
from trimodal.heads.ridge import RidgeSolver
from trimodal.learning.calibration import expected_value, fit_calibration
from trimodal.learning.learner import FEWEST_TRAINING_PEOPLE
from trimodal.stats.metrics import mean_of_defined
from trimodal.stats.permutation.data import Components, PermutationData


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
    """A cohort, with marks on the sessions whose labels may be used."""

    cohort: PermutationData
    train: np.ndarray

    def feature_sets(self, modality: str) -> list[Components]:
        """Those that enough training people have."""
        own = self.cohort.feature_sets.get(modality, ())
        return [components for components in own if self._people(components.present) >= FEWEST_TRAINING_PEOPLE]

    def head(self, components: Components) -> Head:
        train, test = (np.flatnonzero(components.present & marked) for marked in (self.train, ~self.train))
        return Head.of(components.features, train, test, self.cohort.people)

    def prediction_block(self, scores: Sequence[np.ndarray], truth: np.ndarray) -> np.ndarray:
        """A modality's calibrated estimate, from the scores of its heads."""
        each = [self._calibrated(one, truth) for one in scores]
        return each[0] if len(each) == 1 else self._calibrated(mean_of_defined(np.array(each)), truth)

    def fused(self, by_modality: Sequence[np.ndarray], truth: np.ndarray) -> np.ndarray:
        if len(by_modality) == 1:
            return by_modality[0]
        estimates = np.stack(np.broadcast_arrays(*by_modality), axis=-1)
        present = ~np.isnan(estimates[0])
        answered = present.any(axis=1)
        rows = self.train & answered
        weights = shrunk_weights(estimates[:, rows], truth[:, rows], self._people(rows))
        total = (np.where(present, estimates, 0) @ weights[..., None])[..., 0]
        return total / np.where(answered, weights @ present.T, np.nan)

    def _calibrated(self, scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
        rows = self.train & ~np.isnan(scores[0])
        labels = np.broadcast_to(truth, scores.shape)[:, rows]
        return expected_value(fit_calibration(scores[:, rows], labels, self.cohort.width, self._people(rows))(scores))

    def _people(self, marked: np.ndarray) -> int:
        return int(np.count_nonzero(np.bincount(self.cohort.people[marked & self.train])))


def correlation(estimates: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Along the last axis; zero where either is constant."""
    x, y = (values - values.mean(axis=-1, keepdims=True) for values in (estimates, truth))
    spread = np.sqrt((x * x).sum(axis=-1) * (y * y).sum(axis=-1))
    varies = (np.ptp(estimates, axis=-1) > 1e-12) & (spread > 0)
    return np.where(varies, (x * y).sum(axis=-1) / np.where(varies, spread, 1), 0)
