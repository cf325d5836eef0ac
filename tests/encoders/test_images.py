"""Small checkpoints of the real classes, with random weights."""

import numpy as np
import pytest

from trimodal.cache.models import ModelRef
from trimodal.encoders.images import embed_images
from trimodal.errors import UserError

IMAGES = np.random.default_rng(0).integers(0, 256, (10, 32, 32, 3), dtype=np.uint8)


def save_timm(folder):
    import timm
    import torch

    network = timm.create_model("test_resnet", pretrained_cfg_overlay={"input_size": (3, 32, 32)}).eval()
    timm.models.save_for_hf(network, folder, safe_serialization=True)
    config = network.pretrained_cfg
    pixels = torch.tensor((IMAGES / 255 - config["mean"]) / config["std"]).permute(0, 3, 1, 2).float()
    return network.forward_features(pixels).mean((2, 3)).detach().numpy()


def save_vit(folder):
    from transformers import ViTConfig, ViTForImageClassification, ViTImageProcessor

    config = ViTConfig(hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8, image_size=32)
    network, processor = ViTForImageClassification(config).eval(), ViTImageProcessor(size={"height": 32, "width": 32})
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return network.vit(**processor(list(IMAGES), return_tensors="pt")).last_hidden_state[:, 0].detach().numpy()


def save_dinov2(folder):
    from transformers import BitImageProcessor, Dinov2Config, Dinov2Model

    # As in the published model, the position table is for a larger image and is interpolated.
    config = Dinov2Config(hidden_size=8, num_hidden_layers=1, num_attention_heads=2, image_size=72, patch_size=8)
    network, processor = Dinov2Model(config).eval(), BitImageProcessor(size=32, crop_size=32)
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return network(**processor(list(IMAGES), return_tensors="pt")).last_hidden_state[:, 0].detach().numpy()


@pytest.mark.parametrize("save", [save_timm, save_vit, save_dinov2])
def test_vectors_are_the_library_s_own(save, tmp_path):
    expected = save(tmp_path)
    np.testing.assert_allclose(embed_images(ModelRef(str(tmp_path)), IMAGES), expected, atol=1e-4)


def test_images_of_another_size_are_resized_as_torch_does(tmp_path):
    import torch
    from transformers import ViTModel

    save_vit(tmp_path)
    images = np.random.default_rng(0).integers(0, 256, (2, 20, 75, 3), dtype=np.uint8)
    pixels = torch.tensor(images / 127.5 - 1, dtype=torch.float32).permute(0, 3, 1, 2)
    resized = torch.nn.functional.interpolate(pixels, (32, 32), mode="bilinear", antialias=True)
    expected = ViTModel.from_pretrained(tmp_path)(resized).last_hidden_state[:, 0].detach()
    np.testing.assert_allclose(embed_images(ModelRef(str(tmp_path)), images), expected, atol=1e-5)


@pytest.mark.parametrize(("save", "lost"), [(save_timm, "bn1.weight"), (save_vit, "vit.layernorm.weight")])
def test_a_missing_weight_is_an_error(save, lost, tmp_path):
    from safetensors.torch import load_file, save_file

    save(tmp_path)
    weights = {name: tensor.clone() for name, tensor in load_file(tmp_path / "model.safetensors").items()}
    del weights[lost]
    save_file(weights, tmp_path / "model.safetensors", {"format": "pt"})
    with pytest.raises(UserError, match=lost.removeprefix("vit.")):
        embed_images(ModelRef(str(tmp_path)), IMAGES)
