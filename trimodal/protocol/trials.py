"""One system on one outer fold: fit on the training people, then predict the test people once."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from trimodal.learning.decision import DecisionSettings
from trimodal.learning.learner import Blocks, Learner, Lesson, State, any_present
from trimodal.protocol.folds import can_learn_from
from trimodal.protocol.predictor import Forecast, Predictor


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

    def packed(self) -> State:
        forecasts = {"": self.out_of_fold, **self.tests}
        arrays = {f"{name}|{part}": array for name, one in forecasts.items() for part, array in vars(one).items()}
        facts, weights = self.state or (None, {})
        summary = {
            "tests": list(self.tests),
            "seconds": self.seconds,
            "parameters": self.parameters,
            "trained": self.trained,
        }
        return {**summary, "state": facts}, arrays | {f"state|{name}": array for name, array in weights.items()}

    @classmethod
    def unpacked(cls, facts: dict, arrays: dict[str, np.ndarray]) -> "Outcome":
        def under(prefix: str) -> dict[str, np.ndarray]:
            return {name.partition("|")[2]: array for name, array in arrays.items() if name.startswith(f"{prefix}|")}

        tests = {name: Forecast(**under(name)) for name in facts["tests"]}
        state = None if facts["state"] is None else (facts["state"], under("state"))
        return cls(Forecast(**under("")), tests, facts["seconds"], facts["parameters"], state, facts["trained"])


def run_trials(learner: Learner, trials: Sequence[Trial], decision: DecisionSettings) -> list[Outcome]:
    outcomes, lessons, usable = {}, {}, {}
    for position, trial in enumerate(trials):
        whole = trial.lesson
        rows = usable[position] = np.flatnonzero(any_present(whole.blocks))
        lesson = whole if len(rows) == len(whole.target.values) else whole.take(rows)
        if can_learn_from(lesson.target, lesson.inner.groups):
            lessons[position] = lesson
        else:
            tests = {name: Forecast.blank(len(blocks[0]), whole.target.width) for name, blocks in trial.tests.items()}
            outcomes[position] = Outcome(
                Forecast.blank(len(whole.target.values), whole.target.width), tests, trained=False
            )
    start = time.perf_counter()
    held_out = learner.calibrate or any(trial.held_out or decision.searches(trial.lesson.target) for trial in trials)
    results = learner.train_all(list(lessons.values()), held_out) if lessons else []
    seconds = (time.perf_counter() - start) / max(len(lessons), 1)
    for (position, lesson), trained in zip(lessons.items(), results, strict=True):
        trial, predictor = trials[position], Predictor.of(learner, trained, lesson, decision)
        sessions = len(trial.lesson.target.values)
        if trial.held_out:
            out_of_fold = predictor.read(trained.out_of_fold(lesson.blocks), lesson.blocks).placed(
                usable[position], sessions
            )
        else:
            out_of_fold = Forecast.blank(0, predictor.width)
        tests = {name: predictor.predict(blocks) for name, blocks in trial.tests.items()}
        state = predictor.state() if trial.keep_state else None
        outcomes[position] = Outcome(out_of_fold, tests, seconds, trained.fitted.parameters(), state)
    return [outcomes[position] for position in range(len(trials))]
