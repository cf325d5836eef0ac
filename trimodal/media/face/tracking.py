"""From frames to a track."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np

from trimodal.media.face.alignment import aligned_crop
from trimodal.media.face.detector import Square
from trimodal.media.face.geometry import pose_and_gaze
from trimodal.media.face.person import Face
from trimodal.media.face.track import BLENDSHAPES, USUAL_68, Follow, Frame, Track, TrackerName, Watcher
from trimodal.media.face.trackers import BuiltInTracker, MediaPipeTracker, Tracker

CHUNK_FRAMES = 32
_PATCH = 128
# Quality rises from 0 to 1 between the first two values of each, and for brightness falls again.
_SIZES = (10, 50), (0, 1)
_BRIGHTNESSES = (0.015, 0.16, 0.92, 1), (0, 1, 1, 0)
_SHARPNESSES = (0.03, 0.2), (0, 1)


def track_frames(
    frames: Iterable[Frame], name: TrackerName, follow: Follow, watcher: Watcher | None = None
) -> Iterator[Track]:
    """The track, a few frames at a time."""
    tracker: Tracker = MediaPipeTracker(follow) if name == "mediapipe" else BuiltInTracker(follow)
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
            np.full((CHUNK_FRAMES, *shape), np.nan, np.float32) for shape in ((478, 3), (len(BLENDSHAPES),), (3,))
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
        ramps = zip(self._picture.T, (_SIZES, _BRIGHTNESSES, _SHARPNESSES), strict=True)
        visible = np.prod([np.interp(values, *ramp) for values, ramp in ramps], axis=0)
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


def _look(image: np.ndarray, face: Face) -> tuple[float, float, float]:
    """Pixels between the outer eye corners, mean grey from 0 to 1, and fine detail as a share of all contrast."""
    inner = Square(face.box.x, face.box.y, 0.65 * face.box.side, face.box.angle)
    grey = cv2.cvtColor(inner.cut(image, _PATCH), cv2.COLOR_RGB2GRAY)
    grey = cv2.resize(grey, (_PATCH // 2, _PATCH // 2), interpolation=cv2.INTER_AREA)
    mean, contrast = (value.item() for value in cv2.meanStdDev(grey))
    detail = cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S))[1].item()
    return float(np.linalg.norm(face.mesh[263] - face.mesh[33])), mean / 255, detail / max(contrast, 1)
