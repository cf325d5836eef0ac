"""The contract of a head or a fusion rule."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from trimodal.components import Component
from trimodal.learning.blocks import Block
from trimodal.learning.target import Target

Blocks = Sequence[Block]
State = tuple[dict[str, Any], dict[str, np.ndarray]]


def any_present(blocks: Blocks) -> np.ndarray:
    return np.logical_or.reduce([block.present for block in blocks])


@dataclass(frozen=True, eq=False)
class Inner:
    """How the training sessions may be divided further."""

    groups: np.ndarray
    """For each session, a number for its participant."""
    strata: np.ndarray
    """What the folds are balanced on: each session's class or score."""
    seed: int = 0
    count: int = 5
    validation: np.ndarray | None = None
    """Marks the released validation people, where the recipe holds them out for early stopping."""

    @cached_property
    def folds(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """(rows to fit on, rows held out), by participant; each row is held out once."""
        person = np.unique(self.groups, return_inverse=True)[1]
        level = np.bincount(person, self.strata) / np.bincount(person)
        ranked = np.lexsort((np.random.default_rng(self.seed).random(len(level)), level))
        count = min(self.count, len(level))
        fold = (np.argsort(ranked) % count)[person]
        return [(np.flatnonzero(fold != number), np.flatnonzero(fold == number)) for number in range(count)]

    def take(self, rows: np.ndarray) -> "Inner":
        validation = None if self.validation is None else self.validation[rows]
        return replace(self, groups=self.groups[rows], strata=self.strata[rows], validation=validation)


@dataclass(frozen=True, eq=False)
class Lesson:
    """Training sessions: each has a label, and at least one of the blocks."""

    blocks: Blocks
    target: Target
    inner: Inner
    seed: int

    def take(self, rows: np.ndarray) -> "Lesson":
        return Lesson(
            [block.take(rows) for block in self.blocks], self.target.take(rows), self.inner.take(rows), self.seed
        )


class Fitted(ABC):
    @abstractmethod
    def predict(self, blocks: Blocks) -> np.ndarray:
        """A row a session: a probability for each class, or one score. NaN abstains.

        For classes, one column of any score that rises with the class will do: calibration makes probabilities of it.
        A row depends on that session alone, and not on what an absent block holds.
        """

    @abstractmethod
    def state(self) -> State:
        """JSON and arrays from which `Learner.restore` rebuilds it. No training rows, no words."""

    def parameters(self) -> int:
        return sum(array.size for array in self.state()[1].values())


@dataclass(frozen=True, eq=False)
class Trained:
    fitted: Fitted
    out_of_fold: Callable[[Blocks], np.ndarray]
    """Takes the lesson's blocks, some perhaps masked, and predicts each session by a fit that left its person out."""


class Learner(Component):
    """A head or a fusion rule. It is only ever handed training people."""

    late: ClassVar[bool] = False
    """Whether its blocks are other systems' calibrated predictions, not features."""
    costly: ClassVar[bool] = True
    """Whether fitting is worth a worker process, and worth keeping for a resumed run."""
    decides: ClassVar[bool] = False
    """Whether its most probable class is its decision, whatever the recipe's threshold."""

    calibrate: bool = True
    """Calibrate on inner out-of-fold predictions. Without it the learner must give probabilities itself."""

    @abstractmethod
    def fit(self, blocks: Blocks, target: Target, inner: Inner, seed: int) -> Fitted: ...

    @abstractmethod
    def restore(self, facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> Fitted:
        """The inverse of `Fitted.state`."""

    def folds_together(self) -> int:
        """How many outer folds `train_all` should be given at once."""
        return 1

    def fit_all(self, lessons: Sequence[Lesson]) -> list[Fitted]:
        """Override it to fit independent lessons together. None may influence another."""
        return [self.fit(lesson.blocks, lesson.target, lesson.inner, lesson.seed) for lesson in lessons]

    def train_all(self, lessons: Sequence[Lesson], held_out: bool = True) -> list[Trained]:
        """Fit each lesson and, if `held_out`, its inner folds too. Override it where there is a closed form."""
        parts = [[lesson.take(rows) for rows, _ in lesson.inner.folds] if held_out else [] for lesson in lessons]
        fits = iter(
            self.fit_all([one for lesson, inner in zip(lessons, parts, strict=True) for one in (lesson, *inner)])
        )
        return [
            Trained(next(fits), _Rotation(lesson.inner, [next(fits) for _ in inner]))
            for lesson, inner in zip(lessons, parts, strict=True)
        ]


@dataclass(frozen=True)
class _Rotation:
    inner: Inner
    fits: list[Fitted]

    def __call__(self, blocks: Blocks) -> np.ndarray:
        held = [rows for _, rows in self.inner.folds]
        parts = [fit.predict([block.take(rows) for block in blocks]) for fit, rows in zip(self.fits, held, strict=True)]
        return np.concatenate(parts)[np.argsort(np.concatenate(held))]
