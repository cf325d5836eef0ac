"""What is known of one face, frame by frame, whether it came from a video or a table; and its aligned crop."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from trimodal.cache.models import ModelRef
from trimodal.errors import UnusableError

FACE_MODEL = ModelRef(
    "face_landmarker.task",
    "https://storage.googleapis.com/mediapipe-models/face_landmarker/face_landmarker/float16/1/face_landmarker.task",
    "64184e229b263107bc2b804c6625db1341ff2bb731874b0bcc2fe6544e0bc9ff",
)

Follow = Literal["auto", "largest", "left", "right", "centre"]
TrackerName = Literal["built_in", "mediapipe"]

POSE = ("pose_Tx", "pose_Ty", "pose_Tz", "pose_Rx", "pose_Ry", "pose_Rz")
GAZE = ("gaze_angle_x", "gaze_angle_y")
PICTURE = ("face_size", "brightness", "sharpness", "mouth_contrast")

BLENDSHAPES = (
    "_neutral",
    *"""browDownLeft browDownRight browInnerUp browOuterUpLeft browOuterUpRight cheekPuff cheekSquintLeft
    cheekSquintRight eyeBlinkLeft eyeBlinkRight eyeLookDownLeft eyeLookDownRight eyeLookInLeft eyeLookInRight
    eyeLookOutLeft eyeLookOutRight eyeLookUpLeft eyeLookUpRight eyeSquintLeft eyeSquintRight eyeWideLeft eyeWideRight
    jawForward jawLeft jawOpen jawRight mouthClose mouthDimpleLeft mouthDimpleRight mouthFrownLeft mouthFrownRight
    mouthFunnel mouthLeft mouthLowerDownLeft mouthLowerDownRight mouthPressLeft mouthPressRight mouthPucker mouthRight
    mouthRollLower mouthRollUpper mouthShrugLower mouthShrugUpper mouthSmileLeft mouthSmileRight mouthStretchLeft
    mouthStretchRight mouthUpperUpLeft mouthUpperUpRight noseSneerLeft noseSneerRight""".split(),  # noqa: SIM905
)

# fmt: off
USUAL_68 = [
    127, 234, 93, 58, 172, 136, 149, 148, 152, 377, 378, 365, 397, 288, 323, 454, 356,  # jaw
    70, 63, 105, 66, 107, 336, 296, 334, 293, 300,  # brows
    168, 197, 5, 4, 75, 97, 2, 326, 305,  # nose
    33, 160, 158, 133, 153, 144, 362, 385, 387, 263, 373, 380,  # eyes
    61, 39, 37, 0, 267, 269, 291, 405, 314, 17, 84, 181, 78, 82, 13, 312, 308, 317, 14, 87,  # mouth
]
# fmt: on
"""The points of the mesh that stand for OpenFace's 68."""

_LONGEST_FRAME = 0.25
CROP_SIDE = 224

# Where points of an upright average face lie, in a unit square that holds it from mid-forehead to chin.
REFERENCE = {
    0: (0.08, 0.34),
    8: (0.5, 0.97),
    16: (0.92, 0.34),
    31: (0.44, 0.55),
    33: (0.5, 0.58),
    35: (0.56, 0.55),
    36: (0.26, 0.32),
    39: (0.4, 0.32),
    42: (0.6, 0.32),
    45: (0.74, 0.32),
}
_STEADY = [31, 33, 35, 36, 39, 42, 45]
_STEADY_PLACES = np.array([complex(*REFERENCE[point]) for point in _STEADY])


class Tracking(NamedTuple):
    """All of the decoder that bears on the tracking, which covers every face whoever is followed."""

    tracker: TrackerName
    rate: float | None = None
    version: int = 0


@dataclass(frozen=True, eq=False)
class Frame:
    """A picture of a video, before tracking."""

    number: int
    time: float
    image: np.ndarray | None
    """Height x width x RGB bytes; None where the frame was lost."""


