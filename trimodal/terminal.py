"""Messages and progress bars. The library is silent unless the CLI, or a caller, turns `console.quiet` off."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from rich.console import Console

from trimodal.time_left import TimeLeft, Work

T = TypeVar("T")

_SECONDS_BETWEEN_LINES = 60
_SECONDS_OF_GRACE = 5

# No markup or emoji codes: users' text stays text.
console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, quiet=True)


def progress(steps: Iterable[T], total: int, description: str) -> Iterator[T]:
    """Pass through steps that take about equally long, and show how many are done and the time left."""
    for _, step in _showing(enumerate(steps), TimeLeft([(None, 1)] * total), description):
        yield step


def progress_of_jobs(
    finished: Iterable[tuple[int, T]], work: Sequence[Work], at_once: int, description: str
) -> Iterator[tuple[int, T]]:
    """The same for a pool's (position, result) pairs, where `work` tells the jobs' kinds and sizes apart."""
    return _showing(finished, TimeLeft(work, at_once, warm_up=True), description)


def _showing(finished: Iterable[tuple[int, T]], left: TimeLeft, description: str) -> Iterator[tuple[int, T]]:
    shown = _Shown(description, left.total)
    with (_bar if left.total > 1 and sys.stderr and sys.stderr.isatty() else _log)(shown) as update:
        for position, result in finished:
            if position < left.total:
                left.finish(position)
            seconds = left.seconds()
            shown.done, shown.end = left.done, None if seconds is None else time.monotonic() + seconds
            update()
            yield position, result


@dataclass
class _Shown:
    description: str
    total: int
    done: int = 0
    end: float | None = None
    """By `time.monotonic`."""

    def state(self) -> str:
        steps, end = f"{self.done:,} of {counted(self.total, 'step')} done", self.end
        if end is None:
            return f"{steps}, the time left is not known yet"
        if (left := end - time.monotonic()) < -_SECONDS_OF_GRACE:
            return f"{steps}, {duration(-left)} longer than estimated"
        return f"{steps}, about {duration(left)} left"


@contextmanager
def _bar(shown: _Shown) -> Iterator[Callable[[], None]]:
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    def draw() -> Table:
        row = Table.grid(padding=(0, 1))
        row.add_row(Text(shown.description), ProgressBar(shown.total, shown.done, width=16), Text(shown.state()))
        return row

    with Live(get_renderable=draw, console=Console(stderr=True), transient=True):
        yield lambda: None


@contextmanager
def _log(shown: _Shown) -> Iterator[Callable[[], None]]:
    """A file, such as a batch job's log, gets a line now and then in place of a bar."""
    last = time.monotonic()

    def update() -> None:
        nonlocal last
        if not console.quiet and shown.done < shown.total and time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
            print(f"{shown.description}: {shown.state()}", file=sys.stderr, flush=True)
            last = time.monotonic()

    yield update


def duration(seconds: float) -> str:
    if seconds < 90:
        return counted(max(round(seconds), 1), "second")
    return counted(round(seconds / 60), "minute") if seconds < 5400 else f"{seconds / 3600:.1f} hours"


def printable(line: str) -> str:
    """Names from the data must not steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in line)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
