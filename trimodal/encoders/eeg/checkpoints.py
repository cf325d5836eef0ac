"""CBraMod and LaBraM in torch, with no backbone weight left random. Import it only where it is needed: it is slow."""

import argparse
import inspect
import json
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from trimodal.encoders.torch_networks import FrozenNetwork, read_tensors
from trimodal.errors import UserError
from trimodal.media.eeg.names import is_bipolar

with warnings.catch_warnings(action="ignore"):  # its other models warn of MNE's deprecations
    from braindecode import models

LABRAM_POSITIONS = {
    name.upper(): row for row, name in enumerate(models.labram.LABRAM_CHANNEL_ORDER, 1) if not is_bipolar(name)
}
"""Row 0 is the class token's. Bipolar names are left out, since the authors' list has them at other positions."""

_PATCH = 200

Weights = dict[str, torch.Tensor]

_WEIGHT_FILES = ("*.safetensors", "pytorch_model.bin", "*.pth", "*.pt")
_WRAPPERS = re.compile(r"^(module\.|backbone\.|student\.)+")
_INPUT_SETTINGS = ("n_outputs", "n_chans", "chs_info", "n_times", "input_window_seconds", "sfreq")
# From the names in the checkpoint of LaBraM's authors to braindecode's.
_LABRAM_NAMES = {
    r"^pos_embed$": "position_embedding",
    r"^time_embed$": "temporal_embedding",
    r"^patch_embed\.(?=conv|norm)": "patch_embed.temporal_conv.",
    r"\.mlp\.fc1\.": ".mlp.0.",
    r"\.mlp\.fc2\.": ".mlp.2.",
}
# Training scripts save their arguments and scores beside the weights. None of these types runs code.
_PLAIN_DATA: list[Any] = [
    argparse.Namespace,
    np.dtype,
    np.dtypes.Float64DType,
    np.dtypes.Float32DType,
    np.dtypes.Int64DType,
    *((np.float64().__reduce__()[0], f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")),
]


class CBraModChannels(FrozenNetwork):
    """Windows x channels x dims, averaged over patches, from `samples` of windows x channels x patches x time."""

    fixed_axes = (3,)

    def __init__(self, path: Path) -> None:
        def build(settings: dict[str, Any], weights: Weights) -> Any:
            network = models.CBraMod(**settings | {"return_encoder_output": True})
            network.proj_out = torch.nn.Identity()
            return _filled(network, weights)

        super().__init__()
        self.network = _load(path, models.CBraMod, build)
        for layer in self.network.encoder.layers:
            layer.self_attn_s, layer.self_attn_t = _SelfAttention(layer.self_attn_s), _SelfAttention(layer.self_attn_t)
        self.eval()

    def forward(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        return self.network(inputs["samples"].flatten(2)).mean(dim=2)


class _SelfAttention(torch.nn.Module):
    """`MultiheadAttention` without a mask, in far fewer operations for the exporter to trace."""

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.attention = attention

    def forward(self, tokens: torch.Tensor, *_: Any, **__: Any) -> tuple[torch.Tensor]:
        own = self.attention
        projected = torch.nn.functional.linear(tokens, own.in_proj_weight, own.in_proj_bias)
        queries, keys, values = projected.unflatten(2, (-1, own.head_dim)).transpose(1, 2).chunk(3, dim=1)
        weights = (queries @ keys.mT * own.head_dim**-0.5).softmax(dim=3)
        return (own.out_proj((weights @ values).transpose(1, 2).flatten(2)),)


class LabramMean(FrozenNetwork):
    """The mean patch token of each window, from `samples` as for CBraMod and the channels' `positions` after a 0."""

    fixed_axes = (2, 3)

    def __init__(self, path: Path, patches: int) -> None:
        def build(settings: dict[str, Any], weights: Weights) -> Any:
            for theirs, ours in _LABRAM_NAMES.items():
                weights = {re.sub(theirs, ours, name): tensor for name, tensor in weights.items()}
            if (times := weights.get("temporal_embedding")) is not None:
                if patches >= times.shape[1]:
                    raise UserError(f"{path}: it takes windows of up to {times.shape[1] - 1} s. Lower window_seconds.")
                weights["temporal_embedding"] = times[:, : patches + 1]
            tuned = {"use_mean_pooling": "fc_norm.weight" in weights, "qkv_bias": "blocks.0.attn.q_bias" in weights}
            shape = {"n_times": patches * _PATCH, "n_chans": 1, "n_outputs": 0}
            return _filled(models.Labram(**tuned | settings | shape), weights)

        super().__init__()
        self.network = _load(path, models.Labram, build)
        self.eval()

    def forward(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        tokens = self.network.forward_features(
            inputs["samples"].flatten(2), inputs["positions"], return_all_tokens=True
        )
        return tokens[:, 1:].mean(dim=1)


def _load(path: Path, architecture: type, build: Callable[[dict[str, Any], Weights], Any]) -> Any:
    try:
        return build(_settings(path, architecture), _weights(path))
    except (UserError, MemoryError):
        raise
    except Exception as error:  # torch, safetensors and braindecode each have errors of their own
        cause = re.sub(r"(?s)^Weights only load failed.*", "it is damaged, or holds more than weights", str(error))
        raise UserError(
            f"{path}: it cannot be loaded as {architecture.__name__}: {cause.rstrip('.')}. "
            "Give a folder saved by braindecode, or the authors' .pth file."
        ) from None


def _settings(path: Path, architecture: type) -> dict[str, Any]:
    """The sizes in a folder's configuration. A bare file has the published sizes, which are the defaults."""
    if not (path / "config.json").is_file():
        return {}
    saved = json.loads((path / "config.json").read_text(encoding="utf-8"))
    settings = {}
    for name, parameter in inspect.signature(architecture.__init__).parameters.items():  # type: ignore[misc]
        if name in saved and name not in _INPUT_SETTINGS:
            names_a_layer = isinstance(parameter.default, type) and isinstance(saved[name], str)
            settings[name] = getattr(torch.nn, saved[name].rpartition(".")[2]) if names_a_layer else saved[name]
    return settings


def _weights(path: Path) -> Weights:
    if path.is_dir():
        files = next(filter(None, (sorted(path.glob(pattern)) for pattern in _WEIGHT_FILES)), [])
        if len(files) != 1:
            raise UserError(f"{path}: this folder holds {len(files)} checkpoints. Name the file to use.")
        path = files[0]
    with torch.serialization.safe_globals(_PLAIN_DATA):
        saved = read_tensors(path)
    weights: Any = next((saved[key] for key in ("model", "state_dict") if key in saved), saved)
    return {_WRAPPERS.sub("", name): tensor for name, tensor in weights.items()}


def _filled(network: Any, weights: Weights) -> Any:
    """Weights of a classifier or a pretraining head are left aside. Any other mismatch is an error."""
    own = network.state_dict()
    parts = {name.partition(".")[0] for name in own}
    backbone = {name: tensor for name, tensor in weights.items() if name.partition(".")[0] in parts}
    faults = {
        "are missing": own.keys() - backbone.keys(),
        "have no place in the network": backbone.keys() - own.keys(),
        "have another shape": {
            name for name in own.keys() & backbone.keys() if own[name].shape != backbone[name].shape
        },
        "are not finite": {name for name, tensor in backbone.items() if not tensor.isfinite().all()},
    }
    for fault, names in faults.items():
        if names:
            raise ValueError(f"{len(names)} backbone weights {fault}, such as '{min(names)}'")
    network.load_state_dict(backbone)
    return network.requires_grad_(False)
