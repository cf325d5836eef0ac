"""Every system over every fold."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from math import ceil
from typing import Any

import numpy as np

from trimodal.cross_validation.calibrated import Predictions
from trimodal.cross_validation.fitting import FoldData, FoldResult, fit_folds
from trimodal.cross_validation.folds import FoldRows
from trimodal.cross_validation.systems import OBSERVED, Condition, System
from trimodal.fusion.base import PredictionBlock
from trimodal.learning.blocks import Block
from trimodal.learning.decision import DecisionSettings
from trimodal.learning.learner import Checkpoints, Inner, Learner, State, TrainingSet
from trimodal.learning.target import Target
from trimodal.parallel import Pool
from trimodal.terminal import progress

FoldResults = dict[str, list[FoldResult]]
"""By system, one for each fold."""

_WORTH_A_PROCESS = 2e10
"""Multiplications, over all folds, above which even closed-form heads are run side by side and kept."""
_WORTH_WORKERS = 30.0
"""Estimated seconds below which threads finish sooner than processes, which must each import torch."""
_JOB_SECONDS = (0.3, 3.0)
"""Short folds of a system are gathered into jobs of a length between these, whatever the number of workers."""


@dataclass(frozen=True, eq=False)
class Experiment:
    """The data that systems are tried on, a row a session, and the rules of the trial."""

    blocks: Mapping[str, Block]
    target: Target
    people: np.ndarray
    folds: Sequence[FoldRows]
    conditions: Sequence[Condition] = (Condition(OBSERVED),)
    decision: DecisionSettings = field(default_factory=DecisionSettings)
    inner_folds: int = 5
    seed: int = 0
    shared: Mapping[str, Mapping[int, frozenset[str]]] = field(default_factory=dict)
    """For a block's rows, the recordings that are also filed under another person."""


@dataclass(frozen=True, eq=False)
class _Job:
    """A system's trials on some folds. They are cut from the blocks only when it runs, to spare memory."""

    experiment: Experiment
    system: System
    learner: Learner
    folds: range
    held_out: bool
    keep_state: bool
    earlier: FoldResults
    checkpoints: Checkpoints | None
    effort: float

    def __call__(self) -> list[FoldResult]:
        return fit_folds(self.learner, [self._trial(position) for position in self.folds], self.experiment.decision)

    def checkpoints_of(self, position: int) -> Checkpoints | None:
        fold = self.experiment.folds[position]
        return (
            None
            if self.checkpoints is None
            else FoldCheckpoints(self.checkpoints, (self.system.name, fold.repeat, fold.number))
        )

    def _trial(self, position: int) -> FoldData:
        experiment, fold = self.experiment, self.experiment.folds[position]
        seed = int(np.random.SeedSequence([experiment.seed, fold.repeat, fold.number]).generate_state(1)[0] >> 1)
        target = experiment.target.take(fold.train)
        inner = Inner(experiment.people[fold.train], target.values, seed, experiment.inner_folds, fold.validation)
        blocks = [self._training(name, position) for name in self.system.inputs]
        tests = {
            condition.name: [self._testing(name, position, condition) for name in self.system.inputs]
            for condition in experiment.conditions
        }
        return FoldData(
            TrainingSet(blocks, target, inner, seed, self.checkpoints_of(position)),
            tests,
            self.held_out,
            self.keep_state,
        )

    def _training(self, name: str, position: int) -> Block:
        if self.system.late:
            return as_block(name, self.earlier[name][position].out_of_fold)
        fold = self.experiment.folds[position]
        block = self.experiment.blocks[name].take(fold.train)
        if not (shared := self.experiment.shared.get(name)):
            return block
        # A recording that a test person has is not trained on, whoever else it is filed under.
        tested = frozenset().union(*(shared.get(row, ()) for row in fold.test.tolist()))
        return block.keeping(np.array([tested.isdisjoint(shared.get(row, ())) for row in fold.train.tolist()]))

    def _testing(self, name: str, position: int, condition: Condition) -> Block:
        block: Block
        if self.system.late:
            tests = self.earlier[name][position].tests
            block = as_block(name, tests.get(condition.name, tests[OBSERVED]))
        else:
            block = condition.replaced.get(name, self.experiment.blocks[name]).take(
                self.experiment.folds[position].test
            )
        return block.keeping(False) if block.modality in condition.absent else block


def as_block(name: str, predicted: Predictions) -> PredictionBlock:
    present = ~np.isnan(predicted.values[:, 0])
    return PredictionBlock(
        name, name.partition("@")[0], predicted.values, present, predicted.quality, thresholds=predicted.thresholds
    )


