"""What an intermediate fusion network is told about one block: its tokens, and its linear evidence."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from trimodal.heads.neural import Arrays, TargetTransform
from trimodal.heads.ridge import Ridge
from trimodal.heads.tokens import Projection, Stream, once, padded
from trimodal.learning.blocks import Block
from trimodal.learning.calibration import Calibration, fit_calibration, safe_log
from trimodal.learning.learner import Fitted, State, TrainingSet, prefixed, under


@dataclass(frozen=True, eq=False)
class Evidence:
    """The default head's calibrated opinion, as a change from the prior in the units of a network's outputs."""

    ridge: Fitted
    calibration: Calibration
    prior: np.ndarray

    @classmethod
    def fit(cls, training: TrainingSet, transform: TargetTransform) -> tuple["Evidence", np.ndarray]:
        """Also gives the evidence on the lesson's own sessions, each with its person left out."""
        (trained,), target = Ridge().train_all([training]), training.target
        scores = trained.out_of_fold(training.blocks)[:, 0]
        calibration = fit_calibration(scores, target.values, target.width, len(np.unique(training.inner.groups)))
        evidence = cls(trained.fitted, calibration, target.prior())
        return evidence, evidence.of_scores(scores, transform)

    def of_scores(self, scores: np.ndarray, transform: TargetTransform) -> np.ndarray:
        prediction_blocks = self.calibration(scores)
        if transform.width == 1:
            return (prediction_blocks - self.prior) / transform.spread
        return safe_log(prediction_blocks) - safe_log(self.prior)


@dataclass(frozen=True, eq=False)
class BlockPreprocessor:
    projection: Projection
    length: int
    evidence: Evidence | None

    def tokens(self, block: Block, most: int) -> Arrays:
        """A row for each session of the block, blank where it is absent. A token without a time has the clock -1."""
        streams = streams_of(block, most, self.length)
        lengths = np.zeros(len(block), dtype=int)
        lengths[block.present] = [len(stream.values) for stream in streams]
        blank = Stream(block.values[:0], np.zeros(0), np.zeros(0, dtype=int))
        values, times, clocks = (
            np.concatenate([getattr(one, part) for one in (blank, *streams)]) for part in vars(blank)
        )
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


def streams_of(block: Block, most: int, length: int | None = None) -> list[Stream]:
    """The tokens of each present session. Counts are too sparse to cut up, so they give one."""

    def stream(row: int) -> Stream:
        if block.scaling == "counts":
            return Stream.of(block, row, "session")
        whole = once([block], row, most, lambda: Stream.of(block, row, "segment").condensed(most))
        return whole.condensed(length or most)

    return [stream(row) for row in np.flatnonzero(block.present).tolist()]
