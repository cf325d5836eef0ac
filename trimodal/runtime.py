"""OpenVINO, the fast runtime for networks on a CPU. Import it through here alone: that keeps its telemetry off."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from trimodal.cache.disk import DiskCache, cache_folder

# Importing `openvino` imports its model converter, if it can, and that reports the import to Intel. The runtime
# itself needs neither module, and None in `sys.modules` makes an import of them fail.
_REPORTERS = ("openvino_telemetry", "openvino.tools.ovc")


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


def compile_for_cpu(model: Any, threads: int = 1, precision: str = "f32") -> Any:
    """Compile an `openvino.Model`."""
    return openvino_core().compile_model(model, "CPU", _settings(threads, precision))


def compile_once(read_model: Callable[[], Any], revision: Any) -> Any:
    """A small model compiled for one thread, from the cache if this kind of processor has compiled it before."""
    core, cache = openvino_core(), DiskCache(cache_folder("models") / "compiled")
    processor = [core.get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    key = [revision, openvino().get_version(), processor]
    if entry := cache.get(key):
        return core.import_model(entry[1]["model"].tobytes(), "CPU", _settings(1, "f32"))
    compiled = compile_for_cpu(read_model())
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
