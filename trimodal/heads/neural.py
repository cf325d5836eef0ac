"""The settings of the networks, and what they all share. It does not import torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from trimodal.components import Settings
from trimodal.learning.calibration import softmax
from trimodal.learning.learner import Blocks, Fitted, Inner, Learner, TrainingSet
from trimodal.learning.target import Target

Arrays = dict[str, np.ndarray]


class Neural(Learner):
    """A learner that the one trainer fits."""

    uses_torch: ClassVar[bool] = True
    preset: ClassVar[dict[str, Any]] = {}
    """A subclass's own defaults for the settings that it inherits."""

    epochs: PositiveInt = 40
    """The most passes over the training examples."""
    batch: PositiveInt = 16
    """The most examples in a step. An epoch is cut into equal batches."""
    epoch_size: PositiveInt | None = None
    """Draw only this many examples for each epoch. Default: all."""
    optimiser: Literal["adam", "adamw", "adamax"] = "adamw"
    """With betas 0.9 and 0.999 and epsilon 1e-8."""
    learning_rate: PositiveFloat = 3e-3
    """Constant throughout."""
    weight_decay: float = Field(0, ge=0)
    """Decoupled for `adamw`, and added to the gradient otherwise."""
    dropout: float = Field(0.2, ge=0, lt=1)
    """The proportion of units dropped in training."""
    stop_on: Literal["loss", "accuracy", "never"] = "loss"
    """Keep the epoch that does best on held-out training people (for a score, `accuracy` is the absolute error).
    `never` keeps the last epoch."""
    patience: PositiveInt = 8
    """Stop after this many epochs without a new best."""
    seeds: PositiveInt = 1
    """Train from this many seeds and average them. Each is also scored alone."""
    components: PositiveInt | None = None
    """Project tokens on this many principal components of the training people. Default: counts alone, on 64."""
    precision: Literal["mixed", "float32"] = "mixed"
    """With `mixed`, layers of over a million weights multiply in bfloat16 during training, on hardware that has it.
    Weights, smaller layers and all predictions are float32."""

    @classmethod
    def __pydantic_init_subclass__(cls, **keywords: Any) -> None:
        for name, value in vars(cls).get("preset", {}).items():
            cls.model_fields[name].default = value

    def fit(self, blocks: Blocks, target: Target, inner: Inner, seed: int) -> Fitted:
        return self.train_all([TrainingSet(blocks, target, inner, seed)], held_out=False)[0].fitted


@dataclass(frozen=True, eq=False)
class TrainingTask:
    """One network to train. `train` and `validation` number the examples of `inputs` and `truth`."""

    inputs: Arrays
    truth: np.ndarray
    train: np.ndarray
    validation: np.ndarray
    seed: Sequence[int]


@dataclass(frozen=True)
class TargetTransform:
    """Between the target and a network's outputs: a logit for each class, or a standardised score."""

    width: int
    mean: float = 0
    spread: float = 1
    places: Sequence[int] = ()
    """For each category, its output. They go by occurrence, so that no start depends on the classes' names."""

    @classmethod
    def of(cls, target: Target) -> "TargetTransform":
        if target.unordered:
            return cls(target.width, places=target.occurrence_ranks().tolist())
        if target.kind != "score":
            return cls(target.width)
        return cls(1, float(target.values.mean()), float(target.values.std()) or 1)

    def truth(self, values: np.ndarray) -> np.ndarray:
        if self.places:
            values = np.take(self.places, values.astype(int))
        return ((values - self.mean) / self.spread).astype(np.float32)

    def as_outputs(self, by_class: np.ndarray) -> np.ndarray:
        return by_class[..., np.argsort(self.places)] if self.places else by_class

    def by_class(self, outputs: np.ndarray, axis: int = -1) -> np.ndarray:
        return np.take(outputs, self.places, axis) if self.places else outputs

    def predictions(self, outputs: np.ndarray) -> np.ndarray:
        outputs = outputs.astype(float)
        if self.width == 1:
            return self.mean + self.spread * outputs
        return self.by_class(softmax(outputs))


