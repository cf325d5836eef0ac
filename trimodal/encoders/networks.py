"""Running a pretrained model: exported once and on OpenVINO on a CPU, else in torch."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np

from trimodal.cache.disk import cache_folder, digest
from trimodal.cache.models import Model, convert_once, refuse_if_changed
from trimodal.errors import UserError
from trimodal.runtime import OnnxNetwork
from trimodal.worker import gpu_is_possible, granted_resources, torch_device

Precision = Literal["float32", "bfloat16"]
Inputs = Mapping[str, np.ndarray]
Network = Callable[[Inputs], np.ndarray]

# Their exports are tested against torch at other lengths than the example's. Any other architecture runs in torch.
_EXPORTED = ("hubert", "wav2vec2", "wavlm", "bert", "roberta", "xlm-roberta", "mpnet")
_EXPORT_FORMAT = 1
_DEFAULT_LAYERS = 6


def open_network(model: Model, precision: Precision, example: Inputs, depth: int | None = None) -> Network:
    """The model's hidden states, as a function of inputs like the example."""

    def in_torch() -> Any:
        from trimodal.encoders.torch_networks import HiddenStates

        return HiddenStates(model.path, depth)

    return run_or_export(
        model, in_torch, example, [depth], read_config(model).get("model_type") in _EXPORTED, precision
    )


def run_or_export(
    model: Model,
    in_torch: Callable[[], Any],
    example: Inputs,
    variant: Sequence[Any],
    exportable: bool = True,
    precision: Precision = "float32",
) -> Network:
    """The `FrozenNetwork` that `in_torch` makes of the model. A finished export needs no torch.

    `variant` tells apart the networks that are made of one model.
    """
    with loading(model):
        if not exportable or not _runs_on_cpu():
            device = torch_device()
            network = in_torch().on_device(device, precision)
            refuse_if_changed(model)
            return network

        def export(scratch: Path) -> None:
            torch_device()  # gives torch this job's threads
            in_torch().export(example, scratch / "model.onnx")
            refuse_if_changed(model)

        folder = cache_folder("exported") / digest([_EXPORT_FORMAT, model.revision, *variant, list(example)])
        convert_once(folder, export)
        return OnnxNetwork(folder / "model.onnx", example, granted_resources().threads, precision == "bfloat16")


def layer_numbers(name: str | None, asked: Sequence[int] | None, depth: int, deepest: float) -> list[int]:
    """The layers asked for, counted from 0. Without any, six that are spread evenly up to the `deepest`."""
    if asked is None:
        return sorted({math.ceil(step * deepest / _DEFAULT_LAYERS) for step in range(1, _DEFAULT_LAYERS + 1)})
    if beyond := [layer for layer in asked if not -depth - 1 <= layer <= depth]:
        raise UserError(f"{name}: it has no layer {beyond[0]}. Set `layers` to numbers from 0 to {depth}.")
    return [layer % (depth + 1) for layer in asked]


@contextmanager
def loading(model: Model) -> Iterator[None]:
    """Whatever goes wrong while a model loads concerns the whole run, and not the recording in hand."""
    try:
        yield
    except (UserError, ImportError, MemoryError):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        raise UserError(f"{model.path}: the model cannot be loaded ({cause}). Save or download it again.") from error


def read_config(model: Model, name: str = "config.json") -> dict[str, Any]:
    """One of the model's JSON files; empty if it has none of that name."""
    with loading(model):
        return json.loads((model.path / name).read_bytes()) if (model.path / name).is_file() else {}


def _runs_on_cpu() -> bool:
    """It spares the import of torch where there can be no GPU."""
    return not gpu_is_possible(granted_resources().device) or torch_device() == "cpu"
