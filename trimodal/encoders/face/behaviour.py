"""Named measures of expression, gaze and head movement, and of episodes: smiles, blinks and glances away."""

from dataclasses import dataclass

import numpy as np

from trimodal.encoders.base import Sink
from trimodal.encoders.face.windows import WindowedEncoder, WindowSink
from trimodal.errors import UnusableError
from trimodal.media.face.track import Track
from trimodal.records import Features

_LAG = 0.2
"""Speed is the change over this many seconds. From frame to frame it would grow with the frame rate, as noise does."""
_ACTIVE_UNIT = 1.0
_ACTIVE_BLENDSHAPE = 0.3
_STATISTICS = ("level", "variability", "speed")
_HEAD_STATISTICS = ("level", "amplitude", "velocity")
# Where the head is, and how far, says more of the camera than of the person, so only sideways movement is kept.
_HEAD = {"head_x": 0, "head_y": 1, "head_pitch": 3, "head_yaw": 4, "head_roll": 5}
_LEFT_OUT = ("head_x_level", "head_y_level")
# The shortest and longest episodes that are counted. A blink disturbs the gaze, but for less than 0.3 s.
_BLINK_SECONDS = 0.0, 1.0
_OTHER_SECONDS = 0.3, np.inf
_AVERTED = np.radians(12)
_LONGEST_LOSS = 0.3


class Behaviour(WindowedEncoder):
    """Action units or blendshapes, smiles, blinks, gaze and head movement, whatever the frame rate."""

    levels_only: bool = False
    """Keep only the level of each action unit or blendshape."""

    def open(self) -> Sink:
        return _BehaviourSink(self.window, self.levels_only)


class _Signals:
    """The continuous signals of a track, and those that are on or off."""

    def __init__(self, first: Track) -> None:
        columns = {name: index for index, name in enumerate(first.expression_names) if name != "_neutral"}
        graded = {name.removesuffix("_r"): index for name, index in columns.items() if not name.endswith("_c")}
        switches = {
            name: (index, _ACTIVE_UNIT if name.startswith("AU") else _ACTIVE_BLENDSHAPE)
            for name, index in graded.items()
        }
        switches |= {name.removesuffix("_c"): (index, 0.5) for name, index in columns.items() if name.endswith("_c")}
        self._graded = list(graded.values())
        self._switches = [index for index, _ in switches.values()]
        self._thresholds = np.array([threshold for _, threshold in switches.values()])
        moving = dict.fromkeys(graded, _STATISTICS)
        if first.pose is not None:
            moving |= dict.fromkeys(_HEAD, _HEAD_STATISTICS)
        if first.gaze is not None:
            moving |= dict.fromkeys(("gaze_x", "gaze_y"), _STATISTICS)
        if not moving and not switches:
            raise UnusableError("it holds no action units, blendshapes, head pose or gaze")
        self.count = len(moving)
        self.levels = [f"{name}_level" for name in graded]
        self.names = [f"{name}_{words[which]}" for which in range(3) for name, words in moving.items()]
        self.names += [f"{name}_active" for name in switches]

    def read(self, seen: Track) -> tuple[np.ndarray, np.ndarray]:
        expression = np.empty((len(seen), 0)) if seen.expression is None else seen.expression
        moving = [expression[:, self._graded]]
        if seen.pose is not None:
            moving.append(seen.pose[:, list(_HEAD.values())])
        if seen.gaze is not None:
            moving.append(seen.gaze)
        return np.hstack(moving, dtype=float), expression[:, self._switches] >= self._thresholds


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


class _Events:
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


class _BehaviourSink(WindowSink):
    """Rows are sums over time, so that the item's measures follow exactly from their total."""

    _signals: _Signals
    _events: _Events

    def __init__(self, length: float, levels_only: bool) -> None:
        super().__init__(length)
        self._levels_only = levels_only
        self._total: np.ndarray | None = None
        self._recent: tuple[np.ndarray, np.ndarray] | None = None

    def describe(self, window: Track, seconds: np.ndarray) -> np.ndarray:
        seen, seconds = window[window.success], seconds[window.success]
        if self._total is None:
            self._signals, self._events = _Signals(window), _Events(window)
        self._events.add(seen, seconds)
        values, active = self._signals.read(seen)
        speeds, known = self._speeds(seen.times, values, seconds)
        paced = seconds * known
        sums = [[seconds.sum(), paced.sum()], seconds @ values, seconds @ values**2, paced @ speeds, seconds @ active]
        row = np.concatenate(sums)
        self._total = row if self._total is None else self._total + row
        return row

    def _speeds(self, times: np.ndarray, values: np.ndarray, seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Change a second since the tracked frame nearest to `_LAG` ago, and whether there is such a frame."""
        clock, history = times, values
        if self._recent:
            clock, history = np.concatenate([self._recent[0], times]), np.vstack([self._recent[1], values])
        recent = clock >= clock[-1] - 2 * _LAG
        self._recent = clock[recent], history[recent]
        lags = np.maximum(seconds, _LAG)  # below 5 frames a second, the frame before
        earlier = np.searchsorted((clock[1:] + clock[:-1]) / 2, times - lags)
        elapsed = times - clock[earlier]
        known = np.abs(elapsed - lags) <= 0.3 * lags
        return np.abs(values - history[earlier]) / np.where(known, elapsed, 1)[:, None], known

    def conclude(self, rows: np.ndarray, times: np.ndarray, quality: float) -> Features:
        assert self._total is not None
        sums, count = np.vstack([rows, self._total]), self._signals.count
        seconds, paced, first, second, moved, active = np.split(sums, [1, 2, *(2 + count * np.arange(1, 4))], axis=1)
        with np.errstate(invalid="ignore"):
            level = first / seconds
            spread = np.sqrt(np.maximum(second / seconds - level**2, 0))
            measures = np.hstack([level, spread, moved / paced, active / seconds])
        features = {
            name: column for name, column in zip(self._signals.names, measures.T, strict=True) if name not in _LEFT_OUT
        }
        features |= self._events.measure(np.vstack([times, [-np.inf, np.inf]]))
        if self._levels_only and not (features := {name: features[name] for name in self._signals.levels}):
            raise UnusableError("it holds no intensities of action units, and no blendshapes")
        values = np.column_stack(list(features.values()))
        return Features(values[:-1], times, tuple(features), quality, values[-1])
