"""Whether a modality adds to some others: shuffle it, or only what they do not explain of it, and refit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from trimodal.heads.ridge_path import RidgePath
from trimodal.learning.learner import FEWEST_TRAINING_PEOPLE
from trimodal.stats.permutation.data import Components, PermutationData
from trimodal.stats.permutation.system import Head, Training, correlation
from trimodal.stats.shuffling import Exchange, permutation_test, strata_of

_COLUMNS_AT_ONCE = 32

Scores = Callable[[np.ndarray], np.ndarray]
"""From shuffles to one head's scores, both shuffles x sessions."""


@dataclass(frozen=True, eq=False)
class Addition:
    """A modality, and the fixed opinions of those that it is added to."""

    training: Training
    own: Sequence[Components]
    others: Sequence[Components]
    prediction_blocks: Sequence[np.ndarray]
    scored: np.ndarray
    exchange: Exchange

    @classmethod
    def of(cls, cohort: PermutationData, modality: str, baseline: Sequence[str]) -> "Addition | None":
        """None if too few people have both, or all of them have the same label."""
        training, truth = Training(cohort, ~cohort.held_out), cohort.truth[None]
        own, others = (
            training.feature_sets(modality),
            [found for one in baseline if (found := training.feature_sets(one))],
        )
        if not own or (baseline and not others):
            return None
        prediction_blocks = [
            training.prediction_block([training.head(one).scores(truth) for one in each], truth) for each in others
        ]
        has = [~np.isnan(prediction_block[0]) for prediction_block in prediction_blocks]
        scored = np.any([components.present for components in own], axis=0) & (np.any(has, axis=0) if has else True)
        scored &= cohort.held_out if cohort.held_out.any() else True
        if len(np.unique(cohort.people[scored])) < FEWEST_TRAINING_PEOPLE or not np.ptp(cohort.truth[scored]):
            return None
        # Who has which modality stays as it is, so that being absent is never mistaken for the modality's content.
        strata = strata_of(cohort.strata, cohort.held_out, *(components.present for components in own), *has)
        exchange = Exchange.of(cohort.people, strata, cohort.truth)
        return cls(
            training, own, [components for each in others for components in each], prediction_blocks, scored, exchange
        )

    def statistic(self, residual: bool) -> Callable[[np.ndarray], np.ndarray]:
        """For each shuffle, how the fused estimates of people left out of the heads correlate with the truth."""
        heads = [(self._residual_shuffled if residual else self._shuffled)(components) for components in self.own]
        truth = self.training.cohort.truth[None]

        def refit(shuffles: np.ndarray) -> np.ndarray:
            prediction_block = self.training.prediction_block([head(shuffles) for head in heads], truth)
            fused = self.training.fused([prediction_block, *self.prediction_blocks], truth)
            return correlation(fused[:, self.scored], truth[:, self.scored])

        return refit

    def _shuffled(self, components: Components) -> Scores:
        """Giving people each other's features is giving the features each other's labels: one decomposition serves."""
        head, truth = self.training.head(components), self.training.cohort.truth

        def scores(shuffles: np.ndarray) -> np.ndarray:
            moved = np.empty(shuffles.shape)
            np.put_along_axis(moved, shuffles, truth, axis=1)
            return np.take_along_axis(head.scores(moved), shuffles, axis=1)

        return scores

    def _residual_shuffled(self, components: Components) -> Scores:
        cohort, head = self.training.cohort, self.training.head(components)
        residuals = unexplained(components, self.others, cohort.people)
        explained = components.features - residuals

        def scores(shuffles: np.ndarray) -> np.ndarray:
            heads = (Head.of(explained + residuals[one], head.train, head.test, cohort.people) for one in shuffles)
            return np.vstack([one.scores(cohort.truth[None]) for one in heads])

        return scores


def increment_p_value(
    cohort: PermutationData,
    modality: str,
    baseline: Sequence[str],
    residual: bool,
    permutations: int,
    rng: np.random.Generator,
) -> float:
    if (addition := Addition.of(cohort, modality, baseline)) is None:
        return np.nan
    return permutation_test(addition.statistic(residual), addition.exchange, permutations, rng).p_value


def unexplained(components: Components, others: Sequence[Components], people: np.ndarray) -> np.ndarray:
    """The errors of predicting a modality from the others by ridge, without labels and leaving each person out.

    The penalty is the one of least error. So is the choice between all the others and one alone: a modality of noise
    should not hide what another explains. Leave-out errors hold the fit's own error besides the channel's noise, which
    would make every shuffle noisier than the real data, so they are scaled to the size of the in-sample residuals.
    """
    rows, sources = components.present, [other.features[components.present] for other in others]
    wanted, residuals, least = components.features[rows], np.zeros_like(components.features), np.inf
    parts = np.array_split(wanted, wanted.shape[1] // _COLUMNS_AT_ONCE + 1, axis=1)
    for source in [*sources, np.hstack(sources)] if sources[1:] and wanted.size else sources[: wanted.size]:
        path = RidgePath.of(source - source.mean(axis=0), people[rows])
        losses = np.sum([(path.leave_out_errors(part) ** 2).sum(axis=(1, 2)) for part in parts], axis=0)
        if losses.min() < least:
            least, penalty = losses.min(), losses.argmin()
            errors = np.hstack([path.leave_out_errors(part)[penalty].copy() for part in parts])
            residuals[rows] = errors * np.sqrt(path.residual_squares(wanted)[penalty] / least)
    return residuals
