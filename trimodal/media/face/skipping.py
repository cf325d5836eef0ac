"""Sparing the landmark network the frames in which a face does nothing new, and filling them in afterwards."""

import math
from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np

from trimodal.media.face.detection import OUTER_EYE_CORNERS, Face, Square
from trimodal.media.face.track import Frame
from trimodal.media.face.trackers import BuiltInTracker

Sighting = tuple[Frame, list[Face] | None]
"""A frame and its faces. None stands for a skipped frame, which shows those of the frame before."""

_MOST_HELD = 8
_TIME_ROUNDING = 2e-3
_SURE = 5.0
"""The `clarity` below which a face may be lost from one frame to the next."""
_SHIFT = 0.04
"""Of a face's size. A crop that is further off than this gives other landmarks."""
_MOMENTUM = 0.8
# Pairs of points, and the change in their distance, in outer eye distances, that calls for the frames in between.
_PAIRS = {
    (159, 145): 0.01,  # eyelids
    (386, 374): 0.01,
    (468, 133): 0.012,  # irises
    (473, 362): 0.012,
    (105, 133): 0.015,  # brows
    (334, 362): 0.015,
    (13, 14): 0.05,  # lips
    (61, 291): 0.03,
}
_ENDS, _TOLERATED = np.array(list(_PAIRS)).T, np.array(list(_PAIRS.values()))
_EYES_SIDE = 72
_EYES_CELLS = 24
_EYES_ROWS = slice(9, 15)
_UNEXPLAINED = 0.08
"""The root mean square difference between two pictures of the eyes, over their contrast, from which they differ."""


