"""The last hidden states of a text model, for a batch that is padded on the right."""

from collections.abc import Callable
from typing import Any

import numpy as np

from trimodal.cache.models import Model
from trimodal.encoders.graphs import Graph
from trimodal.encoders.networks import Precision, Weights, loading, read_config, read_network, runs_on_cpu
from trimodal.errors import UserError
from trimodal.hardware import torch_device

Backbone = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""From token ids, token types and the mask of real tokens, each batch x tokens, to batch x tokens x width."""

_GRAPH_PREFIXES = {"bert": "bert", "roberta": "roberta", "xlm-roberta": "roberta", "mpnet": "mpnet"}
_BERT_LAYERS = ("self.query", "self.key", "self.value", "output.dense", "output.LayerNorm")
_MPNET_LAYERS = ("attn.q", "attn.k", "attn.v", "attn.o", "LayerNorm")
_MPNET_DISTANCES = [*range(9), 12, 16, 23, 32, 46, 64, 91]  # where each of its 16 relative-position buckets begins
_MASKED = -1e9


def open_backbone(model: Model, precision: Precision) -> Backbone:
    config = read_config(model)
    if "vocab_size" not in config or "conv_stride" in config or config.get("is_encoder_decoder"):
        found = f"says {config.get('model_type')!r}" if config else "is missing"
        raise UserError(f"{model.path}: this is no text encoder like BERT: its config.json {found}. Name another.")
    standard = (
        config.get("model_type") in _GRAPH_PREFIXES
        and config.get("hidden_act", "gelu") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not config.get("is_decoder")
    )
    with loading(model):
        return _graph(model, config, precision) if standard and runs_on_cpu() else _network(model, precision)


def first_position(config: dict[str, Any]) -> int:
    """RoBERTa and its kin number their positions from after the padding token."""
    shifted = config.get("model_type") in ("roberta", "xlm-roberta", "camembert", "mpnet")
    return config.get("pad_token_id", 1) + 1 if shifted else 0


def _network(model: Model, precision: Precision) -> Backbone:
    import torch
    from transformers import AutoTokenizer

    network = read_network(model, precision, ("pooler.",), torch_device())
    accepted = AutoTokenizer.from_pretrained(
        model.path, local_files_only=True, trust_remote_code=False
    ).model_input_names
    padding = getattr(network.config, "pad_token_id", None) or 0

    def states(ids: np.ndarray, types: np.ndarray, mask: np.ndarray) -> np.ndarray:
        inputs = {"input_ids": np.where(mask, ids, padding), "attention_mask": mask}
        if types.any() and "token_type_ids" in accepted:
            inputs["token_type_ids"] = types
        with torch.inference_mode():
            tensors = {name: torch.as_tensor(array).long().to(network.device) for name, array in inputs.items()}
            return network(**tensors).last_hidden_state.float().cpu().numpy()

    return states


def _graph(model: Model, config: dict[str, Any], precision: Precision) -> Backbone:
    is_mpnet, epsilon = config["model_type"] == "mpnet", config.get("layer_norm_eps", 1e-12)
    weights = Weights(model, _GRAPH_PREFIXES[config["model_type"]])
    tokens = weights["embeddings.word_embeddings.weight"]
    positions = weights["embeddings.position_embeddings.weight"][first_position(config) :]
    extra = weights["encoder.relative_attention_bias.weight" if is_mpnet else "embeddings.token_type_embeddings.weight"]

    graph = Graph(weights)
    hidden = graph.layer_norm(graph.input([-1, -1, tokens.shape[1]]), "embeddings.LayerNorm", epsilon)
    bias = graph.input([-1, -1, -1, -1])
    for number in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{number}"
        *projections, norm = (f"{layer}.attention.{name}" for name in (_MPNET_LAYERS if is_mpnet else _BERT_LAYERS))
        attended = graph.attention(hidden, projections, config["num_attention_heads"], bias)
        hidden = graph.layer_norm(graph.op.add(hidden, attended), norm, epsilon)
        fed = graph.linear(graph.gelu(graph.linear(hidden, f"{layer}.intermediate.dense")), f"{layer}.output.dense")
        hidden = graph.layer_norm(graph.op.add(hidden, fed), f"{layer}.output.LayerNorm", epsilon)
    run = graph.compile(hidden, precision)

    def states(ids: np.ndarray, types: np.ndarray, mask: np.ndarray) -> np.ndarray:
        embedded = tokens[ids] + positions[: ids.shape[1]]
        hiding = np.where(mask, 0, _MASKED).astype(np.float32)[:, None, None]
        if is_mpnet:
            return run(embedded, hiding + extra.T[:, _mpnet_buckets(ids.shape[1])])
        return run(embedded + extra[types], hiding)

    return states


def _mpnet_buckets(length: int) -> np.ndarray:
    ahead = np.arange(length) - np.arange(length)[:, None]
    return np.searchsorted(_MPNET_DISTANCES, np.abs(ahead), side="right") - 1 + len(_MPNET_DISTANCES) * (ahead > 0)
