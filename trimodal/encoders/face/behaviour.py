"""Named measures of expression, gaze and head movement."""

import numpy as np

from trimodal.encoders.base import Sink
from trimodal.encoders.face.events import Events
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


class _BehaviourSink(WindowSink):
    """Rows are sums over time, so that the item's measures follow exactly from their total."""

    _signals: _Signals
    _events: Events

    def __init__(self, length: float, levels_only: bool) -> None:
        super().__init__(length)
        self._levels_only = levels_only
        self._total: np.ndarray | None = None
        self._recent: tuple[np.ndarray, np.ndarray] | None = None

    def describe(self, window: Track, seconds: np.ndarray) -> np.ndarray:
        seen, seconds = window[window.success], seconds[window.success]
        if self._total is None:
            self._signals, self._events = _Signals(window), Events(window)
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
