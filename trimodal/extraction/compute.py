"""Encoding on the pool what the cache lacks, and judging whose fault an unexplained failure is."""

import logging
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from trimodal.errors import MachineError
from trimodal.extraction.batches import Batch, plan_batches
from trimodal.extraction.worker import Encoded, Task, Unexplained, crashed, run_control, run_tasks, seen_differently
from trimodal.learning.blocks import Part
from trimodal.media.amounts import source_bytes
from trimodal.media.dependencies import FileStates, file_states
from trimodal.media.face.track import FACE_MODEL
from trimodal.parallel import Crash, Pool
from trimodal.records import Missing
from trimodal.terminal import counted, progress_of_jobs

K = TypeVar("K", bound=Hashable)

_ALWAYS_FEW = 2
_FEW = 0.1
_ENOUGH_TO_GIVE_UP = 8


def compute(
    tasks: Mapping[K, tuple[str, Task]], pool: Pool, stall_seconds: float
) -> Iterator[tuple[K, Part | Missing, FileStates]]:
    """Each task has one encoder, and comes with a hash of how it reads its source. Those that read alike are joined.

    Equal files in two places are both decoded, since other files may lie beside them.
    """
    with_networks = {asker: pair for asker, pair in tasks.items() if pair[1].revisions.keys() - {FACE_MODEL}}
    if with_networks and (on_gpu := pool.for_networks()) is not pool:
        # The others go first, on all cores. They leave face tracks in the cache for the GPU's one process.
        yield from _compute({one: tasks[one] for one in tasks if one not in with_networks}, pool, stall_seconds)
        yield from _compute(with_networks, on_gpu, stall_seconds)
    else:
        yield from _compute(tasks, pool, stall_seconds)


def _compute(
    tasks: Mapping[K, tuple[str, Task]], pool: Pool, stall_seconds: float
) -> Iterator[tuple[K, Part | Missing, FileStates]]:
    joined: dict[tuple[str, str], Task] = {}
    askers: dict[tuple[str, str], list[K]] = defaultdict(list)
    for asker, (reading, task) in tasks.items():
        before = joined.get(alike := (reading, task.source.place), task)
        encoders, revisions = {**before.encoders, **task.encoders}, {**before.revisions, **task.revisions}
        joined[alike] = replace(before, encoders=encoders, revisions=revisions)
        askers[alike].append(asker)
    asked_by = {task: askers[alike] for alike, task in joined.items()}
    for task, encoded in _run(plan_batches(joined.values(), pool, stall_seconds), pool, stall_seconds):
        _check_opened(task, encoded)
        for asker in asked_by[task]:
            (key,) = tasks[asker][1].encoders
            yield asker, encoded.results[key], encoded.opened


def _name(batch: Sequence[Task]) -> str:
    first = batch[0].source.place or "a text"
    return first if len(batch) == 1 else f"{first} and {counted(len(batch) - 1, 'other recording')}"


def _any_unexplained(batch: Sequence[Encoded]) -> bool:
    return any(isinstance(result, Unexplained) for encoded in batch for result in encoded.results.values())


def _run(batches: list[Batch], pool: Pool, stall_seconds: float) -> Iterator[tuple[Task, Encoded]]:
    singly: list[Batch] = []
    jobs, work = [batch.tasks for batch in batches], [(batch.kind, batch.amount) for batch in batches]
    finished = pool.map_surviving(partial(run_tasks, stall_seconds=stall_seconds), jobs, _name, _any_unexplained)
    for position, result in progress_of_jobs(finished, work, pool.at_once, "Encoding"):
        batch = jobs[position]
        if not isinstance(result, Crash):
            yield from zip(batch, result, strict=True)
        elif len(batch) > 1:
            singly += [Batch([task], batches[position].kind, source_bytes(task.source)) for task in batch]
        else:
            yield batch[0], Encoded(dict.fromkeys(batch[0].encoders, crashed(stall_seconds)), {})
    if singly:
        yield from _run(singly, pool, stall_seconds)


def _check_opened(task: Task, encoded: Encoded) -> None:
    """A worker that sees a header but not its samples would call the recording incomplete."""
    for name, state in file_states(task.source, encoded.opened).items():
        if state != encoded.opened[name]:
            raise seen_differently(task.source.place, f"'{name}' beside it differs")


@dataclass(eq=False)
class Tally:
    """How recordings that go through the same code have fared, which shows whose fault a failure is."""

    name: str
    advice: str
    """How to go on without this code."""
    total: int = 0
    working: int = 0
    unexplained: list[tuple[str, Unexplained]] = field(default_factory=list)

    def add(self, place: str, result: object) -> None:
        """It raises as soon as the failures are too many, which spares the wait for the rest."""
        if not isinstance(result, Missing):
            self.working += 1
        elif isinstance(result, Unexplained):
            self.unexplained.append((place, result))
            failed = len(self.unexplained)
            if failed > max(_ALWAYS_FEW, _FEW * self.total) or (failed >= _ENOUGH_TO_GIVE_UP and not self.working):
                raise self.error()

    def close(self) -> None:
        """Raise unless most recordings worked. Otherwise show the tracebacks, which no exclusion has room for."""
        if len(self.unexplained) > self.working:
            raise self.error()
        for traceback, place in {found.traceback: place for place, found in self.unexplained}.items():
            if traceback:
                logging.getLogger("trimodal").warning("%s failed on %s:\n%s", self.name, place, traceback)

    def error(self) -> MachineError:
        place, first = self.unexplained[0]
        return MachineError(
            f"{self.name} failed on {len(self.unexplained)} of {counted(self.total, 'recording')}, so the fault may "
            f"lie with the code or this machine. For one, {place}: {first.reason.rstrip('.')}. Fix that, "
            f"{self.advice}. What has been computed stays cached.\n{first.traceback}".rstrip()
        )


def still_works(sound: Sequence[Task], pool: Pool, stall_seconds: float) -> bool:
    """Whether the smallest of these recordings can be encoded now. Its cached features may come from a better day."""
    smallest = min(sound, key=lambda task: source_bytes(task.source))
    ((_, result),) = pool.map_surviving(partial(run_control, stall_seconds=stall_seconds), [smallest])
    return not isinstance(result, Crash)
