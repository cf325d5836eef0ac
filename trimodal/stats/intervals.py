"""95% intervals, from bootstrap draws or from counts."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from trimodal.stats.settings import ALPHA

_Z = float(ndtri(1 - ALPHA / 2))


@dataclass(frozen=True, eq=False)
class Estimate:
    """One figure for each of some systems. The first axis of every array is the system."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    draws: np.ndarray

    @classmethod
    def of(cls, value: np.ndarray, draws: np.ndarray) -> "Estimate":
        """With the percentile interval of the draws that are defined."""
        ranked = np.sort(draws, axis=1)
        last = np.maximum((~np.isnan(draws)).sum(axis=1) - 1, 0)
        outside, systems = (last * ALPHA / 2).astype(int), np.arange(len(draws))
        low, high = ranked[systems, outside], ranked[systems, last - outside]
        return cls(value, np.minimum(low, value), np.maximum(high, value), draws)

    def combined(self, coefficients: np.ndarray) -> "Estimate":
        """Paired sums and differences of the systems: one for each row of `coefficients`."""
        return Estimate.of(coefficients @ self.value, coefficients @ self.draws)

    def at_least_wilson(self, trials: np.ndarray) -> "Estimate":
        """For a share. Near 0 or 1 the draws barely vary, and their interval alone is too narrow."""
        low, high = wilson(self.value, trials)
        return replace(self, low=np.fmin(self.low, low), high=np.fmax(self.high, high))

    def at_least_fisher(self, people: np.ndarray) -> "Estimate":
        """For a correlation, whose percentile interval is too narrow in small cohorts."""
        centre, reach = np.arctanh(np.clip(self.value, -1 + 1e-12, 1 - 1e-12)), _Z / np.sqrt(np.maximum(people - 3, 1))
        low, high = np.tanh(centre - reach), np.tanh(centre + reach)
        return replace(self, low=np.fmin(self.low, low), high=np.fmax(self.high, high))

    def share_up_to(self, limit: float) -> np.ndarray:
        """The share of the draws at or below `limit`, counting one more: a one-sided bootstrap p-value."""
        return (1 + (self.draws <= limit + 1e-12).sum(axis=1)) / (1 + (~np.isnan(self.draws)).sum(axis=1))

    def row(self, system: int = 0) -> tuple[float, float, float]:
        return float(self.value[system]), float(self.low[system]), float(self.high[system])


def wilson(share: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's score interval."""
    with np.errstate(invalid="ignore", divide="ignore"):
        pull = _Z**2 / trials
        centre, reach = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
        return np.clip((centre - reach) / (1 + pull), 0, share), np.clip((centre + reach) / (1 + pull), share, 1)
