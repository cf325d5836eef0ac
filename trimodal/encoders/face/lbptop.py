"""Local binary patterns on three orthogonal planes (Zhao and Pietikäinen 2007) of the aligned face."""

from dataclasses import replace
from itertools import product

import numpy as np
from pydantic import Field

from trimodal.encoders.base import Sink
from trimodal.encoders.face.windows import PixelEncoder, WindowSink, nearest
from trimodal.media.face.track import Track
from trimodal.records import Features

SIDE = 56
_STEP = 0.1
"""Seconds between the frames that are compared, whatever the frame rate."""
_RING = ((0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1))
_PLANES = {"xy": (1, 2), "xt": (0, 2), "yt": (0, 1)}
_BINS = 59
_UNIFORM = np.array([(code ^ (code >> 1 | code << 7 & 255)).bit_count() <= 2 for code in range(256)])
_BIN_OF_CODE = np.where(_UNIFORM, _UNIFORM.cumsum() - 1, _BINS - 1)


class LbpTop(PixelEncoder):
    """Histograms of the aligned face's texture, and of how that changes, in each block of a grid."""

    blocks: int = Field(3, ge=1, le=9)
    """Blocks along each side. Each gives 3 x 59 values."""

    def open(self) -> Sink:
        return _LbpTopSink(self.window, self.blocks)


class _LbpTopSink(WindowSink):
    def __init__(self, length: float, blocks: int) -> None:
        super().__init__(length)
        self._blocks = blocks

    def trim(self, chunk: Track) -> Track:
        import cv2

        assert chunk.crops is not None
        greys = (cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY) for crop in chunk.crops)
        small = np.stack([cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA) for grey in greys])
        return replace(super().trim(chunk), crops=small)

    def describe(self, window: Track, seconds: np.ndarray) -> np.ndarray | None:
        seen = window[window.success]
        wanted = np.arange(seen.times[0] + _STEP, seen.times[-1], _STEP)[:, None] + [-_STEP, 0, _STEP]
        triples = nearest(seen.times, wanted + 1e-4)
        whole = (np.abs(seen.times[triples] - wanted) < _STEP / 2).all(axis=1)
        assert seen.crops is not None
        return pattern_counts(seen.crops[triples[whole]], self._blocks) if whole.any() else None

    def conclude(self, rows: np.ndarray, times: np.ndarray, quality: float) -> Features:
        counts = np.vstack([rows, rows.sum(axis=0)]).reshape(len(rows) + 1, -1, _BINS)
        shares = (counts / counts.sum(axis=2, keepdims=True)).reshape(len(counts), -1)
        cells = product(_PLANES, range(self._blocks**2), range(_BINS))
        names = tuple(f"{plane}_block{block}_pattern{pattern}" for plane, block, pattern in cells)
        return Features(shares[:-1], times, names, quality, shares[-1])


def pattern_counts(triples: np.ndarray, blocks: int) -> np.ndarray:
    """How often each uniform pattern occurs, by plane and block, in samples x (before, now, after) x rows x columns."""

    def shifted(by: list[int]) -> np.ndarray:
        return triples[:, 1 + by[0], 1 + by[1] : SIDE - 1 + by[1], 1 + by[2] : SIDE - 1 + by[2]]

    band = np.arange(SIDE - 2) * blocks // (SIDE - 2)
    first_bin = (band[:, None] * blocks + band) * _BINS
    centre, counts = shifted([0, 0, 0]), []
    for first_axis, second_axis in _PLANES.values():
        codes = np.zeros(centre.shape, np.uint8)
        for bit, step in enumerate(_RING):
            by = [0, 0, 0]
            by[first_axis], by[second_axis] = step
            codes += (shifted(by) >= centre) * np.uint8(1 << bit)
        counts.append(np.bincount((_BIN_OF_CODE[codes] + first_bin).ravel(), minlength=blocks**2 * _BINS))
    return np.concatenate(counts)
