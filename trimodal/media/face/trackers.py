"""The two trackers. Each gives all the faces in each frame of a video, and leaves it open whose they are."""

from collections import deque
from collections.abc import Iterable
from itertools import cycle, islice

import numpy as np

from trimodal.cache.models import fetch
from trimodal.errors import UserError
from trimodal.media.face.detection import CLEAR, Face, Square, find_faces, fit, right_way_up, tiles, turned, turned_back
from trimodal.media.face.networks import Networks
from trimodal.media.face.track import FACE_MODEL

_SEARCH_EVERY = 1.0
_AWAITED_SECONDS = 5.0
_FACES_IN_TILE = 4
_FINE_TILES_A_SEARCH = 3
_SUDDEN_FALL = 8.0
_MOST_FACES = 6


class BuiltInTracker:
    """Each frame's landmarks place the next frame's crop. Nothing is smoothed: that would damp what is measured."""

    def __init__(self) -> None:
        self._networks = Networks.of_this_thread()
        self._faces: list[Face] = []
        self._lost: deque[tuple[float, Square]] = deque(maxlen=_MOST_FACES)
        """When and where faces were lost."""
        self._shape: tuple[int, ...] = ()
        self._searched = -np.inf
        self._searches = 0
        self._turn = 0

    def step(self, image: np.ndarray, time: float, fitted: list[Face | None] | None = None) -> list[Face]:
        """`fitted` is what `fit` has already found of each face in this image."""
        if fresh := image.shape != self._shape:  # places in a frame of another size mean nothing here
            self._shape, self._faces = image.shape, []
            self._lost.clear()
        if due := fresh or time - self._searched >= _SEARCH_EVERY:
            self._searched, self._searches = time, self._searches + 1
        faces = self._follow(image, time, due, fitted or self.fit(image, (face.box for face in self._faces)))
        just_lost = len(faces) < len(self._faces)
        if faces:
            faces += find_faces(self._networks, image, self._beside(faces, image, time, due or just_lost), faces)
        else:
            faces = self._search(image, due or just_lost) or (self._search_turned(image, fresh) if due else [])
        self._faces = sorted(faces, key=lambda face: -face.box.side)[:_MOST_FACES]
        if self._faces:
            self._turn = self._faces[0].turn(self._turn)
        for found in [lost for lost in self._lost if any(face.box.holds(lost[1]) for face in faces)]:
            self._lost.remove(found)
        return self._faces

    def fit(self, image: np.ndarray, boxes: Iterable[Square]) -> list[Face | None]:
        """What an image shows in each box. The tracker stays where it is."""
        return [fit(self._networks, image, box) for box in boxes]

    def is_settled(self, time: float) -> bool:
        """Whether it has a face, and is waiting for no other to come back."""
        return bool(self._faces) and all(time - lost >= _AWAITED_SECONDS for lost, _ in self._lost)

    def _follow(self, image: np.ndarray, time: float, due: bool, fitted: list[Face | None]) -> list[Face]:
        """The faces of the frame before that are still there. Where two meet, the hidden one is lost."""
        faces: list[Face] = []
        for before, face in zip(self._faces, fitted, strict=True):
            if face and (due or face.clarity < before.clarity - _SUDDEN_FALL):
                face = right_way_up(self._networks, image, face)
            if face and not any(other.box.holds(face.box) and face.box.holds(other.box) for other in faces):
                faces.append(face)
            else:
                self._lost.append((time, before.box))
        return faces

    def _beside(self, faces: list[Face], image: np.ndarray, time: float, due: bool) -> list[Square]:
        """Where to look for others: where one was lost, and now and then all over, the finer tiles a few at a time."""
        searched = [_around(box) for lost, box in self._lost if due or time - lost < _AWAITED_SECONDS]
        if due:
            coarse = list(tiles(image, _FACES_IN_TILE * min(face.box.side for face in faces)))
            fine = list(tiles(image))[len(coarse) :]
            first = self._searches * _FINE_TILES_A_SEARCH % max(len(fine), 1)
            searched += coarse + list(islice(cycle(fine), first, first + min(len(fine), _FINE_TILES_A_SEARCH)))
        return list(turned(searched, self._turn))

    def _search(self, image: np.ndarray, thorough: bool) -> list[Face]:
        nearby = [_around(box) for _, box in self._lost][-_MOST_FACES if thorough else -2 :]
        faces = find_faces(
            self._networks, image, turned([*tiles(image, 0 if thorough else np.inf), *nearby], self._turn)
        )
        if faces and not thorough and not self._lost:  # the first face may not be alone
            return self._search(image, thorough=True)
        return faces

    def _search_turned(self, image: np.ndarray, thorough: bool) -> list[Face]:
        """Clear faces that lie another way up. Unless thorough, only one way a search gets the finer tiles."""
        searched: list[Square] = []
        for turn in (1, 2, 3):
            fine = thorough or turn == self._searches % 3 + 1
            searched += turned(tiles(image, 0 if fine else np.inf), self._turn + turn)
        return [face for face in find_faces(self._networks, image, searched) if face.clarity >= CLEAR]

    def close(self) -> None:
        """It holds nothing that needs closing."""


def _around(box: Square) -> Square:
    return Square(box.x, box.y, _FACES_IN_TILE * box.side)


class MediaPipeTracker:
    """Google's own package. It searches only the whole frame, and gives no confidence."""

    def __init__(self) -> None:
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
        self._milliseconds = -1
        self._checked = -np.inf
        self._turn = 0

    def step(self, image: np.ndarray, time: float) -> list[Face]:
        if time - self._checked >= _SEARCH_EVERY:
            self._checked, self._turn = time, self._turn_of(image)
        upright = np.ascontiguousarray(np.rot90(image, self._turn))
        self._milliseconds = max(self._milliseconds + 1, round(1000 * time))
        picture = self._mediapipe.Image(self._mediapipe.ImageFormat.SRGB, upright)
        result = self._landmarker.detect_for_video(picture, self._milliseconds)
        height, width = upright.shape[:2]
        faces = []
        for points, shapes in zip(result.face_landmarks, result.face_blendshapes, strict=True):
            mesh = np.array([(point.x, point.y, point.z) for point in points]) * (width, height, width)
            blendshapes = np.array([shape.score for shape in shapes])
            faces.append(Face.of(turned_back(mesh, upright.shape, -self._turn), 1.0, blendshapes))
        return faces

    def _turn_of(self, image: np.ndarray) -> int:
        """The package cannot tell which way is up, so the built-in networks do."""
        searched = [tile for turn in range(4) for tile in turned(tiles(image, np.inf), self._turn + turn)]
        clear = [face for face in find_faces(Networks.of_this_thread(), image, searched) if face.clarity >= CLEAR]
        return max(clear, key=lambda face: face.box.side).turn(self._turn) if clear else self._turn

    def close(self) -> None:
        self._landmarker.close()
