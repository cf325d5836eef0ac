"""Late fusion of calibrated predictions: weighted, Bayesian, voting and stacking."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Annotated, Any, ClassVar, Literal, cast

import numpy as np
from pydantic import Field, PositiveFloat

from trimodal.errors import UserError
from trimodal.fusion.base import LateRule, PredictionBlock
from trimodal.learning.blocks import Block
from trimodal.learning.calibration import expected_value, held_out_loss, normalised, safe_log, signal_posterior, softmax
from trimodal.learning.decision import decide, leaning
from trimodal.learning.learner import Blocks, Fitted, Inner, State, Trained, TrainingSet, any_present
from trimodal.learning.target import Target, inverse_root

_WEIGHT_SD = 0.3
"""How far from equal a fitted weight is expected to lie."""
_LEAST_WEIGHT = 0.05
"""No modality is dropped, since it may be all that a session has."""

_GRID_STEPS = 20
_FLOOR = 0.05
"""Of a stacked weight: a modality that a session has alone must still rank it."""
_LEAST_QUALITY = 1e-3
_NEWTON_STEPS = 8


class Pooling(LateRule):
    """A rule with no more to fit than a weight for each modality."""

    weights: Literal["fitted", "screened", "equal", "grid"] | dict[str, PositiveFloat] = "fitted"
    """`fitted` on out-of-fold predictions and shrunk toward equal; `screened`, those times the probability that each
    input carries any signal; `equal`; a number for each modality; or `grid`, the multiples of 0.05 with the best
    macro-F1 or RMSE out of fold, which overfits in small cohorts."""

    @abstractmethod
    def combine(self, blocks: Sequence[PredictionBlock], weights: np.ndarray) -> np.ndarray:
        """`weights` is sessions x modalities: zero where a modality is absent, and summing to one."""

    def fit(self, blocks: Blocks, target: Target, inner: Inner, seed: int) -> Fitted:
        if isinstance(self.weights, dict):
            if lacking := [block.modality for block in blocks if block.modality not in self.weights]:
                raise UserError(f"A fusion rule's `weights` give none for '{lacking[0]}'. Give one for every modality.")
            return Pooled(self, np.array([self.weights[block.modality] for block in blocks]))
        if self.weights == "equal":
            return Pooled(self, np.ones(len(blocks)))
        if self.weights == "grid":
            folds = [held_out for _, held_out in inner.folds]
            return Pooled(self, search_weights(self, cast(Sequence[PredictionBlock], blocks), target.values, folds)[0])
        people = len(np.unique(inner.groups))
        if target.unordered:
            weights = _category_weights(blocks, target, people)
        else:
            estimates = [np.where(block.present, expected_value(block.values), np.nan) for block in blocks]
            weights = shrunk_weights(np.stack(estimates, axis=1), target.values, people)
        if self.weights == "screened":
            weights = normalised(weights * [_signal_probability(block, target, inner) for block in blocks])
        return Pooled(self, weights)

    def train_all(self, training_sets: Sequence[TrainingSet], held_out: bool = True) -> list[Trained]:
        """Its inputs are out of fold already, and a few shrunken weights add next to no optimism."""
        return [Trained(fitted, fitted.predict) for fitted in self.fit_all(training_sets)]

    def restore(self, facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> Fitted:
        return Pooled(self.model_copy(update=facts), arrays["weights"])

    def fitted_facts(self) -> dict[str, Any]:
        """The settings that fitting may have filled in."""
        return {}


@dataclass(frozen=True, eq=False)
class Pooled(Fitted):
    rule: Pooling
    weights: np.ndarray

    def predict(self, blocks: Blocks) -> np.ndarray:
        weights = normalised(np.stack([block.present for block in blocks], axis=1) * self.weights)
        combined = self.rule.combine(cast(Sequence[PredictionBlock], blocks), weights)
        return np.where(any_present(blocks)[:, None], combined, np.nan)

    def state(self) -> State:
        return self.rule.fitted_facts(), {"weights": self.weights}


class Weighted(Pooling):
    """The weighted mean of the probabilities or scores."""

    def combine(self, blocks: Sequence[PredictionBlock], weights: np.ndarray) -> np.ndarray:
        return weighted_mean([block.values for block in blocks], weights)


class Bayesian(Pooling):
    """The product of the likelihood ratios, each raised to its weight. For a score, Gaussian ones: a weighted mean."""

    prior: Literal["channels", "training"] | Annotated[float, Field(gt=0, lt=1)] = "channels"
    """`channels`: each one's probability holds the prior already. For two classes, `training` or a number reads the
    modalities' odds as likelihood ratios, and multiplies in the training proportion of positives or that number."""
    unanimity: bool = False
    """Where all modalities decide alike, that decision stands, whatever the prior. Use it with `calibrate = false`."""

    def fit(self, blocks: Blocks, target: Target, inner: Inner, seed: int) -> Fitted:
        if self.prior != "channels" and target.width > 2:
            raise UserError("A Bayesian rule's `prior` needs two classes. Set it to `channels`.")
        if self.prior == "training" and target.kind == "binary":
            return self.model_copy(update={"prior": float(target.prior()[1])}).fit(blocks, target, inner, seed)
        return super().fit(blocks, target, inner, seed)

    def fitted_facts(self) -> dict[str, Any]:
        return {"prior": self.prior}

    def combine(self, blocks: Sequence[PredictionBlock], weights: np.ndarray) -> np.ndarray:
        if blocks[0].values.shape[1] == 1:
            return weighted_mean([block.values for block in blocks], weights)
        # The prior that each modality holds counts once, since the weights sum to one.
        logs = [safe_log(np.where(block.present[:, None], block.values, 1)) for block in blocks]
        prior = [1 - self.prior, self.prior] if isinstance(self.prior, float) else 1
        posterior = normalised(np.exp(weighted_mean(logs, weights)) * prior)
        if not self.unanimity:
            return posterior
        called = decide(posterior, weighted_mean([block.thresholds for block in blocks], weights))
        votes = np.stack([np.where(block.present, decide(block.values, block.thresholds), np.nan) for block in blocks])
        overruled = (np.fmin.reduce(votes) == np.fmax.reduce(votes)) & (np.fmin.reduce(votes) != called)
        return np.where(overruled[:, None], weighted_mean([block.values for block in blocks], weights), posterior)


