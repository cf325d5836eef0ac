"""One system on one outer fold: fit on the training people, then predict the test people once."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from trimodal.cross_validation.calibrated import CalibratedModel, Predictions
from trimodal.cross_validation.systems import OBSERVED
from trimodal.learning.decision import DecisionSettings
from trimodal.learning.learner import Blocks, Learner, State, Trained, TrainingSet, prefixed, under


@dataclass(frozen=True, eq=False)
class FoldData:
    """The test people come without their labels."""

    training: TrainingSet
    tests: Mapping[str, Blocks]
    """By condition."""
    held_out: bool
    """Whether a later system learns from this one's out-of-fold predictions."""
    keep_state: bool = False


@dataclass(frozen=True, eq=False)
class FoldResult:
    out_of_fold: Predictions
    tests: Mapping[str, Predictions]
    seconds: float = 0.0
    parameters: int = 0
    state: State | None = None
    trained: bool = True
    """False if too few training people had its inputs, in which case it abstains."""
    seeds: Sequence["FoldResult"] = ()
    """If the learner averages several seeds, what each gives alone on the observed data."""

    def packed(self) -> State:
        facts, weights = self.state or (None, {})
        arrays = prefixed("state|", weights)
        for name, predicted in {"": self.out_of_fold, **self.tests}.items():
            arrays |= prefixed(f"{name}|", vars(predicted))
        seeds = [result.packed() for result in self.seeds]
        for number, (_, own) in enumerate(seeds):
            arrays |= prefixed(f"seed{number}|", own)
        summary = {"seconds": self.seconds, "parameters": self.parameters, "trained": self.trained}
        return {**summary, "tests": list(self.tests), "state": facts, "seeds": [own for own, _ in seeds]}, arrays

    @classmethod
    def unpacked(cls, facts: dict, arrays: dict[str, np.ndarray]) -> "FoldResult":
        return cls(
            Predictions(**under("|", arrays)),
            {name: Predictions(**under(f"{name}|", arrays)) for name in facts["tests"]},
            facts["seconds"],
            facts["parameters"],
            None if facts["state"] is None else (facts["state"], under("state|", arrays)),
            facts["trained"],
            [cls.unpacked(own, under(f"seed{number}|", arrays)) for number, own in enumerate(facts["seeds"])],
        )


def fit_folds(learner: Learner, trials: Sequence[FoldData], decision: DecisionSettings) -> list[FoldResult]:
    usable = [trial.training.having(learner.reads(trial.training.blocks)) for trial in trials]
    training_sets = [training for training, _ in usable if training]
    start = time.perf_counter()
    held_out = learner.calibrate or any(trial.held_out or decision.searches(trial.training.target) for trial in trials)
    results = iter(learner.train_all(training_sets, held_out) if training_sets else [])
    seconds = (time.perf_counter() - start) / max(len(training_sets), 1)

    def tested(trial: FoldData, trained: Trained, training: TrainingSet, rows: np.ndarray) -> FoldResult:
        model = CalibratedModel.of(learner, trained, training, decision)
        out_of_fold = Predictions.blank(0, model.width)
        if trial.held_out:
            read = model.read(trained.out_of_fold(training.blocks), training.blocks)
            out_of_fold = read.placed(rows, len(trial.training.target.values))
        observed = replace(trial, tests={OBSERVED: trial.tests[OBSERVED]}, keep_state=False) if trained.seeds else trial
        return FoldResult(
            out_of_fold,
            {name: model.predict(blocks) for name, blocks in trial.tests.items()},
            seconds,
            trained.fitted.parameters(),
            model.state() if trial.keep_state else None,
            seeds=[tested(observed, one, training, rows) for one in trained.seeds],
        )

    return [
        tested(trial, next(results), training, rows) if training else _untrained(trial)
        for trial, (training, rows) in zip(trials, usable, strict=True)
    ]


def _untrained(trial: FoldData) -> FoldResult:
    target = trial.training.target
    tests = {name: Predictions.blank(len(blocks[0]), target.width) for name, blocks in trial.tests.items()}
    return FoldResult(Predictions.blank(len(target.values), target.width), tests, trained=False)
