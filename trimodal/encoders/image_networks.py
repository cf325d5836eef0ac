"""Image models of timm and transformers, in torch. Import it only where it is needed: it is slow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from trimodal.encoders.torch_networks import FrozenNetwork, quietly, read_network
from trimodal.errors import UserError


@dataclass(frozen=True)
class _Backbone:
    network: Any
    forward: Callable[[Any, torch.Tensor], torch.Tensor]
    size: tuple[int, int]
    mean: Sequence[float]
    std: Sequence[float]


class ImageVectors(FrozenNetwork):
    """Images x dims, from images x height x width x RGB levels up to 255."""

    fixed_axes = (1, 2, 3)

    def __init__(self, folder: Path, is_timm: bool, size: tuple[int, int]) -> None:
        super().__init__()
        try:
            backbone = _from_timm(folder) if is_timm else _from_transformers(folder)
        except Exception as error:  # each library has errors of its own for a file that is absent, damaged or foreign
            fix = "Name an image model saved by timm or transformers."
            raise UserError(f"{folder}: it cannot be loaded as an image model: {error}. {fix}") from None
        self.network, self._forward, self._resizes = backbone.network, backbone.forward, size != backbone.size
        self.mean, self.std = (
            torch.nn.Buffer(255 * torch.tensor(values).view(-1, 1, 1)) for values in (backbone.mean, backbone.std)
        )
        self.heights, self.widths = map(torch.nn.Buffer, map(_resizing, size, backbone.size))
        self.eval().requires_grad_(False)

    def forward(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        images = inputs["images"].permute(0, 3, 1, 2)
        if self._resizes:
            images = self.heights.T @ images @ self.widths
        return self._forward(self.network, (images - self.mean) / self.std).flatten(1)


def _resizing(old: int, new: int) -> torch.Tensor:
    """Antialiased bilinear interpolation along one axis, as a matrix, which every runtime computes alike."""
    identity = torch.eye(old)[None, None]
    return torch.nn.functional.interpolate(identity, (old, new), mode="bilinear", antialias=True)[0, 0]


def _from_timm(folder: Path) -> _Backbone:
    import timm

    # Asking for no classifier here would make timm load the other weights leniently too.
    network = timm.create_model(f"local-dir:{folder}", pretrained=True)
    network.reset_classifier(0)
    config = network.pretrained_cfg
    size = tuple(config["input_size"][1:])
    return _Backbone(network, lambda network, batch: network(batch), size, config["mean"], config["std"])


def _from_transformers(folder: Path) -> _Backbone:
    from transformers import AutoImageProcessor

    with quietly():
        processor = AutoImageProcessor.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
    whole, lacking = read_network(folder)
    network = getattr(whole, "vision_model", whole)
    has_class_token = hasattr(getattr(network, "embeddings", None), "cls_token")
    unused = ("pooler.", "embeddings.mask_token") if has_class_token else ()
    if missing := [name for name in lacking if not name.startswith(unused)]:
        raise ValueError(f"its checkpoint lacks {len(missing)} weights, such as '{missing[0]}'")

    def forward(network: Any, batch: torch.Tensor) -> torch.Tensor:
        output = network(pixel_values=batch)
        return output.last_hidden_state[:, 0] if has_class_token else output.pooler_output

    size = dict(processor.crop_size if getattr(processor, "do_center_crop", False) else processor.size)
    sides = (size.get("height") or size["shortest_edge"], size.get("width") or size["shortest_edge"])
    if not processor.do_normalize:
        return _Backbone(network, forward, sides, [0.0] * 3, [1.0] * 3)
    return _Backbone(network, forward, sides, processor.image_mean, processor.image_std)
