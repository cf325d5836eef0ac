"""What the permutation tests share: who may be exchanged with whom, and when to stop."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from trimodal.significance import ALPHA

_TIED_WITHIN = 1e-9
_CELLS_AT_ONCE = 2**18


@dataclass(frozen=True, eq=False)
class Exchange:
    """Shuffles that keep each person's sessions together, and each session in its stratum."""

    alike: list[np.ndarray]
    """For people whose sessions fall into the same strata, an array of people x their rows, sorted by stratum."""
    strata: np.ndarray
    within: bool

    @classmethod
    def of(cls, people: np.ndarray, strata: np.ndarray, truth: np.ndarray) -> "Exchange":
        """`strata` are whole numbers. Where `truth` varies within people, a person's sessions are shuffled too."""
        order = np.lexsort((strata, people))
        same_person = np.diff(people[order]) == 0
        alike = defaultdict(list)
        for rows in np.split(order, np.flatnonzero(~same_person) + 1):
            alike[strata[rows].tobytes()].append(rows)
        within = bool((np.diff(truth[order]) != 0)[same_person].any())
        return cls([np.array(members) for members in alike.values()], strata, within)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Shuffles x rows: for each row, the row whose values it takes."""
        shuffles = np.empty((count, len(self.strata)), dtype=np.intp)
        for members in self.alike:
            donors = members[rng.permuted(np.tile(np.arange(len(members)), (count, 1)), axis=1)]
            if self.within and members.shape[1] > 1:
                places = np.argsort(self.strata[donors] + rng.random(donors.shape), axis=2)
                donors = np.take_along_axis(donors, places, axis=2)
            shuffles[:, members] = donors
        return shuffles


def strata_of(*columns: np.ndarray) -> np.ndarray:
    """A number for each combination of values."""
    return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel()


@dataclass(frozen=True, eq=False)
class Permuted:
    observed: float
    null: np.ndarray
    p_value: float


def permutation_test(
    statistic: Callable[[np.ndarray], np.ndarray],
    exchange: Exchange,
    permutations: int,
    rng: np.random.Generator,
    stop_early: bool = True,
) -> Permuted:
    """`statistic` takes shuffles x rows, and gives for each a number that is large where there is an effect.

    Besag and Clifford's rule stops once so many shuffles have reached the observed value that the test can no longer
    reject. The p-value stays valid, and one that is small enough to matter rests on all the permutations.
    """
    rows = len(exchange.strata)
    observed = float(statistic(np.arange(rows)[None])[0])
    null = np.empty(0)
    if np.isnan(observed):
        return Permuted(observed, null, np.nan)
    enough = max(int(np.ceil(ALPHA * (permutations + 1))), 10) if stop_early else permutations + 1
    size = 2 * enough
    while len(null) < permutations:
        count = min(size, permutations - len(null), max(_CELLS_AT_ONCE // rows, 1))
        null = np.r_[null, statistic(exchange.draw(count, rng))]
        reached = np.flatnonzero(~(null < observed - _TIED_WITHIN))
        if len(reached) >= enough:
            return Permuted(observed, null, enough / (reached[enough - 1] + 1))
        size = max(len(null) * (enough - len(reached)) // (len(reached) + 1), enough)
    return Permuted(observed, null, (len(reached) + 1) / (permutations + 1))
