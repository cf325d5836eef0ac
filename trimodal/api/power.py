"""How many people it takes to find a gain, from simulated cohorts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from trimodal.cross_validation.folds import Experiment, FoldRows
from trimodal.errors import UserError
from trimodal.learning.blocks import Block
from trimodal.learning.target import Target
from trimodal.parallel import Pool
from trimodal.significance import ALPHA
from trimodal.stats.bootstrap import wilson
from trimodal.stats.permutation.data import PermutationData
from trimodal.stats.permutation.increment import increment_test
from trimodal.terminal import progress

SIZES = (20, 30, 45, 70, 100, 150, 220, 330, 500, 750, 1100, 1600, 2400)
_COHORTS_A_JOB = 10
_SECONDS_A_PERSON = 4e-4


@dataclass(frozen=True)
class Scenario:
    """A simulated study for `power_table`: two modalities of Gaussian features, independent given the label.

    The AUCs are those of perfect training.

    Parameters
    ----------
    gain : float
        The AUC that the second modality adds.
    baseline : float
        The AUC of the first modality alone.
    prevalence : float
        The proportion of people who are positive.
    features : int
        The number of features of each modality.
    channels : int
        How many modalities Holm's adjustment is over. It is taken at its strictest.
    """

    gain: float
    baseline: float = 0.75
    prevalence: float = 0.35
    features: int = 30
    channels: int = 3

    def __post_init__(self) -> None:
        if not (self.baseline >= 0.5 and self.gain > 0 and self.baseline + self.gain < 1):
            raise UserError("The baseline AUC must be 0.5 or more, the gain above 0, and their sum below 1.")
        if not 0 < self.prevalence < 1 or self.features < 1 or self.channels < 1:
            raise UserError("The prevalence must lie between 0 and 1, and features and channels be 1 or more.")

    def cohort(self, people: int, rng: np.random.Generator) -> PermutationData:
        """Simulate one cohort.

        Parameters
        ----------
        people : int
            The number of people.
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        PermutationData
            The features and labels, as the permutation tests take them.
        """
        labels = (np.arange(people) < np.clip(round(self.prevalence * people), 2, people - 2)).astype(float)
        alone, together = np.sqrt(2) * ndtri([self.baseline, self.baseline + self.gain])
        distances = {"rest": alone, "added": np.sqrt(together**2 - alone**2)}
        blocks = {
            name: Block.from_values(name, shifted(rng.normal(size=(people, self.features)), labels, distance, rng))
            for name, distance in distances.items()
        }
        everyone = np.arange(people)
        halves = [FoldRows(1, 1, everyone[::2], everyone[1::2]), FoldRows(1, 2, everyone[1::2], everyone[::2])]
        experiment = Experiment(blocks, Target("binary", labels, ("0", "1")), everyone, halves)
        return PermutationData.of(experiment, blocks)


def shifted(noise: np.ndarray, labels: np.ndarray, distance: float, rng: np.random.Generator) -> np.ndarray:
    """With the class means `distance` apart, along a random direction."""
    direction = rng.normal(size=noise.shape[1])
    return noise + distance * labels[:, None] * direction / np.linalg.norm(direction)


@dataclass(frozen=True)
class _Job:
    scenario: Scenario
    people: int
    cohorts: range
    seed: int

    def __call__(self) -> int:
        level = ALPHA / self.scenario.channels
        permutations, found = round(5 / level) - 1, 0
        for number in self.cohorts:
            rng = np.random.default_rng([self.seed, self.people, number])
            cohort = self.scenario.cohort(self.people, rng)
            found += increment_test(cohort, "added", ["rest"], {}, permutations, rng).p_value <= level + 1e-12
        return found


def power_table(
    scenario: Scenario,
    power: float = 0.8,
    sizes: Sequence[int] = (),
    cohorts: int = 100,
    seed: int = 0,
    workers: int | None = None,
) -> pd.DataFrame:
    """Estimate how often a study of each size would reach the verdict `adds`.

    Parameters
    ----------
    scenario : Scenario
        The simulated study.
    power : float
        Without `sizes`, larger studies are simulated until this power is reached.
    sizes : sequence of int
        The numbers of people to simulate.
    cohorts : int
        The number of simulated cohorts of each size.
    seed : int
        The seed of every random choice.
    workers : int, optional
        The most worker processes. By default, as many as the cores and the memory allow.

    Returns
    -------
    pandas.DataFrame
        A row for each size, with `people`, `power` and its interval from `low` to `high`.
    """
    if not 0 < power < 1 or cohorts < 1 or min(sizes, default=10) < 10:
        raise UserError("The power must lie between 0 and 1, with 1 or more cohorts of 10 or more people.")
    rows = []
    with Pool(workers) as pool:
        for people in sorted(sizes) or SIZES:
            starts = range(0, cohorts, _COHORTS_A_JOB)
            jobs = [_Job(scenario, people, range(cohorts)[at : at + _COHORTS_A_JOB], seed) for at in starts]
            finished = pool.map(_Job.__call__, jobs, people * cohorts * _SECONDS_A_PERSON)
            found_in = sum(found for _, found in progress(finished, len(jobs), f"{people} people")) / cohorts
            rows.append((people, found_in, *wilson(np.asarray(found_in), np.asarray(cohorts))))
            if found_in >= power and not sizes:
                break
    return pd.DataFrame(rows, columns=["people", "power", "low", "high"])


def people_needed(table: pd.DataFrame, power: float) -> int | None:
    """Interpolated where the table first reaches `power`; None if it never does."""
    if not len(reached := np.flatnonzero(table["power"] >= power)):
        return None
    around = table.iloc[max(reached[0] - 1, 0) : reached[0] + 1]
    return int(np.ceil(np.exp(np.interp(power, around["power"], np.log(around["people"]))) - 1e-9))
