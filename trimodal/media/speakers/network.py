"""Resemblyzer's speaker encoder on OpenVINO: a three-layer LSTM that maps mel powers to a unit vector."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from trimodal.cache.models import ModelRef, fetch
from trimodal.media.speech.spectra import hann, mel_filters, power_spectra
from trimodal.runtime import compile_once, openvino
from trimodal.worker import granted_resources, heartbeat

SPEAKER_MODEL = ModelRef(
    "resemblyzer/pretrained.pt",
    "https://raw.githubusercontent.com/resemble-ai/Resemblyzer/master/resemblyzer/pretrained.pt",
    "39373b86598fa3da9fcddee6142382efe09777e8d37dc9c0561f41f0070f134e",
)
FRAME, STEP, BANDS = 400, 160, 40
"""Samples in a frame and between frames, and mel bands."""
WIDTH = 256

_BATCH = 32
# The hash fixes every byte of the checkpoint, so its tensors are read where they lie, without torch or pickle.
# For each layer: the input weights, the recurrent weights, and the two biases.
_LAYER_OFFSETS = (
    (269_883, 433_723, 5_676_603, 5_680_699),
    (1_482_299, 2_530_875, 5_684_795, 5_688_891),
    (3_579_451, 4_628_027, 5_692_987, 5_697_083),
)
_PROJECTION_OFFSETS = (7_731, 6_699)
_OPENVINO_GATES = [1, 0, 2, 3]  # torch's order is input, forget, cell, output; OpenVINO puts forget first


def mel_powers(frames: np.ndarray) -> np.ndarray:
    """What the network reads, for frames x `FRAME` samples: powers, and not their logarithms."""
    return power_spectra(frames, hann(FRAME)) @ mel_filters(FRAME, BANDS)


def embed(windows: Sequence[np.ndarray]) -> np.ndarray:
    """A unit vector for each window of frames x `BANDS`."""
    lengths = np.array([len(window) for window in windows])
    vectors = np.empty((len(windows), WIDTH), np.float32)

    def keep(request: Any, batch: np.ndarray) -> None:
        vectors[batch] = request.get_output_tensor().data

    queue = openvino().AsyncInferQueue(_network(granted_resources().threads))
    queue.set_callback(keep)
    for batch in np.split(np.argsort(lengths, kind="stable"), range(_BATCH, len(windows), _BATCH)):
        heartbeat()
        padded = np.zeros((len(batch), -(-lengths[batch].max() // 20) * 20, BANDS), np.float32)
        for row, at in enumerate(batch):
            padded[row, : lengths[at]] = windows[at]
        queue.start_async([padded, lengths[batch] - 1], batch)
    queue.wait_all()
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)


@lru_cache(maxsize=2)
def _network(streams: int) -> Any:
    return compile_once(_build, SPEAKER_MODEL.sha256, streams)


def _build() -> Any:
    """Its inputs are windows x frames x bands, and the position of each window's last frame."""
    ops, content = openvino().opset13, fetch(SPEAKER_MODEL).path.read_bytes()

    def tensor(offset: int, *shape: int) -> np.ndarray:
        return np.frombuffer(content, "<f4", int(np.prod(shape)), offset).reshape(shape).copy()

    def gates(offset: int, *columns: int) -> np.ndarray:
        return tensor(offset, 4, WIDTH, *columns)[_OPENVINO_GATES].reshape(1, 4 * WIDTH, *columns)

    mels, last = ops.parameter([-1, -1, BANDS], np.float32), ops.parameter([-1], np.int64)
    count, frames = (ops.gather(ops.shape_of(mels), [axis], 0) for axis in (0, 1))
    rest = ops.broadcast(np.float32(0), ops.concat([count, np.array([1, WIDTH], np.int64)], 0))
    states, columns = mels, BANDS
    for inputs, recurrent, bias, second_bias in _LAYER_OFFSETS:
        weights = gates(inputs, columns), gates(recurrent, WIDTH), gates(bias) + gates(second_bias)
        layer = ops.lstm_sequence(states, rest, rest, ops.broadcast(frames, count), *weights, WIDTH, "forward")
        states, columns = ops.squeeze(layer.output(0), [1]), WIDTH
    projected = ops.matmul(ops.gather(states, last, 1, 1), tensor(_PROJECTION_OFFSETS[0], WIDTH, WIDTH), False, True)
    return openvino().Model([ops.relu(ops.add(projected, tensor(_PROJECTION_OFFSETS[1], WIDTH)))], [mels, last])
