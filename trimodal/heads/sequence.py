"""The sequence heads. They are one network with different defaults, so every setting applies to each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import PrivateAttr, model_validator

from trimodal.errors import UserError
from trimodal.heads.examples import Example, Reader, cut_examples
from trimodal.heads.neural import Arrays, Layout, Neural, TargetTransform, TrainingTask, count_trained, joined, parted
from trimodal.heads.tokens import Projection, mean_tokens
from trimodal.learning.learner import Blocks, Fitted, Inner, State, TrainingSet, prefixed, under

if TYPE_CHECKING:
    from trimodal.heads.nets.layers import Forward

_HELD_BYTES = 2**29
"""Prepared examples beyond this are trained on before more are made."""


class SequenceHead(Layout, Neural):
    """A network over a session's tokens."""

    pretrained: str | None = None
    """The folder of an earlier run, on other people, whose primary system has a network with the same layers. Training
    starts from its weights, apart from the output layer."""

    _start: tuple[str, Arrays] | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _check_layout(self) -> Self:
        if self.item_encoder and (self.unit != "session" or self.tokens != "segment"):
            raise ValueError("`item_encoder` reads the segments of whole sessions. Leave `unit` and `tokens` unset.")
        if self.unfold > 1 and self.components:
            raise ValueError("`unfold` needs the dims as they were encoded. Leave `components` unset.")
        return self

    @property
    def decides(self) -> bool:  # type: ignore[override]
        return self.combine == "vote" and not self.calibrate

    def starting_from(self, weights: Arrays, checksum: str) -> Self:
        """The same head, holding the weights that `pretrained` names."""
        head = self.model_copy()
        head._start = checksum, {name: array for name, array in weights.items() if not name.startswith("output.")}
        return head

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"start": self._start and self._start[0]}

    def examples(self, blocks: Blocks) -> tuple[list[Example], np.ndarray]:
        """The examples, and the row of each."""
        return cut_examples(blocks, self, "clock")

    def forward(self, reader: Reader, blocks: Blocks, width: int) -> "Forward":
        from trimodal.heads.nets.stacks import read_sequences

        return partial(read_sequences, layout=self, dropout=self.dropout, width=width)

    def effort(self, blocks: Blocks) -> float:
        blocks = self.reads(blocks)
        inside, width = 0, sum(min(block.width, self.components or 4096) for block in blocks) // self.unfold
        tokens = max(mean_tokens(block, self.tokens) for block in blocks)
        tokens = min(tokens, self.max_tokens * (1 if self.unit == "session" else self.max_windows)) * self.unfold
        if self.item_encoder:
            inside, width = self.item_encoder.multiplications(width)
        over, width = self.multiplications(width)
        dense = sum(a * b for a, b in zip([width, *self.dense], self.dense, strict=False))
        passes = len(blocks[0]) * self.epochs * self.seeds * (4 if self.calibrate else 1)
        return passes * (
            3e-6
            + tokens * 4e-7 * (1 + len(self.recurrent) * (1 + self.bidirectional))
            + 5e-11 * (tokens * (inside + over) + dense)
        )

    def fit_all(self, training_sets: Sequence[TrainingSet]) -> list[Fitted]:
        if self.pretrained and self._start is None:
            raise UserError(f"pretrained: '{self.pretrained}' has not been read. Use this head in a recipe's run.")
        fits: list[Fitted] = []
        waiting: list[tuple[Network, list[TrainingTask], Forward]] = []
        for number, training in enumerate(training_sets, 1):
            waiting.append(self._prepare(training))
            held_bytes = sum(tasks[0].inputs["tokens"].nbytes for _, tasks, _ in waiting)
            if number == len(training_sets) or held_bytes > _HELD_BYTES:
                fits += self._train(waiting)
                waiting = []
        return fits

    def restore(self, facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> "Network":
        projections = [Projection.restore(under(f"block{at}.", arrays)) for at in range(facts["blocks"])]
        reader = Reader(projections, facts["items"], facts["length"])
        return Network(self, reader, TargetTransform(**facts["outlet"]), under("net.", arrays))

    def _prepare(self, training: TrainingSet) -> tuple["Network", list[TrainingTask], "Forward"]:
        blocks = self.reads(training.blocks)
        examples, rows = self.examples(blocks)
        reader, transform = Reader.fit(examples, blocks, self, self.components), TargetTransform.of(training.target)
        inputs, truth = reader(examples, blocks, self), transform.truth(training.target.values[rows])
        held_out = [self._held_out(training.inner.take(rows), seed) for seed in range(self.seeds)]
        tasks = [
            TrainingTask(inputs, truth, np.flatnonzero(~held), np.flatnonzero(held), (training.seed, seed))
            for seed, held in enumerate(held_out)
        ]
        return Network(self, reader, transform, {}), tasks, self.forward(reader, blocks, transform.width)

    def _held_out(self, inner: Inner, seed: int) -> np.ndarray:
        """Marks the released validation people, else an inner fold if one is needed for stopping."""
        if inner.validation is not None and 0 < inner.validation.sum() < len(inner.groups):
            return inner.validation
        held = np.zeros(len(inner.groups), dtype=bool)
        if self.stop_on != "never":
            held[inner.folds[seed % len(inner.folds)][1]] = True
        return held

    def _train(self, prepared: Sequence[tuple["Network", list[TrainingTask], "Forward"]]) -> list["Network"]:
        from trimodal.heads.nets.trainer import train

        ensembles = [[task] for _, tasks, _ in prepared for task in tasks]
        weights = iter(train(prepared[0][2], ensembles, self, start=self._start[1] if self._start else None))
        return [replace(blank, weights=joined([next(weights) for _ in tasks])) for blank, tasks, _ in prepared]


@dataclass(frozen=True, eq=False)
class Network(Fitted):
    """The first axis of every weight is the seed."""

    head: SequenceHead
    reader: Reader
    transform: TargetTransform
    weights: Arrays

    def predict(self, blocks: Blocks) -> np.ndarray:
        from trimodal.heads.nets.trainer import outputs

        predictions = np.full((len(blocks[0]), self.transform.width), np.nan)
        examples, rows = self.head.examples(blocks := self.head.reads(blocks))
        if examples:
            forward = self.head.forward(self.reader, blocks, self.transform.width)
            found = outputs(forward, self.weights, self.reader(examples, blocks, self.head))
            sessions, starts = np.unique(rows, return_index=True)
            parts = np.split(self.transform.predictions(found).mean(axis=0), starts[1:])
            predictions[sessions] = [_vote(own) if self.head.combine == "vote" else own.mean(axis=0) for own in parts]
        return predictions

    def attributions(self, blocks: Blocks) -> dict[str, np.ndarray]:
        """For each block read, seeds x sessions x outputs x dims: the scaled input times the output's gradient.

        It is summed over an example's tokens and averaged over a session's examples; NaN for a session with none. A
        class's output is its logit less the mean logit.
        """
        from trimodal.heads.nets.trainer import gradient_times_input

        if any(projection.basis is not None for projection in self.reader.projections):
            raise UserError("Attribution needs the features themselves. Leave `components` unset, and use no counts.")
        examples, rows = self.head.examples(blocks := self.head.reads(blocks))
        forward = self.head.forward(self.reader, blocks, self.transform.width)
        found = gradient_times_input(forward, self.weights, self.reader(examples, blocks, self.head))
        found = self.transform.by_class(found, axis=2)
        means = np.full((len(found), len(blocks[0]), *found.shape[2:]), np.nan)
        for row in np.unique(rows):
            means[:, row] = found[:, rows == row].mean(axis=1) * self.transform.spread
        ends = np.cumsum([projection.width for projection in self.reader.projections])
        return {block.name: own for block, own in zip(blocks, np.split(means, ends, axis=-1), strict=False)}

    def state(self) -> State:
        reader, arrays = self.reader, prefixed("net.", self.weights)
        for at, projection in enumerate(reader.projections):
            arrays |= prefixed(f"block{at}.", projection.arrays())
        shape = {"blocks": len(reader.projections), "items": reader.items, "length": reader.length}
        return {**shape, "outlet": vars(self.transform)}, arrays

    def parameters(self) -> int:
        return count_trained(self.weights)

    def seeds(self) -> list["Network"]:
        return [replace(self, weights=own) for own in parted(self.weights, len(self.weights["output.weight"]))]


def _vote(predictions: np.ndarray) -> np.ndarray:
    """The proportion of the votes, with the mean probability as one more."""
    if predictions.shape[1] == 1:
        return np.median(predictions, axis=0)
    votes = np.bincount(predictions.argmax(axis=1), minlength=predictions.shape[1])
    return (votes + predictions.mean(axis=0)) / (len(predictions) + 1)


class Cnn(SequenceHead):
    """Convolutions over the tokens, then their mean."""

    preset = {"conv": [32]}


class Lstm(SequenceHead):
    """An LSTM, read at its last step."""

    preset = {"recurrent": [32], "pooling": "last"}


class Bilstm(SequenceHead):
    """A bidirectional LSTM with layer norm, pooled by mean and maximum."""

    preset = {"recurrent": [32], "bidirectional": True, "recurrent_norm": "layer", "pooling": "mean_max"}


class GruAttention(SequenceHead):
    """A GRU whose states are pooled by attention."""

    preset = {"cell": "gru", "recurrent": [32], "pooling": "tanh_attention"}


class CnnBigru(SequenceHead):
    """A convolution, a bidirectional GRU and attention."""

    preset = {"conv": [32], "cell": "gru", "recurrent": [32], "bidirectional": True, "pooling": "attention"}


class AttentionPooling(SequenceHead):
    """A learnt weighted mean of the tokens, then dense layers."""

    preset = {"pooling": "attention"}


class Mlp(SequenceHead):
    """Dense layers on the session's pooled features."""

    preset = {"tokens": "session", "dense": [64]}
