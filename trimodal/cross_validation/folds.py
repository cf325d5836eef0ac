"""From a split's people to rows of sessions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trimodal.errors import UserError
from trimodal.learning.learner import FEWEST_TRAINING_PEOPLE, can_learn_from
from trimodal.learning.target import Target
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


def people_of(sessions: pd.DataFrame) -> np.ndarray:
    """For each session, a number for its participant."""
    return pd.factorize(sessions["participant"], sort=True)[0]


def fold_rows(folds: Sequence[Fold], sessions: pd.DataFrame, target: Target, hold_out: bool = False) -> list[FoldRows]:
    people, names = pd.factorize(sessions["participant"], sort=True)
    number = {name: index for index, name in enumerate(names)}

    def among(side: Sequence[str]) -> np.ndarray:
        return np.isin(people, [number[name] for name in side if name in number])

    found = []
    for fold in folds:
        place = f"Split, repeat {fold.repeat}, fold {fold.number}"
        validating, testing = among(fold.validation), among(fold.test)
        training = among(fold.train) | validating
        if (both := training & testing).any():
            raise UserError(f"{place}: '{names[people[both][0]]}' is on two sides. Keep each person on one.")
        train = np.flatnonzero(training & target.labelled)
        if not can_learn_from(target.take(train), people[train]):
            raise UserError(
                f"{place}: too few people to train on: it has {len(set(people[train]))} with a label, and needs "
                f"at least {FEWEST_TRAINING_PEOPLE}, not all of one class or score. Add people, or use another split."
            )
        validation = validating[train] if hold_out and validating[train].any() else None
        found.append(FoldRows(fold.repeat, fold.number, train, np.flatnonzero(testing), validation))
    return found
