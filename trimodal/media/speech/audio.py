"""The chunks of a speech stream."""

from dataclasses import dataclass

import numpy as np

RATE = 16_000
AUDIO_KINDS = frozenset({"audio", "video"})


@dataclass(frozen=True, eq=False)
class Audio:
    """Up to about 30 s without a break. A chunk that does not start where the last ended begins another span."""

    samples: np.ndarray
    """Mono float32 at `RATE`, at the recording's own level."""
    start: float
    """Seconds on the recording's clock."""
    clipped: float = 0.0
    """The proportion of samples that were clipped, measured before resampling hides it."""
    latency: float | None = None
    """On the first chunk of a reply: seconds since the other speaker stopped; negative for an interruption."""
    pause: float | None = None
    """On the first chunk of a span that goes on with a turn: seconds for which nobody spoke."""

    @property
    def end(self) -> float:
        return self.start + len(self.samples) / RATE


def clipped_proportion(samples: np.ndarray) -> float:
    """The proportion of samples in flat runs at either extreme, at whatever level that lies."""
    high, low = samples.max(), samples.min()
    if min(high, -low) < (high - low) / 4:  # off centre: a rest level, not a rail
        rails = samples == (high if high > -low else low)
    else:
        rails = (samples == high) | (samples == low)
    return float(np.count_nonzero(rails[1:] & rails[:-1]) / len(samples)) if high > low else 0.0
