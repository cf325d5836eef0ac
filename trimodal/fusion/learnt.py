"""Two more late rules: stacking, and weights that follow each session's quality."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat
from scipy.special import softmax

from trimodal.fusion.base import LateRule
from trimodal.fusion.late import Pooled, Weighted, weighted_mean
from trimodal.learning.calibration import normalised, safe_log
from trimodal.learning.learner import Blocks, Fitted, Inner, State, any_present
from trimodal.learning.target import Target

_FLOOR = 0.05
"""Of a stacked weight: a channel that a session has alone must still rank it."""
_LEAST_QUALITY = 1e-3
_NEWTON_STEPS = 8


class Stacking(LateRule):
    """Logistic regression on the channels' out-of-fold log-odds, or linear regression on their scores."""

    spread: PositiveFloat = 0.4
    """The prior SD of a weight about one, which is right for calibrated channels that are independent."""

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
    """Channels x sessions x width: how far each opinion lies from the prior. An absent channel says nothing."""
    prediction_blocks = np.stack([np.where(block.present[:, None], block.values, prior) for block in blocks])
    return prediction_blocks - prior if len(prior) == 1 else safe_log(prediction_blocks) - safe_log(prior)


def _combined(evidence: np.ndarray, weights: np.ndarray, prior: np.ndarray) -> np.ndarray:
    total = (evidence * weights[:, None, None]).sum(axis=0)
    return prior + total if len(prior) == 1 else softmax(safe_log(prior) + total, axis=-1)


class QualityWeighted(Weighted):
    """The weighted mean, with each channel's weight multiplied by its quality in that session."""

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
