"""The data of the permutation tests: labelled people of the split, their features scaled once and without labels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from trimodal.cross_validation.folds import Experiment
from trimodal.heads.ridge_path import RidgePath
from trimodal.learning.learner import FEWEST_TRAINING_PEOPLE, Inner
from trimodal.learning.scaling import Scaler

MOST_COMPONENTS = 256
"""With more sessions and more features than this, the leading principal components stand in for the features."""
_MOST_FOLDS = 10


@dataclass(frozen=True, eq=False)
class Components:
    features: np.ndarray
    """Sessions x components, with a mean squared length of one; zero where absent."""
    present: np.ndarray


@dataclass(frozen=True, eq=False)
class PermutationData:
    feature_sets: Mapping[str, Sequence[Components]]
    """By modality, one for each of its encoders."""
    truth: np.ndarray
    width: int
    people: np.ndarray
    strata: np.ndarray
    """Where and how each session was recorded, as a number."""
    folds: Sequence[tuple[np.ndarray, np.ndarray]]
    """One repeat: marks on the training and on the test sessions."""
    held_out: np.ndarray
    """Marks the test partition of a split that has a single fold. Nothing is ever fitted on its labels."""

    @classmethod
    def of(cls, experiment: Experiment, names: Iterable[str], strata: np.ndarray) -> "PermutationData":
        """From the named blocks. `strata` has a number for each session of the experiment."""
        rows = np.unique(np.concatenate([part for fold in experiment.folds for part in (fold.train, fold.test)]))
        rows = rows[experiment.target.labelled[rows]]
        truth, people = experiment.target.values[rows], experiment.people[rows]
        feature_sets: dict[str, list[Components]] = {}
        for name in names:
            block = experiment.blocks[name]
            # A recording filed under two people would predict itself.
            present = block.present[rows] & ~np.isin(rows, list(experiment.shared.get(name, ())))
            if len(np.unique(people[present])) >= FEWEST_TRAINING_PEOPLE:
                components = _components(block.pooled()[rows[present]], block.scaling)
                features = np.zeros((len(rows), components.shape[1]))
                features[present] = components
                feature_sets.setdefault(block.modality, []).append(Components(features, present))
        folds = [
            (np.isin(rows, fold.train), np.isin(rows, fold.test))
            for fold in experiment.folds
            if fold.repeat == experiment.folds[0].repeat
        ]
        if len(folds) > _MOST_FOLDS:
            tests = [np.isin(np.arange(len(rows)), test) for _, test in Inner(people, truth, experiment.seed).folds]
            folds = [(~test, test) for test in tests]
        held_out = folds[0][1] & (len(experiment.folds) == 1)
        return cls(feature_sets, truth, experiment.target.width, people, strata[rows], folds, held_out)

    def has(self, modality: str) -> np.ndarray:
        return np.any([components.present for components in self.feature_sets[modality]], axis=0)


def _components(values: np.ndarray, scaling: str) -> np.ndarray:
    """A rotation of the scaled features, which changes nothing for ridge, into no more columns than there are rows."""
    scaled = Scaler.fit(values, scaling)(values)
    path = RidgePath.of(scaled - scaled.mean(axis=0), np.arange(len(values)))
    return (path.vectors * np.sqrt(path.eigenvalues))[:, -MOST_COMPONENTS:]
