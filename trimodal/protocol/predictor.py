"""A fitted learner together with its calibration and its decision."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from trimodal.errors import UserError
from trimodal.learning.calibration import Calibration, as_score, fit_calibration
from trimodal.learning.decision import DecisionSettings, even_cuts
from trimodal.learning.learner import Blocks, Fitted, Learner, Lesson, State, Trained, prefixed, under

Pattern = tuple[bool, ...]
"""Which of a system's inputs a session has."""


@dataclass(frozen=True, eq=False)
class Forecast:
    """A row a session; NaN where the system abstains."""

    values: np.ndarray
    """A calibrated probability for each class, or one score."""
    cuts: np.ndarray
    quality: np.ndarray

    @classmethod
    def blank(cls, sessions: int, width: int) -> "Forecast":
        return cls(np.full((sessions, width), np.nan), np.full((sessions, width), np.nan), np.zeros(sessions))

    def placed(self, rows: np.ndarray, sessions: int) -> "Forecast":
        """Spread over more sessions, of which it covers `rows`."""
        wider = Forecast.blank(sessions, self.values.shape[1])
        wider.values[rows], wider.cuts[rows], wider.quality[rows] = self.values, self.cuts, self.quality
        return wider


@dataclass(frozen=True, eq=False)
class Reading:
    """How to read a learner's raw output."""

    calibration: Calibration | None
    cuts: np.ndarray


@dataclass(frozen=True, eq=False)
class Predictor:
    """Each pattern of inputs has its own reading: a rule that has lost a channel should be less sure."""

    fitted: Fitted
    reading: Callable[[Pattern], Reading | None]
    """None for a pattern of inputs that training had too few of."""
    inputs: int
    width: int
    bounds: tuple[float, float] | None = None
    """The range of the instrument, which no predicted score leaves."""

    @classmethod
    def of(cls, learner: Learner, trained: Trained, lesson: Lesson, decision: DecisionSettings) -> "Predictor":
        """Readings are fitted when first needed, on out-of-fold predictions with the other inputs masked."""
        width = lesson.target.width

        @cache
        def reading(pattern: Pattern) -> Reading | None:
            if learner.decides:
                return Reading(None, even_cuts(width))
            if not (learner.calibrate or decision.searches(lesson.target)):
                return Reading(None, decision.cuts(lesson.target, None))
            raw = trained.out_of_fold([block.keeping(kept) for block, kept in zip(lesson.blocks, pattern, strict=True)])
            rows = np.flatnonzero(~np.isnan(raw[:, 0]))
            raw, target = raw[rows], lesson.target.take(rows)
            if not len(rows) or target.values.min() == target.values.max():
                return None
            if not learner.calibrate:
                return Reading(None, decision.cuts(target, raw))
            scores = as_score(raw)
            calibration = fit_calibration(scores, target.values, width, len(np.unique(lesson.inner.groups[rows])))
            return Reading(
                calibration, decision.cuts(target, calibration(scores) if decision.searches(target) else None)
            )

        return cls(trained.fitted, reading, len(lesson.blocks), width, lesson.target.settings.range)

    def predict(self, blocks: Blocks) -> Forecast:
        rows = np.flatnonzero(np.any([block.present for block in blocks], axis=0))
        if not len(rows):
            return Forecast.blank(len(blocks[0]), self.width)
        if len(rows) == len(blocks[0]):
            return self.read(self.fitted.predict(blocks), blocks)
        taken = [block.take(rows) for block in blocks]
        return self.read(self.fitted.predict(taken), taken).placed(rows, len(blocks[0]))

    def read(self, raw: np.ndarray, blocks: Blocks) -> Forecast:
        """Calibrate what the learner made of these blocks."""
        present = np.stack([block.present for block in blocks], axis=1)
        codes = np.where(np.isnan(raw[:, 0]), 0, present @ (1 << np.arange(len(blocks))))
        forecast = Forecast.blank(len(raw), self.width)
        for code in set(codes.tolist()) - {0}:
            rows = np.flatnonzero(codes == code)
            pattern = tuple(present[rows[0]].tolist())
            if (reading := self.reading(pattern)) is None:
                continue
            if reading.calibration is None and raw.shape[1] != self.width:
                raise UserError(
                    f"{type(self.fitted).__name__} gives a score, not probabilities. Set `calibrate = true`."
                )
            forecast.values[rows] = reading.calibration(as_score(raw[rows])) if reading.calibration else raw[rows]
            forecast.cuts[rows] = reading.cuts
            forecast.quality[rows] = sum(b.quality[rows] for b, has in zip(blocks, pattern, strict=True) if has) / sum(
                pattern
            )
        if self.width == 1 and self.bounds:
            np.clip(forecast.values, *self.bounds, out=forecast.values)
        return forecast

    def state(self) -> State:
        facts, arrays = self.fitted.state()
        arrays = prefixed("fitted.", arrays)
        for pattern in product((False, True), repeat=self.inputs):
            if any(pattern) and (reading := self.reading(pattern)):
                parts = {"cuts": reading.cuts, **(vars(reading.calibration) if reading.calibration else {})}
                arrays |= prefixed(_prefix(pattern), parts)
        return {"fitted": facts, "inputs": self.inputs, "width": self.width, "bounds": self.bounds}, arrays

    @classmethod
    def restore(cls, learner: Learner, state: State) -> "Predictor":
        facts, arrays = state

        def reading(pattern: Pattern) -> Reading | None:
            if not (parts := under(_prefix(pattern), arrays)):
                return None
            return Reading(Calibration(parts["slope"], parts["intercept"]) if "slope" in parts else None, parts["cuts"])

        fitted = learner.restore(facts["fitted"], under("fitted.", arrays))
        return cls(fitted, reading, facts["inputs"], facts["width"], facts["bounds"])


def _prefix(pattern: Pattern) -> str:
    return f"reading.{''.join(str(int(there)) for there in pattern)}."
