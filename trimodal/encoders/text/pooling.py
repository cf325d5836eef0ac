"""From the states of a chunk's tokens to one vector."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from trimodal.cache.models import Model
from trimodal.encoders.networks import Weights, loading, read_config
from trimodal.errors import UserError

Step = Callable[[np.ndarray], np.ndarray]

# In the order in which sentence-transformers joins them.
_SENTENCE_MODES = {"cls_token": "cls", "max_tokens": "max", "mean_tokens": "mean", "lasttoken": "lasttoken"}
_ACTIVATIONS: dict[str, Step] = {"Tanh": np.tanh, "Identity": np.asarray}


def open_pooling(model: Model, pooling: str, summary_token: int) -> Step:
    """A function of tokens x width, without padding. `auto` is a sentence model's own pipeline, or else the mean."""
    ways: dict[str, Step] = {
        "cls": lambda states: states[summary_token],
        "max": lambda states: states.max(axis=0),
        "mean": lambda states: states.mean(axis=0),
        "lasttoken": lambda states: states[-1],
    }
    if pooling != "auto" or not (model.path / "modules.json").is_file():
        return ways.get(pooling, ways["mean"])
    with loading(model):
        modules: list[dict[str, str]] = list(read_config(model, "modules.json"))  # type: ignore[arg-type]
        steps = [_step(model, module["type"].rpartition(".")[2], module["path"], ways) for module in modules[1:]]
    return lambda states: reduce(lambda values, step: step(values), steps or [ways["mean"]], states)


def _step(model: Model, kind: str, folder: str, ways: dict[str, Step]) -> Step:
    config = read_config(model, f"{folder}/config.json")
    if kind == "Normalize":
        return lambda vector: vector / np.linalg.norm(vector)
    if kind == "Pooling":
        flagged = {key.removeprefix("pooling_mode_") for key, on in config.items() if "_mode_" in key and on}
        modes = [
            name for flag, name in _SENTENCE_MODES.items() if flag in flagged or name == config.get("pooling_mode")
        ]
        if modes and flagged <= set(_SENTENCE_MODES):
            return lambda states: np.concatenate([ways[mode](states) for mode in modes])
    if kind == "Dense" and (activation := _ACTIVATIONS.get(config["activation_function"].rpartition(".")[2])):
        weights = Weights(Model(model.path / folder, model.revision), "linear")
        return partial(_dense, weights["weight"], weights["bias"] if config["bias"] else 0, activation)
    raise UserError(
        f"{model.path}: its sentence module '{folder}' is missing or not supported. "
        "Set the encoder's `pooling` to `mean` or `cls`."
    )


def _dense(weight: np.ndarray, bias: np.ndarray | int, activation: Step, vector: np.ndarray) -> np.ndarray:
    return activation(weight @ vector + bias)