class Skipper:
    """Tracks at least `rate` frames a second, and halves each gap across which a face does not stay calm."""

    def __init__(self, tracker: BuiltInTracker, rate: float) -> None:
        self._tracker = tracker
        self._longest_gap = 1 / rate + _TIME_ROUNDING
        self._latest = Frame(0, -np.inf, None)
        self._faces: list[Face] = []
        self._earlier: tuple[float, list[Square]] = -np.inf, []
        """The time and the boxes of the tracked frame before the latest."""
        self._ahead: dict[Frame, tuple[list[Square], list[Face | None]]] = {}
        """For frames that were looked at early: where, and what was found."""

    def sightings(self, frames: Iterable[Frame]) -> Iterator[Sighting]:
        """Every frame, in order. The first and the last are never skipped."""
        held: list[Frame] = []
        for count, frame in enumerate(frames):
            if held and (len(held) == _MOST_HELD or not self._within_reach(frame)):
                yield from self._catch_up(held)
                held = []
            if count and self._within_reach(frame):
                held.append(frame)
            else:
                yield self._track(frame)
        if held:
            yield from self._catch_up(held)

    def _within_reach(self, frame: Frame) -> bool:
        before, image = self._latest.image, frame.image
        alike = before is not None and image is not None and before.shape == image.shape
        return alike and frame.time - self._latest.time <= self._longest_gap

    def _catch_up(self, held: Sequence[Frame]) -> Iterator[Sighting]:
        *between, last = held
        if between and not self._tracker.is_settled(between[0].time):
            yield from map(self._track, held)
            return
        found = self._look_ahead(last, between[-1].time) if between else self._found(last, self._boxes())
        if between and not self._is_calm([self._latest, *held], found or []):
            yield from self._catch_up(held[: len(held) // 2])
            yield from self._catch_up(held[len(held) // 2 :])
            return
        yield from ((frame, None) for frame in between)
        yield self._track(last, found)

    def _track(self, frame: Frame, found: list[Face | None] | None = None) -> Sighting:
        self._earlier = self._latest.time, self._boxes()
        self._latest = frame
        self._ahead.pop(frame, None)
        self._faces = [] if frame.image is None else self._tracker.step(frame.image, frame.time, found)
        return frame, self._faces

    def _boxes(self) -> list[Square]:
        return [face.box for face in self._faces]

    def _look_ahead(self, frame: Frame, time_before: float) -> list[Face | None]:
        """At the full rate, the frame before would place the crops. So each goes where its face should be by then."""
        assert frame.image is not None
        earlier_time, earlier = self._earlier
        onward = _MOMENTUM * min(1, (time_before - self._latest.time) / (self._latest.time - earlier_time))
        boxes = [_moved_on(next((one for one in earlier if one.holds(box)), box), box, onward) for box in self._boxes()]
        if (found := self._found(frame, boxes)) is None:
            self._ahead[frame] = boxes, (found := self._tracker.fit(frame.image, boxes))
        return found

    def _found(self, frame: Frame, boxes: list[Square]) -> list[Face | None] | None:
        """What an early look at the frame found, if it looked in these places."""
        looked, found = self._ahead.get(frame, ([], None))
        return found if len(looked) == len(boxes) and all(map(_is_near, looked, boxes)) else None

    def _is_calm(self, frames: Sequence[Frame], found: list[Face | None]) -> bool:
        return all(
            after
            and min(before.clarity, after.clarity) >= _SURE
            and _is_near(before.box, after.box)
            and _keeps_expression(before, after)
            and _eyes_agree(frames, before, after)
            for before, after in zip(self._faces, found, strict=True)
        )


def _moved_on(before: Square, now: Square, onward: float) -> Square:
    """Further by a proportion of its last move. A change of size is mostly the jaw's, which does not go on."""
    angle = now.angle + onward * math.remainder(now.angle - before.angle, math.tau)
    return Square(now.x + onward * (now.x - before.x), now.y + onward * (now.y - before.y), now.side, angle)


def _is_near(first: Square, second: Square) -> bool:
    return math.dist(first[:3], second[:3]) / first.side + abs(second.angle - first.angle) / 2 < _SHIFT


def _keeps_expression(before: Face, after: Face) -> bool:
    first, second = (np.linalg.norm(np.subtract(*face.mesh[_ENDS]), axis=1) for face in (before, after))
    return bool((np.abs(second - first) < _TOLERATED * before.eye_distance).all())


def _eyes_agree(frames: Sequence[Frame], before: Face, after: Face) -> bool:
    """Whether the eyes in each frame look like a blend of the first and last: no blink, cut or jolt lies between."""
    parts = np.array([(frame.time - frames[0].time) / (frames[-1].time - frames[0].time) for frame in frames])[:, None]
    start, end = (
        np.array([*face.mesh[OUTER_EYE_CORNERS, :2].mean(axis=0), 0.8 * face.box.side, face.box.angle])
        for face in (before, after)
    )
    places = start + parts * (end - start)
    eyes = np.array([_eyes(frame, Square(*place)) for frame, place in zip(frames, places, strict=True)], float)
    unexplained = eyes - eyes[0] - parts * (eyes[-1] - eyes[0])
    return bool((unexplained**2).mean(axis=1).max() < _UNEXPLAINED**2 * eyes[0].var())


def _eyes(frame: Frame, around: Square) -> np.ndarray:
    assert frame.image is not None
    grey = cv2.cvtColor(around.cut(frame.image, _EYES_SIDE), cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (_EYES_CELLS, _EYES_CELLS), interpolation=cv2.INTER_AREA)[_EYES_ROWS].ravel()


def interpolated(times: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Rows of values at other times, by cubic Hermite curves. Straight lines would lower the speeds by 5%."""
    if len(times) == 1:
        return values.repeat(len(wanted), axis=0)
    rows = values.reshape(len(times), -1)
    slopes = np.gradient(rows, times, axis=0)
    left = (np.searchsorted(times, wanted) - 1).clip(0, len(times) - 2)
    gap = np.diff(times)[left, None]
    part = ((wanted - times[left])[:, None] / gap).clip(0, 1)
    rise = rows[left + 1] - rows[left]
    bend = (1 - part) * (gap * slopes[left] - rise) - part * (gap * slopes[left + 1] - rise)
    return (rows[left] + part * (rise + (1 - part) * bend)).reshape(len(wanted), *values.shape[1:])
