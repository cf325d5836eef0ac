"""Cross-attention and gated fusion: one network over every modality's tokens, for any subset of them."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field, PositiveInt

from trimodal.fusion.base import Rule, modality_numbers
from trimodal.fusion.intake import Evidence, Intake, streams_of
from trimodal.heads.neural import Arrays, Neural, Outlet, Pupil, count_trained, filled, joined, parted
from trimodal.heads.tokens import Projection, mean_tokens
from trimodal.learning.calibration import safe_log
from trimodal.learning.learner import Blocks, Fitted, Inner, Lesson, State, Trained, prefixed, under

if TYPE_CHECKING:
    from trimodal.fusion.fusers import Body
    from trimodal.heads.nets.layers import Forward

_HURDLE = 2.0
"""How far the summed held-out loss must fall before the network may change the linear path's answer."""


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
        from trimodal.fusion.fusers import fuse

        body = self.body()
        return lambda net, inputs: fuse(net, inputs, body, modalities, self.dropout, self.modality_dropout)

    def effort(self, blocks: Blocks) -> float:
        tokens = [min(mean_tokens(block), self.max_tokens) for block in blocks]
        reading = len(blocks[0]) * sum(mean_tokens(block) * block.values.shape[1] for block in blocks)
        passes = min(3 * len(blocks[0]), 5 * (self.epoch_size or np.inf)) * self.epochs * self.seeds
        return 0.02 + 1e-8 * reading + passes * sum(tokens) * 1e-8 * (2 * self.width + sum(tokens))

    def train_all(self, lessons: Sequence[Lesson], held_out: bool = True) -> list[Trained]:
        from trimodal.heads.nets.trainer import train

        prepared = [self._prepare(lesson) for lesson in lessons]
        teams = []
        for lesson, (blank, inputs) in zip(lessons, prepared, strict=True):
            truth, folds = blank.outlet.truth(lesson.target.values), list(enumerate(lesson.inner.folds))
            teams += [
                [Pupil(inputs, truth, fit, held, (lesson.seed, seed, number)) for number, (fit, held) in folds]
                for seed in range(self.seeds)
            ]
        forward = self.forward(prepared[0][0].modalities)
        weights = iter(train(forward, teams, self, hurdle=_HURDLE if self.linear_path else None))
        return [
            replace(blank, weights=joined([next(weights) for _ in range(self.seeds)])).trained(inputs, lesson.inner)
            for lesson, (blank, inputs) in zip(lessons, prepared, strict=True)
        ]

    def restore(self, facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> Fitted:
        intakes = [Intake.restore(own, under(f"block{at}.", arrays)) for at, own in enumerate(facts["blocks"])]
        settled = facts["modalities"], facts["timed"], facts["seeds"], arrays["known"], arrays["prior"]
        return Fused(self, intakes, Outlet(**facts["outlet"]), *settled, under("net.", arrays))

    def _prepare(self, lesson: Lesson) -> tuple["Fused", Arrays]:
        outlet, intakes, known, timed = Outlet.of(lesson.target), [], [], set()
        evidence = np.zeros((len(lesson.target.values), len(lesson.blocks), outlet.width), dtype=np.float32)
        for at, block in enumerate(lesson.blocks):
            own, rows = replace(lesson, blocks=[block]).having([block])
            streams, linear = streams_of(block, self.max_tokens), None
            if own and self.linear_path:
                linear, evidence[rows, at] = Evidence.fit(own, outlet)
            if any(np.isfinite(stream.times).any() for stream in streams):
                timed.add(block.modality)
            tokens = np.concatenate([block.values[:0], *(stream.values for stream in streams)])
            length = max((len(stream.values) for stream in streams), default=1)
            intakes.append(Intake(Projection.fit(tokens, block.scaling, self.components), length, linear))
            known.append(own is not None)
        prior = np.zeros(1) if outlet.width == 1 else safe_log(lesson.target.prior())
        modalities = modality_numbers(lesson.blocks)
        blank = Fused(self, intakes, outlet, modalities, len(timed) > 1, self.seeds, np.array(known), prior, {})
        return blank, blank.inputs(lesson.blocks, evidence)


@dataclass(frozen=True, eq=False)
class Fused(Fitted):
    """The first axis of every weight runs over the seeds, and within each over the inner folds."""

    rule: Intermediate
    intakes: Sequence[Intake]
    outlet: Outlet
    modalities: Sequence[int]
    timed: bool
    """Whether two modalities had clocks in training."""
    seed_count: int
    known: np.ndarray
    """The blocks that enough training people had. The others count as absent."""
    prior: np.ndarray
    weights: Arrays

    def inputs(self, blocks: Blocks, evidence: np.ndarray) -> Arrays:
        read = [one.tokens(block, self.rule.max_tokens) for one, block in zip(self.intakes, blocks, strict=True)]
        shared = ("mask", "times", "clocks") if self.timed else ("mask",)
        return {
            **{f"tokens{at}": own["tokens"] for at, own in enumerate(read)},
            **{name: np.hstack([own[name] for own in read]) for name in shared},
            "present": self._present(blocks),
            "evidence": evidence,
            "prior": np.tile(self.prior.astype(np.float32), (len(evidence), 1)),
        }

    def predict(self, blocks: Blocks) -> np.ndarray:
        evidence = np.zeros((len(blocks[0]), len(blocks), self.outlet.width), dtype=np.float32)
        for at, (intake, block) in enumerate(zip(self.intakes, blocks, strict=True)):
            if intake.evidence and block.present.any():
                scores = intake.evidence.ridge.predict([block])[block.present, 0]
                evidence[block.present, at] = intake.evidence.of_scores(scores, self.outlet)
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
        for at, intake in enumerate(self.intakes):
            facts, own = intake.state()
            blocks.append(facts)
            arrays |= prefixed(f"block{at}.", own)
        settled = {"modalities": list(self.modalities), "timed": self.timed, "seeds": self.seed_count}
        return {**settled, "blocks": blocks, "outlet": vars(self.outlet)}, arrays

    def parameters(self) -> int:
        linear = sum(intake.evidence.ridge.parameters() for intake in self.intakes if intake.evidence)
        return count_trained(self.weights) + linear

    def seeds(self) -> list["Fused"]:
        return [replace(self, seed_count=1, weights=own) for own in parted(self.weights, self.seed_count)]

    def _present(self, blocks: Blocks) -> np.ndarray:
        return np.stack([block.present for block in blocks], axis=1) & self.known

    def _run(self, inputs: Arrays, examples: np.ndarray | None = None) -> np.ndarray:
        from trimodal.heads.nets.running import outputs

        return self.outlet.predictions(outputs(self.rule.forward(self.modalities), self.weights, inputs, examples))


class CrossAttention(Intermediate):
    """Each modality's segment tokens attend to the others', favouring those near in time on a shared clock."""

    heads: PositiveInt = 1
    """Attention heads."""

    def body(self) -> "Body":
        from trimodal.fusion.fusers import cross_attend

        return partial(cross_attend, width=self.width, heads=self.heads)


class Gated(Intermediate):
    """A hidden vector for each encoder, mixed by a learnt gate over those that are present."""

    def body(self) -> "Body":
        from trimodal.fusion.fusers import gate

        return partial(gate, width=self.width)
