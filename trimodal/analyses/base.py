"""What an analysis is given, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from trimodal.cross_validation.fitting import FoldResults
from trimodal.cross_validation.folds import Experiment
from trimodal.cross_validation.systems import System
from trimodal.cross_validation.tables import cross_validated_table
from trimodal.errors import UserError, suggest
from trimodal.learning.learner import Checkpoints
from trimodal.names import SystemName
from trimodal.parallel import Pool
from trimodal.stats.bootstrap import PredictionArrays
from trimodal.stats.scoring import PermutationTests


@dataclass(frozen=True, eq=False)
class FittedSystems:
    """A run's systems after they have been fitted and tested. Its experiment has the observed condition alone."""

    systems: Sequence[System]
    primary: str
    experiment: Experiment
    sessions: pd.DataFrame
    results: FoldResults
    predictions: pd.DataFrame
    """`predictions.csv`: in every condition, and with the baselines."""
    tests: PermutationTests
    draws: int
    pool: Pool
    checkpoints: Checkpoints | None

    def arrays(self, systems: Sequence[System], results: FoldResults) -> PredictionArrays:
        predictions = cross_validated_table(systems, results, self.experiment, self.sessions)
        return PredictionArrays.of(predictions, self.experiment.target.kind, self.draws, self.experiment.seed)


@dataclass(frozen=True, eq=False)
class Analysis:
    """A section of the report. Its tables hold aggregates only."""

    title: str
    text: Sequence[str]
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    captions: Mapping[str, str] = field(default_factory=dict)
    """For the tables that the report shows."""
    brief: Sequence[str] = ()
    """Lines for the terminal."""


def find_system(systems: Sequence[System], name: str) -> System | None:
    """The system of that name, or else the one over the most modalities of the fusion rule of that name."""
    found = [system for system in systems if name in (system.name, SystemName.parse(system.name).rule)]
    return max(found, key=lambda system: len(system.modalities), default=None)


def require_system(systems: Sequence[System], name: str, place: str) -> System:
    if system := find_system(systems, name):
        return system
    known = {SystemName.parse(system.name).rule or system.name for system in systems}
    raise UserError(f"{place}: these data and this recipe give no system or rule '{name}'. {suggest(name, known)}")


def spread_text(mean: float, sd: float) -> str:
    """A mean over folds, with its standard deviation where there is one."""
    if pd.isna(mean):
        return "undefined"
    return f"{mean:.3f}" if pd.isna(sd) else f"{mean:.3f} (SD {sd:.3f})"
