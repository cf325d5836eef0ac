"""Cutting the folds of systems into jobs, running them, and keeping the costly ones for a resumed run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np

from trimodal.cross_validation.fitting import FoldData, FoldResult, FoldResults, fit_folds
from trimodal.cross_validation.folds import Experiment
from trimodal.cross_validation.systems import System
from trimodal.learning.learner import Checkpoints, Learner, State
from trimodal.parallel import Pool
from trimodal.terminal import progress

_COSTLY_MULTIPLICATIONS = 2e10
"""Over all folds. Above this, even closed-form heads are run side by side and kept."""
_JOB_SECONDS = (0.3, 3.0)
"""Short folds of a system are gathered into jobs of a length between these, whatever the number of workers."""


@dataclass(frozen=True)
class FoldCheckpoints:
    """The checkpoints of one system in one fold."""

    checkpoints: Checkpoints
    label: tuple[str, int, int]

    def get(self, key: Any) -> State | None:
        return self.checkpoints.get([*self.label, key])

    def put(self, key: Any, facts: Any, arrays: Mapping[str, np.ndarray]) -> None:
        self.checkpoints.put([*self.label, key], facts, arrays)


@dataclass(frozen=True, eq=False)
class Job:
    """A system on some folds. Their rows are taken from the blocks only when it runs, to spare memory."""

    experiment: Experiment
    system: System
    learner: Learner
    folds: range
    seconds: float
    held_out: bool
    keep_state: bool
    earlier: FoldResults
    checkpoints: Checkpoints | None

    def __call__(self) -> list[FoldResult]:
        folds = [
            FoldData.of(self.experiment, self.system, at, self.earlier, self.checkpoints_of(at)) for at in self.folds
        ]
        return fit_folds(self.learner, folds, self.experiment.decision, self.held_out, self.keep_state)

    def checkpoints_of(self, position: int) -> Checkpoints | None:
        fold = self.experiment.folds[position]
        return self.checkpoints and FoldCheckpoints(self.checkpoints, (self.system.name, fold.repeat, fold.number))


def fold_ranges(folds: int, seconds_a_fold: float) -> list[range]:
    """The folds of each job. Long folds go one at a time, as do those of a closed form, whose estimate is 0."""
    seconds, (shortest, longest) = folds * seconds_a_fold, _JOB_SECONDS
    if not 0 < seconds_a_fold < longest:
        jobs = folds
    elif seconds < 2 * shortest:
        jobs = 1
    else:
        jobs = min(2 * ceil(seconds / (2 * longest)), folds)
    return [range(rows[0], rows[-1] + 1) for rows in np.array_split(np.arange(folds), jobs)]


def run_jobs(jobs: Sequence[Job], pool: Pool | None, description: str) -> FoldResults:
    blocks = [block for job in jobs for block in job.experiment.blocks.values()]
    large = sum(len(block) * block.width * min(len(block), block.width) for block in blocks) > _COSTLY_MULTIPLICATIONS
    costly = [job for job in jobs if large or job.learner.costly]
    done: dict[Job, list[FoldResult]] = {}
    for job in costly:
        kept = [(checkpoints := job.checkpoints_of(at)) and checkpoints.get("result") for at in job.folds]
        if all(kept):
            done[job] = [FoldResult.unpacked(*state) for state in kept if state]
    waiting = sorted((job for job in costly if job not in done), key=lambda job: -job.seconds)
    for job, finished in progress(_finished(waiting, pool), len(waiting), description):
        done[job] = finished
        for at, result in zip(job.folds, finished, strict=True):
            if checkpoints := job.checkpoints_of(at):
                checkpoints.put("result", *result.packed())
    results: FoldResults = {}
    for job in progress(jobs, sum(not job.system.late for job in jobs), description):
        results.setdefault(job.system.name, []).extend(done.get(job) or job())
    return results


def _finished(jobs: Sequence[Job], pool: Pool | None) -> Iterator[tuple[Job, list[FoldResult]]]:
    """Closed forms count as no time, and so run on threads, which need no copy of the blocks."""
    if pool is None:
        yield from ((job, job()) for job in jobs)
        return
    for costly, torch in ((False, False), (True, False), (True, True)):
        group = [job for job in jobs if job.learner.costly == costly and (costly and job.learner.uses_torch) == torch]
        for at, results in pool.map(Job.__call__, group, sum(job.seconds for job in group), torch):
            yield group[at], results
