"""Weighted, Bayesian and voting fusion of calibrated predictions."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, cast

import numpy as np
from pydantic import PositiveFloat

from trimodal.errors import UserError
from trimodal.fusion.base import LateRule, Opinion
from trimodal.learning.calibration import expected_value, normalised, safe_log
from trimodal.learning.decision import decide, leaning
from trimodal.learning.learner import Blocks, Fitted, Inner, Lesson, State, Trained, any_present
from trimodal.learning.target import Target

_WEIGHT_SD = 0.3
"""How far from equal a fitted weight is expected to lie."""
_LEAST_WEIGHT = 0.05
"""No channel is dropped, since it may be all that a session has."""


class Pooling(LateRule):
    """A rule with no more to fit than a weight for each channel."""

    weights: Literal["fitted", "equal"] | dict[str, PositiveFloat] = "fitted"
    """`fitted` on out-of-fold predictions and shrunk toward equal, `equal`, or a number for each modality."""

    @abstractmethod
    def combine(self, blocks: Sequence[Opinion], shares: np.ndarray) -> np.ndarray:
        """`shares` is sessions x channels: zero where a channel is absent, and summing to one."""

    def fit(self, blocks: Blocks, target: Target, inner: Inner, seed: int) -> Fitted:
        if isinstance(self.weights, dict):
            if lacking := [block.modality for block in blocks if block.modality not in self.weights]:
                raise UserError(f"A fusion rule's `weights` give none for '{lacking[0]}'. Give one for every modality.")
            return Pooled(self, np.array([self.weights[block.modality] for block in blocks]))
        if self.weights == "equal":
            return Pooled(self, np.ones(len(blocks)))
        estimates = np.stack(
            [np.where(block.present, expected_value(block.values), np.nan) for block in blocks], axis=1
        )
        return Pooled(self, shrunk_weights(estimates, target.values, len(np.unique(inner.groups))))

    def train_all(self, lessons: Sequence[Lesson], held_out: bool = True) -> list[Trained]:
        """Its inputs are out of fold already, and a few shrunken weights add next to no optimism."""
        return [Trained(fitted, fitted.predict) for fitted in self.fit_all(lessons)]

    def restore(self, facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> Fitted:
        return Pooled(self, arrays["weights"])


@dataclass(frozen=True, eq=False)
class Pooled(Fitted):
    rule: Pooling
    weights: np.ndarray

    def predict(self, blocks: Blocks) -> np.ndarray:
        shares = normalised(np.stack([block.present for block in blocks], axis=1) * self.weights)
        return np.where(
            any_present(blocks)[:, None], self.rule.combine(cast(Sequence[Opinion], blocks), shares), np.nan
        )

    def state(self) -> State:
        return {}, {"weights": self.weights}


class Weighted(Pooling):
    """The weighted mean of the probabilities or scores."""

    def combine(self, blocks: Sequence[Opinion], shares: np.ndarray) -> np.ndarray:
        return weighted_mean([block.values for block in blocks], shares)


class Bayesian(Pooling):
    """The product of the likelihood ratios, each raised to its weight. For a score, Gaussian ones: a weighted mean."""

    def combine(self, blocks: Sequence[Opinion], shares: np.ndarray) -> np.ndarray:
        if blocks[0].values.shape[1] == 1:
            return weighted_mean([block.values for block in blocks], shares)
        # The prior that each channel holds counts once, since the shares sum to one.
        logs = [safe_log(np.where(block.present[:, None], block.values, 1)) for block in blocks]
        return normalised(np.exp(weighted_mean(logs, shares)))


class SoftVoting(Weighted):
    """The plain mean of the probabilities or scores."""

    weights: Literal["equal"] = "equal"
    """One channel, one vote."""
    calibrate: bool = False
    """Calibrate the mean again, on out-of-fold predictions."""


class Voting(Pooling):
    """The class that most channels decide on, a tie going to the one that they lean to most. For a score, the median.

    Its probability is the share of the votes, with that leaning as one more vote.
    """

    decides: ClassVar[bool] = True

    weights: Literal["equal"] = "equal"
    """One channel, one vote."""
    calibrate: Literal[False] = False
    """Always off: the majority decides."""

    def combine(self, blocks: Sequence[Opinion], shares: np.ndarray) -> np.ndarray:
        width, voters = blocks[0].values.shape[1], (shares > 0).sum(axis=1, keepdims=True)
        if width == 1:
            ranked = np.sort(np.where(shares > 0, np.hstack([block.values for block in blocks]), np.nan), axis=1)
            return np.take_along_axis(ranked, np.hstack([(voters - 1) // 2, voters // 2]), axis=1).mean(axis=1)[:, None]
        votes = weighted_mean(
            [decide(block.values, block.cuts)[:, None] == np.arange(width) for block in blocks], shares
        )
        lean = weighted_mean([leaning(block.values, block.cuts) for block in blocks], shares)
        return (votes * voters + lean) / (voters + 1)


def weighted_mean(channels: Sequence[np.ndarray], shares: np.ndarray) -> np.ndarray:
    """Of channels that are each sessions x width, whatever they hold where their share is zero."""
    weights = shares.T[..., None]
    return (np.where(weights > 0, np.stack(channels), 0) * weights).sum(axis=0)


def shrunk_weights(estimates: np.ndarray, truth: np.ndarray, people: int) -> np.ndarray:
    """Least-squares weights of out-of-fold `estimates`, (..., sessions, channels) with NaN for absent, shrunk to equal.

    Calibrated and independent channels simply add, so the prior is a weight of one each; redundant ones get less.
    """
    sessions, channels = estimates.shape[-2:]
    present = ~np.isnan(estimates)
    known = np.where(present, estimates, 0)
    centre = known.sum(axis=-2, keepdims=True) / np.maximum(present.sum(axis=-2, keepdims=True), 1)
    spread = truth.std(axis=-1, keepdims=True)
    spread = np.where(spread > 0, spread, 1)
    deviations = (known - centre) * present / spread[..., None]
    wanted = ((truth - truth.mean(axis=-1, keepdims=True)) / spread)[..., None]
    pull = sessions / people / _WEIGHT_SD**2
    across = deviations.swapaxes(-1, -2)
    weights = np.linalg.solve(across @ deviations + pull * np.eye(channels), across @ wanted + pull)
    return normalised(np.maximum(weights[..., 0], _LEAST_WEIGHT))
