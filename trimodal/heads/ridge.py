"""The default head."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from trimodal.heads.ridge_path import RidgePath
from trimodal.learning.learner import Blocks, Fitted, Inner, Learner, State, Trained, TrainingSet
from trimodal.learning.scaling import Scaler
from trimodal.learning.target import Target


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
        scaled = scaler(block.pooled())
        offset = scaled.mean(axis=0)  # not quite zero where values were clipped
        scaled -= offset
        truth = training.target.values[:, None] / (training.target.values.std() or 1)
        dual, scores = RidgePath.of(scaled, training.inner.groups).solve(truth)
        weights = dual[:, 0] @ scaled
        return Trained(Linear(scaler, weights), lambda _: scores + offset @ weights)
