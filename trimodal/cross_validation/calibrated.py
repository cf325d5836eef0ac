"""A fitted learner together with its calibration and its decision."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from itertools import compress, product

import numpy as np

from trimodal.errors import UserError
from trimodal.fusion.base import PredictionBlock
from trimodal.learning.calibration import Calibration, as_score, fit_calibration
from trimodal.learning.decision import DecisionSettings, equal_thresholds
from trimodal.learning.learner import Blocks, Fitted, Learner, State, Trained, TrainingSet, prefixed, under
from trimodal.names import SystemName

Pattern = tuple[bool, ...]
"""Which of a system's inputs a session has."""


@dataclass(frozen=True, eq=False)
class Predictions:
    """A row a session; NaN where the system abstains."""

    values: np.ndarray
    """A calibrated probability for each class, or one score."""
    thresholds: np.ndarray
    quality: np.ndarray

    @classmethod
    def blank(cls, sessions: int, width: int) -> "Predictions":
        return cls(np.full((sessions, width), np.nan), np.full((sessions, width), np.nan), np.zeros(sessions))

    @classmethod
    def concatenated(cls, parts: Iterable["Predictions"]) -> "Predictions":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def as_block(self, system: str) -> PredictionBlock:
        """As the input of a late rule."""
        present, modality = ~np.isnan(self.values[:, 0]), SystemName.parse(system).modality
        return PredictionBlock(system, modality, self.values, present, self.quality, thresholds=self.thresholds)

    def placed(self, rows: np.ndarray, sessions: int) -> "Predictions":
        """Spread over more sessions, of which it covers `rows`."""
        wider = Predictions.blank(sessions, self.values.shape[1])
        wider.values[rows], wider.thresholds[rows], wider.quality[rows] = self.values, self.thresholds, self.quality
        return wider


@dataclass(frozen=True, eq=False)
class Calibrator:
    """From a learner's raw output to probabilities and a decision."""

    calibration: Calibration | None
    thresholds: np.ndarray


@dataclass(frozen=True, eq=False)
class CalibratedModel:
    """Each pattern of inputs has its own calibrator: a rule that has lost a modality should be less sure."""

    fitted: Fitted
    calibrator: Callable[[Pattern], Calibrator | None]
    """None for a pattern of inputs that training had too few of."""
    inputs: int
    width: int
    bounds: tuple[float, float] | None = None
    """The range of the instrument, which no predicted score leaves."""

    @classmethod
    def of(
        cls, learner: Learner, trained: Trained, training: TrainingSet, decision: DecisionSettings
    ) -> "CalibratedModel":
        """Calibrators are fitted when first needed, on out-of-fold predictions with the other inputs masked."""
        width = training.target.width

        @cache
        def calibrator(pattern: Pattern) -> Calibrator | None:
            if learner.decides:
                return Calibrator(None, equal_thresholds(width))
            if not (learner.calibrate or decision.searches(training.target)):
                return Calibrator(None, decision.thresholds(training.target, None))
            masked = [block.keeping(kept) for block, kept in zip(training.blocks, pattern, strict=True)]
            raw = trained.out_of_fold(masked)
            rows = np.flatnonzero(~np.isnan(raw[:, 0]))
            raw, target = raw[rows], training.target.take(rows)
            if not len(rows) or target.values.min() == target.values.max():
                return None
            if not learner.calibrate:
                return Calibrator(None, decision.thresholds(target, raw))
            scores = as_score(raw)
            calibration = fit_calibration(scores, target.values, width, len(np.unique(training.inner.groups[rows])))
            out_of_fold = calibration(scores) if decision.searches(target) else None
            return Calibrator(calibration, decision.thresholds(target, out_of_fold))

        return cls(trained.fitted, calibrator, len(training.blocks), width, training.target.settings.range)

    def predict(self, blocks: Blocks) -> Predictions:
        rows = np.flatnonzero(np.any([block.present for block in blocks], axis=0))
        if not len(rows):
            return Predictions.blank(len(blocks[0]), self.width)
        if len(rows) == len(blocks[0]):
            return self.calibrate(self.fitted.predict(blocks), blocks)
        taken = [block.take(rows) for block in blocks]
        return self.calibrate(self.fitted.predict(taken), taken).placed(rows, len(blocks[0]))

    def calibrate(self, raw: np.ndarray, blocks: Blocks) -> Predictions:
        """From what the learner made of these blocks."""
        present = np.stack([block.present for block in blocks], axis=1)
        codes = np.where(np.isnan(raw[:, 0]), 0, present @ (1 << np.arange(len(blocks))))
        predicted = Predictions.blank(len(raw), self.width)
        for code in set(codes.tolist()) - {0}:
            rows = np.flatnonzero(codes == code)
            pattern = tuple(present[rows[0]].tolist())
            if (calibrator := self.calibrator(pattern)) is None:
                continue
            if calibrator.calibration is None and raw.shape[1] != self.width:
                raise UserError(
                    f"{type(self.fitted).__name__} gives a score, not probabilities. Set `calibrate = true`."
                )
            calibration = calibrator.calibration
            predicted.values[rows] = calibration(as_score(raw[rows])) if calibration else raw[rows]
            predicted.thresholds[rows] = calibrator.thresholds
            predicted.quality[rows] = sum(block.quality[rows] for block in compress(blocks, pattern)) / sum(pattern)
        if self.width == 1 and self.bounds:
            np.clip(predicted.values, *self.bounds, out=predicted.values)
        return predicted

    def state(self) -> State:
        facts, arrays = self.fitted.state()
        arrays = prefixed("fitted.", arrays)
        for pattern in product((False, True), repeat=self.inputs):
            if any(pattern) and (calibrator := self.calibrator(pattern)):
                line = vars(calibrator.calibration) if calibrator.calibration else {}
                arrays |= prefixed(_prefix(pattern), {"thresholds": calibrator.thresholds, **line})
        return {"fitted": facts, "inputs": self.inputs, "width": self.width, "bounds": self.bounds}, arrays

    @classmethod
    def restore(cls, learner: Learner, state: State) -> "CalibratedModel":
        facts, arrays = state

        def calibrator(pattern: Pattern) -> Calibrator | None:
            if not (parts := under(_prefix(pattern), arrays)):
                return None
            calibration = Calibration(parts["slope"], parts["intercept"]) if "slope" in parts else None
            return Calibrator(calibration, parts["thresholds"])

        fitted = learner.restore(facts["fitted"], under("fitted.", arrays))
        return cls(fitted, calibrator, facts["inputs"], facts["width"], facts["bounds"])


def _prefix(pattern: Pattern) -> str:
    return f"calibrator.{''.join(str(int(there)) for there in pattern)}."
