"""Cross-attention and gated fusion: one network over every modality's tokens, for any subset of them."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field, PositiveInt
from scipy.sparse import csr_array

from trimodal.fusion.base import Rule, modality_numbers
from trimodal.heads.neural import Arrays, Neural, TargetTransform, TrainingTask, count_trained, filled, joined, parted
from trimodal.heads.ridge import Ridge
from trimodal.heads.tokens import Projection, Stream, mean_tokens, once, padded
from trimodal.learning.blocks import Block
from trimodal.learning.calibration import Calibration, fit_calibration, fit_categories, safe_log
from trimodal.learning.learner import Blocks, Fitted, Inner, State, Trained, TrainingSet, prefixed, under

if TYPE_CHECKING:
    from trimodal.fusion.networks import Body
    from trimodal.heads.nets.layers import Forward

_HURDLE = 2.0
"""How far the summed held-out loss must fall before the network may change the linear path's answer."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """The default head's calibrated prediction, as a change from the prior in the units of a network's outputs."""

    ridge: Fitted
    calibration: Calibration
    prior: np.ndarray

    @classmethod
    def fit(cls, training: TrainingSet, transform: TargetTransform) -> tuple["Evidence", np.ndarray]:
        """Also gives the evidence on the training sessions, each with its person left out."""
        (trained,), target = Ridge().train_all([training]), training.target
        scores, people = trained.out_of_fold(training.blocks), len(np.unique(training.inner.groups))
        if target.unordered:
            prior = np.full(target.width, 1 / target.width)  # any prior gives the same change from it
            calibration = fit_categories(scores, target, people, prior)
        else:
            prior, calibration = target.prior(), fit_calibration(scores[:, 0], target.values, target.width, people)
        evidence = cls(trained.fitted, calibration, prior)
        return evidence, evidence.of_scores(scores, transform)

    def of_scores(self, scores: np.ndarray, transform: TargetTransform) -> np.ndarray:
        predictions = self.calibration.of_predictions(scores)
        if transform.width == 1:
            return (predictions - self.prior) / transform.spread
        return transform.as_outputs(safe_log(predictions) - safe_log(self.prior))


@dataclass(frozen=True, eq=False)
class BlockPreprocessor:
    """What the network is told about one block: its tokens, and its linear evidence."""

    projection: Projection
    length: int
    evidence: Evidence | None

    def tokens(self, block: Block, most: int) -> Arrays:
        """A row for each session of the block, blank where it is absent. A token without a time has the clock -1."""
        values, times, clocks, lengths = tokens_of(block, most, self.length)
        tokens, mask = padded(self.projection(values), lengths, self.length)
        clocks = padded(np.where(np.isnan(times), 0, clocks + 1), lengths, self.length)[0] - 1
        times = padded(np.nan_to_num(times).astype(np.float32), lengths, self.length)[0]
        return {"tokens": tokens, "mask": mask, "times": times, "clocks": clocks}

    def state(self) -> State:
        facts: dict[str, Any] = {"length": self.length, "ridge": None}
        arrays = prefixed("projection.", self.projection.arrays())
        if self.evidence:
            facts["ridge"], weights = self.evidence.ridge.state()
            arrays |= prefixed("ridge.", weights) | prefixed("calibration.", vars(self.evidence.calibration))
            arrays["prior"] = self.evidence.prior
        return facts, arrays

    @classmethod
    def restore(cls, facts: dict[str, Any], arrays: Arrays) -> "BlockPreprocessor":
        evidence = None
        if facts["ridge"] is not None:
            ridge = Ridge().restore(facts["ridge"], under("ridge.", arrays))
            evidence = Evidence(ridge, Calibration(**under("calibration.", arrays)), arrays["prior"])
        return cls(Projection.restore(under("projection.", arrays)), facts["length"], evidence)


def tokens_of(
    block: Block, most: int, length: int | None = None
) -> tuple[np.ndarray | csr_array, np.ndarray, np.ndarray, np.ndarray]:
    """All sessions' tokens, times and clocks, and how many each session has. Counts are too sparse to cut up."""
    lengths = block.present.astype(int)
    if block.scaling == "counts":
        return block.measured(), np.full(lengths.sum(), np.nan), np.zeros(lengths.sum(), dtype=int), lengths

    def stream(row: int) -> Stream:
        whole = once([block], row, most, lambda: Stream.of(block, row, "segment").condensed(most))
        return whole.condensed(length or most)

    streams = [stream(row) for row in np.flatnonzero(block.present).tolist()]
    lengths[block.present] = [len(stream.values) for stream in streams]
    blank = Stream(block.values[:0], np.zeros(0), np.zeros(0, dtype=int))
    values, times, clocks = (np.concatenate([getattr(one, part) for one in (blank, *streams)]) for part in vars(blank))
    return values, times, clocks, lengths


