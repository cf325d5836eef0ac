"""A frozen image model, from timm or transformers, that turns RGB images into vectors."""

from functools import lru_cache
from typing import Any

import numpy as np

from trimodal.cache.models import Model, ModelRef, fetch
from trimodal.encoders.networks import Network, read_config, run_or_export
from trimodal.runtime import OnnxNetwork
from trimodal.worker import Resources, granted_resources, heartbeat

# Their exports are checked against torch. Any other architecture runs in torch.
_EXPORTED = ("vit", "dinov2", "densenet121")
_TORCH_BATCH = 8


def embed_images(model: ModelRef, images: np.ndarray) -> np.ndarray:
    """Images x dims, from images x height x width x RGB bytes. Each image is resized whole, never cropped.

    The vector is the class token where the model has one, else the pooled features that its classifier would get.
    """
    network = _open(fetch(model), images.shape[1:3], granted_resources())
    step = 1 if isinstance(network, OnnxNetwork) else _TORCH_BATCH  # an export is fastest with one fixed shape
    vectors = []
    for start in range(0, len(images), step):
        heartbeat()
        vectors.append(network({"images": images[start : start + step].astype(np.float32)}))
    return np.concatenate(vectors)


@lru_cache(maxsize=2)
def _open(model: Model, size: tuple[int, int], resources: Resources) -> Network:
    config = read_config(model)

    def in_torch() -> Any:
        from trimodal.encoders.image_networks import ImageVectors

        return ImageVectors(model.path, "architecture" in config, size)

    exportable = config.get("architecture", config.get("model_type")) in _EXPORTED
    return run_or_export(model, in_torch, {"images": np.zeros((1, *size, 3), np.float32)}, size, exportable)
