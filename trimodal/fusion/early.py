"""Early fusion: ridge on the concatenated features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import compress
from typing import Any, ClassVar

import numpy as np

from trimodal.fusion.base import Rule, modality_numbers
from trimodal.heads.ridge import Ridge, RidgeSolver, linear_predictions
from trimodal.learning.blocks import Block
from trimodal.learning.learner import Blocks, Fitted, State, Trained, TrainingSet, prefixed, under
from trimodal.learning.scaling import Scaler
from trimodal.learning.sparse import Matrix, column_squares, placed, side_by_side
from trimodal.names import subsets

Subset = tuple[int, ...]
"""The numbers of some modalities."""


class Concatenation(Ridge, Rule):
    """Closed-form ridge on the pooled features of the modalities that a session has, each encoder weighing the same.

    It is fitted for each subset of the modalities, so a modality missing at test is as if it had never been there.
    """

    interacts: ClassVar[bool] = False

    def restore(self, facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> Fitted:
        modalities = facts["modalities"]
        scalers = [Scaler.restore(under(f"block{at}.", arrays)) for at in range(len(modalities))]
        return Joined(scalers, modalities, lambda subset: arrays.get(_name(subset)), facts.get("outputs", 1))

    def _train(self, training: TrainingSet) -> Trained:
        modalities = modality_numbers(training.blocks)
        scalers = [
            Scaler.fit(block.measured() if block.present.any() else np.zeros((1, 1)), block.scaling)
            for block in training.blocks
        ]
        scaled = [_scaled(scaler, block) for scaler, block in zip(scalers, training.blocks, strict=True)]
        factors = [1 / (np.sqrt(column_squares(own).sum()) or 1) for own in scaled]
        outputs = training.target.width if training.target.unordered else 1

        @cache
        def solved(subset: Subset) -> tuple[np.ndarray | None, np.ndarray]:
            """The weights and leave-person-out scores. A training person's absent block counts as the mean."""
            chosen = [at for at, modality in enumerate(modalities) if modality in subset]
            own, rows = training.having([training.blocks[at] for at in chosen])
            scores = np.full((len(training.target.values), outputs), np.nan)
            if own is None:
                return None, scores
            values = side_by_side([scaled[at][rows] * factors[at] for at in chosen])
            weights, scores[rows] = RidgeSolver(values, own.inner.groups).fit_target(own.target)
            sizes = [scaled[at].shape[1] for at in chosen]
            return (weights.T * np.repeat([factors[at] for at in chosen], sizes)).T, scores

        def out_of_fold(blocks: Blocks) -> np.ndarray:
            scores = np.full((len(blocks[0]), outputs), np.nan)
            for subset, rows in _by_subset(blocks, modalities).items():
                scores[rows] = solved(subset)[1][rows]
            return scores

        return Trained(Joined(scalers, modalities, lambda subset: solved(subset)[0], outputs), out_of_fold)


@dataclass(frozen=True, eq=False)
class Joined(Fitted):
    scalers: Sequence[Scaler]
    modalities: Sequence[int]
    weights: Callable[[Subset], np.ndarray | None]
    """None for a subset that too few training people had."""
    outputs: int
    """One score, or a column for each category."""

    def predict(self, blocks: Blocks) -> np.ndarray:
        scaled = [_scaled(scaler, block) for scaler, block in zip(self.scalers, blocks, strict=True)]
        scores = np.full((len(blocks[0]), self.outputs), np.nan)
        for subset, rows in _by_subset(blocks, self.modalities).items():
            if (weights := self.weights(subset)) is not None:
                own = [values[rows] for values, of in zip(scaled, self.modalities, strict=True) if of in subset]
                scores[rows] = linear_predictions(side_by_side(own), weights)
        return scores

    def state(self) -> State:
        arrays: dict[str, np.ndarray] = {}
        for at, scaler in enumerate(self.scalers):
            arrays |= prefixed(f"block{at}.", scaler.arrays())
        for subset in subsets(sorted(set(self.modalities))):
            if (weights := self.weights(subset)) is not None:
                arrays[_name(subset)] = weights
        return {"modalities": list(self.modalities), "outputs": self.outputs}, arrays

    def parameters(self) -> int:
        return self.outputs * sum(len(scaler.columns) for scaler in self.scalers)


def _scaled(scaler: Scaler, block: Block) -> Matrix:
    return placed(scaler.compact(block.measured()), block.present)


def _by_subset(blocks: Blocks, modalities: Sequence[int]) -> dict[Subset, list[int]]:
    rows: dict[Subset, list[int]] = {}
    for row, present in enumerate(np.stack([block.present for block in blocks], axis=1)):
        if subset := tuple(sorted(set(compress(modalities, present)))):
            rows.setdefault(subset, []).append(row)
    return rows


def _name(subset: Subset) -> str:
    return "weights." + "+".join(map(str, subset))
