"""A frozen image model, from timm or transformers, that turns RGB images into vectors."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from trimodal.cache.models import Model, ModelRef, fetch
from trimodal.errors import UserError
from trimodal.worker import heartbeat, torch_device

_BATCH = 8


@dataclass(frozen=True)
class _Backbone:
    network: Any
    forward: Callable[[Any], Any]
    size: tuple[int, int]
    mean: Sequence[float]
    std: Sequence[float]


def embed_images(model: ModelRef, images: np.ndarray) -> np.ndarray:
    """Images x dims, from images x height x width x RGB bytes. Each image is resized whole, never cropped.

    The vector is the class token where the model has one, else the pooled features that its classifier would get.
    """
    import torch

    device = torch_device()
    backbone = _load(fetch(model), device)
    mean, std = (255 * torch.tensor(values, device=device).view(3, 1, 1) for values in (backbone.mean, backbone.std))
    vectors = []
    with torch.inference_mode():
        for start in range(0, len(images), _BATCH):
            heartbeat()
            batch = torch.tensor(images[start : start + _BATCH], device=device).permute(0, 3, 1, 2).float()
            if batch.shape[2:] != backbone.size:
                batch = torch.nn.functional.interpolate(batch, backbone.size, mode="bilinear", antialias=True)
            vectors.append(backbone.forward((batch - mean) / std).flatten(1).cpu().numpy())
    return np.concatenate(vectors)


@lru_cache(maxsize=2)
def _load(model: Model, device: str) -> _Backbone:
    try:
        config = json.loads((model.path / "config.json").read_text(encoding="utf-8"))
        backbone = _from_timm(model.path) if "architecture" in config else _from_transformers(model.path)
    except Exception as error:  # each library has errors of its own for a file that is absent, damaged or foreign
        fix = "Name an image model saved by timm or transformers."
        raise UserError(f"{model.path}: it cannot be loaded as an image model: {error}. {fix}") from None
    backbone.network.to(device).eval()
    return backbone


def _from_timm(folder: Path) -> _Backbone:
    import timm

    # Asking for no classifier here would make timm load the other weights leniently too.
    network = timm.create_model(f"local-dir:{folder}", pretrained=True)
    network.reset_classifier(0)
    config = network.pretrained_cfg
    return _Backbone(network, network, tuple(config["input_size"][1:]), config["mean"], config["std"])


def _from_transformers(folder: Path) -> _Backbone:
    from transformers import AutoImageProcessor

    from trimodal.encoders.torch_networks import quietly, read_network

    with quietly():
        processor = AutoImageProcessor.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
    whole, lacking = read_network(folder)
    network = getattr(whole, "vision_model", whole)
    has_class_token = hasattr(getattr(network, "embeddings", None), "cls_token")
    unused = ("pooler.", "embeddings.mask_token") if has_class_token else ()
    if missing := [name for name in lacking if not name.startswith(unused)]:
        raise ValueError(f"its checkpoint lacks {len(missing)} weights, such as '{missing[0]}'")

    def forward(batch: Any) -> Any:
        output = network(pixel_values=batch)
        return output.last_hidden_state[:, 0] if has_class_token else output.pooler_output

    size = dict(processor.crop_size if getattr(processor, "do_center_crop", False) else processor.size)
    sides = (size.get("height") or size["shortest_edge"], size.get("width") or size["shortest_edge"])
    if not processor.do_normalize:
        return _Backbone(network, forward, sides, [0.0] * 3, [1.0] * 3)
    return _Backbone(network, forward, sides, processor.image_mean, processor.image_std)
