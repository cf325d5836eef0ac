"""Loading a pretrained transformers model: its settings, its weights alone, or the whole network."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np

from trimodal.cache.models import Model, weight_files
from trimodal.errors import UserError
from trimodal.hardware import granted_resources, torch_device

Precision = Literal["float32", "bfloat16"]

_GPU_DEVICE_FILES = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")
_NUMPY_DTYPES = {"F64", "F32", "F16", "I64", "I32", "U8", "BOOL"}


def runs_on_cpu() -> bool:
    """Whether this job's networks run on the CPU. It spares the import of torch where there can be no GPU."""
    asked = granted_resources().device
    no_gpu = sys.platform == "linux" and not any(Path(name).exists() for name in _GPU_DEVICE_FILES)
    return asked == "cpu" or (asked == "auto" and no_gpu) or torch_device() == "cpu"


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


def lacking_weights(model: Model, names: list[str]) -> UserError:
    return UserError(
        f"{model.path}: the checkpoint lacks weights that its config.json calls for, or has them in another shape "
        f"({', '.join(names[:3])}). They would be random. Give a whole checkpoint of this architecture."
    )


class Weights:
    """A checkpoint's tensors as float32 arrays, by their names in the bare backbone. Reading them needs no network."""

    def __init__(self, model: Model, prefix: str) -> None:
        """`prefix` is the backbone's name in a checkpoint that has a task head, such as `bert`."""
        self._model = model
        self._readers = {
            _modern(name.removeprefix(f"{prefix}.")): (read, name)
            for path in weight_files(model.path)
            for names, read in [_open_weights(path)]
            for name in names
        }

    def __contains__(self, name: str) -> bool:
        return name in self._readers

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self:
            raise lacking_weights(self._model, [name])
        read, stored = self._readers[name]
        values = np.ascontiguousarray(read(stored), np.float32)
        if not np.isfinite(values).all():
            raise UserError(f"{self._model.path}: its weight {name} holds NaN or infinity. Give another checkpoint.")
        return values


def _modern(name: str) -> str:
    """Older checkpoints have other names for the parameters of layer norm and weight norm."""
    stem, _, last = name.rpartition(".")
    renamed = {
        "gamma": "weight",
        "beta": "bias",
        "weight_g": "parametrizations.weight.original0",
        "weight_v": "parametrizations.weight.original1",
    }
    return f"{stem}.{renamed[last]}" if last in renamed else name


def _open_weights(path: Path) -> tuple[list[str], Any]:
    from safetensors import safe_open

    if path.suffix != ".safetensors":
        import torch

        tensors = torch.load(path, map_location="cpu", weights_only=True)
        return list(tensors), lambda name: tensors[name].detach().float().numpy()
    file = safe_open(path, "numpy")
    names = list(file.keys())
    if {file.get_slice(name).get_dtype() for name in names} <= _NUMPY_DTYPES:
        return names, file.get_tensor
    file = safe_open(path, "pt")
    return names, lambda name: file.get_tensor(name).float().numpy()


def read_network(model: Model, precision: Precision, unused: tuple[str, ...], device: str) -> Any:
    """`AutoModel` of a checkpoint, frozen.

    A weight that the checkpoint lacks is an error, unless its name starts with one of `unused`, such as `pooler.`.
    """
    import torch
    from transformers import AutoModel

    with loading(model), _quietly():
        network, report = AutoModel.from_pretrained(
            model.path, local_files_only=True, trust_remote_code=False, output_loading_info=True
        )
    if lacking := sorted(name for name in report["missing_keys"] if not name.startswith(unused)):
        raise lacking_weights(model, lacking)
    return network.to(device=device, dtype=getattr(torch, precision)).eval().requires_grad_(False)


@contextmanager
def _quietly() -> Iterator[None]:
    """Without transformers' progress bar, and its report on the task head that a backbone leaves out."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
