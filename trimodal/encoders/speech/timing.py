"""The timing of speech: phrases, pauses, syllables and response latency."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from trimodal.encoders.speech.activity import HOP, Activity, runs
from trimodal.encoders.speech.buffer import AudioBuffer
from trimodal.media.speech.audio import RATE

_SHORTEST_PAUSE = 0.2
_SHORTEST_SOUND_FRAMES = 3
_SYLLABLE_DIP_DB, _SYLLABLE_FLOOR_DB, _SYLLABLE_FRAMES = 2, -25, 8


@dataclass(frozen=True, eq=False)
class Timing:
    phrases: np.ndarray
    """A row of (first, one past the last) frames for each phrase: sound with no pause in it."""
    pauses: np.ndarray
    """A row of (frame at which speech goes on, seconds) for each."""
    latencies: np.ndarray
    """The same for each reply."""
    syllables: np.ndarray
    """The frame of each syllable's nucleus."""

    @classmethod
    def of(cls, buffer: AudioBuffer, activity: Activity, voiced: np.ndarray, prompted: bool) -> Self:
        active = activity.active.copy()
        at_joins = np.array([join.offset // HOP for join in buffer.joins[1:]], int)
        active[at_joins[at_joins < len(active)]] = False  # no sound runs on from one span into the next
        sounding = runs(active)
        lengths = sounding[:, 1] - sounding[:, 0]
        sounding = sounding[lengths >= min(_SHORTEST_SOUND_FRAMES, lengths.max())]
        clock = buffer.clock(sounding * HOP)
        gaps = clock[1:, 0] - clock[:-1, 1]
        # Time that was cut out is a pause only where it is known that nobody else spoke in it.
        breaks = [join.offset / HOP for join in buffer.joins if join.pause is None]
        turn_ended = np.searchsorted(breaks, sounding[1:, 0]) > np.searchsorted(breaks, sounding[:-1, 1])
        parted = turn_ended | (gaps >= _SHORTEST_PAUSE)
        phrases = np.c_[sounding[np.r_[True, parted], 0], sounding[np.r_[parted, True], 1]]
        pauses = np.c_[sounding[1:, 0], gaps][parted & ~turn_ended]
        latencies = [(join.offset / HOP, join.latency) for join in buffer.joins if join.latency is not None]
        if prompted and not latencies:
            latencies = [(sounding[0, 0], clock[0, 0] - buffer.joins[0].start)]
        return cls(phrases, pauses, np.reshape(latencies, (-1, 2)), _syllables(activity.levels, voiced))

    def describe(self, first: int, last: int) -> dict[str, float]:
        """Statistics of the frames from `first` up to `last`. Silence before and after a turn counts nowhere."""
        phrases = np.diff(np.clip(self.phrases, first, last), axis=1).ravel() * HOP / RATE
        phrases = phrases[phrases > 0]
        pauses, latencies = (
            rows[(rows[:, 0] >= first) & (rows[:, 0] < last), 1] for rows in (self.pauses, self.latencies)
        )
        syllables = np.count_nonzero((self.syllables >= first) & (self.syllables < last))
        speaking = phrases.sum() or np.nan
        floor_time = speaking + pauses.sum()
        found = {
            "pause_share": pauses.sum() / floor_time,
            "pauses_per_second": len(pauses) / floor_time,
            "pause_seconds_mean": pauses.mean() if len(pauses) else 0.0,
            "pause_seconds_sd": pauses.std() if len(pauses) else 0.0,
            "phrase_seconds_mean": speaking / max(len(phrases), 1),
            "speech_rate": syllables / floor_time,
            "articulation_rate": syllables / speaking,
        }
        if len(self.latencies):
            found["latency_mean"] = latencies.mean() if len(latencies) else np.nan
            found["latency_median"] = np.median(latencies) if len(latencies) else np.nan
        return found


def _syllables(levels: np.ndarray, voiced: np.ndarray) -> np.ndarray:
    """Voiced peaks of loudness with a dip between them (after de Jong and Wempe 2009)."""
    smooth = np.convolve(np.pad(levels, 2, "edge"), np.array([1, 2, 3, 2, 1]) / 9, "valid")
    inner = smooth[1:-1]
    peaks = 1 + np.flatnonzero((inner > smooth[:-2]) & (inner >= smooth[2:]) & (inner > _SYLLABLE_FLOOR_DB))
    nuclei: list[int] = []
    for peak in peaks[voiced[peaks]]:
        if nuclei:
            previous = nuclei[-1]
            dip = min(smooth[previous], smooth[peak]) - smooth[previous:peak].min()
            if dip < _SYLLABLE_DIP_DB or peak - previous < _SYLLABLE_FRAMES:
                nuclei[-1] = peak if smooth[peak] > smooth[previous] else previous
                continue
        nuclei.append(peak)
    return np.array(nuclei, int)
