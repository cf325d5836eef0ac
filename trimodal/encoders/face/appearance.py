"""A frozen image model's view of the aligned face."""

import numpy as np
from pydantic import Field

from trimodal.encoders.base import Sink
from trimodal.encoders.face.windows import PixelEncoder, WindowSink
from trimodal.encoders.images import embed_images
from trimodal.media.face.track import Track
from trimodal.records import Features
from trimodal.store.models import ModelRef


class Appearance(PixelEncoder):
    """The mean vector of aligned faces in each window. It can learn who a person is, and which room they sit in."""

    model: str = "facebook/dinov2-small"
    """A hub name or a folder: an image model saved by transformers or timm."""
    rate: float = Field(1.0, gt=0, le=60)
    """Faces encoded a second."""

    def models(self) -> list[ModelRef]:
        return [ModelRef(self.model)]

    def open(self) -> Sink:
        return _AppearanceSink(self)


class _AppearanceSink(WindowSink):
    def __init__(self, settings: Appearance) -> None:
        super().__init__(settings.window)
        self._settings = settings
        self._slot = -np.inf
        self._picked: list[tuple[float, np.ndarray]] = []

    def trim(self, chunk: Track) -> Track:
        """Keep the first tracked face in each 1 / `rate` seconds."""
        assert chunk.crops is not None
        for row in np.flatnonzero(chunk.success):
            if (slot := np.floor(chunk.times[row] * self._settings.rate + 1e-6)) > self._slot:
                self._slot = slot
                self._picked.append((chunk.times[row], chunk.crops[row].copy()))
        return super().trim(chunk)

    def describe(self, window: Track, seconds: np.ndarray) -> np.ndarray | None:
        crops = [crop for time, crop in self._picked if time <= window.times[-1]]
        del self._picked[: len(crops)]
        if not crops:
            return None
        return np.r_[len(crops), embed_images(ModelRef(self._settings.model), np.stack(crops)).mean(axis=0)]

    def conclude(self, rows: np.ndarray, times: np.ndarray, quality: float) -> Features:
        counts, vectors = rows[:, 0], rows[:, 1:]
        return Features(vectors, times, None, quality, counts @ vectors / counts.sum())
