"""One system on one outer fold: fit on the training people, then predict the test people once."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from trimodal.learning.decision import DecisionSettings
from trimodal.learning.learner import Blocks, Learner, Lesson, State, Trained, prefixed, under
from trimodal.protocol.predictor import Forecast, Predictor
from trimodal.protocol.systems import OBSERVED


@dataclass(frozen=True, eq=False)
class Trial:
    """The test people come without their labels."""

    lesson: Lesson
    tests: Mapping[str, Blocks]
    """By condition."""
    held_out: bool
    """Whether a later system learns from this one's out-of-fold predictions."""
    keep_state: bool = False


@dataclass(frozen=True, eq=False)
class Outcome:
    out_of_fold: Forecast
    tests: Mapping[str, Forecast]
    seconds: float = 0.0
    parameters: int = 0
    state: State | None = None
    trained: bool = True
    """False if too few training people had its inputs, in which case it abstains."""
    seeds: Sequence["Outcome"] = ()
    """If the learner averages several seeds, what each gives alone on the observed data."""

    def packed(self) -> State:
        facts, weights = self.state or (None, {})
        arrays = prefixed("state|", weights)
        for name, forecast in {"": self.out_of_fold, **self.tests}.items():
            arrays |= prefixed(f"{name}|", vars(forecast))
        seeds = [outcome.packed() for outcome in self.seeds]
        for number, (_, own) in enumerate(seeds):
            arrays |= prefixed(f"seed{number}|", own)
        summary = {"seconds": self.seconds, "parameters": self.parameters, "trained": self.trained}
        return {**summary, "tests": list(self.tests), "state": facts, "seeds": [own for own, _ in seeds]}, arrays

    @classmethod
    def unpacked(cls, facts: dict, arrays: dict[str, np.ndarray]) -> "Outcome":
        return cls(
            Forecast(**under("|", arrays)),
            {name: Forecast(**under(f"{name}|", arrays)) for name in facts["tests"]},
            facts["seconds"],
            facts["parameters"],
            None if facts["state"] is None else (facts["state"], under("state|", arrays)),
            facts["trained"],
            [cls.unpacked(own, under(f"seed{number}|", arrays)) for number, own in enumerate(facts["seeds"])],
        )


def run_trials(learner: Learner, trials: Sequence[Trial], decision: DecisionSettings) -> list[Outcome]:
    usable = [trial.lesson.having(learner.reads(trial.lesson.blocks)) for trial in trials]
    lessons = [lesson for lesson, _ in usable if lesson]
    start = time.perf_counter()
    held_out = learner.calibrate or any(trial.held_out or decision.searches(trial.lesson.target) for trial in trials)
    results = iter(learner.train_all(lessons, held_out) if lessons else [])
    seconds = (time.perf_counter() - start) / max(len(lessons), 1)

    def tested(trial: Trial, trained: Trained, lesson: Lesson, rows: np.ndarray) -> Outcome:
        predictor = Predictor.of(learner, trained, lesson, decision)
        out_of_fold = Forecast.blank(0, predictor.width)
        if trial.held_out:
            read = predictor.read(trained.out_of_fold(lesson.blocks), lesson.blocks)
            out_of_fold = read.placed(rows, len(trial.lesson.target.values))
        observed = replace(trial, tests={OBSERVED: trial.tests[OBSERVED]}, keep_state=False) if trained.seeds else trial
        return Outcome(
            out_of_fold,
            {name: predictor.predict(blocks) for name, blocks in trial.tests.items()},
            seconds,
            trained.fitted.parameters(),
            predictor.state() if trial.keep_state else None,
            seeds=[tested(observed, one, lesson, rows) for one in trained.seeds],
        )

    return [
        tested(trial, next(results), lesson, rows) if lesson else _untrained(trial)
        for trial, (lesson, rows) in zip(trials, usable, strict=True)
    ]


def _untrained(trial: Trial) -> Outcome:
    target = trial.lesson.target
    tests = {name: Forecast.blank(len(blocks[0]), target.width) for name, blocks in trial.tests.items()}
    return Outcome(Forecast.blank(len(target.values), target.width), tests, trained=False)