def cross_predict(
    systems: Sequence[System],
    experiment: Experiment,
    pool: Pool | None = None,
    checkpoints: Checkpoints | None = None,
    keep_state: bool = False,
    known: FoldResults | None = None,
) -> FoldResults:
    """Fit and test each system in each fold. `known` holds systems that need not be fitted again."""
    results = dict(known or {})
    waiting = [system for system in systems if system.name not in results]
    learnt_from: set[str] = set()
    for system in reversed(systems):
        if system.late and (system.learner or system.name in learnt_from):
            learnt_from.update(system.inputs)

    def jobs(system: System) -> list[_Job]:
        learner, count = system.learner, len(experiment.folds)
        assert learner is not None
        own, earlier = _only_for(system, experiment), {name: results[name] for name in system.inputs if system.late}
        effort = learner.effort(list(own.blocks.values())) if learner.costly else 0
        spans = _spans(count, effort)
        held_out = system.name in learnt_from
        return [
            _Job(own, system, learner, span, held_out, keep_state, earlier, checkpoints, effort * len(span))
            for span in spans
        ]

    results |= _run([job for system in waiting if not system.late for job in jobs(system)], pool)
    for system in waiting:
        if system.learner is None:
            results[system.name] = results[system.inputs[0]]
        elif system.late:
            results |= _run(jobs(system), pool, "")
    return results


def _spans(folds: int, effort: float) -> list[range]:
    """The folds of each job. Those of a closed form, whose effort is 0, go one at a time."""
    seconds, (shortest, longest) = folds * effort, _JOB_SECONDS
    jobs = folds if not 0 < effort < longest else 1 if seconds < 2 * shortest else 2 * ceil(seconds / (2 * longest))
    return [range(rows[0], rows[-1] + 1) for rows in np.array_split(np.arange(folds), min(jobs, folds))]


def _only_for(system: System, experiment: Experiment) -> Experiment:
    """Without the blocks that the system does not read, which a worker need not be sent."""
    names = () if system.late else system.inputs
    conditions = [
        replace(condition, replaced={name: block for name, block in condition.replaced.items() if name in names})
        for condition in experiment.conditions
        if condition.concerns(system)
    ]
    return replace(experiment, blocks={name: experiment.blocks[name] for name in names}, conditions=conditions)


def _run(jobs: Sequence[_Job], pool: Pool | None, description: str = "Fitting") -> FoldResults:
    done: dict[_Job, list[FoldResult]] = {}
    multiplications = sum(
        len(block) * block.values.shape[1] * min(block.values.shape)
        for job in jobs
        for block in job.experiment.blocks.values()
    )
    large = multiplications > _WORTH_A_PROCESS
    heavy = [job for job in jobs if large or job.learner.costly]
    for job in heavy:
        kept = [(checkpoints := job.checkpoints_of(position)) and checkpoints.get("outcome") for position in job.folds]
        if all(kept):
            done[job] = [FoldResult.unpacked(*state) for state in kept if state]
    sent = sorted((job for job in heavy if job not in done), key=lambda job: -job.effort)
    for job, finished in progress(_finished(sent, pool), len(sent), description or "Fusing"):
        done[job] = finished
        for position, result in zip(job.folds, finished, strict=True):
            if checkpoints := job.checkpoints_of(position):
                checkpoints.put("outcome", *result.packed())
    results: FoldResults = {}
    for job in progress(jobs, len(jobs) if description else 0, description):
        results.setdefault(job.system.name, []).extend(done.get(job) or job())
    return results


def _finished(jobs: Sequence[_Job], pool: Pool | None) -> Iterator[tuple[_Job, list[FoldResult]]]:
    """Closed forms and short training run on threads, which need no copy of the blocks. A cluster gets everything."""
    if pool is None:
        yield from ((job, job()) for job in jobs)
        return
    long = sum(job.effort for job in jobs) > _WORTH_WORKERS
    away = [job for job in jobs if pool.remote or (long and job.learner.costly)]
    here, threads = [job for job in jobs if job not in away], ThreadPoolExecutor(pool.workers)
    try:
        results = threads.map(lambda job: next(pool.map(_Job.__call__, [job], inline=True))[1], here)
        yield from zip(here, results, strict=True)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
    yield from ((away[position], results) for position, results in pool.map(_Job.__call__, away))


@dataclass(frozen=True)
class FoldCheckpoints:
    """The part of a memo that belongs to one system in one fold."""

    checkpoints: Checkpoints
    label: tuple[str, int, int]

    def get(self, key: Any) -> State | None:
        return self.checkpoints.get([*self.label, key])

    def put(self, key: Any, facts: Any, arrays: Mapping[str, np.ndarray]) -> None:
        self.checkpoints.put([*self.label, key], facts, arrays)
