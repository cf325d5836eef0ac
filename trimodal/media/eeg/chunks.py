"""What the EEG decoder hands to encoders."""

from dataclasses import dataclass

import numpy as np

KINDS = frozenset({"eeg", "modma128", "modma3"})


@dataclass(frozen=True, eq=False)
class EegChunk:
    """A stretch of unfiltered signal. All chunks of a recording have the same channels, sorted by name."""

    samples: np.ndarray
    """Channels x time."""
    rate: float
    first: int
    """The position of its first sample in the recording. A jump from the last chunk starts a new span."""
    names: tuple[str, ...]
    calibrated: bool = True
    """Whether the samples are microvolts, and not counts of an unknown size."""
    reference: str | None = None
    """The channel that the others were recorded against: all zeros, yet not dead."""
    amplitude: float = 0.0
    """The whole recording's typical RMS between 2 and 40 Hz, in microvolts. 0 if that is unknown."""