@dataclass(frozen=True, eq=False)
class Track:
    """Consecutive frames, a row each. What a source lacks is None; measurements on failed frames are NaN."""

    frames: np.ndarray
    """Frame numbers, from 1."""
    times: np.ndarray
    """Seconds on the recording's clock, rising."""
    success: np.ndarray
    confidence: np.ndarray
    quality: np.ndarray
    """How well the face can be seen, from 0 to 1."""
    landmarks: np.ndarray | None = None
    """Frames x the usual 68 points x (x, y), in pixels of the upright frame. The need is `landmarks`."""
    mesh: np.ndarray | None = None
    """Frames x 478 points x (x, y, z), in pixels, from video. Too large to cache; the need is `mesh`."""
    expression: np.ndarray | None = None
    """Action units or blendshapes, as `expression_names` lists them."""
    expression_names: tuple[str, ...] = ()
    pose: np.ndarray | None = None
    """`POSE`: millimetres from the camera and radians, as OpenFace defines them."""
    gaze: np.ndarray | None = None
    """`GAZE`: radians from the camera's axis, positive towards the image's right and bottom."""
    picture: np.ndarray | None = None
    """`PICTURE`: the parts of a video's quality."""
    crops: np.ndarray | None = None
    """Aligned RGB faces, from video; black on failed frames. The need is `crops`."""

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice | np.ndarray) -> "Track":
        return self._with({name: array[rows] for name, array in self.arrays().items()})

    def arrays(self) -> dict[str, np.ndarray]:
        values = ((field.name, getattr(self, field.name)) for field in fields(self))
        return {name: value for name, value in values if isinstance(value, np.ndarray)}

    @staticmethod
    def join(tracks: Sequence["Track"]) -> "Track":
        if len(tracks) == 1:
            return tracks[0]
        names = tracks[0].arrays()
        return tracks[0]._with({name: np.concatenate([getattr(track, name) for track in tracks]) for name in names})

    def failing(self, failed: np.ndarray) -> "Track":
        """The same track, with these frames failed too and all that was measured on failed frames blanked."""
        success = self.success & ~failed
        blanked = {"success": success, "quality": np.where(success, self.quality, 0)}
        for name, array in self.arrays().items():
            if array.ndim > 1 and not success.all():
                blanked[name] = array.copy()
                blanked[name][~success] = np.nan if array.dtype.kind == "f" else 0
        return self._with(blanked)

    def pieces(self, size: int) -> Iterator["Track"]:
        return (self[start : start + size] for start in range(0, len(self), size))

    def _with(self, arrays: dict[str, Any]) -> "Track":
        return replace(self, **arrays)


def frame_seconds(times: np.ndarray) -> np.ndarray:
    """How long each frame stands for: the time since the one before, or the usual time after a break."""
    steps = np.diff(times)
    if not len(steps):
        return np.zeros(len(times))
    usual = np.sort(steps)[(len(steps) - 1) // 2]
    return np.concatenate([[usual], np.where(steps > max(_LONGEST_FRAME, 2 * usual), usual, steps)])


def require_face(frames: int, tracked: int) -> None:
    if not tracked:
        raise UnusableError(f"no face was found in any of its {frames} frames")


def aligned_crop(image: np.ndarray | None, landmarks: np.ndarray | None, side: int = CROP_SIDE) -> np.ndarray:
    """The face, upright and of one size, by the eye corners and the base of the nose. Black if there is none."""
    import cv2

    if image is None or landmarks is None or np.isnan(landmarks[0, 0]):
        return np.zeros((side, side, 3), np.uint8)
    points = landmarks[_STEADY].astype(float) @ [1, 1j]
    spread = _STEADY_PLACES - _STEADY_PLACES.mean()
    across = np.vdot(spread, points) / np.vdot(spread, spread)  # the square's top edge, as a vector in the frame
    corner = points.mean() - across * _STEADY_PLACES.mean()
    fine = side * max(1, round(abs(across) / side))  # a large face is averaged down, where sampling would alias
    step = across / fine
    corner += step * (0.5 + 0.5j)
    to_frame = np.array([[step.real, -step.imag, corner.real], [step.imag, step.real, corner.imag]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    crop = cv2.warpAffine(image, to_frame, (fine, fine), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return crop if fine == side else cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA)
