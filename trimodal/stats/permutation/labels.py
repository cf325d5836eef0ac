"""Whether the whole system beats its own refits on shuffled labels."""

from collections.abc import Callable, Sequence

import numpy as np

from trimodal.stats.metrics import mean_of_defined
from trimodal.stats.permutation.data import PermutationData
from trimodal.stats.permutation.system import Training, correlation
from trimodal.stats.shuffling import Exchange, Permuted, permutation_test

Fold = tuple[np.ndarray, np.ndarray]
"""The estimates and the truth of a fold's test sessions, both shuffles x sessions."""


def label_metric(width: int) -> str:
    return "auc" if width == 2 else "pearson"


def label_statistic(cohort: PermutationData, modalities: Sequence[str]) -> Callable[[np.ndarray], np.ndarray]:
    """For each shuffle of the labels, the score of the refitted system. Sessions are compared within folds only."""
    folds = []
    for train, test in cohort.folds:
        training = Training(cohort, train)
        feature_sets = [found for modality in modalities if (found := training.feature_sets(modality))]
        scored = test & np.any([components.present for each in feature_sets for components in each], axis=0)
        if scored.any():
            folds.append(
                (training, [[training.head(components) for components in each] for each in feature_sets], scored)
            )

    def refit(shuffles: np.ndarray) -> np.ndarray:
        truth, tested = cohort.truth[shuffles], []
        for training, heads, scored in folds:
            prediction_blocks = [
                training.prediction_block([head.scores(truth) for head in each], truth) for each in heads
            ]
            tested.append((training.fused(prediction_blocks, truth)[:, scored], truth[:, scored]))
        if not tested:
            return np.full(len(shuffles), np.nan)
        return (_auc if cohort.width == 2 else _pearson)(tested)

    return refit


def label_test(
    cohort: PermutationData, modalities: Sequence[str], permutations: int, rng: np.random.Generator
) -> Permuted:
    exchange = Exchange.of(cohort.people, cohort.held_out.astype(int), cohort.truth)
    return permutation_test(label_statistic(cohort, modalities), exchange, permutations, rng, stop_early=False)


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
