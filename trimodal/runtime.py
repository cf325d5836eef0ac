"""OpenVINO, the fast runtime for networks on a CPU. Import it through here alone: that keeps its telemetry off."""

import sys
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from trimodal.cache.disk import DiskCache, cache_folder

# Importing `openvino` imports its model converter, if it can, and that reports the import to Intel. The runtime
# itself needs neither module, and None in `sys.modules` makes an import of them fail.
_REPORTERS = ("openvino_telemetry", "openvino.tools.ovc")
_MOST_SHAPES = 64


@cache
def openvino() -> Any:
    """The module, without `convert_model`."""
    blocked = [name for name in _REPORTERS if name not in sys.modules]
    sys.modules.update(dict.fromkeys(blocked))  # type: ignore[arg-type]
    try:
        import openvino as module
    finally:
        for name in blocked:
            del sys.modules[name]
    return module


@cache
def openvino_core() -> Any:
    return openvino().Core()


class OnnxNetwork:
    """An exported network whose inputs vary in shape. A CPU that has no bfloat16 computes in float32."""

    def __init__(self, path: Path, example: Mapping[str, np.ndarray], threads: int, bfloat16: bool) -> None:
        able = "BF16" in openvino_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        self._path, self._example = path, dict(example)
        self._settings = _settings(threads, "bf16" if bfloat16 and able else "f32")
        self._compile()

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> np.ndarray:
        # OpenVINO keeps megabytes of kernels for each shape that it meets, and frees them only with the model.
        if len(self._shapes) >= _MOST_SHAPES:
            self._compile()
        self._shapes.add(tuple(array.shape for array in inputs.values()))
        return self._request.infer(dict(inputs))[0]

    def _compile(self) -> None:
        self._shapes: set[Any] = set()
        self._request: Any = None  # so that two copies are never held at once
        self._request = openvino_core().compile_model(self._path, "CPU", self._settings).create_infer_request()
        # Kernels that were made for a first input of one frame give wrong values on longer inputs.
        self._request.infer(self._example)


def compile_once(read_model: Callable[[], Any], revision: Any, streams: int = 1, threads: int = 1) -> Any:
    """A small model, from the cache if this kind of processor has compiled it before.

    It serves `streams` requests at once, each on so many `threads`.
    """
    settings = _settings(streams * threads, "f32") | {"NUM_STREAMS": streams}
    core, cache = openvino_core(), DiskCache(cache_folder("models") / "compiled")
    processor = [core.get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    key = [revision, openvino().get_version(), processor, streams, threads]
    if entry := cache.get(key):
        return core.import_model(entry[1]["model"].tobytes(), "CPU", settings)
    compiled = core.compile_model(read_model(), "CPU", settings)
    cache.put(key, None, {"model": np.frombuffer(compiled.export_model().getvalue(), np.uint8)})
    return compiled


def _settings(threads: int, precision: str) -> dict[str, Any]:
    """Left to itself, OpenVINO would lower the precision and pin threads to cores."""
    return {
        "INFERENCE_PRECISION_HINT": precision,
        "INFERENCE_NUM_THREADS": threads,
        "NUM_STREAMS": 1,
        "ENABLE_CPU_PINNING": False,
    }
