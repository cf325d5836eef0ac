"""The default head."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from trimodal.heads.ridge_path import RidgePath
from trimodal.learning.calibration import softmax
from trimodal.learning.learner import Blocks, Fitted, Inner, Learner, State, Trained, TrainingSet
from trimodal.learning.scaling import Scaler
from trimodal.learning.sparse import CentredSparse, Matrix
from trimodal.learning.target import Target, inverse_root


class RidgeSolver:
    """The fit of the default head, early fusion and the permutation tests. One decomposition serves any labels."""

    def __init__(self, scaled: Matrix, groups: np.ndarray) -> None:
        self.offset = scaled.mean(axis=0)  # not quite zero where values were clipped
        self.centred = scaled - self.offset
        self.path = RidgePath.of(self.centred, groups)

    def fit(self, truth: np.ndarray, joint: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """For `truth`, rows x targets: the weights, dims x targets, and the leave-person-out scores."""
        dual, scores = self.path.solve(truth, joint)
        weights = self.centred.T @ dual
        return weights, scores + self.offset @ weights

    def fit_target(self, target: Target) -> tuple[np.ndarray, np.ndarray]:
        """The weights for `linear_predictions`, and those predictions with each person left out."""
        if not target.unordered:
            weights, scores = self.fit(target.values[:, None])
            return weights[:, 0], scores
        weights, scores = self.fit(target.contrasts(), joint=True)
        to_logits = inverse_root(target.prior())
        to_logits /= to_logits.max()  # so that no probability underflows; calibration sets the scale
        return weights * to_logits, softmax(scores * to_logits)


def linear_predictions(scaled: Matrix, weights: np.ndarray) -> np.ndarray:
    """A column of scores; or with weights that are dims x categories, uncalibrated probabilities."""
    if isinstance(scaled, CentredSparse):
        scores = scaled @ np.atleast_2d(weights.T).T
    else:  # not a matrix product, whose rounding would depend on a row's place among the others
        scores = np.column_stack([(scaled * column).sum(axis=1) for column in np.atleast_2d(weights.T)])
    return scores if weights.ndim == 1 else softmax(scores)


@dataclass(frozen=True, eq=False)
class Linear(Fitted):
    scaler: Scaler
    weights: np.ndarray

    def predict(self, blocks: Blocks) -> np.ndarray:
        (block,) = blocks
        found = linear_predictions(self.scaler.compact(block.measured()), self.weights)
        scores = np.full((len(block), found.shape[1]), np.nan)
        scores[block.present] = found
        return scores

    def state(self) -> State:
        return {}, {"weights": self.weights, **self.scaler.arrays()}

    def parameters(self) -> int:
        return self.weights.size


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
        scaler = Scaler.fit(block.matrix, block.scaling)
        weights, scores = RidgeSolver(scaler.compact(block.matrix), training.inner.groups).fit_target(training.target)
        return Trained(Linear(scaler, weights), lambda _: scores)
