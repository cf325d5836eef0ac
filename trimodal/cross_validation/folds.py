"""The data that systems are tried on, and its folds as rows of sessions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from trimodal.cross_validation.systems import Condition, System
from trimodal.errors import UserError
from trimodal.learning.blocks import Block
from trimodal.learning.decision import DecisionSettings
from trimodal.learning.learner import FEWEST_TRAINING_PEOPLE, can_learn_from
from trimodal.learning.target import Target
from trimodal.names import OBSERVED
from trimodal.splits.split import Fold


@dataclass(frozen=True, eq=False)
class FoldRows:
    repeat: int
    number: int
    train: np.ndarray
    """Labelled rows, the validation people's included."""
    test: np.ndarray
    validation: np.ndarray | None = None
    """Marks, among `train`, those who are held out for early stopping."""


@dataclass(frozen=True, eq=False)
class Experiment:
    """Features, labels and folds, a row a session."""

    blocks: Mapping[str, Block]
    target: Target
    people: np.ndarray
    folds: Sequence[FoldRows]
    conditions: Sequence[Condition] = (Condition(OBSERVED),)
    """The observed one comes first."""
    decision: DecisionSettings = field(default_factory=DecisionSettings)
    inner_folds: int = 5
    seed: int = 0
    shared: Mapping[str, Mapping[int, frozenset[str]]] = field(default_factory=dict)
    """For a block's rows, the recordings that are also filed under another person."""

    def observed(self) -> "Experiment":
        return replace(self, conditions=self.conditions[:1])

    def only_for(self, system: System) -> "Experiment":
        """Without the blocks that the system does not read, which a worker need not be sent."""
        names = () if system.late else system.inputs
        conditions = [
            replace(condition, replaced={name: block for name, block in condition.replaced.items() if name in names})
            for condition in self.conditions
            if condition.concerns(system)
        ]
        return replace(self, blocks={name: self.blocks[name] for name in names}, conditions=conditions)

    def training_block(self, name: str, fold: FoldRows) -> Block:
        """A recording that a test person has is not trained on, whoever else it is filed under."""
        block = self.blocks[name].take(fold.train)
        if not (shared := self.shared.get(name)):
            return block
        tested = frozenset().union(*(shared.get(row, ()) for row in fold.test.tolist()))
        return block.keeping(np.array([tested.isdisjoint(shared.get(row, ())) for row in fold.train.tolist()]))


def people_of(sessions: pd.DataFrame) -> np.ndarray:
    """For each session, a number for its participant."""
    return pd.factorize(sessions["participant"], sort=True)[0]


def fold_rows(folds: Sequence[Fold], sessions: pd.DataFrame, target: Target, hold_out: bool = False) -> list[FoldRows]:
    people, names = pd.factorize(sessions["participant"], sort=True)
    number = {name: index for index, name in enumerate(names)}

    def among(partition: Sequence[str]) -> np.ndarray:
        return np.isin(people, [number[name] for name in partition if name in number])

    found = []
    for fold in folds:
        place = f"Split, repeat {fold.repeat}, fold {fold.number}"
        validating, testing = among(fold.validation), among(fold.test)
        training = among(fold.train) | validating
        if (both := training & testing).any():
            raise UserError(f"{place}: '{names[people[both][0]]}' is in two partitions. Keep each person in one.")
        train = np.flatnonzero(training & target.labelled)
        if not can_learn_from(target.take(train), people[train]):
            raise UserError(
                f"{place}: too few people to train on: it has {len(set(people[train]))} with a label, and needs "
                f"at least {FEWEST_TRAINING_PEOPLE}, not all of one class or score. Add people, or use another split."
            )
        validation = validating[train] if hold_out and validating[train].any() else None
        found.append(FoldRows(fold.repeat, fold.number, train, np.flatnonzero(testing), validation))
    return found
