"""Whether a modality carries information about the label that some others lack: a score test by sign flips.

The statistic is large where people whose labels deviate alike also have residual features that are alike. Its null
distribution comes from giving each person's deviation a random sign, which needs no two people to be exchangeable.
Each category is tested against the rest, and the largest statistic counts, under the same flips.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import sparse

from trimodal.learning.sparse import dense
from trimodal.stats.covariates import Terms, further_terms, without
from trimodal.stats.increments import IncrementTest
from trimodal.stats.permutation.data import MOST_COMPONENTS, Components, PermutationData
from trimodal.stats.permutation.residuals import Residuals, principal, residuals

_PENALTIES, _POWERS = np.array([8.0, 8.0, 0.5]), np.array([3, 1, 1])
"""Three weightings of the components: on the largest few, by their sizes, and nearly even. A weight is ridge's
shrinkage factor, with the penalty in units of the mean squared length, raised to the power."""
_INTERACTING = 8
"""Leading components of two feature sets whose products are tested."""
_FEWEST_PEOPLE, _FEWEST_EFFECTIVE = 8, 4
_CELLS_AT_ONCE = 2**21
_NOBODY = "too few people have both it and what it is compared with"
_NO_VARIATION = "the label varies among too few people who are otherwise alike"


@dataclass(frozen=True, eq=False)
class _Score:
    """Quadratic forms in the label's residuals, for one feature set at one level: between or within people."""

    label: np.ndarray
    people: np.ndarray
    fixed: np.ndarray
    basis: np.ndarray
    weights: np.ndarray
    """Columns of the basis x weightings."""
    typical: np.ndarray
    """For each weighting, what the form would be if the features were the same in every direction."""

    @classmethod
    def of(cls, left: Residuals, people: np.ndarray) -> "_Score":
        """Less what the features' variance along each direction that was adjusted would give by itself."""
        vectors, squares = principal(left.features)
        free = len(people) - left.fixed.shape[1]
        weights = squares[:, None] / (squares[:, None] + _PENALTIES * squares.sum() / len(people))
        weights **= _POWERS
        along = (left.shrunk.T @ vectors) ** 2 @ weights
        elsewhere = (weights.sum(axis=0) - along.sum(axis=0)) / max(free - len(along), 1)
        basis = np.hstack([vectors, left.shrunk, left.fixed])
        stacked = np.vstack([weights, elsewhere - along, np.tile(elsewhere, (left.fixed.shape[1], 1))])
        typical = (weights.sum(axis=0) / free - elsewhere) * (left.label @ left.label)
        return cls(left.label, people, left.fixed, basis, stacked, typical)

    def everyone(self, signs: np.ndarray) -> np.ndarray:
        """Flips x weightings, over all pairs of people. The cube root makes a sum of squares nearly normal."""
        flipped = without(self.fixed, (signs[:, self.people] * self.label).T)
        flipped *= np.linalg.norm(self.label) / np.maximum(np.linalg.norm(flipped, axis=0), 1e-300)
        return np.cbrt(np.maximum((flipped.T @ self.basis) ** 2 @ self.weights + self.typical, 0))

    def transferred(self, signs: np.ndarray, folds: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        """Flips x weightings: how far each fold's test people follow the direction that its training people give."""
        contributions = np.zeros((len(self.label), len(_PENALTIES)))
        for train, test in folds:
            train, test = train[self.people], test[self.people]
            direction = (self.label[train] @ self.basis[train])[:, None] * self.weights
            contributions[test] = self.label[test, None] * (self.basis[test] @ direction)
        return signs[:, self.people] @ contributions


def increment_test(
    data: PermutationData,
    modality: str,
    baseline: Sequence[str],
    terms: Terms,
    permutations: int,
    rng: np.random.Generator,
) -> IncrementTest:
    """The plain test allows for the covariates in `terms` alone, and the residual test for the baseline too."""
    others = [one for name in baseline for one in data.feature_sets.get(name, ())]
    compared = np.any([one.present for one in others], axis=0) if others else np.True_
    own = [(one, np.flatnonzero(one.present & compared)) for one in data.feature_sets.get(modality, ())]
    own = [(one, rows) for one, rows in own if len(np.unique(data.people[rows])) >= _FEWEST_PEOPLE]
    if not own or (baseline and not others):
        return IncrementTest(reason=_NOBODY)
    p_values = []
    for adjusting in [[], others] if others else [[]]:
        scores = [score for one, rows in own for score in _scores(data, one, rows, terms, others, adjusting)]
        if not scores:
            return IncrementTest(reason=_NO_VARIATION)
        p_values.append(_p_value(scores, data, permutations, rng))
    return IncrementTest(p_values[0], p_values[-1])


def _scores(
    data: PermutationData,
    own: Components,
    rows: np.ndarray,
    terms: Terms,
    others: Sequence[Components],
    adjusting: Sequence[Components],
) -> Iterator[_Score]:
    # Who has which feature set is a covariate, so that being absent is never mistaken for content.
    covariates = [*terms.values(), *(one.present[:, None] * 1.0 for one in others if not one.present[rows].all())]
    covariates = [columns[rows] for columns in covariates]
    further = [columns[rows] for columns in further_terms(terms)]
    single = np.hstack([own.features[rows, :0], *(dense(one.columns[rows]) for one in adjusting)])
    sources = [source[rows] for one in adjusting for source in (one.features, one.curved)]
    if len(adjusting) > 1:
        sources.append(np.hstack([one.features[rows] for one in adjusting]))
    tested = [dense((own.columns if own.columns.shape[1] <= MOST_COMPONENTS else own.features)[rows])]
    for partner in others if data.interactions else ():
        products = own.features[rows, :_INTERACTING, None] * partner.features[rows, None, :_INTERACTING]
        tested.append(products.reshape(len(rows), -1))
    for (matrix, people), outcome in product(_levels(data.people[rows]), data.outcomes):
        if not _varies(matrix @ (outcome[rows] - outcome[rows].mean()), people, data):
            continue
        for features in tested:
            left = residuals(matrix.dot, outcome[rows], features, covariates, further, single, sources)
            if len(people) - left.fixed.shape[1] >= _FEWEST_PEOPLE - 1 and _varies(left.label, people, data):
                yield _Score.of(left, people)


def _levels(people: np.ndarray) -> Iterator[tuple[sparse.csr_array, np.ndarray]]:
    """What turns sessions into people's means, and into Helmert's contrasts within people; and each row's person."""
    persons, position, counts = np.unique(people, return_inverse=True, return_counts=True)
    yield sparse.csr_array((1 / counts[position], (position, np.arange(len(people))))), persons
    if counts.max() > 1:
        from scipy.linalg import helmert

        contrasts = sparse.block_diag([sparse.coo_array(helmert(count)) for count in counts], "csr")
        yield contrasts[:, np.argsort(np.argsort(people, kind="stable"))], persons.repeat(counts - 1)


def _varies(deviations: np.ndarray, people: np.ndarray, data: PermutationData) -> bool:
    """Whether the label deviates in enough of the people whose signs are flipped."""
    squares = np.bincount(people, deviations**2, data.people.max() + 1)
    if data.transfer:
        squares *= np.any([test for _, test in data.transfer], axis=0)
    deviating = np.count_nonzero(squares > 1e-12 * data.truth.var())
    return bool(deviating >= _FEWEST_PEOPLE and squares.sum() ** 2 >= _FEWEST_EFFECTIVE * (squares @ squares))


def _p_value(scores: Sequence[_Score], data: PermutationData, permutations: int, rng: np.random.Generator) -> float:
    """Of the largest standardised statistic, so that a useless feature set does not dilute a good one."""
    signs = rng.integers(2, size=(permutations + 1, data.people.max() + 1), dtype=np.int8) * 2 - 1
    signs[0] = 1
    columns = []
    for score in scores:
        parts = np.array_split(signs, len(signs) * len(score.label) // _CELLS_AT_ONCE + 1)
        columns.append(
            np.vstack([score.transferred(p, data.transfer) if data.transfer else score.everyone(p) for p in parts])
        )
    statistics = np.hstack(columns)
    if len(data.transfer) > 1:  # each pair of folds counts twice, once as each trains the other
        statistics[0] /= 2
    spread = statistics.std(axis=0)
    largest = ((statistics - statistics.mean(axis=0)) / np.where(spread > 1e-9, spread, np.inf)).max(axis=1)
    return float((largest >= largest[0] - 1e-9).mean())
