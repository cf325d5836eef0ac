"""Ends a worker process that has stopped making progress, or whose run is gone."""

import faulthandler
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

import psutil

_watch: ContextVar[tuple[float, int] | None] = ContextVar("watch", default=None)


def follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent process, and end when it does, even if it is killed."""

    def wait_and_exit() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait_and_exit, daemon=True).start()


@contextmanager
def watching(seconds: float) -> Iterator[None]:
    """End this process after so long without a heartbeat, so that a decoder that hangs costs one item."""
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
