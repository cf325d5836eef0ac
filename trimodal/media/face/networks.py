"""MediaPipe's three face networks on OpenVINO, without `mediapipe`."""

import tempfile
import threading
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from trimodal.cache.models import fetch
from trimodal.media.face.track import FACE_MODEL
from trimodal.runtime import compile_once, openvino_core
from trimodal.worker import granted_resources

DETECTOR_SIDE = 128
MESH_SIDE = 256
_MOST_THREADS = 2
"""For the landmark network, whose values do not depend on their number."""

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
SHAPES = {
    "face_detector.tflite": (DETECTOR_SIDE, DETECTOR_SIDE, 3),
    "face_landmarks_detector.tflite": (MESH_SIDE, MESH_SIDE, 3),
    "face_blendshapes.tflite": (len(_BLENDSHAPE_POINTS), 2),
}
"""Of each network's input."""


def model_part(name: str) -> bytes:
    with zipfile.ZipFile(fetch(FACE_MODEL).path) as bundle:
        return bundle.read(name)


def read_network(name: str) -> Any:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # OpenVINO reads TFLite only from a file
        path = Path(folder) / name
        path.write_bytes(model_part(name))
        model = openvino_core().read_model(path)
        model.reshape([1, *SHAPES[name]])
        return model


def _request(name: str, threads: int = 1) -> Any:
    compiled = compile_once(partial(read_network, name), [FACE_MODEL.sha256, name], threads=threads)
    return compiled.create_infer_request()


class Networks:
    """They remember nothing from call to call, but each can serve only one thread at a time."""

    @classmethod
    def of_this_thread(cls) -> "Networks":
        threads = min(granted_resources().threads, _MOST_THREADS)
        if getattr(_this_thread, "threads", None) != threads:
            _this_thread.networks, _this_thread.threads = cls(threads), threads
        return _this_thread.networks

    def __init__(self, threads: int = 1) -> None:
        with _loading:
            openvino_core()  # its import must not run on two threads at once
        self._detector = _request("face_detector.tflite")
        self._mesh = _request("face_landmarks_detector.tflite", threads)
        self._blendshapes = _request("face_blendshapes.tflite")
        self._crop = self._mesh.get_input_tensor().data[0]
        self._points = self._blendshapes.get_input_tensor().data[0]

    def detect(self, tile: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each anchor's offsets and logit."""
        offsets, logits = self._detector.infer(tile[None] * np.float32(2 / 255) - np.float32(1)).to_tuple()
        return offsets[0], logits.ravel()

    def mesh(self, crop: np.ndarray) -> tuple[np.ndarray, float]:
        """478 x 3 points in the crop's pixels, and the probability that it shows a face."""
        np.multiply(crop, np.float32(1 / 255), out=self._crop)
        points, logit, _ = self._mesh.infer(share_outputs=True).to_tuple()
        return points.reshape(-1, 3).astype(float), float(0.5 + 0.5 * np.tanh(logit.item() / 2))

    def blendshapes(self, mesh: np.ndarray) -> np.ndarray:
        self._points[:] = mesh[_BLENDSHAPE_POINTS, :2]
        return self._blendshapes.infer()[0].ravel()
