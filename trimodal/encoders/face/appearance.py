"""Encoders of aligned faces sampled at a fixed rate: a frozen image model, and LBP-TOP (Zhao and Pietikäinen 2007)."""

from itertools import product

import numpy as np
from pydantic import Field

from trimodal.cache.models import ModelRef
from trimodal.encoders.base import Sink
from trimodal.encoders.face.windows import PixelEncoder, SampledSink
from trimodal.encoders.images import embed_images
from trimodal.records import Features

SIDE = 56
_RATE = 10
_RING = ((0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1))
_PLANES = {"xy": (1, 2), "xt": (0, 2), "yt": (0, 1)}
_BINS = 59
_UNIFORM = np.array([(code ^ (code >> 1 | code << 7 & 255)).bit_count() <= 2 for code in range(256)])
_BIN_OF_CODE = np.where(_UNIFORM, _UNIFORM.cumsum() - 1, _BINS - 1)


class Appearance(PixelEncoder):
    """The mean vector of aligned faces in each window. It can learn who a person is, and which room they sit in."""

    model: str = "facebook/dinov2-small"
    """A hub name or a folder: an image model saved by transformers or timm."""
    rate: float = Field(1.0, gt=0, le=10)
    """Faces encoded a second."""

    def models(self) -> list[ModelRef]:
        return [ModelRef(self.model)]

    def open(self) -> Sink:
        return _AppearanceSink(self)


class _AppearanceSink(SampledSink):
    def __init__(self, settings: Appearance) -> None:
        super().__init__(settings.window, settings.rate)
        self._model = ModelRef(settings.model)

    def prepare(self, crop: np.ndarray) -> np.ndarray:
        return crop.copy()

    def describe_samples(self, slots: np.ndarray, faces: np.ndarray) -> np.ndarray:
        return np.r_[len(faces), embed_images(self._model, faces).mean(axis=0)]

    def conclude(self, rows: np.ndarray, times: np.ndarray, quality: float) -> Features:
        counts, vectors = rows[:, 0], rows[:, 1:]
        return Features(vectors, times, None, quality, counts @ vectors / counts.sum())


class LbpTop(PixelEncoder):
    """Histograms of the aligned face's texture, and of how that changes, in each block of a grid."""

    blocks: int = Field(3, ge=1, le=9)
    """Blocks along each side. Each gives 3 x 59 values."""

    def open(self) -> Sink:
        return _LbpTopSink(self.window, self.blocks)


class _LbpTopSink(SampledSink):
    def __init__(self, length: float, blocks: int) -> None:
        super().__init__(length, _RATE)
        self._blocks = blocks

    def prepare(self, crop: np.ndarray) -> np.ndarray:
        import cv2

        grey = cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)
        half = cv2.resize(grey, (2 * SIDE, 2 * SIDE), interpolation=cv2.INTER_AREA)  # halving has a fast path
        return cv2.resize(half, (SIDE, SIDE), interpolation=cv2.INTER_AREA)

    def describe_samples(self, slots: np.ndarray, faces: np.ndarray) -> np.ndarray | None:
        middles = np.flatnonzero(slots[2:] - slots[:-2] == 2) + 1
        return _pattern_counts(faces[middles + np.c_[-1:2]], self._blocks) if len(middles) else None

    def conclude(self, rows: np.ndarray, times: np.ndarray, quality: float) -> Features:
        counts = np.vstack([rows, rows.sum(axis=0)]).reshape(len(rows) + 1, -1, _BINS)
        proportions = (counts / counts.sum(axis=2, keepdims=True)).reshape(len(counts), -1)
        cells = product(_PLANES, range(self._blocks**2), range(_BINS))
        names = tuple(f"{plane}_block{block}_pattern{pattern}" for plane, block, pattern in cells)
        return Features(proportions[:-1], times, names, quality, proportions[-1])


def _pattern_counts(triples: np.ndarray, blocks: int) -> np.ndarray:
    """How often each uniform pattern occurs, by plane and block, in (before, now, after) x samples x rows x columns."""
    band = np.arange(SIDE - 2) * blocks // (SIDE - 2)
    first_bins = (band[:, None] * blocks + band) * _BINS
    centres, counts = triples[1, :, 1:-1, 1:-1], []
    for axes in _PLANES.values():
        codes = np.zeros(centres.shape, np.uint8)
        for bit, step in enumerate(_RING):
            later, down, right = (dict(zip(axes, step, strict=True)).get(axis, 0) for axis in range(3))
            neighbours = triples[1 + later, :, 1 + down : SIDE - 1 + down, 1 + right : SIDE - 1 + right]
            codes |= (neighbours >= centres) * np.uint8(1 << bit)
        counts.append(np.bincount((first_bins + _BIN_OF_CODE[codes]).ravel(), minlength=blocks**2 * _BINS))
    return np.ravel(counts)
