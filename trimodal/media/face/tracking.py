"""From a video's frames to a track, which is cached so that no other encoder or setting has to track it again."""

import math
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from typing import Any

import cv2
import numpy as np

from trimodal.cache.disk import DiskCache
from trimodal.errors import UnusableError
from trimodal.media.base import Request
from trimodal.media.face.geometry import pose_and_gaze
from trimodal.media.face.track import (
    BLENDSHAPES,
    PICTURE,
    USUAL_68,
    Follow,
    Frame,
    Track,
    TrackerName,
    Watcher,
    aligned_crop,
    require_face,
)
from trimodal.media.face.trackers import BuiltInTracker, Face, MediaPipeTracker, Square
from trimodal.media.face.video import read_frames
from trimodal.records import Source

CHUNK_FRAMES = 32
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
_CHUNKS_IN_ENTRY = 32


def track_frames(
    frames: Iterable[Frame], name: TrackerName, follow: Follow, watcher: Watcher | None = None
) -> Iterator[Track]:
    """The track, a few frames at a time."""
    tracker = MediaPipeTracker(follow) if name == "mediapipe" else BuiltInTracker(follow)
    with closing(tracker):
        chunk = _Chunk()
        for frame in frames:
            mesh = chunk.add(frame, None if frame.image is None else tracker.step(frame.image, frame.time))
            if watcher:
                watcher(frame, mesh)
            if chunk.count == CHUNK_FRAMES:
                yield chunk.track()
                chunk = _Chunk()
        if chunk.count:
            yield chunk.track()


def track_with_crops(frames: Iterable[Frame], name: TrackerName, follow: Follow) -> Iterator[Track]:
    crops: list[np.ndarray] = []

    def cut(frame: Frame, mesh: np.ndarray) -> None:
        crops.append(aligned_crop(frame.image, mesh[USUAL_68, :2]))

    for chunk in track_frames(frames, name, follow, cut):
        yield replace(chunk, crops=np.stack(crops))
        crops.clear()


class _Chunk:
    def __init__(self) -> None:
        self.count = 0
        self._clock = np.zeros((CHUNK_FRAMES, 2))
        self._sizes = np.zeros((CHUNK_FRAMES, 2))
        self._confidence = np.zeros(CHUNK_FRAMES, np.float32)
        self._mesh, self._expression, self._picture = (
            np.full((CHUNK_FRAMES, *shape), np.nan, np.float32)
            for shape in ((478, 3), (len(BLENDSHAPES),), (len(PICTURE),))
        )

    def add(self, frame: Frame, found: tuple[Face, np.ndarray] | None) -> np.ndarray:
        row, self.count = self.count, self.count + 1
        self._clock[row] = frame.number, frame.time
        if found and frame.image is not None:
            face, self._expression[row] = found
            self._mesh[row], self._confidence[row] = face.mesh.round(2), face.confidence
            self._sizes[row], self._picture[row] = frame.image.shape[1::-1], _look(frame.image, face)
        return self._mesh[row]

    def track(self) -> Track:
        success = self._confidence > 0
        pose, gaze = (np.full((CHUNK_FRAMES, width), np.nan, np.float32) for width in (6, 2))
        pose[success], gaze[success] = pose_and_gaze(self._mesh[success].astype(float), self._sizes[success])
        visible = np.prod([np.interp(self._picture[:, at], *_FACTORS[name]) for at, name in enumerate(PICTURE)], axis=0)
        track = Track(
            frames=self._clock[:, 0].astype(np.int64),
            times=self._clock[:, 1],
            success=success,
            confidence=self._confidence,
            quality=np.where(success, visible * self._confidence, 0).astype(np.float32),
            mesh=self._mesh,
            expression=self._expression,
            expression_names=BLENDSHAPES,
            pose=pose,
            gaze=gaze,
            picture=self._picture,
        )
        return replace(track, landmarks=self._mesh[:, USUAL_68, :2])[: self.count]


