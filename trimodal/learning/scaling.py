"""Scaling fitted on training rows."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from trimodal.learning.sparse import CentredSparse, Matrix, dense, squared
from trimodal.records import measured_mean

_FARTHEST = 5.0
"""In standard deviations. One wild value should not outvote every other feature."""
_LARGEST_RMS = 2.0
"""Of a row's z-scores. One wild row should not outweigh every other row."""
_USUAL = 0.8
"""A column's usual distance from its median is the one that this proportion of its values keep within."""
_FAR, _WILD_ALONE = 6.0, 20.0
"""In usual distances: 7.7 and 26 standard deviations of a normal distribution."""
_FAR_IN_A_WILD_ROW = 0.25
"""The proportion of a row's values."""
_MOST_SORTED_ROWS = 2048


@dataclass(frozen=True, eq=False)
class Scaler:
    """Centred z-scores, or centred TF-IDF for counts. What was not measured takes the training mean.

    Wild values count for neither the mean nor the standard deviation.
    """

    columns: np.ndarray
    """The dims that vary in training; the rest are dropped."""
    centre: np.ndarray
    factor: np.ndarray
    counts: bool
    longest: float = np.inf
    """A row of z-scores is shortened to this length."""

    @classmethod
    def fit(cls, values: np.ndarray | csr_array, scaling: str) -> "Scaler":
        if scaling == "counts":
            counts = csr_array(values)
            documents = np.bincount(counts.indices[counts.data > 0], minlength=counts.shape[1])
            columns = np.flatnonzero(documents > 1)
            rarity = 1 + np.log((1 + counts.shape[0]) / (1 + documents[columns]))
            uncentred = cls(columns, np.zeros(len(columns)), rarity, True)
            return cls(columns, uncentred.compact(counts).mean(axis=0), rarity, True)
        values = values.astype(float)
        centre = measured_mean(values)
        squares = (values - centre) ** 2
        variance = measured_mean(squares)
        # Sorting is slow, and needless unless the variance is so large that it leaves most values near the mean.
        crowded = (squares < variance / 2).sum(axis=0) > 0.7 * (~np.isnan(squares)).sum(axis=0)
        if crowded.any():
            tame = _without_wild(values[:, crowded], values.shape[1])
            centre[crowded] = measured_mean(tame)
            variance[crowded] = measured_mean((tame - centre[crowded]) ** 2)
        spread = np.sqrt(variance)
        columns = np.flatnonzero(spread > 2e-7 * np.abs(centre))  # more than float32 rounding
        longest = max(_FARTHEST, _LARGEST_RMS * len(columns) ** 0.5)
        return cls(columns, centre[columns], 1 / spread[columns], False, longest)

    def compact(self, values: np.ndarray | csr_array) -> Matrix:
        """Scaled as by a call, but counts stay sparse."""
        if not self.counts:
            return self(values)
        weighted = csr_array(values)[:, self.columns]
        weighted.data = np.log1p(weighted.data, dtype=float)
        weighted.data *= self.factor[weighted.indices]
        length = np.sqrt(squared(weighted).sum(axis=1))
        weighted.data /= np.where(length > 0, length, 1).repeat(np.diff(weighted.indptr))
        return CentredSparse(weighted, np.ones((len(length), 1)), self.centre[None])

    def __call__(self, values: np.ndarray | csr_array) -> np.ndarray:
        if self.counts:
            rows = values if values.ndim == 2 else values.reshape(-1, values.shape[-1])
            return dense(self.compact(rows)).reshape(*values.shape[:-1], len(self.columns))
        values = dense(values)  # counts, if too few training people had any to fit a scaler on
        kept = values if len(self.columns) == values.shape[-1] else values[..., self.columns]
        scaled = kept - self.centre
        scaled *= self.factor
        np.clip(scaled, -_FARTHEST, _FARTHEST, out=scaled)
        scaled[np.isnan(scaled)] = 0
        lengths = np.sqrt(np.einsum("...d,...d->...", scaled, scaled))
        if (too_long := lengths > self.longest).any():
            scaled[too_long] *= self.longest / lengths[too_long][:, None]
        return scaled

    def clipped(self, values: np.ndarray) -> np.ndarray:
        """For each row of z-scored values, how many are cut off."""
        return (np.abs(values[:, self.columns] - self.centre) * self.factor > _FARTHEST).sum(axis=1)

    def arrays(self, prefix: str = "scaler") -> dict[str, np.ndarray]:
        return {f"{prefix}.{name}": np.atleast_1d(value) for name, value in vars(self).items()}

    @classmethod
    def restore(cls, arrays: dict[str, np.ndarray], prefix: str = "scaler") -> "Scaler":
        columns, centre, factor, counts = (arrays[f"{prefix}.{n}"] for n in ("columns", "centre", "factor", "counts"))
        longest = arrays.get(f"{prefix}.longest", [np.inf])  # a model saved without one was trained without one
        return cls(columns, centre, factor, bool(counts[0]), float(longest[0]))


def _without_wild(values: np.ndarray, dims: int) -> np.ndarray:
    """Some of a block's `dims` columns, with NaN in place of wild values.

    A far value is wild only in a row with many of them, so a heavy tail stays. Values at the median do not count
    toward the usual distance, so a sparse column keeps its rare values.
    """
    sample = values[:: -(-len(values) // _MOST_SORTED_ROWS)]
    median = _lower_quantile(sample, 0.5)
    distances = np.abs(sample - median)
    usual = _lower_quantile(np.where(distances > 0, distances, np.nan), _USUAL)
    distances = np.abs(values - median) / usual
    wild_rows = (distances > _FAR).sum(axis=1, keepdims=True) > _FAR_IN_A_WILD_ROW * dims
    return np.where(distances > np.where(wild_rows, _FAR, _WILD_ALONE), np.nan, values)


def _lower_quantile(values: np.ndarray, proportion: float) -> np.ndarray:
    """Of each column, leaving out NaN. `np.nanquantile` loops over the columns in Python."""
    ranks = proportion * ((~np.isnan(values)).sum(axis=0) - 1)
    return np.sort(values, axis=0)[ranks.astype(int), np.arange(values.shape[1])]
