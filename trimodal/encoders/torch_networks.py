"""transformers' own models, in torch and exported to ONNX. Import it only where it is needed: it is slow."""

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
import transformers

from trimodal.errors import UserError


def read_network(folder: Path, **settings: Any) -> tuple[Any, list[str]]:
    """`AutoModel` of a checkpoint, frozen and in float32, and the names of the weights that the checkpoint lacks."""
    with quietly():
        network, report = transformers.AutoModel.from_pretrained(
            folder,
            dtype=torch.float32,
            local_files_only=True,
            trust_remote_code=False,
            output_loading_info=True,
            **settings,
        )
    return network.eval().requires_grad_(False), sorted(report["missing_keys"])


def read_tensors(path: Path) -> dict[str, Any]:
    """A file of weights. No code in it runs."""
    if path.suffix == ".safetensors":
        return safetensors.torch.load_file(path)
    return torch.load(path, map_location="cpu", weights_only=True)


def read_whole(folder: Path, unused: tuple[str, ...], **settings: Any) -> Any:
    """A network whose weights are all there and finite, but for those whose names begin with one of `unused`."""
    network, lacking = read_network(folder, **settings)
    if any(name.startswith("pooler.") for name in lacking):
        network.pooler = None  # it would be random
    if lacking := [name for name in lacking if not name.startswith(unused)]:
        raise UserError(
            f"{folder}: the checkpoint lacks weights that its config.json calls for ({', '.join(lacking[:3])}). "
            "They would be random. Give a whole checkpoint of this architecture."
        )
    for name, weight in network.named_parameters():
        if not name.startswith(unused) and not weight.isfinite().all():
            raise UserError(f"{folder}: its weight {name} holds NaN or infinity. Give another checkpoint.")
    return network


class FrozenNetwork(torch.nn.Module):
    """A function of named tensors that runs on any device, or is exported."""

    fixed_axes: tuple[int, ...] = ()

    def on_device(self, device: str, precision: str) -> Callable[[Mapping[str, np.ndarray]], np.ndarray]:
        dtype = getattr(torch, precision)
        self.to(device, dtype)

        @torch.inference_mode()
        def run(inputs: Mapping[str, np.ndarray]) -> np.ndarray:
            tensors = {
                name: torch.tensor(array, device=device, dtype=dtype if array.dtype.kind == "f" else torch.long)
                for name, array in inputs.items()
            }
            return self(tensors).cpu().numpy()

        return run

    def export(self, example: Mapping[str, np.ndarray], path: Path) -> None:
        """Each axis that is longer than 1 in the example may have any length in the export, but the `fixed_axes`."""
        tensors = {name: torch.tensor(array) for name, array in example.items()}
        varying = {
            name: {
                axis: torch.export.Dim.DYNAMIC
                for axis, length in enumerate(array.shape)
                if length > 1 and axis not in self.fixed_axes
            }
            for name, array in example.items()
        }
        with quietly():
            torch.onnx.export(
                self,
                kwargs={"inputs": tensors},
                f=path,
                input_names=list(example),
                dynamic_shapes={"inputs": varying},
                dynamo=True,
                external_data=True,  # an ONNX file itself holds at most 2 GB
                verbose=False,
            )


class HiddenStates(FrozenNetwork):
    """The last layer's batch x time x width; or, with a `depth`, the means over time of the layers from 0 to that.

    Layer 0 is the transformer's input, and deeper layers than `depth` are not even loaded.
    """

    def __init__(self, folder: Path, depth: int | None) -> None:
        super().__init__()
        self.depth = depth
        settings = {} if depth is None else {"num_hidden_layers": max(depth, 1)}
        self.network = read_whole(folder, ("pooler.", "masked_spec_embed", "adapter."), **settings)
        if depth is not None:
            self.network.adapter = None
            config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
            if depth < config.num_hidden_layers and getattr(config, "do_stable_layer_norm", False):
                self.network.encoder.layer_norm = torch.nn.Identity()  # it belongs after the last layer alone
        self.eval()

    def forward(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        if self.depth is None:
            return self.network(**inputs).last_hidden_state.float()
        output = self.network(**inputs, output_hidden_states=True)
        states = [*output.hidden_states[:-1], output.last_hidden_state]
        return torch.cat([layer.float().mean(dim=1) for layer in states])


class WhisperStates(FrozenNetwork):
    """The means over time of the layers from 0 to `depth` of Whisper's encoder, for log-mels of 1 x bands x frames.

    transformers' encoder insists on 30 s, so its parts are called in turn, with the position table cut to length.
    The layers beyond `halve_after` read the means of pairs of frames.
    """

    fixed_axes = (1,)

    def __init__(self, folder: Path, depth: int, halve_after: int | None) -> None:
        super().__init__()
        self.halve_after = halve_after
        self.encoder = read_whole(folder, ("decoder.",), encoder_layers=depth, decoder_layers=0).encoder
        if depth < transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False).encoder_layers:
            self.encoder.layer_norm = torch.nn.Identity()  # it belongs after the last layer alone
        self.eval()

    def forward(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        encoder, gelu = self.encoder, torch.nn.functional.gelu
        frames = gelu(encoder.conv2(gelu(encoder.conv1(inputs["input_features"])))).transpose(1, 2)
        states = [frames + encoder.embed_positions(torch.arange(frames.shape[1], device=frames.device))]
        for done, layer in enumerate(encoder.layers):
            frames = _in_pairs(states[-1]) if done == self.halve_after else states[-1]
            output = layer(frames, None, layer_head_mask=None)  # transformers 4 needs that, and gives a tuple
            states.append(output[0] if isinstance(output, tuple) else output)
        states[-1] = encoder.layer_norm(states[-1])
        return torch.cat([layer.float().mean(dim=1) for layer in states])


def _in_pairs(frames: torch.Tensor) -> torch.Tensor:
    """The means of neighbours in batch x time x width. An odd frame at the end stays as it is."""
    following = torch.cat([frames[:, 1:], frames[:, -1:]], dim=1)
    return (frames + following)[:, ::2] / 2


@contextmanager
def quietly() -> Iterator[None]:
    """Without progress bars, the report on the task head that a backbone leaves out, and the exporter's remarks."""
    bars, disabled = transformers.logging.is_progress_bar_enabled(), logging.root.manager.disable
    transformers.logging.disable_progress_bar()
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled)
        if bars:
            transformers.logging.enable_progress_bar()
