"""Networks of the wav2vec 2.0 family, computed only as deep as they are asked."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from trimodal.cache.models import Model
from trimodal.encoders.graphs import Graph, Node
from trimodal.encoders.networks import Precision, Weights, loading, read_config, read_network, runs_on_cpu
from trimodal.encoders.speech.convolutions import compile_convolutions
from trimodal.hardware import Resources, torch_device

Network = Callable[[np.ndarray], np.ndarray]
"""From one window's samples to each layer's mean over time, side by side."""

_LENGTH_STEP = 10


@lru_cache(maxsize=2)
def open_network(model: Model, layers: tuple[int, ...], precision: Precision, granted: Resources) -> Network:
    """Layer 0 is the transformer's input; the last is transformers' `last_hidden_state`."""
    config = read_config(model)
    with loading(model):
        if runs_on_cpu() and _is_standard(config):
            return _compiled(Weights(model, config["model_type"]), config, layers, precision)
        return through_torch(model, layers, precision)


def through_torch(model: Model, layers: tuple[int, ...], precision: Precision) -> Network:
    import torch

    network = read_network(model, precision, ("masked_spec_embed",), torch_device())
    network.adapter = None
    if max(layers) < len(network.encoder.layers):
        del network.encoder.layers[max(*layers, 1) :]
        if getattr(network.config, "do_stable_layer_norm", False):
            network.encoder.layer_norm = torch.nn.Identity()  # it belongs after the last layer alone

    def run(samples: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            output = network(torch.tensor(samples[None]).to(network.device, network.dtype), output_hidden_states=True)
            states = [*output.hidden_states[:-1], output.last_hidden_state]
            return torch.cat([states[layer][0].float().mean(dim=0) for layer in layers]).cpu().numpy()

    return run


def _is_standard(config: Mapping[str, Any]) -> bool:
    """Whether it is built as the released HuBERT, wav2vec2, XLSR and WavLM models are, and its config says so."""
    return (
        config["model_type"] in ("hubert", "wav2vec2", "wavlm")
        and config.keys() >= {"conv_bias", "do_stable_layer_norm", "feat_extract_norm", "layer_norm_eps"}
        and config.get("hidden_act") == config.get("feat_extract_activation") == "gelu"
        and not config.get("conv_pos_batch_norm")
        and not config.get("adapter_attn_dim")
    )


def _compiled(weights: Weights, config: Mapping[str, Any], layers: tuple[int, ...], precision: Precision) -> Network:
    convolve, graph = compile_convolutions(weights, config, precision), Graph(weights)
    transform = graph.compile(_transformer(graph, config, layers), precision)

    def run(samples: np.ndarray) -> np.ndarray:
        frames = convolve(samples)
        count = len(frames)
        # OpenVINO makes and keeps kernels for each length that it meets, so lengths are rounded up, under a mask.
        padded = np.pad(frames, ((0, -count % _LENGTH_STEP), (0, 0)))
        real = (np.arange(len(padded)) < count).astype(np.float32)
        return transform(padded[None], real)[0, :count].mean(axis=0)

    return run


def _transformer(graph: Graph, config: Mapping[str, Any], layers: tuple[int, ...]) -> Node:
    op, epsilon, stable = graph.op, config["layer_norm_eps"], config["do_stable_layer_norm"]
    states, real = graph.input([1, -1, config["conv_dim"][-1]]), graph.input([-1])
    if config.get("feat_proj_layer_norm", True) or config["model_type"] != "hubert":
        states = graph.layer_norm(states, "feature_projection.layer_norm", epsilon)
    states = op.multiply(graph.linear(states, "feature_projection.projection"), op.unsqueeze(real, 1))
    states = op.add(states, _positions(graph, states, config))
    mask = op.unsqueeze(op.multiply(op.subtract(real, np.float32(1)), np.float32(1e30)), [0, 1, 2])
    distances = _distance_bias(graph, states, config) if config["model_type"] == "wavlm" else None
    found = [states if stable else graph.layer_norm(states, "encoder.layer_norm", epsilon)]
    for number in range(max(layers)):
        found.append(_layer(graph, found[-1], f"encoder.layers.{number}", config, mask, distances))
    if stable and max(layers) == config["num_hidden_layers"]:
        found[-1] = graph.layer_norm(found[-1], "encoder.layer_norm", epsilon)
    return op.concat([found[layer] for layer in layers], 2)


def _positions(graph: Graph, states: Node, config: Mapping[str, Any]) -> Node:
    name = "encoder.pos_conv_embed.conv"
    length, direction = (graph.weights[f"{name}.parametrizations.weight.original{part}"] for part in (0, 1))
    filters = direction * (length / np.sqrt(np.square(direction).sum(axis=(0, 1), dtype=float))).astype(np.float32)
    groups, taps = config["num_conv_pos_embedding_groups"], filters.shape[2]
    op, grouped = graph.op, graph.constant(filters.reshape(groups, -1, *filters.shape[1:]))
    result = op.group_convolution(op.transpose(states, [0, 2, 1]), grouped, [1], [taps // 2], [(taps - 1) // 2], [1])
    return graph.gelu(op.add(op.transpose(result, [0, 2, 1]), graph.constant(graph.weights[f"{name}.bias"])))


def _layer(
    graph: Graph, states: Node, name: str, config: Mapping[str, Any], mask: Node, distances: Node | None
) -> Node:
    heads = config["num_attention_heads"]

    def attend(inputs: Node) -> Node:
        bias = mask
        if distances is not None:
            bias = graph.op.add(mask, _gated(graph, inputs, f"{name}.attention", heads, distances))
        return graph.attention(
            inputs, [f"{name}.attention.{part}_proj" for part in ("q", "k", "v", "out")], heads, bias
        )

    def feed_forward(inputs: Node) -> Node:
        hidden = graph.gelu(graph.linear(inputs, f"{name}.feed_forward.intermediate_dense"))
        return graph.linear(hidden, f"{name}.feed_forward.output_dense")

    for block, norm in ((attend, f"{name}.layer_norm"), (feed_forward, f"{name}.final_layer_norm")):
        if config["do_stable_layer_norm"]:
            states = graph.op.add(states, block(graph.layer_norm(states, norm, config["layer_norm_eps"])))
        else:
            states = graph.layer_norm(graph.op.add(states, block(states)), norm, config["layer_norm_eps"])
    return states


def _distance_bias(graph: Graph, states: Node, config: Mapping[str, Any]) -> Node:
    """WavLM's heads x time x time bias: a learned value for each bucket of distances, which widen logarithmically."""
    op, reach, half = graph.op, config["max_bucket_distance"], config["num_buckets"] // 2
    offsets = np.arange(-reach, reach + 1)
    distance, exact = np.abs(offsets), half // 2
    far = exact + np.log(np.maximum(distance, 1) / exact) / np.log(reach / exact) * (half - exact)
    buckets = (offsets > 0) * half + np.where(distance < exact, distance, np.minimum(far.astype(int), half - 1))
    table = graph.constant(graph.weights["encoder.layers.0.attention.rel_attn_embed.weight"][buckets].T)
    steps = op.range(np.int64(0), op.gather(op.shape_of(states), 1, 0), np.int64(1), "i64")
    apart = op.subtract(op.unsqueeze(steps, 0), op.unsqueeze(steps, 1))
    return op.gather(table, op.add(op.clamp(apart, -reach, reach), np.int64(reach)), 1)


def _gated(graph: Graph, states: Node, name: str, heads: int, distances: Node) -> Node:
    op, one = graph.op, np.float32(1)
    projected = graph.linear(graph.split_heads(states, heads), f"{name}.gru_rel_pos_linear")
    gates = op.sigmoid(op.reduce_sum(op.reshape(projected, [0, 0, 0, 2, 4], True), [4]))
    first, second = op.split(gates, 3, 2).outputs()
    inner = op.subtract(op.multiply(second, graph.constant(graph.weights[f"{name}.gru_rel_pos_const"])), one)
    return op.multiply(op.add(op.multiply(first, inner), 2 * one), distances)
