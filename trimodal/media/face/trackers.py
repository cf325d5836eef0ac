"""The two trackers. Each takes a video's frames in order, and gives the followed face and its blendshapes."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np

from trimodal.cache.models import fetch
from trimodal.errors import UserError
from trimodal.media.face.detector import Square, detect, tiles
from trimodal.media.face.networks import MESH_SIDE, Networks
from trimodal.media.face.person import Face, Person
from trimodal.media.face.track import FACE_MODEL, Follow

_MARGIN = 1.5
_PRESENT = 0.5
_SMALLEST_FACE = 16
_SEARCH_EVERY = 1.0
_FACES_IN_TILE = 4
_MOST_FACES = 4


class Tracker(Protocol):
    def step(self, image: np.ndarray, time: float) -> tuple[Face, np.ndarray] | None: ...

    def close(self) -> None: ...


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
