"""Every face in a video, tracked once and stored, so that the participant's can be chosen from the whole of it."""

import math
from collections import defaultdict
from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import cv2
import numpy as np

from trimodal.cache.disk import Arrays, DiskCache
from trimodal.media.face.detection import Face, Square, turned_back
from trimodal.media.face.geometry import pose_and_gaze
from trimodal.media.face.likeness import differences, likeness
from trimodal.media.face.networks import Networks
from trimodal.media.face.people import ANOTHER_FACE, Person, Tracklet, allowance, find_people
from trimodal.media.face.skipping import Sighting, Skipper, interpolated
from trimodal.media.face.track import PICTURE, USUAL_68, Frame, Tracking, aligned_crop, frame_seconds
from trimodal.media.face.trackers import BuiltInTracker, MediaPipeTracker
from trimodal.parallel import consume_in_batches

_FRAMES_IN_ENTRY = 256
_FRAMES_IN_BATCH = 8
_REACH = 1.5
_CUT = 0.95 * ANOTHER_FACE
_MOST_LIKENESSES = 32
_FIRST_LIKENESS_EVERY = 0.2
_SETTLING_FRAMES = 6
_SMOOTHING = 0.3
# Over these seconds, a blendshape of a living face changes by this much. In time everybody blinks.
_LEAST_EXPRESSION = ((2, 10), (0.05, 0.15))
_INTERPOLATED = ("mouth", "expression", "pose", "gaze", "landmarks", "mesh")
_PATCH = 128
_MOUTH_PATCH = 32
_MOUTH = [0, 17, 61, 291]
# Quality is a product of factors, each running through these values and scores.
_FACTORS = {
    "face_size": ((10, 50), (0, 1)),
    "brightness": ((0.015, 0.16, 0.92, 1), (0, 1, 1, 0)),
    "sharpness": ((0.05, 0.3), (0, 1)),
    "mouth_contrast": ((0.05, 0.2), (0.4, 1)),  # behind a mask, eyes and pose are still of use
}


@dataclass(frozen=True, eq=False)
class Survey:
    """Entries of a few hundred frames, and an index. That is stored last, so an interrupted survey has none.

    An entry has `frames` and `times` for each frame. Its other arrays have a row for each face in each frame: the
    frame's `position` in the entry, the `tracklet`, the `turn` that sets it upright, and a `Track`'s measurements.
    """

    store: DiskCache
    key: Any
    facts: dict[str, Any]
    index: Arrays

    @classmethod
    def stored(cls, store: DiskCache, key: Any) -> "Survey | None":
        index = store.get(key)
        whole = index and all(store.get([key, number]) for number in range(index[0]["entries"]))
        return cls(store, key, *index) if index and whole else None

    @classmethod
    def make(
        cls, frames: Iterable[Frame], settings: Tracking, store: DiskCache, key: Any, bulky: Collection[str] = ()
    ) -> "Survey":
        """`bulky` names which of `mesh` and `crops` to store too."""
        recorder = _Recorder(store, key, bulky)
        with closing(_sightings(iter(frames), settings)) as sightings:
            consume_in_batches(recorder.add, sightings, _FRAMES_IN_BATCH)
        return cls(store, key, *recorder.finish())

    def entries(self) -> Iterator[Arrays]:
        for number in range(self.facts["entries"]):
            if (entry := self.store.get([self.key, number])) is None:
                raise OSError("its cached track vanished while it was being read")
            yield entry[1]

    def people(self) -> tuple[list[Person], np.ndarray]:
        """Everyone in view, and the times of all frames."""
        clocks, columns = [], defaultdict(list)
        for entry in self.entries():
            clocks.append(entry["times"])
            if "tracklet" in entry:
                columns["times"].append(entry["times"][entry["position"]])
                for name in ("tracklet", "place", "mouth"):
                    columns[name].append(entry[name])
        clock = np.concatenate([np.empty(0), *clocks])
        if not columns:
            return [], clock
        times, numbers, places, mouth = map(np.concatenate, columns.values())
        seconds = frame_seconds(clock)[np.searchsorted(clock, times)]
        rows = np.split(np.argsort(numbers, kind="stable"), np.bincount(numbers).cumsum()[:-1])
        likenesses = np.split(self.index["likenesses"], self.index["counts"].cumsum()[:-1])
        moves = self.index["changes"] >= np.interp(np.bincount(numbers, seconds), *_LEAST_EXPRESSION)
        tracklets = (
            Tracklet(at, times[own], seconds[own], places[own], mouth[own], moves[at], likenesses[at], flicker)
            for at, (own, flicker) in enumerate(zip(rows, self.index["flickers"], strict=True))
        )
        return find_people(tracklets, _REACH, differences), clock


