"""The two trackers. Each finds the faces in a video's frames, stays with one person, and gives their blendshapes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from trimodal.cache.models import fetch
from trimodal.errors import UserError
from trimodal.media.face.networks import DETECTOR_SIDE, MESH_SIDE, Networks
from trimodal.media.face.track import FACE_MODEL, Follow, choose

_ANCHORS = np.concatenate(
    [
        np.repeat(np.mgrid[:cells, :cells].reshape(2, -1).T[:, ::-1] + 0.5, each, axis=0) * DETECTOR_SIDE / cells
        for cells, each in ((16, 2), (8, 6))
    ]
)
_SAME_FACE_OVERLAP = 0.5
_TILE_STEP = 0.7
_SMALLEST_TILE = 160
_MOST_HALVINGS = 3
_MARGIN = 1.5
_PRESENT = 0.5
_SMALLEST_FACE = 16
_SEARCH_EVERY = 1.0
_FACES_IN_TILE = 4
_MOST_FACES = 4


class Square(NamedTuple):
    """A part of a frame, in pixels, turned clockwise by `angle` radians about its centre."""

    x: float
    y: float
    side: float
    angle: float = 0.0

    def to_frame(self, pixels: int) -> np.ndarray:
        """The affine map from a cut-out of this many pixels a side."""
        scale = self.side / pixels
        cos, sin = scale * np.cos(self.angle), scale * np.sin(self.angle)
        return np.array([[cos, -sin, self.x - (cos - sin) * pixels / 2], [sin, cos, self.y - (sin + cos) * pixels / 2]])

    def cut(self, image: np.ndarray, pixels: int, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, self.to_frame(pixels), (pixels, pixels), flags=flags, borderMode=border)

    def holds(self, other: "Square") -> bool:
        return max(abs(other.x - self.x), abs(other.y - self.y)) < self.side / 2


def tiles(image: np.ndarray, smallest: float = 0) -> Iterator[Square]:
    """The whole frame, then overlapping tiles of half the side, and so on: the detector sees only large faces."""
    height, width = image.shape[:2]
    for halvings in range(_MOST_HALVINGS + 1):
        side = max(width, height) / 2**halvings
        if halvings and side < max(smallest, _SMALLEST_TILE):
            return
        for y, x in product(_centres(height, side), _centres(width, side)):
            yield Square(x, y, side)


def _centres(length: int, side: float) -> np.ndarray:
    if side >= length:
        return np.array([length / 2])
    return np.linspace(side / 2, length - side / 2, int(np.ceil((length - side) / (_TILE_STEP * side))) + 1)


def detect(networks: Networks, image: np.ndarray, searched: Iterable[Square]) -> Iterator[Square]:
    """The box of each likely face in each tile, levelled on the eyes. Tiles that overlap give a face twice."""
    for tile in searched:
        offsets, logits = networks.detect(tile.cut(image, DETECTOR_SIDE, cv2.BORDER_CONSTANT))
        likely = np.flatnonzero(logits > 0)
        scores = 1 / (1 + np.exp(-logits[likely]))
        found = offsets[likely, :8].reshape(-1, 4, 2) * (tile.side / DETECTOR_SIDE)  # centre, size and two eyes
        corner = np.array([tile.x, tile.y]) - tile.side / 2
        found[:, [0, 2, 3]] += (corner + _ANCHORS[likely] * tile.side / DETECTOR_SIDE)[:, None]
        while len(found):
            same = _overlap(found[:, 0], found[:, 1], int(scores.argmax())) > _SAME_FACE_OVERLAP
            same[scores.argmax()] = True
            centre, size, first_eye, second_eye = np.average(found[same], axis=0, weights=scores[same])
            yield Square(centre[0], centre[1], size.max(), np.arctan2(*(second_eye - first_eye)[::-1]))
            found, scores = found[~same], scores[~same]


def _overlap(centres: np.ndarray, sizes: np.ndarray, best: int) -> np.ndarray:
    """Each box's intersection with the best, over their union."""
    low, high = centres - sizes / 2, centres + sizes / 2
    common = (np.minimum(high, high[best]) - np.maximum(low, low[best])).clip(0).prod(axis=1)
    return common / (sizes.prod(axis=1) + sizes[best].prod() - common)


@dataclass(frozen=True, eq=False)
class Face:
    """A face in one frame."""

    mesh: np.ndarray
    box: Square
    confidence: float

    @classmethod
    def of(cls, mesh: np.ndarray, confidence: float) -> "Face":
        x, y = mesh[:, 0], mesh[:, 1]
        left, right, top, bottom = x.min(), x.max(), y.min(), y.max()
        angle = np.arctan2(y[263] - y[33], x[263] - x[33])
        box = Square((left + right) / 2, (top + bottom) / 2, max(right - left, bottom - top), angle)
        return cls(mesh, box, confidence)


