"""Grouping tasks into the jobs of a pool, and putting those in order."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

from trimodal.extraction.worker import Task
from trimodal.media.amounts import LONG_FROM_BYTES, amounts, source_bytes
from trimodal.parallel import Pool

_WORTH_LOADING_BYTES = 2**15
"""Less text than this takes a network hardly longer than another worker would take to load it."""
_BATCH_TASKS = 64
_FEWEST_BATCHES = 32


@dataclass(frozen=True, eq=False)
class Batch:
    tasks: list[Task]
    kind: Hashable
    """Batches of one kind take about the same time for the same amount."""
    amount: float
    """Bytes, or the seconds of a long recording."""


def plan_batches(tasks: Iterable[Task], pool: Pool, stall_seconds: float) -> list[Batch]:
    """Each kind's largest batches come first, so that no worker is left alone with a long one at the end.

    The kinds take turns, so that the speed of each is soon known, and workers load different models at first.
    """
    tasks = list(tasks)
    work = dict(zip(tasks, amounts([(task.decoder, task.source) for task in tasks], pool, stall_seconds), strict=True))
    by_kind: dict[Hashable, list[Batch]] = defaultdict(list)
    for group in _grouped(tasks):
        kind = _kind(group[0]), work[group[0]][0]
        by_kind[kind].append(Batch(group, kind, sum(work[task][1] for task in group)))
    turn = {
        batch: (position / len(batches), len(batches))
        for batches in by_kind.values()
        for position, batch in enumerate(sorted(batches, key=lambda batch: -batch.amount))
    }
    return sorted(turn, key=turn.__getitem__)


def _kind(task: Task) -> Hashable:
    return type(task.decoder), task.source.kind, frozenset(map(type, task.encoders.values()))


def _grouped(tasks: Iterable[Task]) -> Iterator[list[Task]]:
    """Long recordings go alone; short ones go together, so that networks can batch them."""
    by_kind: dict[Hashable, list[tuple[int, Task]]] = defaultdict(list)
    for task in tasks:
        by_kind[_kind(task)].append((source_bytes(task.source), task))
    for sized in by_kind.values():
        room = min(LONG_FROM_BYTES, sum(size for size, _ in sized) / _FEWEST_BATCHES)
        if any(task.revisions for _, task in sized):
            room = max(room, _WORTH_LOADING_BYTES)
        batch: list[Task] = []
        used = 0
        for size, task in sorted(sized, key=lambda pair: (-pair[0], pair[1].source.place)):  # a file's spans adjoin
            if batch and (used + size > room or len(batch) == _BATCH_TASKS):
                yield batch
                batch, used = [], 0
            batch.append(task)
            used += size
        yield batch
