"""The landmark motion history image, reconstructed from the published accounts of Pampouchidou et al. (2016)."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from trimodal.encoders.base import Sink
from trimodal.encoders.face.windows import FaceEncoder, WindowSink
from trimodal.errors import UnusableError
from trimodal.media.face.track import REFERENCE, Track
from trimodal.records import Features

HEIGHT, WIDTH = 252, 248
ANCHORS = [0, 8, 16, 36, 39, 42, 45]
"""Temples, chin and eye corners."""
DRAWN = [*range(17, 27), 30, *range(36, 68)]
"""Brows, nose tip, eyes and mouth."""
ANCHOR_PLACES = np.array([REFERENCE[point] for point in ANCHORS]) * [WIDTH, HEIGHT]

Descriptor = Literal["hog", "lbp", "image"]


class Lmhi(FaceEncoder):
    """One picture of where the landmarks have been, the latest brightest, and its texture. A reconstruction."""

    needs: ClassVar[frozenset[str]] = frozenset({"landmarks"})

    descriptors: tuple[Descriptor, ...] = Field(("hog", "lbp"), min_length=1)
    """Any of `hog` (1,296 values), `lbp` (59 + 243) and `image` (the 252 x 248 grey levels, row by row)."""

    def open(self) -> Sink:
        return _LmhiSink(self.descriptors)


class _LmhiSink(WindowSink):
    def __init__(self, descriptors: tuple[Descriptor, ...]) -> None:
        super().__init__(30)
        self._descriptors = descriptors
        self._latest = np.zeros(HEIGHT * WIDTH, np.int64)
        self._count = 0

    def describe(self, window: Track, seconds: np.ndarray) -> np.ndarray:
        if window.landmarks is None:
            raise UnusableError("it holds no 2D landmarks (columns x_0 to x_67 and y_0 to y_67)")
        pixels = _registered(window.landmarks[window.success].astype(float)).round()
        inside = ((pixels >= 0) & (pixels < [WIDTH, HEIGHT])).all(axis=2)
        order = self._count + 1 + np.nonzero(inside)[0]
        np.maximum.at(self._latest, (pixels[inside] @ [1, WIDTH]).astype(int), order)
        self._count += len(pixels)
        return np.empty(0)

    def conclude(self, rows: np.ndarray, times: np.ndarray, quality: float) -> Features:
        if np.count_nonzero(self._latest) <= len(DRAWN):
            raise UnusableError("its landmarks never move, or hold no numbers")
        image = np.rint(self._latest * 255 / self._count).astype(np.uint8).reshape(HEIGHT, WIDTH)
        parts = {name: _described(image, name) for name in self._descriptors}
        names = tuple(f"{name}_{index}" for name, part in parts.items() for index in range(len(part)))
        return Features(np.concatenate(list(parts.values()))[None], times[[[0, -1]], [0, 1]], names, quality)


def _registered(landmarks: np.ndarray) -> np.ndarray:
    """The drawn points after each frame's least-squares affine fit. Frames that allow no fit are left out."""
    landmarks = landmarks[np.isfinite(landmarks).all(axis=(1, 2))]
    landmarks = landmarks - landmarks[:, ANCHORS].mean(axis=1, keepdims=True)
    anchors = landmarks[:, ANCHORS]
    scatter = anchors.mT @ anchors
    spread = np.linalg.det(scatter) > 1e-9 * np.linalg.trace(scatter) ** 2
    maps = np.linalg.solve(scatter[spread], anchors[spread].mT @ ANCHOR_PLACES)
    return landmarks[:, DRAWN][spread] @ maps + ANCHOR_PLACES.mean(axis=0)


def _described(image: np.ndarray, descriptor: Descriptor) -> np.ndarray:
    from skimage.feature import hog, local_binary_pattern

    if descriptor == "hog":
        return hog(image, orientations=9, pixels_per_cell=(32, 32), cells_per_block=(2, 2), block_norm="L2-Hys")
    if descriptor == "image":
        return image.ravel()
    histograms = []
    for points, radius in ((8, 1), (16, 2)):
        codes = local_binary_pattern(image, points, radius, "nri_uniform").astype(int).ravel()
        histograms.append(np.bincount(codes, minlength=points * (points - 1) + 3) / codes.size)
    return np.concatenate(histograms)
