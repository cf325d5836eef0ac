"""MediaPipe's three face networks, without `mediapipe`.

The landmark network takes most of the time, and OpenVINO runs it fastest. The two small ones run as fast on LiteRT,
which loads them in a twentieth of the time.
"""

import os
import tempfile
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from trimodal.cache.models import fetch
from trimodal.media.face.track import FACE_MODEL
from trimodal.runtime import compile_once, openvino_core

DETECTOR_SIDE = 128
MESH_SIDE = 256

_loading = threading.Lock()
_this_thread = threading.local()

# fmt: off
_BLENDSHAPE_POINTS = np.array([
    0, 1, 4, 5, 6, 7, 8, 10, 13, 14, 17, 21, 33, 37, 39, 40, 46, 52, 53, 54, 55, 58, 61, 63, 65, 66, 67, 70, 78, 80, 81,
    82, 84, 87, 88, 91, 93, 95, 103, 105, 107, 109, 127, 132, 133, 136, 144, 145, 146, 148, 149, 150, 152, 153, 154,
    155, 157, 158, 159, 160, 161, 162, 163, 168, 172, 173, 176, 178, 181, 185, 191, 195, 197, 234, 246, 249, 251, 263,
    267, 269, 270, 276, 282, 283, 284, 285, 288, 291, 293, 295, 296, 297, 300, 308, 310, 311, 312, 314, 317, 318, 321,
    323, 324, 332, 334, 336, 338, 356, 361, 362, 365, 373, 374, 375, 377, 378, 379, 380, 381, 382, 384, 385, 386, 387,
    388, 389, 390, 397, 398, 400, 402, 405, 409, 415, 454, 466, *range(468, 478),
])
# fmt: on


def model_part(name: str) -> bytes:
    with zipfile.ZipFile(fetch(FACE_MODEL).path) as bundle:
        return bundle.read(name)


@contextmanager
def _silenced() -> Iterator[None]:
    """LiteRT announces itself on the process's standard error, and has no switch for that."""
    kept = os.dup(2)
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)


class _Lite:
    def __init__(self, name: str) -> None:
        from ai_edge_litert.interpreter import Interpreter

        content = model_part(name)
        with _loading, _silenced():
            self._interpreter = Interpreter(model_content=content, num_threads=1)
            self._interpreter.allocate_tensors()
        self._input = self._interpreter.get_input_details()[0]["index"]
        self._outputs = [output["index"] for output in self._interpreter.get_output_details()]

    def __call__(self, values: np.ndarray) -> list[np.ndarray]:
        self._interpreter.set_tensor(self._input, values[None])
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index) for index in self._outputs]


def _mesh_network() -> Any:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # OpenVINO reads TFLite only from a file
        path = Path(folder) / "mesh.tflite"
        path.write_bytes(model_part("face_landmarks_detector.tflite"))
        model = openvino_core().read_model(path)
        model.reshape([1, MESH_SIDE, MESH_SIDE, 3])
        return model


class Networks:
    """They remember nothing from call to call, but cannot be shared between threads."""

    @classmethod
    def of_this_thread(cls) -> "Networks":
        if not hasattr(_this_thread, "networks"):
            _this_thread.networks = cls()
        return _this_thread.networks

    def __init__(self) -> None:
        self._detector, self._blendshapes = _Lite("face_detector.tflite"), _Lite("face_blendshapes.tflite")
        with _loading:
            openvino_core()  # its import must not run on two threads at once
        self._mesh = compile_once(_mesh_network, FACE_MODEL.sha256).create_infer_request()
        self._crop = self._mesh.get_input_tensor().data[0]

    def detect(self, tile: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each anchor's offsets and logit."""
        offsets, logits = self._detector(tile * np.float32(2 / 255) - np.float32(1))
        return offsets[0], logits.ravel()

    def mesh(self, crop: np.ndarray) -> tuple[np.ndarray, float]:
        """478 x 3 points in the crop's pixels, and the probability that it shows a face."""
        np.multiply(crop, np.float32(1 / 255), out=self._crop)
        points, logit, _ = self._mesh.infer(share_outputs=True).to_tuple()
        return points.reshape(-1, 3).astype(float), float(0.5 + 0.5 * np.tanh(logit.item() / 2))

    def blendshapes(self, mesh: np.ndarray) -> np.ndarray:
        return self._blendshapes(mesh[_BLENDSHAPE_POINTS, :2].astype(np.float32))[0].ravel()
