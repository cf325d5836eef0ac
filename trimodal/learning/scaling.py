"""Scaling fitted on training rows."""

from dataclasses import dataclass

import numpy as np

from trimodal.records import measured_mean

_FARTHEST = 5.0
"""In standard deviations. One wild value should not outvote every other feature."""


@dataclass(frozen=True, eq=False)
class Scaler:
    """Centred z-scores, or centred TF-IDF for counts. What was not measured takes the training mean."""

    columns: np.ndarray
    """The dims that vary in training; the rest are dropped."""
    centre: np.ndarray
    factor: np.ndarray
    counts: bool

    @classmethod
    def fit(cls, values: np.ndarray, scaling: str) -> "Scaler":
        if scaling == "counts":
            documents = (values > 0).sum(axis=0)
            columns = np.flatnonzero(documents > 1)
            rarity = 1 + np.log((1 + len(values)) / (1 + documents[columns]))
            uncentred = cls(columns, np.zeros(len(columns)), rarity, True)
            return cls(columns, uncentred(values).mean(axis=0), rarity, True)
        values = values.astype(float)
        centre = measured_mean(values)
        spread = np.sqrt(measured_mean((values - centre) ** 2))
        columns = np.flatnonzero(spread > 2e-7 * np.abs(centre))  # more than float32 rounding
        return cls(columns, centre[columns], 1 / spread[columns], False)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        kept = values if len(self.columns) == values.shape[-1] else values[..., self.columns]
        if self.counts:
            weighted = np.log1p(kept, dtype=float) * self.factor
            length = np.linalg.norm(weighted, axis=-1, keepdims=True)
            return weighted / np.where(length > 0, length, 1) - self.centre
        scaled = kept - self.centre
        scaled *= self.factor
        np.clip(scaled, -_FARTHEST, _FARTHEST, out=scaled)
        scaled[np.isnan(scaled)] = 0
        return scaled

    def arrays(self, prefix: str = "scaler") -> dict[str, np.ndarray]:
        return {f"{prefix}.{name}": np.atleast_1d(value) for name, value in vars(self).items()}

    @classmethod
    def restore(cls, arrays: dict[str, np.ndarray], prefix: str = "scaler") -> "Scaler":
        columns, centre, factor, counts = (arrays[f"{prefix}.{n}"] for n in ("columns", "centre", "factor", "counts"))
        return cls(columns, centre, factor, bool(counts[0]))
