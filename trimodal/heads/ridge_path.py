"""Ridge regression for every penalty, with exact leave-one-person-out scores, from one eigendecomposition."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trimodal.learning.calibration import normalised
from trimodal.learning.sparse import Matrix, gram

PENALTIES = 4.0 ** np.arange(-4, 4)
"""In units of the Gram matrix's mean diagonal."""
LOG_PRIOR = np.minimum(np.log(PENALTIES), 0) * 1.5
"""Small cohorts do best with a penalty of 1 or more, so a smaller one has to earn its weight."""
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class RidgePath:
    """The spectrum of centred features, rows x rank, with eigenvalues in units of the Gram matrix's mean diagonal."""

    vectors: np.ndarray
    eigenvalues: np.ndarray
    unit: float
    groups: np.ndarray

    @classmethod
    def of(cls, centred: Matrix, groups: np.ndarray) -> "RidgePath":
        """Decomposes the smaller of the two Gram matrices."""
        dual = len(centred) <= centred.shape[1]
        products = gram(centred if dual else centred.T)
        unit = float(np.trace(products)) / len(centred) or 1.0
        products /= unit
        eigenvalues, vectors = np.linalg.eigh(products)
        kept = eigenvalues > 1e-9
        eigenvalues, vectors = eigenvalues[kept], vectors[:, kept]
        return cls(vectors if dual else centred @ (vectors / np.sqrt(eigenvalues * unit)), eigenvalues, unit, groups)

    def solve(self, truth: np.ndarray, joint: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """For `truth`, rows x targets: the dual coefficients and the leave-person-out scores, both of that shape.

        Each penalty's scores are brought to unit spread and averaged, weighted by how they correlate with the truth of
        the people left out: squared error would punish a large penalty for a scale that calibration fixes. A score is
        a prediction less the mean of those who were left in, which on its own would run against the truth.
        `joint` targets are the contrasts of categories. They share the penalties' weights and one scale.
        """
        centred = truth - truth.mean(axis=0)
        loadings = self.vectors.T @ centred
        errors, others_mean = self.leave_out_errors(centred, loadings), np.empty_like(centred)
        for members, _ in self._people:
            others_mean[members] = -centred[members].sum(axis=1, keepdims=True) / (len(truth) - members.shape[1])
        people = sum(len(members) for members, _ in self._people)
        each = np.subtract(centred - others_mean, errors, out=errors)
        size = centred.std(axis=0)[:, None]
        spread = np.sqrt(np.maximum(np.einsum("prt,prt->tp", each, each) / len(truth) - each.mean(axis=1).T ** 2, 0))
        covariance = np.einsum("prt,rt->tp", each, centred) / len(truth)
        if joint:
            people *= max(int(np.count_nonzero(size)) - 1, 1)
            size, spread = (np.linalg.norm(one, axis=0, keepdims=True) for one in (size, spread))
            covariance = np.broadcast_to(covariance.sum(axis=0), covariance.shape)
        scale = 1 / np.where(spread > _ROUNDING * size + 1e-300, spread, np.inf)
        correlation = covariance * scale / np.where(size > 0, size, 1)
        evidence = LOG_PRIOR - people / 2 * np.log1p(-(np.clip(correlation, 0, 1 - 1e-9) ** 2))
        weights = normalised(np.exp(evidence - evidence.max(axis=1, keepdims=True))) * scale
        scores = np.einsum("tp,prt->rt", weights, each)
        inverse = (weights @ (self._shrinkage / self.eigenvalues)).T
        return self.vectors @ (inverse * loadings) / self.unit, scores

    def leave_out_errors(self, centred: np.ndarray, loadings: np.ndarray) -> np.ndarray:
        """Penalties x rows x targets: the truth less its prediction by a fit without the row's person."""
        shrunk = (self._shrinkage.T[..., None] * loadings[:, None]).reshape(
            len(loadings), len(PENALTIES) * centred.shape[1]
        )
        fitted = (self.vectors @ shrunk).reshape(len(centred), len(PENALTIES), -1).swapaxes(0, 1)
        errors = np.subtract(centred, fitted, out=fitted)
        alone = np.ones((len(PENALTIES), len(centred), 1))
        for members, inflation in self._people:
            if members.shape[1] == 1:
                alone[:, members] = inflation
            else:
                errors[:, members] = inflation @ errors[:, members]
        return np.multiply(errors, alone, out=errors)

    @cached_property
    def _shrinkage(self) -> np.ndarray:
        return self.eigenvalues / (self.eigenvalues + PENALTIES[:, None])

    @cached_property
    def _people(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For people with equally many rows: those rows, and what turns their residuals into leave-out errors."""
        found = []
        for members in rows_by_person(self.groups):
            size = members.shape[1]
            own = self.vectors[members]
            if size == 1:
                inflation = 1 / (1 - 1 / len(self.groups) - self._shrinkage @ (own[:, 0] ** 2).T)[..., None, None]
            else:
                hat = np.stack([(own * shrinkage) @ own.transpose(0, 2, 1) for shrinkage in self._shrinkage])
                inflation = np.linalg.inv(np.eye(size) - 1 / len(self.groups) - hat)
            found.append((members, inflation))
        return found


def rows_by_person(groups: np.ndarray) -> list[np.ndarray]:
    """For each number of rows that a person has, an array of people x their rows."""
    order = np.argsort(groups, kind="stable")
    _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    return [order[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)]
