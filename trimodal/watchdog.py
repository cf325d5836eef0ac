"""Ends a worker process that has stopped making progress, so that a decoder that hangs costs one item."""

import faulthandler
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_watch: ContextVar[tuple[float, int] | None] = ContextVar("watch", default=None)


@contextmanager
def watching(seconds: float) -> Iterator[None]:
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        token = _watch.set((seconds, nowhere.fileno()))
        try:
            heartbeat()
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()
            _watch.reset(token)


def heartbeat() -> None:
    """Say that work goes on. Call it within any step that can take minutes without yielding a chunk."""
    if watch := _watch.get():
        faulthandler.dump_traceback_later(watch[0], exit=True, file=watch[1])
