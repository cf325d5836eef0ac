"""A fitted learner together with its calibration and its decision."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import compress, product

import numpy as np

from trimodal.errors import UserError
from trimodal.fusion.base import PredictionBlock
from trimodal.learning.calibration import Calibration, as_score, fit_calibration, fit_categories, normalised
from trimodal.learning.decision import DecisionSettings, equal_thresholds
from trimodal.learning.learner import (
    Blocks,
    Fitted,
    Learner,
    State,
    Trained,
    TrainingSet,
    any_present,
    can_learn_from,
    prefixed,
    under,
)
from trimodal.learning.target import Target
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
    shift: np.ndarray | None = None
    """From the prior of those who had these inputs to that of all training people: a factor for each class, or a
    term for a score. Without it, who has which modality would tell a fusion rule the label."""

    def __call__(self, raw: np.ndarray) -> np.ndarray:
        values = self.calibration.of_predictions(raw) if self.calibration else raw
        if self.shift is None:
            return values
        return values + self.shift if values.shape[1] == 1 else normalised(values * self.shift)


def _fit_calibrator(
    learner: Learner,
    trained: Trained,
    training: TrainingSet,
    everyone: Target,
    decision: DecisionSettings,
    pattern: Pattern,
) -> Calibrator | None:
    """On out-of-fold predictions with the other inputs masked."""
    if learner.decides:
        return Calibrator(None, equal_thresholds(everyone.width))
    calibration, shift = None, None if learner.late else _shift(training.target, everyone)
    if not (learner.calibrate or decision.searches(everyone)):
        return Calibrator(None, decision.thresholds(everyone, None), shift)
    raw = trained.out_of_fold([block.keeping(kept) for block, kept in zip(training.blocks, pattern, strict=True)])
    rows = np.flatnonzero(~np.isnan(raw[:, 0]))
    if not learner.late:  # it saw who has what, and may give each pattern a level of its own
        complete = rows[np.all([block.present[rows] for block in compress(training.blocks, pattern)], axis=0)]
        if len(complete) and can_learn_from(training.target.take(complete), training.inner.groups[complete]):
            rows = complete
    raw, target = raw[rows], training.target.take(rows)
    if not len(rows) or target.values.min() == target.values.max():
        return None
    people = len(np.unique(training.inner.groups[rows]))
    if learner.calibrate and target.unordered:
        calibration, shift = fit_categories(raw, target, people, everyone.prior()), None
    elif learner.calibrate:
        calibration = fit_calibration(as_score(raw), target.values, target.width, people)
        shift = _shift(target, everyone)
    calibrator = Calibrator(calibration, everyone.prior(), shift)
    if decision.searches(target):
        return replace(calibrator, thresholds=decision.thresholds(target, calibrator(raw)))
    return replace(calibrator, thresholds=decision.thresholds(everyone, None))


def _shift(own: Target, everyone: Target) -> np.ndarray | None:
    if len(own.values) == len(everyone.values):
        return None
    if own.kind == "score":
        return everyone.prior() - own.prior()
    return everyone.prior() / np.where(own.prior() > 0, own.prior(), np.inf)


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
        cls, learner: Learner, trained: Trained, training: TrainingSet, everyone: Target, decision: DecisionSettings
    ) -> "CalibratedModel":
        """Calibrators are fitted when first needed. `everyone` has all the fold's training labels."""
        calibrator = cache(partial(_fit_calibrator, learner, trained, training, everyone, decision))
        return cls(trained.fitted, calibrator, len(training.blocks), everyone.width, everyone.settings.range)

    def predict(self, blocks: Blocks) -> Predictions:
        rows = np.flatnonzero(any_present(blocks))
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
            predicted.values[rows] = calibrator(raw[rows])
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
                shift = {} if calibrator.shift is None else {"shift": calibrator.shift}
                arrays |= prefixed(_prefix(pattern), {"thresholds": calibrator.thresholds, **line, **shift})
        return {"fitted": facts, "inputs": self.inputs, "width": self.width, "bounds": self.bounds}, arrays

    @classmethod
    def restore(cls, learner: Learner, state: State) -> "CalibratedModel":
        facts, arrays = state

        def calibrator(pattern: Pattern) -> Calibrator | None:
            if not (parts := under(_prefix(pattern), arrays)):
                return None
            calibration = Calibration(parts["slope"], parts["intercept"]) if "slope" in parts else None
            return Calibrator(calibration, parts["thresholds"], parts.get("shift"))

        fitted = learner.restore(facts["fitted"], under("fitted.", arrays))
        return cls(fitted, calibrator, facts["inputs"], facts["width"], facts["bounds"])


def _prefix(pattern: Pattern) -> str:
    return f"calibrator.{''.join(str(int(there)) for there in pattern)}."
