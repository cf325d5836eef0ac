"""Scores with the covariates balanced: what a system reaches where they no longer tell anything of the label."""

from dataclasses import replace

import numpy as np
from scipy.special import log_softmax

from trimodal.learning.target import outcomes_of
from trimodal.stats.bootstrap import PredictionArrays
from trimodal.stats.covariates import FURTHER_P, Terms, beta_p, further_terms, orthonormal, without

_LEAST_OVERLAP = 2.0
"""The sum of the overlap weights that each class needs, in people."""
_NEWTON_STEPS = 100


def balanced(arrays: PredictionArrays, terms: Terms) -> PredictionArrays | None:
    """Nothing is refitted, and no prediction feeds on this. None where the classes hardly overlap in the covariates."""
    design = np.hstack(list(terms.values()))
    for columns in further_terms(terms):
        fixed = np.column_stack([np.full(len(design), len(design) ** -0.5), orthonormal(design)])
        added, free = orthonormal(columns, fixed), arrays.people.max() + 1 - fixed.shape[1]
        lefts = (without(fixed, outcome) for outcome in outcomes_of(arrays.truth, arrays.unordered))
        explained = [((added.T @ left) ** 2).sum() / (left @ left) for left in lefts if left.any()]
        if explained and 0 < added.shape[1] < free and beta_p(max(explained), added.shape[1], free) < FURTHER_P:
            design = np.hstack([design, columns])
    return _partialled(arrays, design) if arrays.width == 1 else _weighted(arrays, orthonormal(design))


def _weighted(arrays: PredictionArrays, basis: np.ndarray) -> PredictionArrays | None:
    """By overlap weights (Li, Morgan and Zaslavsky 2018), scaled so that each class keeps its size."""
    classes = np.unique(arrays.truth, return_inverse=True)[1]
    if not classes.any():
        return None
    design = 10 * basis * np.sqrt(len(basis))  # so large that the penalty hardly acts
    inverse = 1 / propensities(design, classes).clip(1e-12)
    weights = inverse[np.arange(len(classes)), classes] / inverse.sum(axis=1)
    sessions_each = np.bincount(arrays.people)[arrays.people]
    if np.bincount(classes, weights / sessions_each).min() < _LEAST_OVERLAP:
        return None
    return replace(arrays, weights=weights * (np.bincount(classes) / np.bincount(classes, weights))[classes])


def propensities(design: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Rows x classes: the optimum of scikit-learn's `LogisticRegression`, whose import would be a tenth of a run."""
    members = classes[:, None] == np.arange(classes.max() + 1)
    terms, width = np.column_stack([np.ones(len(design)), design]), members.shape[1]
    # Two classes share one line there, so each of our two has twice its penalty. The intercepts have next to none.
    penalty = np.r_[1e-8, np.full(design.shape[1], 2.0 if width == 2 else 1.0)]

    def loss(lines: np.ndarray) -> float:
        return (penalty * lines**2).sum() / 2 - log_softmax(terms @ lines.T, axis=1)[members].sum()

    lines = np.zeros((width, len(penalty)))
    for _ in range(_NEWTON_STEPS):
        chances = np.exp(log_softmax(terms @ lines.T, axis=1))
        gradient = ((chances - members).T @ terms + penalty * lines).ravel()
        covariances = chances.T[:, None] * (np.eye(width)[..., None] - chances.T)
        curvature = np.block([[(terms.T * covariance) @ terms for covariance in row] for row in covariances])
        step = np.linalg.solve(curvature + np.diag(np.tile(penalty, width)), gradient).reshape(lines.shape)
        if gradient @ step.ravel() < 1e-10:
            break
        while loss(lines - step) > loss(lines):
            step /= 2
        lines -= step
    return chances


def _partialled(arrays: PredictionArrays, design: np.ndarray) -> PredictionArrays | None:
    """With what the covariates explain taken out of the scores and out of each system's predictions."""
    if 2 * orthonormal(design).shape[1] > arrays.people.max():
        return None
    bases: dict[bytes, np.ndarray] = {}

    def partialled(values: np.ndarray) -> np.ndarray:
        if not (known := ~np.isnan(values)).any():
            return values
        if (key := known.tobytes()) not in bases:
            bases[key] = orthonormal(design[known])
        basis, mean, left = bases[key], values[known].mean(), values.copy()
        errors = values[known] - mean - basis @ (basis.T @ values[known])
        left[known] = mean + errors * np.sqrt(len(basis) / max(len(basis) - basis.shape[1], 1))
        return left

    return replace(arrays, truth=partialled(arrays.truth), decided=np.apply_along_axis(partialled, -1, arrays.decided))