class Person:
    """The one who is followed, and where each of the others was last seen. Only their places tell people apart."""

    def __init__(self, follow: Follow) -> None:
        self._follow = follow
        self._others: list[Square] = []
        self.last: Square | None = None

    def among(self, faces: Sequence[Face], width: int) -> Face | None:
        """The first time, the face that the rule chooses. From then on, the one who has moved least from there."""
        if not faces:
            return None
        if self.last is None:
            x, _, sides, _ = np.array([face.box for face in faces]).T
            self.last = faces[choose(self._follow, x - width / 2, sides)].box
        own = self._match([self.last, *self._others], faces).get(0)
        self.note(own, [face for face in faces if face is not own])
        return own

    def note(self, own: Face | None, others: Sequence[Face]) -> None:
        if own:
            self.last = own.box
            self._others = [box for box in self._others if not box.holds(own.box)]  # they have left that place
        moved = self._match(self._others, others)
        self._others = [box for at, box in enumerate(self._others) if at not in moved] + [face.box for face in others]

    @staticmethod
    def _match(known: Sequence[Square], faces: Sequence[Face]) -> dict[int, Face]:
        """The face of each known place that has one, nearest pairs first."""
        pairs = [(at, face) for at in range(len(known)) for face in faces]
        matched: dict[int, Face] = {}
        for at, face in sorted(pairs, key=lambda pair: _distance(known[pair[0]], pair[1].box)):
            if at not in matched and face not in matched.values():
                matched[at] = face
        return matched


def _distance(before: Square, now: Square) -> float:
    return np.hypot(now.x - before.x, now.y - before.y) / now.side + 2 * abs(np.log(now.side / before.side))


def find_faces(networks: Networks, image: np.ndarray, searched: Iterable[Square], known: Face | None) -> list[Face]:
    """Each face but the known one, once. A detection counts only if the landmark network sees a face there too."""
    faces = [known] if known else []
    for box in detect(networks, image, searched):
        if any(face.box.holds(box) for face in faces):
            continue
        if (found := _fit(networks, image, box)) and not any(face.box.holds(found.box) for face in faces):
            faces.append(found)
    return [face for face in faces if face is not known]


def _fit(networks: Networks, image: np.ndarray, box: Square) -> Face | None:
    around = box._replace(side=_MARGIN * box.side)
    mesh, confidence = networks.mesh(around.cut(image, MESH_SIDE))
    if not confidence >= _PRESENT:
        return None
    to_frame = around.to_frame(MESH_SIDE)
    mesh[:, :2] = mesh[:, :2] @ to_frame[:, :2].T + to_frame[:, 2]
    mesh[:, 2] *= around.side / MESH_SIDE
    face = Face.of(mesh, confidence)
    return face if face.box.side >= _SMALLEST_FACE else None


class BuiltInTracker:
    """Each frame's landmarks place the next frame's crop. Nothing is smoothed: that would damp what is measured."""

    def __init__(self, follow: Follow) -> None:
        self._networks = Networks.of_this_thread()
        self._person = Person(follow)
        self._face: Face | None = None
        self._searched = -np.inf

    def step(self, image: np.ndarray, time: float) -> tuple[Face, np.ndarray] | None:
        face = self._face and _fit(self._networks, image, self._face.box)
        if due := time - self._searched >= _SEARCH_EVERY:
            self._searched = time
        if face is None:
            face = self._search(image, thorough=due or self._face is not None)
        elif due:  # to know the others when the followed face is lost
            searched = tiles(image, _FACES_IN_TILE * face.box.side)
            self._person.note(face, find_faces(self._networks, image, searched, face))
        else:
            self._person.note(face, [])
        self._face = face
        return (face, self._networks.blendshapes(face.mesh)) if face else None

    def _search(self, image: np.ndarray, thorough: bool) -> Face | None:
        last = self._person.last
        nearby = [Square(last.x, last.y, _FACES_IN_TILE * last.side)] if last else []
        faces = find_faces(self._networks, image, [*tiles(image, 0 if thorough else np.inf), *nearby], None)
        if faces and last is None and not thorough:  # the rule must choose among all who are there
            return self._search(image, thorough=True)
        return self._person.among(faces, image.shape[1])

    def close(self) -> None:
        """It holds nothing that needs closing."""


class MediaPipeTracker:
    """Google's own package. It searches only the whole frame, and gives no confidence."""

    def __init__(self, follow: Follow) -> None:
        try:
            import mediapipe
        except ImportError as error:
            fix = "In an environment of its own, since it replaces OpenCV, run: pip install '.[mediapipe]'"
            raise UserError(f"The tracker 'mediapipe' cannot be imported ({error}). {fix}") from None
        vision = mediapipe.tasks.vision
        options = vision.FaceLandmarkerOptions(
            mediapipe.tasks.BaseOptions(model_asset_path=str(fetch(FACE_MODEL).path)),
            vision.RunningMode.VIDEO,
            num_faces=_MOST_FACES,
            output_face_blendshapes=True,
        )
        try:
            self._landmarker = vision.FaceLandmarker.create_from_options(options)
        except OSError as error:
            raise UserError(f"The tracker 'mediapipe' cannot start ({error}). Install libegl1 and libgles2.") from None
        self._mediapipe = mediapipe
        self._person = Person(follow)
        self._milliseconds = -1

    def step(self, image: np.ndarray, time: float) -> tuple[Face, np.ndarray] | None:
        self._milliseconds = max(self._milliseconds + 1, round(1000 * time))
        picture = self._mediapipe.Image(self._mediapipe.ImageFormat.SRGB, np.ascontiguousarray(image))
        result = self._landmarker.detect_for_video(picture, self._milliseconds)
        height, width = image.shape[:2]
        meshes = (np.array([(point.x, point.y, point.z) for point in points]) for points in result.face_landmarks)
        faces = [Face.of(mesh * (width, height, width), 1.0) for mesh in meshes]
        if (face := self._person.among(faces, width)) is None:
            return None
        return face, np.array([shape.score for shape in result.face_blendshapes[faces.index(face)]])

    def close(self) -> None:
        self._landmarker.close()
