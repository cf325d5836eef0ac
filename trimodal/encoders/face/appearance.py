"""A frozen image model's view of the aligned face."""

import numpy as np
from pydantic import Field

from trimodal.cache.models import ModelRef
from trimodal.encoders.base import Sink
from trimodal.encoders.face.windows import PixelEncoder, SampledSink
from trimodal.encoders.images import embed_images
from trimodal.records import Features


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
