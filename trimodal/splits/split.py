"""Who is trained on and who is scored."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Fold:
    """Participant ids on three disjoint sides."""

    train: tuple[str, ...]
    validation: tuple[str, ...]
    test: tuple[str, ...]
    repeat: int = 1
    number: int = 1


@dataclass(frozen=True)
class Split:
    """Either folds, or fixed `train`, `dev` and `test` partitions. A person on two sides is a `UserError`."""

    name: str
    folds: tuple[Fold, ...] = ()
    partitions: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    source: str = ""
    """Where it comes from, with credit."""

    def scored(self, final: bool) -> tuple[tuple[Fold, ...], str]:
        """The folds that a run goes through, and what it scores: `cross-validation`, `dev` or `test`."""
        raise NotImplementedError

    def describe(self) -> str:
        """A phrase for the plan and the report."""
        raise NotImplementedError
