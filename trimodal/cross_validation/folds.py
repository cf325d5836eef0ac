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

COUNTED_AS = "counted_as"
"""The column with the id that a person counts under: one id for all who share a recording."""


@dataclass(frozen=True, eq=False)
class FoldRows:
    repeat: int
    number: int
    train: np.ndarray
    """Labelled rows, the validation people's included."""
    test: np.ndarray
    validation: np.ndarray | None = None
    """Marks, among `train`, those who are held out for early stopping."""
    withheld: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    """Rows that the split would train on, of people who share a recording with a test person."""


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


def first_repeat(folds: Sequence[FoldRows]) -> list[FoldRows]:
    return [fold for fold in folds if fold.repeat == folds[0].repeat]


def with_counted_as(sessions: pd.DataFrame, counted_as: Mapping[str, str]) -> pd.DataFrame:
    """Where any people share a recording, the sessions get the column `COUNTED_AS`."""
    if not counted_as:
        return sessions
    return sessions.assign(**{COUNTED_AS: [counted_as.get(person, person) for person in sessions["participant"]]})


def people_of(sessions: pd.DataFrame) -> np.ndarray:
    """For each session, a number for its participant. People who share a recording have one number."""
    return pd.factorize(sessions[COUNTED_AS if COUNTED_AS in sessions else "participant"], sort=True)[0]


def fold_rows(folds: Sequence[Fold], sessions: pd.DataFrame, target: Target, hold_out: bool = False) -> list[FoldRows]:
    """Where the split parts people who share a recording, the fold does not train on those whose copy it tests."""
    (people, names), linked = pd.factorize(sessions["participant"], sort=True), people_of(sessions)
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
        tested_copy = np.isin(linked, linked[testing])
        train, withheld = (np.flatnonzero(training & target.labelled & kept) for kept in (~tested_copy, tested_copy))
        if not can_learn_from(target.take(train), linked[train]):
            cause = " who share no recording with a test person (see `trimodal check`)" if len(withheld) else ""
            raise UserError(
                f"{place}: too few people to train on: it has {len(set(linked[train]))} with a label{cause}, and needs "
                f"at least {FEWEST_TRAINING_PEOPLE}, not all of one class or score. Add people, or use another split."
            )
        validating = np.isin(linked, linked[validating])
        validation = validating[train] if hold_out and validating[train].any() else None
        found.append(FoldRows(fold.repeat, fold.number, train, np.flatnonzero(testing), validation, withheld))
    return found
