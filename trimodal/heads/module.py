"""A `torch.nn.Module` as a head. It does not import torch."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from scipy.sparse import csr_array

from trimodal.errors import UserError
from trimodal.heads.given import AS_DESCRIPTION, Given, described, given_by, is_module
from trimodal.heads.neural import TargetTransform
from trimodal.learning.learner import Blocks, Fitted, Inner, Learner, State, any_present, prefixed, under
from trimodal.learning.scaling import Scaler
from trimodal.learning.target import Target


def _take(module: Any) -> Given:
    if not callable(module):
        raise ValueError("give a torch.nn.Module, or a class or function that builds one.")
    code: list[Any] = []
    if not is_module(module):
        return Given.of(module, described(module, code), code)
    from trimodal.heads.nets.modules import fingerprint, reset_copy

    own = reset_copy(module)
    return Given.of(own, repr(own), fingerprint(own))


class ModuleHead(Learner):
    """A torch module on a session's pooled features, given in Python as `overrides={"heads.NAME": module}`."""

    uses_torch: ClassVar[bool] = True
    fuses: ClassVar[bool] = False

    module: Annotated[Given, given_by(_take), AS_DESCRIPTION]
    """The module, or a class or function that builds it from the numbers of inputs and outputs."""
    epochs: PositiveInt = 100
    """The most passes over the training sessions."""
    batch: int = Field(16, ge=2)
    """The fewest sessions in a step. An epoch is cut into equal batches."""
    learning_rate: PositiveFloat = 0.01
    """Of AdamW, constant throughout."""
    weight_decay: float = Field(0.01, ge=0)
    """Of AdamW."""
    patience: int = Field(10, ge=0)
    """Hold out one inner fold, keep the epoch with the lowest loss on it, and stop after this many without a new best.
    With 0, every epoch trains on everyone."""

    def fit(self, blocks: Blocks, target: Target, inner: Inner, seed: int) -> Fitted:
        from trimodal.heads.nets.modules import train_module

        scalers = [_scaler(block.measured(), block.scaling) for block in blocks]
        transform, rows = TargetTransform.of(target), np.arange(len(target.values))
        held = inner.validation if inner.validation is not None else np.isin(rows, inner.folds[0][1])
        held = held & (self.patience > 0) & (not held.all())
        features, present = _inputs(blocks, scalers)
        truth = transform.truth(target.values)
        weights = train_module(self, features, present, partial(self.seen, blocks), truth, held, transform.width, seed)
        return FittedModule(self, scalers, transform, [one.shape[1] for one in features], weights)

    def seen(self, blocks: Blocks, present: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Which inputs a training step sees."""
        return present

    def restore(self, facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> Fitted:
        scalers = [Scaler.restore(arrays, f"scaler{at}") for at in range(len(facts["widths"]))]
        transform = TargetTransform(**facts["transform"])
        fitted = FittedModule(self, scalers, transform, facts["widths"], under("weights.", arrays))
        if not np.allclose(fitted.probe(), arrays["probe"], atol=1e-3, equal_nan=True):
            raise UserError(f"{self.module.name} no longer computes what it did in the run. Give the code as it was.")
        return fitted

    def caution_on_saving(self, target: Target) -> str:
        return (
            f"The weights of {self.module.name} are saved, but not its code, so `predict` and `validate` will need the "
            "same module in `overrides`."
        )


def _scaler(values: np.ndarray | csr_array, scaling: str) -> Scaler:
    if values.shape[0] < 2:  # nothing can vary
        return Scaler(np.zeros(0, int), np.zeros(0), np.zeros(0), False)
    return Scaler.fit(values, scaling)


def _inputs(blocks: Blocks, scalers: list[Scaler]) -> tuple[list[np.ndarray], np.ndarray]:
    """Each block with all its columns, which are 0 where constant in training; and which sessions have it.

    Counts keep only the training people's words, so that no test person decides a module's size.
    """
    features = []
    for block, scaler in zip(blocks, scalers, strict=True):
        columns = np.arange(len(scaler.columns)) if scaler.counts else scaler.columns
        scaled = np.zeros((len(block), len(columns) if scaler.counts else block.width), np.float32)
        scaled[np.ix_(block.present, columns)] = scaler(block.measured())
        features.append(scaled)
    present = [block.present & (len(scaler.columns) > 0) for block, scaler in zip(blocks, scalers, strict=True)]
    return features, np.column_stack(present)


@dataclass(frozen=True, eq=False)
class FittedModule(Fitted):
    head: ModuleHead
    scalers: list[Scaler]
    transform: TargetTransform
    widths: list[int]
    weights: dict[str, np.ndarray]

    def predict(self, blocks: Blocks) -> np.ndarray:
        predictions = self.transform.predictions(self._outputs(*_inputs(blocks, self.scalers)))
        return np.where(any_present(blocks)[:, None], predictions, np.nan)

    def probe(self) -> np.ndarray:
        """Its outputs on made-up rows, by which the module that is given for a saved model is checked."""
        features = [np.sin(np.arange(4 * width, dtype=np.float32)).reshape(4, width) for width in self.widths]
        return self._outputs(features, np.ones((4, len(features)), bool))

    def _outputs(self, features: list[np.ndarray], present: np.ndarray) -> np.ndarray:
        from trimodal.heads.nets.modules import module_outputs

        return module_outputs(self.head, self.weights, features, present, self.transform.width)

    def state(self) -> State:
        arrays = prefixed("weights.", self.weights) | {"probe": self.probe()}
        for at, scaler in enumerate(self.scalers):
            arrays |= scaler.arrays(f"scaler{at}")
        return {"widths": self.widths, "transform": vars(self.transform)}, arrays

    def parameters(self) -> int:
        return sum(array.size for array in self.weights.values())
