"""The default head."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from trimodal.heads.ridge_path import RidgePath
from trimodal.learning.learner import Blocks, Fitted, Inner, Learner, State, Trained, TrainingSet
from trimodal.learning.scaling import Scaler
from trimodal.learning.target import Target


class RidgeSolver:
    """The fit of the default head, early fusion and the permutation tests. One decomposition serves any labels."""

    def __init__(self, scaled: np.ndarray, groups: np.ndarray) -> None:
        self.offset = scaled.mean(axis=0)  # not quite zero where values were clipped
        self.centred = scaled - self.offset
        self.path = RidgePath.of(self.centred, groups)

    def fit(self, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For `truth`, rows x targets: the weights, dims x targets, and the leave-person-out scores."""
        dual, scores = self.path.solve(truth)
        weights = self.centred.T @ dual
        return weights, scores + self.offset @ weights


@dataclass(frozen=True, eq=False)
class Linear(Fitted):
    scaler: Scaler
    weights: np.ndarray

    def predict(self, blocks: Blocks) -> np.ndarray:
        (block,) = blocks
        scores = np.full((len(block), 1), np.nan)
        # Not a matrix product, whose rounding would depend on a row's place among the others.
        scores[block.present, 0] = (self.scaler(block.pooled()[block.present]) * self.weights).sum(axis=1)
        return scores

    def state(self) -> State:
        return {}, {"weights": self.weights, **self.scaler.arrays()}

    def parameters(self) -> int:
        return len(self.weights)


class Ridge(Learner):
    """Closed-form ridge regression on a session's pooled features, averaged over penalties."""

    costly = False

    calibrate: Literal[True] = True
    """Always on: ridge gives a score, not a probability."""

    def fit(self, blocks: Blocks, target: Target, inner: Inner, seed: int) -> Fitted:
        return self._train(TrainingSet(blocks, target, inner, seed)).fitted

    def train_all(self, training_sets: Sequence[TrainingSet], held_out: bool = True) -> list[Trained]:
        return [self._train(training) for training in training_sets]

    def restore(self, facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> Fitted:
        return Linear(Scaler.restore(arrays), arrays["weights"])

    def _train(self, training: TrainingSet) -> Trained:
        (block,) = training.blocks
        scaler = Scaler.fit(block.pooled(), block.scaling)
        weights, scores = RidgeSolver(scaler(block.pooled()), training.inner.groups).fit(
            training.target.values[:, None]
        )
        return Trained(Linear(scaler, weights[:, 0]), lambda _: scores)