class Intermediate(Neural, Rule):
    """A network for each inner fold, averaged. They stop together, and their held-out predictions calibrate them."""

    preset = {
        "epochs": 30,
        "batch": 32,
        "epoch_size": 256,
        "learning_rate": 0.01,
        "weight_decay": 0.1,
        "dropout": 0.1,
        "components": 16,
    }

    width: PositiveInt = 16
    """The size of a token inside the network."""
    max_tokens: PositiveInt = 8
    """Each encoder's segments are averaged down to this many tokens a session."""
    modality_dropout: float = Field(0.15, ge=0, lt=1)
    """How often training hides a whole modality of a session."""
    linear_path: bool = True
    """Start from the sum of the modalities' calibrated ridge evidence, and learn only what that misses."""

    @abstractmethod
    def body(self) -> "Body": ...

    def forward(self, modalities: Sequence[int]) -> "Forward":
        from trimodal.fusion.networks import fuse

        body = self.body()
        return lambda net, inputs: fuse(net, inputs, body, modalities, self.dropout, self.modality_dropout)

    def effort(self, blocks: Blocks) -> float:
        tokens = [min(mean_tokens(block), self.max_tokens) for block in blocks]
        reading = len(blocks[0]) * sum(mean_tokens(block) * block.width for block in blocks)
        passes = min(3 * len(blocks[0]), 5 * (self.epoch_size or np.inf)) * self.epochs * self.seeds
        return 0.02 + 1e-8 * reading + passes * sum(tokens) * 1e-8 * (2 * self.width + sum(tokens))

    def train_all(self, training_sets: Sequence[TrainingSet], held_out: bool = True) -> list[Trained]:
        from trimodal.heads.nets.trainer import train

        prepared = [self._prepare(training) for training in training_sets]
        ensembles = []
        for training, (blank, inputs) in zip(training_sets, prepared, strict=True):
            truth, folds = blank.transform.truth(training.target.values), list(enumerate(training.inner.folds))
            ensembles += [
                [TrainingTask(inputs, truth, fit, held, (training.seed, seed, number)) for number, (fit, held) in folds]
                for seed in range(self.seeds)
            ]
        forward = self.forward(prepared[0][0].modalities)
        weights = iter(train(forward, ensembles, self, hurdle=_HURDLE if self.linear_path else None))
        return [
            replace(blank, weights=joined([next(weights) for _ in range(self.seeds)])).trained(inputs, training.inner)
            for training, (blank, inputs) in zip(training_sets, prepared, strict=True)
        ]

    def restore(self, facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> Fitted:
        preprocessors = [
            BlockPreprocessor.restore(own, under(f"block{at}.", arrays)) for at, own in enumerate(facts["blocks"])
        ]
        settled = facts["modalities"], facts["timed"], facts["seeds"], arrays["known"], arrays["prior"]
        return Fused(self, preprocessors, TargetTransform(**facts["outlet"]), *settled, under("net.", arrays))

    def _prepare(self, training: TrainingSet) -> tuple["Fused", Arrays]:
        transform, preprocessors, known, timed = TargetTransform.of(training.target), [], [], set()
        evidence = np.zeros((len(training.target.values), len(training.blocks), transform.width), dtype=np.float32)
        for at, block in enumerate(training.blocks):
            own, rows = replace(training, blocks=[block]).having([block])
            tokens, times, _, lengths = tokens_of(block, self.max_tokens)
            linear = None
            if own and self.linear_path:
                linear, evidence[rows, at] = Evidence.fit(own, transform)
            if np.isfinite(times).any():
                timed.add(block.modality)
            projection = Projection.fit(tokens, block.scaling, self.components)
            preprocessors.append(BlockPreprocessor(projection, int(lengths.max(initial=1)), linear))
            known.append(own is not None)
        prior = np.zeros(1) if transform.width == 1 else transform.as_outputs(safe_log(training.target.prior()))
        modalities = modality_numbers(training.blocks)
        blank = Fused(
            self, preprocessors, transform, modalities, len(timed) > 1, self.seeds, np.array(known), prior, {}
        )
        return blank, blank.inputs(training.blocks, evidence)


@dataclass(frozen=True, eq=False)
class Fused(Fitted):
    """The first axis of every weight runs over the seeds, and within each over the inner folds."""

    rule: Intermediate
    preprocessors: Sequence[BlockPreprocessor]
    transform: TargetTransform
    modalities: Sequence[int]
    timed: bool
    """Whether two modalities had clocks in training."""
    seed_count: int
    known: np.ndarray
    """The blocks that enough training people had. The others count as absent."""
    prior: np.ndarray
    weights: Arrays

    def inputs(self, blocks: Blocks, evidence: np.ndarray) -> Arrays:
        read = [one.tokens(block, self.rule.max_tokens) for one, block in zip(self.preprocessors, blocks, strict=True)]
        shared = ("mask", "times", "clocks") if self.timed else ("mask",)
        return {
            **{f"tokens{at}": own["tokens"] for at, own in enumerate(read)},
            **{name: np.hstack([own[name] for own in read]) for name in shared},
            "present": self._present(blocks),
            "evidence": evidence,
            "prior": np.tile(self.prior.astype(np.float32), (len(evidence), 1)),
        }

    def predict(self, blocks: Blocks) -> np.ndarray:
        evidence = np.zeros((len(blocks[0]), len(blocks), self.transform.width), dtype=np.float32)
        for at, (preprocessor, block) in enumerate(zip(self.preprocessors, blocks, strict=True)):
            if preprocessor.evidence and block.present.any():
                scores = preprocessor.evidence.ridge.predict([block])[block.present]
                evidence[block.present, at] = preprocessor.evidence.of_scores(scores, self.transform)
        inputs = self.inputs(blocks, evidence)
        return np.where(inputs["present"].any(axis=1, keepdims=True), self._run(inputs).mean(axis=0), np.nan)

    def trained(self, inputs: Arrays, inner: Inner) -> Trained:
        """`inputs` are those that it was trained on."""
        examples, real = filled([held for _, held in inner.folds])

        def out_of_fold(blocks: Blocks) -> np.ndarray:
            present = self._present(blocks)
            found = self._run(inputs | {"present": present}, np.tile(examples, (self.seed_count, 1)))
            by_fold = found.reshape(self.seed_count, *examples.shape, -1).mean(axis=0)
            return np.where(present.any(axis=1, keepdims=True), by_fold[real][np.argsort(examples[real])], np.nan)

        return Trained(self, out_of_fold, [one.trained(inputs, inner) for one in self.seeds()])

    def state(self) -> State:
        arrays, blocks = {"known": self.known, "prior": self.prior, **prefixed("net.", self.weights)}, []
        for at, preprocessor in enumerate(self.preprocessors):
            facts, own = preprocessor.state()
            blocks.append(facts)
            arrays |= prefixed(f"block{at}.", own)
        settled = {"modalities": list(self.modalities), "timed": self.timed, "seeds": self.seed_count}
        return {**settled, "blocks": blocks, "outlet": vars(self.transform)}, arrays

    def parameters(self) -> int:
        linear = sum(one.evidence.ridge.parameters() for one in self.preprocessors if one.evidence)
        return count_trained(self.weights) + linear

    def seeds(self) -> list["Fused"]:
        return [replace(self, seed_count=1, weights=own) for own in parted(self.weights, self.seed_count)]

    def _present(self, blocks: Blocks) -> np.ndarray:
        return np.stack([block.present for block in blocks], axis=1) & self.known

    def _run(self, inputs: Arrays, examples: np.ndarray | None = None) -> np.ndarray:
        from trimodal.heads.nets.trainer import outputs

        return self.transform.predictions(outputs(self.rule.forward(self.modalities), self.weights, inputs, examples))


class CrossAttention(Intermediate):
    """Each modality's segment tokens attend to the others', favouring those near in time on a shared clock."""

    heads: PositiveInt = 1
    """Attention heads."""

    def body(self) -> "Body":
        from trimodal.fusion.networks import cross_attend

        return partial(cross_attend, width=self.width, heads=self.heads)


class Gated(Intermediate):
    """A hidden vector for each encoder, mixed by a learnt gate over those that are present."""

    def body(self) -> "Body":
        from trimodal.fusion.networks import gate

        return partial(gate, width=self.width)