def joined(members: Sequence[Arrays]) -> Arrays:
    """Several networks' weights along their first axis."""
    if len(members) == 1:
        return members[0]
    return {name: np.concatenate([member[name] for member in members]) for name in members[0]}


def parted(weights: Arrays, seeds: int) -> list[Arrays]:
    """The weights of each seed, if there are several."""
    parts = {name: np.split(array, seeds) for name, array in weights.items()}
    return [{name: parts[name][seed] for name in parts} for seed in range(seeds)] if seeds > 1 else []


def count_trained(weights: Arrays) -> int:
    """The trained parameters of one network."""
    return sum(array[0].size for name, array in weights.items() if ".running_" not in name)


def filled(examples: Sequence[np.ndarray], length: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Each member's examples, made equally many by repeating its first; and the mask of the real ones."""
    counts = np.array([len(own) for own in examples])
    real = np.arange(length or counts.max()) < counts[:, None]
    table = np.repeat([[own[0]] for own in examples], real.shape[1], axis=1)
    table[real] = np.concatenate(examples)
    return table, real


class Stack(Settings):
    """From a sequence to one vector: convolutions, then recurrent layers, then pooling."""

    max_tokens: PositiveInt = 64
    """A longer sequence is averaged down to this length, or to the longest in training."""
    conv: list[PositiveInt] = []
    """The width of each convolution (kernel 3), followed by ReLU."""
    batch_norm: bool = False
    """Batch norm after each convolution and each dense layer."""
    max_pool: bool = False
    """Halve the sequence after each convolution."""
    cell: Literal["lstm", "gru"] = "lstm"
    """The kind of the recurrent layers."""
    recurrent: list[PositiveInt] = []
    """The hidden size of each recurrent layer."""
    bidirectional: bool = False
    """Run the recurrent layers both ways."""
    recurrent_norm: Literal["none", "layer", "batch"] = "none"
    """Layer norm after the last recurrent layer, or batch norm after each."""
    pooling: Literal["mean", "max", "mean_max", "last", "flatten", "attention", "tanh_attention", "additive"] = "mean"
    """Over the tokens. The three kinds of attention score a token linearly, after a tanh, or through 128 tanh units."""

    def multiplications(self, width: int) -> tuple[int, int]:
        """For a token of this width, roughly; and the width that comes out."""
        total = 0
        for size in self.conv:
            total, width = total + 3 * width * size, size
        for size in self.recurrent:
            ways = 1 + self.bidirectional
            total, width = total + 4 * ways * (width + size) * size, ways * size
        return total, width


class Layout(Stack):
    """A whole network: an optional stack inside each item, a stack over the tokens, and dense layers."""

    tokens: Literal["segment", "item", "session"] = "segment"
    """One token for each segment, each item (pooled), or the whole session (pooled)."""
    item_encoder: Stack | None = None
    """Layers that turn each item's segments into its token. They are trained with the rest."""
    unit: Literal["session", "item", "window"] = "session"
    """What one training example is. Items and windows take their session's label, and stay with its person."""
    window: PositiveInt = 1
    """The tokens in a window."""
    max_windows: PositiveInt = 256
    """The most windows or items used from a session, evenly spread."""
    combine: Literal["mean", "vote"] = "mean"
    """How items or windows give the session's result. A tied vote goes by the mean; for a score it is the median.
    With `calibrate = false` the majority is the decision."""
    unfold: PositiveInt = 1
    """Read each token, stored as channels x features, as a sequence along this many features."""
    dense: list[PositiveInt] = [32]
    """The width of each dense layer after pooling, followed by the activation and dropout."""
    activation: Literal["relu", "tanh"] = "relu"
    """Of the dense layers."""
    pooled_dropout: bool = True
    """Dropout between the pooling and the dense layers too."""
