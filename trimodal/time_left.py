"""How long a queue of jobs will still take, judged by those that have finished."""

import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

Work = tuple[Hashable, float]
"""A job's kind, and its amount in any unit that the kind shares, such as seconds of video."""


@dataclass
class _Kind:
    jobs_left: int = 0
    amount_left: float = 0.0
    jobs_timed: int = 0
    amount_timed: float = 0.0
    seconds: float = 0.0


class TimeLeft:
    """The jobs start in their order, `at_once` at a time. Each kind of job has a speed of its own.

    With `warm_up`, the first round of a kind, which loads its models, stops counting once a later job has finished.
    """

    def __init__(
        self, work: Sequence[Work], at_once: int = 1, warm_up: bool = False, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._work, self._at_once, self._warm_up, self._clock = work, at_once, warm_up, clock
        self._kinds = {kind: _Kind() for kind, _ in work}
        for kind, amount in work:
            self._kinds[kind].jobs_left += 1
            self._kinds[kind].amount_left += amount
        self._waiting = dict.fromkeys(reversed(range(len(work))))
        self._started: dict[int, float] = {}
        self.total, self.done = len(work), 0
        self._start_jobs()

    def finish(self, position: int) -> None:
        name, amount = self._work[position]
        kind, started = self._kinds[name], self._started.pop(position, None)
        self._waiting.pop(position, None)
        kind.jobs_left -= 1
        kind.amount_left -= amount
        self.done += 1
        if started is not None:  # else it overtook the queue, and its time is unknown
            if self._warm_up and kind.jobs_timed == self._at_once:
                kind.amount_timed = kind.seconds = 0.0
            kind.jobs_timed += 1
            kind.amount_timed += amount
            kind.seconds += self._clock() - started
        self._start_jobs()

    def seconds(self) -> float | None:
        """None until a job of every kind has been timed. Negative by as much as the last jobs are overdue."""
        kinds = {name: kind for name, kind in self._kinds.items() if kind.jobs_left}
        if not all(kind.amount_timed for kind in kinds.values()):
            return None
        pace = {name: kind.seconds / kind.amount_timed for name, kind in kinds.items()}
        waiting = sum(pace[name] * kind.amount_left for name, kind in kinds.items())
        running = []
        for position, started in self._started.items():
            name, amount = self._work[position]
            waiting -= pace[name] * amount
            running.append(pace[name] * amount - (self._clock() - started))
        if not self._waiting:
            return max(running, default=0)
        return max((waiting + sum(max(left, 0) for left in running)) / self._at_once, *running)

    def _start_jobs(self) -> None:
        while self._waiting and len(self._started) < self._at_once:
            self._started[self._waiting.popitem()[0]] = self._clock()
