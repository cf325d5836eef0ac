"""OpenVINO, the fast runtime for networks on a CPU. Import it through here alone: that keeps its telemetry off."""

import sys
from functools import cache
from typing import Any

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
    """Compile an `openvino.Model`. Left to itself, OpenVINO would lower the precision and pin threads to cores."""
    settings = {
        "INFERENCE_PRECISION_HINT": precision,
        "INFERENCE_NUM_THREADS": threads,
        "NUM_STREAMS": 1,
        "ENABLE_CPU_PINNING": False,
    }
    return openvino_core().compile_model(model, "CPU", settings)
