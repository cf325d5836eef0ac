"""The data of the permutation tests: labelled people of the split, their features scaled once and without labels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from trimodal.cross_validation.folds import Experiment, first_repeat
from trimodal.learning.learner import FEWEST_TRAINING_PEOPLE
from trimodal.learning.scaling import Scaler
from trimodal.learning.sparse import Matrix, column_squares, placed
from trimodal.learning.target import outcomes_of
from trimodal.stats.permutation.residuals import principal

MOST_COMPONENTS = 256
"""With more sessions and more features than this, the leading principal components stand in for the features."""
_MOST_COLUMNS = 2048
Marks = tuple[np.ndarray, np.ndarray]
"""On a fold's training and test partitions."""


@dataclass(frozen=True, eq=False)
class Components:
    """One feature set. Every array has a row a session, which is zero where the feature set is absent."""

    features: np.ndarray
    """Principal components, the largest first, with a mean squared length of one."""
    columns: Matrix
    """The scaled features themselves; of very many, those that vary most."""
    present: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray | csr_array, scaling: str, present: np.ndarray) -> "Components":
        """`values` has the rows that are present."""
        scaled = Scaler.fit(values, scaling).compact(values)
        scaled -= scaled.mean(axis=0)
        vectors, squares = principal(scaled)
        components = (vectors * np.sqrt(squares * len(scaled) / (squares.sum() or 1)))[:, :MOST_COMPONENTS]
        widest = np.argsort(-(column_squares(scaled) / len(scaled)).round(9), kind="stable")[:_MOST_COLUMNS]
        return cls(placed(components, present), placed(scaled.T[widest].T, present), present)

    @cached_property
    def curved(self) -> np.ndarray:
        """Features whose inner products are a Gaussian kernel, by Nyström's method on evenly spaced sessions."""
        features = self.features[self.present]
        landmarks = np.arange(len(features))[:: -(-len(features) // MOST_COMPONENTS)]
        lengths = (features**2).sum(axis=1)
        distances = lengths[:, None] + lengths[landmarks] - 2 * features @ features[landmarks].T
        kernel = np.exp(-distances / (distances.mean() or 1))
        squares, vectors = np.linalg.eigh(kernel[landmarks])
        kept = squares > 1e-8 * squares.max()
        mapped = kernel @ (vectors[:, kept] / np.sqrt(squares[kept]))
        return placed(mapped - mapped.mean(axis=0), self.present)


@dataclass(frozen=True, eq=False)
class PermutationData:
    feature_sets: Mapping[str, Sequence[Components]]
    """By modality, one for each of its encoders."""
    rows: np.ndarray
    """Which of the experiment's sessions these are."""
    truth: np.ndarray
    width: int
    """Of each outcome: its number of classes, or 1 for a score."""
    people: np.ndarray
    folds: Sequence[Marks]
    """Those of the first repeat, on the sessions."""
    transfer: Sequence[Marks]
    """Where the design asks whether information carries over from training to test, those folds, on the people."""
    interactions: bool
    """Whether products of two modalities' features count as information."""
    unordered: bool = False
    """Whether `truth` holds categories, numbered as they occur."""

    @property
    def outcomes(self) -> list[np.ndarray]:
        """What the features are set against: the truth, or each category against the rest."""
        return outcomes_of(self.truth, self.unordered)

    @classmethod
    def of(
        cls, experiment: Experiment, names: Iterable[str], transfer: bool = False, interactions: bool = False
    ) -> "PermutationData":
        """From the named blocks. A split with a single fold always asks about transfer."""
        rows = np.unique(np.concatenate([part for fold in experiment.folds for part in (fold.train, fold.test)]))
        rows = rows[experiment.target.labelled[rows]]
        target, people = experiment.target.take(rows), np.unique(experiment.people[rows], return_inverse=True)[1]
        feature_sets: dict[str, list[Components]] = {}
        for name in names:
            block = experiment.blocks[name]
            present = block.present[rows]
            if len(np.unique(people[present])) >= FEWEST_TRAINING_PEOPLE:
                components = Components.of(block.matrix[rows[present]], block.scaling, present)
                feature_sets.setdefault(block.modality, []).append(components)
        folds = [(np.isin(rows, fold.train), np.isin(rows, fold.test)) for fold in first_repeat(experiment.folds)]
        asked = folds if transfer or len(experiment.folds) == 1 else []
        on_people = [(np.bincount(people, train) > 0, np.bincount(people, test) > 0) for train, test in asked]
        width = 2 if target.unordered else target.width
        return cls(feature_sets, rows, target.strata, width, people, folds, on_people, interactions, target.unordered)