def _sightings(frames: Iterator[Frame], settings: Tracking) -> Generator[Sighting, None, None]:
    with closing(MediaPipeTracker() if settings.tracker == "mediapipe" else BuiltInTracker()) as tracker:
        if settings.rate and isinstance(tracker, BuiltInTracker):
            skipper = Skipper(tracker, settings.rate)
            for first in frames:  # an entry at a time, so that each can be filled in by itself
                yield from skipper.sightings(chain([first], islice(frames, _FRAMES_IN_ENTRY - 1)))
        else:
            for frame in frames:
                yield frame, [] if frame.image is None else tracker.step(frame.image, frame.time)


class _Recorder:
    """Measures the faces that a tracker has found, and stores them."""

    def __init__(self, store: DiskCache, key: Any, bulky: Collection[str]) -> None:
        self._store, self._key = store, key
        self._facts: dict[str, Any] = {"entries": 0, "frames": 0, "frozen": True}
        self._follower, self._entry = _Follower(), _Entry(bulky)
        self._first: np.ndarray | None = None

    def add(self, sighting: Sighting) -> None:
        frame, faces = sighting
        self._facts["frames"] += 1
        if frame.image is not None:
            self._first = frame.image if self._first is None else self._first
            self._facts["frozen"] = self._facts["frozen"] and np.array_equal(self._first, frame.image)
        if faces is None:
            self._entry.skip(frame)
        else:
            self._entry.add(frame, [] if frame.image is None else self._follower.step(frame.image, frame.time, faces))
        if len(self._entry) == _FRAMES_IN_ENTRY:
            self._put()

    def finish(self) -> tuple[dict[str, Any], Arrays]:
        if len(self._entry):
            self._put()
        self._store.put(self._key, self._facts, index := self._follower.index())
        return self._facts, index

    def _put(self) -> None:
        self._store.put([self._key, self._facts["entries"]], None, self._entry.take())
        self._facts["entries"] += 1


@dataclass(eq=False)
class _Stretch:
    """A tracklet while it is being tracked."""

    number: int
    face: Face
    likeness: np.ndarray
    turn: int
    frames: int = 0
    flicker: float = 0.0
    """The running mean of the difference in likeness from the face that was in this place a frame before."""
    likenesses: list[np.ndarray] = field(default_factory=list)
    sampled: float = -np.inf
    interval: float = _FIRST_LIKENESS_EVERY
    expression: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
    """The smoothed blendshapes, and the lowest and highest that those have been."""

    def advance(self, face: Face, likeness: np.ndarray, time: float) -> None:
        self.face, self.likeness, self.turn = face, likeness, face.turn(self.turn)
        if time - self.sampled >= self.interval:
            self.likenesses.append(likeness)
            self.sampled = time
        if len(self.likenesses) > _MOST_LIKENESSES:
            self.likenesses, self.interval = self.likenesses[::2], 2 * self.interval

    def note(self, blendshapes: np.ndarray) -> None:
        self.frames += 1
        smooth, low, high = self.expression or (blendshapes,) * 3
        smooth = smooth + _SMOOTHING * (blendshapes - smooth)
        if self.frames <= _SETTLING_FRAMES:
            low = high = smooth
        self.expression = smooth, np.minimum(low, smooth), np.maximum(high, smooth)

    def change(self) -> float:
        """The widest range of any blendshape."""
        return (self.expression[2] - self.expression[1]).max() if self.expression else 0.0


class _Follower:
    """Continues each tracklet with the face in its place, unless that looks otherwise, as it does after a cut."""

    def __init__(self) -> None:
        self._all: list[_Stretch] = []
        self._current: list[_Stretch] = []
        self._turn = 0

    def step(self, image: np.ndarray, time: float, faces: list[Face]) -> list[_Stretch]:
        waiting, self._current = self._current, []
        for face in faces:
            seen = likeness(image, face)
            near = {
                stretch: differences(stretch.likeness[None], seen[None]).item()
                for stretch in waiting
                if stretch.face.box.holds(face.box)
            }
            before = min(near, key=near.__getitem__, default=None)
            if before and near[before] < _CUT * allowance(before.flicker):
                waiting.remove(stretch := before)
            else:
                self._all.append(stretch := _Stretch(len(self._all), face, seen, self._turn))
            if before:
                stretch.flicker = (1 - _SMOOTHING) * before.flicker + _SMOOTHING * near[before]
            stretch.advance(face, seen, time)
            self._current.append(stretch)
        if self._current:
            self._turn = self._current[0].turn
        return self._current

    def index(self) -> Arrays:
        likenesses = [[*stretch.likenesses, stretch.likeness] for stretch in self._all]
        return {
            "likenesses": np.array([one for own in likenesses for one in own], np.float32),
            "counts": np.array(list(map(len, likenesses)), np.int64),
            "flickers": np.array([stretch.flicker for stretch in self._all], float),
            "changes": np.array([stretch.change() for stretch in self._all], float),
        }


