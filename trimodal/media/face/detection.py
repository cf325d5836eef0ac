"""Finding the faces in one picture, whichever way up they are."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from trimodal.media.face.networks import DETECTOR_SIDE, MESH_SIDE, Networks

QUARTER_TURN = np.pi / 2
CLEAR = 12.0
"""The `clarity` of a face that is plainly one. The landmark network also sees an upright face in one that is upside
down, but less clearly than this."""
OUTER_EYE_CORNERS = [33, 263]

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
_CLEARER_BY = 4.0
_STEEPEST_TILT = np.radians(70)
_FACES_IN_TURNED_TILE = 3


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

    def turned_with(self, tile: "Square") -> "Square":
        """Where it lies once it is turned by the tile's angle, about the tile's centre."""
        offset = complex(self.x - tile.x, self.y - tile.y) * np.exp(1j * tile.angle)
        return Square(tile.x + offset.real, tile.y + offset.imag, self.side, self.angle + tile.angle)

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
            box = Square(centre[0], centre[1], size.max(), np.arctan2(*(second_eye - first_eye)[::-1]))
            yield box.turned_with(tile) if tile.angle else box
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
    blendshapes: np.ndarray | None = None
    """Where the tracker has computed them already."""

    @classmethod
    def of(cls, mesh: np.ndarray, confidence: float, blendshapes: np.ndarray | None = None) -> "Face":
        x, y = mesh[:, 0], mesh[:, 1]
        left, right, top, bottom = x.min(), x.max(), y.min(), y.max()
        first, second = OUTER_EYE_CORNERS
        angle = np.arctan2(y[second] - y[first], x[second] - x[first])
        box = Square((left + right) / 2, (top + bottom) / 2, max(right - left, bottom - top), angle)
        return cls(mesh, box, confidence, blendshapes)

    @property
    def clarity(self) -> float:
        """The log-odds of its confidence."""
        return math.log(self.confidence / max(1 - self.confidence, 1e-15))

    @property
    def eye_distance(self) -> float:
        """Pixels between the outer corners of the eyes."""
        return math.dist(*self.mesh[OUTER_EYE_CORNERS])

    def turn(self, so_far: int) -> int:
        """The clockwise quarter turns by which its picture is off upright. A tilted head does not change that."""
        tilt = math.remainder(self.box.angle - so_far * QUARTER_TURN, math.tau)
        return so_far if abs(tilt) < _STEEPEST_TILT else round(self.box.angle / QUARTER_TURN) % 4


def turned_back(mesh: np.ndarray, shape: Sequence[int], turn: int) -> np.ndarray:
    """Where the points of an image of this shape lie in `np.rot90(image, turn)`."""
    height, width = shape[:2]
    for _ in range(turn % 4):
        mesh = np.column_stack([mesh[:, 1], width - 1 - mesh[:, 0], mesh[:, 2:]])
        height, width = width, height
    return mesh


def turned(searched: Iterable[Square], turn: int) -> Iterator[Square]:
    return (tile._replace(angle=tile.angle + turn * QUARTER_TURN) for tile in searched)


def find_faces(
    networks: Networks, image: np.ndarray, searched: Iterable[Square], known: Sequence[Face] = ()
) -> list[Face]:
    """Each face but the known ones, once and the right way up."""
    faces = list(known)
    for face in _confirmed(networks, image, searched, faces):
        face = right_way_up(networks, image, face)
        if not any(other.box.holds(face.box) for other in faces):
            faces.append(face)
    return faces[len(known) :]


def right_way_up(networks: Networks, image: np.ndarray, face: Face) -> Face:
    """The face itself, unless it is unclear and a much clearer one lies in its place, turned another way."""
    if face.clarity >= CLEAR:
        return face
    around = face.box._replace(side=_FACES_IN_TURNED_TILE * face.box.side)
    searched = [tile for turn in (1, 2, 3) for tile in turned([around], turn)]
    rivals = [
        rival
        for rival in _confirmed(networks, image, searched, [])
        if face.box.holds(rival.box)
        and abs(math.remainder(rival.box.angle - face.box.angle, math.tau)) > _STEEPEST_TILT
        and rival.clarity >= max(CLEAR, face.clarity + _CLEARER_BY)
    ]
    return max(rivals, key=lambda rival: rival.clarity, default=face)


def _confirmed(
    networks: Networks, image: np.ndarray, searched: Iterable[Square], known: Sequence[Face]
) -> Iterator[Face]:
    """A detection counts only if the landmark network sees a face there too."""
    for box in detect(networks, image, searched):
        if not any(face.box.holds(box) for face in known) and (found := fit(networks, image, box)):
            yield found


def fit(networks: Networks, image: np.ndarray, box: Square) -> Face | None:
    """The face in and around a box, if there is one."""
    around = box._replace(side=_MARGIN * box.side)
    mesh, confidence = networks.mesh(around.cut(image, MESH_SIDE))
    if not confidence >= _PRESENT:
        return None
    to_frame = around.to_frame(MESH_SIDE)
    mesh[:, :2] = mesh[:, :2] @ to_frame[:, :2].T + to_frame[:, 2]
    mesh[:, 2] *= around.side / MESH_SIDE
    face = Face.of(mesh, confidence)
    return face if face.box.side >= _SMALLEST_FACE else None
