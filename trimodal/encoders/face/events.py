"""Smiles, blinks and glances away: episodes that need the whole item to tell, from a few numbers a frame."""

from dataclasses import dataclass

import numpy as np

from trimodal.media.face.track import Track

# The shortest and longest episodes that are counted. A blink disturbs the gaze, but for less than 0.3 s.
_BLINK_SECONDS = 0.0, 1.0
_OTHER_SECONDS = 0.3, np.inf
_AVERTED = np.radians(12)
_LONGEST_LOSS = 0.3


@dataclass(frozen=True)
class _Cue:
    """Columns whose mean tells an episode: it starts above `on`, and lasts until it falls below `off`."""

    name: str
    columns: tuple[str, ...]
    on: float
    off: float


# The first that a track has is used. Blendshapes are not action units, so what they tell is named a proxy.
_SMILES = (
    _Cue("smile", ("AU12_r",), 1.5, 1.0),
    _Cue("smile", ("AU12_c",), 0.5, 0.5),
    _Cue("smile_proxy", ("mouthSmileLeft", "mouthSmileRight"), 0.5, 0.3),
)
_BLINKS = (
    _Cue("blink", ("AU45_c",), 0.5, 0.5),
    _Cue("blink", ("AU45_r",), 1.0, 0.5),
    _Cue("blink_proxy", ("eyeBlinkLeft", "eyeBlinkRight"), 0.3, 0.15),
)


class Events:
    """Collects the tracked frames of an item, then measures its episodes between any two times."""

    def __init__(self, first: Track) -> None:
        names = first.expression_names
        found = (next((cue for cue in cues if set(cue.columns) <= set(names)), None) for cues in (_SMILES, _BLINKS))
        self._cues = {cue: [names.index(column) for column in cue.columns] for cue in found if cue}
        self._frames: list[np.ndarray] = []

    def add(self, seen: Track, seconds: np.ndarray) -> None:
        columns = [seen.times, seconds]
        if seen.expression is not None:
            columns += [seen.expression[:, indices].mean(axis=1) for indices in self._cues.values()]
        self._frames.append(np.column_stack(columns if seen.gaze is None else [*columns, seen.gaze]))

    def measure(self, bounds: np.ndarray) -> dict[str, np.ndarray]:
        """Each feature for each (start, end). An episode counts where it starts."""
        times, seconds, *signals = np.concatenate(self._frames).T
        features: dict[str, np.ndarray] = {}
        for cue, signal in zip(self._cues, signals, strict=False):
            if cue.name == "blink_proxy":  # open eyes score anywhere from 0 to 0.4, according to their shape
                resting = np.median(signal)
                signal = (signal - resting) / max(1 - resting, 0.1)
            lasting = _BLINK_SECONDS if cue in _BLINKS else _OTHER_SECONDS
            active = _latched(signal, cue.on, cue.off)
            features |= _episodes(cue.name, times, seconds, active, bounds, lasting)
        if gaze := signals[len(self._cues) :]:
            # The interviewer is rarely where the camera is, so away means away from the person's usual direction.
            away = np.hypot(*(angle - np.median(angle) for angle in gaze))
            active = _latched(away, _AVERTED, 0.75 * _AVERTED)
            features |= _episodes("gaze_aversion", times, seconds, active, bounds, _OTHER_SECONDS)
        return features


def _latched(signal: np.ndarray, on: float, off: float) -> np.ndarray:
    decided = np.where((signal >= on) | (signal < off), np.arange(len(signal)), 0)
    return signal[np.maximum.accumulate(decided)] >= on


def _episodes(
    name: str, times: np.ndarray, seconds: np.ndarray, active: np.ndarray, bounds: np.ndarray, lasting: tuple
) -> dict[str, np.ndarray]:
    unbroken = np.diff(times) - seconds[1:] <= _LONGEST_LOSS
    starts = active & ~np.r_[False, active[:-1] & unbroken]
    episode = np.cumsum(starts) * active  # 0 between episodes
    lengths = np.bincount(episode, seconds, starts.sum() + 1)[1:]
    counted = (lasting[0] <= lengths) & (lengths <= lasting[1])
    onsets, lengths, active = times[starts][counted], lengths[counted], np.r_[False, counted][episode]

    def total(at: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        return np.diff(np.r_[0, np.cumsum(amounts)][np.searchsorted(at, bounds)], axis=1)[:, 0]

    watched, count = total(times, seconds), total(onsets, np.ones(len(onsets)))
    with np.errstate(invalid="ignore"):
        return {
            f"{name}_share": total(times, seconds * active) / watched,
            f"{name}_rate": 60 * count / watched,
            f"{name}_duration": total(onsets, lengths) / count,
        }
