"""What every trained network shares, without importing torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from trimodal.learning.calibration import normalised
from trimodal.learning.learner import Blocks, Fitted, Inner, Learner, TrainingSet
from trimodal.learning.target import Target

Arrays = dict[str, np.ndarray]


class Neural(Learner):
    """A learner that the one trainer fits."""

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
    """The share of units dropped in training."""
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

    @classmethod
    def of(cls, target: Target) -> "TargetTransform":
        if target.kind != "score":
            return cls(target.width)
        return cls(1, float(target.values.mean()), float(target.values.std()) or 1)

    def truth(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.mean) / self.spread).astype(np.float32)

    def predictions(self, outputs: np.ndarray) -> np.ndarray:
        outputs = outputs.astype(float)
        if self.width == 1:
            return self.mean + self.spread * outputs
        return normalised(np.exp(outputs - outputs.max(axis=-1, keepdims=True)))


def joined(members: Sequence[Arrays]) -> Arrays:
    """Several networks' weights along their first axis."""
    return (
        members[0] if len(members) == 1 else {name: np.concatenate([m[name] for m in members]) for name in members[0]}
    )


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