class SoftVoting(Weighted):
    """The plain mean of the probabilities or scores."""

    weights: Literal["equal"] = "equal"
    """One modality, one vote."""
    calibrate: bool = False
    """Calibrate the mean again, on out-of-fold predictions."""


class Voting(Pooling):
    """The class that most modalities decide on; in a tie, the one that they lean to most. For a score, the median.

    Its probability is the proportion of the votes, with that leaning as one more vote.
    """

    decides: ClassVar[bool] = True

    weights: Literal["equal"] = "equal"
    """One modality, one vote."""
    calibrate: Literal[False] = False
    """Always off: the majority decides."""

    def combine(self, blocks: Sequence[PredictionBlock], weights: np.ndarray) -> np.ndarray:
        width, voters = blocks[0].values.shape[1], (weights > 0).sum(axis=1, keepdims=True)
        if width == 1:
            ranked = np.sort(np.where(weights > 0, np.hstack([block.values for block in blocks]), np.nan), axis=1)
            return np.take_along_axis(ranked, np.hstack([(voters - 1) // 2, voters // 2]), axis=1).mean(axis=1)[:, None]
        votes = weighted_mean(
            [decide(block.values, block.thresholds)[:, None] == np.arange(width) for block in blocks], weights
        )
        lean = weighted_mean([leaning(block.values, block.thresholds) for block in blocks], weights)
        return (votes * voters + lean) / (voters + 1)


def weighted_mean(arrays: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Of arrays that are each sessions x width, whatever they hold where their weight is zero."""
    each = weights.T[..., None]
    return (np.where(each > 0, np.stack(arrays), 0) * each).sum(axis=0)


def shrunk_weights(estimates: np.ndarray, truth: np.ndarray, people: int) -> np.ndarray:
    """Least-squares weights, shrunk to equal, of out-of-fold `estimates`: (..., sessions, modalities), NaN if absent.

    Calibrated and independent modalities simply add, so the prior is a weight of one each; redundant ones get less.
    """
    sessions, modalities = estimates.shape[-2:]
    present = ~np.isnan(estimates)
    known = np.where(present, estimates, 0)
    centre = known.sum(axis=-2, keepdims=True) / np.maximum(present.sum(axis=-2, keepdims=True), 1)
    spread = truth.std(axis=-1, keepdims=True)
    spread = np.where(spread > 0, spread, 1)
    deviations = (known - centre) * present / spread[..., None]
    wanted = ((truth - truth.mean(axis=-1, keepdims=True)) / spread)[..., None]
    pull = sessions / people / _WEIGHT_SD**2
    across = deviations.swapaxes(-1, -2)
    weights = np.linalg.solve(across @ deviations + pull * np.eye(modalities), across @ wanted + pull)
    return normalised(np.maximum(weights[..., 0], _LEAST_WEIGHT))


def _signal_probability(block: Block, target: Target, inner: Inner) -> float:
    """Never zero, since the block may be all that a session has."""
    rows = np.flatnonzero(block.present)
    correlation = -held_out_loss(block.values[rows], target.take(rows), calibrated=True) if len(rows) else 0.0
    contrasts = int(np.count_nonzero(target.prior())) - 1 if target.unordered else 1
    return float(signal_posterior(np.array(correlation), len(np.unique(inner.groups[rows])) * contrasts)[0])


def _category_weights(blocks: Blocks, target: Target, people: int) -> np.ndarray:
    """Each session gives a row for each class, and counts as one person for each way in which the classes differ."""
    prior = target.prior()
    estimates = [np.where(block.present[:, None], block.values - prior, np.nan) for block in blocks]
    stacked = np.column_stack([(one * inverse_root(prior))[:, prior > 0].ravel() for one in estimates])
    return shrunk_weights(
        stacked, target.contrasts()[:, prior > 0].ravel(), people * (int(np.count_nonzero(prior)) - 1)
    )


def search_weights(
    rule: Pooling, blocks: Sequence[PredictionBlock], truth: np.ndarray, folds: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The positive multiples of 0.05 with the best mean score over `folds` (lists of rows), and each fold's score.

    The score is macro-F1, or RMSE. A tie goes to the smaller spread over folds. Being a maximum, that score is
    optimistic for these sessions.
    """
    edges = np.array([(0, *inner, _GRID_STEPS) for inner in combinations(range(1, _GRID_STEPS), len(blocks) - 1)])
    grid, width = np.diff(edges) / _GRID_STEPS, blocks[0].values.shape[1]
    present = normalised(np.stack([block.present for block in blocks], axis=1))
    thresholds = weighted_mean([block.thresholds for block in blocks], present)
    decided = np.array([decide(Pooled(rule, weights).predict(blocks), thresholds) for weights in grid])
    answered = [rows[any_present(blocks)[rows]] for rows in folds]
    scores = np.column_stack([_fold_score(decided[:, rows], truth[rows], width) for rows in answered if len(rows)])
    means = scores.mean(axis=1) * (1 if width == 1 else -1)
    best = np.lexsort((scores.std(axis=1).round(12), means.round(12)))[0]
    return grid[best], scores[best]


def _fold_score(decided: np.ndarray, truth: np.ndarray, width: int) -> np.ndarray:
    if width == 1:
        return np.sqrt(((decided - truth) ** 2).mean(axis=1))
    called, actual = decided[..., None] == np.arange(width), truth[:, None] == np.arange(width)
    involved = called.sum(axis=1) + actual.sum(axis=0)
    return (2 * (called & actual).sum(axis=1) / np.maximum(involved, 1)).sum(axis=1) / (involved > 0).sum(axis=1)


class Stacking(LateRule):
    """Logistic regression on the modalities' out-of-fold log-odds, or linear regression on their scores."""

    spread: PositiveFloat = 0.4
    """The prior SD of a weight about one, which is right for calibrated modalities that are independent."""

    def fit(self, blocks: Blocks, target: Target, inner: Inner, seed: int) -> Fitted:
        prior = target.prior()
        evidence, weights = _evidence(blocks, prior), np.ones(len(blocks))
        pull = len(inner.groups) / len(np.unique(inner.groups)) / self.spread**2
        for _ in range(1 if target.kind == "score" else _NEWTON_STEPS):
            found = _combined(evidence, weights, prior)
            if target.kind == "score":
                slopes, errors = evidence / (target.values.std() or 1), target.values[:, None] - found
                gradient = np.einsum("csk,sk->c", slopes, errors / (target.values.std() or 1))
            else:
                slopes = (evidence - (evidence * found).sum(axis=-1, keepdims=True)) * np.sqrt(found)
                errors = (target.values[:, None] == np.arange(target.width)) - found
                gradient = np.einsum("csk,sk->c", evidence, errors)
            curvature = np.einsum("csk,dsk->cd", slopes, slopes) + pull * np.eye(len(blocks))
            step = np.linalg.solve(curvature, gradient - pull * (weights - 1))
            weights = weights + (step if target.kind == "score" else step / max(1, 2 * np.abs(step).max()))
        return Stacked(np.maximum(weights, _FLOOR), prior)

    def restore(self, facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> Fitted:
        return Stacked(**arrays)


@dataclass(frozen=True, eq=False)
class Stacked(Fitted):
    weights: np.ndarray
    prior: np.ndarray

    def predict(self, blocks: Blocks) -> np.ndarray:
        combined = _combined(_evidence(blocks, self.prior), self.weights, self.prior)
        return np.where(any_present(blocks)[:, None], combined, np.nan)

    def state(self) -> State:
        return {}, dict(vars(self))

    def parameters(self) -> int:
        return len(self.weights)


def _evidence(blocks: Blocks, prior: np.ndarray) -> np.ndarray:
    """Modalities x sessions x width: how far each prediction lies from the prior. An absent modality says nothing."""
    predictions = np.stack([np.where(block.present[:, None], block.values, prior) for block in blocks])
    return predictions - prior if len(prior) == 1 else safe_log(predictions) - safe_log(prior)


def _combined(evidence: np.ndarray, weights: np.ndarray, prior: np.ndarray) -> np.ndarray:
    total = (evidence * weights[:, None, None]).sum(axis=0)
    return prior + total if len(prior) == 1 else softmax(safe_log(prior) + total)


class QualityWeighted(Weighted):
    """The weighted mean, with each modality's weight multiplied by its quality in that session."""

    power: float = Field(2, ge=0, le=16)
    """The quality is raised to this first."""

    def fit(self, blocks: Blocks, target: Target, inner: Inner, seed: int) -> Fitted:
        return self.restore(*super().fit(blocks, target, inner, seed).state())

    def restore(self, facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> Fitted:
        return ByQuality(self, arrays["weights"], self.power)


@dataclass(frozen=True, eq=False)
class ByQuality(Pooled):
    power: float

    def predict(self, blocks: Blocks) -> np.ndarray:
        trust = [np.where(one.present, np.maximum(one.quality, _LEAST_QUALITY) ** self.power, 0) for one in blocks]
        return weighted_mean([block.values for block in blocks], normalised(np.stack(trust, axis=1) * self.weights))
