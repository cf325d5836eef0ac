"""Whether a prediction follows something other than the label."""

import numpy as np
import pandas as pd

from trimodal.learning.target import by_occurrence
from trimodal.significance import ALPHA, holm
from trimodal.stats.bootstrap import PredictionArrays
from trimodal.stats.clinical import estimates_of
from trimodal.stats.covariates import as_columns
from trimodal.stats.metrics import mean_of_defined
from trimodal.stats.shuffling import Exchange, permutation_test, strata_of


def confounder_rows(arrays: PredictionArrays, covariates: pd.DataFrame, permutations: int, seed: int) -> list[tuple]:
    estimates, truth = mean_of_defined(estimates_of(arrays)[0]), arrays.truth
    answered = ~np.isnan(estimates)
    if arrays.unordered and arrays.probabilities is not None:
        counted = arrays.counted[0, ..., None]
        estimates, truth = mean_of_defined(np.where(counted, arrays.probabilities[0], np.nan)), by_occurrence(truth)
    found = {}
    for position, name in enumerate(covariates):
        rows = np.flatnonzero(covariates[name].notna() & answered)
        if (column := covariates[name].iloc[rows]).nunique() > 1:
            rng = np.random.default_rng([seed, position])
            people = arrays.people[rows]
            test = partial_confounder_test(
                estimates[rows], column, truth[rows], people, arrays.width > 1, permutations, rng
            )
            found[name] = (*test, len(np.unique(people)))
    adjusted = holm(np.array([p_value for _, p_value, _ in found.values()]))
    return [
        (name, r2, p_value, p_holm, people, bool(p_holm <= ALPHA))
        for (name, (r2, p_value, people)), p_holm in zip(found.items(), adjusted, strict=True)
    ]


def partial_confounder_test(
    estimates: np.ndarray,
    covariate: pd.Series,
    truth: np.ndarray,
    people: np.ndarray,
    classes: bool,
    permutations: int,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """The covariate's part of the estimates' variance given the label, and its p-value (Spisak 2022).

    The covariate is shuffled within each class; for a score, within bands of it, once its trend is taken out.
    For categories the estimates have a column each, and their variances are summed.
    """
    bands = np.linspace(0, 1, int(np.sqrt(len(np.unique(people)))) + 1)[1:-1]
    strata = strata_of(truth if classes else np.searchsorted(np.quantile(truth, bands), truth))
    trend = _less_stratum_mean(truth, strata)
    trend = np.zeros(len(trend)) if classes or trend.std() < 1e-9 else trend / np.linalg.norm(trend)

    def given_label(values: np.ndarray) -> np.ndarray:
        centred = _less_stratum_mean(values, strata)
        return centred - trend * (trend @ centred)

    terms = as_columns(covariate)
    basis, strengths, _ = np.linalg.svd(np.column_stack([given_label(term) for term in terms.T]), full_matrices=False)
    basis = basis[:, strengths > 1e-8 * np.linalg.norm(terms)]
    residuals = [given_label(column) for column in np.atleast_2d(estimates.T)]
    if not basis.size or np.std(residuals) <= 1e-9 * np.abs(estimates).max():
        return np.nan, np.nan

    def explained(shuffles: np.ndarray) -> np.ndarray:
        squares = np.sum([((one[shuffles] @ basis) ** 2).sum(axis=1) for one in residuals], axis=0)
        return squares / sum(one @ one for one in residuals)

    if not permutations:
        return float(explained(np.arange(len(truth))[None])[0]), np.nan
    test = permutation_test(explained, Exchange.of(people, strata, truth), permutations, rng)
    return test.observed, test.p_value


def _less_stratum_mean(values: np.ndarray, strata: np.ndarray) -> np.ndarray:
    return values - (np.bincount(strata, values) / np.maximum(np.bincount(strata), 1))[strata]
