"""What fusion rules share."""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, Self

import numpy as np

from trimodal.learning.blocks import Block
from trimodal.learning.learner import Blocks, Learner


class Rule(Learner):
    """A learner over several modalities. It must cope with any of its blocks being absent."""

    interacts: ClassVar[bool] = True
    """Whether it can use what only two modalities show together. The test of what a modality adds then can too."""

    subsets: Literal["all", "face", "full"] = "face"
    """Train it on every subset of the modalities; on all of them and on all but the face; or on all of them only."""


def modality_numbers(blocks: Blocks) -> list[int]:
    """For each block, a number for its modality."""
    return np.unique([block.modality for block in blocks], return_inverse=True)[1].tolist()


class LateRule(Rule):
    """A rule whose blocks are `PredictionBlock`s: out of fold in training, and made once for the test people."""

    late: ClassVar[bool] = True
    costly: ClassVar[bool] = False
    interacts: ClassVar[bool] = False

    subsets: Literal["all", "face", "full"] = "all"
    """Train it on every subset of the modalities; on all of them and on all but the face; or on all of them only."""


@dataclass(frozen=True, eq=False)
class PredictionBlock(Block):
    """A system's calibrated predictions as a block: `values` is sessions x classes, or sessions x 1 for a score."""

    thresholds: np.ndarray = field(kw_only=True)
    """The decision that goes with each row."""

    def take(self, rows: np.ndarray) -> Self:
        return replace(super().take(rows), thresholds=self.thresholds[rows])
