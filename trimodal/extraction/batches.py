"""Grouping tasks into the jobs of a pool, and putting those in order."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from trimodal.extraction.worker import Task
from trimodal.media.amounts import LONG_FROM_BYTES, LONG_FROM_SECONDS, SECONDS, amounts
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
    """Bytes, or the seconds of a video or a long sound."""


def plan_batches(tasks: Iterable[Task], pool: Pool, stall_seconds: float) -> list[Batch]:
    """Each kind's largest batches come first, so that no worker is left alone with a long one at the end.

    The kinds take turns, so that the speed of each is soon known, and workers load different models at first.
    """
    tasks = list(tasks)
    work = amounts([(task.decoder, task.source) for task in tasks], pool, stall_seconds)
    by_kind: dict[tuple[Hashable, Hashable], dict[Task, float]] = defaultdict(dict)
    for task, (unit, amount) in zip(tasks, work, strict=True):
        by_kind[_kind(task), unit][task] = amount
    turn: dict[Batch, tuple[float, int]] = {}
    for (kind, unit), own in by_kind.items():
        batches = [Batch(group, (kind, unit), sum(own[task] for task in group)) for group in _grouped(own, unit)]
        for position, batch in enumerate(sorted(batches, key=lambda batch: -batch.amount)):
            turn[batch] = position / len(batches), len(batches)
    return sorted(turn, key=turn.__getitem__)


def _kind(task: Task) -> Hashable:
    return type(task.decoder), task.source.kind, frozenset(map(type, task.encoders.values()))


def _grouped(sizes: Mapping[Task, float], unit: Hashable) -> Iterator[list[Task]]:
    """Long recordings go alone; short ones go together, so that networks can batch them."""
    room = min(LONG_FROM_SECONDS if unit == SECONDS else LONG_FROM_BYTES, sum(sizes.values()) / _FEWEST_BATCHES)
    if unit != SECONDS and any(task.revisions for task in sizes):
        room = max(room, _WORTH_LOADING_BYTES)
    batch: list[Task] = []
    used = 0.0
    for task in sorted(sizes, key=lambda task: (-sizes[task], task.source.place)):  # a table's spans adjoin
        if batch and (used + sizes[task] > room or len(batch) == _BATCH_TASKS):
            yield batch
            batch, used = [], 0
        batch.append(task)
        used += sizes[task]
    yield batch
