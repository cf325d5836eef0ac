"""The convolutions with which a network of the wav2vec 2.0 family turns samples into frames, on OpenVINO."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from trimodal.encoders.graphs import Graph, Node
from trimodal.encoders.networks import Precision, Weights

_EPSILON = 1e-5
_BLOCK_FRAMES = 25


def compile_convolutions(
    weights: Weights, config: Mapping[str, Any], precision: Precision
) -> Callable[[np.ndarray], np.ndarray]:
    """From a window's samples to frames x channels. It goes by blocks of one size, which stay in the CPU's cache."""
    (taps, *kernels), (hop, *strides) = config["conv_kernel"], config["conv_stride"]
    step, reach = int(np.prod(strides)), 1
    for kernel, stride in zip(reversed(kernels), reversed(strides), strict=True):
        reach = (reach - 1) * stride + kernel
    size = (_BLOCK_FRAMES - 1) * step + reach
    graph = Graph(weights)
    run = graph.compile(_stack(graph, config, size), precision)
    first_filters = _first_filters(weights, config)

    def convolve(samples: np.ndarray) -> np.ndarray:
        patches, filters = first_filters(np.lib.stride_tricks.sliding_window_view(samples, taps)[::hop])
        count = (len(patches) - reach) // step + 1
        patches = np.pad(patches, ((0, size), (0, 0)))
        starts = range(0, count * step, _BLOCK_FRAMES * step)
        return np.concatenate([run(patches[None, start : start + size], filters)[0] for start in starts])[:count]

    return convolve


def _first_filters(weights: Weights, config: Mapping[str, Any]) -> Callable[[np.ndarray], tuple[np.ndarray, ...]]:
    """Gives a window's patches with a column of ones, and the filters to multiply them by, with the bias as a row.

    Group norm scales each filter's output over the whole window. That output is linear in the patches, so its variance
    follows from their small covariance matrix, and the norm folds into the filters. All that remains is local in time.
    """
    name = "feature_extractor.conv_layers.0"
    filters = weights[f"{name}.conv.weight"][:, 0].T
    bias = weights[f"{name}.conv.bias"] if config["conv_bias"] else np.zeros(filters.shape[1])
    gain, shift = weights[f"{name}.layer_norm.weight"], weights[f"{name}.layer_norm.bias"]

    def prepare(patches: np.ndarray) -> tuple[np.ndarray, ...]:
        matrix = np.vstack([filters, bias])
        if config["feat_extract_norm"] == "group":
            patches = patches - patches.mean(axis=0, dtype=float)
            variance = (patches.T @ patches @ filters * filters).sum(axis=0) / len(patches)
            matrix = np.vstack([filters * gain / np.sqrt(variance + _EPSILON), shift])
        return np.c_[patches, np.ones(len(patches))].astype(np.float32), matrix.astype(np.float32)

    return prepare


def _stack(graph: Graph, config: Mapping[str, Any], size: int) -> Node:
    op, taps = graph.op, config["conv_kernel"][0] + 1
    states = op.matmul(graph.input([1, size, taps]), graph.input([taps, config["conv_dim"][0]]), False, False)
    for number, stride in enumerate(config["conv_stride"]):
        name = f"feature_extractor.conv_layers.{number}"
        if number:
            states = _convolution(graph, states, graph.weights[f"{name}.conv.weight"], stride)
            if config["conv_bias"]:
                states = op.add(states, graph.constant(graph.weights[f"{name}.conv.bias"]))
        if config["feat_extract_norm"] == "layer":
            states = graph.layer_norm(states, f"{name}.layer_norm", _EPSILON)
        states = graph.gelu(states)
    return states


def _convolution(graph: Graph, states: Node, filters: np.ndarray, stride: int) -> Node:
    """As a product with gathered rows: OpenVINO's own convolution spends a third of its time on transposing."""
    op, (outputs, inputs, taps) = graph.op, filters.shape
    starts = np.arange(0, states.get_output_shape(0)[1] - taps + 1, stride)
    rows = op.gather(states, starts[:, None] + np.arange(taps), 1)
    matrix = graph.constant(filters.transpose(0, 2, 1).reshape(outputs, -1))
    return op.matmul(op.reshape(rows, [1, -1, taps * inputs], False), matrix, False, True)
