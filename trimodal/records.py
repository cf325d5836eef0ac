"""What passes from a corpus to an encoder, and what comes back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

MODALITIES = ("eeg", "face", "speech", "text")

Spans = tuple[tuple[float, float], ...]
OPEN_END = 1e7
"""The end, in seconds, of a span that lasts as long as its recording."""


@dataclass(frozen=True, eq=False)
class Source:
    """A file, an archive member or a value in place, and the spans of it that are the participant's."""

    kind: str
    """How to read it: `audio`, `video`, `eeg`, `text`, `openface`, `features`, or a corpus's own format."""
    path: Path | None = None
    member: str | None = None
    """Its name inside the archive at `path`."""
    spans: Spans | None = None
    """Sorted, disjoint (start, end) seconds. None is the whole recording."""
    others: Spans = ()
    """When other people speak."""
    inline: str | np.ndarray | None = None
    """Text or ready features given in place of a file."""
    companions: tuple["Source", ...] = ()
    """Further files of the same recording, such as the data file beside a header. They count as its content."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """JSON values that its reader needs. They are part of the cache key."""
    names: tuple[str, ...] | None = None
    """A name for each dim of ready features."""
    set_aside: "Source | None" = None
    """The other numbers in the same rows of a feature table. Only a setting or a saved model makes them features."""

    @property
    def place(self) -> str:
        """Where it is, for messages."""
        if self.path is None:
            return ""
        return f"{self.path}:{self.member}" if self.member else str(self.path)


@dataclass(frozen=True, eq=False)
class Features:
    """One encoder's view of one item. NaN marks a value that could not be measured."""

    values: np.ndarray
    """Segments x dims."""
    times: np.ndarray | None = None
    """Segments x (start, end) seconds, on the recording's own clock."""
    names: tuple[str, ...] | None = None
    """A name for each dim. Items whose names differ are aligned by name."""
    quality: float = 1.0
    """From 0 (useless) to 1 (clean)."""
    summary: np.ndarray | None = None
    """The dims over the whole item, where that is not the mean of its segments."""
    remark: str = ""
    """What had to be fixed in the recording."""

    def pooled(self) -> np.ndarray:
        return measured_mean(self.values) if self.summary is None else self.summary

    @property
    def seconds(self) -> float:
        """Time that the segments cover, overlaps counted once; NaN without a clock."""
        if self.times is None:
            return float("nan")
        starts, ends = self.times[:, 0], self.times[:, 1]
        covered_until = np.maximum.accumulate(np.r_[-np.inf, ends[:-1]])
        return float(np.clip(ends - np.maximum(starts, covered_until), 0, None).sum())


@dataclass(frozen=True)
class Missing:
    """Why an item has no features."""

    reason: str


def measured_mean(values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The mean of each column over the rows where it is not NaN."""
    if len(values) == 1:
        return values[0]
    weights = np.ones(len(values)) if weights is None else weights
    with np.errstate(invalid="ignore"):
        if not np.isnan(total := weights @ values).any():
            return total / weights.sum()
        measured = ~np.isnan(values)
        return weights @ np.where(measured, values, 0) / (weights @ measured)