def _look(image: np.ndarray, face: Face) -> tuple[float, ...]:
    """`PICTURE`: outer eye distance, mean grey, and fine detail and the mouth's contrast over the face's contrast."""
    grey = _grey(image, face.box._replace(side=0.65 * face.box.side), _PATCH)
    grey = cv2.resize(grey, (_PATCH // 2, _PATCH // 2), interpolation=cv2.INTER_AREA)
    x, y, _ = face.mesh[_MOUTH].sum(axis=0) / len(_MOUTH)
    mouth = _grey(image, Square(x, y, 0.2 * face.box.side, face.box.angle), _MOUTH_PATCH)
    contrast, detail, lips = (cv2.meanStdDev(part)[1].item() for part in (grey, cv2.Laplacian(grey, cv2.CV_16S), mouth))
    size = math.dist(face.mesh[33], face.mesh[263])
    return size, cv2.mean(grey)[0] / 255, detail / max(contrast, 1), lips / max(contrast, 1)


def _grey(image: np.ndarray, part: Square, pixels: int) -> np.ndarray:
    return cv2.cvtColor(part.cut(image, pixels), cv2.COLOR_RGB2GRAY)


@dataclass
class _Index:
    """What is known of a whole track. It is stored last, so an interrupted track has none."""

    entries: int = 0
    frames: int = 0
    tracked: int = 0
    frozen: bool = True


def video_track(
    source: Source, request: Request, settings: Any, tracker: TrackerName, follow: Follow
) -> Iterator[Track]:
    cache, key = request.cache, ["face track", settings, source.spans, request.degradation_key()]
    index = _whole_index(cache, key) if cache and "mesh" not in request.needs else None
    if cache and index:
        tracks: Iterator[Track] = (_entry(cache, key, number) for number in range(index.entries))
        if "crops" in request.needs and index.tracked:
            tracks = _with_crops(tracks, request.degraded("face", read_frames(source)))
        yield from tracks
    else:
        index = _Index()
        frames = request.degraded("face", _noting_change(read_frames(source), index))
        track = track_with_crops if "crops" in request.needs else track_frames
        yield from _caching(track(frames, tracker, follow), cache, key, index)
    require_face(index.frames, index.tracked)
    if index.frozen:
        raise UnusableError("it is a still picture: all its frames are the same")


def _with_crops(tracks: Iterator[Track], frames: Iterator[Frame]) -> Iterator[Track]:
    for chunk in (chunk for track in tracks for chunk in track.pieces(CHUNK_FRAMES)):
        assert chunk.landmarks is not None
        yield replace(chunk, crops=np.stack([aligned_crop(next(frames).image, points) for points in chunk.landmarks]))


def _noting_change(frames: Iterator[Frame], index: _Index) -> Iterator[Frame]:
    first: Any = None
    for frame in frames:
        first = frame.image if first is None else first
        index.frozen = index.frozen and np.array_equal(first, np.asarray(frame.image))
        yield frame


def _caching(chunks: Iterator[Track], cache: DiskCache | None, key: Any, index: _Index) -> Iterator[Track]:
    held: list[Track] = []

    def store() -> None:
        if cache and held:
            cache.put([key, index.entries], None, Track.join(held).arrays())
            index.entries += 1
        held.clear()

    for chunk in chunks:
        index.frames += len(chunk)
        index.tracked += int(chunk.success.sum())
        held.append(replace(chunk, mesh=None, crops=None))
        if len(held) == _CHUNKS_IN_ENTRY:
            store()
        yield chunk
    store()
    if cache:
        cache.put(key, asdict(index))


def _whole_index(cache: DiskCache, key: Any) -> _Index | None:
    index = _Index(**entry[0]) if (entry := cache.get(key)) else None
    return index if index and all(cache.get([key, number]) for number in range(index.entries)) else None


def _entry(cache: DiskCache, key: Any, number: int) -> Track:
    if (entry := cache.get([key, number])) is None:
        raise OSError("its cached track vanished while it was being read")
    return Track(**entry[1], expression_names=BLENDSHAPES)