class _Entry:
    """Collects the measurements of the frames that are not stored yet."""

    def __init__(self, bulky: Collection[str]) -> None:
        self._bulky = bulky
        self._networks = Networks.of_this_thread()  # the tracker, on another thread, leaves the blendshapes to this
        self._clock: list[tuple[int, float]] = []
        self._rows: list[dict[str, Any]] = []
        self._shown: list[range] = []
        """For each frame, the rows of its faces. A skipped frame repeats those of the frame before."""

    def __len__(self) -> int:
        return len(self._clock)

    def add(self, frame: Frame, stretches: Iterable[_Stretch]) -> None:
        first = len(self._rows)
        for stretch in stretches:
            assert frame.image is not None
            self._rows.append(self._measured(frame.image, stretch))
        self._clock.append((frame.number, frame.time))
        self._shown.append(range(first, len(self._rows)))

    def skip(self, frame: Frame) -> None:
        self._clock.append((frame.number, frame.time))
        self._shown.append(self._shown[-1])

    def _measured(self, image: np.ndarray, stretch: _Stretch) -> dict[str, Any]:
        face, turn = stretch.face, stretch.turn
        mesh = turned_back(face.mesh, image.shape, turn)
        height, width = np.rot90(image, turn).shape[:2]
        blendshapes = self._networks.blendshapes(mesh) if face.blendshapes is None else face.blendshapes
        stretch.note(blendshapes)
        # Left and right are a player's, unless it shows the people on their sides, one above the other.
        x, y = turned_back(np.array([face.box[:2]]), image.shape, turn if turn % 2 else 0)[0]
        row = {
            "position": len(self._clock),
            "tracklet": stretch.number,
            "turn": turn,
            "size": (width, height),
            "place": np.array([x - width / 2, y - height / 2, face.box.side], np.float32) / width,
            "mouth": np.float32(math.dist(mesh[13], mesh[14]) / face.eye_distance),
            "confidence": np.float32(face.confidence),
            "mesh": mesh.round(2).astype(np.float32),
            "expression": blendshapes.astype(np.float32),
            "picture": np.array(_look(image, face), np.float32),
        }
        if "crops" in self._bulky:
            row["crops"] = aligned_crop(image, face.mesh[USUAL_68, :2])
        return row

    def take(self) -> Arrays:
        numbers, times = zip(*self._clock, strict=True)
        entry = {"frames": np.array(numbers, np.int64), "times": np.array(times, float)}
        if self._rows:
            entry |= self._filled(self._columns(), entry["times"])
        self._clock, self._rows, self._shown = [], [], []
        return entry

    def _columns(self) -> Arrays:
        """The rows as arrays, with all that follows from their meshes."""
        columns = {name: np.array([row[name] for row in self._rows]) for name in self._rows[0]}
        mesh = columns["mesh"] if "mesh" in self._bulky else columns.pop("mesh")
        pose, gaze = pose_and_gaze(mesh.astype(float), columns.pop("size"))
        factors = [np.interp(columns["picture"][:, at], *_FACTORS[name]) for at, name in enumerate(PICTURE)]
        quality = np.prod(factors, axis=0) * columns["confidence"]
        derived = {"pose": pose, "gaze": gaze, "quality": quality, "landmarks": mesh[:, USUAL_68, :2]}
        return columns | {name: array.astype(np.float32) for name, array in derived.items()}

    def _filled(self, measured: Arrays, times: np.ndarray) -> Arrays:
        """With rows for the skipped frames. Nothing is interpolated across a cut or a quarter turn."""
        repeated = np.fromiter(chain.from_iterable(self._shown), int)
        filled = {name: array[repeated] for name, array in measured.items()}
        filled["position"] = np.arange(len(times)).repeat(list(map(len, self._shown)))
        skipped, times = filled["position"] != measured["position"][repeated], times[filled["position"]]
        runs = 4 * filled["tracklet"] + filled["turn"]
        for run in np.unique(runs[skipped]):
            known, wanted = (runs == run) & ~skipped, (runs == run) & skipped
            for name in filled.keys() & _INTERPOLATED:
                filled[name][wanted] = interpolated(times[known], filled[name][known], times[wanted])
        return filled | {"expression": filled["expression"].clip(0, 1)}


def _look(image: np.ndarray, face: Face) -> tuple[float, ...]:
    """`PICTURE`: outer eye distance, mean grey, and fine detail and the mouth's contrast over the face's contrast."""
    grey = _grey(image, face.box._replace(side=0.65 * face.box.side), _PATCH)
    grey = cv2.resize(grey, (_PATCH // 2, _PATCH // 2), interpolation=cv2.INTER_AREA)
    x, y, _ = face.mesh[_MOUTH].sum(axis=0) / len(_MOUTH)
    mouth = _grey(image, Square(x, y, 0.2 * face.box.side, face.box.angle), _MOUTH_PATCH)
    contrast, detail, lips = (cv2.meanStdDev(part)[1].item() for part in (grey, cv2.Laplacian(grey, cv2.CV_16S), mouth))
    return face.eye_distance, cv2.mean(grey)[0] / 255, detail / max(contrast, 1), lips / max(contrast, 1)


def _grey(image: np.ndarray, part: Square, pixels: int) -> np.ndarray:
    return cv2.cvtColor(part.cut(image, pixels), cv2.COLOR_RGB2GRAY)
