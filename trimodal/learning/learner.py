"""The contract of a head or a fusion rule."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np

from trimodal.components import Component
from trimodal.learning.blocks import Block
from trimodal.learning.target import Target

Blocks = Sequence[Block]
State = tuple[dict[str, Any], dict[str, np.ndarray]]

FEWEST_TRAINING_PEOPLE = 4


class Checkpoints(Protocol):
    """Keeps finished work, so that an interrupted run resumes."""

    def get(self, key: Any) -> State | None: ...

    def put(self, key: Any, facts: Any, arrays: Mapping[str, np.ndarray]) -> None: ...


def can_learn_from(target: Target, people: np.ndarray) -> bool:
    return len(np.unique(people)) >= FEWEST_TRAINING_PEOPLE and target.values.min() < target.values.max()


def prefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {prefix + name: array for name, array in arrays.items()}


def under(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The inverse of `prefixed`."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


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
class TrainingSet:
    """Training sessions: each has a label, and at least one of the blocks."""

    blocks: Blocks
    target: Target
    inner: Inner
    seed: int
    checkpoints: Checkpoints | None = None
    """Its own, for a learner that wants to resume part-way through."""

    def take(self, rows: np.ndarray) -> "TrainingSet":
        return TrainingSet(
            [block.take(rows) for block in self.blocks], self.target.take(rows), self.inner.take(rows), self.seed
        )

    def having(self, blocks: Blocks) -> tuple["TrainingSet | None", np.ndarray]:
        """The training set of the rows that have one of these blocks, or None if they are too few; and those rows."""
        rows = np.flatnonzero(any_present(blocks))
        own = self if len(rows) == len(self.target.values) else replace(self.take(rows), checkpoints=self.checkpoints)
        return own if can_learn_from(own.target, own.inner.groups) else None, rows


class Fitted(ABC):
    @abstractmethod
    def predict(self, blocks: Blocks) -> np.ndarray:
        """A row a session: a probability for each class, or one score. NaN abstains.

        For classes, one column of any score that rises with the class will do: calibration makes probabilities of it.
        Categories have no order, so they need a column each.
        A row depends on that session alone, and not on what an absent block holds.
        """

    @abstractmethod
    def state(self) -> State:
        """JSON and arrays from which `Learner.restore` rebuilds it. No training rows, no words."""

    def parameters(self) -> int:
        return sum(array.size for array in self.state()[1].values())

    def seeds(self) -> Sequence["Fitted"]:
        """If it averages fits from several seeds, each of them alone."""
        return ()


@dataclass(frozen=True, eq=False)
class Trained:
    fitted: Fitted
    out_of_fold: Callable[[Blocks], np.ndarray]
    """Takes the training blocks, some perhaps masked, and predicts each session by a fit that left its person out."""
    seeds: Sequence["Trained"] = ()

    @classmethod
    def from_folds(cls, fitted: Fitted, inner: Inner, fits: Sequence[Fitted]) -> "Trained":
        """`fits` has one for each inner fold, or none if no out-of-fold prediction will be asked for."""
        by_seed = zip(fitted.seeds(), *(fit.seeds() for fit in fits), strict=True)
        return cls(fitted, _OutOfFold(inner, fits), [cls.from_folds(one, inner, rest) for one, *rest in by_seed])


class Learner(Component):
    """A head or a fusion rule. It is only ever handed training people."""

    late: ClassVar[bool] = False
    """Whether its blocks are other systems' calibrated predictions, not features."""
    costly: ClassVar[bool] = True
    """Whether fitting is worth a worker process, and worth keeping for a resumed run."""
    uses_torch: ClassVar[bool] = False
    """Whether it trains on the GPU if there is one. A single process then does that, so the GPU is opened once."""
    decides: ClassVar[bool] = False
    """Whether its most probable class is its decision, whatever the recipe's threshold."""

    calibrate: bool = True
    """Calibrate on inner out-of-fold predictions. Without it the learner must give probabilities itself."""

    @abstractmethod
    def fit(self, blocks: Blocks, target: Target, inner: Inner, seed: int) -> Fitted: ...

    @abstractmethod
    def restore(self, facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> Fitted:
        """The inverse of `Fitted.state`."""

    def check(self, target: Target) -> None:
        """Raise `UserError` if it cannot predict this kind of target. A run asks before it does any work."""

    def caution_on_saving(self, target: Target) -> str:
        """What a user must know, before the work is done, of a saved model that has this learner. Mostly nothing."""
        return ""

    def reads(self, blocks: Blocks) -> Blocks:
        """Those of its system's blocks that it uses, in its own order. A session that has none is not trained on."""
        return blocks

    def effort(self, blocks: Blocks) -> float:
        """Roughly the CPU seconds of one outer fold of a costly learner, judged from sizes alone.

        Short folds are given to `train_all` together, and a short run starts no worker process.
        """
        return float("inf")

    def fit_all(self, training_sets: Sequence[TrainingSet]) -> list[Fitted]:
        """Override it to fit independent training sets together. None may influence another."""
        return [self.fit(training.blocks, training.target, training.inner, training.seed) for training in training_sets]

    def train_all(self, training_sets: Sequence[TrainingSet], held_out: bool = True) -> list[Trained]:
        """Fit each training set and, if `held_out`, its inner folds too. Override it where there is a closed form."""
        folds = [[whole.take(rows) for rows, _ in whole.inner.folds] if held_out else [] for whole in training_sets]
        pairs = list(zip(training_sets, folds, strict=True))
        fits = iter(self.fit_all([one for whole, parts in pairs for one in (whole, *parts)]))
        return [Trained.from_folds(next(fits), whole.inner, [next(fits) for _ in parts]) for whole, parts in pairs]


@dataclass(frozen=True)
class _OutOfFold:
    inner: Inner
    fits: Sequence[Fitted]

    def __call__(self, blocks: Blocks) -> np.ndarray:
        held = [rows for _, rows in self.inner.folds]
        parts = [fit.predict([block.take(rows) for block in blocks]) for fit, rows in zip(self.fits, held, strict=True)]
        return np.concatenate(parts)[np.argsort(np.concatenate(held))]
