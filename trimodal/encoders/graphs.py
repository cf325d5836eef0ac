"""Transformer layers as OpenVINO operations on a checkpoint's weights.

On a CPU these run about twice as fast as torch's. Built straight from the weights, they need no conversion step and
no import of torch or transformers, which takes seconds in every worker.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from trimodal.encoders.networks import Precision, Weights
from trimodal.hardware import granted_resources
from trimodal.runtime import compile_for_cpu, openvino, openvino_core

Node = Any


class Graph:
    """Builds a network. Hidden states are batch x time x width; a `name` is that of a module in transformers."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.op = openvino().opset13
        self._inputs: list[Node] = []

    def input(self, shape: Sequence[int], dtype: type = np.float32) -> Node:
        """The next argument of the compiled function. -1 is a length that varies."""
        self._inputs.append(self.op.parameter(list(shape), dtype))
        return self._inputs[-1]

    def constant(self, values: np.ndarray) -> Node:
        return self.op.constant(np.ascontiguousarray(values, np.float32), shared_memory=True)

    def linear(self, states: Node, name: str) -> Node:
        product = self.op.matmul(states, self.constant(self.weights[f"{name}.weight"]), False, True)
        return self.op.add(product, self.constant(self.weights[f"{name}.bias"]))

    def layer_norm(self, states: Node, name: str, epsilon: float) -> Node:
        standard = self.op.mvn(states, np.array([-1]), True, epsilon, "inside_sqrt")
        scaled = self.op.multiply(standard, self.constant(self.weights[f"{name}.weight"]))
        return self.op.add(scaled, self.constant(self.weights[f"{name}.bias"]))

    def gelu(self, states: Node) -> Node:
        return self.op.gelu(states, "erf")

    def split_heads(self, states: Node, heads: int) -> Node:
        """Batch x heads x time x a head's width."""
        width = states.get_output_partial_shape(0)[2].get_length()
        return self.op.transpose(self.op.reshape(states, [0, 0, heads, width // heads], True), [0, 2, 1, 3])

    def attention(self, states: Node, names: Sequence[str], heads: int, bias: Node | None = None) -> Node:
        """`names` are the query, key, value and output layers. `bias` is added to the scores."""
        query, key, value = (self.split_heads(self.linear(states, name), heads) for name in names[:3])
        mixed = self.op.scaled_dot_product_attention(query, key, value, bias)
        width = states.get_output_partial_shape(0)[2].get_length()
        return self.linear(self.op.reshape(self.op.transpose(mixed, [0, 2, 1, 3]), [0, 0, width], True), names[3])

    def compile(self, output: Node, precision: Precision) -> Callable[..., np.ndarray]:
        """A function of the inputs, on this job's threads. A CPU that has no bfloat16 computes in float32."""
        able = "BF16" in openvino_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        hint = "bf16" if precision == "bfloat16" and able else "f32"
        compiled = compile_for_cpu(openvino().Model([output], self._inputs), granted_resources().threads, hint)
        request = compiled.create_infer_request()
        return lambda *arrays: request.infer(list(arrays))[0]
