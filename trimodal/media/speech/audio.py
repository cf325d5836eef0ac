"""The chunks of a speech stream."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

RATE = 16_000
AUDIO_KINDS = frozenset({"audio", "video"})
_PAUSE_SAMPLES = RATE // 5


@dataclass(frozen=True, eq=False)
class Audio:
    """Up to about 30 s without a break. A chunk that does not start where the last ended begins another span."""

    samples: np.ndarray
    """Float32 at `RATE`, at the recording's own level. Mono for encoders; samples x channels for the diarizer."""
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

    def part(self, first: int, last: int | None = None) -> "Audio":
        """Some of the samples, and when they start."""
        return Audio(self.samples[first:last], self.start + first / RATE)


def clipped_proportion(samples: np.ndarray) -> float:
    """The proportion of samples in flat runs at either extreme, at whatever level that lies."""
    high, low = samples.max(), samples.min()
    if min(high, -low) < (high - low) / 4:  # off centre: a rest level, not a rail
        rails = samples == (high if high > -low else low)
    else:
        rails = (samples == high) | (samples == low)
    return float(np.count_nonzero(rails[1:] & rails[:-1]) / len(samples)) if high > low else 0.0


def quietest(samples: np.ndarray) -> int:
    """The middle of the quietest fifth of a second: the best place to cut."""
    count = len(samples) // _PAUSE_SAMPLES
    power = np.square(samples[: count * _PAUSE_SAMPLES]).reshape(count, -1).sum(axis=1)
    return int((power.argmin() + 0.5) * _PAUSE_SAMPLES)


def unbroken(audio: Iterable[Audio], longest: float, cut_within: float) -> Iterator[Audio]:
    """Chunks joined up to `longest` seconds. A longer run is cut where its last `cut_within` seconds are quietest."""
    most, earliest = round(longest * RATE), round((longest - cut_within) * RATE)
    start, size, held = 0.0, 0, list[np.ndarray]()
    for chunk in audio:
        if not held or abs(chunk.start - (start + size / RATE)) > 0.01 or chunk.samples.shape[1:] != held[0].shape[1:]:
            if size:
                yield Audio(np.concatenate(held), start)
            start, held, size = chunk.start, [], 0
        held.append(chunk.samples)
        size += len(chunk.samples)
        while size > most:
            whole = np.concatenate(held)
            cut = earliest + quietest(whole[earliest:most])
            yield Audio(whole[:cut], start)
            start, held, size = start + cut / RATE, [whole[cut:]], size - cut
    if size:
        yield Audio(np.concatenate(held), start)
