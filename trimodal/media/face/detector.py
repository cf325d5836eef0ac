"""Finding faces anywhere in a frame. The detector sees only large faces, so it also looks at ever smaller tiles."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from trimodal.media.face.networks import DETECTOR_SIDE, Networks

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
    """The whole frame, then overlapping tiles of half the side, and so on."""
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
